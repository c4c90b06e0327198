//! What the benchmarks share.

pub mod pods;

use std::time::{Duration, Instant};

/// How long it takes until `holds`, which is asked far more often than a test would.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) -> Duration {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < Duration::from_secs(300), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(2).max(started.elapsed() / 100)).await;
    }
    started.elapsed()
}

pub async fn timed<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let started = Instant::now();
    (work.await, started.elapsed())
}

/// A module with a custom section added, so that each `number` is compiled and mapped apart.
pub fn variant(name: &str, number: u64) -> Vec<u8> {
    [&crate::module(name), &[0, 10, 1, b'x'][..], &number.to_le_bytes()].concat()
}
