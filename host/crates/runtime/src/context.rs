//! One version of a plugin that can be called: its code, and what its calls share.

use std::sync::{Arc, LazyLock};
use std::thread::available_parallelism;

use berth_capabilities::{Plugin, Scope};
use berth_model::history::CallRecord;
use berth_model::settings::Level;
use berth_sandbox::{Cause, Run};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::guest::{Guest, Interceptor};
use crate::traps::Traps;

/// How many small requests its handler may have in hand. A large one takes several places.
const HANDLER_PLACES: usize = 256;

static CORES: LazyLock<usize> = LazyLock::new(|| available_parallelism().map_or(1, usize::from));

/// Is told of each reconcile that has ended.
pub trait Tracer: Send + Sync {
    /// It must not block.
    fn export(&self, plugin: &str, call: &CallRecord);
}

/// Who sees the reconciles of all plugins.
#[derive(Clone, Default)]
pub struct Observers {
    pub tracer: Option<Arc<dyn Tracer>>,
    pub interceptor: Option<Arc<dyn Interceptor>>,
}

pub struct Context {
    pub plugin: Arc<Plugin>,
    /// The requests that its handler and its webhooks are answering.
    pub serving: TaskTracker,
    pub places: Arc<Semaphore>,
    /// A reconcile holds one until it first waits. So a plugin has only a few of them ahead of a
    /// neighbour's, however many controllers and workers it has.
    pub(crate) starts: Semaphore,
    pub(crate) started: Instant,
    pub(crate) traps: Traps,
    pub(crate) guest: Box<dyn Guest>,
    pub(crate) observers: Observers,
}

impl Context {
    pub(crate) fn new(
        plugin: Arc<Plugin>,
        guest: Box<dyn Guest>,
        observers: Observers,
    ) -> Arc<Self> {
        let places = Arc::new(Semaphore::new(HANDLER_PLACES));
        let starts = Semaphore::new(*CORES);
        Arc::new(Self {
            plugin,
            serving: TaskTracker::new(),
            places,
            starts,
            started: Instant::now(),
            traps: Traps::default(),
            guest,
            observers,
        })
    }
}

/// Counts what a call has used, and sees to what follows from a trap.
pub(crate) fn charge<T>(scope: &Scope, run: &Run<T>) {
    let trap = run.result.as_ref().err();
    scope.plugin.account.charge(run.cpu, run.memory, trap.map(|trap| trap.cause.as_str()));
    if trap.is_some() && scope.is_of_single_instance() {
        scope.plugin.set.lose_instance();
    }
    let failure = trap.filter(|trap| trap.cause != Cause::Aborted);
    if let Some(backtrace) = failure.and_then(|trap| trap.backtrace.as_ref()) {
        scope.log(Level::Debug, "trapped", &json!({"backtrace": backtrace}).to_string());
    }
}
