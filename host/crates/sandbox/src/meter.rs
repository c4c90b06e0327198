//! Stopwatches for one call.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// A stretch that is shorter than this counts as CPU time in full. Asking the kernel for a thread's
/// CPU time, around every host call, would take a sixth of a short call.
const BRIEF: Duration = Duration::from_micros(200);
/// How old a reading of it may be at the start of a stretch.
const RECENT: Duration = Duration::from_millis(1);

thread_local! {
    /// This thread's CPU time, and when that was read.
    static READING: Cell<Option<(Duration, Instant)>> = const { Cell::new(None) };
}

/// Adds up stretches of wall time.
#[derive(Clone, Copy, Default)]
pub struct Stopwatch {
    total: Duration,
    since: Option<Instant>,
}

impl Stopwatch {
    pub fn start(&mut self) {
        self.since = Some(Instant::now());
    }

    pub fn stop(&mut self) {
        *self = Self { total: self.read(), since: None };
    }

    /// The total, with a stretch in progress.
    pub fn read(&self) -> Duration {
        self.total + self.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

/// Adds up stretches of a thread's CPU time. None may span an `await`. One in which the thread was
/// kept off its core can count up to [`RECENT`] too much.
#[derive(Clone, Copy, Default)]
pub struct CpuMeter {
    total: Duration,
    /// When the stretch began, and the thread's CPU time a little before.
    since: Option<(Instant, Duration)>,
}

impl CpuMeter {
    pub fn start(&mut self) {
        let now = Instant::now();
        let recent = READING.get().filter(|(_, read)| now - *read < RECENT);
        self.since = Some((now, recent.map_or_else(thread_cpu, |(cpu, _)| cpu)));
    }

    pub fn stop(&mut self) {
        *self = Self { total: self.read(), since: None };
    }

    /// The total, with a stretch in progress.
    pub fn read(&self) -> Duration {
        let stretch = self.since.map(|(began, before)| match began.elapsed() {
            wall if wall < BRIEF => wall,
            wall => wall.min(thread_cpu().saturating_sub(before)),
        });
        self.total + stretch.unwrap_or_default()
    }
}

fn thread_cpu() -> Duration {
    let cpu = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    READING.set(Some((cpu, Instant::now())));
    cpu
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute(time: Duration) {
        let until = thread_cpu() + time;
        while thread_cpu() < until {}
    }

    #[test]
    fn only_what_a_thread_computes_between_start_and_stop_counts() {
        let (mut meter, mut watch) = (CpuMeter::default(), Stopwatch::default());
        let [short, long] = [5, 100].map(Duration::from_millis);
        compute(long);
        meter.start();
        watch.start();
        compute(short);
        std::thread::sleep(long);
        meter.stop();
        watch.stop();
        let (counted, waited) = (meter.read(), watch.read());
        compute(short);
        assert_eq!((meter.read(), watch.read()), (counted, waited));
        assert!((short..long).contains(&counted) && waited > long, "{counted:?} of {waited:?}");
    }
}
