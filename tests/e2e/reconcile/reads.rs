//! Reads are subscriptions.

use berth_tests::*;

use super::labelled;
use super::script::*;

fn coloured(name: &str, colour: &str) -> Value {
    labelled(config_map(name, json!({})), json!({"colour": colour}))
}

#[tokio::test]
async fn a_dependency_that_changes_between_the_read_and_the_return_calls_the_key_again() {
    let stage = Stage::new().await;
    stage.apply(json!([source("a"), config_map("input", json!({"n": "1"}))])).await;
    let latched = stage.close_latch();
    let host = stage.start(&Script::new(json!([get("input"), latch()]))).await;
    latched.wait_for_hits(1).await;

    stage.set("input", "n", 2).await;
    wait_for_events(&host, "role!=source", 1).await;
    assert_eq!(latched.hits(), 1, "one call for a key at a time");
    latched.lift().await;
    assert_eq!(call(&host, "a", 1).await.results["got"]["value"]["data"]["n"], "1");
    assert_eq!(last_call(&host, "a", 2).await.results["got"]["value"]["data"]["n"], "2");
}

#[tokio::test]
async fn a_change_wakes_only_the_keys_whose_last_answers_it_alters() {
    let stage = Stage::new().await;
    let query = json!({"watch": "others", "labelSelector": "colour=red"});
    stage
        .apply(source_doing("lister", json!([{"do": "cache.list", "as": "red", "args": query}])))
        .await;
    stage.apply(with(source("getter"), json!({"data": {"wants": "x"}}))).await;
    let host = stage.start(&Script::new(json!([get("${object.data.wants}")]))).await;
    assert_eq!(call(&host, "getter", 1).await.results["got"]["value"], Value::Null);
    call(&host, "lister", 1).await;

    stage.apply(coloured("x", "blue")).await;
    assert_eq!(call(&host, "getter", 2).await.results["got"]["value"]["metadata"]["name"], "x");
    stage.set("getter", "wants", "y").await;
    call(&host, "getter", 3).await;

    stage.apply(coloured("x", "red")).await;
    assert_eq!(call(&host, "lister", 2).await.results["red"]["names"], json!(["x"]));
    stage.apply(coloured("x", "green")).await;
    assert_eq!(call(&host, "lister", 3).await.results["red"]["names"], json!([]));
    stage.delete(MAPS, "x").await;
    last_call(&host, "lister", 3).await;
    assert_eq!(calls(&host, "getter").len(), 3);
}

#[tokio::test]
async fn indexes_find_by_a_field_through_arrays_by_label_and_by_owner() {
    let stage = Stage::new().await;
    let owner = stage.apply(source("a")).await;
    let pod = |name: &str, app: &str, images: [&str; 2]| {
        let containers = images.map(|image| json!({"name": image, "image": image}));
        json!({
            "apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers},
            "metadata": {"name": name, "labels": {"example.com/app": app}},
        })
    };
    stage
        .apply(json!([pod("p", "shop", ["web", "proxy"]), pod("q", "blog", ["db", "cron"])]))
        .await;
    let indexes = json!([
        {"name": "image", "field": "spec.containers.image"},
        {"name": "app", "label": "example.com/app"},
        {"name": "owner", "owner": true},
    ]);
    let look_up = |index, value| {
        let query = json!({"watch": "pods", "index": index, "value": value});
        json!({"do": "cache.by-index", "as": index, "args": query})
    };
    let steps =
        json!([look_up("image", "proxy"), look_up("app", "blog"), look_up("owner", "${uid}")]);
    let pods = json!({"name": "pods", "apiVersion": "v1", "kind": "Pod", "indexes": indexes});
    let host = stage.start(&Script::new(steps).declare("watches", pods)).await;
    let found = async |number| {
        let results = call(&host, "a", number).await.results;
        json!(["image", "app", "owner"].map(|index| &results[index]["names"]))
    };
    assert_eq!(found(1).await, json!([["p"], ["q"], []]));

    let mut owned = pod("r", "mail", ["smtp", "imap"]);
    stage.apply(&owned).await;
    owned["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": owner["metadata"]["uid"]}]);
    stage.apply(&owned).await;
    assert_eq!(found(2).await, json!([["p"], ["q"], ["r"]]));

    owned["spec"]["containers"][1]["image"] = "proxy".into();
    stage.apply(&owned).await;
    assert_eq!(found(3).await, json!([["p", "r"], ["q"], ["r"]]));
    stage.apply(pod("q", "wiki", ["db", "cron"])).await;
    assert_eq!(found(4).await, json!([["p", "r"], [], ["r"]]));
}

#[tokio::test]
async fn a_relabel_under_a_change_filter_wakes_the_look_ups_whose_selector_it_crosses() {
    let stage = Stage::new().await;
    stage.apply(json!([source("a"), config_map("m", json!({"colour": "red"}))])).await;
    let query =
        json!({"watch": "others", "index": "colour", "value": "red", "labelSelector": "on"});
    let script = Script::new(json!([{"do": "cache.by-index", "as": "found", "args": query}]))
        .watch("others", "indexes", json!([{"name": "colour", "field": "data.colour"}]))
        .watch("others", "changes", json!({"fields": ["data"]}));
    let host = stage.start(&script).await;
    call(&host, "a", 1).await;
    let relabel =
        async |labels| stage.patch(MAPS, "m", json!({"metadata": {"labels": labels}})).await;
    relabel(json!({"on": "yes"})).await;
    assert_eq!(call(&host, "a", 2).await.results["found"]["names"], json!(["m"]));
    relabel(json!({"other": "yes"})).await;
    last_call(&host, "a", 2).await;
    relabel(json!({"on": null})).await;
    assert_eq!(call(&host, "a", 3).await.results["found"]["count"], 0);
}

#[tokio::test]
async fn all_pages_of_a_list_come_from_one_snapshot() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    stage.create_all(["m1", "m2", "m3", "m4"].map(|name| config_map(name, json!({})))).await;
    let next = json!({"watch": "others", "continue": "${first.next}"});
    let steps = json!([
        {"do": "cache.list", "as": "first", "args": {"watch": "others", "limit": 2, "onePage": true}},
        latch(),
        {"do": "cache.list", "as": "rest", "args": next},
        {"do": "cache.list", "as": "twice", "args": next, "mayFail": true},
    ]);
    let latched = stage.close_latch();
    let host = stage.start(&Script::new(steps)).await;
    latched.wait_for_hits(1).await;

    stage.delete(MAPS, "m3").await;
    stage.apply(config_map("m5", json!({}))).await;
    wait_for_events(&host, "role!=source", 2).await;
    latched.lift().await;
    let results = call(&host, "a", 1).await.results;
    assert_eq!(results["first"]["names"], json!(["m1", "m2"]));
    assert_eq!(results["rest"]["names"], json!(["m3", "m4"]));
    assert_eq!(results["twice"]["error"]["reason"], "Expired");
    assert_eq!(call(&host, "a", 2).await.results["rest"]["names"], json!(["m4", "m5"]));
}

#[tokio::test]
async fn an_optional_watch_is_an_error_until_it_syncs_and_then_wakes_its_readers() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let crd = Crd::unique("Thing");
    let things = json!({"name": "things", "apiVersion": crd.api_version(), "kind": crd.kind, "optional": true});
    let steps =
        json!([{"do": "cache.list", "as": "all", "args": {"watch": "things"}, "mayFail": true}]);
    let host = stage.start(&Script::new(steps).declare("watches", things)).await;
    assert_eq!(call(&host, "a", 1).await.results["all"]["error"]["reason"], "NotSynced");

    stage.install_crds(crd.definition()).await;
    call_where(&host, "a", |call| call.results["all"]["count"] == 0).await;
    stage.apply(crd.object("t", json!({}))).await;
    call_where(&host, "a", |call| call.results["all"]["count"] == 1).await;
    stage.uninstall_crd(&crd.resource()).await;
    call_where(&host, "a", |call| call.results["all"]["error"]["reason"] == "NotSynced").await;
    assert_eq!(host.plugin(MAIN).await["state"], "active");
}

#[tokio::test]
async fn a_key_past_the_cap_on_reads_still_hears_of_its_last_read() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let many = with(get("m${item}"), json!({"each": 1100, "quiet": true}));
    let host = stage.start(&Script::new(json!([many, get("last")]))).await;
    call(&host, "a", 1).await;
    stage.apply(config_map("last", json!({"n": "1"}))).await;
    assert_eq!(call(&host, "a", 2).await.results["got"]["value"]["data"]["n"], "1");
}

#[tokio::test]
async fn live_reads_see_past_the_cache_and_subscribe_to_nothing() {
    let stage = Stage::new().await;
    let all = with(target(""), json!({"labelSelector": "colour=red", "limit": 2}));
    let steps = json!([
        {"do": "api.get", "as": "one", "args": target("r1")},
        {"do": "api.get", "as": "none", "args": target("absent")},
        {"do": "api.list", "as": "all", "args": all},
    ]);
    let host = stage.start(&Script::new(steps)).await;
    let frozen = stage.proxy.freeze_body(watch_of("others"), 0);
    stage.create_all(["r1", "r2", "r3"].map(|name| coloured(name, "red"))).await;
    stage.apply(json!([coloured("b1", "blue"), source("a")])).await;

    let results = call(&host, "a", 1).await.results;
    assert_eq!(results["one"]["value"]["metadata"]["name"], "r1");
    assert_eq!(results["none"], json!({"ok": true, "value": null}));
    assert_eq!(results["all"]["names"], json!(["r1", "r2", "r3"]));
    assert_eq!(
        (&results["all"]["pages"], &results["all"]["value"][0]["kind"]),
        (&json!(2), &json!("ConfigMap"))
    );
    frozen.lift().await;
    wait_for_events(&host, "role!=source", 4).await;
    last_call(&host, "a", 1).await;
}
