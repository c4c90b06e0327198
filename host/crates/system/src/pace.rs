//! Rates and backoffs. They take the time as an argument.

use std::time::Duration;

use tokio::time::Instant;

/// A token bucket that starts full.
#[derive(Debug)]
pub struct Bucket {
    per_second: f64,
    burst: f64,
    /// Negative while tokens are promised to those who wait.
    tokens: f64,
    filled: Instant,
}

impl Bucket {
    pub fn new(per_second: f64, burst: f64, now: Instant) -> Self {
        Self { per_second, burst, tokens: burst, filled: now }
    }

    fn fill(&mut self, now: Instant) {
        let earned = now.saturating_duration_since(self.filled).as_secs_f64() * self.per_second;
        self.tokens = self.burst.min(self.tokens + earned);
        self.filled = self.filled.max(now);
    }

    /// Takes a token if there is one.
    pub fn take(&mut self, now: Instant) -> bool {
        self.fill(now);
        let has_one = self.tokens >= 1.0;
        self.tokens -= f64::from(has_one);
        has_one
    }

    /// Takes a token, and says how long to wait before using it.
    pub fn reserve(&mut self, now: Instant) -> Duration {
        self.fill(now);
        self.tokens -= 1.0;
        Duration::from_secs_f64((-self.tokens / self.per_second).clamp(0.0, 1e9))
    }
}

/// `first`, doubled for each failure after the first, up to `longest`.
pub fn backoff(first: Duration, longest: Duration, failures: u32) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(30)).min(longest)
}

/// Between three quarters of `time` and all of it, so that many timers do not fire together.
pub fn jitter(time: Duration) -> Duration {
    time.mul_f64(1.0 - fastrand::f64() / 4.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_gives_its_burst_and_then_its_rate() {
        let start = Instant::now();
        let mut bucket = Bucket::new(10.0, 2.0, start);
        assert_eq!([0; 3].map(|_| bucket.take(start)), [true, true, false]);
        assert_eq!([0; 2].map(|_| bucket.reserve(start).as_millis()), [100, 200]);
        assert!(bucket.take(start + Duration::from_millis(310)));
    }

    #[test]
    fn backoff_doubles_up_to_its_limit() {
        let after = |n| backoff(Duration::from_millis(5), Duration::from_secs(1000), n).as_millis();
        assert_eq!([1, 2, 3, 19, u32::MAX].map(after), [5, 10, 20, 1_000_000, 1_000_000]);
    }
}
