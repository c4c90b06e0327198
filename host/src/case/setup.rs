//! A host that runs one plugin for one case.

use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Clock, ControllerSet, Job, Mode, Reconciler};
use berth_runtime::{Context, Host, Loaded, Options};
use berth_sandbox::Sandbox;
use serde_json::{Value, json};

use super::observer::{Observer, synced};
use super::server::Server;
use super::stubs::Stubs;
use super::{Error, expect};
use crate::record::Seed;

/// No cache goes stale during a case, however long it takes.
const STALE_AFTER: Duration = Duration::from_hours(24);
/// How long the caches may take to show a change.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Setup {
    pub context: Arc<Context>,
    pub server: Arc<Server>,
    pub stubs: Arc<Stubs>,
    pub observer: Observer,
    pub clock: Clock,
    pub sandbox: Sandbox,
}

impl Setup {
    /// Returns when the plugin's caches have synced.
    pub async fn start(
        sandbox: &Sandbox,
        plugin: &str,
        loaded: Loaded,
        server: Arc<Server>,
        stubs: Stubs,
        seed: Seed,
    ) -> Result<Self, Error> {
        let (observer, stubs) = (Observer::new(server.clone(), seed), Arc::new(stubs));
        let mut options = Options { clock: Clock::manual(), ..Options::new(STALE_AFTER) };
        options.observers.interceptor = Some(Arc::new(observer.clone()));
        let clock = options.clock.clone();
        let host = Host::new(server.clone().connect(), sandbox.clone(), options);
        let context =
            host.start(plugin, loaded.into(), Arc::default(), tokio::time::Instant::now());
        context.plugin.stubs.get_or_init(|| stubs.clone());
        context.plugin.set.gate.set_mode(Mode::Running);
        synced(&context.plugin.set).await.map_err(Error::Refused)?;
        Ok(Self { context, server, stubs, observer, clock, sandbox: sandbox.clone() })
    }

    /// The descriptor's set, and those of run-time controllers.
    pub fn runners(&self) -> Vec<(Arc<ControllerSet>, Arc<dyn Reconciler>)> {
        let own = (self.context.plugin.set.clone(), self.context.reconciler());
        [own].into_iter().chain(self.context.plugin.declared.reconcilers()).collect()
    }

    /// Waits until the caches show all that has happened, and have woken their keys.
    pub async fn catch_up(&self) {
        let (server, sets) = (&self.server, self.runners());
        let views = sets.iter().flat_map(|(set, _)| set.views.iter());
        let informers = Vec::from_iter(views.flat_map(|view| view.informers(None)));
        let all = async {
            for informer in informers.iter().filter(|informer| informer.has_synced()) {
                let mut advanced = informer.advanced();
                while server.store.is_ahead_of(informer) {
                    advanced.await;
                    advanced = informer.advanced();
                }
            }
        };
        if tokio::time::timeout(TIMEOUT, all).await.is_err() {
            server.state.lock().faults.push("the plugin's caches do not catch up".into());
        }
    }

    /// Makes the call, and gives its answer as a case states it.
    pub async fn reconcile(
        &self,
        job: Job,
        reconciler: Arc<dyn Reconciler>,
    ) -> Result<Value, Error> {
        let (name, key) = (job.controller().declared.name.clone(), job.ticket.key.clone());
        let primary = job.set.primary(job.controller()).and_then(|view| view.get(&key));
        let primary = job.ticket.deletion.as_ref().and_then(|it| it.object.clone()).or(primary);
        self.server.state.lock().owner = primary.map(|object| object.uid.to_string()).into();
        self.server.state.lock().key = job.controller().declared.mapped.then(|| key.clone());
        let last_call =
            || self.context.plugin.account.calls(&name, key.as_str()).into_iter().next();
        let before = last_call().map(|call| call.started);
        let call = self.sandbox.threads().spawn(reconciler.reconcile(Arc::new(job)));
        call.await.map_err(Error::refused)?;

        let seen = &mut *self.observer.seen.lock();
        let (answer, trap) = (seen.answer.take(), seen.trap.take());
        let after = Duration::from_millis(answer.as_ref().and_then(|it| it.after_ms).unwrap_or(0));
        let own_words =
            answer.is_some_and(|it| it.message.is_some()) || trap.as_ref().is_some_and(|it| it.own);
        let Some(call) = last_call().filter(|call| Some(call.started) != before) else {
            return Ok("skipped".into());
        };
        let garbled = call.steps.iter().find(|step| step.outcome == "Malformed");
        let state = &mut *self.server.state.lock();
        if let Some(step) =
            garbled.filter(|_| state.errors.iter().all(|it| it.reason != "Malformed"))
        {
            state.faults.push(format!("the stand-in for the API server garbled {}", step.call));
        }
        Ok(match call.result.as_str() {
            "aborted" => {
                state.faults.push(format!(
                    "the host stopped the call: {}",
                    call.message.unwrap_or_default()
                ));
                "error".into()
            }
            "requeue" => expect::requeue(after),
            result if own_words && result != "done" => json!({result: call.message}),
            // A stored case must not depend on how this release words a failure.
            result => {
                seen.remarks
                    .extend(call.message.map(|message| format!("the host says: {message}")));
                trap.map_or(json!(result), |trap| json!({"trap": trap.cause.as_str()}))
            }
        })
    }
}

impl Drop for Setup {
    fn drop(&mut self) {
        self.context.plugin.declared.clear();
    }
}
