//! A proxy before the real API server that records requests and makes chosen ones go wrong.

mod body;
mod request;
mod server;
mod state;

use std::sync::Arc;
use std::time::Duration;

pub use request::{Match, Request, Verb};
use serde_json::{Value, json};
use server::Server;
use state::{Effect, Order, Rule, Shared};
use tokio_util::task::AbortOnDropHandle;

use crate::{Access, ReservedPort, eventually, eventually_eq};

const REQUESTS_SHOWN_ON_FAILURE: usize = 40;

/// The fault proxy. It runs on the test's runtime, so a test must not block its thread.
pub struct Proxy {
    shared: Arc<Shared>,
    admin: Access,
    _server: AbortOnDropHandle<()>,
}

/// A fault that is in force until it is lifted. Dropping this does not lift it.
pub struct Fault {
    shared: Arc<Shared>,
    rule: usize,
}

impl Proxy {
    pub(crate) fn start(upstream: &Access, protocols: &[&str]) -> Self {
        let shared = Arc::<Shared>::default();
        let server =
            Server::new(shared.clone(), upstream, protocols).expect("the certificates are valid");
        let port = ReservedPort::new().expect("a loopback port is free");
        let listener = port.listen().expect("the port is reserved");
        shared.state.lock().listening = true;
        let admin = Access {
            server: format!("https://{}", port.address()),
            certificate: server.certificate.clone(),
            ..upstream.clone()
        };
        let task = tokio::spawn(Arc::new(server).run(port, listener));
        Self { shared, admin, _server: AbortOnDropHandle::new(task) }
    }

    /// The administrator, through the proxy.
    pub fn admin(&self) -> &Access {
        &self.admin
    }

    /// Any user, through the proxy.
    pub fn reroute(&self, user: &Access) -> Access {
        let Access { server, certificate, .. } = self.admin.clone();
        Access { server, certificate, ..user.clone() }
    }

    /// Keeps requests from the API server until the fault is lifted.
    pub fn hold(&self, chosen: Match) -> Fault {
        self.add(chosen, Effect::Hold)
    }

    /// Lets requests take effect, and keeps their replies until the fault is lifted.
    pub fn hold_reply(&self, chosen: Match) -> Fault {
        self.add(chosen, Effect::HoldReply)
    }

    /// Forwards requests late.
    pub fn delay(&self, chosen: Match, delay: Duration) -> Fault {
        self.add(chosen, Effect::Delay(delay))
    }

    /// Passes each event on late, in watches that are already open too.
    pub fn delay_events(&self, chosen: Match, delay: Duration) -> Fault {
        self.add(chosen, Effect::DelayEvents(delay))
    }

    /// Answers with a failure Status whose message is `injected by the test`.
    pub fn fail(&self, chosen: Match, code: u16) -> Fault {
        self.answer(chosen, code, failure(code))
    }

    /// Answers 429 with a Retry-After header.
    pub fn throttle(&self, chosen: Match, seconds: u32) -> Fault {
        let mut status = failure(429);
        status["details"] = json!({"retryAfterSeconds": seconds});
        let body = status.to_string().into();
        self.add(chosen, Effect::Answer { status: 429, retry_after: Some(seconds), body })
    }

    /// Answers with any status and body.
    pub fn answer(&self, chosen: Match, status: u16, body: impl ToString) -> Fault {
        let body = body.to_string().into();
        self.add(chosen, Effect::Answer { status, retry_after: None, body })
    }

    /// Lets requests take effect, and breaks them off before the reply.
    pub fn lose_reply(&self, chosen: Match) -> Fault {
        self.add(chosen, Effect::LoseReply)
    }

    /// Stalls responses once `after` bytes of their bodies are sent, open ones too.
    pub fn freeze_body(&self, chosen: Match, after: usize) -> Fault {
        self.add(chosen, Effect::FreezeBody { after })
    }

    /// Stops all reading and writing on every socket, old or new, and closes none.
    pub fn freeze(&self) -> Fault {
        self.add(Match::any(), Effect::Freeze)
    }

    /// Closes every connection, and refuses new ones.
    pub async fn refuse(&self) -> Fault {
        let fault = self.add(Match::any(), Effect::Refuse);
        self.shared.until(|state| !state.listening).await;
        fault
    }

    /// Closes every connection, once.
    pub fn cut_connections(&self) {
        self.shared.change(|state| state.cuts += 1);
    }

    /// Breaks off the chosen open responses, once there is one.
    pub async fn cut(&self, chosen: Match) {
        self.order(&chosen, &[Order::Cut]).await;
    }

    /// Ends the chosen open watches as their timeout would, once there is one.
    pub async fn end_watches(&self, chosen: Match) {
        self.order(&chosen, &[Order::End]).await;
    }

    /// Sends an ERROR event in the chosen open watches and ends them, once there is one.
    pub async fn inject_error(&self, chosen: Match, code: u16) {
        self.order(&chosen, &[line(error_event(code)), Order::End]).await;
    }

    /// Sends any line in the chosen open watches, once there is one.
    pub async fn inject_line(&self, chosen: Match, text: impl ToString) {
        self.order(&chosen, &[line(text)]).await;
    }

    /// The chosen requests so far, oldest first.
    pub fn requests(&self, chosen: Match) -> Vec<Request> {
        self.shared.state.lock().requests.iter().filter(|r| chosen.matches(r)).cloned().collect()
    }

    pub fn count(&self, chosen: Match) -> usize {
        self.shared.state.lock().requests.iter().filter(|r| chosen.matches(r)).count()
    }

    /// Waits until at least `count` of the chosen requests have arrived, and returns them all.
    pub async fn wait_for_requests(&self, chosen: Match, count: usize) -> Vec<Request> {
        eventually(&format!("{count} requests"), async || {
            let seen = self.count(chosen.clone());
            if seen >= count { Ok(self.requests(chosen.clone())) } else { Err(seen) }
        })
        .await
    }

    /// How many watches of a resource are open now.
    pub fn open_watches(&self, resource: &str) -> usize {
        self.open(Match::watch(resource)).len()
    }

    /// Waits until exactly `count` watches of a resource are open.
    pub async fn wait_for_watches(&self, resource: &str, count: usize) {
        let what = format!("the open watches of {resource}");
        eventually_eq(&what, count, async || self.open_watches(resource)).await;
    }

    /// The chosen requests whose responses are being streamed now.
    pub fn open(&self, chosen: Match) -> Vec<Request> {
        let state = self.shared.state.lock();
        let open = state.open.keys().map(|id| &state.requests[*id]);
        open.filter(|request| chosen.matches(request)).cloned().collect()
    }

    fn add(&self, chosen: Match, effect: Effect) -> Fault {
        let rule = self.shared.change(|state| {
            state.rules.push(Rule { chosen, effect, hits: Default::default(), lifted: false });
            state.rules.len() - 1
        });
        Fault { shared: self.shared.clone(), rule }
    }

    async fn order(&self, chosen: &Match, orders: &[Order]) {
        eventually("a chosen response to be open", async || {
            let state = self.shared.state.lock();
            let open = state.open.iter().filter(|(id, _)| chosen.matches(&state.requests[**id]));
            let told = open.take(chosen.times).filter(|(_, response)| {
                orders.iter().all(|order| response.send(order.clone()).is_ok())
            });
            told.count() > 0
        })
        .await;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let requests = &self.shared.state.lock().requests;
            eprintln!("--- the last of {} requests through the proxy", requests.len());
            for request in &requests[requests.len().saturating_sub(REQUESTS_SHOWN_ON_FAILURE)..] {
                eprintln!("{:.1?} ago: {request:?}", request.at.elapsed());
            }
        }
    }
}

impl Fault {
    /// How many requests the fault has caught. Faults on sockets count none.
    pub fn hits(&self) -> usize {
        self.shared.state.lock().rules[self.rule].hits.len()
    }

    /// Waits until the fault has caught at least `count` requests.
    pub async fn wait_for_hits(&self, count: usize) {
        eventually(&format!("the fault to catch {count} requests"), async || {
            let hits = self.hits();
            if hits >= count { Ok(()) } else { Err(hits) }
        })
        .await;
    }

    /// Ends the fault, and releases all that it holds.
    pub async fn lift(&self) {
        self.shared.change(|state| state.rules[self.rule].lifted = true);
        self.shared.until(|state| state.listening || state.in_force(&Effect::Refuse)).await;
    }
}

fn failure(code: u16) -> Value {
    let reason = match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        422 => "Invalid",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "message": "injected by the test",
        "reason": reason,
        "code": code,
    })
}

fn error_event(code: u16) -> Value {
    json!({"type": "ERROR", "object": failure(code)})
}

fn line(text: impl ToString) -> Order {
    Order::Send((text.to_string() + "\n").into())
}
