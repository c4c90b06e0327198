//! What a controller remembers of a key between its calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_kube::informer::Object;
use berth_model::key::Key;
use tokio::time::Instant;

use crate::own_writes::{Barrier, OwnWrites};

/// How long a standby keeps a deletion that the leader may have died before handling.
pub const DELETIONS_KEPT: Duration = Duration::from_secs(300);
/// Deletions kept for one key. Past it, the newest replaces the one before.
const MAX_DELETIONS: usize = 8;

/// A key may answer this many changes with a write at once, and then one each interval.
const BURST: u32 = 20;
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Memory {
    /// Not yet handled, the oldest first.
    pub deletions: Vec<Deletion>,
    /// A call in flight is for the first of `deletions`.
    pub handling_deletion: bool,
    pub previous: Option<Arc<Object>>,
    pub failures: u32,
    pub last_error: Option<Arc<str>>,
    /// That error was terminal.
    pub is_terminal: bool,
    /// The kind and key of the last other object that woke it.
    pub woken_by: Option<(Arc<str>, Key)>,
    pub writes: OwnWrites,
    /// Its wait for its own writes ran out.
    pub behind: bool,
    pub applied: Applied,
    pub limiter: RateLimiter,
    /// During a call: a server has asked it not to try again before this.
    pub not_before: Option<Instant>,
    /// During a call: the plugin has chosen the wait before a retry.
    pub backoff: Option<Duration>,
}

/// For each object and subresource, a hash of the last apply and of its reply's UID and version.
pub type Applied = BTreeMap<u64, u64>;

#[derive(Clone)]
pub struct Deletion {
    /// Absent if no event told of it, but only a child or a finalizer that was left.
    pub object: Option<Arc<Object>>,
    pub seen: Instant,
}

impl Memory {
    pub fn is_empty(&self) -> bool {
        self.deletions.is_empty()
            && self.previous.is_none()
            && self.failures == 0
            && self.woken_by.is_none()
            && self.writes.is_empty()
            && self.applied.is_empty()
            && self.limiter.paid_until.is_none()
    }

    /// Whether nothing is lost if a key with no turn to come forgets it.
    pub fn is_spent(&self, now: Instant) -> bool {
        self.failures == 0
            && self.limiter.debt(now).is_zero()
            && self.writes.barriers.iter().all(Barrier::is_passed)
    }

    pub fn add_deletion(&mut self, deletion: Deletion) {
        // A call in flight may have looked already, so it does not stand for this one.
        let mut waiting = self.deletions.iter().skip(self.handling_deletion.into());
        let known = match &deletion.object {
            Some(new) => waiting.flat_map(|d| &d.object).any(|old| old.uid == new.uid),
            None => waiting.next().is_some(),
        };
        if !known {
            self.deletions.truncate(MAX_DELETIONS - 1);
            self.deletions.push(deletion);
        }
    }
}

/// Slows a key that answers change after change with a write, as those in a fight do.
#[derive(Default)]
pub struct RateLimiter {
    /// Each write buys an interval, on credit for up to `BURST` of them.
    paid_until: Option<Instant>,
}

impl RateLimiter {
    /// Counts a write. Says whether it is the one that starts the slowing.
    pub fn count(&mut self, now: Instant) -> bool {
        let before = self.is_slowed(now);
        self.paid_until = Some(self.paid_until.map_or(now, |paid| paid.max(now)) + INTERVAL);
        !before && self.is_slowed(now)
    }

    /// When a change may next wake the key.
    pub fn earliest(&self, now: Instant) -> Instant {
        now + self.debt(now).saturating_sub(INTERVAL * BURST)
    }

    /// It stays true between the calls of a slowed key, and for a moment after the last.
    pub fn is_slowed(&self, now: Instant) -> bool {
        self.debt(now) > INTERVAL * (BURST - 2)
    }

    fn debt(&self, now: Instant) -> Duration {
        self.paid_until.map_or(Duration::ZERO, |paid| paid.saturating_duration_since(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_a_fight_gets_a_burst_and_then_a_call_a_second() {
        let (mut limiter, start) = (RateLimiter::default(), Instant::now());
        let (mut now, mut reports) = (start, 0);
        for _ in 0..51 {
            now = limiter.earliest(now);
            reports += u32::from(limiter.count(now));
        }
        assert_eq!(((now - start).as_secs(), reports), (30, 1));
        assert!(!limiter.is_slowed(now + Duration::from_secs(4)));
    }
}
