//! Having a plugin's mapper turn events into keys and index values, and keeping a single instance
//! told of all objects. Informers only leave their events here, so no mapper can hold one up.

mod backlog;
mod driver;
mod index;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use berth_kube::informer::Change;
use berth_model::descriptor::Descriptor;
use berth_model::key::Key;
use berth_model::status::UnmappedObject;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::backlog::Backlog;
pub use self::backlog::Occasion;
use self::driver::Driver;
pub(crate) use self::driver::drive;
pub use self::driver::{Batch, Mapper, Unmapped};

/// How many of the objects that a mapper fails on the status names.
const FAILURES_SHOWN: usize = 20;

pub struct Mapping {
    backlog: Mutex<Backlog>,
    driver: tokio::sync::Mutex<Driver>,
    wakeup: Notify,
    is_lost: AtomicBool,
    has_overflowed: AtomicBool,
    is_told: AtomicBool,
    /// Objects can be read whose events are yet to be left here.
    is_admitting: AtomicBool,
}

impl Mapping {
    pub(crate) fn new(descriptor: &Descriptor) -> Self {
        let watches = descriptor.watches.iter().enumerate();
        let indexed = watches.filter(|(_, it)| !it.mapped_indexes.is_empty()).map(|(at, _)| at);
        let (driver, wakeup, is_lost, has_overflowed, is_told, is_admitting) = Default::default();
        let backlog = Mutex::new(Backlog::new(indexed));
        Self { backlog, driver, wakeup, is_lost, has_overflowed, is_told, is_admitting }
    }

    pub(crate) fn observe(&self, watch: usize, change: &Change) {
        if self.backlog.lock().observe(watch, change, Instant::now()) {
            self.has_overflowed.store(true, SeqCst);
        }
        self.wakeup.notify_one();
    }

    /// `admit` brings objects into view and then observes them. No index is trusted meanwhile.
    pub(crate) fn admitting(&self, admit: impl FnOnce()) {
        self.is_admitting.store(true, SeqCst);
        admit();
        self.is_admitting.store(false, SeqCst);
    }

    /// Events were missed.
    pub(crate) fn start_over(&self) {
        self.backlog.lock().stop_following();
        self.wakeup.notify_one();
    }

    /// Whether the mapper has given the keys of all the objects that it began with.
    pub(crate) fn is_told(&self) -> bool {
        self.is_told.load(SeqCst)
    }

    /// The keys of all objects that may have `value` in a mapped index, which is given by its
    /// watch's position and its own. Absent if any may.
    pub fn candidates(
        &self,
        index: (usize, usize),
        namespace: &str,
        value: &str,
    ) -> Option<Vec<Key>> {
        if self.is_admitting.load(SeqCst) {
            return None;
        }
        self.backlog.lock().candidates(index, namespace, value)
    }

    /// Some of the objects that the mapper fails on, each with the error.
    pub fn failures(&self, descriptor: &Descriptor) -> Vec<UnmappedObject> {
        let named = |(watch, key, error): (usize, &Key, &str)| {
            (format!("{} {key}", descriptor.watches[watch].reach.kind.kind()), error.to_owned())
        };
        // Two watches may hold one object.
        let all =
            BTreeMap::from_iter(self.backlog.lock().failing().take(FAILURES_SHOWN).map(named));
        all.into_iter().map(|(object, message)| UnmappedObject { object, message }).collect()
    }
}

#[cfg(test)]
mod tests;
