//! One key's turn: the finalizer before it, the plugin's call, and the pruning after it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_engine::{Causes, ControllerSet, Job, Outcome, Reconciler};
use berth_kube::informer::Spec;
use berth_model::call::Refusal;
use berth_model::history::CallRecord;
use berth_model::json;
use berth_model::key::Key;
use berth_model::protocol::{Answer, Verdict};
use berth_model::settings::Level;
use berth_model::text::MAX_MESSAGE;
use berth_sandbox::Cause;
use berth_system::pace;
use serde::Serialize;
use serde_json::{Value, json};

use super::api::holders;
use super::context::Context;
use super::invocation::Invocation;
use super::subject::Subject;

const LONGEST_REQUEUE: Duration = Duration::from_secs(366 * 24 * 3600);

/// Calls one version of a plugin for the keys of one set.
pub struct Caller {
    pub context: Arc<Context>,
    /// Those of a run-time declaration.
    pub parameters: Value,
}

#[async_trait]
impl Reconciler for Caller {
    async fn reconcile(self: Arc<Self>, job: Arc<Job>) {
        let (started, context) = (jiff::Timestamp::now(), &self.context);
        let invocation = Invocation::new(context.clone(), Some(job.clone()));
        let mut cpu = Duration::ZERO;
        let (outcome, abort) = match self.turn(&invocation, &job, &mut cpu).await {
            Ok(outcome) => (outcome, None),
            Err(Refusal::Abort(reason)) => (Outcome::Aborted, Some(reason)),
            Err(Refusal::Error(error)) => {
                (Outcome::Error(context.config.shown_error(&error.to_string(), MAX_MESSAGE)), None)
            }
        };
        let state = std::mem::take(&mut *invocation.state.lock());
        let succeeded = matches!(outcome, Outcome::Done | Outcome::Requeue(_));
        let given_up = matches!(outcome, Outcome::Terminal(_)) && job.ticket.deletion.is_some();
        if (succeeded || given_up) && Arc::ptr_eq(&job.set, &context.set) {
            context.declared.keep_only(&job, &state.declared);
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
            context.log.write(level, invocation.origin(), what, &fields);
        }
        let record = CallRecord {
            controller: job.controller().declared.name.clone(),
            key: job.ticket.key.to_string(),
            started,
            seconds: job.started.elapsed().as_secs_f64(),
            cpu_seconds: cpu.as_secs_f64(),
            causes: job.ticket.causes.names().into_iter().map(Into::into).collect(),
            woken_by: job.ticket.woken_by.as_ref().map(|(kind, key)| format!("{kind} {key}")),
            steps: state.steps,
            steps_omitted: state.steps_omitted,
            result: result.to_owned(),
            message,
        };
        context.tracer.iter().for_each(|tracer| tracer.export(&job.set.plugin, &record));
        context.account.record(record);
        job.finish(outcome, state.object);
    }

    async fn find_unselected(
        self: Arc<Self>,
        set: Arc<ControllerSet>,
        position: usize,
    ) -> Vec<Key> {
        let controller = &set.controllers[position];
        let (Some(view), Some(finalizer)) =
            (set.primary(controller), &controller.declared.finalizer)
        else {
            return Vec::new();
        };
        let mut unselected = Vec::new();
        for informer in view.informers(None).into_iter().filter(|i| i.spec.has_selectors()) {
            let spec = Spec { metadata_only: true, ..informer.spec.unselected() };
            for failures in 1.. {
                let error = match holders(&informer.cluster, &spec, |it| it == finalizer).await {
                    Ok(found) => {
                        unselected.extend(found.into_iter().map(|object| object.key));
                        break;
                    }
                    Err(error) => error,
                };
                tracing::debug!(plugin = set.plugin, %error, "cannot list finalizers");
                let pause =
                    pace::backoff(Duration::from_secs(1), Duration::from_secs(60), failures);
                tokio::time::sleep(pause.max(error.retry_after.unwrap_or_default())).await;
            }
        }
        unselected.retain(|key| view.could_hold(key) && view.get(key).is_none());
        unselected
    }
}

impl Caller {
    async fn turn(
        &self,
        invocation: &Arc<Invocation>,
        job: &Job,
        cpu: &mut Duration,
    ) -> Result<Outcome, Refusal> {
        invocation.check()?;
        let Some(subject) = invocation.subject(job).await? else { return Ok(Outcome::Skipped) };
        let context = &self.context;
        let shown = |text: &str| context.config.shown_error(text, MAX_MESSAGE);
        let run = context.reconcile(&self.request(job, &subject), invocation.clone()).await;
        context.account.charge(&run);
        *cpu = run.cpu;
        let answer: Answer = match run.result.map(|answer| json::decode(&answer)) {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => {
                return Ok(Outcome::Error(shown(&format!("its answer is invalid: {error}"))));
            }
            Err(trap) if trap.cause == Cause::Aborted => return Err(Refusal::Abort(trap.message)),
            Err(trap) => {
                if let Some(backtrace) = &trap.backtrace {
                    let fields = json!({"backtrace": backtrace}).to_string();
                    context.log.write(Level::Debug, invocation.origin(), "trapped", &fields);
                }
                return Ok(Outcome::Error(shown(&trap.to_string())));
            }
        };
        invocation.check()?;
        let message = || shown(answer.message.as_deref().unwrap_or("the plugin gave no message"));
        let after = Duration::from_millis(answer.after_ms.unwrap_or(0)).min(LONGEST_REQUEUE);
        let outcome = match answer.result {
            Verdict::Error => Outcome::Error(message()),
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
                Box::pin(invocation.prune(job)).await?;
            }
            // Whatever gives it work also wakes the key for another cause.
            if job.ticket.causes != Causes::RESYNC {
                match Box::pin(invocation.take_back_children(job)).await {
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
            Box::pin(invocation.orphan(job)).await?;
            Box::pin(invocation.set_finalizer(job, object, finalizer, false)).await?;
        }
        Ok(outcome)
    }

    fn request(&self, job: &Job, subject: &Subject) -> String {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Head<'a> {
            controller: &'a str,
            key: Name<'a>,
            causes: Vec<&'a str>,
            uid: Option<&'a str>,
            gone: bool,
            finalizing: bool,
            cache_behind: bool,
            failures: u32,
            parameters: &'a Value,
        }
        #[derive(Serialize)]
        struct Name<'a> {
            namespace: &'a str,
            name: &'a str,
        }
        let ticket = &job.ticket;
        let head = Head {
            controller: &job.controller().declared.name,
            key: Name { namespace: ticket.key.namespace(), name: ticket.key.name() },
            causes: ticket.causes.names(),
            uid: subject.object.as_ref().map(|object| &*object.uid),
            gone: subject.gone,
            finalizing: subject.finalizing,
            cache_behind: ticket.cache_behind,
            failures: ticket.failures,
            parameters: &self.parameters,
        };
        // The objects are JSON already, and are joined on without being read.
        let mut request = serde_json::to_string(&head).expect("plain data serialises");
        request.pop();
        for (field, object) in
            [(",\"object\":", &subject.object), (",\"previous\":", &ticket.previous)]
        {
            let json = object.as_ref().map(|object| object.json());
            request.extend([field, json.as_deref().unwrap_or("null")]);
        }
        request + "}"
    }
}
