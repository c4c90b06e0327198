//! Widgets, whose `spec.size` in v1 is `spec.length` in v2.

use super::*;

const WIDGETS: &str = "widgets.example.com";

fn crd(versions: &[&str], storage: &str) -> Value {
    let version = |name: &&str| {
        let field = if *name == "v1" { "size" } else { "length" };
        let spec = json!({"type": "object", "properties": {field: {"type": "integer"}}});
        let schema = json!({"type": "object", "properties": {"spec": spec}});
        json!({"name": name, "served": true, "storage": *name == storage, "schema": {"openAPIV3Schema": schema}})
    };
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": Value::from_iter(versions.iter().map(version))});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": WIDGETS}, "spec": spec})
}

/// Settings that carry the CRD, watch its last version, and convert if it has two. A Widget's name can make that fail.
fn settings(versions: &[&str], storage: &str) -> Value {
    let named = |name| json!({"value": "${object.metadata.name}", "equals": name});
    let steps = json!([
        {"do": "fail", "if": named("trap"), "args": "no"},
        {"do": "answer", "if": named("renamed"), "args": {"metadata": {"name": "other"}}},
        {"do": "cache.list", "if": named("reading"), "args": {"watch": "widgets"}},
        {"do": "answer", "if": {"value": "${apiVersion}", "equals": "example.com/v2"}, "args": {"spec": {"length": "${object.spec.size}"}}},
        {"do": "answer", "args": {"spec": {"size": "${object.spec.length}"}}},
    ]);
    let api_versions = Vec::from_iter(versions.iter().map(|it| format!("example.com/{it}")));
    let descriptor = json!({
        "watches": [{"name": "widgets", "apiVersion": api_versions.last(), "kind": "Widget", "namespaces": ["default"]}],
        "controllers": [{"name": "main", "primary": "widgets"}],
        "conversions": Value::from_iter((versions.len() > 1).then(|| json!({"apiVersions": api_versions, "kind": "Widget"}))),
        "crds": [crd(versions, storage)],
    });
    let config = json!({"quiet": true, "descriptor": descriptor, "conversion": steps, "steps": [{"do": "log", "args": "saw ${object.spec|text}"}]});
    json!({"config": config, "allow": {"webhooks": true, "crds": [WIDGETS]}})
}

fn widget(name: &str, size: u32) -> Value {
    let metadata = json!({"name": name, "labels": {"a": "b"}, "annotations": {"c": "d"}});
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": {"size": size}})
}

/// The API server may answer 503 just as a CRD changes.
async fn store(api: &Api, widget: Value) {
    let path = format!("/apis/example.com/v1/namespaces/{}/widgets", api.namespace());
    let answered = async || {
        Some(api.request(Method::POST, &path, Some(&widget)).await).filter(|it| it.status != 503)
    };
    eventually("an answer", answered).await.ok().unwrap();
}

async fn read(api: &Api, version: &str, name: &str) -> Reply {
    let path = format!("/apis/example.com/{version}/namespaces/{}/widgets/{name}", api.namespace());
    api.request(Method::GET, path.trim_end_matches('/'), None).await
}

async fn wait_for_spec(api: &Api, version: &str, name: &str, spec: Value) -> Value {
    eventually(&format!("{name} to have {spec} in {version}"), async || {
        let reply = read(api, version, name).await;
        if reply.status == 200 && reply.json()["spec"] == spec {
            Ok(reply.json())
        } else {
            Err(reply)
        }
    })
    .await
}

#[tokio::test]
async fn a_cold_start_with_objects_stored_in_an_old_version_does_not_wait_for_itself() {
    let cluster = Cluster::own().await;
    cluster.install_crds(crd(&["v1"], "v1")).await;
    cluster.create_all((0..150).map(|n| widget(&format!("w{n}"), n))).await;
    let mut host =
        host(&cluster, &settings(&["v1", "v2"], "v2")).arg("--leader-elect").start_ready().await;
    host.wait_for_log(r#"saw {"length":149}"#).await;
    let converted = wait_for_spec(&cluster, "v2", "w7", json!({"length": 7})).await;
    assert_eq!(
        (&converted["metadata"]["labels"], &converted["metadata"]["annotations"]),
        (&json!({"a": "b"}), &json!({"c": "d"}))
    );

    // The API server's own cache needs the converter too, and the dead leader still has the Lease.
    host.kill().await;
    cluster.start_api_server().await;
    host.restart().await;
    host.wait_for_readyz("[+]started ok").await;
    let listed = read(&cluster, "v1", "").await.json();
    let size = |it: &Value| it["spec"]["size"].as_u64().unwrap();
    assert_eq!(
        listed["items"].as_array().unwrap().iter().map(size).sum::<u64>(),
        (0..150).sum::<u64>()
    );
}

#[tokio::test]
async fn a_release_adds_a_version_that_it_watches_and_no_rollback_loses_data() {
    let cluster = Cluster::own().await;
    let host = host(&cluster, &settings(&["v1"], "v1")).start_ready().await;
    store(&cluster, widget("a", 3)).await;
    reload(&host, &settings(&["v1", "v2"], "v2")).await;
    host.wait_for_log(r#"saw {"length":3}"#).await;
    cluster
        .wait_for(CRDS, WIDGETS, |it| it["status"]["storedVersions"] == json!(["v1", "v2"]))
        .await;
    store(&cluster, widget("b", 4)).await;

    host.put_settings("scripted", settings(&["v1"], "v1"));
    let refusal = host.wait_for_log("new version refused").await;
    assert!(refusal["error"].as_str().unwrap().contains("nothing would convert"), "{refusal}");
    reload(&host, &with(&settings(&["v1", "v2"], "v2"), json!({"paused": true}))).await;
    wait_for_spec(&cluster, "v1", "b", json!({"size": 4})).await;

    host.remove_plugin("scripted");
    host.wait_for_log("has objects in several versions").await;
    assert_eq!(cluster.get(CRDS, WIDGETS).await["spec"]["conversion"]["strategy"], "Webhook");
}

#[tokio::test]
async fn a_trap_or_an_invalid_conversion_fails_that_request_alone() {
    let cluster = Cluster::own().await;
    let host = host(&cluster, &settings(&["v1", "v2"], "v1")).start_ready().await;
    let other = cluster.new_namespace(json!({})).await;
    for (name, cause) in [
        ("trap", "no"),
        ("renamed", "changes the name"),
        ("reading", "a conversion may not call cache.list"),
    ] {
        store(&other, widget(name, 1)).await;
        let reply = read(&other, "v2", name).await;
        assert!(
            reply.status == 500 && reply.body.contains("the plugin scripted failed"),
            "{reply:?}"
        );
        eventually(cause, async || {
            host.logs_saying("webhook failed")
                .iter()
                .any(|it| it["fields"]["error"].as_str().unwrap().contains(cause))
        })
        .await;
        store(&other, widget(&format!("after-{name}"), 2)).await;
        assert_eq!(
            read(&other, "v2", &format!("after-{name}")).await.json()["spec"],
            json!({"length": 2})
        );
    }
}

#[tokio::test]
async fn a_removed_converter_holds_up_no_garbage_collection_and_can_come_back() {
    let cluster = Cluster::own().await;
    // As a GitOps tool has it: no conversion, and the version that clients prefer is not the stored one.
    cluster.install_crds(crd(&["v1", "v2"], "v1")).await;
    let settings = with(&settings(&["v1", "v2"], "v1"), json!({"allow": {"crds": null}}));
    let host = host(&cluster, &settings).start_ready().await;
    let owner = cluster.create(config_map("owner", json!({}))).await;
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}]);
    store(&cluster, with(&widget("owned", 1), json!({"metadata": {"ownerReferences": owners}})))
        .await;
    store(&cluster, widget("kept", 2)).await;
    wait_for_spec(&cluster, "v2", "kept", json!({"length": 2})).await;
    let right = cluster.get(CRDS, WIDGETS).await["spec"].take();
    cluster.patch(CRDS, WIDGETS, json!({"spec": {"conversion": null}})).await;
    cluster.wait_for(CRDS, WIDGETS, |it| it["spec"] == right).await;

    host.remove_plugin("scripted");
    eventually_eq("v2", 404, async || read(&cluster, "v2", "kept").await.status).await;
    cluster.start_controller_manager().await;
    cluster.delete("configmaps", "owner").await;
    eventually_eq("the dependent", 404, async || read(&cluster, "v1", "owned").await.status).await;

    host.put_settings("scripted", &settings);
    host.put_plugin("scripted", "scripted");
    wait_for_spec(&cluster, "v2", "kept", json!({"length": 2})).await;
}

#[tokio::test]
async fn another_converter_is_replaced_only_for_a_crd_that_is_the_plugins_own() {
    let cluster = Cluster::own().await;
    let webhook = json!({"clientConfig": {"url": "https://127.0.0.1:1/convert"}, "conversionReviewVersions": ["v1"]});
    cluster
        .install_crds(with(
            &crd(&["v1", "v2"], "v1"),
            json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}),
        ))
        .await;
    let own = settings(&["v1", "v2"], "v1");
    let host = host(&cluster, &with(&own, json!({"allow": {"crds": null}}))).start().await;
    host.wait_for_plugin("scripted", |it| it["webhooks"][0]["reason"] == "RegistrationFailed")
        .await;
    assert_eq!(cluster.get(CRDS, WIDGETS).await["spec"]["conversion"]["webhook"], webhook);

    reload(&host, &own).await;
    store(&cluster, widget("a", 1)).await;
    wait_for_spec(&cluster, "v2", "a", json!({"length": 1})).await;
}

#[tokio::test]
async fn a_release_that_is_withdrawn_before_it_runs_has_stored_nothing_that_needs_it() {
    let cluster = Cluster::own().await;
    let first = settings(&["v1"], "v1");
    let host = host(&cluster, &first).start_ready().await;
    let mut stuck = settings(&["v1", "v2"], "v2");
    let missing = json!({"name": "missing", "apiVersion": "example.com/v1", "kind": "Missing"});
    stuck["config"]["descriptor"]["watches"].as_array_mut().unwrap().push(missing);
    host.put_settings("scripted", stuck);
    store(&cluster, widget("before", 1)).await;
    wait_for_spec(&cluster, "v2", "before", json!({"length": 1})).await;
    store(&cluster, widget("during", 2)).await;

    host.put_settings("scripted", first);
    eventually_eq("v2", 404, async || read(&cluster, "v2", "during").await.status).await;
    wait_for_spec(&cluster, "v1", "during", json!({"size": 2})).await;
    assert_eq!(cluster.get(CRDS, WIDGETS).await["status"]["storedVersions"], json!(["v1"]));
}

#[tokio::test]
async fn a_standby_that_brings_a_new_version_breaks_nothing_for_the_leader_which_can_still_stop() {
    let cluster = Cluster::own().await;
    let old = host(&cluster, &settings(&["v1"], "v1")).arg("--leader-elect").start_ready().await;
    old.wait_for_state("scripted", "active").await;
    store(&cluster, widget("a", 1)).await;
    // As through a Service, which sends the calls to the old replica.
    let address = old.wait_for_log("serving webhooks").await["address"].take();
    let new = cluster.host().plugin("scripted").settings("scripted", settings(&["v1", "v2"], "v2"));
    let url = format!("https://{}", address.as_str().unwrap());
    let _new = new
        .args(["--leader-elect", "--webhooks", "127.0.0.1:0", "--webhook-url", &url])
        .start()
        .await;
    eventually("a call of the old replica", async || {
        read(&cluster, "v2", "a").await.body.contains("no running version")
    })
    .await;
    store(&cluster, widget("b", 2)).await;

    let (stopped, _) = tokio::join!(old.terminate(), read(&cluster, "v2", "a"));
    assert!(stopped.code == Some(0) && !stopped.stderr.contains("cut short"), "{}", stopped.stderr);
}

#[tokio::test]
async fn a_conversion_that_lacks_a_served_version_is_not_registered() {
    let cluster = Cluster::own().await;
    cluster.install_crds(crd(&["v1", "v3"], "v1")).await;
    let settings = with(&settings(&["v2", "v1"], "v1"), json!({"allow": {"crds": null}}));
    let host = host(&cluster, &settings).start().await;
    host.wait_for_finding("RegistrationFailed", "has the version v3").await;
    assert_eq!(cluster.get(CRDS, WIDGETS).await["spec"]["conversion"], json!({"strategy": "None"}));
}
