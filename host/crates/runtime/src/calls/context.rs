//! One version of a plugin, as all its calls share it.

use std::sync::{Arc, OnceLock};

use berth_engine::ControllerSet;
use berth_model::history::CallRecord;
use berth_model::settings::Settings;
use berth_model::status::OwnMetric;
use berth_sandbox::{Module, Runner};
use berth_system::pace::Bucket;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::account::Account;
use super::config::Config;
use super::declared::Declared;
use super::events::Events;
use super::log::Log;
use super::metrics::Metrics;
use super::witness::Witness;

/// One plugin's share of the API server: it has no more requests in flight than this, however
/// many workers it has, and no plugin waits for another's.
const REQUESTS_IN_FLIGHT: usize = 32;

/// How many small requests its handler may have in hand. A large one takes several places.
const HANDLER_PLACES: usize = 256;

/// Is told of each reconcile that has ended.
pub trait Tracer: Send + Sync {
    fn export(&self, plugin: &str, call: &CallRecord);
}

pub struct Context {
    pub module: Module,
    pub config: Arc<Config>,
    /// The descriptor's controllers.
    pub set: Arc<ControllerSet>,
    pub account: Arc<Account>,
    pub declared: Declared,
    pub events: Events,
    /// The requests that its handler is answering.
    pub serving: TaskTracker,
    pub places: Arc<Semaphore>,
    /// Set before the first reconcile, if at all.
    pub witness: OnceLock<Arc<dyn Witness>>,
    pub(super) runner: Runner,
    pub(super) log: Log,
    pub(super) metrics: Mutex<Metrics>,
    pub(super) write_rate: Option<Mutex<Bucket>>,
    pub(super) requests: Semaphore,
    pub(super) tracer: Option<Arc<dyn Tracer>>,
}

impl Context {
    pub fn new(
        module: Module,
        config: Arc<Config>,
        set: Arc<ControllerSet>,
        account: Arc<Account>,
        tracer: Option<Arc<dyn Tracer>>,
    ) -> Arc<Self> {
        let Settings { limits, log_level, .. } = *set.settings;
        let bucket = |rate: f64| Mutex::new(Bucket::new(rate, rate.max(1.0), Instant::now()));
        Arc::new(Self {
            runner: module.runner(limits, set.descriptor.reuse),
            log: Log::new(&set.plugin, log_level, config.clone(), account.clone()),
            declared: Declared::default(),
            witness: OnceLock::new(),
            events: Events::default(),
            serving: TaskTracker::new(),
            places: Arc::new(Semaphore::new(HANDLER_PLACES)),
            metrics: Mutex::default(),
            write_rate: limits.writes_per_second.map(bucket),
            requests: Semaphore::new(REQUESTS_IN_FLIGHT),
            module,
            config,
            set,
            account,
            tracer,
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.set.settings
    }

    pub fn metrics(&self) -> Vec<OwnMetric> {
        self.metrics.lock().all()
    }
}
