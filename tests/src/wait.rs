//! Waiting on conditions, with a deadline.

use std::fmt::Debug;
use std::panic::Location;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

/// What a probe may return: `bool`, `Option`, or a `Result` whose error says what was seen instead.
pub trait Outcome {
    type Value;

    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn into_result(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".into())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "None".into())
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.map_err(|seen| format!("{seen:?}"))
    }
}

/// A duration, for short.
pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// How long anything may take: `BERTH_TEST_DEADLINE` seconds, or 90.
pub(crate) fn deadline() -> Duration {
    let given = std::env::var("BERTH_TEST_DEADLINE").ok();
    seconds(given.map_or(90, |text| text.parse().expect("BERTH_TEST_DEADLINE is in seconds")))
}

/// Probes until the outcome is good, and returns its value.
#[track_caller]
pub fn eventually<O: Outcome>(
    what: &str,
    probe: impl AsyncFnMut() -> O,
) -> impl Future<Output = O::Value> {
    eventually_within(deadline(), what, probe)
}

/// Probes until the answer equals `expected`. A failure shows the last answer.
#[track_caller]
pub fn eventually_eq<T: PartialEq<E> + Debug, E: Debug>(
    what: &str,
    expected: E,
    mut probe: impl AsyncFnMut() -> T,
) -> impl Future<Output = ()> {
    let caller = Location::caller();
    async move {
        let what = format!("{what} to be {expected:?}");
        let equal = async || {
            let seen = probe().await;
            if seen == expected { Ok(()) } else { Err(seen) }
        };
        poll(caller, deadline(), &what, equal).await;
    }
}

/// [`eventually`] with a deadline of its own, for what is slow by design.
#[track_caller]
pub fn eventually_within<O: Outcome>(
    limit: Duration,
    what: &str,
    probe: impl AsyncFnMut() -> O,
) -> impl Future<Output = O::Value> {
    poll(Location::caller(), limit, what, probe)
}

/// Probes throughout `period`, and fails at the first outcome that is not good.
#[track_caller]
pub fn consistently<O: Outcome>(
    period: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> O,
) -> impl Future<Output = ()> {
    let caller = Location::caller();
    async move {
        let start = Instant::now();
        loop {
            let elapsed = start.elapsed();
            if let Err(seen) = probe().await.into_result() {
                panic!("{caller}: \"{what}\" did not hold after {elapsed:.1?}; saw {seen}");
            }
            if elapsed >= period {
                return;
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
}

async fn poll<O: Outcome>(
    caller: &Location<'_>,
    limit: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> O,
) -> O::Value {
    let end = Instant::now() + limit;
    let mut pause = Duration::from_millis(5);
    let mut last = String::from("no answer");
    while Instant::now() < end {
        match timeout_at(end, probe()).await.map(Outcome::into_result) {
            Ok(Ok(value)) => return value,
            Ok(Err(seen)) => last = seen,
            Err(_) => break,
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(150));
    }
    panic!("{caller}: waited {limit:?} for {what}; last saw {last}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    #[should_panic(expected = "for the answer; last saw 41")]
    async fn a_missed_deadline_shows_what_was_seen_last() {
        eventually_within(Duration::from_millis(500), "the answer", async || Err::<(), _>(41))
            .await;
    }

    #[tokio::test]
    #[should_panic(expected = "\"few probes\" did not hold")]
    async fn one_bad_outcome_breaks_consistency() {
        let mut probes = 0;
        consistently(seconds(60), "few probes", async || {
            probes += 1;
            probes != 3
        })
        .await;
    }
}
