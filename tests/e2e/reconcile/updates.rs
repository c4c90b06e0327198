//! Replacing an object, deleting a collection, and a controller that its own writes wake.

use berth_tests::*;

use super::labelled;
use super::script::*;

const LEASES: &str = "leases.coordination.k8s.io";
const FOOS: &str = "foos.samplecontroller.k8s.io";

fn may(kind: &Value, verb: &str) -> Value {
    with(kind.clone(), json!({"verbs": [verb]}))
}

fn maps() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap"})
}

/// Runs the script as a dry run, and gives the call for `a`.
async fn dry_run(stage: &Stage, script: &Script) -> (Host, Call) {
    let host = stage.start(&script.clone().setting("dryRun", json!(true))).await;
    let call = call(&host, "a", 1).await;
    (host, call)
}

#[tokio::test]
async fn an_update_replaces_only_the_version_that_was_read_and_never_creates() {
    let stage = Stage::new().await;
    stage.create(json!([source("a"), config_map("x", json!({"old": "1"}))])).await;
    // The API server would create a Lease on an update.
    let leases = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"});
    let lease = stage.create(with(leases.clone(), json!({"metadata": {"name": "gone"}}))).await;
    stage.delete(LEASES, "gone").await;
    let foos = json!({"apiVersion": "samplecontroller.k8s.io/v1alpha1", "kind": "Foo"});
    let spec = json!({"metadata": {"name": "f"}, "spec": {"deploymentName": "d", "replicas": 1}});
    let made = stage.create(with(foos.clone(), spec)).await;
    let changes =
        json!({"spec": {"deploymentName": "d", "replicas": 2}, "status": {"availableReplicas": 3}});
    let status = with(foos.clone(), json!({"subresource": "status"}));

    let read = json!({"metadata": "${got.value.metadata}", "data": {"new": "2"}});
    let script = Script::new(json!([
        get("x"),
        attempt("first", "api.update", maps(), read.clone()),
        attempt("stale", "api.update", maps(), read),
        attempt("blind", "api.update", target("x"), config_map("x", json!({}))),
        attempt("gone", "api.update", leases.clone(), lease),
        attempt("whole", "api.update", foos, made.clone()),
        attempt("status", "api.update", status.clone(), with(made, changes)),
        with(get("x"), json!({"as": "after"})),
    ]));
    let writes = [&maps(), &leases, &status].map(|kind| may(kind, "update"));
    let script = script.describing("writes", json!(writes));

    let (host, dry) = dry_run(&stage, &script).await;
    assert_eq!(dry.results["first"]["value"]["data"], json!({"new": "2"}));
    assert_eq!(stage.get(MAPS, "x").await["data"], json!({"old": "1"}));
    assert!(stage.get(FOOS, "f").await["status"].is_null());
    drop(host);

    let host = stage.start(&script).await;
    let call = last_call(&host, "a", 1).await;
    let reasons = ["first", "stale", "blind", "gone", "whole", "status"].map(|it| call.reason(it));
    assert_eq!(
        json!(reasons),
        json!([null, "Conflict", "BadRequest", "Conflict", "NotDeclared", null])
    );
    assert_eq!(call.results["after"]["value"]["data"], json!({"new": "2"}));
    assert_eq!(stage.get(MAPS, "x").await["data"], json!({"new": "2"}));
    assert_eq!(stage.find(LEASES, "gone").await, None);
    let after = stage.get(FOOS, "f").await;
    assert_eq!(
        (&after["spec"]["replicas"], &after["status"]["availableReplicas"]),
        (&json!(1), &json!(3))
    );
}

#[tokio::test]
async fn a_collection_is_deleted_only_by_a_selector_and_in_one_of_the_plugins_namespaces() {
    let stage = Stage::new().await;
    let elsewhere = stage.new_namespace(json!({})).await;
    let old = |name| labelled(config_map(name, json!({})), json!({"age": "old"}));
    stage.create(json!([source("a"), old("x"), old("y"), config_map("z", json!({}))])).await;
    elsewhere.create(old("x")).await;
    let sweep = |name, namespace: &str, selector: &str| {
        let target = with(maps(), json!({"namespace": namespace, "labelSelector": selector}));
        attempt(name, "api.delete-collection", target, Value::Null)
    };
    let script = Script::new(json!([
        {"do": "cache.list", "as": "before", "args": {"watch": "others", "labelSelector": "age=old"}},
        sweep("all", stage.namespace(), " "),
        sweep("outside", elsewhere.namespace(), "age=old"),
        sweep("everywhere", "", "age=old"),
        sweep("old", stage.namespace(), "age=old"),
        {"do": "cache.list", "as": "after", "args": {"watch": "others", "labelSelector": "age=old"}},
    ]))
    .declare("writes", may(&maps(), "deletecollection"));

    let (host, _) = dry_run(&stage, &script).await;
    assert_eq!(host.logs_saying("would delete").len(), 2);
    assert_eq!(names(&stage.list(MAPS).await), ["a", "x", "y", "z"]);
    drop(host);

    let host = stage.start(&script).await;
    let first = call(&host, "a", 1).await;
    let reasons = ["all", "outside", "everywhere", "old"].map(|it| first.reason(it));
    assert_eq!(json!(reasons), json!(["BadRequest", "NotGranted", "NotGranted", null]));
    assert_eq!(first.results["after"]["names"], json!([]), "a call sees its own deletions");
    assert_eq!(call(&host, "a", 2).await.results["before"]["names"], json!([]));
    assert_eq!(names(&stage.list(MAPS).await), ["a", "z"]);
    assert_eq!(names(&elsewhere.list(MAPS).await), ["x"]);
}

#[tokio::test]
async fn a_controller_can_ask_to_be_woken_by_its_own_writes_and_choose_the_wait_after_an_error() {
    let stage = Stage::new().await;
    let failing = json!([{"do": "answer", "args": {"result": "error", "afterMs": 3_600_000}}]);
    stage.create(json!([source("a"), source_doing("b", failing)])).await;
    let script = Script::new(json!([patch("a", json!({"seen": "yes"}))]));
    let host = stage.start(&script.controller("wakeOnOwnWrites", json!(true))).await;

    let second = last_call(&host, "a", 2).await;
    assert_eq!((second.causes(), &second.data()["seen"]), (&json!(["modified"]), &json!("yes")));
    let report = super::why(&host, MAIN, &stage.key("b")).await;
    assert_eq!(report["failures"], 1);
    assert!(report["nextInSeconds"].as_f64().unwrap() > 3000.0, "{report}");
}
