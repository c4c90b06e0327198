//! One controller of a set, and what it knows of its keys.

use std::sync::atomic::AtomicBool;

use berth_kube::informer::{Informer, Object};
use berth_model::descriptor;
use berth_model::key::Key;
use berth_model::status::KeptReason;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::causes::Causes;
use crate::clock::Clock;
use crate::kept::KeptObjects;
use crate::memory::Deletion;
use crate::orphaning::Orphaning;
use crate::tracker::Tracker;

pub struct Controller {
    pub declared: descriptor::Controller,
    pub kept: KeptObjects,
    pub orphaning: Orphaning,
    pub(crate) clock: Clock,
    pub(crate) tracker: Mutex<Tracker>,
    /// Its tracker may have a key that is due, or an earlier timer.
    pub(crate) wakeup: Notify,
    /// A cache was dropped, so it starts afresh when its gate next opens.
    pub(crate) has_missed_events: AtomicBool,
}

impl Controller {
    pub(crate) fn new(declared: &descriptor::Controller, clock: Clock) -> Self {
        Self {
            declared: declared.clone(),
            kept: KeptObjects::default(),
            orphaning: Orphaning::default(),
            clock,
            tracker: Mutex::new(Tracker::of(declared)),
            wakeup: Notify::new(),
            has_missed_events: AtomicBool::new(false),
        }
    }

    /// Changes the tracker, and has the workers look at it.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Tracker, Instant) -> T) -> T {
        let result = change(&mut self.tracker.lock(), self.clock.now());
        self.wakeup.notify_one();
        result
    }

    pub fn wake(&self, key: &Key) {
        self.update(|tracker, now| tracker.wake(key, Causes::DEPENDENCY, now));
    }

    /// Whether `object` has its finalizer.
    pub fn holds(&self, object: &Object) -> bool {
        self.declared.finalizer.as_ref().is_some_and(|finalizer| object.has_finalizer(finalizer))
    }

    /// Shows an owner that the plugin may no longer be called for among the objects that are kept.
    pub(crate) fn report_out_of_scope(&self, informer: &Informer, owner: &Object) {
        match self.holds(owner) {
            true => self.kept.add_out_of_scope(informer, owner),
            false => self.kept.add(&owner.key, informer, owner, KeptReason::OutOfScope, None),
        }
    }

    /// Gives a key that has no object a turn, which finds out what has become of it.
    pub(crate) fn suspect_deletion(&self, key: &Key) {
        self.update(|it, now| it.add_deletion(key, Deletion { object: None, seen: now }, now));
    }
}
