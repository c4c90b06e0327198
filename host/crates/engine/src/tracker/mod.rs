//! All that one controller decides, with no I/O and no clock of its own: which keys an event
//! wakes, which is called next, and what follows from a call's outcome.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use berth_kube::informer::{Object, Origin};
use berth_model::descriptor::{Controller, Debounce};
use berth_model::key::Key;
use berth_model::status::Work;
use berth_system::pace;
use tokio::time::Instant;

use crate::causes::Causes;
use crate::memory::{Applied, Deletion, Memory};
use crate::own_writes::{Barrier, Trigger, Written};
use crate::queue::{Place, Queue, Taken};
use crate::reads::{Read, Reads};
use crate::triggers::Event;

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1000);
/// A deletion that keeps failing gives way to a new object of its name after this many calls.
const DELETION_ATTEMPTS: u32 = 5;
/// An event that wakes more keys than this takes them out of the way of the next.
const CROWD: usize = 64;

#[derive(Default)]
pub struct Tracker {
    pub queue: Queue,
    pub reads: Reads,
    pub keys: HashMap<Key, Box<Memory>>,
    /// When each call in flight began.
    pub running: HashMap<Key, Instant>,
    pub work: Work,
    /// When all keys are next enqueued.
    pub resync: Option<Instant>,
    /// The keys that were there when the gate first opened and have had no turn, if anyone asks.
    pub unvisited: Option<HashSet<Key>>,
    debounce: Option<Debounce>,
    wakes_on_own_writes: bool,
    /// So that a probe need not look at all keys. The second has all that are slowed, and some that were.
    failing: BTreeSet<Key>,
    slowed: HashSet<Key>,
}

pub enum Next {
    Call(Ticket),
    /// The key is held until [`Tracker::unpark`].
    Park(Taken, Vec<Barrier>),
}

/// A key's turn.
#[derive(Default)]
pub struct Ticket {
    pub key: Key,
    pub causes: Causes,
    pub deletion: Option<Deletion>,
    pub previous: Option<Arc<Object>>,
    pub failures: u32,
    pub cache_behind: bool,
    pub woken_by: Option<(Arc<str>, Key)>,
    pub applied: Applied,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Requeue(Duration),
    Error(String),
    Terminal(String),
    /// The gate closed.
    Aborted,
    /// There was nothing to call the plugin for.
    Skipped,
}

/// How a turn ended.
pub struct Ending {
    pub outcome: Outcome,
    /// The key has an object now.
    pub exists: bool,
    /// What to give as `previous` after a success.
    pub previous: Option<Arc<Object>>,
    /// It made a write that is not known to have changed nothing.
    pub wrote: bool,
    pub applied: Applied,
}

impl Tracker {
    pub fn new(debounce: Option<Debounce>) -> Self {
        Self { debounce, ..Self::default() }
    }

    pub fn of(declared: &Controller) -> Self {
        Self { wakes_on_own_writes: declared.wake_on_own_writes, ..Self::new(declared.debounce) }
    }

    pub fn memory(&mut self, key: &Key) -> &mut Memory {
        self.keys.entry(key.clone()).or_default()
    }

    /// For the version that takes over, whose keys start without failures.
    pub fn take_memories(&mut self) -> HashMap<Key, Box<Memory>> {
        self.failing.clear();
        std::mem::take(&mut self.keys)
    }

    /// Wakes every key that `event` concerns, once.
    pub fn observe(&mut self, event: &Event<'_>, now: Instant) {
        let Event { source, watch, change, notable, .. } = *event;
        let object = change.object();
        let mut others = self.reads.affected(source, watch, change, notable);
        others.extend(event.owners.iter().cloned());
        others.sort_unstable();
        others.dedup();
        if event.primary && notable {
            others.retain(|key| *key != object.key);
            let causes = match (&change.old, &change.new) {
                (None, _) if change.origin == Origin::FirstList => Causes::INITIAL,
                (None, _) => Causes::ADDED,
                (_, Some(_)) => Causes::MODIFIED,
                (_, None) => Causes::DELETED,
            };
            if change.new.is_none() {
                let deletion = Deletion { object: Some(object.clone()), seen: now };
                self.memory(&object.key).add_deletion(deletion);
            }
            self.trigger(&object.key, event, causes, now);
        }
        let is_crowd = others.len() > CROWD;
        for key in others {
            if self.trigger(&key, event, Causes::DEPENDENCY, now) {
                self.memory(&key).woken_by = Some((event.kind.clone(), object.key.clone()));
                if is_crowd && matches!(self.queue.place_of(&key), Some(Place::Ready { .. })) {
                    self.reads.suspend(&key);
                }
            }
        }
    }

    fn trigger(&mut self, key: &Key, event: &Event<'_>, causes: Causes, now: Instant) -> bool {
        if !self.wakes_on_own_writes
            && let Some(memory) = self.keys.get_mut(key).filter(|memory| !memory.writes.is_empty())
        {
            let trigger = Trigger { source: event.source, change: event.change.clone(), causes };
            if memory.writes.filter(trigger).is_none() {
                return false;
            }
        }
        self.wake(key, causes, now);
        true
    }

    pub fn wake(&mut self, key: &Key, causes: Causes, now: Instant) {
        self.work.adds += 1;
        if causes.has_any(Causes::CHANGES) {
            let earliest = self.keys.get(key).map_or(now, |memory| memory.limiter.earliest(now));
            self.queue.add_change(key, causes, self.debounce, earliest, now);
        } else {
            self.queue.add(key, causes, now);
        }
    }

    /// As at a start. A key that fails keeps its backoff, as it may be what caused this one.
    pub fn revisit(&mut self, key: &Key, now: Instant) {
        if !(self.failing.contains(key) && self.queue.place_of(key).is_some()) {
            self.wake(key, Causes::INITIAL, now);
        }
    }

    /// For a controller whose keys have no objects, and so no deletions that would end them.
    pub fn forget_spent(&mut self, now: Instant) {
        self.keys.retain(|key, memory| self.queue.place_of(key).is_some() || !memory.is_spent(now));
        self.keys.shrink_to(2 * self.keys.len());
    }

    pub fn wake_readers(&mut self, read: Read<'_>, now: Instant) {
        for key in self.reads.readers(read) {
            self.wake(&key, Causes::DEPENDENCY, now);
        }
    }

    pub fn add_deletion(&mut self, key: &Key, deletion: Deletion, now: Instant) {
        self.memory(key).add_deletion(deletion);
        self.wake(key, Causes::DELETED, now);
    }

    /// Drops the deletions seen before `limit`, with their keys' turns if they have no object.
    pub fn expire_deletions(&mut self, limit: Instant, exists: impl Fn(&Key) -> bool) {
        self.keys.retain(|key, memory| {
            let had_some = !memory.deletions.is_empty() && !self.running.contains_key(key);
            memory.deletions.retain(|deletion| !had_some || deletion.seen >= limit);
            let finished = had_some && memory.deletions.is_empty() && !exists(key);
            if finished {
                self.queue.forget(key);
                self.reads.forget(key);
                self.failing.remove(key);
            }
            !finished
        });
    }

    pub fn next(&mut self, now: Instant) -> Option<Next> {
        let taken = self.queue.take(now)?;
        self.reads.resume(&taken.key);
        let mut ticket =
            Ticket { key: taken.key.clone(), causes: taken.causes, ..Ticket::default() };
        if let Some(memory) = self.keys.get_mut(&taken.key) {
            let caught_up = memory.writes.barriers.iter().all(Barrier::is_passed);
            if !caught_up && !memory.behind {
                return Some(Next::Park(taken, memory.writes.barriers.clone()));
            }
            memory.writes.clear(caught_up);
            memory.behind = false;
            memory.handling_deletion = !memory.deletions.is_empty();
            ticket = Ticket {
                deletion: memory.deletions.first().cloned(),
                previous: memory.previous.clone(),
                failures: memory.failures,
                cache_behind: !caught_up,
                woken_by: memory.woken_by.take(),
                applied: std::mem::take(&mut memory.applied),
                ..ticket
            };
        }
        self.work.queue_seconds.observe(taken.waited.as_secs_f64());
        self.running.insert(taken.key, now);
        Some(Next::Call(ticket))
    }

    pub fn unpark(&mut self, taken: &Taken, behind: bool, now: Instant) {
        self.memory(&taken.key).behind = behind;
        self.queue.release(&taken.key, Some((taken.causes, now)), now);
    }

    pub fn end_write(&mut self, key: &Key, written: Vec<Written>, now: Instant) {
        for trigger in self.memory(key).writes.end(written) {
            self.wake(key, trigger.causes, now);
        }
    }

    /// Ends a turn. Says whether the key is slowed down from now on.
    pub fn finish(&mut self, ticket: &Ticket, ending: Ending, now: Instant) -> bool {
        let Ticket { key, causes, .. } = ticket;
        let Ending { ref outcome, exists, previous, wrote, applied } = ending;
        // A call that was cut short may have left a write unanswered.
        let unanswered = std::mem::take(&mut self.memory(key).writes.if_unanswered);
        self.end_write(key, unanswered, now);
        self.count(key, outcome, now);
        if let Some(unvisited) = self.unvisited.as_mut().filter(|_| *outcome != Outcome::Aborted)
            && unvisited.remove(key)
            && unvisited.is_empty()
        {
            unvisited.shrink_to_fit();
        }

        let mut memory = self.keys.remove(key).unwrap_or_default();
        let slowed = wrote && causes.has_any(Causes::CHANGES) && memory.limiter.count(now);
        (memory.applied, memory.handling_deletion) = (applied, false);
        match outcome {
            Outcome::Error(message) | Outcome::Terminal(message) => {
                memory.failures = memory.failures.saturating_add(1);
                memory.last_error = Some(message.as_str().into());
                memory.is_terminal = matches!(outcome, Outcome::Terminal(_));
            }
            Outcome::Done | Outcome::Requeue(_) => {
                (memory.failures, memory.last_error) = (0, None);
                memory.previous = previous;
            }
            Outcome::Aborted | Outcome::Skipped => {}
        }
        let earliest = memory.not_before.take().unwrap_or(now);
        let chosen = memory.backoff.take();
        let mut again = match outcome {
            Outcome::Requeue(after) => Some((Causes::REQUEUE, earliest.max(now + *after))),
            Outcome::Error(_) => {
                let backoff = pace::backoff(FIRST_BACKOFF, LONGEST_BACKOFF, memory.failures);
                Some((*causes | Causes::REQUEUE, earliest.max(now + chosen.unwrap_or(backoff))))
            }
            Outcome::Aborted => Some((*causes, now)),
            Outcome::Done | Outcome::Terminal(_) | Outcome::Skipped => None,
        };
        self.reads.settle(key, !matches!(outcome, Outcome::Done | Outcome::Requeue(_)));

        let gives_way = exists
            && (memory.failures >= DELETION_ATTEMPTS || matches!(outcome, Outcome::Requeue(_)));
        if ticket.deletion.is_some() && (again.is_none() || gives_way) {
            // A newer version of the plugin may have taken the deletions over by now.
            memory.deletions.drain(..memory.deletions.len().min(1));
            // The next object of this name starts afresh, but it too sees these writes.
            *memory =
                Memory { deletions: memory.deletions, writes: memory.writes, ..Memory::default() };
            self.reads.forget(key);
            again = match memory.deletions.is_empty() {
                true => exists.then_some((Causes::ADDED, now)),
                false => Some((Causes::DELETED, now)),
            };
        }
        let ended = !exists && again.is_none() && memory.deletions.is_empty();
        if ended && (ticket.deletion.is_some() || *outcome == Outcome::Skipped) {
            self.reads.forget(key);
        } else if !memory.is_empty() {
            self.keys.insert(key.clone(), memory);
        }
        if self.keys.get(key).is_some_and(|memory| memory.failures > 0) {
            self.failing.insert(key.clone());
        } else {
            self.failing.remove(key);
        }
        if slowed {
            if self.slowed.len() == self.slowed.capacity() {
                self.troubled_keys(now);
            }
            self.slowed.insert(key.clone());
        }
        self.queue.release(key, again, now);
        slowed
    }

    /// How many keys are failing, and how many are slowed.
    pub fn troubled_keys(&mut self, now: Instant) -> (usize, usize) {
        self.slowed.retain(|key| self.keys.get(key).is_some_and(|it| it.limiter.is_slowed(now)));
        (self.failing.len(), self.slowed.len())
    }

    /// The keys whose last call failed, in order, from behind `after`.
    pub fn failing(&self, after: Option<&str>) -> impl Iterator<Item = (&Key, &Memory)> {
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        self.failing.range::<str, _>(range).filter_map(|key| Some((key, &**self.keys.get(key)?)))
    }

    fn count(&mut self, key: &Key, outcome: &Outcome, now: Instant) {
        let started = self.running.remove(key).unwrap_or(now);
        let work = &mut self.work;
        match outcome {
            Outcome::Done => work.done += 1,
            Outcome::Requeue(_) => work.requeued += 1,
            Outcome::Error(_) => (work.errors, work.retries) = (work.errors + 1, work.retries + 1),
            Outcome::Terminal(_) => {
                (work.errors, work.terminal_errors) = (work.errors + 1, work.terminal_errors + 1);
            }
            Outcome::Aborted => work.aborted += 1,
            Outcome::Skipped => return,
        }
        work.call_seconds.observe((now - started).as_secs_f64());
    }
}

#[cfg(test)]
mod tests;
