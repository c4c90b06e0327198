//! One request of a plugin: as whom it is sent, and when.

use std::time::Duration;

use berth_engine::Read;
use berth_kube::cluster::{Failure, Request};
use berth_model::call::{CallError, Refusal};
use tokio::time::Instant;

use super::address::Address;
use crate::calls::invocation::Invocation;

/// Twice what a plugin can be handed, as `managedFields` are still in it. The host's memory for
/// it counts against no plugin's limit.
const MAX_REPLY: usize = 2 * berth_sandbox::MAX_VALUE_BYTES;
/// How often a request is sent again after a 429.
const RETRIES: usize = 10;

/// The code and the body of a success.
type Answer = Result<(u16, Vec<u8>), Failure>;

impl Invocation {
    /// Sends a request as the plugin, with the gate open, and reads the answer.
    pub(super) async fn exchange(
        &self,
        address: &Address,
        request: Request,
    ) -> Result<Answer, Refusal> {
        for attempt in 0.. {
            let answer = self.exchange_once(address, request.clone()).await?;
            let Err(Failure { code, retry_after: Some(wait), .. }) = answer else {
                return Ok(answer);
            };
            // After a 429 nothing was done. A member must not hold up a call that serves others.
            if code != Some(429)
                || attempt == RETRIES
                || address.cluster.member().is_some()
                || self.started.elapsed() + wait > self.set.settings.limits.timeout / 2
            {
                self.job.iter().for_each(|job| job.not_before(Instant::now() + wait));
                return Ok(answer);
            }
            self.pause(wait).await;
        }
        unreachable!("the last attempt returns")
    }

    async fn exchange_once(&self, address: &Address, request: Request) -> Result<Answer, Refusal> {
        let settings = &self.set.settings;
        let request = match address.cluster.member() {
            Some(_) => request,
            None => (request.user(settings.service_account.as_ref().map(|account| account.user())))
                .timeout(settings.limits.timeout + Duration::from_secs(1)),
        };
        let _share = self.context.requests.acquire().await;
        let openings = address.cluster.openings();
        let turn = address.cluster.turn(request.lane()).await;
        if let (Err(_), Some(job), Some(member)) = (&turn, &self.job, address.cluster.member()) {
            job.subscribe(Read::Turn(member));
            if address.cluster.openings() != openings {
                job.controller().wake(&job.ticket.key);
            }
        }
        self.check()?;
        let warnings = self.warnings.clone();
        let warn = move |warning| warnings.lock().push(warning);
        let exchange = address.cluster.relay(request, MAX_REPLY, self.gate(), warn);
        let answer = async { turn?.run(exchange).await };
        Ok(answer.await.map_err(|failure: Failure| {
            if failure.reason == "KindNotServed" {
                address.cluster.forget(&address.kind);
            }
            if address.kind.is_secret() { failure.without_values() } else { failure }
        }))
    }

    pub(super) async fn wait_for_rate(&self) {
        let Some(rate) = &self.context.write_rate else { return };
        let now = Instant::now();
        let wait = rate.lock().reserve(now);
        self.state.lock().excused.1 = Some(now);
        self.pause(wait).await;
        let excused = &mut self.state.lock().excused;
        *excused = (excused.0 + now.elapsed(), None);
    }

    /// It ends early if the gate closes: a request looks at the gate again before it leaves.
    async fn pause(&self, wait: Duration) {
        let mut changes = self.set.gate.changes();
        let closed = async {
            while self.check().is_ok() {
                changes.next().await;
            }
        };
        tokio::time::timeout(wait, closed).await.ok();
    }
}

/// Hands a server's failure to the plugin.
pub fn surface<T>(answer: Result<T, Failure>) -> Result<T, Refusal> {
    Ok(answer.map_err(CallError::from)?)
}
