//! The one reader for YAML and JSON that people type.
//!
//! Scalars resolve as they do for kubectl (`yes` is true, `0644` is octal). Errors name the file,
//! the line and the field, and never repeat a value, which may be a secret.

mod error;
mod outline;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::thread;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::{Budget, DuplicateKeyPolicy, Options, Spanned};

pub use self::error::nearest;
use crate::file::{self, Error};

/// The most keys, scalars, lists and mappings in one file.
pub const MAX_VALUES: usize = 5_000_000;

/// The most values that all the aliases of one file may stand for.
pub const MAX_ALIASED_VALUES: usize = 250_000;

/// How many times the size limit the text of a file may reach once aliases are expanded.
const MAX_EXPANSION: usize = 2;

/// Several times what the parser needs in an unoptimised build.
const STACK_PER_LEVEL: usize = 128 << 10;

/// What differs between kinds of file.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// The size of the largest file.
    pub max_bytes: usize,
    /// How deep lists and mappings may nest.
    pub max_depth: usize,
    /// Whether a repeated key replaces the earlier one, as for kubectl. Otherwise it is an error.
    pub last_key_wins: bool,
}

/// The decoded text of one file.
pub struct Source {
    file: PathBuf,
    text: String,
    format: Format,
}

/// One document of a file.
pub struct Document<T> {
    /// The line on which its content starts.
    pub line: usize,
    pub value: T,
}

impl Source {
    /// Decodes UTF-8 or UTF-16. `file` is only used in errors.
    pub fn new(file: &Path, bytes: &[u8], format: Format) -> Result<Self, Error> {
        if bytes.len() > format.max_bytes {
            return Err(Error::TooLarge { file: file.into(), max_bytes: format.max_bytes });
        }
        let text = separate_json_values(file::decode(file, bytes)?);
        Ok(Self { file: file.into(), text, format })
    }

    /// Parses every document that is not empty.
    pub fn documents<T: DeserializeOwned + Send>(&self) -> Result<Vec<Document<T>>, Error> {
        // The parser recurses with large frames, and overflowing the caller's stack would abort.
        let stack = (1 << 20) + self.format.max_depth * STACK_PER_LEVEL;
        thread::scope(|scope| {
            let parser = thread::Builder::new()
                .stack_size(stack)
                .spawn_scoped(scope, || self.parse())
                .map_err(|source| Error::Read { file: self.file.clone(), source })?;
            parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Parses a file of at most one document, empty ones aside.
    pub fn document<T: DeserializeOwned + Send>(&self) -> Result<Option<Document<T>>, Error> {
        let mut documents = self.documents()?.into_iter();
        let first = documents.next();
        match documents.next() {
            None => Ok(first),
            Some(second) => Err(self.error(
                second.line,
                "",
                "a second document starts here; this file may hold only one",
            )),
        }
    }

    /// Reports a fault found after parsing, in the document that starts on line `document`.
    ///
    /// `field` is a path such as `items[2].metadata.name`. The error has the line of that field,
    /// or of its closest ancestor in the text.
    pub fn error(&self, document: usize, field: &str, message: impl AsRef<str>) -> Error {
        error::invalid(&self.file, self.line_of(document, field), field, message.as_ref())
    }

    /// The line that [`Self::error`] names.
    pub fn line_of(&self, document: usize, field: &str) -> usize {
        outline::line_of(&self.text, document, field)
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<Vec<Document<T>>, Error> {
        let documents: Vec<Spanned<T>> =
            serde_saphyr::from_str_multiple_with_options(&self.text, self.options())
                .map_err(|cause| error::explain(self, &cause))?;
        let located = |document: Spanned<T>| Document {
            line: document.referenced.line() as usize,
            value: document.value,
        };
        Ok(documents.into_iter().map(located).collect())
    }

    fn options(&self) -> Options {
        let max_text = self.format.max_bytes.saturating_mul(MAX_EXPANSION);
        let mut budget = Budget::default();
        budget.max_depth = self.format.max_depth;
        budget.max_nodes = MAX_VALUES;
        budget.max_recorded_anchor_events = MAX_VALUES;
        budget.max_total_scalar_bytes = max_text;
        budget.max_recorded_anchor_bytes = max_text;
        // The limits above and the size of the file already bound these.
        budget.max_events = usize::MAX;
        budget.max_documents = usize::MAX;
        budget.max_aliases = usize::MAX;
        budget.max_anchors = usize::MAX;
        budget.max_merge_keys = usize::MAX;
        budget.enforce_alias_anchor_ratio = false;

        let mut options = Options::default();
        options.budget = Some(budget);
        options.alias_limits.max_total_replayed_events = MAX_ALIASED_VALUES;
        options.legacy_octal_numbers = true;
        // Otherwise `password: !secret` would read as null.
        options.reject_unsupported_tags = true;
        options.emit_comments = false;
        options.with_snippet = false;
        if self.format.last_key_wins {
            options.duplicate_keys = DuplicateKeyPolicy::LastWins;
        }
        options
    }
}

/// Turns a stream of JSON objects, as jq prints it, into YAML documents on the same lines.
fn separate_json_values(text: String) -> String {
    if !text.trim_start().starts_with('{') {
        return text;
    }
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
    let mut separated = String::new();
    let mut copied = 0;
    while let Some(Ok(_)) = values.next() {
        let rest = text[values.byte_offset()..].trim_start();
        let next = text.len() - rest.len();
        for c in text[copied..values.byte_offset()].chars() {
            match c {
                // JSON allows these in a string, and YAML only their escapes.
                '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => {
                    separated.push_str(&format!("\\u{:04x}", u32::from(c)));
                }
                _ => separated.push(c),
            }
        }
        separated.push_str(&text[values.byte_offset()..next]);
        copied = next;
        if !rest.starts_with('{') || !text[..next].ends_with('\n') {
            break;
        }
        separated.push_str("--- ");
    }
    separated + &text[copied..]
}
