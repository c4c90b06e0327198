//! Telling the log and the listeners of each change in an informer's state.

use berth_model::status::InformerState;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::handle::Informer;
use super::progress::{Progress, Summary};

pub struct Announcer<'a> {
    informer: &'a Informer,
    last: Mutex<Summary>,
    announced: Notify,
}

impl<'a> Announcer<'a> {
    pub fn new(informer: &'a Informer) -> Self {
        Self { informer, last: Mutex::default(), announced: Notify::new() }
    }

    /// `change` is given the time under the lock, so no reader has judged by a later one.
    pub fn update<T>(&self, change: impl FnOnce(&mut Progress, Instant) -> T) -> T {
        let (result, summary) = {
            let mut progress = self.informer.progress.lock();
            let now = Instant::now();
            (change(&mut progress, now), progress.summary(now))
        };
        let before = std::mem::replace(&mut *self.last.lock(), summary);
        if before != summary {
            self.log(before, summary);
            self.informer
                .subscribers()
                .iter()
                .for_each(|it| it.listener.state_changed(self.informer));
            self.announced.notify_one();
        }
        result
    }

    /// Staleness comes by the clock, while the reflector may be stuck in a request.
    pub async fn announce_staleness(&self) {
        loop {
            let stale_at = self.update(|progress, now| progress.stale_at().filter(|at| *at > now));
            match stale_at {
                Some(stale_at) => tokio::time::sleep_until(stale_at).await,
                None => self.announced.notified().await,
            }
        }
    }

    fn log(&self, before: Summary, after: Summary) {
        let status = self.informer.status();
        let (informer, namespace) = (&status.check, status.namespace.as_deref());
        let reason = status.reason.map(tracing::field::debug);
        let error = status.message.as_deref();
        match (after.state, after.reason) {
            (Some(InformerState::Syncing), _) => {}
            (Some(InformerState::Synced), None) if !before.has_synced => {
                let (objects, seconds) = (status.objects, status.sync_seconds);
                tracing::info!(informer, namespace, objects, seconds, "informer synced");
            }
            (Some(InformerState::Synced), None) => {
                tracing::info!(informer, namespace, "informer recovered")
            }
            (Some(InformerState::Stale), _) => {
                tracing::warn!(informer, namespace, reason, error, "informer is stale");
            }
            _ if before.reason == after.reason => {}
            _ => tracing::warn!(informer, namespace, reason, error, "informer failed; retrying"),
        }
    }
}
