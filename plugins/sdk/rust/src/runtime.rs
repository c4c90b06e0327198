//! The config, the clock, random bytes and readiness.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Result, ResultExt, decode, host};

thread_local! {
    /// The config that is being described, which need not be the one in force.
    static DESCRIBED: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(crate) fn with_config<T>(config: String, run: impl FnOnce() -> T) -> T {
    DESCRIBED.set(Some(config));
    let answer = run();
    DESCRIBED.set(None);
    answer
}

/// The `config` and `configFrom` of the plugin's settings. The error names the field, and quotes
/// no value.
///
/// Call this in the function given to [`plugin!`](crate::plugin), so that a bad config is refused
/// at loading. With `#[serde(deny_unknown_fields)]` a misspelt field is refused too.
pub fn config<T: DeserializeOwned>() -> Result<T> {
    let config = DESCRIBED.with_borrow(Clone::clone).unwrap_or_else(host::config);
    decode::value("the config", if config == "null" { "{}" } else { &config })
}

/// The time. `SystemTime::now` and `Instant::now` panic in a plugin.
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(host::now())
}

/// A time as Kubernetes writes it: `2030-01-31T23:59:59Z`.
pub fn timestamp(time: SystemTime) -> String {
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let is_leap = |year: u64| {
        year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))
    };
    // The calendar repeats every 400 years, which bounds the loop.
    let (cycles, mut days) = (seconds / 86_400 / 146_097, seconds / 86_400 % 146_097);
    let mut year = 1970 + 400 * cycles;
    while days >= 365 + u64::from(is_leap(year)) {
        days -= 365 + u64::from(is_leap(year));
        year += 1;
    }
    let mut month = 1;
    for length in [31, 28 + u64::from(is_leap(year)), 31, 30, 31, 30, 31, 31, 30, 31, 30] {
        if days < length {
            break;
        }
        days -= length;
        month += 1;
    }
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{year:04}-{month:02}-{:02}T{hour:02}:{minute:02}:{second:02}Z", days + 1)
}

/// Random bytes, fit for keys and tokens.
pub fn random(length: usize) -> Vec<u8> {
    const MOST_IN_A_CALL: usize = 65_536;
    let starts = (0..length).step_by(MOST_IN_A_CALL);
    starts.flat_map(|start| host::random((length - start).min(MOST_IN_A_CALL) as u32)).collect()
}

/// Berth's verdict on an object.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Readiness {
    /// How far the object has come.
    pub status: ReadinessStatus,
    /// Why, for people.
    #[serde(default)]
    pub message: String,
}

/// How far an object has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum ReadinessStatus {
    /// It is ready.
    Current,
    /// It may yet become ready.
    InProgress,
    /// It will not become ready as it stands.
    Failed,
    /// It is being deleted.
    Terminating,
    /// A status that is newer than this SDK.
    #[serde(other)]
    #[doc(hidden)]
    Unknown,
}

impl Readiness {
    /// Whether the object is ready.
    pub fn is_ready(&self) -> bool {
        self.status == ReadinessStatus::Current
    }
}

/// Judges whether an object is ready, as `berth wait` does. Pass the whole object, such as a
/// [`Raw`](crate::Raw) from the cache or from a write, and not a partial view of it.
pub fn readiness(object: &impl Serialize) -> Result<Readiness> {
    let object = serde_json::to_string(object).context("cannot encode the object")?;
    decode::value("the readiness", &host::readiness(&object)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_follow_the_calendar() {
        for (seconds, text) in [
            (0, "1970-01-01T00:00:00Z"),
            (951_868_799, "2000-02-29T23:59:59Z"),
            (1_735_689_599, "2024-12-31T23:59:59Z"),
            (4_107_542_400, "2100-03-01T00:00:00Z"),
            (253_402_300_799, "9999-12-31T23:59:59Z"),
        ] {
            assert_eq!(timestamp(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)), text);
        }
    }

    #[test]
    fn random_gives_as_many_bytes_as_asked() {
        for length in [0, 1, 65_536, 65_537] {
            assert_eq!(random(length).len(), length);
        }
    }
}
