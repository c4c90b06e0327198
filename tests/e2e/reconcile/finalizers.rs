//! Declared finalizers.

use berth_tests::*;

use super::script::*;

/// It releases an object unless its data has `hold` or `refuse`.
fn finalizing() -> Script {
    let answer = |entry: &str, answer| json!({"do": "answer", "if": ["${finalizing}", format!("${{object.data.{entry}}}")], "args": answer});
    let steps = json!([
        answer("hold", json!({"result": "requeue", "afterMs": 200})),
        answer("refuse", json!({"result": "terminal"})),
    ]);
    Script::new(steps).controller("finalizer", json!("plugin"))
}

async fn wait_for_finalizers(stage: &Stage, name: &str, expected: &[&str]) {
    eventually_eq("the finalizers", expected, async || {
        let held = stage.get(MAPS, name).await["metadata"]["finalizers"].take();
        let mut held: Vec<String> = serde_json::from_value(held).unwrap_or_default();
        held.sort();
        held
    })
    .await;
}

fn unselect() -> Value {
    json!({"metadata": {"labels": {"role": null}}})
}

#[tokio::test]
async fn a_finalizer_is_there_before_the_first_call_and_goes_only_on_done() {
    let stage = Stage::new().await;
    let host = stage.start(&finalizing()).await;
    stage.apply(with(source("a"), json!({"data": {"hold": "yes"}}))).await;
    let first = last_call(&host, "a", 1).await;
    assert_eq!(first.request["object"]["metadata"]["finalizers"], json!(["berth.dev/main"]));

    stage.delete(MAPS, "a").await;
    let held = call(&host, "a", 3).await;
    assert_eq!((&held.request["finalizing"], &held.request["gone"]), (&json!(true), &json!(false)));
    stage.patch(MAPS, "a", json!({"data": {"hold": null, "refuse": "yes"}})).await;
    host.wait_for_plugin(MAIN, |plugin| plugin["failingKeys"] == 1).await;
    wait_for_finalizers(&stage, "a", &["berth.dev/main"]).await;

    stage.patch(MAPS, "a", json!({"data": null})).await;
    stage.wait_gone(MAPS, "a").await;
    call_where(&host, "a", |call| call.request["gone"] == true).await;
}

#[tokio::test]
async fn two_plugins_add_and_remove_their_finalizers_without_touching_any_other() {
    let stage = Stage::new().await;
    let second = stage.settings(&finalizing().controller("finalizer", json!("controller")));
    let host = stage.host_with(&finalizing()).settings("second", second).start_ready().await;
    let names = Vec::from_iter((0..10).map(|n| format!("k{n}")));
    for name in &names {
        let mut object = source(name);
        object["metadata"]["finalizers"] = json!(["example.com/theirs"]);
        stage.create(object).await;
    }
    for name in &names {
        let all = ["berth.dev/main", "berth.dev/second.main", "example.com/theirs"];
        wait_for_finalizers(&stage, name, &all).await;
        stage.delete(MAPS, name).await;
    }
    for name in &names {
        wait_for_finalizers(&stage, name, &["example.com/theirs"]).await;
    }
    for plugin in [MAIN, "second"] {
        assert_eq!(host.plugin(plugin).await["reconciles"]["error"], 0);
    }
}

#[tokio::test]
async fn an_object_that_leaves_the_selector_is_finalized_and_released() {
    let stage = Stage::new().await;
    stage.apply(json!([source("a"), with(source("b"), json!({"data": {"refuse": "yes"}}))])).await;
    let host = stage.start(&finalizing()).await;
    for name in ["a", "b"] {
        call(&host, name, 1).await;
        stage.patch(MAPS, name, unselect()).await;
    }
    wait_for_finalizers(&stage, "a", &[]).await;
    let last = last_call(&host, "a", 2).await;
    assert_eq!((&last.request["finalizing"], &last.request["gone"]), (&json!(true), &json!(true)));

    // The watch shows no more changes to it, so even a terminal error is retried.
    call(&host, "b", 2).await;
    stage.patch(MAPS, "b", json!({"data": null})).await;
    wait_for_finalizers(&stage, "b", &[]).await;
}

#[tokio::test]
async fn an_object_that_left_the_selector_while_the_host_was_down_is_finalized_and_released() {
    let stage = Stage::new().await;
    stage.apply(json!([source("left"), source("deleted"), source("stays")])).await;
    let mut host = stage.start(&finalizing()).await;
    eventually_eq("the calls", 3, async || calls_of(&host, MAIN).len()).await;
    host.terminate().await;
    stage.patch(MAPS, "left", unselect()).await;
    stage.patch(MAPS, "deleted", unselect()).await;
    stage.delete(MAPS, "deleted").await;

    host.restart().await;
    wait_for_finalizers(&stage, "left", &[]).await;
    stage.wait_gone(MAPS, "deleted").await;
    for name in ["left", "deleted"] {
        assert_eq!(call(&host, name, 1).await.request["finalizing"], true);
    }
    wait_for_finalizers(&stage, "stays", &["berth.dev/main"]).await;
}

#[tokio::test]
async fn no_reload_or_removal_strips_a_finalizer_and_retiring_counts_those_that_remain() {
    let stage = Stage::new().await;
    stage.apply(json!([source("a"), source("b")])).await;
    let host = stage.start(&finalizing()).await;
    call(&host, "a", 1).await;
    call(&host, "b", 1).await;

    host.put_settings(MAIN, stage.settings(&Script::new(json!([]))));
    call(&host, "a", 2).await;
    host.remove_plugin(MAIN);
    host.wait_for_plugin(MAIN, Value::is_null).await;
    assert_eq!([stage.writes_to("a"), stage.writes_to("b")], [1, 1]);

    host.put_settings(MAIN, stage.settings(&finalizing().setting("retire", json!(true))));
    host.wait_for_plugin(MAIN, |plugin| plugin["finalizersRemaining"] == 2).await;
    stage.apply(source("new")).await;
    assert_eq!(
        call(&host, "new", 1).await.request["object"]["metadata"]["finalizers"],
        Value::Null
    );
    stage.delete(MAPS, "a").await;
    stage.wait_gone(MAPS, "a").await;
    host.wait_for_plugin(MAIN, |plugin| plugin["finalizersRemaining"] == 1).await;
}

#[tokio::test]
async fn an_object_that_leaves_the_selector_again_during_its_turn_is_still_released() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let host = stage.start(&finalizing()).await;
    call(&host, "a", 1).await;

    // The host looks the object up, and is told that it is selected when that is true no more.
    let look_up =
        Match::list(MAPS).filter(|request| request.uri.contains("metadata.name")).times(1);
    let (asked, answered) = (stage.proxy.hold(look_up.clone()), stage.proxy.hold_reply(look_up));
    stage.patch(MAPS, "a", unselect()).await;
    asked.wait_for_hits(1).await;
    stage.apply(source("a")).await;
    asked.lift().await;
    answered.wait_for_hits(1).await;
    stage.patch(MAPS, "a", unselect()).await;
    wait_for_events(&host, "role=source", 4).await;
    answered.lift().await;
    wait_for_finalizers(&stage, "a", &[]).await;
}

#[tokio::test]
async fn a_finalizer_that_someone_strips_comes_back_whatever_the_change_filter() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let host =
        stage.start(&finalizing().watch("sources", "changes", json!({"labels": true}))).await;
    last_call(&host, "a", 1).await;
    stage.patch(MAPS, "a", json!({"metadata": {"finalizers": null}})).await;
    wait_for_finalizers(&stage, "a", &["berth.dev/main"]).await;
}
