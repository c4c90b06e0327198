//! What went wrong in a file, in words that hold none of its values.

use std::path::Path;

use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    Error as Cause, ExternalMessageSource, Location, MessageFormatter, UserMessageFormatter,
};

use super::{Format, MAX_ALIASED_VALUES, MAX_EXPANSION, MAX_VALUES, Source, outline};
use crate::file::Error;
use crate::quantity::display_bytes;
use crate::text::{clip, printable};

/// The most bytes of a key or a field path that an error repeats.
const MAX_ECHO: usize = 120;

pub(super) fn invalid(file: &Path, line: usize, field: &str, message: &str) -> Error {
    let message = match field {
        "" => message.into(),
        _ => format!("{}: {message}", echo(field)),
    };
    Error::Invalid { file: file.into(), line: line.max(1), message }
}

/// The name among `known` that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, known: &[&'a str]) -> Option<&'a str> {
    let fold = |name: &str| -> String {
        let letters = name.chars().filter(|c| c.is_alphanumeric()).take(MAX_ECHO);
        letters.flat_map(char::to_lowercase).collect()
    };
    let typed = fold(typed);
    known
        .iter()
        .map(|name| (strsim::jaro_winkler(&typed, &fold(name)), *name))
        .filter(|(likeness, _)| *likeness >= 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// Restates the parser's error.
pub(super) fn explain(source: &Source, mut cause: &Cause) -> Error {
    let outer = cause.location();
    while let Cause::AliasError { error, .. } | Cause::WithSnippet { error, .. } = cause {
        cause = error;
    }
    let location = outer.or(cause.location()).unwrap_or(Location::UNKNOWN);
    let (field, mut message) = match exceeded_limit(cause, source.format).or_else(|| syntax(cause))
    {
        Some(message) => (String::new(), message),
        None => (outline::field_at(&source.text, location), mismatch(cause)),
    };
    let line = location.line() as usize;
    // Text pasted from a web page brings these, and they cannot be seen. The parser may stumble
    // only on the next line.
    let mut nearby = (1..=line).zip(source.text.lines()).skip(line.saturating_sub(2));
    if let Some((number, _)) = nearby.find(|(_, text)| text.contains('\u{a0}')) {
        message += &format!(" (line {number} has a no-break space; type a plain one)");
    }
    invalid(&source.file, line, &field, &message)
}

fn exceeded_limit(cause: &Cause, format: Format) -> Option<String> {
    let too_deep = || format!("nested deeper than the limit of {} levels", format.max_depth);
    Some(match cause {
        Cause::Budget { breach: BudgetBreach::Depth { .. }, .. }
        | Cause::AliasReplayStackDepthExceeded { .. } => too_deep(),
        Cause::ExternalMessage { .. }
            if matches!(parser_fault(cause), Some(ErrorKind::RecursionLimitExceeded)) =>
        {
            too_deep()
        }
        Cause::Budget {
            breach: BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. },
            ..
        } => {
            let limit = display_bytes(format.max_bytes.saturating_mul(MAX_EXPANSION) as u64);
            format!("aliases expand the text past the limit of {limit}")
        }
        Cause::Budget { .. } => format!("more values than the limit of {MAX_VALUES}"),
        Cause::AliasReplayLimitExceeded { .. } => {
            format!("aliases expand past the limit of {MAX_ALIASED_VALUES} values")
        }
        _ => return None,
    })
}

fn parser_fault(cause: &Cause) -> Option<&ErrorKind> {
    match cause {
        Cause::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(fault) => Some(fault.kind()),
            _ => None,
        },
        _ => None,
    }
}

fn syntax(cause: &Cause) -> Option<String> {
    Some(match parser_fault(cause)? {
        ErrorKind::UnexpectedCharacter { .. } => {
            "invalid YAML: unexpected character; put the value in quotes".into()
        }
        ErrorKind::MissingAnchorOrAliasName => {
            "invalid YAML: put a lone * or & in quotes, as in \"*\"".into()
        }
        ErrorKind::TabNotAllowed | ErrorKind::TabInBlockIndentation => {
            "invalid YAML: a tab is not allowed here; indent with spaces".into()
        }
        fault => format!("invalid YAML: {fault}"),
    })
}

/// Describes well-formed YAML of the wrong shape. Causes that carry a value must be listed here.
fn mismatch(cause: &Cause) -> String {
    match cause {
        Cause::SerdeUnknownField { field, expected, .. } => {
            format!("unknown field \"{}\"; {}", echo(field), choices(field, expected))
        }
        Cause::SerdeUnknownVariant { variant, expected, .. } => {
            format!("unknown value; {}", choices(variant, expected))
        }
        Cause::SerdeMissingField { field, .. } => format!("missing field \"{field}\""),
        Cause::SerdeInvalidType { expected, .. } | Cause::SerdeInvalidValue { expected, .. } => {
            format!("expected {expected}")
        }
        Cause::Unexpected { expected, .. } | Cause::InvalidScalar { ty: expected, .. } => {
            format!("expected {}", plain_words(expected))
        }
        Cause::NullIntoString { .. } => "expected a string; write \"\" for an empty one".into(),
        Cause::DuplicateMappingKey { key: Some(key), .. } => {
            format!("\"{}\" is set twice; remove one", echo(key))
        }
        Cause::DuplicateMappingKey { .. } => "a key is set twice; remove one".into(),
        Cause::UnknownAnchor { .. } => {
            "an alias has no anchor; put a value that starts with * in quotes".into()
        }
        Cause::RecursiveReferencesRequireWeakTypes { .. } => {
            "an alias refers to the value that holds it".into()
        }
        Cause::NonFiniteFloat { .. } | Cause::QuotingRequired { .. } => {
            "not a finite number; put it in quotes if it is text".into()
        }
        Cause::UnsupportedTag { .. }
        | Cause::TaggedScalarCannotDeserializeIntoString { .. }
        | Cause::TaggedEnumMismatch { .. } => {
            "unknown tag; put a value that starts with ! in quotes".into()
        }
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}

fn plain_words(expected: &str) -> &str {
    match expected {
        "boolean" => "true or false",
        "f32" | "f64" => "a number",
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number that is not negative",
        "i8" | "i16" | "i32" | "i64" | "isize" => "a whole number",
        _ if expected.starts_with("mapping") => "a mapping (`key: value`)",
        _ if expected.starts_with("sequence") => "a list (`[a, b]`)",
        _ if expected.contains("scalar") => "a single value, not a list or a mapping",
        _ => expected,
    }
}

fn choices(typed: &str, known: &[&str]) -> String {
    match nearest(typed, known) {
        Some(name) => format!("did you mean \"{name}\"?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}

fn echo(text: &str) -> String {
    printable(&clip(text, MAX_ECHO)).into()
}
