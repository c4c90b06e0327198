//! The warnings that an API server sends with its answers.

use std::collections::HashSet;

use berth_model::text;
use http::HeaderMap;
use http::header::WARNING;
use parking_lot::Mutex;

/// The most that are taken from one answer.
const MAX_WARNINGS: usize = 16;
/// With this many remembered, all are forgotten, and may be logged once more.
const MAX_REMEMBERED: usize = 256;

/// The texts that have been logged.
#[derive(Default)]
pub struct Warned(Mutex<HashSet<String>>);

impl Warned {
    pub fn is_new(&self, warning: &str) -> bool {
        let mut known = self.0.lock();
        if known.len() >= MAX_REMEMBERED && !known.contains(warning) {
            known.clear();
        }
        known.insert(warning.to_owned())
    }
}

/// Each is `299 - "TEXT"`, and a proxy may have joined several with commas.
pub(super) fn in_headers(headers: &HeaderMap) -> Vec<String> {
    let mut warnings = Vec::new();
    for header in headers.get_all(WARNING) {
        let (mut quoted, header) = (None::<String>, String::from_utf8_lossy(header.as_bytes()));
        let mut characters = header.chars();
        while let Some(character) = characters.next() {
            match (character, &mut quoted) {
                ('"', None) => quoted = Some(String::new()),
                ('"', Some(_)) => warnings.extend(quoted.take()),
                ('\\', Some(text)) => text.extend(characters.next()),
                (_, Some(text)) => text.push(character),
                (_, None) => {}
            }
        }
    }
    let warnings = warnings.iter().take(MAX_WARNINGS);
    warnings.map(|warning| text::abridge(warning, text::MAX_MESSAGE).into_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_are_read_from_separate_and_from_joined_headers() {
        let mut headers = HeaderMap::new();
        for header in [r#"299 - "unknown field \"a,b\"", 299 - "c\\""#, r#"299 - "d""#, "odd"] {
            headers.append(WARNING, header.parse().unwrap());
        }
        assert_eq!(in_headers(&headers), [r#"unknown field "a,b""#, r"c\", "d"]);
    }
}
