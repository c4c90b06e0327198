//! A file reads alike in UTF-16 and once printed as JSON, and a refusal is one printable line.

#![no_main]

use std::path::Path;

use berth_model::yaml::{Format, Source};
use berth_model::{file, text};
use serde_json::Value;

const FORMAT: Format = Format { max_bytes: 1 << 20, max_depth: 64, last_key_wins: false };

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let documents = read(bytes);
    if let Ok(text) = file::decode(Path::new("a"), bytes) {
        let wide = format!("\u{feff}{text}");
        assert_eq!(
            read(&Vec::from_iter(wide.encode_utf16().flat_map(u16::to_be_bytes))),
            documents
        );
    }
    match documents {
        Err(message) => assert_eq!(text::printable(&message), message),
        Ok(mut documents) => {
            // As jq prints them.
            documents.retain(Value::is_object);
            let json = String::from_iter(documents.iter().map(|it| format!("{it:#}\n")));
            // YAML limits a key to 1024 characters, of which an escape takes six.
            if json.lines().all(|line| line.len() < 1024 / 6) {
                assert_eq!(read(json.as_bytes()), Ok(documents), "{json}");
            }
        }
    }
});

fn read(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let documents = Source::new(Path::new("a"), bytes, FORMAT).and_then(|it| it.documents());
    Ok(documents.map_err(|error| error.to_string())?.into_iter().map(|it| it.value).collect())
}
