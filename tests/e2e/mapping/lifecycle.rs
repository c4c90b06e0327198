//! A mapper and its single instance, as the plugin is released and its namespaces change.

use berth_tests::releases::{PLUGINS, grant, wait_active};

use super::*;

#[tokio::test]
async fn a_mapper_and_a_started_watch_follow_the_namespaces_that_come_and_go() {
    let stage = Stage::new().await;
    let team = unique("team");
    let (first, second) =
        (stage.new_namespace(json!({"team": team})).await, stage.new_namespace(json!({})).await);
    first.create(json!([pointing("x", "a"), secret("one")])).await;
    second.create(json!([pointing("y", "b"), secret("two")])).await;
    let read = json!({"do": "cache.list", "as": "secrets", "args": {"apiVersion": "v1", "kind": "Secret"}});
    let script = mapped(json!([]), json!([read]))
        .describing("single", json!(true))
        .describing("role", json!([rule("", "secrets", &["list", "watch"])]))
        .setting("namespaceSelector", json!({"matchLabels": {"team": team}}));
    let mut settings = stage.settings(&script);
    settings.as_object_mut().unwrap().remove("namespaces");
    let host = stage.host_with(&script).settings(MAIN, settings).start_ready().await;
    assert_eq!(call(&host, "a", 1).await.results["secrets"]["names"], json!(["one"]));

    let label = |team: Value| json!({"metadata": {"labels": {"team": team}}});
    stage.patch("namespaces", second.namespace(), label(json!(team))).await;
    let joined = call(&host, "b", 1).await;
    assert_eq!(joined.results["secrets"]["count"], 2);

    stage.patch("namespaces", first.namespace(), label(Value::Null)).await;
    let left = call_where(&host, "b", |it| it.instance != joined.instance).await;
    assert_eq!(left.results["secrets"]["names"], json!(["two"]));
    assert_eq!(events(&calls_of(&host, MAIN)), ["initial x", "added y", "initial y"]);
}

#[tokio::test]
async fn a_plugin_object_with_a_mapper_gets_ready_and_each_release_hears_of_all_objects() {
    let (cluster, registry) = tokio::join!(Cluster::own(), Registry::start());
    registry.push("default/main:1", module("scripted")).await;
    let host = releases::host(&cluster, &registry).await.start_ready().await;
    let stage = Stage::on(cluster);
    let script = mapped(json!([]), json!([]))
        .describing("single", json!(true))
        .describing("writes", json!([]));
    let spec = json!({"module": registry.reference("default/main:1"), "config": stage.settings(&script)["config"]});
    let plugin = json!({"apiVersion": "berth.dev/v1", "kind": "Plugin", "metadata": {"name": MAIN}, "spec": spec});
    stage.create(json!([grant(MAIN, "default", &registry), plugin])).await;
    wait_active(&stage, MAIN).await;
    stage.create(pointing("x", "a")).await;
    let before = call(&host, "a", 1).await;

    stage.patch(PLUGINS, MAIN, json!({"spec": {"env": {"NEW": "1"}}})).await;
    wait_active(&stage, MAIN).await;
    assert_ne!(call(&host, "a", 2).await.instance, before.instance);
    assert_eq!(events(&calls_of(&host, MAIN)), ["added x", "initial x"]);
}
