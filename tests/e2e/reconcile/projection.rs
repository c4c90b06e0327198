//! Watches that name their fields.

use berth_tests::*;

use super::script::*;

fn reading(paths: Value, steps: Value) -> Script {
    Script::new(steps).watch("sources", "projection", paths.clone()).watch(
        "others",
        "projection",
        paths,
    )
}

fn full(mut object: Value) -> Value {
    object["data"] = json!({"a": "1", "b": "1", "c": "1"});
    super::annotated(object, "note", "long")
}

fn last_data(host: &Host, plugin: &str) -> Option<Value> {
    calls_of(host, plugin).last().map(|call| call.data().clone())
}

async fn wait_for_data(host: &Host, plugin: &str, data: Value) {
    eventually(&format!("{plugin} to get {data}"), async || match last_data(host, plugin) {
        Some(last) if last == data => Ok(()),
        other => Err(other),
    })
    .await;
}

/// The informer of the sources that a plugin reads.
async fn sources_of(host: &Host, plugin: &str) -> Value {
    let informers = host.plugin(plugin).await["informers"].take();
    let is_sources = |it: &&Value| it["labelSelector"] == "role=source";
    informers.as_array().unwrap().iter().find(is_sources).unwrap().clone()
}

#[tokio::test]
async fn a_plugin_gets_only_its_fields_and_only_they_wake_it() {
    let stage = Stage::new().await;
    stage.create(json!([full(source("s")), full(config_map("other", json!({})))])).await;
    let list = json!({"do": "cache.list", "as": "listed", "args": {"watch": "others"}});
    let script = reading(json!(["data.a"]), json!([get("other"), list]));
    let host = stage.start(&script.controller("previous", true.into())).await;
    let first = call(&host, "s", 1).await;
    let read = [&first.results["got"]["value"], &first.results["listed"]["value"][0]];
    for object in read.into_iter().chain([&first.request["object"]]) {
        let names = Vec::from_iter(object["metadata"].as_object().unwrap().keys());
        assert_eq!(names, ["name", "namespace", "resourceVersion", "uid"]);
        assert_eq!((&object["kind"], &object["data"]), (&json!("ConfigMap"), &json!({"a": "1"})));
    }

    for name in ["s", "other"] {
        stage.set(name, "b", 2).await;
        stage.patch(MAPS, name, json!({"metadata": {"labels": {"x": "y"}}})).await;
    }
    wait_for_events(&host, "role=source", 2).await;
    wait_for_events(&host, "role!=source", 2).await;
    last_call(&host, "s", 1).await;
    stage.set("other", "a", 2).await;
    assert_eq!(call(&host, "s", 2).await.results["got"]["value"]["data"], json!({"a": "2"}));
    stage.set("s", "a", 3).await;
    let third = last_call(&host, "s", 3).await;
    assert_eq!(third.data(), &json!({"a": "3"}));
    assert_eq!(third.request["previous"]["data"], json!({"a": "1"}));
}

#[tokio::test]
async fn projections_share_one_watch_and_a_plugin_that_joins_later_never_gets_a_partial_object() {
    let stage = Stage::new().await;
    let large = "x".repeat(2000);
    stage.create(with(source("s"), json!({"data": {"a": "1", "b": "1", "large": large}}))).await;
    let host = stage.host_with(&reading(json!(["data.a"]), json!([]))).flag("--stale-after", "9s");
    let host = host.start_ready().await;
    let is_small = async |plugin| sources_of(&host, plugin).await["bytes"].as_u64() < Some(1000);
    let served = async |count| {
        eventually("that many to be served", async || {
            let informers = host.informers().await;
            let of_sources = informers.iter().filter(|it| it["labelSelector"] == "role=source");
            let served = of_sources.filter(|it| it["derived"] == true).count();
            if served == count { Ok(()) } else { Err(served) }
        })
        .await
    };

    // The host's own informer has the union, and serves both.
    host.put_settings("second", stage.settings(&reading(json!(["data.b"]), json!([]))));
    wait_for_data(&host, "second", json!({"b": "1"})).await;
    served(2).await;
    assert!(is_small(MAIN).await && is_small("second").await);

    host.put_settings("whole", stage.settings(&Script::new(json!([]))));
    wait_for_data(&host, "whole", json!({"a": "1", "b": "1", "large": large})).await;
    eventually("the objects to be held once", async || !is_small(MAIN).await).await;
    stage.set("s", "b", 2).await;
    wait_for_data(&host, "second", json!({"b": "2"})).await;
    wait_for_data(&host, "whole", json!({"a": "1", "b": "2", "large": large})).await;
    assert_eq!(calls_of(&host, "whole").len(), 2);

    host.remove_plugin("whole");
    eventually("the rest to be dropped", async || is_small(MAIN).await && is_small("second").await)
        .await;
    host.remove_plugin("second");
    served(0).await;
    stage.set("s", "a", 2).await;
    wait_for_data(&host, MAIN, json!({"a": "2"})).await;
    assert_eq!((calls_of(&host, MAIN).len(), calls_of(&host, "second").len()), (2, 2));
    assert_eq!(sources_of(&host, MAIN).await["lists"], 1);
}

#[tokio::test]
async fn children_are_repaired_and_pruned_and_copies_kept_and_own_writes_wake_no_key() {
    let stage = Stage::new().await;
    stage.create(full(source("s"))).await;
    let steps = json!([
        answer_if("${finalizing}", json!({"result": "done", "prune": true})),
        answer_if("${gone}", json!({"result": "done"})),
        apply_child("kid-${object.data.a}", json!({"a": "wanted", "b": "wanted"})),
        get("kid-${object.data.a}"),
        {"do": "answer", "args": {"result": "done", "prune": true}},
    ]);
    let script = reading(json!(["data.a"]), steps).controller("finalizer", "plugin".into());
    let host = stage.start(&script).await;
    let first = last_call(&host, "s", 1).await;
    assert_eq!(first.results["got"]["value"]["data"], json!({"a": "wanted"}));
    assert_eq!(first.request["object"]["metadata"]["annotations"], Value::Null);

    // The cache cannot show that the apply is needless, so the next call mends the unseen field.
    stage.set("kid-1", "b", "changed").await;
    last_call(&host, "s", 1).await;
    stage.set("kid-1", "a", "changed").await;
    last_call(&host, "s", 2).await;
    let kid = stage.get(MAPS, "kid-1").await;
    assert_eq!(kid["data"], json!({"a": "wanted", "b": "wanted"}));

    let mut copy = config_map("copy", json!({}));
    for part in ["labels", "annotations"] {
        copy["metadata"][part] = kid["metadata"][part].clone();
    }
    stage.create(copy).await;
    stage.set("s", "a", 2).await;
    stage.wait_gone(MAPS, "kid-1").await;
    assert_eq!(stage.children().await, ["copy", "kid-2"]);
    assert_eq!(stage.get(MAPS, "s").await["metadata"]["annotations"]["note"], "long");
    stage.delete(MAPS, "s").await;
    stage.wait_gone(MAPS, "s").await;
    assert_eq!(stage.children().await, ["copy"]);
}

#[tokio::test]
async fn a_write_that_changed_nothing_does_not_hide_a_strangers_change() {
    let stage = Stage::new().await;
    stage.create(full(source("s"))).await;
    let script = reading(json!(["data.a"]), json!([latch(), patch("s", json!({"b": "1"}))]));
    let latch = stage.close_latch();
    let host = stage.start(&script).await;
    latch.wait_for_hits(1).await;
    stage.proxy.delay_events(watch_of("sources"), seconds(1));
    stage.set("s", "a", 2).await;
    latch.lift().await;
    assert_eq!(last_call(&host, "s", 2).await.data(), &json!({"a": "2"}));
}

#[tokio::test]
async fn a_deletion_spares_a_newer_object_of_the_name_that_the_cache_does_not_show_yet() {
    let stage = Stage::new().await;
    stage.create(json!([source("s"), config_map("old", json!({}))])).await;
    let delete = attempt("deleted", "api.delete", target("old"), Value::Null);
    let script = reading(json!(["data.a"]), json!([latch(), delete])).controller("owns", json!([]));
    let latch = stage.close_latch();
    let host = stage.start(&script).await;
    latch.wait_for_hits(1).await;
    stage.proxy.delay_events(watch_of("others"), seconds(600));
    stage.delete(MAPS, "old").await;
    let newer = stage.create(config_map("old", json!({}))).await;
    latch.lift().await;
    call(&host, "s", 1).await;
    assert_eq!(stage.get(MAPS, "old").await["metadata"]["uid"], newer["metadata"]["uid"]);
}

#[tokio::test]
async fn a_projection_of_all_metadata_is_not_woken_by_the_version_in_it() {
    let stage = Stage::new().await;
    stage.create(full(source("s"))).await;
    let host = stage.start(&reading(json!(["metadata"]), json!([]))).await;
    call(&host, "s", 1).await;
    stage.set("s", "a", 2).await;
    wait_for_events(&host, "role=source", 1).await;
    last_call(&host, "s", 1).await;
    stage.patch(MAPS, "s", json!({"metadata": {"labels": {"x": "y"}}})).await;
    last_call(&host, "s", 2).await;
}

#[tokio::test]
async fn a_plugin_that_could_erase_the_fields_that_it_does_not_see_is_refused() {
    let stage = Stage::new().await;
    let update = json!({"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["update"]});
    let script = reading(json!(["data.a"]), json!([])).declare("writes", update);
    let status = stage.host_with(&script).start().await.wait_for_state(MAIN, "failed").await;
    assert!(
        status.to_string().contains("would erase the other fields; patch or apply"),
        "{status}"
    );
}

#[tokio::test]
async fn the_rust_sdk_takes_the_fields_from_a_type() {
    let cluster = Cluster::shared().await;
    cluster.create(bench::pods::pod(0)).await;
    let settings = json!({"config": {"images": {}}});
    let host = cluster.host().plugin("bench").confined("bench", settings).start_ready().await;
    let called = async |count: u64| {
        host.wait_for_plugin("bench", |it| it["reconciles"]["success"] == count).await
    };
    let projection = called(1).await["informers"][0]["projection"].take();
    assert_eq!(projection.as_array().unwrap().last().unwrap(), "spec.containers.image");

    cluster.patch_status("pods", &bench::pods::name(0), bench::pods::status(0, 1)).await;
    let mut spec = cluster.get("pods", &bench::pods::name(0)).await["spec"].take();
    spec["containers"][0]["image"] = "example.com/next".into();
    cluster.patch("pods", &bench::pods::name(0), json!({"spec": spec})).await;
    called(2).await;
    consistently(seconds(1), "two calls", async || host.reconciles("bench").await == 2).await;
}
