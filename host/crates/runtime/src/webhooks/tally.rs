//! What a plugin's webhooks have done, and how they are now. It outlives the plugin's versions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_model::status::WebhookStatus;
use berth_model::webhook::{FailurePolicy, Path, Purpose};
use berth_webhooks::{Registered, Registration, Webhooks};
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::context::Context;
use crate::lifecycle::Slot;

/// The bytes of reviews that a plugin may have in hand, for admission and again for conversion.
const ROOM: usize = berth_model::webhook::conversion::MAX_BYTES;
/// How long the status shows a failure.
const MEMORY: Duration = Duration::from_secs(300);

pub struct Tallies {
    webhooks: Option<Arc<Webhooks>>,
    /// Each with the time of its last failure.
    counts: Mutex<BTreeMap<Path, (WebhookStatus, Option<Instant>)>>,
    /// Apart, as an admission may wait for a conversion.
    rooms: [Arc<Semaphore>; 2],
}

/// Counts one review, as in flight until it is dropped.
pub struct Ticket {
    slot: Arc<Slot>,
    path: Path,
}

impl Tallies {
    pub fn new(webhooks: Option<Arc<Webhooks>>) -> Self {
        Self {
            webhooks,
            counts: Mutex::default(),
            rooms: [(); 2].map(|()| Arc::new(Semaphore::new(ROOM))),
        }
    }

    pub(super) fn room(&self, purpose: Purpose) -> Arc<Semaphore> {
        self.rooms[usize::from(purpose == Purpose::Conversion)].clone()
    }

    /// Of the webhooks that `context` declares.
    pub fn statuses(&self, context: &Context) -> Vec<WebhookStatus> {
        let (plugin, set) = (context.plugin.name(), &context.plugin.set);
        let admission = set.descriptor.webhooks.iter().map(|webhook| {
            let mut status = self.status(webhook.path(plugin));
            let (kind, subresource) = (&webhook.reach.kind, webhook.subresource.as_ref());
            status.resource =
                kind.qualified() + &subresource.map(|it| format!("/{it}")).unwrap_or_default();
            status.failure_policy = Some(if set.settings.dry_run {
                FailurePolicy::Ignore
            } else {
                webhook.failure_policy
            });
            // A closed gate matters only once requests come.
            let is_called = status.reason.is_none();
            if let (true, Err(closed)) = (is_called, context.may_admit(webhook)) {
                status.reason = Some(closed.to_string());
                status.message = set
                    .gate
                    .unsynced_among(&webhook.reads)
                    .and_then(|it| it.status().explanation());
            }
            status
        });
        let conversions = set.descriptor.conversions.iter();
        admission
            .chain(
                conversions
                    .map(|it| WebhookStatus { resource: it.crd(), ..self.status(it.path(plugin)) }),
            )
            .collect()
    }

    /// Of those that are still registered for a plugin of which no version runs.
    pub fn left_registered(&self, plugin: &str) -> Vec<WebhookStatus> {
        let status = |(path, Registered { resource, failure_policy })| {
            let reason = Some(WebhookStatus::NOT_RUNNING.into());
            WebhookStatus { resource, failure_policy, reason, message: None, ..self.status(path) }
        };
        self.webhooks.iter().flat_map(|it| it.registered(plugin)).map(status).collect()
    }

    fn status(&self, path: Path) -> WebhookStatus {
        let (mut status, failed) = self.counts.lock().get(&path).cloned().unwrap_or_default();
        status.last_error.take_if(|_| failed.is_some_and(|at| at.elapsed() > MEMORY));
        (status.reason, status.message) =
            match self.webhooks.as_ref().map(|it| it.registration(&path)) {
                None | Some(Registration::Done) => (None, None),
                Some(Registration::Pending) => (Some(WebhookStatus::NOT_REGISTERED.into()), None),
                Some(Registration::Failed(cause)) => {
                    (Some(WebhookStatus::REGISTRATION_FAILED.into()), Some(cause))
                }
            };
        WebhookStatus {
            check: path.check(),
            path: path.to_string(),
            purpose: path.purpose,
            name: path.name,
            ..status
        }
    }
}

impl Ticket {
    pub fn new(slot: Arc<Slot>, path: &Path) -> Self {
        let ticket = Self { slot, path: path.clone() };
        ticket.update(|it, _| it.work.in_flight += 1);
        ticket
    }

    pub fn succeed(&self, is_allowed: bool) {
        self.update(|it, _| *(if is_allowed { &mut it.allowed } else { &mut it.denied }) += 1);
    }

    pub fn fail(&self, cause: String, is_trap: bool) {
        self.update(|it, failed| {
            (it.failed, it.work.traps) = (it.failed + 1, it.work.traps + u64::from(is_trap));
            (it.last_error, *failed) = (Some(cause), Some(Instant::now()));
        });
    }

    pub fn end(self, status: StatusCode, time: Duration) {
        self.update(|it, _| {
            *it.work.responses.entry(status.as_u16()).or_default() += 1;
            it.work.seconds.observe(time.as_secs_f64());
        });
    }

    fn update(&self, change: impl FnOnce(&mut WebhookStatus, &mut Option<Instant>)) {
        let mut counts = self.slot.tallies.counts.lock();
        let (status, failed) = counts.entry(self.path.clone()).or_default();
        change(status, failed);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.update(|it, _| it.work.in_flight -= 1);
    }
}
