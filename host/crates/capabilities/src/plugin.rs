//! What all calls of one version of a plugin share.

use std::sync::{Arc, OnceLock};

use berth_engine::ControllerSet;
use berth_model::settings::Settings;
use berth_system::pace::Bucket;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::account::Account;
use crate::config::Config;
use crate::declared::Declared;
use crate::http::Stubs;
use crate::log::Log;
use crate::metrics::Metrics;
use crate::recorder::EventRecorder;

/// One plugin's share of the API server: it has no more requests in flight than this, however
/// many workers it has, and no plugin waits for another's.
const REQUESTS_IN_FLIGHT: usize = 32;
/// The lists among them. An API server gives a list many seats, in a queue that the Lease shares.
const LISTS_IN_FLIGHT: usize = 4;

pub struct Plugin {
    /// The descriptor's controllers.
    pub set: Arc<ControllerSet>,
    pub config: Arc<Config>,
    pub account: Arc<Account>,
    pub log: Log,
    pub metrics: Mutex<Metrics>,
    pub events: EventRecorder,
    pub declared: Declared,
    /// Once it is set, no outbound request leaves the process.
    pub stubs: OnceLock<Arc<dyn Stubs>>,
    pub(crate) write_rate: Option<Mutex<Bucket>>,
    pub(crate) requests: Semaphore,
    pub(crate) lists: Semaphore,
}

impl Plugin {
    pub fn new(set: Arc<ControllerSet>, config: Arc<Config>, account: Arc<Account>) -> Arc<Self> {
        let Settings { limits, log_level, .. } = *set.settings;
        let bucket = |rate: f64| Mutex::new(Bucket::new(rate, rate.max(1.0), Instant::now()));
        Arc::new(Self {
            log: Log::new(&set.plugin, log_level, config.clone(), account.clone()),
            metrics: Mutex::default(),
            events: EventRecorder::default(),
            declared: Declared::default(),
            stubs: OnceLock::new(),
            write_rate: limits.writes_per_second.map(bucket),
            requests: Semaphore::new(REQUESTS_IN_FLIGHT),
            lists: Semaphore::new(LISTS_IN_FLIGHT),
            set,
            config,
            account,
        })
    }

    pub fn name(&self) -> &str {
        &self.set.plugin
    }

    pub fn settings(&self) -> &Settings {
        &self.set.settings
    }
}
