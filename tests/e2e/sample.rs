//! The sample plugin, from end to end.

use berth_tests::*;

use crate::observer::assert_says;

const FOOS: &str = "foos.samplecontroller.k8s.io";
const DEPLOYMENTS: &str = "deployments.apps";

fn foo(name: &str, deployment: &str, replicas: u32) -> Value {
    json!({
        "apiVersion": "samplecontroller.k8s.io/v1alpha1", "kind": "Foo", "metadata": {"name": name},
        "spec": {"deploymentName": deployment, "replicas": replicas},
    })
}

/// With the grants that the plugin ships with.
fn sample_host(cluster: &Cluster) -> HostBuilder {
    let settings = repository_file("plugins/sample/settings.yaml").objects().remove(0);
    cluster.host().confined("sample", settings)
}

async fn wait_for_replicas(cluster: &Cluster, name: &str, replicas: u32) -> Value {
    cluster.wait_for(DEPLOYMENTS, name, |it| it["spec"]["replicas"] == replicas).await
}

async fn wait_for_available(cluster: &Cluster, name: &str, replicas: u32) {
    cluster.wait_for(FOOS, name, |it| it["status"]["availableReplicas"] == replicas).await;
}

#[tokio::test]
async fn a_foo_is_created_scaled_mirrored_renamed_and_deleted() {
    let cluster = Cluster::shared_with_controllers().await;
    let host = sample_host(&cluster).start_ready().await;
    let created = cluster.apply(foo("shop", "web", 1)).await;
    let deployment = wait_for_replicas(&cluster, "web", 1).await;
    assert_eq!(deployment["metadata"]["ownerReferences"][0]["uid"], created["metadata"]["uid"]);
    wait_for_available(&cluster, "shop", 0).await;

    cluster.apply(foo("shop", "web", 2)).await;
    eventually_eq("the Pods", 2, async || cluster.list("pods").await.len()).await;
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    for pod in names(&cluster.list("pods").await) {
        cluster.patch_status("pods", &pod, ready.clone()).await;
    }
    wait_for_available(&cluster, "shop", 2).await;

    cluster.apply(foo("shop", "site", 2)).await;
    wait_for_replicas(&cluster, "site", 2).await;
    cluster.wait_gone(DEPLOYMENTS, "web").await;

    cluster.delete(FOOS, "shop").await;
    cluster.wait_gone(DEPLOYMENTS, "site").await;
    assert_eq!(host.plugin("sample").await["state"], "active");
}

#[tokio::test]
async fn an_edited_or_deleted_deployment_is_repaired() {
    let cluster = Cluster::shared().await;
    let _host = sample_host(&cluster).start_ready().await;
    cluster.apply(foo("shop", "web", 3)).await;
    let first = wait_for_replicas(&cluster, "web", 3).await;

    cluster.patch(DEPLOYMENTS, "web", json!({"spec": {"replicas": 9}})).await;
    wait_for_replicas(&cluster, "web", 3).await;

    let containers = json!([{"name": "nginx", "image": "other"}]);
    let edit = json!({"spec": {"template": {"spec": {"containers": containers}}}});
    cluster.patch(DEPLOYMENTS, "web", edit).await;
    let image = "/spec/template/spec/containers/0/image";
    cluster.wait_for(DEPLOYMENTS, "web", |it| it.pointer(image) == first.pointer(image)).await;

    cluster.delete(DEPLOYMENTS, "web").await;
    let second = wait_for_replicas(&cluster, "web", 3).await;
    assert_ne!(second["metadata"]["uid"], first["metadata"]["uid"]);
}

#[tokio::test]
async fn a_strangers_deployment_is_left_alone_with_a_warning_until_it_goes() {
    let cluster = Cluster::shared().await;
    let labels = json!({"app": "theirs"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let theirs = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": 7, "selector": {"matchLabels": labels}, "template": pod},
    });
    let theirs = cluster.create(theirs).await;
    let host = sample_host(&cluster).start_ready().await;

    let first = cluster.apply(foo("first", "web", 1)).await;
    let event = cluster.wait_for_event(&first, "ErrResourceExists").await;
    assert_eq!(event["type"], "Warning");
    assert_says(&event["message"], &["web", "does not belong"]);
    cluster.delete(FOOS, "first").await;
    host.wait_for_plugin("sample", |plugin| plugin["reconciles"]["success"] == 1).await;
    assert_eq!(cluster.get(DEPLOYMENTS, "web").await, theirs);

    let second = cluster.apply(foo("second", "web", 1)).await;
    cluster.wait_for_event(&second, "ErrResourceExists").await;
    cluster.delete(DEPLOYMENTS, "web").await;
    wait_for_replicas(&cluster, "web", 1).await;
}

#[tokio::test]
async fn a_restart_with_nothing_to_do_writes_nothing() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let mut host = sample_host(&cluster).through(&proxy).start_ready().await;
    for name in ["a", "b", "c"] {
        cluster.apply(foo(name, name, 1)).await;
        wait_for_available(&cluster, name, 0).await;
    }
    assert_eq!(host.terminate().await.code, Some(0));

    let before = proxy.count(Match::writes());
    host.restart().await;
    host.wait_for_plugin("sample", |plugin| plugin["reconciles"]["success"] == 3).await;
    assert_eq!(host.terminate().await.code, Some(0));
    let writes = proxy.requests(Match::writes()).split_off(before);
    assert!(writes.is_empty(), "{writes:?}");
}

#[tokio::test]
async fn a_foo_that_cannot_be_decoded_fails_its_key_alone() {
    // Only a CRD without the schema lets such a Foo in.
    let cluster = Cluster::own().await;
    let mut crd = repository_file("plugins/sample/crd.yaml").objects().remove(0);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    cluster.install_crds(crd).await;
    let mut odd = foo("odd", "odd", 1);
    odd["spec"]["replicas"] = "many".into();
    cluster.apply(json!([odd, foo("plain", "plain", 1)])).await;

    let host = sample_host(&cluster).start_ready().await;
    wait_for_replicas(&cluster, "plain", 1).await;
    let plugin = host.wait_for_plugin("sample", |plugin| plugin["failingKeys"] == 1).await;
    assert_eq!(plugin["state"], "active");
    assert_says(&plugin["lastError"], &["spec.replicas"]);
    assert_eq!(plugin["recentErrors"][0]["key"], "default/odd");

    cluster.apply(foo("odd", "odd", 2)).await;
    wait_for_replicas(&cluster, "odd", 2).await;
    host.wait_for_plugin("sample", |plugin| plugin["failingKeys"] == 0).await;
}
