//! Taking an API server's review to the version of a plugin that can answer it.
//!
//! A webhook writes nothing, so a call that a reload cuts short is simply made again.

mod admission;
mod conversion;
mod declared;
mod tally;

use std::sync::Arc;
use std::time::Duration;

use berth_capabilities::log::Origin;
use berth_model::settings::Level;
use berth_model::text::MAX_MESSAGE;
use berth_model::webhook::{Path, Purpose};
use http::StatusCode;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

pub use self::tally::Tallies;
use self::tally::Ticket;
use crate::context::Context;
use crate::exports::Unanswered;
use crate::lifecycle::{Slot, State};
use crate::supervisor::Supervisor;

/// Between two looks while a request waits for its plugin.
const POLL: Duration = Duration::from_millis(10);

/// Why a review has no answer, which leaves the request to the failure policy.
#[derive(Debug)]
pub struct Rejection {
    pub status: StatusCode,
    /// For whoever sent the request to the API server, so nothing in it comes from the plugin.
    pub message: String,
}

/// One review on its way.
struct Review<'a> {
    supervisor: &'a Supervisor,
    path: &'a Path,
    began: Instant,
    timeout: Duration,
    /// Once it is known that there is such a webhook.
    ticket: Option<Ticket>,
}

impl Rejection {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

impl Supervisor {
    /// Answers within `timeout` from `began`. Await it on the threads for webhooks.
    pub async fn review(
        &self,
        path: &Path,
        review: &str,
        began: Instant,
        timeout: Duration,
    ) -> Result<String, Rejection> {
        let mut this = Review { supervisor: self, path, began, timeout, ticket: None };
        let answer = match path.purpose {
            Purpose::Conversion => conversion::answer(&mut this, review).await,
            Purpose::Validating | Purpose::Mutating => admission::answer(&mut this, review).await,
        };
        if let Some(ticket) = this.ticket {
            ticket.end(
                answer.as_ref().map_or_else(|it| it.status, |_| StatusCode::OK),
                began.elapsed(),
            );
        }
        answer
    }

    /// The room that the bodies of a plugin's reviews share. None if there is no such plugin.
    pub fn room_for(&self, path: &Path) -> Option<Arc<Semaphore>> {
        Some(self.slot(&path.plugin)?.tallies.room(path.purpose))
    }

    /// Call it just before [`Self::drain`]. Reconciles that are finishing may write what a webhook
    /// must pass, so all are served until the last has ended, and then until `close` has.
    pub fn serve_webhooks_while_draining<F: Future<Output = ()>>(
        &self,
        close: F,
    ) -> impl Future<Output = ()> + use<F> {
        let running = Vec::from_iter(
            self.slots().iter().filter_map(|slot| slot.state.lock().running.clone()),
        );
        let hooked = running.iter().filter(|it| it.plugin.set.descriptor.has_webhooks());
        let (held, slots) = (Vec::from_iter(hooked.map(|it| it.serving.token())), self.slots());
        async move {
            let is_draining = |slot: &Arc<Slot>| {
                slot.state.lock().running.as_ref().is_some_and(|it| !it.serving.is_closed())
            };
            while !held.is_empty() && slots.iter().any(is_draining) {
                tokio::time::sleep(POLL).await;
            }
            close.await;
            drop(held);
        }
    }
}

impl Review<'_> {
    /// None if there is surely no such plugin.
    fn plugin(&self) -> Option<State> {
        let is_settled = self.supervisor.is_settled();
        let state = self.supervisor.slot(&self.path.plugin).map(|slot| slot.state.lock().clone());
        state
            .filter(|it| it.running.is_some() || it.candidate.is_some())
            .or((!is_settled).then(State::default))
    }

    /// Begins to count it.
    fn count(&mut self) {
        if self.ticket.is_none() {
            self.ticket =
                self.supervisor.slot(&self.path.plugin).map(|slot| Ticket::new(slot, self.path));
        }
    }

    /// Keeps `context` from being retired. None if that has begun, unless the host holds it anyway.
    fn enter(&self, context: &Context) -> Option<TaskTrackerToken> {
        let token = context.serving.token();
        (!context.serving.is_closed() || self.supervisor.is_shutting_down()).then_some(token)
    }

    /// Gives `call` what is left of the time. None if its gate closed.
    async fn call<T>(
        &self,
        context: &Context,
        key: &str,
        call: impl Future<Output = Result<T, Unanswered>>,
    ) -> Option<Result<T, Rejection>> {
        let Path { plugin, name, .. } = self.path;
        let (cause, outcome, is_trap) =
            match tokio::time::timeout_at(self.began + self.timeout, call).await {
                Ok(Ok(answer)) => return Some(Ok(answer)),
                Ok(Err(Unanswered::Closed)) => return None,
                Ok(Err(Unanswered::Trapped(cause))) => (cause, "failed", true),
                Ok(Err(Unanswered::Failed(cause))) => (cause, "failed", false),
                Err(_) => (
                    format!("no answer within {:.1?}", self.timeout),
                    "gave no answer in time",
                    false,
                ),
            };
        let cause = context.plugin.config.shown_error(&cause, MAX_MESSAGE);
        let fields = json!({"webhook": name, "key": key, "error": cause}).to_string();
        context.plugin.log.write(Level::Warn, Origin::default(), "webhook failed", &fields);
        context.plugin.account.record_error(&format!("webhook {name}"), key, cause.clone());
        self.ticket.iter().for_each(|ticket| ticket.fail(cause.clone(), is_trap));
        let message = format!("the plugin {plugin} {outcome}; its status and its log say why");
        Some(Err(Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, message)))
    }

    /// Pauses before another look, unless the request has waited for `longest`.
    async fn wait(&self, longest: Duration, rejection: Rejection) -> Result<(), Rejection> {
        // Nothing more will load once the host is stopping, and it must not be kept waiting.
        let longest = if self.supervisor.is_shutting_down() { 10 * POLL } else { longest };
        if self.began.elapsed() + POLL < longest.min(self.timeout) {
            tokio::time::sleep(POLL).await;
            return Ok(());
        }
        self.ticket.iter().for_each(|ticket| ticket.fail(rejection.message.clone(), false));
        Err(rejection)
    }
}
