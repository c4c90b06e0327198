//! Children and pruning.

use berth_tests::*;

use super::script::*;
use super::wait_for_result;

/// It keeps the child `NAME-kid`, unless its data has `none`, and prunes.
fn parent(before_answer: &[Value]) -> Script {
    let prune = json!({"result": "done", "prune": true});
    let kid = with(
        apply_child("${key.name}-kid", json!({"n": "1"})),
        json!({"unless": "${object.data.none}"}),
    );
    let steps = [
        &[answer_if("${gone}", prune.clone()), kid],
        before_answer,
        &[json!({"do": "answer", "args": prune})],
    ];
    Script::new(steps.concat().into())
}

#[tokio::test]
async fn children_in_other_namespaces_are_repaired_and_pruned_each_by_its_own_key() {
    let stage = Stage::new().await;
    let far = stage.new_namespace(json!({})).await;
    let mut abroad = with(
        apply_child("${key.name}-far", json!({"n": "1"})),
        json!({"unless": "${object.data.none}"}),
    );
    abroad["args"]["namespace"] = far.namespace().into();
    let script =
        parent(&[abroad]).setting("namespaces", json!([stage.namespace(), far.namespace()]));
    stage.apply(json!([source("a"), source("b")])).await;
    let _host = stage.start(&script).await;
    let kid = far.wait_exists(MAPS, "a-far").await;
    assert_eq!(kid["metadata"]["labels"]["berth.dev/plugin"], MAIN);
    assert_eq!(
        kid["metadata"]["annotations"]["berth.dev/owner-key"],
        format!("main:{}", stage.key("a"))
    );

    far.patch(MAPS, "a-far", json!({"data": {"n": "edited"}})).await;
    far.wait_for(MAPS, "a-far", |kid| kid["data"]["n"] == "1").await;
    far.delete(MAPS, "a-far").await;
    far.wait_exists(MAPS, "a-far").await;
    far.wait_exists(MAPS, "b-far").await;

    stage.set("a", "none", "yes").await;
    far.wait_gone(MAPS, "a-far").await;
    eventually_eq("the children", ["b-kid"], async || stage.children().await).await;
    stage.delete(MAPS, "b").await;
    far.wait_gone(MAPS, "b-far").await;
    stage.wait_gone(MAPS, "b-kid").await;
}

#[tokio::test]
async fn the_children_of_a_source_deleted_while_the_host_was_down_are_pruned_after_the_start() {
    let stage = Stage::new().await;
    stage.apply(json!([source("a"), source("b")])).await;
    let mut host = stage.start(&parent(&[])).await;
    eventually_eq("the children", ["a-kid", "b-kid"], async || stage.children().await).await;
    host.terminate().await;
    stage.delete(MAPS, "a").await;

    host.restart().await;
    stage.wait_gone(MAPS, "a-kid").await;
    let orphan = call(&host, "a", 1).await;
    assert_eq!((&orphan.request["gone"], &orphan.request["object"]), (&json!(true), &Value::Null));
    call(&host, "b", 1).await;
    assert_eq!(stage.writes_to("b-kid"), 1, "a child that is as it should be is not written again");
}

#[tokio::test]
async fn a_call_that_fails_or_is_aborted_never_prunes() {
    let stage = Stage::new().await;
    let answer = json!({"result": "${object.data.result}", "prune": true});
    let crd = Crd::unique("Thing");
    stage.install_crds(crd.definition()).await;
    let script = parent(&[answer_if("${object.data.result}", answer), latch()]).declare(
        "watches",
        json!({"name": "things", "apiVersion": crd.api_version(), "kind": crd.kind}),
    );
    stage.apply(source("a")).await;
    let host = stage.start(&script).await;
    wait_for_result(&host, MAIN, &stage.key("a"), "done").await;

    for result in ["error", "no such result", "terminal"] {
        stage.patch(MAPS, "a", json!({"data": {"none": "yes", "result": result}})).await;
        call_where(&host, "a", |call| call.data()["result"] == result).await;
    }
    wait_for_result(&host, MAIN, &stage.key("a"), "terminal").await;

    let latched = stage.close_latch();
    stage.patch(MAPS, "a", json!({"data": {"result": null}})).await;
    latched.wait_for_hits(1).await;
    stage.uninstall_crd(&crd.resource()).await;
    host.wait_for_state(MAIN, "waiting").await;
    latched.lift().await;
    host.wait_for_log("reconcile aborted").await;
    assert_eq!((stage.children().await, stage.writes_to("a-kid")), (vec!["a-kid".into()], 1));

    stage.install_crds(crd.definition()).await;
    stage.wait_gone(MAPS, "a-kid").await;
}

#[tokio::test]
async fn a_stranger_is_neither_overwritten_nor_pruned_however_far_the_cache_is_behind() {
    let stage = Stage::new().await;
    stage.apply(json!([source("replaced"), source("pruning")])).await;
    let change = apply_child("${key.name}-kid", json!({"n": "2"}));
    let host = stage.start(&parent(&[with(change, json!({"if": "${object.data.again}"}))])).await;
    wait_for_events(&host, "role!=source", 2).await;

    // The cache lacks the first stranger, and takes the other two for the keys' children.
    let frozen = stage.proxy.freeze_body(watch_of("others"), 0);
    stage.delete(MAPS, "replaced-kid").await;
    stage.delete(MAPS, "pruning-kid").await;
    let mut strangers = Vec::new();
    for name in ["new-kid", "pruning-kid", "replaced-kid"] {
        strangers.push(stage.create(config_map(name, json!({"n": "theirs"}))).await);
    }
    stage.apply(source("new")).await;
    stage.set("replaced", "again", "yes").await;
    stage.set("pruning", "none", "yes").await;

    for name in ["new", "replaced"] {
        eventually("the refusal", async || {
            let report = super::why(&host, MAIN, &stage.key(name)).await;
            let refused = report["lastError"].as_str().is_some_and(|e| e.contains("NotOwned"));
            if refused { Ok(()) } else { Err(report.to_string()) }
        })
        .await;
    }
    stage.proxy.wait_for_requests(Match::writes().verb(Verb::Delete), 1).await;
    wait_for_result(&host, MAIN, &stage.key("pruning"), "done").await;
    frozen.lift().await;
    wait_for_events(&host, "role!=source", 7).await;
    for stranger in strangers {
        assert_eq!(stage.get(MAPS, stranger["metadata"]["name"].as_str().unwrap()).await, stranger);
    }

    stage.delete(MAPS, "new-kid").await;
    stage.wait_for(MAPS, "new-kid", |kid| kid["data"]["n"] == "1").await;
}

#[tokio::test]
async fn a_child_of_a_custom_kind_is_created_but_takes_a_strangers_place_only_by_adoption() {
    let stage = Stage::new().await;
    let crd = Crd::unique("Thing");
    stage.install_crds(crd.definition()).await;
    let kind = json!({"apiVersion": crd.api_version(), "kind": crd.kind});
    let thing = |name, adopt| {
        let options = json!({"child": true, "ownerReference": true, "adopt": adopt});
        let args = with(with(target(name), kind.clone()), options);
        json!({"do": "api.apply", "as": name, "args": args, "body": {"spec": {"by": "us"}}, "mayFail": true})
    };
    let script =
        Script::new(json!([thing("free", false), thing("taken", false), thing("adopted", true)]))
            .declare("watches", with(kind.clone(), json!({"name": "things"})))
            .declare("writes", with(kind.clone(), json!({"verbs": ["create", "patch", "delete"]})))
            .controller("owns", json!(["things"]));
    let host = stage.start(&script).await;
    stage.proxy.freeze_body(Match::watch(&crd.plural), 0);
    let taken = stage.create(crd.object("taken", json!({"by": "them"}))).await;
    stage.create(crd.object("adopted", json!({"by": "them"}))).await;
    let owner = stage.apply(source("a")).await;

    let results = call(&host, "a", 1).await.results;
    assert_eq!(results["taken"]["error"]["reason"], "NotOwned");
    assert_eq!(stage.get(&crd.resource(), "taken").await, taken);
    for name in ["free", "adopted"] {
        let thing = stage.get(&crd.resource(), name).await;
        assert_eq!(thing["spec"]["by"], "us");
        assert_eq!(thing["metadata"]["ownerReferences"][0]["uid"], owner["metadata"]["uid"]);
    }
}

#[tokio::test]
async fn children_do_not_count_towards_the_cap_on_reads() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let reads = with(get("m${item}"), json!({"each": 1020, "quiet": true}));
    let kids = with(apply_child("kid-${item}", json!({})), json!({"each": 10, "quiet": true}));
    let host = stage.start(&Script::new(json!([reads, kids]))).await;
    call(&host, "a", 1).await;
    stage.set("a", "round", 2).await;
    call(&host, "a", 2).await;
    wait_for_result(&host, MAIN, &stage.key("a"), "done").await;

    stage.apply(config_map("stranger", json!({}))).await;
    wait_for_events(&host, "role!=source", 11).await;
    last_call(&host, "a", 2).await;
    stage.delete(MAPS, "kid-9").await;
    stage.wait_exists(MAPS, "kid-9").await;
}

#[tokio::test]
async fn a_child_that_is_created_once_is_not_pruned_for_existing_already() {
    let stage = Stage::new().await;
    let args = with(target("kid"), json!({"child": true}));
    let create = json!({"do": "api.create", "args": args, "body": {}, "mayFail": true});
    let prune = json!({"do": "answer", "args": {"result": "done", "prune": true}});
    stage.apply(source("a")).await;
    let host = stage.start(&Script::new(json!([create, prune]))).await;
    let first = stage.wait_exists(MAPS, "kid").await;

    stage.set("a", "again", "yes").await;
    last_call(&host, "a", 2).await;
    assert_eq!(stage.get(MAPS, "kid").await["metadata"]["uid"], first["metadata"]["uid"]);
}

#[tokio::test]
async fn pruning_spares_a_child_that_has_lost_its_marks_and_no_other_that_has_changed() {
    let stage = Stage::new().await;
    stage.apply(json!([source("saved"), source("edited")])).await;
    let host = stage.start(&parent(&[])).await;
    wait_for_events(&host, "role!=source", 2).await;

    let _frozen = stage.proxy.freeze_body(watch_of("others"), 0);
    let unmark = json!({"metadata": {"labels": {"berth.dev/owner": null}}});
    stage.patch(MAPS, "saved-kid", unmark).await;
    stage.set("edited-kid", "more", "yes").await;
    for name in ["saved", "edited"] {
        stage.set(name, "none", "yes").await;
        call(&host, name, 2).await;
        wait_for_result(&host, MAIN, &stage.key(name), "done").await;
    }
    stage.wait_gone(MAPS, "edited-kid").await;
    assert!(stage.find(MAPS, "saved-kid").await.is_some());
}
