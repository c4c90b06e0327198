//! Plugins whose watches are served from another's.

use super::*;

fn of_team(name: &str, team: &str) -> Value {
    labelled(config_map(name, json!({})), "team", team)
}

#[tokio::test]
async fn a_narrower_watch_needs_no_request_sees_only_its_own_and_outlives_the_wider() {
    let cluster = Cluster::shared().await;
    cluster.create(json!([of_team("mine", "a"), of_team("theirs", "b")])).await;
    let proxy = cluster.proxy();
    let builder = cluster.host().through(&proxy).file("neighbour.wasm", module("scripted"));
    let host =
        builder.settings("neighbour", observer(&cluster, core("ConfigMap"))).start_ready().await;
    let query = json!({"watch": "things", "namespace": "${key.namespace}", "name": "theirs"});
    let steps = json!([{"do": "cache.get", "as": "theirs", "args": query}]);
    let narrow = script(&cluster, keyed_by(selecting("ConfigMap", "team=a")), steps);
    host.put_file("narrow.wasm", module("scripted"));
    host.put_settings("narrow", narrow);
    assert_eq!(host.wait_for_newest("narrow", "theirs", |_| true).await["value"], Value::Null);
    let informer = host.plugin("narrow").await["informers"][0].take();
    assert_eq!(
        json!([informer["labelSelector"], informer["objects"], informer["derived"]]),
        json!(["team=a", 1, true])
    );
    cluster.patch("configmaps", "theirs", json!({"data": {"a": "1"}})).await;
    cluster.create(of_team("second", "a")).await;
    host.wait_for_request("narrow", "second", |_| true).await;
    assert_eq!(
        proxy.count(
            Match::any().resource("configmaps").filter(|it| it.query.contains_key("labelSelector"))
        ),
        0
    );

    // This one comes and goes while the wider watch hears nothing, and then that ends.
    proxy.delay_events(
        Match::watch("configmaps").filter(|it| !it.query.contains_key("labelSelector")),
        seconds(600),
    );
    cluster.create(of_team("brief", "a")).await;
    cluster.delete("configmaps", "brief").await;
    host.remove_plugin("neighbour");
    host.wait_for_request("narrow", "brief", |request| request["gone"] == true).await;
    let others = host.requests_to("narrow").into_iter().filter(|it| it["key"]["name"] != "brief");
    let others = Vec::from_iter(others.map(|it| json!([it["key"]["name"], it["gone"]])));
    assert_eq!(others, [json!(["mine", false]), json!(["second", false])]);
    assert_eq!(host.plugin("narrow").await["informers"][0]["lists"], 0);
}

#[tokio::test]
async fn a_plugin_of_one_namespace_is_served_from_a_watch_of_all_and_is_woken_by_no_other() {
    let cluster = Cluster::shared().await;
    let (other, team) = (cluster.new_namespace(json!({})).await, unique("team"));
    let watch = selecting("ConfigMap", &format!("team={team}"));
    let mut everywhere = observer(&cluster, watch.clone());
    everywhere.as_object_mut().unwrap().remove("namespaces");
    let host = cluster
        .host()
        .observing("wide", everywhere)
        .observing("narrow", counter(&cluster, watch))
        .start_ready()
        .await;
    host.wait_for_plugin("narrow", |it| it["informers"][0]["derived"] == true).await;
    other.create(of_team("theirs", &team)).await;
    host.wait_for_request("wide", "theirs", |_| true).await;
    cluster.create(of_team("mine", &team)).await;
    host.wait_for_count("narrow", 1).await;
    assert_eq!(host.counts("narrow"), [0, 1]);
}

#[tokio::test]
async fn a_running_watch_of_a_custom_kinds_metadata_changes_over_to_a_whole_one_unnoticed() {
    let (cluster, crd) = (Cluster::shared().await, Crd::unique("Thing"));
    cluster.install_crds(crd.definition()).await;
    cluster.create(labelled(crd.object("a", json!({"n": 1})), "team", "a")).await;
    let mut watch = custom(&crd);
    watch["metadataOnly"] = true.into();
    let host = cluster.host().observing("neighbour", observer(&cluster, watch)).start_ready().await;
    add(&host, "whole", observer(&cluster, custom(&crd)));
    host.wait_for_plugin("neighbour", |it| it["informers"][0]["derived"] == true).await;
    cluster.create(crd.object("b", json!({"n": 1}))).await;
    assert_eq!(
        host.wait_for_request("neighbour", "b", |_| true).await["object"]["spec"],
        Value::Null
    );
    assert_eq!(host.requests_to("neighbour").len(), 2);
}
