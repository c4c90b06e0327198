//! How a plugin's requests reach an API server: as whom they are sent, and when.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_engine::Read;
use berth_kube::cluster::{Failure, Request, RequestKind};
use berth_model::call::{CallError, MAX_VALUE_BYTES, Refusal};
use tokio::time::Instant;

use crate::address::Address;
use crate::scope::Scope;

/// Twice what a plugin can be handed, as `managedFields` are still in it. The host's memory for
/// it counts against no plugin's limit.
const MAX_REPLY: usize = 2 * MAX_VALUE_BYTES;
/// How often a request is sent again after a 429.
const RETRIES: usize = 10;

/// The code and the body of a success.
pub type Answer = Result<(u16, Vec<u8>), Failure>;

/// A call's requests for objects pass through one. Discovery and Events are the host's own.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends a request as the plugin, with the gate open, and reads the answer.
    async fn send(&self, address: &Address, request: Request) -> Result<Answer, Refusal>;

    /// Whether a body is wanted as the plugin gave it, without what only a real server needs.
    fn is_verbatim(&self, address: &Address) -> bool;
}

/// The transport to the address's cluster.
pub struct Client {
    pub scope: Arc<Scope>,
}

#[async_trait]
impl Transport for Client {
    async fn send(&self, address: &Address, request: Request) -> Result<Answer, Refusal> {
        for attempt in 0.. {
            let answer = self.send_once(address, request.clone()).await?;
            if answer.as_ref().is_err_and(|failure| failure.code == Some(404)) {
                return Ok(Box::pin(missing_subresource(address)).await.map_or(answer, Err));
            }
            let Err(Failure { code, retry_after: Some(wait), .. }) = answer else {
                return Ok(answer);
            };
            // After a 429 nothing was done. A member must not hold up a call that serves others.
            if code != Some(429)
                || attempt == RETRIES
                || address.cluster.member().is_some()
                || self.scope.started.elapsed() + wait > self.scope.set.settings.limits.timeout / 2
            {
                self.scope.job.iter().for_each(|job| job.not_before(Instant::now() + wait));
                return Ok(answer);
            }
            self.scope.pause(wait).await;
        }
        unreachable!("the last attempt returns")
    }

    /// A test case is shown the bodies.
    fn is_verbatim(&self, address: &Address) -> bool {
        address.cluster.is_in_memory()
    }
}

impl Client {
    async fn send_once(&self, address: &Address, request: Request) -> Result<Answer, Refusal> {
        let settings = &self.scope.set.settings;
        let request = match address.cluster.member() {
            Some(_) => request,
            None => (request.user(settings.service_account.as_ref().map(|account| account.user())))
                .timeout(settings.limits.timeout + Duration::from_secs(1)),
        };
        let _share = self.scope.plugin.requests.acquire().await;
        let openings = address.cluster.openings();
        let turn = address.cluster.turn(request.kind()).await;
        if let (Err(_), Some(job), Some(member)) =
            (&turn, &self.scope.job, address.cluster.member())
        {
            job.subscribe(Read::Turn(member));
            if address.cluster.openings() != openings {
                job.controller().wake(&job.ticket.key);
            }
        }
        self.scope.check()?;
        self.scope.require_namespace(address.key.namespace())?;
        self.scope.usage().api_requests += u64::from(turn.is_ok());
        let (asked, told) = (self.scope.clone(), self.scope.clone());
        let (is_open, warn) = (move || asked.check().is_ok(), move |warning| told.warn(warning));
        let exchange = address.cluster.relay(request, MAX_REPLY, is_open, warn);
        let answer = async { turn?.run(exchange).await };
        Ok(answer.await.map_err(|failure: Failure| {
            if failure.reason == "KindNotServed" {
                address.cluster.forget(&address.kind);
            }
            if address.kind.is_secret() { failure.without_values() } else { failure }
        }))
    }
}

/// The server says of a subresource that a kind lacks what it says of an absent object.
async fn missing_subresource(address: &Address) -> Option<Failure> {
    let Address { cluster, kind, subresource, .. } = address;
    if subresource.is_empty() {
        return None;
    }
    let turn = cluster.turn(RequestKind::ReadOnly).await.ok()?;
    let lacks = turn.run(async { Ok(cluster.lacks_subresource(kind, subresource).await) }).await;
    let remedy = match subresource.as_str() {
        "status" | "scale" => format!("; if it has a CRD, add {subresource} to its `subresources`"),
        _ => String::new(),
    };
    let message = format!("{} has no subresource {subresource}{remedy}", kind.qualified());
    lacks.ok()?.then(|| Failure::not_served(message))
}

/// Hands a server's failure to the plugin.
pub fn surface<T>(answer: Result<T, Failure>) -> Result<T, Refusal> {
    Ok(answer.map_err(CallError::from)?)
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;
    use crate::fixture::Fixture;

    /// Sends a request to a server that keeps answering `code` with Retry-After. Gives the second
    /// at which each attempt arrived.
    async fn attempts(code: u16, retry_after: u16) -> Vec<u64> {
        let fixture = Fixture::start("limits: {timeout: 20s}").await;
        let (call, set) = (fixture.call().await, &fixture.plugin.set);
        fixture.server.react(move |request| {
            let mut response = berth_fake::status(code, "Busy");
            response.headers_mut().insert("retry-after", retry_after.into());
            (request.method == Method::DELETE).then_some(response)
        });
        let (cluster, kind) =
            (set.environment.cluster.clone(), set.views[1].watch.reach.kind.clone());
        let address = Address { cluster, kind, key: "n/x".into(), subresource: String::new() };
        let (client, started) = (Client { scope: call.scope.clone() }, Instant::now());
        let answer = client.send(&address, address.request(Method::DELETE)).await.unwrap();
        assert_eq!(answer.unwrap_err().code, Some(code));
        let sent =
            fixture.server.take_requests().into_iter().filter(|it| it.method == Method::DELETE);
        sent.map(|request| (request.at - started).as_secs()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_429_is_sent_again_when_the_server_says_within_half_the_timeout() {
        assert_eq!(attempts(429, 4).await, [0, 4, 8]);
        assert_eq!(attempts(429, 11).await, [0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_may_have_had_an_effect_is_not_sent_again() {
        assert_eq!(attempts(503, 1).await, [0]);
    }
}
