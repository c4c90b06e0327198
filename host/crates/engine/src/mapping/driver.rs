//! When the mapper is called, and what follows from its answers.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_trait::async_trait;
use berth_kube::informer::Object;
use berth_model::mapping::{Mapped, Wake};
use berth_system::pace;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::backlog::{Event, Occasion};
use crate::causes::Causes;
use crate::clock::until;
use crate::gate::{Closed, Mode, Starting};
use crate::set::{ControllerSet, KEYS_AT_ONCE};

const LARGEST_BATCH: usize = 256;
/// Batches are sized to take about this long, so that calls which wait for the instance get it.
const BATCH_TIME: Duration = Duration::from_millis(50);
/// The first and the longest wait after calls that have failed as a whole.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(30));
/// After a call that one object has failed, the longest wait is this many times as long as the call.
const REST: u32 = 4;
/// A mapper is not called while its keys may take this much. Each counts as its longest, and its upkeep.
const MAX_KEY_BYTES: usize = 128 << 20;
const UPKEEP_BYTES: usize = 200;
/// A controller that remembers this many keys notes for no further one which object woke it.
const MAX_CAUSES: usize = 1000;

#[async_trait]
pub trait Mapper: Send + Sync {
    /// An error of an event must be fit to show.
    async fn map(&self, batch: &Batch) -> Result<Mapped, Unmapped>;

    /// Has the next call make the single instance anew.
    async fn restart(&self);
}

pub struct Batch {
    pub events: Vec<Event>,
    /// The leader's term. Without one, only index values count.
    pub term: Option<u64>,
    /// No initial event is left after these.
    pub synced: bool,
}

pub enum Unmapped {
    /// The gate closed, or the instance was lost before.
    Aborted,
    Failed(String),
}

#[derive(Default)]
pub(super) struct Driver {
    /// The term, or the lack of one, for which the objects were last replayed.
    replayed_for: Option<Option<u64>>,
    /// The mapper has not yet answered a batch that is `synced`.
    is_replaying: bool,
    /// It has been on standby since its last step with a term.
    has_stood_by: bool,
    batch_size: usize,
    longest_key: usize,
    /// Calls that have failed in a row, or for a single instance since it last had all events.
    failures: u32,
    not_before: Option<Instant>,
    again: Option<Instant>,
    resync: Option<Instant>,
}

enum Next {
    Now,
    /// At an event or a change of the gate, and at the latest at this time.
    Wait(Option<Instant>),
}

pub(crate) fn drive(
    set: Arc<ControllerSet>,
    mapper: Arc<dyn Mapper>,
    stop: CancellationToken,
) -> impl Future<Output = ()> {
    set.hold_reconciles(false);
    async move {
        let (mut changes, mut driver) = (set.gate.changes(), set.mapping.driver.lock().await);
        while !stop.is_cancelled() {
            let Next::Wait(time) = driver.step(&set, &*mapper).await else {
                tokio::task::yield_now().await;
                continue;
            };
            tokio::select! {
                () = stop.cancelled() => {}
                () = changes.next() => {}
                () = set.mapping.wakeup.notified() => {}
                () = until(time) => {}
            }
        }
        drop(driver);
        // Webhooks may go on for a while, with nobody to empty the backlog.
        set.mapping.start_over();
    }
}

impl ControllerSet {
    /// Its single instance has trapped, or was stopped.
    pub fn lose_instance(&self) {
        self.hold_reconciles(true);
        self.mapping.is_lost.store(true, SeqCst);
        self.mapping.wakeup.notify_one();
    }

    /// Calls the mapper until it has nothing left to hear, in a set that has no workers.
    pub async fn map_all(&self, mapper: &dyn Mapper) {
        let mut driver = self.mapping.driver.lock().await;
        driver.not_before = None;
        while let Next::Now = driver.step(self, mapper).await {}
    }

    fn hold_reconciles(&self, is_again: bool) {
        if self.descriptor.single {
            self.gate.set_starting(|it| it.or(Some(Starting { is_again, failure: None })));
        }
    }

    fn mapped_objects(&self) -> Vec<(usize, Arc<Object>)> {
        let views = self.views.iter().enumerate().filter(|(_, view)| view.watch.mapped);
        views.flat_map(|(at, view)| view.objects().into_iter().map(move |it| (at, it))).collect()
    }

    /// Whether calls that need no lease read its mapped indexes.
    fn is_indexed_on_standby(&self) -> bool {
        let descriptor = &self.descriptor;
        (descriptor.handler || !descriptor.webhooks.is_empty())
            && descriptor.watches.iter().any(|watch| !watch.mapped_indexes.is_empty())
    }

    fn wake_mapped(&self, wakes: &[Wake], events: &[Event]) {
        let is_visited_first = self.settings.sources.is_some() && !self.mapping.is_told();
        for wakes in wakes.chunk_by(|a, b| a.controller == b.controller) {
            for wakes in wakes.chunks(KEYS_AT_ONCE) {
                self.controllers[wakes[0].controller].update(|tracker, now| {
                    for Wake { key, event, after, .. } in wakes {
                        let event = event.map(|at| &events[at]);
                        match (after, event.map(|event| event.occasion)) {
                            (Some(after), _) => tracker.queue.add_at(key, now + *after, now),
                            (None, Some(Occasion::Initial)) => {
                                tracker.revisit(key, now);
                                if is_visited_first {
                                    tracker.unvisited.get_or_insert_default().insert(key.clone());
                                }
                            }
                            (None, Some(Occasion::Resync)) => {
                                tracker.wake(key, Causes::RESYNC, now)
                            }
                            (None, _) => {
                                tracker.wake(key, Causes::DEPENDENCY, now);
                                if tracker.keys.len() >= MAX_CAUSES
                                    && !tracker.keys.contains_key(key)
                                {
                                    continue;
                                }
                                tracker.memory(key).woken_by = event.map(|event| {
                                    let kind = self.views[event.watch].kind_name.clone();
                                    (kind, event.object().key.clone())
                                });
                            }
                        }
                    }
                });
            }
        }
    }
}

impl Driver {
    async fn step(&mut self, set: &ControllerSet, mapper: &dyn Mapper) -> Next {
        let (mapping, now) = (&set.mapping, set.environment.clock.now());
        if mapping.has_overflowed.swap(false, SeqCst) {
            tracing::warn!(plugin = set.plugin, "its mapper is too far behind, and starts over");
        }
        if self.not_before > Some(now) {
            return Next::Wait(self.not_before);
        }
        if mapping.is_lost.swap(false, SeqCst) {
            mapper.restart().await;
            if self.replayed_for.take().flatten().is_some() {
                tracing::warn!(plugin = set.plugin, "its instance was lost, and starts anew");
            }
            set.enqueue_again();
        }
        let term = match (set.gate.mode(), set.gate.leading()) {
            (Mode::Running, Ok(term)) => Some(term),
            (Mode::Running | Mode::Paused, Err(Closed::Standby | Closed::Paused)) => None,
            _ => return Next::Wait(None),
        };
        let is_standby = set.gate.leading() == Err(Closed::Standby);
        if std::mem::replace(&mut self.has_stood_by, is_standby) || is_standby {
            mapping.backlog.lock().drop_old_deletions(Instant::now());
        }
        if term.is_none() && !set.is_indexed_on_standby() {
            if self.replayed_for.take().is_some() {
                set.hold_reconciles(false);
                mapper.restart().await;
            }
            mapping.backlog.lock().stop_following();
            return Next::Wait(None);
        }
        if self.replayed_for != Some(term) || !mapping.backlog.lock().is_following() {
            self.replay(set, mapper, term).await;
            return Next::Now;
        }
        if !set.descriptor.mapper {
            set.gate.set_starting(|_| None);
            return Next::Wait(None);
        }
        self.call(set, mapper, term).await
    }

    async fn replay(&mut self, set: &ControllerSet, mapper: &dyn Mapper, term: Option<u64>) {
        if let Some(before) = self.replayed_for.take() {
            set.hold_reconciles(before == term);
            mapper.restart().await;
        }
        let epoch = set.mapping.backlog.lock().follow();
        let objects = set.mapped_objects();
        let mut backlog = set.mapping.backlog.lock();
        if backlog.epoch == epoch {
            backlog.replay(objects);
            (self.replayed_for, self.is_replaying, self.again) = (Some(term), true, None);
        }
    }

    async fn call(&mut self, set: &ControllerSet, mapper: &dyn Mapper, term: Option<u64>) -> Next {
        let (backlog, clock) = (&set.mapping.backlog, &set.environment.clock);
        let now = clock.now();
        let count = |tracker: &crate::Tracker| tracker.queue.size().max(tracker.keys.len());
        let mapped = set.controllers.iter().filter(|it| it.declared.mapped);
        let keys: usize = mapped.map(|it| count(&it.tracker.lock())).sum();
        if keys * (self.longest_key + UPKEEP_BYTES) > MAX_KEY_BYTES {
            // A single instance works none off before it has had all objects.
            let failure = Some(format!("its mapper has given too many keys: {keys}"));
            set.gate.set_starting(|it| it.map(|it| Starting { failure, ..it }));
            return Next::Wait(Some(now + BACKOFF.1 / 30));
        }
        let is_resync_due = self.resync.take_if(|due| *due <= now).is_some();
        self.resync = self.resync.or_else(|| Some(now + pace::jitter(set.settings.resync?)));
        let has_given_up = backlog.lock().retry(now);
        if (is_resync_due || has_given_up) && term.is_some() {
            let objects = set.mapped_objects();
            backlog.lock().resync(objects);
        }
        let (epoch, (events, synced)) = {
            let backlog = backlog.lock();
            if backlog.is_empty() && !self.is_replaying && self.again.is_none_or(|due| due > now) {
                let times = [self.again, self.resync, backlog.next_retry()];
                return Next::Wait(times.into_iter().flatten().min());
            }
            (backlog.epoch, backlog.batch(self.batch_size.max(1)))
        };
        let (batch, began) = (Batch { events, term, synced }, Instant::now());
        let answer = mapper.map(&batch).await;
        let (mut backlog, now) = (backlog.lock(), clock.now());
        let is_current = backlog.epoch == epoch;
        let Mapped { keys, values, errors, again } = match answer {
            Ok(mapped) => mapped,
            Err(Unmapped::Aborted) => return Next::Now,
            Err(Unmapped::Failed(error)) => {
                if is_current {
                    backlog.blame(&batch.events, error.clone(), now);
                }
                set.gate.set_starting(|it| it.map(|it| Starting { failure: Some(error), ..it }));
                (self.failures, self.batch_size) = (self.failures.saturating_add(1), 1);
                // That object now has a backoff of its own, and a run of such must not stall the rest.
                let longest = match batch.events.len() == 1 && !set.descriptor.single {
                    true => (REST * began.elapsed()).clamp(BACKOFF.0, BACKOFF.1),
                    false => BACKOFF.1,
                };
                self.not_before = Some(now + pace::backoff(BACKOFF.0, longest, self.failures));
                return Next::Now;
            }
        };
        if is_current {
            let answers =
                errors.into_iter().zip(values).map(|(error, it)| error.map_or(Ok(it), Err));
            backlog.answer(answers.collect(), now);
        }
        // One that fails soon after each start must not be started at full speed.
        if !set.descriptor.single || (backlog.is_empty() && !self.is_replaying) {
            self.failures = 0;
        }
        drop(backlog);
        if term.is_some() {
            let lengths = keys.iter().map(|it| it.key.as_str().len());
            self.longest_key = lengths.fold(self.longest_key, usize::max);
            set.wake_mapped(&keys, &batch.events);
        }
        self.again = again.map(|pause| now + pause);
        self.batch_size = match began.elapsed() {
            taken if taken > 2 * BATCH_TIME => batch.events.len() / 2,
            taken if taken > BATCH_TIME => self.batch_size,
            _ => self.batch_size.max(2 * batch.events.len()).min(LARGEST_BATCH),
        };
        if is_current && synced && std::mem::take(&mut self.is_replaying) && term.is_some() {
            set.mapping.is_told.store(true, SeqCst);
            set.gate.set_starting(|it| it.filter(|_| set.mapping.is_lost.load(SeqCst)));
        }
        Next::Now
    }
}
