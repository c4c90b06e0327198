//! The events that a mapper has not answered yet, with no I/O and no clock of its own.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use berth_kube::informer::{Change, Object};
use berth_model::key::Key;
use berth_system::pace;
use tokio::time::Instant;

use super::index::Indexes;
use crate::memory::DELETIONS_KEPT;
use crate::reads::hash;

/// Past either of these, the changes that wait give way to a new start.
const MAX_CHANGES: usize = 100_000;
const MAX_BYTES: usize = 256 << 20;
/// The deletions that are kept for a new start, and the most JSON of them.
const MAX_DELETIONS: usize = 10_000;
const MAX_DELETED_BYTES: usize = 32 << 20;
/// Of all objects in all mapped indexes.
const MAX_VALUES: usize = 1_000_000;
/// A batch ends with the event that takes it past this.
const BATCH_BYTES: usize = 128 << 10;
const RETRY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(300));
/// The last state of a deleted object cannot be mended, so its event is tried only this often.
const DELETION_ATTEMPTS: u32 = 10;

/// Why a mapper is told of an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    Initial,
    Change,
    Resync,
}

#[derive(Clone)]
pub struct Event {
    /// The position of its watch.
    pub watch: usize,
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
    pub occasion: Occasion,
    /// Changes are numbered from 1.
    number: u64,
    failures: u32,
    /// When a change came.
    seen: Option<Instant>,
}

/// A watch's position, and an object's key.
type Place = (usize, Key);

/// An event that has failed, and stands for its object's later ones too.
struct SetAside {
    event: Event,
    has_changed: bool,
    due: Instant,
    error: String,
}

#[derive(Default)]
pub struct Backlog {
    /// Counts the times that events were dropped or put in front, which voids a batch.
    pub epoch: u64,
    /// It has every event since the objects were last listed. Else it has only deletions.
    is_following: bool,
    /// Those of [`Occasion::Initial`] come first.
    events: VecDeque<Event>,
    /// Of the changes among them: how many, and their JSON.
    changes: (usize, usize),
    /// How many of them each object has, by a hash of its place.
    changed: HashMap<u64, usize>,
    deletions: (VecDeque<Event>, usize),
    numbered: u64,
    /// Events that were in a batch that failed as a whole.
    suspects: HashSet<u64>,
    aside: BTreeMap<Place, SetAside>,
    /// The errors of those that were set aside, and are among the events again.
    retried: BTreeMap<Place, String>,
    /// By the position of each watch that has some.
    indexes: HashMap<usize, Indexes>,
    is_indexed: bool,
}

impl Event {
    fn new(watch: usize, object: Arc<Object>, occasion: Occasion) -> Self {
        let old = (occasion == Occasion::Resync).then(|| object.clone());
        Self { watch, old, new: Some(object), occasion, number: 0, failures: 0, seen: None }
    }

    /// Its newest state.
    pub fn object(&self) -> &Arc<Object> {
        self.new.as_ref().or(self.old.as_ref()).expect("an event has a side")
    }

    fn place(&self) -> Place {
        (self.watch, self.object().key.clone())
    }

    fn size(&self) -> usize {
        self.old.iter().chain(&self.new).map(|object| object.size()).sum()
    }

    fn id(&self) -> u64 {
        hash((self.place(), &self.object().resource_version, self.new.is_some()))
    }

    /// Makes it stand for a later event of its object too.
    fn absorb(&mut self, later: Self) {
        self.old = if later.new.is_none() { later.old } else { self.old.take() };
        (self.new, self.occasion) = (later.new, Occasion::Change);
        self.number = self.number.max(later.number);
    }
}

impl Backlog {
    /// `indexed` are the positions of the watches that have mapped indexes.
    pub fn new(indexed: impl Iterator<Item = usize>) -> Self {
        Self { indexes: indexed.map(|it| (it, Indexes::default())).collect(), ..Self::default() }
    }

    pub fn is_following(&self) -> bool {
        self.is_following
    }

    /// Says whether there were too many, so that it follows no more.
    pub fn observe(&mut self, watch: usize, change: &Change, now: Instant) -> bool {
        self.numbered += 1;
        let (old, new, number) = (change.old.clone(), change.new.clone(), self.numbered);
        let (occasion, seen) = (Occasion::Change, Some(now));
        let event = Event { watch, old, new, occasion, number, failures: 0, seen };
        if !self.is_following {
            self.keep_if_deletion(event);
            return false;
        }
        if let Some(indexes) = self.indexes.get_mut(&watch) {
            indexes.doubt(&event.object().key, number);
        }
        match self.aside.get_mut(&event.place()) {
            Some(aside) => {
                aside.event.absorb(event);
                (aside.has_changed, aside.due) = (true, aside.due.min(now + RETRY.0));
            }
            None => self.push(event),
        }
        let is_over = self.changes.0 > MAX_CHANGES || self.changes.1 > MAX_BYTES;
        if is_over {
            self.stop_following();
        }
        is_over
    }

    fn push(&mut self, event: Event) {
        self.count(&event, true);
        self.events.push_back(event);
    }

    fn count(&mut self, event: &Event, is_added: bool) {
        let change = if is_added { usize::wrapping_add } else { usize::wrapping_sub };
        if event.occasion == Occasion::Change {
            self.changes = (change(self.changes.0, 1), change(self.changes.1, event.size()));
            let place = hash(event.place());
            let count = change(self.changed.remove(&place).unwrap_or(0), 1);
            self.changed.extend((count > 0).then_some((place, count)));
        }
    }

    fn keep_if_deletion(&mut self, event: Event) {
        let (deletions, bytes) = &mut self.deletions;
        if event.new.is_none() {
            *bytes += event.size();
            deletions.push_back(event);
        }
        while deletions.len() > MAX_DELETIONS || *bytes > MAX_DELETED_BYTES {
            *bytes -= deletions.pop_front().map_or(0, |oldest| oldest.size());
        }
    }

    /// For a standby, whose leader has dealt with them.
    pub fn drop_old_deletions(&mut self, now: Instant) {
        let (deletions, bytes) = &mut self.deletions;
        let is_old = |it: &mut Event| it.seen.is_none_or(|seen| seen + DELETIONS_KEPT < now);
        while let Some(oldest) = deletions.pop_front_if(is_old) {
            *bytes -= oldest.size();
        }
    }

    /// Drops all that a list of the objects can make up for.
    pub fn stop_following(&mut self) {
        let aside = std::mem::take(&mut self.aside).into_values().map(|it| it.event);
        for event in aside.chain(std::mem::take(&mut self.events)) {
            self.keep_if_deletion(event);
        }
        self.retried.clear();
        self.changed = HashMap::new();
        self.indexes.values_mut().for_each(|indexes| *indexes = Indexes::default());
        (self.is_following, self.is_indexed, self.changes) = (false, false, (0, 0));
        self.epoch += 1;
    }

    /// Call it before the objects for [`Self::replay`] are listed. Gives the epoch.
    pub fn follow(&mut self) -> u64 {
        self.is_following = true;
        self.epoch
    }

    /// Puts an initial event for each object in front, in the state that its next event begins with.
    pub fn replay(&mut self, listed: Vec<(usize, Arc<Object>)>) {
        self.events.retain(|event| event.occasion == Occasion::Change);
        let listed = listed.into_iter().map(|(watch, it)| ((watch, it.key.clone()), Some(it)));
        let mut states = BTreeMap::from_iter(listed);
        // A later object of its name stands for it.
        for deletion in std::mem::take(&mut self.deletions).0.into_iter().rev() {
            if let Entry::Vacant(state) = states.entry(deletion.place()) {
                state.insert(None);
                self.count(&deletion, true);
                self.events.push_front(Event { number: 0, ..deletion });
            }
        }
        for event in self.events.iter().rev() {
            states.insert(event.place(), event.old.clone());
        }
        for (place, state) in states.into_iter().rev() {
            let Some(state) = state.filter(|_| !self.aside.contains_key(&place)) else { continue };
            if let Some(indexes) = self.indexes.get_mut(&place.0).filter(|_| !self.is_indexed) {
                indexes.doubt(&place.1, 0);
            }
            self.events.push_front(Event::new(place.0, state, Occasion::Initial));
        }
        self.is_indexed = true;
        self.epoch += 1;
    }

    /// Adds an event for each of the objects that has none waiting.
    pub fn resync(&mut self, listed: Vec<(usize, Arc<Object>)>) {
        let waiting = self.events.iter().map(Event::place).chain(self.aside.keys().cloned());
        let waiting = HashSet::<Place>::from_iter(waiting);
        let events = listed.into_iter().map(|(at, it)| Event::new(at, it, Occasion::Resync));
        self.events.extend(events.filter(|event| !waiting.contains(&event.place())));
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// The next events, and whether no initial one comes after them. They stay until answered.
    pub fn batch(&self, most: usize) -> (Vec<Event>, bool) {
        let is_suspect = |it: &Event| {
            it.failures > 0 || (!self.suspects.is_empty() && self.suspects.contains(&it.id()))
        };
        let (mut batch, mut bytes) = (Vec::<Event>::new(), 0);
        for event in self.events.iter().take(most) {
            let is_alone = || is_suspect(event) || is_suspect(&batch[0]);
            if !batch.is_empty() && (bytes > BATCH_BYTES || is_alone()) {
                break;
            }
            bytes += event.size();
            batch.push(event.clone());
        }
        let next = self.events.get(batch.len());
        (batch, next.is_none_or(|event| event.occasion != Occasion::Initial))
    }

    /// Ends the first events, each with its index values or its error.
    pub fn answer(&mut self, answers: Vec<Result<Vec<(usize, String)>, String>>, now: Instant) {
        let mut failed = HashSet::new();
        for answer in answers {
            let event = self.events.pop_front().expect("a batch stays until it is answered");
            self.count(&event, false);
            if !self.suspects.is_empty() {
                self.suspects.remove(&event.id());
            }
            if event.failures > 0 {
                self.retried.remove(&event.place());
            }
            match answer {
                Err(error) => {
                    failed.insert(event.place());
                    self.set_aside(event, error, now);
                }
                Ok(_) if failed.contains(&event.place()) => {
                    self.set_aside(event, String::new(), now)
                }
                Ok(values) => self.file(&event, &values),
            }
        }
        // An object's later events are changes. Informers wait meanwhile, so look only if it has any.
        if failed.iter().any(|place| self.changed.contains_key(&hash(place))) {
            for event in std::mem::take(&mut self.events) {
                if failed.contains(&event.place()) {
                    self.count(&event, false);
                    self.set_aside(event, String::new(), now);
                } else {
                    self.events.push_back(event);
                }
            }
        }
        if self.events.is_empty() {
            self.events.shrink_to(16);
            self.changed.shrink_to(16);
            self.suspects = HashSet::new();
        }
    }

    fn file(&mut self, event: &Event, values: &[(usize, String)]) {
        let filed: usize = self.indexes.values().map(Indexes::size).sum();
        if let Some(indexes) = self.indexes.get_mut(&event.watch) {
            let values = if event.new.is_some() { values } else { &[] };
            let most = MAX_VALUES - (filed - indexes.size());
            indexes.file(&event.object().key, event.number, values, most);
        }
    }

    fn set_aside(&mut self, mut event: Event, error: String, now: Instant) {
        self.retried.remove(&event.place());
        if let Some(aside) = self.aside.get_mut(&event.place()) {
            if event.occasion == Occasion::Change {
                aside.event.absorb(event);
                aside.has_changed = true;
            }
            return;
        }
        event.failures += 1;
        let due = now + pace::backoff(RETRY.0, RETRY.1, event.failures);
        self.aside.insert(event.place(), SetAside { event, has_changed: false, due, error });
    }

    /// The call for `batch` has failed. One event alone is the cause, and several are tried alone.
    pub fn blame(&mut self, batch: &[Event], error: String, now: Instant) {
        match batch {
            [_] => self.answer(vec![Err(error)], now),
            _ => self.suspects.extend(batch.iter().map(Event::id)),
        }
    }

    /// Puts back what was set aside and is due. Says whether a state of an object was given up,
    /// so that the keys which only it would have named need a resync.
    pub fn retry(&mut self, now: Instant) -> bool {
        let mut has_given_up = false;
        let due = Vec::from_iter(self.aside.extract_if(.., |_, it| it.due <= now));
        for (place, SetAside { mut event, has_changed, error, .. }) in due {
            if event.new.is_none() && event.failures >= DELETION_ATTEMPTS {
                self.file(&event, &[]);
                has_given_up = true;
                continue;
            }
            // It may be the old state that fails, which nobody can mend.
            if event.new.is_some()
                && event.old.is_some()
                && event.failures > u32::from(!has_changed)
            {
                has_given_up |= event.occasion == Occasion::Change;
                event.old = None;
            }
            self.retried.insert(place, error);
            self.push(Event { occasion: Occasion::Change, ..event });
        }
        has_given_up
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.aside.values().map(|aside| aside.due).min()
    }

    /// What has failed and not succeeded since, each with its watch's position and its error.
    pub fn failing(&self) -> impl Iterator<Item = (usize, &Key, &str)> {
        let aside = self.aside.iter().map(|(place, aside)| (place, &aside.error));
        aside.chain(&self.retried).map(|((watch, key), error)| (*watch, key, error.as_str()))
    }

    /// Absent if any object could have the value.
    pub fn candidates(
        &self,
        (watch, index): (usize, usize),
        namespace: &str,
        value: &str,
    ) -> Option<Vec<Key>> {
        let indexes = self.indexes.get(&watch).filter(|_| self.is_indexed)?;
        Some(indexes.candidates(index, namespace, value))
    }
}
