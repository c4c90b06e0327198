//! `namespaceSelector`, written as kubectl's `-l` takes it or as Kubernetes' objects have it.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::name;
use crate::selector::{self, Selector};

pub enum Written {
    Text(String),
    Mapping(Mapping),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Mapping {
    match_labels: Option<BTreeMap<String, String>>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: String,
    operator: Operator,
    values: Option<Vec<String>>,
}

#[derive(Debug, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Written {
    pub fn check(self) -> Result<Selector, String> {
        let text = match self {
            Self::Text(text) => text,
            Self::Mapping(Mapping { match_labels, match_expressions }) => {
                let equal = |(key, value)| Expression {
                    key,
                    operator: Operator::In,
                    values: Some(vec![value]),
                };
                let labels = match_labels.into_iter().flatten().map(equal);
                let all = labels.chain(match_expressions.into_iter().flatten());
                all.map(Expression::text).collect::<Result<Vec<_>, _>>()?.join(",")
            }
        };
        let selector = text.parse::<Selector>().map_err(|error| error.to_string())?;
        let remedy = "it is empty; name a label, such as team=a, or remove the field to allow all";
        if selector.is_empty() { Err(remedy.into()) } else { Ok(selector) }
    }

    /// Null is kept: commenting out the last label must not lift the limit.
    pub fn even_if_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Self>, D::Error> {
        Ok(Some(Option::deserialize(from)?.unwrap_or(Self::Text(String::new()))))
    }
}

impl Expression {
    fn text(self) -> Result<String, String> {
        let (Self { key, operator, .. }, values) =
            (&self, self.values.as_deref().unwrap_or_default());
        if !name::is_qualified(key) {
            return Err(selector::Error::Name(self.key).to_string());
        }
        if let Some(value) = values.iter().find(|value| !name::is_label_value(value)) {
            return Err(selector::Error::Value(value.clone()).to_string());
        }
        match (operator, values.is_empty()) {
            (Operator::In, false) => Ok(format!("{key} in ({})", values.join(","))),
            (Operator::NotIn, false) => Ok(format!("{key} notin ({})", values.join(","))),
            (Operator::Exists, true) => Ok(key.clone()),
            (Operator::DoesNotExist, true) => Ok(format!("!{key}")),
            (_, true) => Err(format!("{key}: the operator {operator:?} needs values")),
            (_, false) => Err(format!("{key}: the operator {operator:?} takes no values")),
        }
    }
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Written;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a selector such as team=a, or a mapping with matchLabels")
            }

            fn visit_str<E>(self, text: &str) -> Result<Written, E> {
                Ok(Written::Text(text.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Written, A::Error> {
                Mapping::deserialize(MapAccessDeserializer::new(map)).map(Written::Mapping)
            }
        }

        deserializer.deserialize_any(Either)
    }
}
