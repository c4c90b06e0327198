//! Tasks that the host cannot do without.
//!
//! If one panics, what it guarded is in an unknown state, so the host exits and starts afresh.
//! A panic in a single call or request fails only that.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::LazyLock;

use futures_util::FutureExt;
use tokio::sync::SetOnce;

/// The name of the first that panicked.
static CRASHED: SetOnce<&str> = SetOnce::const_new();

/// For Berth's own tests: tasks of this name panic as they start.
static DOOMED: LazyLock<Option<String>> =
    LazyLock::new(|| std::env::var("BERTH_TEST_PANIC_IN").ok());

/// Runs `task`, and lets [`crashed`] know if it panics.
pub fn vital<T>(name: &'static str, task: impl Future<Output = T>) -> impl Future<Output = T> {
    // Boxed, as an async block would hold it twice.
    let task = Box::pin(task);
    let task = async move {
        assert!(DOOMED.as_deref() != Some(name), "BERTH_TEST_PANIC_IN names this task");
        task.await
    };
    AssertUnwindSafe(task).catch_unwind().map(move |ended| {
        ended.unwrap_or_else(|panic| {
            CRASHED.set(name).ok();
            resume_unwind(panic)
        })
    })
}

/// Resolves, with its name, once a vital task has panicked.
pub async fn crashed() -> &'static str {
    CRASHED.wait().await
}
