//! Converts between places in a file and field paths. Only errors need it, so it parses again.

use std::ops::ControlFlow;

use serde_saphyr::Location;
use serde_saphyr::granit_parser::{Event, Parser, Span};

/// A list or mapping that the walk is inside.
struct Parent {
    /// The length of its own path.
    path_len: usize,
    next: Next,
}

enum Next {
    Item(usize),
    Key,
    Value,
}

/// The path of the value at `location`. For a key, it is the path of the mapping.
pub(super) fn field_at(text: &str, location: Location) -> String {
    let place = (location.line() as usize, location.column() as usize);
    let mut found = String::new();
    walk(text, |span, path, _| {
        let start = (span.start.line(), span.start.col() + 1);
        if start == place {
            found = path.into();
        }
        // A block starts where its first member does; the length tells them apart.
        if start > place || (start == place && span.len() as u64 == location.span().len()) {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    found
}

/// The line of `field`, or of its closest ancestor, in the document that starts on line `document`.
pub(super) fn line_of(text: &str, document: usize, field: &str) -> usize {
    let (mut found, mut found_len) = (document, 0);
    walk(text, |span, path, is_root| {
        let line = span.start.line();
        if is_root && line > document {
            return ControlFlow::Break(());
        }
        let leads_there = field
            .strip_prefix(path)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        if line >= document && leads_there && path.len() > found_len {
            (found, found_len) = (line, path.len());
        }
        ControlFlow::Continue(())
    });
    found
}

/// Visits each node with its span, its path and whether it is a document's root, as far as the
/// text is well formed.
fn walk(text: &str, mut visit: impl FnMut(Span, &str, bool) -> ControlFlow<()>) {
    let mut parents: Vec<Parent> = Vec::new();
    let mut path = String::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let opens = match event {
            Event::MappingStart(..) => Some(Next::Key),
            Event::SequenceStart(..) => Some(Next::Item(0)),
            Event::Scalar(..) | Event::Alias(..) => None,
            Event::MappingEnd | Event::SequenceEnd => {
                parents.pop();
                continue;
            }
            _ => continue,
        };
        let mut is_key = false;
        match parents.last_mut() {
            None => path.clear(),
            Some(Parent { path_len, next: Next::Item(index) }) => {
                path.truncate(*path_len);
                path.push_str(&format!("[{index}]"));
                *index += 1;
            }
            Some(Parent { path_len, next: next @ Next::Key }) => {
                path.truncate(*path_len);
                is_key = true;
                *next = Next::Value;
            }
            Some(Parent { next, .. }) => *next = Next::Key,
        }
        if visit(span, &path, parents.is_empty()).is_break() {
            return;
        }
        if let (true, Event::Scalar(key, ..)) = (is_key, &event) {
            if !path.is_empty() {
                path.push('.');
            }
            path.push_str(key);
        }
        if let Some(next) = opens {
            parents.push(Parent { path_len: path.len(), next });
        }
    }
}
