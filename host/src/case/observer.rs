//! Gives a case's calls their time and their random bytes, and notes what does not reach the server.

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use berth_capabilities::Plugin;
use berth_engine::ControllerSet;
use berth_model::call::{Call, Message, Refusal, Reply};
use berth_model::key::Key;
use berth_model::protocol;
use berth_model::request::Head;
use berth_runtime::{Callee, Interceptor};
use berth_sandbox::{Host, Run, Runner, Trap};
use parking_lot::Mutex;
use serde_json::Value;

use super::expect::Event;
use super::server::Server;
use crate::record::Seed;

#[derive(Clone)]
pub struct Observer {
    server: Arc<Server>,
    seed: Seed,
    pub seen: Arc<Mutex<Seen>>,
    /// Set in a story, whose declared controllers run.
    pub plugin: Arc<OnceLock<Weak<Plugin>>>,
}

#[derive(Default)]
pub struct Seen {
    /// These three are of the last call.
    pub answer: Option<protocol::Answer>,
    pub trap: Option<Trap>,
    /// The message in the answer of a webhook or of a conversion.
    pub words: Option<String>,
    /// Logs, refused calls and backtraces.
    pub remarks: Vec<String>,
    calls: u64,
}

struct Observed {
    observer: Observer,
    seed: Seed,
    host: Arc<dyn Host>,
}

impl Observer {
    pub fn new(server: Arc<Server>, seed: Seed) -> Self {
        Self { server, seed, seen: Arc::default(), plugin: Arc::default() }
    }

    /// Each call has other random bytes, so that what is made twice comes out differently.
    fn around(&self, host: Arc<dyn Host>) -> Arc<dyn Host> {
        let seed = self.next_seed();
        self.seen.lock().calls += 1;
        Arc::new(Observed { observer: self.clone(), seed, host })
    }

    fn next_seed(&self) -> Seed {
        let (mut seed, calls) = (self.seed, self.seen.lock().calls);
        seed.0.iter_mut().zip(calls.to_le_bytes()).for_each(|(byte, call)| *byte ^= call);
        seed
    }

    fn note_trap<T>(&self, run: &Run<T>) {
        self.note_backtrace(run);
        if let Err(trap) = &run.result {
            self.seen.lock().trap = Some(trap.clone());
        }
    }

    fn note_backtrace<T>(&self, run: &Run<T>) {
        let (Err(trap), seen) = (&run.result, &mut *self.seen.lock()) else { return };
        let frames = trap.backtrace.iter().flat_map(|frames| frames.lines());
        seen.remarks.extend(frames.map(|frame| format!("backtrace: {}", frame.trim())));
    }

    /// `field` is where the answer has its message.
    fn note_review(&self, run: &Run<String>, field: &str) {
        self.note_trap(run);
        let answer = run.result.as_ref().ok().and_then(|it| serde_json::from_str::<Value>(it).ok());
        let words = answer.as_ref().and_then(|it| it[field].as_str());
        self.seen.lock().words = words.filter(|it| !it.is_empty()).map(String::from);
    }
}

/// Waits for the optional watches too. Gives the message of one that fails.
pub async fn synced(set: &ControllerSet) -> Result<(), String> {
    let mut changes = set.gate.changes();
    let mut failure = Ok(());
    for view in set.views.iter() {
        while let Some(informer) = view.unsynced(None) {
            if let Some(message) = informer.status().message {
                failure = if view.watch.optional { failure } else { failure.and(Err(message)) };
                break;
            }
            changes.next().await;
        }
    }
    failure
}

#[async_trait]
impl Interceptor for Observer {
    async fn reconcile(
        &self,
        callee: Callee<'_>,
        request: &str,
        host: Arc<dyn Host>,
    ) -> Run<String> {
        let run = callee.runner.reconcile(request, self.around(host)).await;
        self.note_trap(&run);
        self.seen.lock().answer =
            run.result.as_ref().ok().and_then(|it| serde_json::from_str(it).ok());
        run
    }

    async fn handle(
        &self,
        callee: Callee<'_>,
        request: Message,
        host: Arc<dyn Host>,
    ) -> Run<Message> {
        let run = callee.runner.handle(request, self.around(host)).await;
        self.note_trap(&run);
        run
    }

    async fn admit(&self, callee: Callee<'_>, request: &str, host: Arc<dyn Host>) -> Run<String> {
        let run = callee.runner.admit(request, self.around(host)).await;
        self.note_review(&run, "message");
        run
    }

    async fn convert(&self, callee: Callee<'_>, request: &str, host: Arc<dyn Host>) -> Run<String> {
        let run = callee.runner.convert(request, self.around(host)).await;
        self.note_review(&run, "error");
        run
    }

    async fn map(
        &self,
        runner: &Runner,
        request: &str,
        objects: &[String],
        host: Arc<dyn Host>,
    ) -> Run<String> {
        // The size of a batch is a matter of timing, so these calls are not counted.
        let mut seed = self.next_seed();
        seed.0[31] ^= 1;
        let host = Arc::new(Observed { observer: self.clone(), seed, host });
        let run = runner.map(request, objects, host).await;
        self.note_backtrace(&run);
        run
    }
}

impl Observed {
    /// A story's plugin hears of a declared controller's gate once that has settled.
    async fn declare(&self, call: Call) -> Result<Reply, Refusal> {
        let reply = self.host.call(call.clone()).await?;
        let Some(plugin) = self.observer.plugin.get().and_then(Weak::upgrade) else {
            return Ok(reply);
        };
        for (_, set) in plugin.declared.sets() {
            synced(&set).await.ok();
        }
        self.host.call(call).await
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
        let subject = match &call {
            Call::Request(Message { head, .. }) => serde_json::from_str::<Head>(head).ok(),
            _ => None,
        };
        let result = match call {
            Call::Declare { .. } => self.declare(call).await,
            call => self.host.call(call).await,
        };
        let mut seen = self.observer.seen.lock();
        seen.remarks.extend(logged);
        if let (Some(Head { method, path, .. }), Ok(Reply::Http(answer))) = (subject, &result) {
            let is_refusal = serde_json::from_str(&answer.head)
                .is_ok_and(|it: Value| it["status"].as_u64() >= Some(400));
            let status =
                is_refusal.then(|| serde_json::from_slice::<Value>(&answer.body).ok()).flatten();
            let message = status.as_ref().and_then(|it| it["message"].as_str());
            seen.remarks.extend(message.map(|it| format!("{method} {path} failed: {it}")));
        }
        match &result {
            Err(refusal) => seen.remarks.push(format!("{name} failed: {refusal}")),
            Ok(_) => self.observer.server.state.lock().events.extend(event.map(|event| Event {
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
        self.observer.server.state.lock().time.as_nanosecond() as u64
    }

    fn seed(&self) -> [u8; 32] {
        self.seed.0
    }
}
