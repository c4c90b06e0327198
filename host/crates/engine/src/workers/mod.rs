//! Calling the keys of a set while its gate is open.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use berth_system::pace;
use berth_system::task::vital;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::causes::Causes;
use crate::clock::until;
use crate::controller::Controller;
use crate::job::Job;
use crate::mapping::{self, Mapper};
use crate::memory::DELETIONS_KEPT;
use crate::own_writes::Barrier;
use crate::queue::Taken;
use crate::set::ControllerSet;
use crate::tracker::Next;
use crate::{excluded, rights, selection, unselected};

/// How long a key waits to see its own writes.
const LONGEST_PARKING: Duration = Duration::from_secs(5);
/// With this many keys remembered behind a closed gate, a leader too drops old deletions.
const MAX_WAITING_KEYS: usize = 100_000;

#[async_trait]
pub trait Reconciler: Send + Sync {
    /// Calls the plugin, and finishes the job.
    async fn reconcile(self: Arc<Self>, job: Arc<Job>);
}

/// Dropping it cuts the calls in flight short.
pub struct Workers {
    controllers: JoinSet<()>,
    _upkeep: JoinSet<()>,
    stop: CancellationToken,
}

impl Workers {
    pub fn start(set: &Arc<ControllerSet>, reconciler: Arc<dyn Reconciler>) -> Self {
        let (mut controllers, mut upkeep) = (JoinSet::new(), JoinSet::new());
        let (io, stop) = (&set.environment.io, CancellationToken::new());
        for position in 0..set.controllers.len() {
            // Beside its calls, so that one follows another without a change of thread.
            let drive = drive(set.clone(), position, reconciler.clone(), stop.clone());
            controllers.spawn_on(vital("workers", drive), &set.environment.guests);
            upkeep.spawn_on(vital("excluded owners", excluded::follow(set.clone(), position)), io);
        }
        upkeep.spawn_on(vital("rights", rights::recheck(set.clone())), io);
        upkeep.spawn_on(vital("namespaces", selection::follow(set.clone())), io);
        let (set, mut changes) = (set.clone(), set.environment.members.clone());
        let follow = async move {
            changes.mark_changed();
            while changes.changed().await.is_ok() {
                set.follow_members();
            }
        };
        upkeep.spawn_on(vital("members", follow), io);
        Self { controllers, _upkeep: upkeep, stop }
    }

    /// Also has `mapper` called, and a single instance restarted. Call it before the gate opens.
    pub fn with_mapper(mut self, set: &Arc<ControllerSet>, mapper: Arc<dyn Mapper>) -> Self {
        if set.descriptor.mapper || set.descriptor.single {
            let drive = mapping::drive(set.clone(), mapper, self.stop.clone());
            self.controllers.spawn_on(vital("mapper", drive), &set.environment.guests);
        }
        self
    }

    /// Starts no more calls, and waits for those in flight.
    pub async fn finish(&mut self) {
        self.stop.cancel();
        while self.controllers.join_next().await.is_some() {}
    }
}

async fn drive(
    set: Arc<ControllerSet>,
    position: usize,
    reconciler: Arc<dyn Reconciler>,
    stop: CancellationToken,
) {
    let controller = &set.controllers[position];
    let mut changes = set.gate.changes();
    let (mut calls, mut parked, mut searches) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
    let (mut was_open, mut last_term) = (false, None);
    let next_resync = || {
        let due = set.settings.resync.map(|period| Instant::now() + pace::jitter(period));
        controller.tracker.lock().resync = due;
        due
    };
    let mut resync = next_resync();
    let mut expiry = tokio::time::interval(DELETIONS_KEPT / 5);
    loop {
        let term = set.gate.admit();
        // The lease may have been lost and won again between two looks.
        let has_missed = term.is_some() && controller.has_missed_events.swap(false, Relaxed);
        if term.is_some() && (!was_open || term != last_term || has_missed) {
            let first = std::mem::replace(&mut last_term, term) != term || has_missed;
            open(&set, controller, first);
            if has_missed {
                // The turns of those whose objects have gone meanwhile forget them.
                controller.update(|tracker, now| {
                    Vec::from_iter(tracker.keys.keys().cloned())
                        .iter()
                        .for_each(|key| tracker.wake(key, Causes::INITIAL, now));
                });
            }
            if let Some(view) =
                set.primary(controller).filter(|_| first && controller.declared.finalizer.is_some())
            {
                let since = if has_missed { Instant::now() } else { set.sole_since() };
                let search = unselected::find(set.clone(), position, view.informers(None), since);
                searches.spawn_on(vital("finalizers", search), &set.environment.io);
            }
        }
        was_open = term.is_some();
        let mut timer = None;
        while let Some(term) = term.filter(|_| calls.len() < set.workers()) {
            let mut tracker = controller.tracker.lock();
            let Some(next) = tracker.next(Instant::now()) else {
                timer = tracker.queue.next_timer();
                break;
            };
            drop(tracker);
            match next {
                Next::Park(taken, barriers) => {
                    drop(parked.spawn(vital("parking", park(taken, barriers))))
                }
                Next::Call(ticket) => {
                    let job = Arc::new(Job::new(set.clone(), position, ticket, term));
                    calls.spawn(reconciler.clone().reconcile(job));
                }
            }
        }
        tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(_) = calls.join_next() => {}
            Some(Ok((taken, behind))) = parked.join_next() => {
                controller.update(|tracker, now| tracker.unpark(&taken, behind, now));
            }
            Some(_) = searches.join_next() => {}
            () = until(resync) => {
                set.enqueue_all(controller, Causes::RESYNC);
                resync = next_resync();
            }
            _ = expiry.tick(), if !was_open || controller.declared.mapped => {
                match controller.declared.mapped {
                    true => controller.tracker.lock().forget_spent(Instant::now()),
                    false => drop_old_deletions(&set, controller),
                }
            }
            () = changes.next() => {}
            () = until(timer) => {}
            () = controller.wakeup.notified(), if was_open => {}
        }
    }
    while calls.join_next().await.is_some() {}
}

fn open(set: &ControllerSet, controller: &Controller, first: bool) {
    set.enqueue_at_opening(controller, first);
    let queued = controller.tracker.lock().queue.due(Instant::now());
    tracing::info!(
        plugin = set.plugin,
        controller = controller.declared.name,
        queued,
        "gate opened"
    );
}

fn drop_old_deletions(set: &ControllerSet, controller: &Controller) {
    let Some(limit) = Instant::now().checked_sub(DELETIONS_KEPT) else { return };
    let mut tracker = controller.tracker.lock();
    let overfull = tracker.keys.len() > MAX_WAITING_KEYS;
    if overfull {
        tracing::warn!(
            plugin = set.plugin,
            "too many deletions wait behind the gate; dropping old ones"
        );
    }
    if overfull || set.gate.is_standby() {
        tracker.expire_deletions(limit, |key| set.exists(controller, key));
        for key in controller.orphaning.keys() {
            if !tracker.keys.contains_key(&key) && !set.exists(controller, &key) {
                controller.orphaning.forget(&key, None);
            }
        }
    }
}

async fn park(taken: Taken, barriers: Vec<Barrier>) -> (Taken, bool) {
    let all = async {
        for barrier in &barriers {
            barrier.passed().await;
        }
    };
    (taken, tokio::time::timeout(LONGEST_PARKING, all).await.is_err())
}

#[cfg(test)]
mod tests;
