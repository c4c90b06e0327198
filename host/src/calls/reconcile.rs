//! One key's turn: the finalizer before it, the plugin's call, and the pruning after it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Value, json};

use super::api::holders;
use super::context::Context;
use super::invocation::Invocation;
use crate::controller::{ControllerSet, Job, Outcome, Reconciler};
use crate::informer::{Object, Spec};
use crate::model::call::Refusal;
use crate::model::history::CallRecord;
use crate::model::protocol::{Answer, Verdict};
use crate::model::settings::Level;
use crate::model::text::MAX_MESSAGE;
use crate::model::{json, pace};
use crate::sandbox::Cause;

const LONGEST_REQUEUE: Duration = Duration::from_secs(366 * 24 * 3600);

/// Calls one version of a plugin for the keys of one set.
pub struct Caller {
    pub context: Arc<Context>,
    /// Those of a run-time declaration.
    pub parameters: Value,
}

/// What the plugin is called about.
#[derive(Default)]
struct Subject {
    object: Option<Arc<Object>>,
    gone: bool,
    finalizing: bool,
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

    async fn strays(self: Arc<Self>, set: Arc<ControllerSet>, position: usize) -> Vec<Object> {
        let controller = &set.controllers[position];
        let (Some(view), Some(finalizer)) =
            (set.primary(controller), &controller.declared.finalizer)
        else {
            return Vec::new();
        };
        let mut strays = Vec::new();
        for informer in view.informers(None).into_iter().filter(|i| i.spec.has_selectors()) {
            let spec = Spec { metadata_only: true, ..informer.spec.unselected() };
            for failures in 1.. {
                match holders(&informer.cluster, &spec, |held| held == finalizer).await {
                    Ok(found) => {
                        strays.extend(found);
                        break;
                    }
                    Err(error) => {
                        tracing::debug!(plugin = set.plugin, %error, "cannot list finalizers")
                    }
                }
                let pause =
                    pace::backoff(Duration::from_secs(1), Duration::from_secs(60), failures);
                tokio::time::sleep(pause).await;
            }
        }
        strays.retain(|object| {
            view.covers(object.key.namespace()) && view.get(&object.key).is_none()
        });
        strays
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
        let Some(subject) = subject(invocation, job).await? else { return Ok(Outcome::Skipped) };
        invocation.state.lock().object.clone_from(&subject.object);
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
            Verdict::Error => return Ok(Outcome::Error(message())),
            // No change to an object outside the selectors is seen, so none would end the wait.
            Verdict::Terminal if subject.gone && subject.finalizing => {
                return Ok(Outcome::Error(message()));
            }
            Verdict::Terminal => return Ok(Outcome::Terminal(message())),
            Verdict::Requeue => Outcome::Requeue(after),
            Verdict::Done => Outcome::Done,
        };
        // If the name has a new object already, the children are that one's to keep or prune.
        if answer.prune && !(subject.gone && job.exists()) {
            Box::pin(invocation.prune(job)).await?;
        }
        if let Some((finalizer, object)) =
            job.controller().declared.finalizer.as_ref().zip(subject.object)
            && subject.finalizing
            && outcome == Outcome::Done
            && !job.set.settings.dry_run
        {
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

/// None if there is nothing to call the plugin for.
async fn subject(invocation: &Invocation, job: &Job) -> Result<Option<Subject>, Refusal> {
    let Some(view) = job.set.primary(job.controller()) else { return Ok(Some(Subject::default())) };
    let finalizer = job.controller().declared.finalizer.as_deref();
    let holds =
        |object: &Object| finalizer.is_some_and(|finalizer| object.has_finalizer(finalizer));
    let Some(informer) = view.informer(None, job.ticket.key.namespace()) else { return Ok(None) };
    // Replies are whole, but a plugin that watches metadata is given metadata.
    let as_watched =
        |object: &Object| Object::parse(object.json().as_bytes(), informer.spec.form());

    if let Some(deletion) = &job.ticket.deletion {
        let mut subject =
            Subject { object: deletion.object.clone(), gone: true, finalizing: false };
        // An orphan's object may be on its way to the store, and one that left the selectors
        // still has its finalizer. Only the server knows.
        let unsure =
            subject.object.is_none() || (finalizer.is_some() && informer.spec.has_selectors());
        if unsure
            && let Some(live) = Box::pin(invocation.look_up_primary(job)).await?
            && subject.object.as_ref().is_none_or(|gone| gone.uid == live.uid)
        {
            if informer.spec.selects(&live) {
                return Ok(None);
            }
            subject.finalizing = holds(&live);
            subject.object = as_watched(&live).ok().map(Arc::new);
        }
        return Ok(Some(subject));
    }

    let Some(mut object) = view.get(&job.ticket.key) else { return Ok(None) };
    let settings = &job.set.settings;
    if let Some(finalizer) = finalizer.filter(|_| !holds(&object)) {
        if object.deleting {
            // It was released, or never held: a call would make again what was cleaned up.
            return Ok(None);
        }
        if !settings.retire && !settings.dry_run {
            let held = Box::pin(invocation.set_finalizer(job, object, finalizer, true)).await?;
            let Some(held) = held.and_then(|held| as_watched(&held).ok()) else { return Ok(None) };
            object = held.into();
        }
    }
    Ok(Some(Subject {
        finalizing: object.deleting && holds(&object),
        object: Some(object),
        gone: false,
    }))
}
