//! The propagator, on three API servers.

use berth_tests::*;

use super::{join, leave, wait_until_forgotten};
use crate::observer::*;

const TYPE_CONFIGS: &str = "typeconfigs.examples.berth.dev";
const MAPS: &str = "configmaps";

/// A control plane of its own, since TypeConfigs have no namespace, with the namespace of `like`.
async fn own_cluster(like: &Api) -> (Cluster, Api) {
    let cluster = Cluster::own().await;
    cluster.install_crds(repository_file("plugins/propagator/crd.yaml")).await;
    let api = same_namespace(&cluster, like).await;
    (cluster, api)
}

async fn same_namespace(cluster: &Cluster, like: &Api) -> Api {
    let name = like.namespace();
    cluster
        .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
        .await;
    cluster.within(name)
}

/// The settings that the plugin ships with, confined to one namespace.
fn settings(api: &Api) -> Value {
    let mut settings = repository_file("plugins/propagator/settings.yaml").objects().remove(0);
    settings["namespaces"] = json!([api.namespace()]);
    settings
}

fn type_config(name: &str, api_version: &str, kind: &str) -> Value {
    json!({
        "apiVersion": "examples.berth.dev/v1", "kind": "TypeConfig", "metadata": {"name": name},
        "spec": {"apiVersion": api_version, "kind": kind},
    })
}

fn propagated(object: Value) -> Value {
    labelled(object, "berth.dev/propagate", "true")
}

fn source(name: &str, value: &str) -> Value {
    propagated(config_map(name, json!({"value": value})))
}

async fn wait_for_value(member: &Api, name: &str, value: &str) {
    member.wait_for(MAPS, name, |it| it["data"]["value"] == value).await;
}

async fn wait_for_report(hub: &Api, resource: &str, name: &str, have: &str, lack: &str) {
    eventually_eq("the report", [have, lack], async || {
        let annotations = hub.get(resource, name).await["metadata"]["annotations"].take();
        ["berth.dev/propagated-to", "berth.dev/not-propagated-to"]
            .map(|name| annotations[name].as_str().unwrap_or_default().to_owned())
    })
    .await;
}

async fn wait_for_condition(hub: &Api, name: &str, reason: &str, words: &str) {
    let says = |it: &Value| {
        let condition = &it["status"]["conditions"][0];
        condition["reason"] == reason
            && condition["message"].as_str().unwrap_or_default().contains(words)
    };
    hub.wait_for(TYPE_CONFIGS, name, says).await;
}

#[tokio::test]
async fn a_member_that_was_stopped_converges_when_it_returns() {
    let west = Cluster::shared().await;
    let ((hub_cluster, hub), (east_cluster, east)) =
        tokio::join!(own_cluster(&west), own_cluster(&west));
    let directory = west.temp_dir();
    join(&directory, "east", east_cluster.admin());
    join(&directory, "west", west.admin());
    let theirs = west.create(config_map("taken", json!({"value": "theirs"}))).await;
    let builder = hub_cluster.host().flag("--members-dir", &directory).plugin("propagator");
    let mut host = builder.settings("propagator", settings(&hub)).start_ready().await;

    hub.apply(type_config("maps", "v1", "ConfigMap")).await;
    let sources = ["changed", "deleted", "unlabelled", "taken", "orphaned"];
    hub.create_all(sources.map(|name| source(name, "one"))).await;
    for name in ["changed", "deleted", "unlabelled", "orphaned"] {
        wait_for_report(&hub, MAPS, name, "east,west", "").await;
    }
    wait_for_report(&hub, MAPS, "taken", "east", "west=NotOwned").await;
    hub.wait_for_event(&hub.get(MAPS, "taken").await, "PropagationFailed").await;

    east.patch(MAPS, "changed", json!({"data": {"value": "drifted"}})).await;
    west.delete(MAPS, "changed").await;
    wait_for_value(&east, "changed", "one").await;
    wait_for_value(&west, "changed", "one").await;

    east_cluster.stop_api_server().await;
    host.wait_for_readyz("[-]federatedinformer-east-configmaps failed: Unreachable").await;
    hub.apply(json!([source("changed", "two"), source("added", "two")])).await;
    hub.delete(MAPS, "deleted").await;
    hub.patch(MAPS, "unlabelled", json!({"metadata": {"labels": null}})).await;
    wait_for_value(&west, "changed", "two").await;
    wait_for_report(&hub, MAPS, "added", "west", "east=NotReady").await;
    west.wait_gone(MAPS, "deleted").await;
    west.wait_gone(MAPS, "unlabelled").await;

    east_cluster.start_api_server().await;
    wait_for_report(&hub, MAPS, "added", "east,west", "").await;
    wait_for_value(&east, "changed", "two").await;
    east.wait_gone(MAPS, "deleted").await;
    east.wait_gone(MAPS, "unlabelled").await;
    wait_for_report(&hub, MAPS, "unlabelled", "", "").await;

    // Now nobody sees the deletion: the host is down for it, and the member is frozen at the start.
    host.kill().await;
    east_cluster.signal_api_server(Signal::STOP).await;
    hub.delete(MAPS, "orphaned").await;
    hub.delete(MAPS, "taken").await;
    host.restart().await;
    west.wait_gone(MAPS, "orphaned").await;
    wait_for_report(&hub, MAPS, "added", "west", "east=NotReady").await;
    east_cluster.signal_api_server(Signal::CONT).await;
    eventually_eq("what east has", ["added", "changed"], async || names(&east.list(MAPS).await))
        .await;
    assert_eq!(west.get(MAPS, "taken").await, theirs);

    leave(&directory, "east");
    wait_for_report(&hub, MAPS, "added", "west", "").await;
    hub.delete(MAPS, "added").await;
    west.wait_gone(MAPS, "added").await;
    assert_eq!(names(&east.list(MAPS).await), ["added", "changed"]);
    host.wait_ready().await;
}

#[tokio::test]
async fn type_configs_and_members_crds_come_and_go_while_it_runs() {
    let (west, east_cluster) = (Cluster::shared().await, Cluster::shared_with_controllers().await);
    let ((hub_cluster, hub), east) =
        (own_cluster(&west).await, same_namespace(&east_cluster, &west).await);
    let (directory, proxy, crd) = (west.temp_dir(), west.proxy(), Crd::unique("Widget"));
    join(&directory, "east", east_cluster.admin());
    join(&directory, "west", proxy.admin());
    let mut settings = settings(&hub);
    let rule = json!({"apiGroups": [crd.group], "resources": ["*"], "verbs": ["*"]});
    settings["allow"]["rules"].as_array_mut().unwrap().push(rule);
    let builder = hub_cluster.host().flag("--members-dir", &directory).plugin("propagator");
    let host = builder.settings("propagator", &settings).start_ready().await;
    let (widgets, check) =
        (crd.resource(), |member| format!("federatedinformer-{member}-{}", crd.resource()));

    hub.apply(type_config("secrets", "v1", "Secret")).await;
    wait_for_condition(&hub, "secrets", "NotGranted", "secrets").await;
    hub.apply(type_config("malformed", "a/b/c", "Thing")).await;
    wait_for_condition(&hub, "malformed", "BadRequest", "a/b/c").await;
    hub.apply(type_config("widgets", &crd.api_version(), &crd.kind)).await;
    wait_for_condition(&hub, "widgets", "Waiting", "KindNotServed").await;
    hub.apply(type_config("widgets-too", &crd.api_version(), &crd.kind)).await;
    wait_for_condition(&hub, "widgets-too", "Duplicate", "widgets").await;
    hub.delete(TYPE_CONFIGS, "widgets-too").await;

    hub.install_crds(crd.definition()).await;
    west.install_crds(crd.definition()).await;
    wait_for_condition(&hub, "widgets", "Propagating", "").await;
    hub.apply(propagated(crd.object("a", json!({"size": 1})))).await;
    wait_for_report(&hub, &widgets, "a", "west", "east=NotReady").await;
    host.wait_for_readyz(&format!(
        "[-]{} failed: KindNotServed\n[+]{} ok",
        check("east"),
        check("west")
    ))
    .await;

    east.install_crds(crd.definition()).await;
    wait_for_report(&hub, &widgets, "a", "east,west", "").await;
    host.wait_ready().await;
    east.uninstall_crd(&widgets).await;
    wait_for_report(&hub, &widgets, "a", "west", "east=NotReady").await;
    let unsynced = [("member", "east"), ("reason", "KindNotServed")];
    assert_eq!(host.metrics().await.sum("berth_informer_unsynced", &unsynced), Some(1.0));

    let lists = || proxy.count(Match::list(&widgets).filter(|it| it.query.contains_key("limit")));
    let (lists_before, writes_before) = (lists(), proxy.count(Match::writes()));
    settings["workers"] = 2.into();
    host.put_settings("propagator", &settings);
    host.wait_for_log("plugin reloaded").await;
    hub.apply(propagated(crd.object("a", json!({"size": 2})))).await;
    west.wait_for(&widgets, "a", |it| it["spec"]["size"] == 2).await;
    assert_eq!((lists(), proxy.count(Match::writes())), (lists_before, writes_before + 1));

    hub.delete(TYPE_CONFIGS, "widgets").await;
    wait_until_forgotten(&host, "widget").await;
    proxy.wait_for_watches(&widgets, 0).await;
    assert!(west.find(&widgets, "a").await.is_some());
    host.wait_ready().await;
}
