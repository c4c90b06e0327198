//! Label selectors, in the syntax and with the meaning that the API server gives them.

mod sets;

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde_json::{Value, json};

use crate::name;

/// The longest selector, label or field, in bytes.
pub const MAX_BYTES: usize = 16 << 10;

/// An object's labels, in one allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Box<str>);

impl Labels {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.0.split_terminator('\0');
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(label, _)| *label == name).map(|(_, value)| value)
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut text = String::new();
        for (name, value) in pairs {
            let (name, value) = (name.as_ref(), value.as_ref());
            if !name.contains('\0') && !value.contains('\0') {
                text.extend([name, "\0", value, "\0"]);
            }
        }
        Self(text.into())
    }
}

/// Requirements that must all hold. They are sorted, so equal selectors compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Requirement {
    label: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Test {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the selector is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("{0:?} is not a requirement such as a=b, a!=b, a in (b,c), a notin (b,c), a or !a")]
    Requirement(String),
    #[error("{0:?} is not a valid label name")]
    Name(String),
    #[error("{0:?} is not a valid label value")]
    Value(String),
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Requirement { label, test }| test.admits(labels.get(label)))
    }

    /// Whether it has `<` or `>`, which a LabelSelector of the API cannot say.
    pub fn compares_numbers(&self) -> bool {
        self.0.iter().any(|it| matches!(it.test, Test::Above(_) | Test::Below(_)))
    }

    /// As the `matchExpressions` of a LabelSelector. A comparison of numbers only demands its label.
    pub fn expressions(&self) -> Vec<Value> {
        let expression = |Requirement { label, test }: &Requirement| match test {
            Test::In(set) => json!({"key": label, "operator": "In", "values": set}),
            Test::NotIn(set) => json!({"key": label, "operator": "NotIn", "values": set}),
            Test::Absent => json!({"key": label, "operator": "DoesNotExist"}),
            Test::Exists | Test::Above(_) | Test::Below(_) => {
                json!({"key": label, "operator": "Exists"})
            }
        };
        self.0.iter().map(expression).collect()
    }

    /// Each label that a matching object must have, with the values that it may have if those are few.
    pub fn required(&self) -> impl Iterator<Item = (&str, Option<&BTreeSet<String>>)> {
        self.0.iter().filter_map(|Requirement { label, test }| match test {
            Test::In(set) => Some((label.as_str(), Some(set))),
            _ => (!test.admits(None)).then_some((label.as_str(), None)),
        })
    }

    /// Every label and value of which a matching object must have one, for each such requirement.
    pub fn anchors(&self) -> impl Iterator<Item = (&str, &BTreeSet<String>)> {
        self.required().filter_map(|(label, values)| Some((label, values?)))
    }
}

impl Test {
    /// `value` is absent if the label is.
    fn admits(&self, value: Option<&str>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(set) => value.is_some_and(|value| set.contains(value)),
            Self::NotIn(set) => !value.is_some_and(|value| set.contains(value)),
            Self::Exists => value.is_some(),
            Self::Absent => value.is_none(),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::TooLong);
        }
        if text.trim_matches(SPACE).is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let parts = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let mut requirements = parts.map(requirement).collect::<Result<Vec<_>, _>>()?;
        requirements.sort();
        requirements.dedup();
        Ok(Self(requirements))
    }
}

fn requirement(text: &str) -> Result<Requirement, Error> {
    let text = text.trim_matches(SPACE);
    let malformed = || Error::Requirement(text.to_owned());
    let (label, test) = if let Some(label) = text.strip_prefix('!') {
        (label.trim_matches(SPACE), Test::Absent)
    } else {
        let end = text.find(|c| SPACE.contains(&c) || "=!<>()".contains(c)).unwrap_or(text.len());
        let (label, rest) = text.split_at(end);
        let rest = rest.trim_matches(SPACE);
        let set = |list: &str| {
            let list = list.trim_matches(SPACE).strip_prefix('(').and_then(|l| l.strip_suffix(')'));
            list.ok_or_else(malformed)?.split(',').map(value).collect::<Result<_, _>>()
        };
        let number = |text| value(text)?.parse().map_err(|_| malformed());
        let test = if rest.is_empty() {
            Test::Exists
        } else if let Some(text) = rest.strip_prefix("==").or_else(|| rest.strip_prefix('=')) {
            Test::In([value(text)?].into())
        } else if let Some(text) = rest.strip_prefix("!=") {
            Test::NotIn([value(text)?].into())
        } else if let Some(list) = rest.strip_prefix("in") {
            Test::In(set(list)?)
        } else if let Some(list) = rest.strip_prefix("notin") {
            Test::NotIn(set(list)?)
        } else if let Some(text) = rest.strip_prefix('>') {
            Test::Above(number(text)?)
        } else if let Some(text) = rest.strip_prefix('<') {
            Test::Below(number(text)?)
        } else {
            return Err(malformed());
        };
        (label, test)
    };
    match label {
        "" => Err(malformed()),
        _ if !name::is_qualified(label) => Err(Error::Name(label.to_owned())),
        _ => Ok(Requirement { label: label.to_owned(), test }),
    }
}

fn value(text: &str) -> Result<String, Error> {
    let text = text.trim_matches(SPACE).to_owned();
    if name::is_label_value(&text) { Ok(text) } else { Err(Error::Value(text)) }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join =
            |set: &BTreeSet<String>| Vec::from_iter(set.iter().map(String::as_str)).join(",");
        for (position, Requirement { label, test }) in self.0.iter().enumerate() {
            if position > 0 {
                f.write_str(",")?;
            }
            match test {
                Test::In(set) if set.len() == 1 => write!(f, "{label}={}", join(set)),
                Test::NotIn(set) if set.len() == 1 => write!(f, "{label}!={}", join(set)),
                Test::In(set) => write!(f, "{label} in ({})", join(set)),
                Test::NotIn(set) => write!(f, "{label} notin ({})", join(set)),
                Test::Exists => write!(f, "{label}"),
                Test::Absent => write!(f, "!{label}"),
                Test::Above(bound) => write!(f, "{label}>{bound}"),
                Test::Below(bound) => write!(f, "{label}<{bound}"),
            }?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(selector: &str) -> bool {
        let labels = Labels::from_iter([("app", "web"), ("empty", ""), ("n", "5")]);
        selector.parse::<Selector>().unwrap().matches(&labels)
    }

    #[test]
    fn each_operator_has_its_meaning() {
        for selector in ["", "app==web", "x!=y", "app in (a, web),n>4", "x notin (y)", "empty=,!x"]
        {
            assert!(matches(selector), "{selector}");
        }
        for selector in ["app!=web", "x", "!app", "x=", "n<5", "app>1", "app,x in ()"] {
            assert!(!matches(selector), "{selector}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for selector in ["a,", ",", "a b", "a in b", "a in (b", "=b", "!a=b", "a=b c", "a>x", "a=é"]
        {
            assert!(selector.parse::<Selector>().is_err(), "{selector}");
        }
    }

    #[test]
    fn whatever_parses_prints_as_an_equal_selector() {
        let words =
            ["a", "b.c/d", "1", ",", ",", " ", "=", "!=", "!", " in (", " notin (", ")", ">", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut parsed = 0;
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(1..8)).map(|_| words[random.usize(..words.len())]).collect();
            if let Ok(selector) = text.parse::<Selector>() {
                assert_eq!(selector.to_string().parse(), Ok(selector), "{text}");
                parsed += 1;
            }
        }
        assert!(parsed > 1000);
    }
}
