//! Keeping a member that is down or slow from holding up the calls that also serve the others.
//!
//! A call waits only briefly for a member. After that the member is *silent*: calls are refused at
//! once, and a probe waits for it in their place. If the probe fails too it is *down*, and its
//! informers stop. If it answers it may be merely slow, so it is given one call at a time, with
//! a longer timeout, until it is quick again.
//!
//! Apart from that, each member is *checked* now and then. That holds up nothing, and is only for
//! the status: a member that no plugin uses would otherwise look well whatever became of it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use berth_model::status::{Contact, Reason};
use berth_system::pace;
use berth_system::task::vital;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::Cluster;
use crate::cluster::{Failure, Request, RequestKind};

/// How long a call waits for a member, and for one that is known to be slow.
const TIMEOUT: Duration = Duration::from_secs(2);
const SLOW_TIMEOUT: Duration = Duration::from_secs(10);
/// An answer within this time shows that a member is no longer slow. Others wait for it that long.
const QUICK: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// The first and the longest pause before a probe.
const PROBE_PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(3));
/// The pause after a check that was answered, and after one that failed.
const CHECK_PAUSES: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(2));

pub struct Health {
    state: watch::Sender<State>,
    /// Called when [`Cluster::answering_since`] or [`Cluster::openings`] has another answer.
    announce: Box<dyn Fn() + Send + Sync>,
}

struct State {
    /// Since when no call has been refused, or why calls are refused now.
    answering: Result<Instant, Failure>,
    /// The last probe failed. Then `answering` is its failure.
    down: bool,
    probing: bool,
    /// Calls in a row that went unanswered.
    silences: u32,
    /// By [`RequestKind`]. They are judged apart: a slow webhook holds up only writes.
    flows: [Flow; 2],
    openings: u64,
    /// Of the last check.
    contact: Contact,
}

#[derive(Default)]
struct Flow {
    slow: bool,
    /// When the one call that a slow flow admits began.
    taken: Option<Instant>,
    /// A call was turned away, and must hear when the flow is free.
    owes_notice: bool,
}

/// Leave to make one request for a plugin's call.
pub struct Turn<'a> {
    cluster: &'a Arc<Cluster>,
    flow: usize,
    /// It holds a slow flow.
    alone: bool,
}

impl Health {
    pub fn new(announce: impl Fn() + Send + Sync + 'static) -> Self {
        let state = State {
            answering: Ok(Instant::now()),
            down: false,
            probing: false,
            silences: 0,
            flows: Default::default(),
            openings: 0,
            contact: Contact::Unchecked,
        };
        Self { state: watch::Sender::new(state), announce: Box::new(announce) }
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let (mut result, mut is_news) = (None, false);
        self.state.send_modify(|state| {
            let news = |state: &State| (state.answering.as_ref().ok().copied(), state.openings);
            let before = news(state);
            result = Some(change(state));
            is_news = before != news(state);
        });
        if is_news {
            (self.announce)();
        }
        result.expect("send_modify calls its closure")
    }
}

impl Cluster {
    /// Since when no call to this member has been refused, or why they are refused now. Absent for
    /// the host's own cluster, which is always waited for.
    pub fn answering_since(&self) -> Option<Result<Instant, Failure>> {
        Some(self.health.as_ref()?.state.borrow().answering.clone())
    }

    /// How often a slow flow has become free after turning a call away.
    pub fn openings(&self) -> u64 {
        self.health.as_ref().map_or(0, |health| health.state.borrow().openings)
    }

    /// Fails at once for a silent member, and soon for a slow one that is busy.
    pub async fn turn(self: &Arc<Self>, kind: RequestKind) -> Result<Turn<'_>, Failure> {
        let flow = kind as usize;
        let turn = |alone| Ok(Turn { cluster: self, flow, alone });
        let Some(health) = &self.health else { return turn(false) };
        let mut changes = health.state.subscribe();
        let asked = Instant::now();
        loop {
            let mut verdict = Ok(None);
            // It tells nobody: taking a flow frees no waiter.
            health.state.send_if_modified(|state| {
                let (flow, now) = (&mut state.flows[flow], Instant::now());
                verdict = match (&state.answering, flow.taken) {
                    (Err(failure), _) => Err(failure.clone()),
                    _ if !flow.slow => Ok(Some(false)),
                    (_, None) => {
                        flow.taken = Some(now);
                        Ok(Some(true))
                    }
                    (_, Some(taken)) if now < taken.min(asked) + QUICK => Ok(None),
                    (_, Some(_)) => {
                        flow.owes_notice = true;
                        Err(self.unanswered("it is slow, and is given one request at a time"))
                    }
                };
                false
            });
            if let Some(alone) = verdict? {
                return turn(alone);
            }
            let taken = changes.borrow().flows[flow].taken.unwrap_or(asked);
            timeout_at(taken.min(asked) + QUICK, changes.changed()).await.ok();
        }
    }

    /// Has a member probed until it answers. Anyone who doubts that it is up may ask.
    pub fn probe(self: &Arc<Self>) {
        let start = |state: &mut State| !std::mem::replace(&mut state.probing, true);
        if let Some(health) = self.health.as_ref().filter(|health| health.update(start)) {
            let silences = health.state.borrow().silences;
            self.io().spawn(vital("probe", probe(Arc::downgrade(self), silences)));
        }
    }

    /// Has a member checked for as long as it lives. Call it once.
    pub(crate) fn keep_checking(self: &Arc<Self>) {
        self.io().spawn(vital("check", check(Arc::downgrade(self))));
    }

    /// Whether a member answers, by its calls and its last check.
    pub fn contact(&self) -> Contact {
        let Some(health) = &self.health else { return Contact::Unchecked };
        let state = health.state.borrow();
        state.answering.as_ref().err().map_or_else(|| state.contact.clone(), failed_contact)
    }

    pub fn is_down(&self) -> bool {
        self.health.as_ref().is_some_and(|health| health.state.borrow().down)
    }

    /// Resolves, with the cause, while a member is down.
    pub async fn down(&self) -> Failure {
        self.until(|state| state.answering.clone().err().filter(|_| state.down)).await
    }

    /// Resolves while a member is not down.
    pub async fn up(&self) {
        self.until(|state| (!state.down).then_some(())).await;
    }

    async fn until<T>(&self, found: impl Fn(&State) -> Option<T>) -> T {
        let Some(health) = &self.health else { return std::future::pending().await };
        let mut changes = health.state.subscribe();
        loop {
            if let Some(found) = found(&changes.borrow_and_update()) {
                return found;
            }
            changes.changed().await.expect("the sender is borrowed");
        }
    }

    fn unanswered(&self, cause: &str) -> Failure {
        Failure::unreachable(format!("{}: {cause}", self.address()))
    }
}

impl Turn<'_> {
    /// Runs the request, under a member's deadline, and notes how the member did.
    pub async fn run<T>(
        self,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let Some(health) = &self.cluster.health else { return request.await };
        let (timeout, began) = (if self.alone { SLOW_TIMEOUT } else { TIMEOUT }, Instant::now());
        let answer = tokio::time::timeout(timeout, request).await;
        let late = answer.is_err();
        let answer = answer.unwrap_or_else(|_| {
            Err(self.cluster.unanswered(&format!("no answer within {} s", timeout.as_secs())))
        });
        let silence = answer.as_ref().err().filter(|failure| failure.code.is_none());
        health.update(|state| {
            let flow = &mut state.flows[self.flow];
            let Some(failure) = silence else {
                state.silences = 0;
                flow.slow &= !(self.alone && began.elapsed() < QUICK);
                return;
            };
            flow.slow |= late;
            if state.answering.is_ok() {
                state.silences += 1;
                state.answering = Err(failure.clone());
            }
        });
        if silence.is_some() {
            self.cluster.probe();
        }
        answer
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(health) = self.cluster.health.as_ref().filter(|_| self.alone) {
            health.update(|state| {
                let flow = &mut state.flows[self.flow];
                flow.taken = None;
                // Even if it is still slow: no other call may come to find out when it is not.
                state.openings += u64::from(std::mem::take(&mut flow.owes_notice));
            });
        }
    }
}

fn failed_contact(failure: &Failure) -> Contact {
    Contact::Fails(failure.class(), failure.message.clone())
}

fn version() -> Request {
    Request::get("/version".into()).timeout(PROBE_TIMEOUT)
}

async fn check(cluster: Weak<Cluster>) {
    while let Some(cluster) = cluster.upgrade() {
        let Some(health) = &cluster.health else { return };
        // Any other refusal shows that the server is there, and knows the user.
        let counts = |it: &Failure| it.is_outage() || it.class() == Reason::Unauthorized;
        let (contact, pause) = match cluster.send(&version()).await.err().filter(counts) {
            None => (Contact::Answers, CHECK_PAUSES.0),
            Some(failure) => (failed_contact(&failure), CHECK_PAUSES.1),
        };
        health.update(|state| state.contact = contact);
        drop(cluster);
        sleep(pace::jitter(pause)).await;
    }
}

/// `silences` slows it down where the probe is answered and the calls never are.
async fn probe(cluster: Weak<Cluster>, silences: u32) {
    for failures in silences.. {
        sleep(pace::jitter(pace::backoff(PROBE_PAUSES.0, PROBE_PAUSES.1, failures))).await;
        let Some(cluster) = cluster.upgrade() else { return };
        let Some(health) = &cluster.health else { return };
        let failure = cluster.send(&version()).await.err().filter(Failure::is_outage);
        let was_down = health.update(|state| {
            match &failure {
                Some(failure) => state.answering = Err(failure.clone()),
                None if state.answering.is_err() => state.answering = Ok(Instant::now()),
                None => {}
            }
            state.probing = failure.is_some();
            std::mem::replace(&mut state.down, failure.is_some())
        });
        let member = cluster.member();
        match (failure, was_down) {
            (Some(error), false) => tracing::warn!(member, %error, "member is down"),
            (Some(_), true) => {}
            (None, true) => return tracing::info!(member, "member is back"),
            (None, false) => return,
        }
    }
}
