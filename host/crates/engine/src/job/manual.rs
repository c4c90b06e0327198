//! Turns that are taken by hand, in a set that has no workers.

use std::sync::Arc;

use berth_kube::informer::Object;
use berth_model::key::Key;
use tokio::time::Instant;

use super::Job;
use crate::causes::Causes;
use crate::gate::Closed;
use crate::memory::Deletion;
use crate::set::ControllerSet;
use crate::tracker::{Next, Ticket, Tracker};

/// What the tracker would otherwise know of the key.
pub struct Circumstances {
    pub key: Key,
    pub causes: Causes,
    /// The last state of an object that is gone.
    pub gone: Option<Arc<Object>>,
    pub previous: Option<Arc<Object>>,
    pub failures: u32,
}

impl Job {
    /// All that the controller has queued is dropped.
    pub fn alone(
        set: &Arc<ControllerSet>,
        position: usize,
        given: Circumstances,
    ) -> Result<Self, Closed> {
        let Circumstances { key, causes, gone, previous, failures } = given;
        let (term, now) = (set.gate.term()?, Instant::now());
        let mut tracker = Tracker::of(&set.controllers[position].declared);
        match gone {
            Some(object) => {
                tracker.add_deletion(&key, Deletion { object: Some(object), seen: now }, now)
            }
            None => tracker.wake(&key, Causes::INITIAL, now),
        }
        tracker.queue.hasten_changes(now);
        let Some(Next::Call(ticket)) = tracker.next(now) else {
            unreachable!("a new tracker holds no key back")
        };
        *set.controllers[position].tracker.lock() = tracker;
        Ok(Self::new(set.clone(), position, Ticket { causes, previous, failures, ..ticket }, term))
    }

    /// One for each key that is due, by controller and key. A change does not wait for its
    /// debounce or its rate limit, but a requeue and a retry wait for the clock.
    pub fn due(set: &Arc<ControllerSet>) -> Result<Vec<Self>, Closed> {
        let (term, mut jobs) = (set.gate.term()?, Vec::new());
        for (position, controller) in set.controllers.iter().enumerate() {
            let (mut tracker, now) = (controller.tracker.lock(), controller.clock.now());
            tracker.queue.hasten_changes(now);
            while let Some(next) = tracker.next(now) {
                match next {
                    Next::Call(ticket) => jobs.push(Self::new(set.clone(), position, ticket, term)),
                    Next::Park(taken, _) => tracker.unpark(&taken, true, now),
                }
            }
        }
        jobs.sort_by_cached_key(|job| (job.position, job.ticket.key.clone()));
        Ok(jobs)
    }
}
