//! A call reads its own writes.

use berth_tests::*;

use super::script::*;

fn read(call: &str, name: &str, query: Value) -> Value {
    json!({"do": call, "as": name, "args": query})
}

#[tokio::test]
async fn gets_lists_and_indexes_show_the_calls_writes_though_no_event_has_come() {
    let stage = Stage::new().await;
    let old = |name| config_map(name, json!({"colour": "red"}));
    stage.apply(json!(["changed", "deleted", "leaving", "same"].map(old))).await;
    let leave = json!({"metadata": {"labels": {"role": "source"}}});
    let steps = json!([
        apply_child("added", json!({"colour": "red"})),
        patch("changed", json!({"colour": "blue"})),
        {"do": "api.delete", "args": target("deleted")},
        {"do": "api.patch", "args": target("leaving"), "body": leave},
        apply("brief", json!({})),
        {"do": "api.delete", "args": target("brief")},
        read("cache.list", "all", json!({"watch": "others"})),
        read("cache.list", "kids", json!({"watch": "others", "labelSelector": "berth.dev/owner"})),
        read("cache.by-index", "red", json!({"watch": "others", "index": "colour", "value": "red"})),
        read("cache.list", "headers", json!({"watch": "headers"})),
        with(get("deleted"), json!({"as": "deleted"})),
        get("changed"),
    ]);
    let headers =
        json!({"name": "headers", "apiVersion": "v1", "kind": "ConfigMap", "metadataOnly": true});
    let script = Script::new(json!([]))
        .watch("others", "indexes", json!([{"name": "colour", "field": "data.colour"}]))
        .declare("watches", headers);
    let host = stage.start(&script).await;
    let others = Match::watch(MAPS)
        .filter(|it| it.query.get("labelSelector").is_none_or(|it| it != "role=source"));
    stage.proxy.freeze_body(others, 0);
    stage.apply(source_doing("a", steps)).await;

    let results = call(&host, "a", 1).await.results;
    assert_eq!(results["all"]["names"], json!(["added", "changed", "same"]));
    assert_eq!(results["kids"]["names"], json!(["added"]));
    assert_eq!(results["red"]["names"], json!(["added", "same"]));
    assert_eq!(results["headers"]["names"], json!(["added", "changed", "leaving", "same"]));
    assert_eq!(results["headers"]["value"][0]["data"], Value::Null);
    assert_eq!(results["deleted"]["value"], Value::Null);
    assert_eq!(results["got"]["value"]["data"]["colour"], "blue");
}

#[tokio::test]
async fn a_read_after_a_write_to_a_scale_waits_for_the_cache() {
    let stage = Stage::new().await;
    stage.apply(repository_file("plugins/reloader/sample.yaml")).await;
    let kind = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    let (greeter, scale) = (with(target("greeter"), kind.clone()), json!({"subresource": "scale"}));
    let steps = json!([
        {"do": "api.patch", "args": with(greeter.clone(), scale.clone()), "body": {"spec": {"replicas": 5}}},
        read("cache.get", "got", greeter),
    ]);
    let script = Script::new(steps)
        .declare("watches", with(kind.clone(), json!({"name": "deployments"})))
        .declare("writes", with(with(kind, scale), json!({"verbs": ["patch"]})));
    let host = stage.start(&script).await;
    stage.proxy.delay_events(Match::watch("deployments"), seconds(1));
    stage.apply(source("a")).await;
    assert_eq!(call(&host, "a", 1).await.results["got"]["value"]["spec"]["replicas"], 5);
}
