//! One call of a plugin, and the routing of what it asks of the host.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_engine::{Closed, ControllerSet, Job, Orphans, OwnWrites, Read};
use berth_kube::informer::Object;
use berth_model::call::{Call, CallError, Refusal, Reply};
use berth_model::history::Step;
use berth_model::protocol::{Query, Target};
use berth_model::settings::Level;
use berth_model::{json, text};
use berth_sandbox::Host;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::cache::Snapshots;
use super::context::Context;
use super::log::Origin;
use super::overlay::Overlay;

/// Steps kept for `berth why` and for traces.
const MAX_STEPS: usize = 64;

pub struct Invocation {
    pub(super) context: Arc<Context>,
    /// The descriptor's set, or a run-time one.
    pub(super) set: Arc<ControllerSet>,
    /// Absent in a handler.
    pub(super) job: Option<Arc<Job>>,
    pub(super) state: Mutex<State>,
    pub(super) started: Instant,
    /// What API servers have warned of since the last step ended.
    pub(super) warnings: Arc<Mutex<Vec<String>>>,
}

#[derive(Default)]
pub(super) struct State {
    /// The primary object that the plugin was given.
    pub object: Option<Arc<Object>>,
    /// The key's object was deleted, or is not selected.
    pub gone: bool,
    /// What the API server said of it, once asked.
    pub owner_is_current: Option<bool>,
    pub orphans: Orphans,
    pub snapshots: Snapshots,
    pub overlay: Overlay,
    /// The UID and resourceVersion of each object that this call has written, by its address.
    pub written: HashMap<u64, Version>,
    /// In a handler: the writes that the caches must show before it answers.
    pub unseen: OwnWrites,
    /// The addresses of the children that it wrote, tried to write, or asked to keep.
    pub children: HashSet<u64>,
    /// The names of its run-time declarations.
    pub declared: HashSet<String>,
    pub steps: Vec<Step>,
    pub steps_omitted: usize,
    /// Time spent waiting on the write rate, and the start of the wait that is under way.
    pub excused: (Duration, Option<Instant>),
}

impl State {
    /// Whether the key is a singleton's, or has an object that is not being deleted.
    pub fn is_living(&self) -> bool {
        !self.gone && self.object.as_ref().is_none_or(|object| !object.deleting)
    }
}

#[derive(Clone, PartialEq, Hash)]
pub(super) struct Version {
    pub uid: Box<str>,
    /// Empty after a write whose reply does not tell it.
    pub resource_version: Box<str>,
}

impl From<&Object> for Version {
    fn from(object: &Object) -> Self {
        Self { uid: object.uid.clone(), resource_version: object.resource_version.clone() }
    }
}

/// What a host call says of itself for the history.
pub(super) struct Note {
    call: &'static str,
    began: Instant,
    pub subject: String,
    /// Default: from the reply.
    pub outcome: Option<&'static str>,
}

pub(super) fn decode<'a, T: Deserialize<'a>>(what: &str, text: &'a str) -> Result<T, CallError> {
    json::decode(text).map_err(|error| CallError::bad_request(format!("the {what}: {error}")))
}

fn gate(context: &Context, job: Option<&Job>) -> Result<(), Closed> {
    job.map_or_else(|| context.may_serve(), |job| job.set.gate.check(job.export()))
}

impl Invocation {
    pub(super) fn new(context: Arc<Context>, job: Option<Arc<Job>>) -> Arc<Self> {
        let set = job.as_ref().map_or(&context.set, |job| &job.set).clone();
        let (state, warnings) = Default::default();
        Arc::new(Self { context, set, job, state, warnings, started: Instant::now() })
    }

    /// Stops the call if its gate has closed.
    pub(super) fn check(&self) -> Result<(), Refusal> {
        let open = gate(&self.context, self.job.as_deref());
        open.map_err(|closed| Refusal::Abort(format!("the gate closed: {closed}")))
    }

    /// Tells another task whether the gate is open.
    pub(super) fn gate(&self) -> impl Fn() -> bool + use<> {
        let (context, job) = (self.context.clone(), self.job.clone());
        move || gate(&context, job.as_deref()).is_ok()
    }

    pub(super) fn job(&self, for_what: &str) -> Result<&Arc<Job>, CallError> {
        let refusal = || CallError::bad_request(format!("{for_what} is only for reconciles"));
        self.job.as_ref().ok_or_else(refusal)
    }

    pub(super) fn subscribe(&self, read: Read<'_>) {
        if let Some(job) = &self.job {
            job.subscribe(read);
        }
    }

    pub(super) fn origin(&self) -> Origin<'_> {
        let job = self.job.as_deref();
        let controller = job.map(|job| job.controller().declared.name.as_str());
        Origin { controller, key: job.map(|job| job.ticket.key.as_str()) }
    }

    /// Begins a step, if the gate is open.
    pub(super) fn begin(&self, call: &'static str) -> Result<Note, Refusal> {
        self.check()?;
        Ok(Note { call, began: Instant::now(), subject: String::new(), outcome: None })
    }

    /// Ends a step. The gate may have closed while it waited.
    pub(super) fn end(&self, note: Note, result: Result<Reply, Refusal>) -> Result<Reply, Refusal> {
        if let Err(Refusal::Error(error)) = &result {
            self.context.account.usage().denials += u64::from(error.is_denial());
        }
        self.add_step(note, &result);
        self.check().and(result)
    }

    fn add_step(&self, note: Note, result: &Result<Reply, Refusal>) {
        let Note { call, began, .. } = note;
        let warnings = self.log_warnings(&note.subject);
        let mut state = self.state.lock();
        if state.steps.len() >= MAX_STEPS {
            state.steps_omitted += 1;
            return;
        }
        let outcome = match result {
            Ok(Reply::Page { items, .. }) => format!("{} items", items.len()),
            Ok(_) => note.outcome.unwrap_or("ok").to_owned(),
            Err(Refusal::Error(error)) => error.reason.clone(),
            Err(Refusal::Abort(_)) => "aborted".to_owned(),
        };
        state.steps.push(Step {
            call: call.to_owned(),
            subject: self.context.config.shown(&note.subject, 400),
            outcome,
            failed: result.is_err(),
            warnings,
            at_seconds: (began - self.started).as_secs_f64(),
            seconds: began.elapsed().as_secs_f64(),
        });
    }

    /// Gives the step's warnings, and logs those that the plugin has not had before.
    fn log_warnings(&self, subject: &str) -> Vec<String> {
        let (context, mut warnings) = (&self.context, std::mem::take(&mut *self.warnings.lock()));
        for warning in &mut warnings {
            *warning = context.config.shown(warning, text::MAX_MESSAGE);
            if context.account.warned.is_new(warning) {
                let fields = json!({"warning": warning, "object": subject}).to_string();
                context.log.write(Level::Warn, self.origin(), "the API server warns", &fields);
            }
        }
        warnings
    }

    async fn route(&self, call: Call, note: &mut Note) -> Result<Reply, Refusal> {
        if let Call::Http(request) = call {
            return Box::pin(self.http(request, note)).await;
        }
        let query =
            |text| decode::<Query>("query", text).and_then(|it| it.check(&call).map(|()| it));
        let target =
            |text| decode::<Target>("target", text).and_then(|it| it.check(&call).map(|()| it));
        if let Call::CacheGet { .. } | Call::CacheList { .. } | Call::CacheByIndex { .. } = call {
            self.catch_up().await;
        }
        Ok(match &call {
            Call::CacheGet { query: text } => self.cache_get(query(text)?, note)?,
            Call::CacheList { query: text } => self.cache_list(query(text)?, false, note)?,
            Call::CacheByIndex { query: text } => self.cache_list(query(text)?, true, note)?,
            Call::Members => self.members()?,
            Call::Event { event } => self.event(decode("event", event)?, note)?,
            Call::Readiness { object } => {
                Box::pin(self.readiness(&decode("object", object)?)).await?
            }
            // Boxed, so that the common cache read does not carry their state.
            Call::Apply { target: text, object } => {
                Box::pin(self.apply(target(text)?, object, note)).await?
            }
            Call::Patch { target: text, patch } => {
                Box::pin(self.patch(target(text)?, patch, note)).await?
            }
            Call::Create { target: text, object } => {
                Box::pin(self.create(target(text)?, object, note)).await?
            }
            Call::Delete { target: text } => Box::pin(self.delete(target(text)?, note)).await?,
            Call::Get { target: text } => Box::pin(self.live_get(target(text)?, note)).await?,
            Call::List { target: text } => Box::pin(self.live_list(target(text)?, note)).await?,
            Call::Keep { target: text } => self.keep(&target(text)?, note)?,
            Call::Declare { declaration } => Box::pin(self.declare(declaration, note)).await?,
            Call::Http(_) | Call::Log { .. } | Call::Metric { .. } | Call::Config => {
                unreachable!("answered before routing")
            }
        })
    }
}

#[async_trait]
impl Host for Invocation {
    async fn call(&self, call: Call) -> Result<Reply, Refusal> {
        let context = &self.context;
        match call {
            Call::Log { level, message, fields } => {
                context.log.write(
                    level.parse().unwrap_or_default(),
                    self.origin(),
                    &message,
                    &fields,
                );
                Ok(Reply::Nothing)
            }
            Call::Metric { sample } => {
                context.metrics.lock().add(decode("sample", &sample)?)?;
                Ok(Reply::Nothing)
            }
            Call::Config => Ok(Reply::Json(context.config.json().to_owned())),
            call => {
                let mut note = self.begin(call.name())?;
                let result = self.route(call, &mut note).await;
                self.end(note, result)
            }
        }
    }

    fn excused(&self) -> Duration {
        let (past, since) = self.state.lock().excused;
        past + since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn interrupted(&self) -> Option<String> {
        self.check().err().map(|refusal| refusal.to_string())
    }
}
