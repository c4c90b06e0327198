//! What a plugin has done. It outlives the plugin's versions.

use std::collections::VecDeque;
use std::time::Duration;

use berth_engine::hash;
use berth_kube::cluster::Warned;
use berth_model::history::CallRecord;
use berth_model::status::{PluginStatus, RecentError, Reconciles, Usage};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

const CALLS_KEPT: usize = 256;
const CALLS_KEPT_OF_A_KEY: usize = 5;
const ERRORS_KEPT: usize = 10;

#[derive(Default)]
pub struct Account {
    totals: Mutex<Totals>,
    /// About its requests.
    pub warned: Warned,
}

#[derive(Default)]
struct Totals {
    usage: Usage,
    reconciles: Reconciles,
    /// The newest first, as `calls`.
    errors: VecDeque<RecentError>,
    calls: VecDeque<CallRecord>,
    /// For each of `calls`, a hash of its controller and key, which is quick to search.
    subjects: VecDeque<u64>,
}

impl Account {
    pub fn usage(&self) -> MappedMutexGuard<'_, Usage> {
        MutexGuard::map(self.totals.lock(), |totals| &mut totals.usage)
    }

    /// Counts what one call of the guest has used, and the cause of its trap.
    pub fn charge(&self, cpu: Duration, memory: u64, trap: Option<&str>) {
        let mut usage = self.usage();
        usage.cpu_seconds += cpu.as_secs_f64();
        usage.peak_memory_bytes = usage.peak_memory_bytes.max(memory);
        if let Some(cause) = trap {
            *usage.traps.entry(cause.to_owned()).or_default() += 1;
        }
    }

    pub fn record(&self, call: CallRecord) {
        let failed = |call: &CallRecord| matches!(call.result.as_str(), "error" | "terminal");
        if failed(&call) {
            self.record_error(
                &call.controller,
                &call.key,
                call.message.clone().unwrap_or_default(),
            );
        }
        let mut totals = self.totals.lock();
        totals.reconciles.error += u64::from(failed(&call));
        totals.reconciles.success += u64::from(!failed(&call) && call.result != "aborted");

        let subject = hash((&call.controller, &call.key));
        let mut same = totals.subjects.iter().enumerate().filter(|(_, old)| **old == subject);
        let evicted = same.nth(CALLS_KEPT_OF_A_KEY - 1).map(|(at, _)| at).or_else(|| {
            // A flood of successes leaves the failures, unless they take up half the room.
            let older_half = totals.calls.range(totals.calls.len() / 2..);
            let success = older_half.rev().position(|old| !failed(old)).unwrap_or(0);
            (totals.calls.len() >= CALLS_KEPT).then(|| totals.calls.len() - 1 - success)
        });
        evicted.map(|at| (totals.calls.remove(at), totals.subjects.remove(at)));
        totals.subjects.push_front(subject);
        totals.calls.push_front(call);
    }

    pub fn record_error(&self, controller: &str, key: &str, message: String) {
        let errors = &mut self.totals.lock().errors;
        errors.retain(|old| old.key != key || old.controller != controller);
        let (controller, key) = (controller.to_owned(), key.to_owned());
        errors.push_front(RecentError { time: jiff::Timestamp::now(), controller, key, message });
        errors.truncate(ERRORS_KEPT);
    }

    /// The remembered calls of one key, the newest first.
    pub fn calls(&self, controller: &str, key: &str) -> Vec<CallRecord> {
        let calls = &self.totals.lock().calls;
        calls
            .iter()
            .filter(|call| call.controller == controller && call.key == key)
            .cloned()
            .collect()
    }

    /// A status with only the account's part filled in.
    pub fn status(&self) -> PluginStatus {
        let totals = self.totals.lock();
        PluginStatus {
            reconciles: totals.reconciles,
            last_error: totals.errors.front().map(|error| error.message.clone()),
            recent_errors: totals.errors.iter().cloned().collect(),
            usage: totals.usage.clone(),
            ..Default::default()
        }
    }
}
