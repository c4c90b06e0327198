//! One key's turn, as the code that calls the plugin sees it.

mod manual;

use std::sync::Arc;
use std::time::Duration;

use berth_kube::informer::Object;
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::manual::Circumstances;
use crate::controller::Controller;
use crate::gate::Export;
use crate::memory::Applied;
use crate::own_writes::Written;
use crate::reads::Read;
use crate::set::ControllerSet;
use crate::tracker::{Ending, Outcome, Ticket};

pub struct Job {
    pub set: Arc<ControllerSet>,
    /// A position in the set's controllers.
    pub position: usize,
    pub ticket: Ticket,
    pub started: Instant,
    term: u64,
    /// Taken by [`Self::finish`].
    progress: Mutex<Option<Progress>>,
}

#[derive(Default)]
struct Progress {
    wrote: bool,
    applied: Applied,
}

impl Job {
    pub(crate) fn new(set: Arc<ControllerSet>, position: usize, ticket: Ticket, term: u64) -> Self {
        let progress = Mutex::new(Some(Progress::default()));
        Self { set, position, ticket, started: Instant::now(), term, progress }
    }

    pub fn controller(&self) -> &Controller {
        &self.set.controllers[self.position]
    }

    /// What its gate is asked about.
    pub fn export(&self) -> Export {
        Export::Reconcile { term: self.term }
    }

    /// Whether the key has an object at this moment.
    pub fn exists(&self) -> bool {
        self.set.exists(self.controller(), &self.ticket.key)
    }

    /// Call it before the read.
    pub fn subscribe(&self, read: Read<'_>) {
        if !self.controller().declared.mapped {
            self.controller().tracker.lock().reads.register(&self.ticket.key, read);
        }
    }

    /// Holds back the key's events until [`Self::end_write`], as one may be the write's own.
    /// `if_unanswered` is taken as written if the job ends before that.
    pub fn begin_write(&self, if_unanswered: Vec<Written>) {
        self.controller().tracker.lock().memory(&self.ticket.key).writes.begin(if_unanswered);
    }

    /// `written` is empty if the write failed. `changed`: it is not known to have changed nothing.
    pub fn end_write(&self, written: Vec<Written>, changed: bool) {
        let Controller { tracker, clock, .. } = self.controller();
        tracker.lock().end_write(&self.ticket.key, written, clock.now());
        self.progress.lock().iter_mut().for_each(|progress| progress.wrote |= changed);
    }

    /// Puts off the retry or the requeue that may follow this call.
    pub fn not_before(&self, time: Instant) {
        let mut tracker = self.controller().tracker.lock();
        let earliest = &mut tracker.memory(&self.ticket.key).not_before;
        *earliest = Some(time).max(*earliest);
    }

    /// Sets the wait before the retry, if this call fails.
    pub fn retry_after(&self, wait: Duration) {
        self.controller().tracker.lock().memory(&self.ticket.key).backoff = Some(wait);
    }

    /// What [`Self::remember`] was last told for `target`, in this call or the one before.
    pub fn recall(&self, target: u64) -> Option<u64> {
        let in_this_call = self.progress.lock().as_ref()?.applied.get(&target).copied();
        in_this_call.or_else(|| self.ticket.applied.get(&target).copied())
    }

    pub fn remember(&self, target: u64, apply: u64) {
        if let Some(progress) = &mut *self.progress.lock() {
            progress.applied.insert(target, apply);
        }
    }

    /// `object` is what the plugin was given.
    pub fn finish(&self, outcome: Outcome, object: Option<Arc<Object>>) {
        let Some(Progress { wrote, applied }) = self.progress.lock().take() else { return };
        let controller = self.controller();
        let previous = object.filter(|_| controller.declared.previous);
        let slowed = controller.update(|tracker, now| {
            // Looked up under the tracker's lock, so that an addition cannot slip in between.
            let ending = Ending { outcome, exists: self.exists(), previous, wrote, applied };
            tracker.finish(&self.ticket, ending, now)
        });
        if slowed {
            tracing::warn!(
                plugin = self.set.plugin,
                controller = controller.declared.name,
                key = self.ticket.key.as_str(),
                "key is slowed down: its writes keep being answered by changes; look for another \
                 controller that writes the same fields"
            );
        }
    }
}

impl Drop for Job {
    /// A key is never left held, whatever became of its call.
    fn drop(&mut self) {
        self.finish(Outcome::Error("the call ended without an answer".into()), None);
    }
}
