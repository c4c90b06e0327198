//! What a guest can reach.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use berth_model::call::{Call, Refusal, Reply};

/// The world outside, for one call of a guest.
///
/// A guest learns nothing but through `call`, `now` and `seed`, so a fresh instance that is given
/// the same answers does the same again.
#[async_trait]
pub trait Host: Send + Sync {
    /// Answers one import. The future is dropped if the guest is stopped meanwhile.
    async fn call(&self, call: Call) -> Result<Reply, Refusal>;

    /// The time so far, a wait in progress included, that does not count towards the timeout.
    fn excused(&self) -> Duration {
        Duration::ZERO
    }

    /// Nanoseconds since 1970 began. Every clock that a guest can read derives from this.
    fn now(&self) -> u64 {
        let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        u64::try_from(since.as_nanos()).unwrap_or(u64::MAX)
    }

    /// The key of the stream that all the guest's random bytes come from. Asked at most once.
    fn seed(&self) -> [u8; 32] {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).expect("the operating system has random bytes");
        seed
    }

    /// A reason to stop the guest. Asked every few milliseconds while it computes.
    fn interrupted(&self) -> Option<String> {
        None
    }
}
