use std::time::Duration;

use berth_model::status::PluginState;

use super::fixture::{Fixture, release};

async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// `module` runs, and has begun its first reconcile.
async fn running(module: &'static str) -> Fixture {
    let fixture = Fixture::start(release(module, "")).await;
    assert_eq!(fixture.happened(), ["loads", "reconciles"].map(|it| format!("0 {module} {it}")));
    fixture
}

#[tokio::test(start_paused = true)]
async fn a_plugin_is_not_called_and_holds_back_the_start_until_its_caches_have_synced() {
    let fixture = Fixture::start(release("picky", "")).await;
    pass(600).await;
    assert_eq!(fixture.happened(), ["0 picky loads"]);
    assert_eq!(fixture.status().state, PluginState::Waiting);
    assert_eq!(fixture.supervisor.snapshot().awaited, ["p"]);

    // One that has never worked is not worth keeping.
    fixture.offer(Some(release("one", ""))).await;
    assert_eq!(fixture.happened(), ["600 one loads", "600 one reconciles"]);
    assert!(fixture.supervisor.snapshot().awaited.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_equal_release_changes_nothing() {
    let fixture = running("one").await;
    fixture.offer(Some(release("one", "# a comment"))).await;
    assert!(fixture.happened().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_new_version_begins_once_the_calls_of_the_old_one_have_finished() {
    let fixture = running("slow").await;
    fixture.offer(Some(release("two", ""))).await;
    assert_eq!(fixture.status().state, PluginState::Draining);
    pass(11).await;
    assert_eq!(fixture.happened(), ["0 two loads", "10 slow finishes", "10 two reconciles"]);
    let status = fixture.status();
    assert_eq!((status.digest.as_deref(), status.usage.reloads), (Some("two"), 1));
}

#[tokio::test(start_paused = true)]
async fn the_old_version_runs_on_while_the_new_one_waits_for_its_caches() {
    let fixture = running("one").await;
    fixture.offer(Some(release("picky", ""))).await;
    pass(600).await;
    fixture.touch_foo().await;
    assert_eq!(fixture.happened(), ["0 picky loads", "600 one reconciles"]);
    assert!(fixture.status().candidate.unwrap().reason.unwrap().contains("bars"));

    fixture.offer(Some(release("one", ""))).await;
    assert!(fixture.happened().is_empty() && fixture.status().candidate.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_module_that_does_not_load_is_tried_ever_less_often_while_the_old_one_runs() {
    let fixture = running("one").await;
    fixture.offer(Some(release("broken", ""))).await;
    pass(300).await;
    assert_eq!(fixture.happened(), [0, 30, 90, 210].map(|at| format!("{at} broken loads")));
    let status = fixture.status();
    assert_eq!(status.state, PluginState::Active);
    assert_eq!(status.candidate.unwrap().error.unwrap(), "broken.wasm: not a module");
}

#[tokio::test(start_paused = true)]
async fn settings_that_cannot_be_read_leave_the_old_version_running() {
    let fixture = running("one").await;
    fixture.offer(Some(release("two", "wokers: 2"))).await;
    fixture.touch_foo().await;
    assert_eq!(fixture.happened(), ["0 one reconciles"]);
}

#[tokio::test(start_paused = true)]
async fn a_newer_release_does_not_wait_for_one_that_is_still_loading() {
    let fixture = running("one").await;
    fixture.offer(Some(release("huge", ""))).await;
    fixture.offer(Some(release("two", ""))).await;
    pass(100).await;
    assert_eq!(fixture.happened(), ["0 huge loads", "0 two loads", "0 two reconciles"]);
}

#[tokio::test(start_paused = true)]
async fn narrower_settings_stop_the_old_version_even_if_the_new_one_is_refused() {
    let fixture = running("slow").await;
    fixture.offer(Some(release("broken", "namespaces: [m]"))).await;
    assert_eq!(fixture.status().state, PluginState::Failed);
    pass(11).await;
    fixture.touch_foo().await;
    assert_eq!(fixture.happened(), ["0 broken loads", "10 slow is cut short"]);
}

#[tokio::test(start_paused = true)]
async fn draining_does_not_shield_a_version_from_narrower_settings() {
    let fixture = running("slow").await;
    fixture.offer(Some(release("two", ""))).await;
    fixture.offer(Some(release("two", "namespaces: [m]"))).await;
    pass(11).await;
    assert_eq!(fixture.happened(), ["0 two loads", "10 slow is cut short", "10 two loads"]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_at_once_and_only_the_versions_own_settings_lift_it() {
    let fixture = running("one").await;
    fixture.offer(Some(release("broken", "paused: true"))).await;
    fixture.offer(Some(release("broken", "workers: 3"))).await;
    fixture.touch_foo().await;
    assert_eq!(fixture.status().state, PluginState::Paused);
    assert_eq!(fixture.happened(), ["0 broken loads"; 2]);

    fixture.offer(Some(release("one", ""))).await;
    assert_eq!(fixture.happened(), ["0 one reconciles"]);
}

#[tokio::test(start_paused = true)]
async fn a_removed_plugin_finishes_its_calls_and_lets_go_of_its_informers() {
    let fixture = running("slow").await;
    fixture.offer(None).await;
    fixture.touch_foo().await;
    pass(11).await;
    assert_eq!(fixture.happened(), ["10 slow finishes"]);
    assert!(fixture.supervisor.snapshot().plugins.is_empty());

    fixture.server.take_requests();
    pass(600).await;
    assert!(fixture.server.take_requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_host_that_shuts_down_waits_for_its_calls_and_starts_nothing() {
    let fixture = running("slow").await;
    tokio::join!(biased; fixture.supervisor.drain(), fixture.offer(Some(release("two", ""))));
    assert_eq!(fixture.happened(), ["10 slow finishes"]);
}
