//! A field path finds the same values in a document, however that is spaced.

#![no_main]

use berth_model::path::FieldPath;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, document) = input.split_once('\n').unwrap_or((input, "{}"));
    let Ok(path) = text.parse::<FieldPath>() else { return };
    path.texts(document);
    if let Ok(value) = serde_json::from_str::<Value>(document) {
        assert_eq!(path.values(&format!("{value}")), path.values(&format!("{value:#}")));
    }
});
