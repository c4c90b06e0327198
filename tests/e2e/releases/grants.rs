//! What a team cannot gain through its Plugin.

use berth_tests::releases::{GRANTS, PLUGINS, offer, plugin, stamp, wait_active, wait_for_reason};
use berth_tests::*;

use super::{platform, secret};

async fn stays_unstamped(api: &Api) {
    let offered = offer(api, "stamper").await;
    consistently(seconds(1), "no stamp", async || {
        api.get("configmaps", &offered).await["data"].is_null()
    })
    .await;
}

#[tokio::test]
async fn a_plugin_gains_no_right_namespace_file_or_secret() {
    let (cluster, registry, host) = platform().await;
    let (host, other) = (host.start_ready().await, cluster.new_namespace(json!({})).await);
    let module = registry.reference("default/stamper:1");
    cluster.create(plugin("stamper", &module, "ours")).await;
    wait_active(&cluster, "stamper").await;

    // Another team takes the name, or one that nobody has.
    for name in ["stamper", "ungranted"] {
        other.create(plugin(name, &module, "theirs")).await;
        wait_for_reason(&other, name, "NotGranted", "ask the platform's owners").await;
    }
    assert_eq!(stamp(&cluster, "stamper").await, "ours");
    stays_unstamped(&other).await;

    other.create(secret("theirs", json!({"word": "hush"}))).await;
    let path = cluster.path(PLUGINS, "stamper").await + "?fieldValidation=Strict";
    for spec in [
        json!({"module": "/etc/passwd"}),
        json!({"module": format!("{}/default/../other/x:1", registry.reference("").trim_end_matches('/')), "allow": {}}),
        json!({"namespaces": [other.namespace()]}),
        json!({"serviceAccount": "kube-system/default"}),
        json!({"limits": {"memory": "4Gi"}}),
        json!({"configFrom": {"word": {"file": "/etc/passwd"}}}),
        json!({"configFrom": {"word": {"secretKeyRef": {"namespace": other.namespace(), "name": "theirs", "key": "word"}}}}),
        json!({"pullSecret": format!("{}/theirs", other.namespace())}),
    ] {
        let mut changed = cluster.get(PLUGINS, "stamper").await;
        changed["spec"].as_object_mut().unwrap().extend(spec.as_object().cloned().unwrap());
        let status = cluster.request(http::Method::PUT, &path, Some(&changed)).await.status;
        assert!([400, 422].contains(&status), "{spec}: {status}");
    }

    let watching = |watch: Value| json!({"config": {"descriptor": {"watches": [watch]}}});
    for (spec, reason, part) in [
        (
            watching(json!({"name": "main", "apiVersion": "v1", "kind": "Secret"})),
            "NotGranted",
            "secrets",
        ),
        (
            watching(
                json!({"name": "main", "apiVersion": "v1", "kind": "ConfigMap", "namespaces": [other.namespace()]}),
            ),
            "NotGranted",
            other.namespace(),
        ),
        (
            json!({"configFrom": {"word": {"secretKeyRef": {"name": "theirs", "key": "word"}}}}),
            "InvalidSettings",
            "does not exist",
        ),
        (
            json!({"module": registry.reference("default/../other/x:1")}),
            "InvalidSettings",
            "spec.module",
        ),
    ] {
        cluster.patch(PLUGINS, "stamper", json!({"spec": spec})).await;
        wait_for_reason(&cluster, "stamper", reason, part).await;
    }

    // Nor through the status, should it be allowed to write that.
    let mut spec = plugin("stamper", &registry.reference("other/x:1"), "forged")["spec"].take();
    spec["namespaces"] = json!([other.namespace()]);
    cluster.patch_status(PLUGINS, "stamper", json!({"lastGood": {"spec": spec}})).await;
    stays_unstamped(&other).await;
    assert!(registry.requests().iter().all(|line| !line.contains("other/x")));
    assert_eq!(host.readyz().await.status, 200);
}

#[tokio::test]
async fn the_api_server_checks_both_forms_of_a_granted_host() {
    let (cluster, registry, _) = platform().await;
    let granting = async |http: &Value| {
        let mut grant = releases::grant("caller", "default", &registry);
        grant["spec"]["allow"]["http"] = http.clone();
        cluster.try_apply(grant).await.map(|it| it["spec"]["allow"]["http"].clone()).ok()
    };
    let both = json!(["a.example", {"host": "b.example:443", "ca": "/ca.crt"}]);
    assert_eq!(granting(&both).await, Some(both));
    for wrong in [json!(""), json!({"ca": "/ca.crt"}), json!({"host": 1})] {
        assert_eq!(granting(&json!([wrong])).await, None);
    }
}

#[tokio::test]
async fn a_grant_that_is_narrowed_or_removed_stops_the_plugin_at_once_with_the_registry_down() {
    let (cluster, registry, host) = platform().await;
    let (host, other) = (host.start_ready().await, cluster.new_namespace(json!({})).await);
    let mut whole = releases::grant("stamper", "default", &registry);
    whole["spec"]["namespaces"] = json!(["default", other.namespace()]);
    cluster.patch(GRANTS, "stamper", whole.clone()).await;
    cluster.create(plugin("stamper", &registry.reference("default/stamper:1"), "one")).await;
    wait_active(&cluster, "stamper").await;
    assert_eq!(stamp(&other, "stamper").await, "one");
    registry.stop().await;

    cluster.patch(GRANTS, "stamper", json!({"spec": {"namespaces": ["default"]}})).await;
    host.wait_for_plugin("stamper", |it| {
        it["state"] == "active" && !it.to_string().contains(other.namespace())
    })
    .await;
    stays_unstamped(&other).await;
    assert_eq!(stamp(&cluster, "stamper").await, "one");

    let reading = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]}]);
    for (narrower, part) in [
        (json!({"allow": {"rules": reading}}), "patch"),
        (json!({"sources": [format!("{}/elsewhere", registry.address)]}), "outside the sources"),
        (json!({"from": {"namespace": other.namespace()}}), "no PluginGrant"),
    ] {
        cluster.patch(GRANTS, "stamper", json!({"spec": narrower})).await;
        wait_for_reason(&cluster, "stamper", "NotGranted", part).await;
        stays_unstamped(&cluster).await;
        cluster.patch(GRANTS, "stamper", whole.clone()).await;
        wait_active(&cluster, "stamper").await;
    }

    // A call that is under way makes no further write.
    let script = json!([{"do": "log", "args": "begun"}, {"do": "sleep", "args": 3000}, releases::stamping("", "")["steps"][0]]);
    let mut slow = config_map("slow", json!({}));
    (slow["metadata"]["labels"], slow["metadata"]["annotations"]) =
        (json!({"stamp": "stamper"}), json!({"berth.dev/script": script.to_string()}));
    cluster.create(slow).await;
    host.wait_for_log("begun").await;
    cluster.delete(GRANTS, "stamper").await;
    host.wait_for_plugin("stamper", Value::is_null).await;
    assert!(cluster.get("configmaps", "slow").await["data"].is_null());
    assert_eq!(
        wait_for_reason(&cluster, "stamper", "NotGranted", "no PluginGrant").await["status"]["state"],
        "failed"
    );
}
