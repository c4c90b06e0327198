//! Sizes and durations survive being printed.

#![no_main]

use berth_model::quantity::{display_bytes, display_duration, parse_bytes, parse_duration};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(bytes) = parse_bytes(text) {
        assert_eq!(parse_bytes(&display_bytes(bytes)), Ok(bytes));
    }
    if let Ok(duration) = parse_duration(text) {
        assert_eq!(parse_duration(&display_duration(duration)), Ok(duration));
    }
});
