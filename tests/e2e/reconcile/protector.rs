//! The protector plugin.

use berth_tests::*;

use super::{example_host, example_settings};

const NAME: &str = "protector";
const PROFILES: &str = "profiles.examples.berth.dev";
const WORKLOADS: &str = "workloads.examples.berth.dev";

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "examples.berth.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

async fn delete_once_protected(cluster: &Cluster, name: &str) -> Value {
    let protected = |profile: &Value| profile["metadata"]["finalizers"][0] == "berth.dev/protector";
    let profile = cluster.wait_for(PROFILES, name, protected).await;
    cluster.delete(PROFILES, name).await;
    profile
}

async fn wait_until_used_by(cluster: &Cluster, profile: &Value, users: &str) {
    let expected = format!("cannot be deleted while it is used by {users}");
    eventually(&expected, async || {
        let events = cluster.events_about(profile).await;
        events.iter().any(|event| event["reason"] == "InUse" && event["message"] == expected)
    })
    .await;
    cluster.get(PROFILES, profile["metadata"]["name"].as_str().unwrap()).await;
}

#[tokio::test]
async fn a_profile_stays_while_a_workload_names_it_even_one_that_the_cache_lacks() {
    let cluster = Cluster::own().await;
    cluster.install_crds(repository_file("plugins/protector/crd.yaml")).await;
    cluster.apply(repository_file("plugins/protector/sample.yaml")).await;
    let proxy = cluster.proxy();
    let host = example_host(&cluster, NAME, &example_settings(NAME)).await;
    let _host = host.through(&proxy).start_ready().await;

    cluster.apply(object("Workload", "api", json!({"profile": "small"}))).await;
    let small = delete_once_protected(&cluster, "small").await;
    wait_until_used_by(&cluster, &small, "default/api, default/web").await;
    cluster.delete(WORKLOADS, "web").await;
    wait_until_used_by(&cluster, &small, "default/api").await;
    cluster.apply(object("Workload", "api", json!({"profile": "other"}))).await;
    cluster.wait_gone(PROFILES, "small").await;

    proxy.freeze_body(Match::watch(WORKLOADS), 0);
    cluster.apply(object("Profile", "big", json!({}))).await;
    cluster.apply(object("Workload", "unseen", json!({"profile": "big"}))).await;
    let big = delete_once_protected(&cluster, "big").await;
    wait_until_used_by(&cluster, &big, "default/unseen").await;
    cluster.delete(WORKLOADS, "unseen").await;
    cluster.wait_gone(PROFILES, "big").await;
}
