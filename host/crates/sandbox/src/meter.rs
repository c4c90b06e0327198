//! Stopwatches for one call.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Adds up stretches of a clock, whose readings it is given.
#[derive(Clone, Copy, Default)]
pub struct Stopwatch {
    total: Duration,
    since: Option<Duration>,
}

impl Stopwatch {
    pub fn start(&mut self, now: Duration) {
        self.since = Some(now);
    }

    pub fn stop(&mut self, now: Duration) {
        *self = Self { total: self.read(now), since: None };
    }

    /// The total, with a stretch in progress.
    pub fn read(&self, now: Duration) -> Duration {
        self.total + self.since.map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }
}

/// The CPU time that the calling thread has had. A stretch of it must not span an `await`.
pub fn thread_cpu() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_time_between_start_and_stop_counts() {
        let at = Duration::from_secs;
        let mut watch = Stopwatch::default();
        watch.start(at(10));
        watch.stop(at(12));
        assert_eq!(watch.read(at(50)), at(2));
        // Another thread's clock may be behind.
        watch.start(at(3));
        assert_eq!(watch.read(at(4)), at(3));
    }
}
