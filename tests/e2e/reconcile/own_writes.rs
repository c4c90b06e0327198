//! A key sees its own writes, and they do not wake it.

use berth_tests::*;

use super::script::*;
use super::why;

/// Lists the key's children as `kids`, makes one more if there are under three, and comes again.
fn keeper_of_three() -> Script {
    let create = with(target(""), json!({"child": true}));
    Script::new(json!([
        {"do": "cache.list", "as": "kids", "args": {"watch": "others"}},
        {"do": "answer", "if": "${cacheBehind}", "args": {"result": "done"}},
        {"do": "answer", "if": {"value": "${kids.count}", "above": 2}, "args": {"result": "done"}},
        {"do": "api.create", "args": create, "body": {"metadata": {"generateName": "kid-"}}},
        {"do": "answer", "args": {"result": "requeue", "afterMs": 0}},
    ]))
}

#[tokio::test]
async fn three_children_with_generated_names_never_become_four_behind_a_late_watch() {
    let stage = Stage::new().await;
    let host = stage.start(&keeper_of_three()).await;
    stage.proxy.delay_events(watch_of("others"), seconds(3));
    stage.apply(source("a")).await;

    call_where(&host, "a", |call| call.results["kids"]["count"] == 3).await;
    let kids = stage.children().await;
    assert_eq!((kids.len(), stage.writes_to("")), (3, 3));

    stage.delete(MAPS, &kids[0]).await;
    call_where(&host, "a", |call| {
        let kids_now = &call.results["kids"];
        kids_now["count"] == 3 && !kids_now["names"].as_array().unwrap().contains(&json!(kids[0]))
    })
    .await;
    assert_eq!((stage.children().await.len(), stage.writes_to("")), (3, 4));
}

#[tokio::test]
async fn a_parked_key_holds_no_worker_and_after_five_seconds_runs_with_cache_behind() {
    let stage = Stage::new().await;
    let host = stage.start(&keeper_of_three().setting("workers", json!(1))).await;
    let frozen = stage.proxy.freeze_body(watch_of("others"), 0);
    stage.apply(source("a")).await;
    let first = call(&host, "a", 1).await;
    stage.apply(source_doing("b", json!([]))).await;

    let second = call(&host, "a", 2).await;
    assert_eq!(
        (&first.request["cacheBehind"], &second.request["cacheBehind"]),
        (&json!(false), &json!(true))
    );
    assert!(second.at - first.at >= 4999);
    assert!(call(&host, "b", 1).await.at < second.at);

    // The write that it has not seen wakes it after all.
    frozen.lift().await;
    call_where(&host, "a", |call| call.results["kids"]["count"] == 3).await;
    assert_eq!(stage.children().await.len(), 3);
}

#[tokio::test]
async fn a_reload_keeps_the_wait_for_a_write() {
    let stage = Stage::new().await;
    let host = stage.start(&keeper_of_three()).await;
    let frozen = stage.proxy.freeze_body(watch_of("others"), 0);
    stage.apply(source("a")).await;
    call(&host, "a", 1).await;

    host.put_settings(MAIN, stage.settings(&keeper_of_three().setting("workers", json!(2))));
    let reloaded = call_where(&host, "a", |call| call.causes()[0] == "initial").await;
    assert_eq!(reloaded.request["cacheBehind"], true);
    frozen.lift().await;
    call_where(&host, "a", |call| call.results["kids"]["count"] == 3).await;
    assert_eq!(stage.children().await.len(), 3);
}

#[tokio::test]
async fn a_timestamp_in_the_status_on_every_call_costs_one_call_for_each_outside_change() {
    let stage = Stage::new().await;
    let crd = Crd::unique("Thing");
    stage.install_crds(crd.definition()).await;
    let kind = json!({"apiVersion": crd.api_version(), "kind": crd.kind});
    let status = with(with(target("${key.name}"), kind.clone()), json!({"subresource": "status"}));
    let stamp = json!({"status": {"seen": "${now}-${call}"}});
    let operations = json!([{"op": "add", "path": "/status", "value": stamp["status"]}]);
    let by = |name| json!({"value": "${key.name}", "equals": name});
    let steps = json!([
        {"do": "api.patch", "if": by("merge"), "args": status, "body": stamp},
        {"do": "api.apply", "if": by("apply"), "args": status, "body": stamp},
        {"do": "api.patch", "if": by("json"), "args": with(status.clone(), json!({"type": "json"})), "body": operations},
    ]);
    let script = Script::new(steps)
        .declare("watches", with(kind.clone(), json!({"name": "things"})))
        .declare("writes", with(kind, json!({"subresource": "status", "verbs": ["patch"]})))
        .controller("primary", json!("things"));
    let host = stage.start(&script).await;

    let ways = ["merge", "apply", "json"];
    for round in 1..=4 {
        // In the last rounds the event comes before the reply, and then long after it.
        let fault = match round {
            3 => Some(stage.proxy.hold_reply(Match::writes().subresource("status"))),
            4 => Some(stage.proxy.delay_events(Match::watch(&crd.plural), seconds(1))),
            _ => None,
        };
        for name in ways {
            stage.apply(crd.object(name, json!({"round": round}))).await;
        }
        if let Some(held) = fault.filter(|_| round == 3) {
            wait_for_all_events(&host, &crd, 18).await;
            held.lift().await;
        }
        for name in ways {
            assert_eq!(call(&host, name, round).await.request["object"]["spec"]["round"], round);
        }
    }
    wait_for_all_events(&host, &crd, 24).await;
    last_call(&host, "merge", 4).await;
    assert_eq!(host.plugin(MAIN).await["reconciles"], json!({"success": 12, "error": 0}));
}

async fn wait_for_all_events(host: &Host, crd: &Crd, count: u64) {
    eventually_eq("the events", count, async || {
        let mut informers = host.informers().await.into_iter();
        informers.find(|informer| informer["resource"] == crd.plural).unwrap()["events"].take()
    })
    .await;
}

#[tokio::test]
async fn a_write_that_changes_nothing_does_not_swallow_a_strangers_change() {
    // The write finds its value there from before, or finds that the stranger has just set it.
    for (write, before) in [(patch as fn(&str, Value) -> Value, "1"), (patch, "0"), (apply, "0")] {
        let stage = Stage::new().await;
        stage.apply(json!([source("a"), config_map("shared", json!({"ours": before}))])).await;
        let latched = stage.close_latch();
        let steps = json!([get("shared"), latch(), write("shared", json!({"ours": "1"}))]);
        let host = stage.start(&Script::new(steps)).await;
        latched.wait_for_hits(1).await;

        let frozen = stage.proxy.freeze_body(watch_of("others"), 0);
        stage.patch(MAPS, "shared", json!({"data": {"ours": "1", "theirs": "new"}})).await;
        latched.lift().await;
        call(&host, "a", 1).await;
        frozen.lift().await;
        assert_eq!(call(&host, "a", 2).await.results["got"]["value"]["data"]["theirs"], "new");
    }
}

#[tokio::test]
async fn one_keys_write_wakes_the_other_keys_that_read_the_object() {
    let stage = Stage::new().await;
    stage.apply(source_doing("reader", json!([get("shared")]))).await;
    let host = stage
        .start(&Script::new(json!([get("shared"), apply("shared", json!({"by": "${call}"}))])))
        .await;
    call(&host, "reader", 1).await;
    stage.apply(source("writer")).await;
    assert!(call(&host, "reader", 2).await.results["got"]["value"].is_object());
    last_call(&host, "writer", 1).await;
}

#[tokio::test]
async fn plugins_that_fight_over_a_field_are_slowed_and_reported_and_other_keys_get_their_turn() {
    let stage = Stage::new().await;
    let side = |colour| {
        let set = with(
            patch("${key.name}", json!({"colour": colour})),
            json!({"if": "${object.data.contested}"}),
        );
        Script::new(json!([set])).setting("workers", json!(1))
    };
    let host = stage.host_with(&side("red")).settings("rival", stage.settings(&side("blue")));
    let host = host.start_ready().await;
    stage.apply(with(source("field"), json!({"data": {"contested": "yes"}}))).await;

    let warning = host.wait_for_log("key is slowed down").await;
    assert_eq!(warning["key"], stage.key("field"));
    let plugin = warning["plugin"].as_str().unwrap();
    host.wait_for_plugin(plugin, |plugin| plugin["slowedKeys"] == 1).await;
    eventually("the key to be reported", async || {
        why(&host, plugin, &stage.key("field")).await["slowed"] == true
    })
    .await;

    call(&host, "field", 26).await;
    let fight = calls(&host, "field");
    let seconds_taken = (fight[fight.len() - 1].at - fight[0].at) / 1000;
    assert!(fight.len() as u64 <= 24 + seconds_taken, "{} calls in {seconds_taken} s", fight.len());
    stage.apply(source("peaceful")).await;
    call(&host, "peaceful", 1).await;

    host.remove_plugin("rival");
    host.wait_for_plugin(MAIN, |plugin| plugin["slowedKeys"] == 0).await;
    stage.wait_for(MAPS, "field", |field| field["data"]["colour"] == "red").await;
}

#[tokio::test]
async fn a_key_does_not_wait_for_a_namespace_that_it_deleted_to_go() {
    let stage = Stage::new().await;
    // With no controller manager, it stays for ever.
    let doomed = stage.new_namespace(json!({})).await;
    let kind = json!({"apiVersion": "v1", "kind": "Namespace"});
    let delete = json!({"do": "api.delete", "args": with(kind.clone(), json!({"name": doomed.namespace()}))});
    let only = format!("metadata.name={}", doomed.namespace());
    let kind = with(kind, json!({"clusterScoped": true}));
    let rules = json!([{"apiGroups": [""], "resources": [MAPS, "namespaces"], "verbs": ["*"]}]);
    let script = Script::new(json!([delete]))
        .declare(
            "watches",
            with(kind.clone(), json!({"name": "namespaces", "fieldSelector": only})),
        )
        .declare("writes", with(kind, json!({"verbs": ["delete"]})))
        .setting("allow", json!({"rules": rules}));
    stage.apply(source("a")).await;
    let host = stage.start(&script).await;
    let woken = call(&host, "a", 2).await;
    assert_eq!(
        (woken.causes(), &woken.request["cacheBehind"]),
        (&json!(["dependency"]), &json!(false))
    );
}

#[tokio::test]
async fn a_key_does_not_wait_for_a_write_that_a_restore_of_etcd_has_undone() {
    let stage = Stage::on(Cluster::own().await);
    stage.apply(source("a")).await;
    let snapshot = stage.snapshot().await;
    stage.create_all((0..100).map(|n| config_map(&format!("m{n}"), json!({})))).await;
    let host = stage.start(&Script::new(json!([apply_child("kid", json!({"n": "1"}))]))).await;
    call(&host, "a", 1).await;
    wait_for_events(&host, "role!=source", 1).await;

    stage.restore(&snapshot).await;
    stage.wait_exists(MAPS, "kid").await;
    assert_eq!(call(&host, "a", 2).await.request["cacheBehind"], false);
}

#[tokio::test]
async fn a_child_whose_creation_got_no_answer_is_not_made_twice() {
    let stage = Stage::new().await;
    let host = stage.start(&keeper_of_three()).await;
    let frozen = stage.proxy.freeze_body(watch_of("others"), 0);
    stage.proxy.lose_reply(Match::writes().resource(MAPS).times(1));
    stage.apply(source("a")).await;
    assert_eq!(call(&host, "a", 2).await.request["cacheBehind"], true);

    frozen.lift().await;
    let last = call_where(&host, "a", |call| call.results["kids"]["count"] == 3).await;
    assert_eq!((&last.request["cacheBehind"], stage.children().await.len()), (&json!(false), 3));
}

#[tokio::test]
async fn a_written_object_that_enters_a_selector_later_does_not_park_its_writer() {
    let stage = Stage::new().await;
    let once = with(patch("note", json!({"n": "1"})), json!({"unless": "${object.data.again}"}));
    stage.apply(json!([config_map("note", json!({})), source_doing("a", json!([once]))])).await;
    let host = stage.start(&Script::new(json!([]))).await;
    call(&host, "a", 1).await;

    stage.patch(MAPS, "note", json!({"metadata": {"labels": {"role": "source"}}})).await;
    call(&host, "note", 1).await;
    stage.set("a", "again", "yes").await;
    let later = call_where(&host, "a", |call| call.data()["again"] == "yes").await;
    assert_eq!(later.request["cacheBehind"], false);
}
