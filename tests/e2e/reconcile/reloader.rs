//! The reloader plugin.

use berth_tests::*;

use super::script::MAPS;
use super::{example_host, example_settings, wait_for_result};

const NAME: &str = "reloader";
const DEPLOYMENTS: &str = "deployments.apps";

async fn template(cluster: &Cluster) -> Value {
    cluster.get(DEPLOYMENTS, "greeter").await["spec"]["template"].take()
}

async fn wait_for_roll(cluster: &Cluster, from: &Value) -> Value {
    cluster.wait_for(DEPLOYMENTS, "greeter", |now| now["spec"]["template"] != *from).await;
    template(cluster).await
}

async fn wait_for_record_of(cluster: &Cluster, name: &str) {
    let recorded = |deployment: &Value| {
        let record = &deployment["metadata"]["annotations"]["berth.dev/reload-hashes"];
        record.as_str().is_some_and(|record| record.contains(name))
    };
    cluster.wait_for(DEPLOYMENTS, "greeter", recorded).await;
}

async fn start(cluster: &Cluster) -> Host {
    let mut settings = example_settings(NAME);
    settings["namespaces"] = json!([cluster.namespace()]);
    example_host(cluster, NAME, &settings).await.start_ready().await
}

#[tokio::test]
async fn a_deployment_rolls_when_data_that_it_uses_changes_and_never_on_a_start() {
    let cluster = Cluster::shared().await;
    let deployment = cluster.apply(repository_file("plugins/reloader/sample.yaml")).await;
    let key = format!("{}/greeter", cluster.namespace());
    let mut host = start(&cluster).await;
    wait_for_record_of(&cluster, "greeter").await;
    let first = template(&cluster).await;
    assert_eq!(first, deployment["spec"]["template"]);

    cluster.patch(MAPS, "greeter", json!({"metadata": {"labels": {"a": "b"}}})).await;
    cluster.apply(config_map("unused", json!({"a": "b"}))).await;
    consistently(seconds(1), "one call", async || host.reconciles(NAME).await <= 1).await;
    cluster.patch(MAPS, "greeter", json!({"data": {"GREETING": "hi"}})).await;
    let second = wait_for_roll(&cluster, &first).await;
    cluster.wait_for_event(&deployment, "Reloaded").await;

    host.restart().await;
    wait_for_result(&host, NAME, &key, "done").await;
    assert_eq!(template(&cluster).await, second);
    host.terminate().await;
    cluster.patch(MAPS, "greeter", json!({"data": {"GREETING": "hello"}})).await;
    host.restart().await;
    wait_for_roll(&cluster, &second).await;

    // A Secret that is new to the template is recorded first, and rolls from then on.
    let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"k": value}});
    cluster.apply(secret("one")).await;
    eventually("the Secret to be cached", async || {
        host.informers().await.iter().any(|i| i["resource"] == "secrets" && i["objects"] == 1)
    })
    .await;
    let volumes = json!({"volumes": [{"name": "keys", "secret": {"secretName": "keys"}}]});
    let edited = cluster
        .patch(DEPLOYMENTS, "greeter", json!({"spec": {"template": {"spec": volumes}}}))
        .await;
    wait_for_record_of(&cluster, "keys").await;
    assert_eq!(template(&cluster).await, edited["spec"]["template"]);
    cluster.apply(secret("two")).await;
    wait_for_roll(&cluster, &edited["spec"]["template"]).await;
}

#[tokio::test]
async fn a_malformed_annotation_gets_a_warning_and_leaves_the_deployment_alone() {
    let cluster = Cluster::shared().await;
    cluster.apply(repository_file("plugins/reloader/sample.yaml")).await;
    let annotations = json!({"metadata": {"annotations": {"berth.dev/reload": "yes"}}});
    let deployment = cluster.patch(DEPLOYMENTS, "greeter", annotations).await;
    let host = start(&cluster).await;

    assert_eq!(cluster.wait_for_event(&deployment, "InvalidAnnotation").await["type"], "Warning");
    wait_for_result(&host, NAME, &format!("{}/greeter", cluster.namespace()), "terminal").await;
    assert_eq!(cluster.get(DEPLOYMENTS, "greeter").await, deployment);
}
