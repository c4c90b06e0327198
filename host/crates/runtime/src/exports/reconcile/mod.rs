//! One key's turn: the finalizer before it, the plugin's call, and the pruning after it.

mod request;
mod subject;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_capabilities::{Capabilities, Reconcilers, Sampler, Scope};
use berth_engine::{Causes, Job, Outcome, Reconciler};
use berth_model::call::Refusal;
use berth_model::history::CallRecord;
use berth_model::json;
use berth_model::protocol::{Answer, Severity, Verdict};
use berth_model::settings::{Level, Settings};
use berth_model::text::MAX_MESSAGE;
use berth_sandbox::Cause;
use serde_json::{Value, json};

use crate::context::{Context, charge};
use crate::router::Router;

const LONGEST_REQUEUE: Duration = Duration::from_secs(366 * 24 * 3600);
/// A key that has failed this often in a row, which takes most of a second, keeps failing.
const LASTING_FAILURES: u32 = 8;
/// A descriptor's controllers with no more workers than this in all cannot fill the run queue. To
/// hold their calls back would only have a thread sleep and wake between them.
const FEW_WORKERS: usize = 4;

/// Calls one version of a plugin for the keys of one set.
struct Caller {
    context: Arc<Context>,
    /// Those of a run-time declaration.
    parameters: Value,
}

/// What became of the guest in one turn.
#[derive(Default)]
struct Ran {
    cpu: Duration,
    has_trapped: bool,
}

impl Context {
    /// For the descriptor's controllers.
    pub fn reconciler(self: &Arc<Self>) -> Arc<dyn Reconciler> {
        Arc::new(Caller { context: self.clone(), parameters: Value::Null })
    }
}

impl Reconcilers for Caller {
    fn with_parameters(&self, parameters: Value) -> Arc<dyn Reconciler> {
        Arc::new(Self { context: self.context.clone(), parameters })
    }
}

#[async_trait]
impl Reconciler for Caller {
    async fn reconcile(self: Arc<Self>, job: Arc<Job>) {
        let is_small = Arc::ptr_eq(&job.set, &self.context.plugin.set)
            && job.set.controllers.len() * job.set.workers() <= FEW_WORKERS;
        let mut start = if is_small { None } else { self.context.starts.acquire().await.ok() };
        let mut call = pin!(self.call(job));
        poll_fn(|context| {
            let _start = start.take();
            call.as_mut().poll(context)
        })
        .await;
    }
}

impl Caller {
    async fn call(self: &Arc<Self>, job: Arc<Job>) {
        let (started, plugin) = (jiff::Timestamp::now(), &self.context.plugin);
        let scope = Scope::of_job(plugin.clone(), job.clone());
        let router = Arc::new(Router(Capabilities::new(scope, Some(self.clone()))));
        let Capabilities { scope, declarations, events, .. } = &router.0;
        let mut ran = Ran::default();
        let (outcome, abort) = match self.turn(&router, &job, &mut ran).await {
            Ok(outcome) => (outcome, None),
            Err(Refusal::Abort(reason)) => (Outcome::Aborted, Some(reason)),
            Err(Refusal::Error(error)) => {
                (Outcome::Error(plugin.config.shown_error(&error.to_string(), MAX_MESSAGE)), None)
            }
        };
        let succeeded = matches!(outcome, Outcome::Done | Outcome::Requeue(_));
        let given_up = matches!(outcome, Outcome::Terminal(_)) && job.ticket.deletion.is_some();
        if succeeded || given_up || (outcome == Outcome::Skipped && !job.exists()) {
            declarations.stop_others();
        }
        // A new object of its name has its turn next, and records its own.
        let has_gone = !job.exists() && !job.controller().declared.mapped;
        if has_gone || (job.ticket.deletion.is_some() && outcome != Outcome::Skipped) {
            Sampler::of(scope).into_iter().for_each(|key| plugin.metrics.lock().forget(key));
        }
        self.context.traps.note(&job, &outcome, ran.has_trapped);
        let Settings { failure_events, dry_run, .. } = *plugin.settings();
        let is_lasting =
            job.ticket.failures + 1 >= LASTING_FAILURES || matches!(outcome, Outcome::Terminal(_));
        if let Outcome::Error(message) | Outcome::Terminal(message) = &outcome
            && is_lasting
            && failure_events
            && !dry_run
        {
            events.about_primary(Severity::Warning, "ReconcileFailed", message);
        }
        let (result, message) = match &outcome {
            Outcome::Skipped => return job.finish(outcome, None),
            Outcome::Done => ("done", None),
            Outcome::Requeue(_) => ("requeue", None),
            Outcome::Error(message) => ("error", Some(message.clone())),
            Outcome::Terminal(message) => ("terminal", Some(message.clone())),
            Outcome::Aborted => ("aborted", abort),
        };
        if let Some(error) = &message {
            let (level, what) = match outcome {
                Outcome::Aborted => (Level::Info, "reconcile aborted"),
                _ => (Level::Warn, "reconcile failed"),
            };
            let fields = json!({"error": error, "result": result}).to_string();
            scope.log(level, what, &fields);
        }
        let steps = scope.take_steps();
        let record = CallRecord {
            controller: job.controller().declared.name.clone(),
            key: job.ticket.key.to_string(),
            started,
            seconds: job.started.elapsed().as_secs_f64(),
            cpu_seconds: ran.cpu.as_secs_f64(),
            causes: job.ticket.causes.names().into_iter().map(Into::into).collect(),
            woken_by: job.ticket.woken_by.as_ref().map(|(kind, key)| format!("{kind} {key}")),
            steps: steps.kept,
            steps_omitted: steps.omitted,
            result: result.to_owned(),
            message,
        };
        self.context
            .observers
            .tracer
            .iter()
            .for_each(|tracer| tracer.export(&job.set.plugin, &record));
        plugin.account.record(record);
        job.finish(outcome, scope.object().cloned());
    }

    async fn turn(
        &self,
        router: &Arc<Router>,
        job: &Job,
        ran: &mut Ran,
    ) -> Result<Outcome, Refusal> {
        let (call, Context { plugin, guest, observers, .. }) = (&router.0, &*self.context);
        if call.scope.is_out_of_scope() {
            return Ok(Outcome::Skipped);
        }
        call.scope.check()?;
        let Some(subject) = subject::find(call, job).await? else { return Ok(Outcome::Skipped) };
        let shown = |text: &str| plugin.config.shown_error(text, MAX_MESSAGE);
        let request = request::encode(job, &subject, &self.parameters);
        let run = guest
            .reconcile(plugin, &request, router.clone(), observers.interceptor.as_deref())
            .await;
        drop(request);
        charge(&call.scope, &run);
        *ran = Ran { cpu: run.cpu, has_trapped: run.result.is_err() };
        let answer: Answer = match run.result.map(|answer| json::decode(&answer)) {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => {
                return Ok(Outcome::Error(shown(&format!("its answer is invalid: {error}"))));
            }
            Err(trap) if trap.cause == Cause::Aborted => return Err(Refusal::Abort(trap.message)),
            Err(trap) => return Ok(Outcome::Error(shown(&trap.to_string()))),
        };
        call.scope.check()?;
        let message = || shown(answer.message.as_deref().unwrap_or("the plugin gave no message"));
        let after = Duration::from_millis(answer.after_ms.unwrap_or(0)).min(LONGEST_REQUEUE);
        let outcome = match answer.result {
            Verdict::Error => {
                answer.after_ms.inspect(|_| job.retry_after(after));
                Outcome::Error(message())
            }
            // No change to an object outside the selectors is seen, so none would end the wait.
            Verdict::Terminal if subject.gone && subject.finalizing => Outcome::Error(message()),
            Verdict::Terminal => Outcome::Terminal(message()),
            Verdict::Requeue => Outcome::Requeue(after),
            Verdict::Done => Outcome::Done,
        };
        let succeeded = matches!(outcome, Outcome::Done | Outcome::Requeue(_));
        // If the name has a new object already, the children are that one's to keep or prune.
        if !(job.controller().declared.owns.is_empty() || (subject.gone && job.exists())) {
            if answer.prune && succeeded {
                Box::pin(call.children.prune(job)).await?;
            }
            // Whatever gives it work also wakes the key for another cause.
            if job.ticket.causes != Causes::RESYNC {
                match Box::pin(call.children.take_back_all(job)).await {
                    // The plugin's own failure says more.
                    Err(Refusal::Error(_)) if !succeeded => {}
                    taken => taken?,
                }
            }
        }
        if let Some((finalizer, object)) =
            job.controller().declared.finalizer.as_ref().zip(subject.object)
            && subject.finalizing
            && outcome == Outcome::Done
            && !job.set.settings.dry_run
        {
            // Once the object has gone, a host that starts would not know.
            Box::pin(call.children.orphan(job)).await?;
            Box::pin(call.finalizers.set(job, object, finalizer, false)).await?;
        }
        Ok(outcome)
    }
}
