//! The time by which keys become due.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// By default the runtime's.
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Mutex<Instant>>>);

impl Clock {
    /// One that moves only when it is told to. Its sets have no workers: whoever holds it takes
    /// their jobs, with [`Job::due`](crate::Job::due).
    pub fn manual() -> Self {
        Self(Some(Arc::new(Mutex::new(Instant::now()))))
    }

    pub fn is_manual(&self) -> bool {
        self.0.is_some()
    }

    pub fn advance(&self, by: Duration) {
        self.0.iter().for_each(|now| *now.lock() += by);
    }

    pub(crate) fn now(&self) -> Instant {
        self.0.as_ref().map_or_else(Instant::now, |now| *now.lock())
    }
}

/// Never resolves without a time.
pub(crate) async fn until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time).await,
        None => std::future::pending().await,
    }
}
