//! An object that is made again under its name is another object.

use berth_tests::http::Method;
use berth_tests::*;

use crate::observer::*;

/// Each way to write to the primary object: a name, and its step.
fn writes(crd: &Crd) -> Vec<(&'static str, Value)> {
    let (spec, status) = (json!({"spec": {"by": "old"}}), json!({"status": {"by": "old"}}));
    let operation = |field| json!([{"op": "add", "path": field, "value": {"by": "old"}}]);
    let ways = [
        ("apply", "api.apply", json!({}), spec.clone()),
        ("merge", "api.patch", json!({}), spec),
        ("json", "api.patch", json!({"type": "json"}), operation("/spec")),
        ("apply status", "api.apply", json!({"subresource": "status"}), status.clone()),
        ("merge status", "api.patch", json!({"subresource": "status"}), status),
        (
            "json status",
            "api.patch",
            json!({"subresource": "status", "type": "json"}),
            operation("/status"),
        ),
        ("delete", "api.delete", json!({}), Value::Null),
    ];
    let step = |(name, call, mut target, body): (&'static str, &str, Value, Value)| {
        (target["apiVersion"], target["kind"]) =
            (crd.api_version().into(), crd.kind.clone().into());
        (target["namespace"], target["name"]) = ("${key.namespace}".into(), "${key.name}".into());
        let mut step =
            json!({"do": call, "as": name, "args": target, "mayFail": true, "if": "${latch}"});
        if !body.is_null() {
            step["body"] = body;
        }
        (name, step)
    };
    ways.into_iter().map(step).collect()
}

#[tokio::test]
async fn writes_for_an_old_uid_fail_and_the_new_object_is_reconciled() {
    let cluster = Cluster::shared().await;
    let crd = Crd::unique("Thing");
    cluster.install_crds(crd.definition()).await;
    let (kind, version, writes) = (&crd.kind, crd.api_version(), writes(&crd));
    let mut descriptor = keyed_by(custom(&crd));
    descriptor["writes"] = json!([
        {"apiVersion": version, "kind": kind, "verbs": ["create", "patch", "delete"]},
        {"apiVersion": version, "kind": kind, "subresource": "status", "verbs": ["patch"]},
        {"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["get"]},
    ]);
    let latch = json!({
        "do": "api.get", "as": "latch", "if": "${object.spec.old}", "unless": "${gone}",
        "args": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "${key.namespace}", "name": "latch"},
    });
    let steps = [latch].into_iter().chain(writes.iter().map(|(_, step)| step.clone()));
    let settings = script(&cluster, descriptor, steps.collect());

    // The host's cache has the new object by the time of the writes, or it has not; or there is none.
    for (name, cache_knows, made_again) in
        [("a", true, true), ("b", false, true), ("c", false, false)]
    {
        let proxy = cluster.proxy();
        let latch = proxy.hold(Match::get("configmaps"));
        let builder = cluster.host().through(&proxy).observing("writer", settings.clone());
        let host = builder.start_ready().await;
        let old = cluster.create(crd.object(name, json!({"old": true}))).await;
        latch.wait_for_hits(1).await;
        let blind = proxy.freeze_body(Match::watch("things"), 0);
        cluster.delete(&crd.resource(), name).await;
        let new = match made_again {
            true => Some(cluster.create(crd.object(name, json!({}))).await),
            false => None,
        };
        if cache_knows {
            blind.lift().await;
            super::wait_for_informer(&host, "things", |it| it["events"] == 3).await;
        }
        latch.lift().await;

        for (way, _) in &writes {
            let result = host.wait_for_newest("writer", way, |_| true).await;
            assert_eq!(result["ok"], *way == "delete" && !made_again, "{name}: {way}: {result}");
        }
        assert_eq!(cluster.find(&crd.resource(), name).await, new);
        blind.lift().await;
        let gone = host.wait_for_request("writer", name, |it| it["gone"] == true).await;
        assert_eq!(gone["uid"], old["metadata"]["uid"]);
        if let Some(new) = new {
            let is_new = |it: &Value| it["uid"] == new["metadata"]["uid"] && it["gone"] == false;
            host.wait_for_request("writer", name, is_new).await;
        }
    }
}

/// If this fails, the host no longer needs to pin such writes to a resourceVersion.
#[tokio::test]
async fn the_api_server_ignores_the_uid_in_a_patch_to_a_custom_status() {
    let cluster = Cluster::shared().await;
    let crd = Crd::unique("Thing");
    cluster.install_crds(crd.definition()).await;
    cluster.create(crd.object("a", json!({}))).await;
    let patch = json!({"metadata": {"uid": "another"}, "status": {"by": "another"}});
    let path = cluster.path(&crd.resource(), "a").await;

    assert!(cluster.request(Method::PATCH, &path, Some(&patch)).await.ok().is_err());
    let reply = cluster.request(Method::PATCH, &format!("{path}/status"), Some(&patch)).await;
    assert_eq!(reply.ok().unwrap()["status"]["by"], "another");
}
