//! Making text from users, servers and plugins fit to show.

use std::borrow::Cow;

/// The longest message from a plugin or a server that people are shown, in bytes.
pub const MAX_MESSAGE: usize = 2048;
/// How many objects a message names.
pub const EXAMPLES: usize = 5;

/// `text`, cut to at most `max` bytes and an ellipsis.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(max)]).into()
}

/// `text` without as much of its middle as is over `max` bytes. An error often quotes a long
/// value, and gives the cause only after it.
pub fn abridge(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return text.into();
    }
    let (head, tail) = (max - max / 4, text.len() - max / 4);
    let (head, tail) = (text.floor_char_boundary(head), text.ceil_char_boundary(tail));
    format!("{}…{}", &text[..head], &text[tail..]).into()
}

/// The first few of a list that may have thousands.
pub fn some_of(first: &[String], count: usize) -> String {
    let shown = &first[..first.len().min(EXAMPLES)];
    match count - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `text` on one line, with the characters that steer terminals written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut line = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers(c) {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line.into()
}

/// An error and its sources on one line.
pub fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()) {
        let source = source.to_string();
        if !line.contains(&source) {
            line = format!("{line}: {source}");
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_respects_characters() {
        assert_eq!(clip("añb", 2), "a…");
        assert_eq!(clip("añb", 4), "añb");
    }

    #[test]
    fn abridging_keeps_the_end() {
        let message = format!("spec: {}: field is immutable", "ñ".repeat(99));
        let short = abridge(&message, 81);
        assert!(short.starts_with("spec: ñ") && short.ends_with(": field is immutable"), "{short}");
        assert!(short.len() <= 81 + '…'.len_utf8());
    }

    #[test]
    fn control_characters_become_escapes() {
        assert_eq!(printable("a\n\u{1b}[2Jé\u{202e}"), "a\\n\\u{1b}[2Jé\\u{202e}");
    }
}
