//! What a plugin has done. It outlives the plugin's versions.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use berth_kube::cluster::Warned;
use berth_model::history::CallRecord;
use berth_model::status::{PluginStatus, RecentError, Reconciles, Usage};
use berth_sandbox::Run;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

const CALLS_KEPT: usize = 256;
const CALLS_KEPT_OF_A_KEY: usize = 5;
const ERRORS_KEPT: usize = 10;

#[derive(Default)]
pub struct Account {
    books: Mutex<Books>,
    /// About its requests.
    pub warned: Warned,
}

#[derive(Default)]
struct Books {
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
        MutexGuard::map(self.books.lock(), |books| &mut books.usage)
    }

    pub fn charge<T>(&self, run: &Run<T>) {
        let mut usage = self.usage();
        usage.cpu_seconds += run.cpu.as_secs_f64();
        usage.peak_memory_bytes = usage.peak_memory_bytes.max(run.memory);
        if let Err(trap) = &run.result {
            *usage.traps.entry(trap.cause.as_str().to_owned()).or_default() += 1;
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
        let mut books = self.books.lock();
        books.reconciles.error += u64::from(failed(&call));
        books.reconciles.success += u64::from(!failed(&call) && call.result != "aborted");

        let mut hasher = DefaultHasher::new();
        (&call.controller, &call.key).hash(&mut hasher);
        let subject = hasher.finish();
        let mut same = books.subjects.iter().enumerate().filter(|(_, old)| **old == subject);
        let evicted = same.nth(CALLS_KEPT_OF_A_KEY - 1).map(|(at, _)| at).or_else(|| {
            // A flood of successes leaves the failures, unless they take up half the room.
            let older_half = books.calls.range(books.calls.len() / 2..);
            let success = older_half.rev().position(|old| !failed(old)).unwrap_or(0);
            (books.calls.len() >= CALLS_KEPT).then(|| books.calls.len() - 1 - success)
        });
        evicted.map(|at| (books.calls.remove(at), books.subjects.remove(at)));
        books.subjects.push_front(subject);
        books.calls.push_front(call);
    }

    pub fn record_error(&self, controller: &str, key: &str, message: String) {
        let errors = &mut self.books.lock().errors;
        errors.retain(|old| old.key != key || old.controller != controller);
        let (controller, key) = (controller.to_owned(), key.to_owned());
        errors.push_front(RecentError { time: jiff::Timestamp::now(), controller, key, message });
        errors.truncate(ERRORS_KEPT);
    }

    /// The remembered calls of one key, the newest first.
    pub fn calls(&self, controller: &str, key: &str) -> Vec<CallRecord> {
        let calls = &self.books.lock().calls;
        calls
            .iter()
            .filter(|call| call.controller == controller && call.key == key)
            .cloned()
            .collect()
    }

    /// A status with only the account's part filled in.
    pub fn status(&self) -> PluginStatus {
        let books = self.books.lock();
        PluginStatus {
            reconciles: books.reconciles,
            last_error: books.errors.front().map(|error| error.message.clone()),
            recent_errors: books.errors.iter().cloned().collect(),
            usage: books.usage.clone(),
            ..Default::default()
        }
    }
}
