//! Whom and what one call is for. Every capability stands on it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use berth_engine::{ControllerSet, Export, Job, Read};
use berth_kube::informer::Object;
use berth_model::call::{Call, CallError, Refusal, Reply};
use berth_model::history::Step;
use berth_model::kind::Kind;
use berth_model::protocol::Reference;
use berth_model::settings::Level;
use berth_model::status::Usage;
use berth_model::text;
use parking_lot::{MappedMutexGuard, Mutex};
use serde_json::json;
use tokio::time::Instant;

use crate::log::Origin;
use crate::plugin::Plugin;
use crate::steps::{Note, Steps};

pub struct Scope {
    pub plugin: Arc<Plugin>,
    /// The descriptor's set, or a run-time one.
    pub set: Arc<ControllerSet>,
    /// Decides when the gate is open for it.
    export: Export,
    /// Only in a reconcile.
    pub job: Option<Arc<Job>>,
    pub(crate) started: Instant,
    subject: OnceLock<Subject>,
    steps: Mutex<Steps>,
    /// What API servers have warned of since the last step ended.
    warnings: Mutex<Vec<String>>,
}

/// What a reconcile is about.
#[derive(Clone, Default)]
pub struct Subject {
    /// The primary object that the plugin is given.
    pub object: Option<Arc<Object>>,
    /// The key's object was deleted, or is not selected.
    pub gone: bool,
    pub finalizing: bool,
}

impl Subject {
    /// One that has left the selectors is still the key's while it is finalized.
    pub fn live_object(&self) -> Option<&Arc<Object>> {
        self.object.as_ref().filter(|_| !self.gone || self.finalizing)
    }
}

impl Scope {
    pub fn of_job(plugin: Arc<Plugin>, job: Arc<Job>) -> Arc<Self> {
        Self::new(plugin, job.export(), Some(job))
    }

    /// For a call that no key is behind, such as a handler's.
    pub fn of_request(plugin: Arc<Plugin>, export: Export) -> Arc<Self> {
        Self::new(plugin, export, None)
    }

    fn new(plugin: Arc<Plugin>, export: Export, job: Option<Arc<Job>>) -> Arc<Self> {
        let set = job.as_ref().map_or(&plugin.set, |job| &job.set).clone();
        let (subject, steps, warnings) = Default::default();
        Arc::new(Self {
            plugin,
            set,
            export,
            job,
            started: Instant::now(),
            subject,
            steps,
            warnings,
        })
    }

    /// Stops the call if its gate has closed, or its key is no longer the plugin's.
    pub fn check(&self) -> Result<(), Refusal> {
        let open = self.set.gate.check(&self.export);
        open.map_err(|closed| Refusal::Abort(format!("the gate closed: {closed}")))?;
        match self.is_out_of_scope() {
            true => Err(Refusal::Abort("its namespace is no longer among the plugin's".into())),
            false => Ok(()),
        }
    }

    /// Whether the key's namespace has left the plugin's `namespaceSelector`.
    pub fn is_out_of_scope(&self) -> bool {
        let job = self.job.as_ref().filter(|_| self.set.settings.namespace_selector.is_some());
        job.is_some_and(|job| !self.set.confinement.admits(job.ticket.key.namespace()))
    }

    /// Refuses a namespace that is not the plugin's, and wakes the key when it has become so.
    pub(crate) fn require_namespace(&self, namespace: &str) -> Result<(), CallError> {
        let confinement = &self.set.confinement;
        if !confinement.admits(namespace) && self.set.settings.namespace_selector.is_some() {
            self.subscribe(Read::Namespace(namespace));
        }
        let refusal = || {
            CallError::not_granted(format!("{namespace:?} is not among the plugin's namespaces"))
        };
        confinement.admits(namespace).then_some(()).ok_or_else(refusal)
    }

    /// It ends early if the gate closes: a request looks at the gate again before it leaves.
    pub(crate) async fn pause(&self, wait: Duration) {
        let mut changes = self.set.gate.changes();
        let closed = async {
            while self.check().is_ok() {
                changes.next().await;
            }
        };
        tokio::time::timeout(wait, closed).await.ok();
    }

    pub(crate) fn require_job(&self, for_what: &str) -> Result<&Arc<Job>, CallError> {
        let refusal = || CallError::bad_request(format!("{for_what} is only for reconciles"));
        self.job.as_ref().ok_or_else(refusal)
    }

    /// Refuses what may not be done without the lease, by a webhook or by a mapper.
    pub fn require_permitted(&self, call: &Call) -> Result<(), CallError> {
        let reads = matches!(
            call,
            Call::CacheGet { .. }
                | Call::CacheList { .. }
                | Call::CacheByIndex { .. }
                | Call::Members
                | Call::Get { .. }
                | Call::List { .. }
                | Call::Readiness { .. }
                | Call::Http(_)
                // It refuses its own writes.
                | Call::Request(_)
        );
        match self.export {
            Export::Convert => {
                Err(CallError::bad_request(format!("a conversion may not call {}", call.name())))
            }
            Export::Admit { .. } if !reads => {
                Err(CallError::bad_request(format!("a webhook may not call {}", call.name())))
            }
            Export::Map { term: None } if !reads => {
                Err(CallError::bad_request(format!("only the leader may call {}", call.name())))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        matches!(self.export, Export::Admit { .. } | Export::Map { term: None })
    }

    /// Whether the single instance serves it, if the plugin has one.
    pub fn is_of_single_instance(&self) -> bool {
        self.plugin.set.descriptor.single
            && !matches!(self.export, Export::Admit { .. } | Export::Convert)
    }

    /// Whether its gate answers for the watch at `position`.
    pub(crate) fn is_gated(&self, position: usize) -> bool {
        self.set.views[position].watch.is_required()
            && !matches!(&self.export, Export::Admit { reads } if !reads.contains(&position))
    }

    /// Whether its key is woken by what it reads.
    pub(crate) fn has_subscriptions(&self) -> bool {
        self.job.as_ref().is_some_and(|job| !job.controller().declared.mapped)
    }

    /// A confined plugin's role reaches cluster-scoped kinds only if it has been granted.
    pub(crate) fn require_cluster_scope(&self, kind: &Kind) -> Result<(), CallError> {
        let settings = &self.set.settings;
        match settings.is_confined() && settings.allow.rules.is_none() {
            false => Ok(()),
            true => Err(CallError::not_granted(format!(
                "{} is cluster-scoped, which needs allow.rules beside namespaces or namespaceSelector",
                kind.qualified()
            ))),
        }
    }

    pub(crate) fn is_admission(&self) -> bool {
        matches!(self.export, Export::Admit { .. })
    }

    /// A webhook's gate answers only for the watches that it has named. With a role, it may read
    /// others too, and waits for them then.
    pub(crate) fn require_readable(&self, position: usize) -> Result<(), CallError> {
        match &self.export {
            Export::Admit { reads }
                if !reads.contains(&position) && self.set.descriptor.role.is_empty() =>
            {
                let watch = &self.set.views[position].watch.name;
                Err(CallError::not_declared(format!(
                    "add the watch {watch:?} to what the webhook reads"
                )))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn require_members(&self) -> Result<(), CallError> {
        let refusal = || CallError::not_granted("member clusters need `allow: {members: true}`");
        self.set.settings.allow.members.then_some(()).ok_or_else(refusal)
    }

    pub(crate) fn subscribe(&self, read: Read<'_>) {
        if let Some(job) = &self.job {
            job.subscribe(read);
        }
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.set.settings.dry_run
    }

    /// Call it once, before the plugin is called.
    pub fn set_subject(&self, subject: Subject) {
        self.subject.get_or_init(|| subject);
    }

    pub fn object(&self) -> Option<&Arc<Object>> {
        self.subject.get()?.object.as_ref()
    }

    /// The object, unless all that is left of it is its last state.
    pub(crate) fn live_object(&self) -> Option<&Arc<Object>> {
        self.subject.get()?.live_object()
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.subject.get().is_some_and(|subject| subject.gone)
    }

    /// Whether the key is a singleton's, or has an object that is not being deleted.
    pub(crate) fn is_living(&self) -> bool {
        !self.is_gone() && self.object().is_none_or(|object| !object.deleting)
    }

    pub(crate) fn primary_reference(&self) -> Option<Reference> {
        let kind = &self.set.primary(self.job.as_ref()?.controller())?.watch.reach.kind;
        let object = self.object()?;
        Some(Reference {
            api_version: kind.api_version().to_owned(),
            kind: kind.kind().to_owned(),
            namespace: Some(object.key.namespace().to_owned()),
            name: object.key.name().to_owned(),
            uid: Some(object.uid.to_string()),
        })
    }

    pub(crate) fn usage(&self) -> MappedMutexGuard<'_, Usage> {
        self.plugin.account.usage()
    }

    pub(crate) fn origin(&self) -> Origin<'_> {
        let job = self.job.as_deref();
        let controller = job.map(|job| job.controller().declared.name.as_str());
        Origin { controller, key: job.map(|job| job.ticket.key.as_str()) }
    }

    /// In the plugin's log. `fields` is a JSON object, or empty.
    pub fn log(&self, level: Level, message: &str, fields: &str) {
        self.plugin.log.write(level, self.origin(), message, fields);
    }

    /// Begins a step, if the gate is open.
    pub fn begin(&self, call: &'static str) -> Result<Note, Refusal> {
        self.check()?;
        Ok(Note {
            call,
            began: Instant::now(),
            subject: String::new(),
            outcome: None,
            refusal: None,
        })
    }

    /// Ends a step. The gate may have closed while it waited.
    pub fn end(&self, note: Note, result: Result<Reply, Refusal>) -> Result<Reply, Refusal> {
        if let Err(Refusal::Error(error)) = &result {
            self.usage().denials += u64::from(error.is_denial());
        }
        let warnings = self.log_warnings(&note.subject);
        self.steps.lock().add(|| Step {
            call: note.call.to_owned(),
            subject: self.plugin.config.shown(&note.subject, 400),
            outcome: match &result {
                Ok(Reply::Page { items, .. }) => format!("{} items", items.len()),
                Ok(_) => note.refusal.clone().unwrap_or(note.outcome.unwrap_or("ok").to_owned()),
                Err(Refusal::Error(error)) => error.reason.clone(),
                Err(Refusal::Abort(_)) => "aborted".to_owned(),
            },
            failed: result.is_err() || note.refusal.is_some(),
            warnings,
            at_seconds: (note.began - self.started).as_secs_f64(),
            seconds: note.began.elapsed().as_secs_f64(),
        });
        self.check().and(result)
    }

    pub fn take_steps(&self) -> Steps {
        std::mem::take(&mut self.steps.lock())
    }

    /// Adds an API server's warning to the step that is under way.
    pub(crate) fn warn(&self, warning: String) {
        self.warnings.lock().push(warning);
    }

    /// Gives the step's warnings, and logs those that the plugin has not had before.
    fn log_warnings(&self, subject: &str) -> Vec<String> {
        let mut warnings = std::mem::take(&mut *self.warnings.lock());
        for warning in &mut warnings {
            *warning = self.plugin.config.shown(warning, text::MAX_MESSAGE);
            if self.plugin.account.warned.is_new(warning) {
                let fields = json!({"warning": warning, "object": subject}).to_string();
                self.log(Level::Warn, "the API server warns", &fields);
            }
        }
        warnings
    }
}
