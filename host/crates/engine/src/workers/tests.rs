use berth_fake::settle;
use berth_model::history::KeyState;
use berth_model::key::Key;
use berth_model::settings::Settings;
use serde_json::json;
use tokio::time::sleep;

use super::*;
use crate::fixture::{Call, Fixture, foo, seconds, written};
use crate::{Effect, Mode, Outcome, Written};

const NONE: [&str; 0] = [];

async fn done(_: Arc<Job>) -> Outcome {
    Outcome::Done
}

async fn done_in_a_second(_: Arc<Job>) -> Outcome {
    sleep(seconds(1)).await;
    Outcome::Done
}

fn gaps(calls: &[Call]) -> Vec<Duration> {
    calls.windows(2).map(|pair| pair[1].at - pair[0].at).collect()
}

fn state(fixture: &Fixture, name: &str) -> KeyState {
    fixture.set.reports(&format!("shop/{name}")).remove(0).0.state
}

#[tokio::test(start_paused = true)]
async fn nothing_is_called_before_the_caches_have_synced() {
    let fixture = Fixture::new();
    fixture.put_foos(&["a", "b"]);
    // The list fills the store, but only an accepted watch makes it synced.
    fixture.server.react(|it| it.is_watch().then(|| berth_fake::status(500, "InternalError")));
    let _workers = fixture.start(done);
    sleep(seconds(30)).await;
    assert_eq!(fixture.informer().store().len(), 2);
    assert_eq!(fixture.called().await, NONE);

    fixture.recover().await;
    assert_eq!(fixture.called().await, ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn changes_wait_behind_a_shut_gate_and_only_they_are_called_when_it_opens() {
    let fixture = Fixture::new();
    fixture.put_foos(&["a", "b"]);
    let _workers = fixture.start(done);
    assert_eq!(fixture.called().await, ["a", "b"]);

    for mode in [Mode::Candidate, Mode::Paused, Mode::Draining, Mode::Stopped] {
        fixture.set.gate.set_mode(mode);
        fixture.server.put(foo("b", 2));
        assert_eq!(fixture.called().await, NONE, "{mode:?}");
    }
    fixture.set.gate.set_mode(Mode::Running);
    let call = fixture.call().await;
    assert_eq!((&*call.name, call.causes), ("b", Causes::MODIFIED));
}

#[tokio::test(start_paused = true)]
async fn no_more_calls_run_at_once_than_there_are_workers() {
    let fixture = Fixture::with(Settings { workers: 2, ..Settings::default() });
    fixture.put_foos(&["a", "b", "c", "d", "e"]);
    let _workers = fixture.start(done_in_a_second);
    for batch in [&["a", "b"][..], &["c", "d"], &["e"], &[]] {
        assert_eq!(fixture.called().await, batch);
        sleep(seconds(1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn changes_during_a_call_merge_into_one_call_after_it() {
    let fixture = Fixture::new();
    fixture.put_foos(&["a"]);
    let _workers = fixture.start(done_in_a_second);
    let first = fixture.call().await;
    for size in 2..5 {
        fixture.server.put(foo("a", size));
        assert_eq!(fixture.called().await, NONE);
    }

    sleep(seconds(10)).await;
    let second = fixture.call().await;
    assert_eq!((second.at - first.at, second.causes), (seconds(1), Causes::MODIFIED));
}

#[tokio::test(start_paused = true)]
async fn the_backoff_doubles_with_each_failure_and_starts_afresh_after_a_success() {
    let fixture = Fixture::new();
    fixture.put_foos(&["a"]);
    let _workers = fixture.start(async |job| match job.ticket.failures {
        0..4 => Outcome::Error("no".into()),
        _ => Outcome::Done,
    });
    for size in [2, 3] {
        sleep(seconds(10)).await;
        assert_eq!(gaps(&fixture.calls().await), [5, 10, 20, 40].map(Duration::from_millis));
        fixture.server.put(foo("a", size));
    }
}

#[tokio::test(start_paused = true)]
async fn a_terminal_error_waits_for_a_change() {
    let fixture = Fixture::new();
    fixture.put_foos(&["a"]);
    let _workers = fixture.start(async |_| Outcome::Terminal("bad spec".into()));
    sleep(seconds(60)).await;
    assert_eq!(fixture.call().await.failures, 0);

    fixture.server.put(foo("a", 2));
    assert_eq!(fixture.call().await.failures, 1);
}

#[tokio::test(start_paused = true)]
async fn a_requeue_comes_after_its_time_unless_a_change_comes_first() {
    let fixture = Fixture::new();
    fixture.put_foos(&["a"]);
    let _workers = fixture.start(async |_| Outcome::Requeue(seconds(30)));
    sleep(seconds(40)).await;
    fixture.server.put(foo("a", 2));
    sleep(seconds(40)).await;

    let calls = fixture.calls().await;
    assert_eq!(gaps(&calls), [30, 10, 30].map(seconds));
    let causes = Vec::from_iter(calls.iter().map(|call| call.causes));
    assert_eq!(causes, [Causes::INITIAL, Causes::REQUEUE, Causes::MODIFIED, Causes::REQUEUE]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_for_as_long_as_a_server_has_asked() {
    let fixture = Fixture::new();
    fixture.put_foos(&["a"]);
    let _workers = fixture.start(async |job| {
        job.not_before(Instant::now() + seconds(7));
        Outcome::Error("too many requests".into())
    });
    sleep(seconds(10)).await;
    assert_eq!(gaps(&fixture.calls().await), [seconds(7)]);
}

#[tokio::test(start_paused = true)]
async fn a_resync_comes_after_three_quarters_to_all_of_its_period() {
    let fixture = Fixture::with(Settings { resync: Some(seconds(40)), ..Settings::default() });
    fixture.put_foos(&["a"]);
    let _workers = fixture.start(done);
    sleep(seconds(400)).await;

    let calls = fixture.calls().await;
    assert!(calls.len() > 10, "{calls:?}");
    assert!(calls[1..].iter().all(|call| call.causes == Causes::RESYNC), "{calls:?}");
    let gaps = gaps(&calls);
    assert!(gaps.iter().all(|gap| (seconds(30)..=seconds(40)).contains(gap)), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn each_new_term_as_the_leader_enqueues_everything_again() {
    let fixture = Fixture::new();
    fixture.put_foos(&["a", "b"]);
    let _workers = fixture.start(done);
    assert_eq!(fixture.called().await, ["a", "b"]);

    fixture.elect(None);
    assert_eq!(fixture.called().await, NONE);
    fixture.elect(Some(1));
    assert_eq!(fixture.called().await, ["a", "b"]);

    // Lost and won again before the workers look.
    fixture.elect(None);
    fixture.elect(Some(2));
    assert_eq!(fixture.called().await, ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn draining_starts_no_more_calls_and_finishing_waits_for_those_in_flight() {
    let fixture = Fixture::with(Settings { workers: 2, ..Settings::default() });
    fixture.put_foos(&["fast", "slow", "waiting"]);
    let mut workers = fixture.start(async |job| {
        sleep(seconds(if job.ticket.key.name() == "slow" { 10 } else { 1 })).await;
        Outcome::Done
    });
    let started = Instant::now();
    assert_eq!(fixture.called().await, ["fast", "slow"]);

    fixture.set.gate.set_mode(Mode::Draining);
    sleep(seconds(2)).await;
    workers.finish().await;
    assert_eq!(started.elapsed(), seconds(10));
    assert_eq!(fixture.called().await, NONE);
    assert_eq!(fixture.set.statuses()[0].work.done, 2);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_workers_cuts_their_calls_short() {
    let fixture = Fixture::new();
    fixture.put_foos(&["a"]);
    let workers = fixture.start(|_| std::future::pending());
    settle().await;
    assert_eq!(state(&fixture, "a"), KeyState::Running);

    drop(workers);
    settle().await;
    let status = fixture.set.statuses().remove(0);
    assert_eq!((status.running, status.work.errors), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_panics_frees_its_key_and_its_worker() {
    let fixture = Fixture::with(Settings { workers: 1, ..Settings::default() });
    fixture.put_foos(&["a"]);
    let _workers = fixture.start(async |job| match job.ticket.failures {
        0 => panic!("scripted"),
        _ => Outcome::Done,
    });
    sleep(seconds(1)).await;
    assert_eq!(gaps(&fixture.calls().await), [Duration::from_millis(5)]);
    assert_eq!(state(&fixture, "a"), KeyState::Idle);
}

/// The calls when the gate opens, after one deletion seven minutes ago and one a minute ago.
async fn deletions_behind_the_gate(term: Option<u64>) -> Vec<String> {
    let fixture = Fixture::new();
    fixture.set.gate.set_mode(Mode::Paused);
    fixture.elect(term);
    fixture.put_foos(&["old", "recent"]);
    let _workers = fixture.start(done);
    settle().await;
    for (name, wait) in [("old", 361), ("recent", 60)] {
        fixture.server.remove(&foo(name, 1));
        sleep(seconds(wait)).await;
    }

    fixture.set.gate.set_mode(Mode::Running);
    fixture.elect(Some(1));
    let calls = fixture.calls().await;
    assert!(calls.iter().all(|call| call.is_deletion), "{calls:?}");
    calls.into_iter().map(|call| call.name).collect()
}

#[tokio::test(start_paused = true)]
async fn a_standby_drops_old_deletions_and_a_leader_keeps_them() {
    assert_eq!(deletions_behind_the_gate(None).await, ["recent"]);
    assert_eq!(deletions_behind_the_gate(Some(1)).await, ["old", "recent"]);
}

/// The first call for `a` patches it and asks for a requeue at once. The cache does not hear of it.
async fn write_unseen(fixture: &Fixture) -> (Workers, Call) {
    fixture.put_foos(&["a"]);
    let (server, informer) = (fixture.server.clone(), fixture.informer());
    let workers = fixture.start(move |job| {
        if job.ticket.causes != Causes::INITIAL {
            return std::future::ready(Outcome::Done);
        }
        server.hold_events();
        job.begin_write(Vec::new());
        let patch = Effect::Patched(json!({"spec": {"size": 2}}).into());
        job.end_write(vec![written(&informer, &server.put(foo("a", 2)), patch)], true);
        std::future::ready(Outcome::Requeue(Duration::ZERO))
    });
    (workers, fixture.call().await)
}

#[tokio::test(start_paused = true)]
async fn a_key_parks_until_the_cache_shows_its_own_write() {
    let fixture = Fixture::new();
    let (_workers, _) = write_unseen(&fixture).await;
    sleep(seconds(4)).await;
    assert_eq!(fixture.called().await, NONE);
    assert_eq!(state(&fixture, "a"), KeyState::Parked);

    fixture.server.release_events();
    let call = fixture.call().await;
    assert_eq!((call.causes, call.cache_behind), (Causes::REQUEUE, false));
    sleep(seconds(10)).await;
    assert_eq!(fixture.called().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_parked_key_holds_no_worker() {
    let fixture = Fixture::with(Settings { workers: 1, ..Settings::default() });
    let (_workers, _) = write_unseen(&fixture).await;
    fixture.set.controllers[0].wake(&Key::new("shop", "b"));
    assert_eq!(fixture.called().await, ["b"]);
}

#[tokio::test(start_paused = true)]
async fn after_five_seconds_a_parked_key_is_told_that_the_cache_is_behind() {
    let fixture = Fixture::new();
    let (_workers, first) = write_unseen(&fixture).await;
    sleep(seconds(10)).await;
    let second = fixture.call().await;
    assert_eq!((second.at - first.at, second.cache_behind), (seconds(5), true));

    // That call has not seen the write, so its event is news.
    fixture.server.release_events();
    let third = fixture.call().await;
    assert_eq!((third.causes, third.cache_behind), (Causes::MODIFIED, false));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_got_no_answer_parks_its_key_once() {
    let fixture = Fixture::new();
    let (stored, informer) = (fixture.server.put(foo("a", 1)), fixture.informer());
    let _workers = fixture.start(move |job| {
        if job.ticket.failures == 0 {
            let write = written(&informer, &stored, Effect::Created);
            job.begin_write(vec![Written { resource_version: Some(Written::UNANSWERED), ..write }]);
        }
        let fails = job.ticket.failures < 2;
        std::future::ready(if fails { Outcome::Error("no answer".into()) } else { Outcome::Done })
    });
    sleep(seconds(20)).await;
    assert_eq!(gaps(&fixture.calls().await), [5005, 10].map(Duration::from_millis));
}

#[tokio::test(start_paused = true)]
async fn the_failing_keys_are_those_whose_last_call_failed_on_this_leader() {
    let it = Fixture::new();
    let names = Vec::from_iter((0..70).map(|n| format!("k{n:02}")));
    it.put_foos(&Vec::from_iter(names.iter().map(String::as_str)));
    let _workers = it.start(async |job| match job.ticket.key.name() {
        "k69" => Outcome::Terminal("never".into()),
        _ if job.ticket.failures < 8 => Outcome::Error("not yet".into()),
        _ => Outcome::Done,
    });
    let failing =
        |after: Option<&str>| Vec::from_iter(it.set.clone().failing_keys(0, after.map(Into::into)));
    settle().await;
    let listed = Vec::from_iter(failing(None).into_iter().map(|it| it.key.replace("shop/", "")));
    assert_eq!(listed, names);
    assert_eq!(
        Vec::from_iter(failing(Some("shop/k67")).iter().map(|it| it.terminal)),
        [false, true]
    );

    sleep(seconds(10)).await;
    let [left] = failing(None).try_into().unwrap();
    assert_eq!((&*left.key, left.failures, &*left.last_error), ("shop/k69", 1, "never"));

    it.elect(None);
    assert_eq!((failing(None).len(), it.set.statuses()[0].failing_keys), (0, 0));
}
