//! Field selectors.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::path::FieldPath;
use super::selector::MAX_BYTES;

/// Terms that must all hold. They are sorted, so equal selectors compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldSelector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Term {
    field: String,
    equal: bool,
    value: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the selector is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("{0:?} is not a term such as metadata.name=a or status.phase!=Running")]
    Term(String),
}

impl FieldSelector {
    /// Admits only objects of this name.
    pub fn named(name: &str) -> Self {
        Self(vec![Term { field: "metadata.name".into(), equal: true, value: name.to_owned() }])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one name that it admits, if it admits only one.
    pub fn name(&self) -> Option<&str> {
        let term = self.0.iter().find(|term| term.equal && term.field == "metadata.name");
        term.map(|term| term.value.as_str())
    }

    /// The terms that this has beyond those of `wider`, unless it lacks one of them.
    pub fn beyond(&self, wider: &Self) -> Option<Self> {
        let own = self.0.iter().filter(|term| !wider.0.contains(term));
        wider.0.iter().all(|term| self.0.contains(term)).then(|| Self(own.cloned().collect()))
    }

    /// Each as its field, whether that must be equal or different, and the value.
    pub fn terms(&self) -> impl Iterator<Item = (&str, bool, &str)> {
        self.0.iter().map(|term| (term.field.as_str(), term.equal, term.value.as_str()))
    }

    /// Judges an object as the server does for fields that are paths into it, which nearly all are.
    pub fn matches(&self, json: &str) -> bool {
        self.0.iter().all(|term| {
            let found = term.field.parse().ok().and_then(|path: FieldPath| path.values(json).pop());
            let same = match found {
                Some(Value::String(text)) => text == term.value,
                Some(Value::Bool(flag)) => term.value.parse() == Ok(flag),
                Some(Value::Number(number)) => term.value.parse().ok() == Some(number),
                _ => matches!(term.value.as_str(), "" | "false" | "0"),
            };
            same == term.equal
        })
    }
}

impl FromStr for FieldSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::TooLong);
        }
        let mut escaped = false;
        let parts = text.split(|c| {
            let splits = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            splits
        });
        let mut terms = parts
            .filter(|part| !part.trim().is_empty())
            .map(|part| term(part).ok_or_else(|| Error::Term(part.to_owned())))
            .collect::<Result<Vec<_>, _>>()?;
        terms.sort();
        terms.dedup();
        Ok(Self(terms))
    }
}

fn term(text: &str) -> Option<Term> {
    let (field, rest) = text.split_once('=')?;
    let (field, equal, rest) = match field.strip_suffix('!') {
        Some(field) => (field.trim(), false, rest),
        None => (field.trim(), true, rest.strip_prefix('=').unwrap_or(rest)),
    };
    let mut value = String::new();
    let mut chars = rest.trim().chars();
    while let Some(c) = chars.next() {
        value.push(match c {
            '\\' => chars.next().filter(|c| "\\,=".contains(*c))?,
            '=' => return None,
            c => c,
        });
    }
    let valid = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (!field.is_empty() && field.chars().all(valid)).then(|| Term {
        field: field.into(),
        equal,
        value,
    })
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, Term { field, equal, value }) in self.0.iter().enumerate() {
            let comma = if position > 0 { "," } else { "" };
            let operator = if *equal { "=" } else { "!=" };
            let value = value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
            write!(f, "{comma}{field}{operator}{value}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_survive_printing() {
        let selector: FieldSelector = r"type!=a\,b\=c, metadata.name==x".parse().unwrap();
        assert_eq!(selector.to_string(), r"metadata.name=x,type!=a\,b\=c");
        assert_eq!(selector.name(), Some("x"));
    }

    #[test]
    fn an_absent_field_has_its_zero_value() {
        let matches =
            |text: &str| text.parse::<FieldSelector>().unwrap().matches(r#"{"a":{"b":1}}"#);
        assert!(matches("a.b=1,a.c=,a.d!=x") && !matches("a.c=x"));
    }

    #[test]
    fn malformed_terms_are_refused() {
        for text in ["a", "=b", "a=b=c", r"a=\x", "a b=c"] {
            assert!(text.parse::<FieldSelector>().is_err(), "{text}");
        }
    }
}
