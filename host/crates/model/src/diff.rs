//! Showing people how two values differ.

use std::time::Duration;

use serde::Serialize;
use similar::{ChangeTag, TextDiff};

/// The changed lines after `-` and `+`, with `context` equal lines around each change.
pub fn lines(before: &str, after: &str, context: usize) -> String {
    let mut config = TextDiff::configure();
    let diff = config.timeout(Duration::from_millis(100)).diff_lines(before, after);
    let hunks = diff.grouped_ops(context).into_iter().map(|hunk| {
        let changes = hunk.iter().flat_map(|operation| diff.iter_changes(operation));
        String::from_iter(changes.map(|change| {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            format!("{sign} {}\n", change.value().trim_end_matches('\n'))
        }))
    });
    Vec::from_iter(hunks).join(if context == 0 { "" } else { "  ...\n" })
}

/// The difference between two values, written as YAML.
pub fn yaml<T: Serialize>(before: &T, after: &T) -> String {
    lines(&to_yaml(before), &to_yaml(after), 6)
}

pub fn to_yaml(value: &impl Serialize) -> String {
    let mut options = serde_saphyr::SerializerOptions::default();
    options.compact_list_indent = false;
    // A message stays on one line, where it can be searched for.
    options.folded_wrap_chars = usize::MAX / 2;
    serde_saphyr::to_string_with_options(value, options).expect("plain data serialises")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distant_changes_are_shown_apart() {
        let diff = lines("a\nb\nc\nd\ne\nf\n", "A\nb\nc\nd\ne\n", 1);
        assert_eq!(diff, "- a\n+ A\n  b\n  ...\n  e\n- f\n");
    }
}
