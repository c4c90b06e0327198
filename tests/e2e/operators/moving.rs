//! From a process into Berth, and back.

use super::*;

/// The versions of all that the operator keeps for the Site `stays`.
async fn versions(api: &Api) -> Vec<Value> {
    let mut versions = vec![wait_until_ready(api, "stays").await];
    versions.push(api.get("configmaps", "stays-a").await);
    versions.push(api.get("deployments.apps", "stays").await);
    versions.iter_mut().map(|it| it["metadata"]["resourceVersion"].take()).collect()
}

async fn publish(api: &Api, name: &str) {
    api.apply(site(name, json!({"pages": {"a": "1"}, "replicas": 1}))).await;
    wait_until_ready(api, name).await;
}

/// In the version that needs no conversion.
async fn request(api: &Api, method: http::Method, name: &str) -> Reply {
    api.request(method, &format!("/apis/web.example.com/v1/namespaces/default/sites/{name}"), None)
        .await
}

async fn wait_until_finalized(api: &Api, name: &str) {
    eventually_eq("its status", 404, async || request(api, http::Method::GET, name).await.status)
        .await;
    assert_eq!(api.find("configmaps", &format!("{name}-a")).await, None);
}

#[tokio::test]
async fn an_operator_moves_in_and_out_with_pending_finalizers_and_rewrites_nothing() {
    let cluster = cluster().await;
    let first = process(&cluster).await;
    for name in ["stays", "leaves-first"] {
        publish(&cluster, name).await;
    }
    let before = versions(&cluster).await;
    first.terminate().await.success();
    let held = request(&cluster, http::Method::DELETE, "leaves-first").await.json();
    assert_eq!(held["metadata"]["finalizers"], json!(["web.example.com/pages"]));

    let host = host(&cluster, &settings()).start_ready().await;
    wait_until_finalized(&cluster, "leaves-first").await;
    publish(&cluster, "leaves-last").await;
    assert_eq!(versions(&cluster).await, before);

    // Paused, its webhooks still answer, and its finalizer is left pending.
    let mut paused = settings();
    paused["paused"] = true.into();
    host.put_settings("sites", paused);
    host.wait_for_state("sites", "paused").await;
    let held = request(&cluster, http::Method::DELETE, "leaves-last").await.json();
    assert_eq!(held["metadata"]["finalizers"], json!(["web.example.com/pages"]));
    host.remove_plugin("sites");
    for configurations in ["validating", "mutating"] {
        let resource =
            format!("{configurations}webhookconfigurations.admissionregistration.k8s.io");
        eventually(&format!("no {resource}"), async || cluster.list(&resource).await.is_empty())
            .await;
    }
    host.terminate().await.success();

    let _second = process(&cluster).await;
    wait_until_finalized(&cluster, "leaves-last").await;
    publish(&cluster, "new").await;
    assert_eq!(versions(&cluster).await, before);
    cluster.apply(site("stays", json!({"pages": {"a": "2"}, "replicas": 1}))).await;
    let page = cluster.wait_for("configmaps", "stays-a", |it| it["data"]["text"] == "2").await;
    assert_eq!(page["metadata"]["managedFields"].as_array().unwrap().len(), 1);
}
