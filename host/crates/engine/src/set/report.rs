//! A set's controllers and keys, as the status shows them.

use std::sync::Arc;

use berth_model::history::{FailingKey, KeyReport, KeyState};
use berth_model::key::Key;
use berth_model::status::{ControllerStatus, Work};
use tokio::time::Instant;

use super::ControllerSet;
use crate::controller::Controller;
use crate::memory::Memory;
use crate::queue::Place;

/// Failing keys that are copied in one hold of a tracker's lock, which events wait for.
const BATCH: usize = 32;

impl ControllerSet {
    pub fn statuses(&self) -> Vec<ControllerStatus> {
        let reason = self.gate.term().err().map(|closed| closed.to_string());
        let is_standby = self.gate.is_standby();
        let status = |controller: &Controller| {
            let (mut tracker, now) = (controller.tracker.lock(), Instant::now());
            let (failing_keys, slowed_keys) = tracker.troubled_keys(now);
            let running = || tracker.running.values().map(|since| (now - *since).as_secs_f64());
            ControllerStatus {
                name: controller.declared.name.clone(),
                declared_by: None,
                reason: reason.clone(),
                workers: self.workers(),
                running: tracker.running.len(),
                queued: tracker.queue.due(now),
                failing_keys: if is_standby { 0 } else { failing_keys },
                slowed_keys,
                work: Work {
                    unfinished_seconds: running().sum(),
                    longest_running_seconds: running().fold(0.0, f64::max),
                    ..tracker.work.clone()
                },
            }
        };
        self.controllers.iter().map(status).collect()
    }

    /// The failing keys of the controller at `position`, in order, from behind `after`. A standby
    /// has none: the leader may have mended those that failed here.
    pub fn failing_keys(
        self: Arc<Self>,
        position: usize,
        mut after: Option<String>,
    ) -> impl Iterator<Item = FailingKey> {
        let batches = std::iter::from_fn(move || {
            if self.gate.is_standby() {
                return None;
            }
            let controller = &self.controllers[position];
            let describe = |(key, memory): (&Key, &Memory)| FailingKey {
                plugin: self.plugin.clone(),
                controller: controller.declared.name.clone(),
                key: key.to_string(),
                failures: memory.failures,
                terminal: memory.is_terminal,
                last_error: memory.last_error.clone().unwrap_or_default(),
            };
            let tracker = controller.tracker.lock();
            let batch = Vec::from_iter(tracker.failing(after.as_deref()).take(BATCH).map(describe));
            after = Some(batch.last()?.key.clone());
            Some(batch)
        });
        batches.flatten()
    }

    /// What each controller is doing about `key`, and whether it knows such a key. A singleton's
    /// key may be given as its controller's name.
    pub fn reports(&self, key: &str) -> Vec<(KeyReport, bool)> {
        let report = |controller: &Controller| {
            let name = &controller.declared.name;
            let singleton = controller.declared.is_singleton() && key == name;
            let key = if singleton { Key::default() } else { Key::from(key) };
            let (tracker, now) = (controller.tracker.lock(), Instant::now());
            let (place, memory) = (tracker.queue.place_of(&key), tracker.keys.get(&key));
            let (state, next) = match place {
                None => (KeyState::Idle, tracker.resync),
                Some(Place::Timer(due)) if due > now => (KeyState::Delayed, Some(due)),
                Some(Place::Timer(_) | Place::Ready { .. }) => (KeyState::Queued, None),
                Some(Place::Held) if tracker.running.contains_key(&key) => {
                    (KeyState::Running, None)
                }
                Some(Place::Held) => (KeyState::Parked, None),
            };
            let known = place.is_some() || self.exists(controller, &key);
            let next = next.filter(|_| known).map(|due| due.saturating_duration_since(now));
            let report = KeyReport {
                controller: name.clone(),
                key: key.to_string(),
                state,
                reason: self.gate.term().err().map(|closed| closed.to_string()),
                next_in_seconds: next.map(|wait| wait.as_secs_f64()),
                failures: memory.map_or(0, |memory| memory.failures),
                slowed: memory.is_some_and(|memory| memory.limiter.is_slowed(now)),
                last_error: memory.and_then(|memory| memory.last_error.as_deref()).map(Into::into),
                calls: Vec::new(),
            };
            (report, known)
        };
        self.controllers.iter().map(report).collect()
    }

    /// For the set of a Plugin object: whether each key that it began with has had a turn.
    pub fn has_visited_all(&self) -> bool {
        self.controllers.iter().all(|it| match &it.tracker.lock().unvisited {
            Some(unvisited) => {
                unvisited.is_empty() && (!it.declared.mapped || self.mapping.is_told())
            }
            None => it.declared.mapped && self.mapping.is_told(),
        })
    }

    /// How many cached objects hold its controllers' finalizers.
    pub fn finalizers_held(&self) -> usize {
        let held = |controller: &Controller| {
            let view = controller.declared.finalizer.as_ref().and(self.primary(controller))?;
            Some(view.objects().iter().filter(|object| controller.holds(object)).count())
        };
        self.controllers.iter().filter_map(held).sum()
    }
}
