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
    /// One for each of `calls`. They are quick to search.
    subjects: VecDeque<Subject>,
}

struct Subject {
    /// Of the call's controller and key.
    hash: u64,
    /// The call failed, and no later one of its key has come to an end.
    is_failing: bool,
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
        let (mut count, mut evicted) = (0, None);
        for (at, old) in totals.subjects.iter_mut().enumerate().filter(|(_, it)| it.hash == subject)
        {
            old.is_failing &= call.result == "aborted";
            count += 1;
            evicted = (count == CALLS_KEPT_OF_A_KEY).then_some(at);
        }
        if evicted.is_none() && totals.calls.len() >= CALLS_KEPT {
            // What a key fails with now outlasts all else, and other failures outlast successes,
            // unless they take up half the room.
            let older_half = (CALLS_KEPT / 2..CALLS_KEPT).rev();
            let success = older_half.clone().find(|at| !failed(&totals.calls[*at]));
            let past = || older_half.clone().find(|at| !totals.subjects[*at].is_failing);
            evicted = success.or_else(past).or(Some(CALLS_KEPT - 1));
        }
        evicted.map(|at| (totals.calls.remove(at), totals.subjects.remove(at)));
        totals.subjects.push_front(Subject { hash: subject, is_failing: failed(&call) });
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

#[cfg(test)]
mod tests {
    use super::*;

    fn call(key: &str, result: &str) -> CallRecord {
        CallRecord {
            controller: "main".into(),
            key: key.into(),
            started: jiff::Timestamp::UNIX_EPOCH,
            seconds: 0.0,
            cpu_seconds: 0.0,
            causes: Vec::new(),
            woken_by: None,
            steps: Vec::new(),
            steps_omitted: 0,
            result: result.into(),
            message: None,
        }
    }

    #[test]
    fn the_call_of_a_key_that_still_fails_outlasts_those_of_keys_that_were_mended() {
        let account = Account::default();
        account.record(call("stuck", "terminal"));
        for key in (0..CALLS_KEPT).map(|n| n.to_string()) {
            (0..8).for_each(|_| account.record(call(&key, "error")));
            account.record(call(&key, "done"));
            assert_eq!(account.calls("main", &key).len(), CALLS_KEPT_OF_A_KEY);
        }
        assert_eq!(account.calls("main", "stuck").len(), 1);
        assert_eq!(account.totals.lock().calls.len(), CALLS_KEPT);
    }
}
