//! The sample controller.

use berth_tests::*;

use crate::language::{Language, PLUGIN};

const FOOS: &str = "foos.samplecontroller.k8s.io";
const DEPLOYMENTS: &str = "deployments.apps";

fn foo(spec: Value) -> Value {
    let api_version = "samplecontroller.k8s.io/v1alpha1";
    json!({"apiVersion": api_version, "kind": "Foo", "metadata": {"name": "a"}, "spec": spec})
}

async fn wait_for_replicas(cluster: &Cluster, name: &str, replicas: u32) -> Value {
    cluster.wait_for(DEPLOYMENTS, name, |it| it["spec"]["replicas"] == replicas).await
}

pub async fn a_foo_keeps_a_deployment_from_creation_to_deletion(language: &Language) {
    let cluster = Cluster::shared().await;
    let _host = language.sample(&cluster).await.start_ready().await;

    let owner = cluster.apply(foo(json!({"deploymentName": "web"}))).await;
    let deployment = wait_for_replicas(&cluster, "web", 1).await;
    let reference = &deployment["metadata"]["ownerReferences"][0];
    assert_eq!(reference["uid"], owner["metadata"]["uid"]);
    assert_eq!(reference["controller"], true);
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "nginx:latest");

    cluster.patch(FOOS, "a", json!({"spec": {"replicas": 0}})).await;
    wait_for_replicas(&cluster, "web", 0).await;
    cluster.patch(DEPLOYMENTS, "web", json!({"spec": {"replicas": 9}})).await;
    wait_for_replicas(&cluster, "web", 0).await;
    cluster.delete(DEPLOYMENTS, "web").await;
    cluster.wait_exists(DEPLOYMENTS, "web").await;

    // This control plane collects no garbage, so both deletions are prunes.
    cluster.patch(FOOS, "a", json!({"spec": {"deploymentName": "shop"}})).await;
    cluster.wait_exists(DEPLOYMENTS, "shop").await;
    cluster.wait_gone(DEPLOYMENTS, "web").await;
    cluster.delete(FOOS, "a").await;
    cluster.wait_gone(DEPLOYMENTS, "shop").await;
}

pub async fn the_status_follows_the_deployment_and_is_written_only_when_it_changes(
    language: &Language,
) {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let _host = language.sample(&cluster).await.through(&proxy).start_ready().await;
    let available = async |count: u32| {
        cluster.wait_for(FOOS, "a", |it| it["status"]["availableReplicas"] == count).await
    };

    cluster.apply(foo(json!({"deploymentName": "web", "replicas": 2}))).await;
    available(0).await;
    for replicas in [3, 4] {
        cluster.patch(FOOS, "a", json!({"spec": {"replicas": replicas}})).await;
        wait_for_replicas(&cluster, "web", replicas).await;
    }
    let status = json!({"replicas": 4, "readyReplicas": 3, "availableReplicas": 3});
    cluster.patch_status(DEPLOYMENTS, "web", status).await;
    available(3).await;

    assert_eq!(proxy.count(Match::writes().resource("foos").subresource("status")), 2);
}

pub async fn a_stranger_s_deployment_is_left_alone_until_it_goes(language: &Language) {
    let cluster = Cluster::shared().await;
    let stranger = cluster
        .apply(
            "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 7,
              selector: {matchLabels: {a: b}},
              template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: d}]}}}}",
        )
        .await;
    let host = language.sample(&cluster).await.start_ready().await;

    let owner = cluster.apply(foo(json!({"deploymentName": "web"}))).await;
    let event = cluster.wait_for_event(&owner, "ErrResourceExists").await;
    assert_eq!(event["type"], "Warning");
    host.wait_for_plugin(PLUGIN, |plugin| plugin["failingKeys"] == 1).await;
    assert_eq!(cluster.get(DEPLOYMENTS, "web").await, stranger);

    cluster.delete(DEPLOYMENTS, "web").await;
    wait_for_replicas(&cluster, "web", 1).await;
}
