//! The table of results.

use std::time::Duration;

pub fn head() {
    println!("| What | Measured | Target |\n|---|---|---|");
}

pub fn row(what: &str, measured: impl std::fmt::Display, target: &str) {
    println!("| {what} | {measured} | {target} |");
}

pub fn mib(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

pub fn ms(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}

/// The median and the 99th percentile, which of up to 100 samples is the worst.
pub fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let (count, tail) = (times.len(), if times.len() > 100 { "p99" } else { "worst" });
    format!("median {}, {tail} {} of {count}", ms(times[count / 2]), ms(times[count * 99 / 100]))
}

pub fn micros(time: Duration) -> String {
    format!("{} µs", time.as_micros())
}
