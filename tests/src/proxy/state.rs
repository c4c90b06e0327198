//! The faults in force, and the record of requests.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::{Match, Request};

/// What a fault does.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Effect {
    // On a request, in this order.
    Hold,
    Delay(Duration),
    Answer { status: u16, retry_after: Option<u32>, body: Bytes },
    HoldReply,
    LoseReply,
    // On a response's body, also one that is already open.
    DelayEvents(Duration),
    FreezeBody { after: usize },
    // On the sockets.
    Freeze,
    Refuse,
}

/// An order to an open response.
#[derive(Clone)]
pub(super) enum Order {
    Send(Bytes),
    End,
    Cut,
}

pub(super) struct Rule {
    pub(super) chosen: Match,
    pub(super) effect: Effect,
    /// The requests that it has caught.
    pub(super) hits: BTreeSet<usize>,
    pub(super) lifted: bool,
}

/// Requests and rules are known by their index, and never removed.
#[derive(Default)]
pub(super) struct State {
    pub(super) requests: Vec<Request>,
    pub(super) rules: Vec<Rule>,
    /// The requests whose responses are being streamed.
    pub(super) open: BTreeMap<usize, mpsc::UnboundedSender<Order>>,
    /// A connection closes when this differs from its value at the connection's start.
    pub(super) cuts: usize,
    pub(super) listening: bool,
}

#[derive(Default)]
pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    changed: watch::Sender<()>,
}

impl State {
    /// The effects of the sort `wanted` on a request. Each rule counts it once.
    pub(super) fn effects(
        &mut self,
        id: usize,
        wanted: fn(&Effect) -> bool,
    ) -> Vec<(usize, Effect)> {
        let request = &self.requests[id];
        let mut effects = Vec::new();
        for (index, rule) in self.rules.iter_mut().enumerate() {
            if rule.lifted || !wanted(&rule.effect) {
                continue;
            }
            if rule.hits.len() < rule.chosen.times && rule.chosen.matches(request) {
                rule.hits.insert(id);
            }
            if rule.hits.contains(&id) {
                effects.push((index, rule.effect.clone()));
                if matches!(rule.effect, Effect::Answer { .. }) {
                    // Later answers keep their turns for later requests.
                    break;
                }
            }
        }
        effects
    }

    pub(super) fn in_force(&self, effect: &Effect) -> bool {
        self.rules.iter().any(|rule| !rule.lifted && rule.effect == *effect)
    }
}

impl Shared {
    /// Changes the state, and wakes all that wait on it.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.send_replace(());
        result
    }

    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub(super) async fn until(&self, condition: impl Fn(&State) -> bool) {
        let mut changes = self.changes();
        changes.wait_for(|()| condition(&self.state.lock())).await.expect("the sender is in self");
    }
}
