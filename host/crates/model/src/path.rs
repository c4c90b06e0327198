//! Paths to fields, and reading those fields from JSON text without building the rest.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

const MAX_DEPTH: usize = 32;

/// Names from the top of an object down. Arrays on the way are passed through.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldPath(Vec<String>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "{0:?} is not a field path such as spec.containers.image or metadata.annotations[\"a.b/c\"], \
     of at most {MAX_DEPTH} names"
)]
pub struct Error(String);

impl FieldPath {
    pub fn of(names: &[&str]) -> Self {
        Self(names.iter().map(|name| (*name).to_owned()).collect())
    }

    pub fn names(&self) -> &[String] {
        &self.0
    }

    /// Every value at this path. Text that is not JSON has none.
    pub fn values(&self, json: &str) -> Vec<Value> {
        let mut found = Vec::new();
        let walk = Walk { names: &self.0, found: &mut found };
        // What was found before a too deeply nested value still stands.
        walk.deserialize(&mut serde_json::Deserializer::from_str(json)).ok();
        found
    }

    /// The strings, numbers and booleans at this path or in an array there, as text.
    pub fn texts(&self, json: &str) -> Vec<String> {
        let values = self.values(json).into_iter().flat_map(|value| match value {
            Value::Array(items) => items,
            other => vec![other],
        });
        let texts = values.filter_map(|value| match value {
            Value::String(text) => Some(text),
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            _ => None,
        });
        texts.collect()
    }
}

impl FromStr for FieldPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        names(text).map(Self).ok_or_else(|| Error(text.to_owned()))
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, name)| match name.chars().all(is_plain) {
            true => write!(f, "{}{name}", if at == 0 { "" } else { "." }),
            false if name.contains("\"]") => write!(f, "['{name}']"),
            false => write!(f, "[\"{name}\"]"),
        })
    }
}

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "_-/$".contains(c)
}

fn names(text: &str) -> Option<Vec<String>> {
    let dotted = if text.starts_with(['.', '[']) { text.to_owned() } else { format!(".{text}") };
    let (mut rest, mut names) = (dotted.as_str(), Vec::new());
    while !rest.is_empty() && names.len() <= MAX_DEPTH {
        if let Some(after) = rest.strip_prefix("[*]").or_else(|| rest.strip_prefix("[]")) {
            rest = after;
            continue;
        }
        let name;
        (name, rest) = if let Some(quoted) = rest.strip_prefix("[\"") {
            quoted.split_once("\"]")?
        } else if let Some(quoted) = rest.strip_prefix("['") {
            quoted.split_once("']")?
        } else {
            let plain = rest.strip_prefix('.')?;
            plain.split_at(plain.find(|c| !is_plain(c)).unwrap_or(plain.len()))
        };
        names.push(Some(name).filter(|name| !name.is_empty())?.to_owned());
    }
    (1..=MAX_DEPTH).contains(&names.len()).then_some(names)
}

struct Walk<'a> {
    names: &'a [String],
    found: &'a mut Vec<Value>,
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        if self.names.is_empty() {
            self.found.push(Value::deserialize(json)?);
            return Ok(());
        }
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(Text(name)) = map.next_key()? {
            if name == self.names[0] {
                map.next_value_seed(Walk { names: &self.names[1..], found: self.found })?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        while items.next_element_seed(Walk { names: self.names, found: self.found })?.is_some() {}
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}

/// A JSON string, borrowed unless it has escapes.
#[derive(Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text<'a>(#[serde(borrow)] pub std::borrow::Cow<'a, str>);

impl AsRef<str> for Text<'_> {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(path: &str) -> Vec<String> {
        let json = r#"{"a":[{"b":"x"},{"b":[1,true,{}]},7,{"c":0}],"d.e":{"f":"y"},"g":null}"#;
        path.parse::<FieldPath>().unwrap().texts(json)
    }

    #[test]
    fn a_path_passes_through_arrays() {
        for path in ["a.b", ".a[*].b", "a[].b[]", "['a'].b"] {
            assert_eq!(texts(path), ["x", "1", "true"], "{path}");
        }
        assert_eq!(texts(r#"["d.e"].f"#), ["y"]);
        assert!(texts("g.h").is_empty());
    }

    #[test]
    fn a_path_is_shown_as_it_is_read() {
        for path in ["a.b", r#"["d.e"].f"#, r#"a["b c"]['"]']"#] {
            assert_eq!(path.parse::<FieldPath>().unwrap().to_string(), path);
        }
    }

    #[test]
    fn malformed_paths_are_refused() {
        for path in ["", ".", "a..b", "a[0]", "a[\"b", "a b", "[*]", &["a"; 33].join(".")] {
            assert!(path.parse::<FieldPath>().is_err(), "{path}");
        }
    }
}
