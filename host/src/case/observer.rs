//! Gives a case's call its time and its random bytes, and notes what does not reach the fake server.

use std::sync::Arc;

use async_trait::async_trait;
use berth_model::call::{Call, Refusal, Reply};
use berth_model::key::Key;
use berth_model::protocol;
use berth_runtime::{Intercepted, Interceptor};
use berth_sandbox::{Host, Run, Trap};
use parking_lot::Mutex;

use super::expect::Event;
use crate::record::Seed;

#[derive(Clone)]
pub struct Observer {
    /// In nanoseconds.
    pub time: u64,
    pub seed: Seed,
    pub seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
pub struct Seen {
    pub events: Vec<Event>,
    pub answer: Option<protocol::Answer>,
    pub trap: Option<Trap>,
    /// Logs, refused calls and the backtrace.
    pub remarks: Vec<String>,
}

struct Observed {
    observer: Observer,
    host: Arc<dyn Host>,
}

#[async_trait]
impl Interceptor for Observer {
    async fn reconcile(&self, call: Intercepted<'_>, host: Arc<dyn Host>) -> Run<String> {
        let host = Arc::new(Observed { observer: self.clone(), host });
        let run = call.runner.reconcile(call.request, host).await;
        let mut seen = self.seen.lock();
        match &run.result {
            Ok(answer) => seen.answer = serde_json::from_str(answer).ok(),
            Err(trap) => {
                let frames = trap.backtrace.iter().flat_map(|frames| frames.lines());
                seen.remarks.extend(frames.map(|frame| format!("backtrace: {}", frame.trim())));
                seen.trap = Some(trap.clone());
            }
        }
        run
    }
}

#[async_trait]
impl Host for Observed {
    async fn call(&self, call: Call) -> Result<Reply, Refusal> {
        let (name, logged) = (call.name(), call.log_line());
        let event = match &call {
            Call::Event { event } => serde_json::from_str::<protocol::Event>(event).ok(),
            _ => None,
        };
        let result = self.host.call(call).await;
        let mut seen = self.observer.seen.lock();
        seen.remarks.extend(logged);
        match &result {
            Err(refusal) => seen.remarks.push(format!("{name} failed: {refusal}")),
            Ok(_) => seen.events.extend(event.map(|event| Event {
                severity: event.severity,
                reason: event.reason,
                message: Some(event.message),
                regarding: event.regarding.map(|it| {
                    format!("{} {}", it.kind, Key::new(&it.namespace.unwrap_or_default(), &it.name))
                }),
            })),
        }
        result
    }

    fn now(&self) -> u64 {
        self.observer.time
    }

    fn seed(&self) -> [u8; 32] {
        self.observer.seed.0
    }
}
