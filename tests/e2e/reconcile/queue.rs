//! When a key is called, and with what.

use berth_tests::*;

use super::script::*;
use super::{wait_for_result, why};

#[tokio::test]
async fn a_request_tells_the_causes_the_object_and_the_one_of_the_last_success() {
    let stage = Stage::new().await;
    let first = stage.apply(source("a")).await;
    let steps = json!([answer_if("${object.data.bad}", json!({"result": "terminal"}))]);
    let host = stage.start(&Script::new(steps).controller("previous", json!(true))).await;
    let initial = call(&host, "a", 1).await;
    assert_eq!(initial.causes(), &json!(["initial"]));
    assert_eq!(initial.request["previous"], Value::Null);

    stage.set("a", "n", 1).await;
    assert_eq!(call(&host, "a", 2).await.causes(), &json!(["modified"]));
    stage.set("a", "bad", "yes").await;
    call(&host, "a", 3).await;
    stage.patch(MAPS, "a", json!({"data": {"bad": null, "n": "2"}})).await;
    let mended = call(&host, "a", 4).await;
    assert_eq!(mended.request["previous"]["data"], json!({"n": "1"}));
    assert_eq!(mended.request["failures"], 1);

    stage.delete(MAPS, "a").await;
    let gone = call(&host, "a", 5).await;
    assert_eq!((gone.causes(), &gone.request["gone"]), (&json!(["deleted"]), &json!(true)));
    assert_eq!((&gone.request["uid"], &gone.data()["n"]), (&first["metadata"]["uid"], &json!("2")));

    stage.apply(source("a")).await;
    let again = last_call(&host, "a", 6).await;
    assert_eq!((again.causes(), &again.request["previous"]), (&json!(["added"]), &Value::Null));
}

#[tokio::test]
async fn errors_back_off_for_their_key_alone_until_a_change() {
    let stage = Stage::new().await;
    let steps =
        json!([answer_if("${object.data.bad}", json!({"result": "error", "message": "no"}))]);
    let host = stage.start(&Script::new(steps)).await;
    stage.apply(with(source("bad"), json!({"data": {"bad": "yes"}}))).await;

    call(&host, "bad", 11).await;
    for (failures, pair) in calls(&host, "bad").windows(2).enumerate() {
        assert_eq!(pair[0].request["failures"], failures);
        assert!(pair[1].at - pair[0].at >= (5 << failures) - 1, "{pair:?}");
    }
    stage.apply(source("good")).await;
    assert_eq!(call(&host, "good", 1).await.request["failures"], 0);
    assert_eq!(host.plugin(MAIN).await["failingKeys"], 1);

    stage.patch(MAPS, "bad", json!({"data": null})).await;
    // A retry would have the cause `requeue`.
    let mended = call_where(&host, "bad", |call| call.data().is_null()).await;
    assert_eq!(mended.causes(), &json!(["added", "modified"]));
    host.wait_for_plugin(MAIN, |plugin| plugin["failingKeys"] == 0).await;
}

#[tokio::test]
async fn a_terminal_error_waits_for_a_change_and_a_requeue_does_not() {
    let stage = Stage::new().await;
    let answer = |answer| json!([get("input"), {"do": "answer", "args": answer}]);
    stage
        .apply(source_doing("stop", answer(json!({"result": "terminal", "message": "never"}))))
        .await;
    stage.apply(source_doing("tick", answer(json!({"result": "requeue", "afterMs": 400})))).await;
    let host = stage.start(&Script::new(json!([]))).await;

    let (first, second) = (call(&host, "tick", 1).await, call(&host, "tick", 2).await);
    assert_eq!(second.causes(), &json!(["requeue"]));
    assert!(second.at - first.at >= 399);
    last_call(&host, "stop", 1).await;
    let report = wait_for_result(&host, MAIN, &stage.key("stop"), "terminal").await;
    assert_eq!(report["lastError"], "never");

    stage.apply(config_map("input", json!({}))).await;
    assert_eq!(call(&host, "stop", 2).await.causes(), &json!(["dependency"]));
}

#[tokio::test]
async fn a_real_change_goes_before_the_initial_list() {
    let stage = Stage::new().await;
    stage.create_all((10..40).map(|n| source(&format!("k{n}")))).await;
    let latched = stage.close_latch();
    let host = stage.start(&Script::new(json!([latch()])).setting("workers", json!(1))).await;
    latched.wait_for_hits(1).await;

    stage.set("k39", "n", 1).await;
    wait_for_events(&host, "role=source", 1).await;
    latched.lift().await;
    eventually_eq("the calls", 30, async || calls_of(&host, MAIN).len()).await;
    assert_eq!(calls_of(&host, MAIN)[1].request["key"]["name"], "k39");
}

#[tokio::test]
async fn a_singleton_runs_on_an_empty_cluster_and_a_debounce_merges_a_burst() {
    let stage = Stage::new().await;
    let steps = json!([{"do": "cache.list", "as": "all", "args": {"watch": "others"}}]);
    let script = Script::new(steps).controller("primary", Value::Null);
    let debounce = json!({"quietMs": 600_000, "longestMs": 600_000});
    let host = stage.start(&script.clone().controller("debounce", debounce)).await;
    let first = call(&host, "", 1).await;
    assert_eq!(
        (&first.request["object"], &first.results["all"]["count"]),
        (&Value::Null, &json!(0))
    );

    stage.apply(config_map("early", json!({}))).await;
    eventually_eq("the key", "delayed", async || why(&host, MAIN, "main").await["state"].take())
        .await;
    last_call(&host, "", 1).await;

    let debounce = json!({"quietMs": 1500, "longestMs": 600_000});
    host.put_settings(MAIN, stage.settings(&script.controller("debounce", debounce)));
    call(&host, "", 2).await;
    let frozen = stage.proxy.freeze_body(watch_of("others"), 0);
    stage.create_all((0..10).map(|n| config_map(&format!("m{n}"), json!({})))).await;
    frozen.lift().await;
    assert_eq!(last_call(&host, "", 3).await.results["all"]["count"], 11);
}

#[tokio::test]
async fn changes_that_never_stop_are_handled_after_the_longest_wait() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let debounce = json!({"quietMs": 3000, "longestMs": 3000});
    let host = stage.start(&Script::new(json!([])).controller("debounce", debounce)).await;
    call(&host, "a", 1).await;

    let mut changes = 0;
    eventually("a call amid changes", async || {
        changes += 1;
        stage.set("a", "n", changes).await;
        calls(&host, "a").len() > 1
    })
    .await;
    assert!(call(&host, "a", 2).await.at - call(&host, "a", 1).await.at >= 2999);
}

#[tokio::test]
async fn a_change_filter_hides_other_changes_but_never_a_deletion() {
    let stage = Stage::new().await;
    stage.apply(json!([source("a"), config_map("input", json!({}))])).await;
    let script = Script::new(json!([get("input")]))
        .watch("sources", "changes", json!({"labels": true, "fields": ["data.shown"]}))
        .watch("others", "changes", json!({"annotations": true}));
    let host = stage.start(&script).await;
    call(&host, "a", 1).await;

    let note = json!({"metadata": {"annotations": {"note": "x"}}});
    stage.set("a", "hidden", 1).await;
    stage.patch(MAPS, "a", note.clone()).await;
    stage.set("input", "hidden", 1).await;
    wait_for_events(&host, "role=source", 2).await;
    wait_for_events(&host, "role!=source", 1).await;
    last_call(&host, "a", 1).await;

    stage.set("a", "shown", 1).await;
    call(&host, "a", 2).await;
    stage.patch(MAPS, "a", json!({"metadata": {"labels": {"more": "x"}}})).await;
    call(&host, "a", 3).await;
    stage.patch(MAPS, "input", note).await;
    call(&host, "a", 4).await;
    stage.delete(MAPS, "input").await;
    call(&host, "a", 5).await;
    stage.delete(MAPS, "a").await;
    assert_eq!(last_call(&host, "a", 6).await.request["gone"], true);
}

#[tokio::test]
async fn a_flood_behind_a_blocked_plugin_queues_each_key_once_and_delays_no_other_plugin() {
    const KEYS: usize = 100;
    let stage = Stage::new().await;
    stage.create_all((0..KEYS).map(|n| source(&format!("k{n}")))).await;
    let sources = stage.list(MAPS).await;
    stage.apply(source("blocker")).await;
    let latched = stage.close_latch();
    let blocked = Script::new(json!([latch()])).setting("workers", json!(1));
    let bystander = Script::new(json!([])).controller("primary", json!("others"));
    let bystander = stage.settings(&bystander.controller("owns", json!([])));
    let host = stage.host_with(&blocked).settings("bystander", bystander).start_ready().await;
    latched.wait_for_hits(1).await;

    let flood = async |round: usize| {
        for batch in round * 100..(round + 1) * 100 {
            let lines = sources.iter().map(|source| {
                let mut object = config_map("", json!({"n": batch.to_string()}));
                object["metadata"] = source["metadata"].clone();
                object["metadata"]["managedFields"].take();
                json!({"type": "MODIFIED", "object": object}).to_string()
            });
            stage.proxy.inject_line(watch_of("sources"), Vec::from_iter(lines).join("\n")).await;
        }
        // The other plugin is served while the flood is under way.
        stage.apply(config_map(&format!("other-{round}"), json!({}))).await;
        eventually("the other plugin", async || calls_of(&host, "bystander").len() > round).await;
        wait_for_events(&host, "role=source", ((round + 1) * 100 * KEYS) as u64).await;
    };
    flood(0).await;
    let before = host.usage().rss;
    for round in 1..10 {
        flood(round).await;
    }
    assert_eq!(host.plugin(MAIN).await["queued"], KEYS);
    let growth = host.usage().rss.saturating_sub(before);
    assert!(growth < 4 << 20, "90,000 events took {growth} bytes");

    latched.lift().await;
    eventually_eq("the calls", KEYS + 1, async || calls_of(&host, MAIN).len()).await;
    assert_eq!(last_call(&host, "k99", 1).await.data()["n"], "999");
}
