//! The module and the settings of the first release, on a cluster.

use super::*;

pub const FINALIZERS: [&str; 2] = ["berth.dev/frozen", "berth.dev/frozen.second"];

pub fn host(cluster: &Cluster) -> HostBuilder {
    cluster.host().flag("--plugins", frozen("1.0.0/plugins")).arg("--require-grants")
}

pub fn source(name: &str, data: Value) -> Value {
    let mut source = config_map(name, data);
    source["metadata"]["labels"] = json!({"role": "source"});
    source
}

/// In order, since two controllers race to add them.
pub fn finalizers(object: &Value) -> Vec<String> {
    let held = object["metadata"]["finalizers"].as_array().into_iter().flatten();
    let mut held = Vec::from_iter(held.map(|it| it.as_str().unwrap().to_owned()));
    held.sort();
    held
}

#[tokio::test]
async fn the_frozen_plugin_loads_with_its_settings_reconciles_and_serves() {
    let (cluster, api) = prepared("1.0.0").await;
    let host = host(&cluster).flag("--members-dir", members(&cluster)).serve().start_ready().await;

    let created = api.create(source("a", json!({"colour": "red"}))).await;
    let copy = api.wait_exists("configmaps", "a-copy").await;
    assert_eq!(copy["data"], json!({"colour": "red", "greeting": "hello"}));
    api.wait_for("configmaps", "a", |it| finalizers(it) == FINALIZERS).await;
    api.wait_for_event(&created, "Copied").await;
    host.wait_for_log("copied").await;
    let metrics = host.metrics().await;
    let copies = metrics.sum("berth_custom_copies_total", &[("plugin", "frozen"), ("a", "b")]);
    assert!(copies >= Some(1.0), "{}", metrics.text);
    let declared = [("controller", "frozen/a"), ("result", "success")];
    eventually("a call of the declared controller", async || {
        host.metrics().await.sum("controller_runtime_reconcile_total", &declared) >= Some(1.0)
    })
    .await;

    host.wait_for_readyz("[+]federatedinformer-east-configmaps ok").await;
    let (origin, caller) =
        (Origin::start().await, cluster.service_account_access("frozen", "frozen").await);
    let request = http::Request::post(host.handler_url("/frozen/relay?ping").await);
    let request = request.header("authorization", format!("Bearer {}", caller.token));
    let reply = http::send(request.header("a", "c").body(origin.url("/")).unwrap()).await;
    assert_eq!((reply.status, reply.header("content-type")), (201, Some("application/json")));
    let mut learnt = reply.json();
    // A member may gain fields.
    let members = learnt.as_object_mut().unwrap().remove("members").unwrap();
    assert_eq!((&members[0]["name"], &members[0]["ready"]), (&json!("east"), &json!(true)));
    let expected = json!({
        "method": "POST", "path": "/relay", "header": ["a", "c"], "stale": false,
        "user": "system:serviceaccount:frozen:frozen", "relayed": [200, "ping"], "motto": "for ever",
    });
    assert_eq!(learnt, expected);
    assert_eq!(origin.requests()[0].headers()["a"], "b");

    api.delete("configmaps", "a").await;
    api.wait_gone("configmaps", "a").await;
    assert_eq!(names(&api.list("configmaps").await), [""; 0]);
    let status = host.plugin("frozen").await;
    assert_eq!(status["reconciles"]["error"], 0, "{status}");
}
