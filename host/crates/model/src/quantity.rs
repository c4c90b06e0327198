//! Sizes as Kubernetes writes them, and durations as Go does.

use std::time::Duration;

use jiff::fmt::friendly::{Spacing, SpanPrinter};
use kube_core::duration::ParseError;

const SIZE_UNITS: [(&str, u64); 13] = [
    ("Ei", 1 << 60),
    ("E", 1_000_000_000_000_000_000),
    ("Pi", 1 << 50),
    ("P", 1_000_000_000_000_000),
    ("Ti", 1 << 40),
    ("T", 1_000_000_000_000),
    ("Gi", 1 << 30),
    ("G", 1_000_000_000),
    ("Mi", 1 << 20),
    ("M", 1_000_000),
    ("Ki", 1 << 10),
    ("k", 1_000),
    ("", 1),
];

/// Go's longest duration, 292 years. Adding it to an `Instant` cannot overflow.
const MAX_DURATION: Duration = Duration::from_nanos(i64::MAX as u64);

/// Why a size or a duration was refused. The caller shows where it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("expected a size such as 64Mi, 64M or 1.5Gi (units: k, M, G, T, Ki, Mi, Gi, Ti)")]
    Size,
    #[error("the unit m means thousandths of a byte; write M or Mi")]
    MilliBytes,
    #[error("expected a duration such as 500ms, 30s or 1m30s (units: ns, us, ms, s, m, h)")]
    Duration,
    #[error("must not be negative")]
    Negative,
    #[error("the number is too large or has too many digits")]
    Overflow,
}

/// An exact number: `digits` times ten to the power of `exponent`.
struct Decimal {
    digits: u128,
    exponent: i32,
}

/// Parses a Kubernetes quantity as bytes, rounding a fraction up.
pub fn parse_bytes(text: &str) -> Result<u64, Error> {
    let (mut number, suffix) = Decimal::take(unsigned(text)?)?;
    if let Some((_, unit)) = SIZE_UNITS.iter().find(|(name, _)| *name == suffix) {
        return number.times(*unit);
    }
    if suffix == "m" {
        return Err(Error::MilliBytes);
    }
    let exponent = suffix.strip_prefix(['e', 'E']).and_then(|digits| digits.parse::<i32>().ok());
    number.exponent = number.exponent.saturating_add(exponent.ok_or(Error::Size)?);
    number.times(1)
}

/// Parses a duration such as `1m30s` or `1.5h`. Only zero needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    let text = unsigned(text)?;
    // The parser would take "" and "+" for zero.
    if !text.starts_with(is_numeric) {
        return Err(Error::Duration);
    }
    match text.parse::<kube_core::Duration>() {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration.into()),
        Ok(_) | Err(ParseError::Overflow) => Err(Error::Overflow),
        Err(_) => Err(Error::Duration),
    }
}

/// The exact size in the largest unit that divides it: `64Mi`, `64M`, `1500`.
pub fn display_bytes(bytes: u64) -> String {
    match SIZE_UNITS.iter().find(|(_, unit)| bytes >= *unit && bytes.is_multiple_of(*unit)) {
        Some((name, unit)) => format!("{}{name}", bytes / unit),
        None => "0".into(),
    }
}

/// [`display_bytes`] for a measured size, rounded up to a whole Ki, or to a whole Mi from 10Mi on.
pub fn display_measured(bytes: u64) -> String {
    display_bytes(bytes.next_multiple_of(if bytes < 10 << 20 { 1 << 10 } else { 1 << 20 }))
}

/// The exact duration without its zero parts: `10h`, `1m30s`, `1s500ms`.
pub fn display_duration(duration: Duration) -> String {
    SpanPrinter::new().spacing(Spacing::None).unsigned_duration_to_string(&duration)
}

fn unsigned(text: &str) -> Result<&str, Error> {
    let text = text.trim();
    if text.starts_with('-') {
        return Err(Error::Negative);
    }
    Ok(text.strip_prefix('+').unwrap_or(text))
}

fn is_numeric(character: char) -> bool {
    character.is_ascii_digit() || character == '.'
}

impl Decimal {
    /// Splits `text` into its leading number and the rest.
    fn take(text: &str) -> Result<(Self, &str), Error> {
        let (number, rest) = text.split_at(text.find(|c| !is_numeric(c)).unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
            return Err(Error::Size);
        }
        let fraction = fraction.trim_end_matches('0');
        let digits = whole.bytes().chain(fraction.bytes()).try_fold(0_u128, |sum, digit| {
            sum.checked_mul(10)?.checked_add(u128::from(digit - b'0'))
        });
        let places = i32::try_from(fraction.len()).map_err(|_| Error::Overflow)?;
        Ok((Self { digits: digits.ok_or(Error::Overflow)?, exponent: -places }, rest))
    }

    /// The product, rounded up so that a small amount never becomes zero.
    fn times(&self, unit: u64) -> Result<u64, Error> {
        let product = self.digits.checked_mul(unit.into()).ok_or(Error::Overflow)?;
        let scale = 10_u128.saturating_pow(self.exponent.unsigned_abs());
        let scaled =
            if self.exponent < 0 { product.div_ceil(scale) } else { product.saturating_mul(scale) };
        u64::try_from(scaled).map_err(|_| Error::Overflow)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_kubernetes_reads_them() {
        for (text, bytes) in [
            ("0", 0),
            ("1024", 1024),
            ("64M", 64_000_000),
            ("64Mi", 64 << 20),
            ("1.5Gi", 3 << 29),
            (".5k", 500),
            ("+2.Ki", 2048),
            ("1e6", 1_000_000),
            ("1.5E+3", 1500),
            ("1E", 1_000_000_000_000_000_000),
            ("0.1Ki", 103),
            ("1e-999", 1),
            ("0e999", 0),
            ("18446744073709551615", u64::MAX),
        ] {
            assert_eq!(parse_bytes(text), Ok(bytes), "{text}");
        }
    }

    #[test]
    fn a_bad_size_says_what_is_wrong() {
        for text in ["", ".", "Mi", "64MB", "64mi", "64K", "64 Mi", "1.2.3", "1,5Gi", "1e", "1e1k"]
        {
            assert_eq!(parse_bytes(text), Err(Error::Size), "{text}");
        }
        assert_eq!(parse_bytes("64m"), Err(Error::MilliBytes));
        assert_eq!(parse_bytes("-1"), Err(Error::Negative));
        for text in ["16Ei", "1e20", "1e2147483647", &"9".repeat(50)] {
            assert_eq!(parse_bytes(text), Err(Error::Overflow), "{text}");
        }
    }

    #[test]
    fn durations_read_as_go_reads_them() {
        for (text, micros) in [
            ("0", 0),
            ("0s", 0),
            ("1m30s", 90_000_000),
            ("500ms", 500_000),
            ("1.5h", 5_400_000_000),
            (".25s", 250_000),
            ("3µs2us", 5),
            ("3μs", 3),
            (" +2.s ", 2_000_000),
            ("30s1.5m", 120_000_000),
            ("1.1s", 1_100_000),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_micros(micros)), "{text}");
        }
    }

    #[test]
    fn a_bad_duration_says_what_is_wrong() {
        for text in [
            "", "+", "++", "+-1s", "1e3s", "infs", "1m-1s", "30", "1m30", "s", "1d", "1 m",
            "1.2.3s", "1S",
        ] {
            assert_eq!(parse_duration(text), Err(Error::Duration), "{text}");
        }
        assert_eq!(parse_duration("-1s"), Err(Error::Negative));
        assert_eq!(parse_duration("2000000h2000000h"), Err(Error::Overflow));
    }

    #[test]
    fn display_is_short() {
        assert_eq!(
            [0, 1500, 64 << 20, 64_000_000].map(display_bytes),
            ["0", "1500", "64Mi", "64M"]
        );
        let shown = [0, 1500, 90_000, 36_000_000].map(Duration::from_millis).map(display_duration);
        assert_eq!(shown, ["0s", "1s500ms", "1m30s", "10h"]);
    }

    #[test]
    fn what_is_displayed_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let number = (random.u64(..) >> random.u32(..64)) << random.u32(..64);
            assert_eq!(parse_bytes(&display_bytes(number)), Ok(number));
            let duration = Duration::from_nanos(number / 2);
            assert_eq!(parse_duration(&display_duration(duration)), Ok(duration));
        }
    }
}
