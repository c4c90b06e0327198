//! A plugin's log lines.

use std::sync::Arc;

use berth_model::settings::Level;
use berth_system::pace::Bucket;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::account::Account;
use crate::config::Config;

/// The target of plugins' lines. Their own `logLevel` filters them, and not the host's.
pub const TARGET: &str = "plugin";

const LINES_PER_SECOND: f64 = 200.0;
const BURST: f64 = 2000.0;
/// For the message, and again for the fields.
const MAX_BYTES: usize = 16 << 10;

pub struct Log {
    plugin: String,
    least: Level,
    config: Arc<Config>,
    account: Arc<Account>,
    /// With the lines dropped since the last one that was written.
    rate: Mutex<(Bucket, u64)>,
}

/// The call that a line comes from.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    pub controller: Option<&'a str>,
    pub key: Option<&'a str>,
}

impl Log {
    pub fn new(plugin: &str, least: Level, config: Arc<Config>, account: Arc<Account>) -> Self {
        let rate = Mutex::new((Bucket::new(LINES_PER_SECOND, BURST, Instant::now()), 0));
        Self { plugin: plugin.to_owned(), least, config, account, rate }
    }

    /// `fields` is a JSON object, or empty.
    pub fn write(&self, level: Level, origin: Origin<'_>, message: &str, fields: &str) {
        if level < self.least {
            return;
        }
        let dropped = {
            let (bucket, dropped) = &mut *self.rate.lock();
            if !bucket.take(Instant::now()) {
                *dropped += 1;
                self.account.usage().dropped_logs += 1;
                return;
            }
            Some(std::mem::take(dropped)).filter(|dropped| *dropped > 0)
        };
        let (plugin, Origin { controller, key }) = (&self.plugin, origin);
        let message = self.config.shown(message, MAX_BYTES);
        let fields = (!matches!(fields, "" | "{}")).then(|| self.config.shown(fields, MAX_BYTES));
        macro_rules! at {
            ($level:ident) => {
                tracing::$level!(target: TARGET, plugin, controller, key, fields, dropped, "{message}")
            };
        }
        match level {
            Level::Trace => at!(trace),
            Level::Debug => at!(debug),
            Level::Info => at!(info),
            Level::Warn => at!(warn),
            Level::Error => at!(error),
        }
    }
}
