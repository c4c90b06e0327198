use berth_fake::settle;
use berth_kube::informer::{Listener, Subscription};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::timeout;

use super::*;
use crate::fixture::{Fixture, foo, seconds, written};

/// A key that every event of a Foo concerns. At first the cache holds `foo("a", 1)`.
struct Writer {
    fixture: Fixture,
    inbox: Arc<Inbox>,
    _subscription: Subscription,
}

#[derive(Default)]
struct Inbox {
    writes: Mutex<OwnWrites>,
    /// The events that would have woken the key.
    news: Mutex<Vec<Trigger>>,
}

impl Listener for Inbox {
    fn changed(&self, _: &Informer, change: &Change) {
        let (source, change) = (Source::new(0, None), change.clone());
        let trigger = Trigger { source, change, causes: Causes::DEPENDENCY };
        self.news.lock().extend(self.writes.lock().filter(trigger));
    }

    fn state_changed(&self, _: &Informer) {}
}

impl Writer {
    async fn new() -> Self {
        let (fixture, inbox) = (Fixture::new(), Arc::<Inbox>::default());
        fixture.put_foos(&["a"]);
        settle().await;
        let (environment, spec) = (&fixture.set.environment, fixture.informer().spec.clone());
        let _subscription =
            environment.informers.subscribe(&environment.cluster, spec, Vec::new(), inbox.clone());
        Self { fixture, inbox, _subscription }
    }

    fn begin(&self) {
        self.inbox.writes.lock().begin(Vec::new());
    }

    fn end(&self, written: Vec<Written>) {
        let held = self.inbox.writes.lock().end(written);
        self.inbox.news.lock().extend(held);
    }

    /// Changes the server's object, and gives it as the reply to a write with `effect`.
    fn store(&self, object: Value, effect: Effect) -> Written {
        written(&self.fixture.informer(), &self.fixture.server.put(object), effect)
    }

    /// A write that is answered with `object`, before the event for that version arrives.
    fn write(&self, effect: Effect, object: Value) {
        self.begin();
        self.end(vec![self.store(object, effect)]);
    }

    /// A write after which `a` is to leave the cache. The server still has it.
    fn write_leaving(&self, leaves_at: Option<u64>) {
        let stored = self.fixture.server.get("Foo", "shop", "a").unwrap();
        let write = written(&self.fixture.informer(), &stored, Effect::Deleted);
        self.begin();
        self.end(vec![Written { resource_version: None, leaves_at, ..write }]);
    }

    /// How many events have woken the key since it was last asked.
    async fn news(&self) -> usize {
        settle().await;
        std::mem::take(&mut *self.inbox.news.lock()).len()
    }

    fn barrier(&self) -> Barrier {
        let barriers = &self.inbox.writes.lock().barriers;
        assert_eq!(barriers.len(), 1, "one barrier for each informer");
        barriers[0].clone()
    }

    async fn has_caught_up(&self) -> bool {
        settle().await;
        self.barrier().is_passed()
    }
}

fn apply(size: u32) -> Effect {
    Effect::Applied(foo("a", size).into())
}

fn patch(size: u32) -> Effect {
    Effect::Patched(json!({"spec": {"size": size}}).into())
}

/// `foo("a", size)` with one more field.
fn foo_with(size: u32, [section, field]: [&str; 2], value: impl Into<Value>) -> Value {
    let mut object = foo("a", size);
    object[section][field] = value.into();
    object
}

/// Whether the event for `reply` wakes a key whose write was answered with it.
async fn is_news(effect: Effect, reply: Value) -> bool {
    let writer = Writer::new().await;
    writer.write(effect, reply);
    writer.news().await > 0
}

#[tokio::test(start_paused = true)]
async fn a_write_explains_the_change_that_it_states_and_the_generation_that_follows() {
    for effect in [apply, patch] {
        assert!(!is_news(effect(2), foo("a", 2)).await);
        assert!(!is_news(effect(2), foo_with(2, ["metadata", "generation"], 2)).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_changed_nothing_does_not_hide_the_change_whose_version_it_got() {
    for effect in [apply, patch] {
        assert!(is_news(effect(1), foo_with(1, ["spec", "colour"], "red")).await);
        assert!(is_news(effect(1), foo_with(1, ["status", "ready"], true)).await);
    }
}

#[tokio::test(start_paused = true)]
async fn only_an_apply_explains_a_change_that_goes_beyond_what_it_states() {
    let reply = foo_with(2, ["spec", "colour"], "red");
    assert!(!is_news(apply(2), reply.clone()).await);
    assert!(is_news(patch(2), reply).await);
}

#[tokio::test(start_paused = true)]
async fn a_write_of_the_status_explains_the_status_and_no_new_generation() {
    let effect = || Effect::Patched(json!({"status": {"ready": true}}).into());
    let mut reply = foo_with(1, ["status", "ready"], true);
    assert!(!is_news(effect(), reply.clone()).await);
    reply["metadata"]["generation"] = 2.into();
    assert!(is_news(effect(), reply).await);
}

#[tokio::test(start_paused = true)]
async fn only_a_creation_explains_a_new_object() {
    assert!(!is_news(Effect::Created, foo("b", 1)).await);
    assert!(is_news(Effect::Applied(foo("b", 1).into()), foo("b", 1)).await);
    assert!(is_news(Effect::Created, foo("a", 2)).await);
}

#[tokio::test(start_paused = true)]
async fn a_keys_own_deletion_is_news_both_when_it_begins_and_when_it_ends() {
    let writer = Writer::new().await;
    let deleting = foo_with(1, ["metadata", "deletionTimestamp"], "2030-01-01T00:00:00Z");
    writer.write(Effect::Deleted, deleting);
    assert_eq!(writer.news().await, 1);

    writer.write_leaving(None);
    writer.fixture.server.remove(&foo("a", 1));
    assert_eq!(writer.news().await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_write_explains_nothing_of_another_object_or_in_another_watch() {
    let writer = Writer::new().await;
    writer.end(vec![Written { uid: "another".into(), ..writer.store(foo("a", 2), patch(2)) }]);
    assert_eq!(writer.news().await, 1);

    let source = Source::new(1, None);
    writer.end(vec![Written { source, ..writer.store(foo("a", 3), patch(3)) }]);
    assert_eq!(writer.news().await, 1);
}

#[tokio::test(start_paused = true)]
async fn the_changes_before_and_after_a_write_are_news() {
    let writer = Writer::new().await;
    writer.fixture.server.put(foo("a", 2));
    writer.write(patch(3), foo("a", 3));
    writer.fixture.server.put(foo("a", 4));
    assert_eq!(writer.news().await, 2);
}

#[tokio::test(start_paused = true)]
async fn of_two_writes_with_one_version_the_first_explains_it() {
    let writer = Writer::new().await;
    let reply = writer.fixture.server.put(foo("b", 1));
    for effect in [Effect::Created, patch(1)] {
        writer.end(vec![written(&writer.fixture.informer(), &reply, effect)]);
    }
    assert_eq!(writer.news().await, 0);
}

#[tokio::test(start_paused = true)]
async fn events_that_come_before_the_reply_are_held_and_judged_by_it() {
    let writer = Writer::new().await;
    writer.begin();
    let reply = writer.store(foo("a", 2), patch(2));
    writer.fixture.put_foos(&["b"]);
    assert_eq!(writer.news().await, 0);

    writer.end(vec![reply]);
    let news = writer.inbox.news.lock();
    assert_eq!(Vec::from_iter(news.iter().map(|it| it.change.object().key.name())), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_fails_lets_all_held_events_through() {
    let writer = Writer::new().await;
    writer.begin();
    writer.fixture.server.put(foo("a", 2));
    assert_eq!(writer.news().await, 0);

    writer.end(Vec::new());
    assert_eq!(writer.news().await, 1);
    assert!(writer.inbox.writes.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn only_so_many_events_are_held() {
    let writer = Writer::new().await;
    writer.begin();
    for _ in 0..MAX_HELD + 3 {
        writer.fixture.server.put(foo("a", 2));
    }
    assert_eq!(writer.news().await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_barrier_waits_for_the_last_write_in_its_informer() {
    let writer = Writer::new().await;
    writer.write(patch(2), foo("a", 2));
    writer.fixture.server.hold_events();
    writer.write(patch(3), foo("a", 3));
    let barrier = writer.barrier();
    let passed = tokio::spawn(async move { barrier.passed().await });
    assert!(!writer.has_caught_up().await && !passed.is_finished());

    writer.fixture.server.release_events();
    assert!(writer.has_caught_up().await && passed.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_barrier_waits_for_a_deleted_object_to_go_and_not_for_the_next_of_its_name() {
    let writer = Writer::new().await;
    writer.write_leaving(None);
    writer.fixture.put_foos(&["b"]);
    assert!(!writer.has_caught_up().await);

    writer.fixture.server.remove(&foo("a", 1));
    assert!(writer.has_caught_up().await);
    writer.fixture.put_foos(&["a"]);
    assert!(writer.has_caught_up().await);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_was_created_and_deleted_is_not_gone_before_it_has_come() {
    let writer = Writer::new().await;
    writer.fixture.server.hold_events();
    let reply = writer.fixture.server.put(foo("b", 1));
    let write = |effect| written(&writer.fixture.informer(), &reply, effect);
    writer.end(vec![write(Effect::Created)]);
    writer.fixture.server.remove(&reply);
    writer.end(vec![Written { resource_version: None, ..write(Effect::Deleted) }]);
    assert!(!writer.has_caught_up().await);

    writer.fixture.server.release_events();
    assert!(writer.has_caught_up().await);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_leaves_the_selector_may_be_back_after_the_writes_version() {
    let writer = Writer::new().await;
    writer.fixture.server.hold_events();
    writer.write_leaving(writer.store(foo("a", 2), patch(2)).resource_version);
    assert!(!writer.has_caught_up().await);

    writer.fixture.server.release_events();
    assert!(writer.has_caught_up().await);
}

#[tokio::test(start_paused = true)]
async fn a_barrier_does_not_wait_for_an_informer_that_is_not_synced_or_has_stopped() {
    let writer = Writer::new().await;
    writer.fixture.server.hold_events();
    writer.write(patch(2), foo("a", 2));
    assert!(!writer.has_caught_up().await);

    writer.fixture.fail("foos", 403);
    tokio::time::sleep(seconds(1)).await;
    assert!(writer.has_caught_up().await);

    let barrier = writer.barrier();
    drop(writer);
    assert!(timeout(seconds(1), barrier.passed()).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_begins_behind_keeps_the_barrier_and_is_woken_by_the_late_event() {
    let writer = Writer::new().await;
    writer.fixture.server.hold_events();
    writer.write(patch(2), foo("a", 2));
    writer.inbox.writes.lock().clear(false);
    assert!(!writer.has_caught_up().await);

    writer.fixture.server.release_events();
    assert_eq!(writer.news().await, 1);
    writer.inbox.writes.lock().clear(true);
    assert!(writer.inbox.writes.lock().is_empty());
}
