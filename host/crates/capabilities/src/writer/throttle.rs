//! Holding a call to its plugin's write rate.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::scope::Scope;

/// The time spent waiting, and the start of the wait that is under way.
#[derive(Default)]
pub struct Throttle(Mutex<(Duration, Option<Instant>)>);

impl Throttle {
    pub async fn wait(&self, scope: &Scope) {
        let Some(rate) = &scope.plugin.write_rate else { return };
        let now = Instant::now();
        let wait = rate.lock().reserve(now);
        self.0.lock().1 = Some(now);
        scope.pause(wait).await;
        let waited = &mut *self.0.lock();
        *waited = (waited.0 + now.elapsed(), None);
    }

    pub fn waited(&self) -> Duration {
        let (past, since) = *self.0.lock();
        past + since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}
