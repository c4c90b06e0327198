//! A choice of an object's fields, and cutting JSON text down to it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::path::{FieldPath, Text};
use crate::scan::{Malformed, Scanner};

/// Below this many objects and arrays, a value is kept whole.
const DEEPEST: usize = 128;

/// Fields in the order of their names, or else the whole value. Clones share them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Projection(Option<Arc<[Field]>>);

/// A name, and what is chosen of its value.
type Field = (Box<str>, Projection);

pub static WHOLE: Projection = Projection(None);

impl Projection {
    pub fn is_whole(&self) -> bool {
        self.0.is_none()
    }

    fn fields(&self) -> &[Field] {
        self.0.as_deref().unwrap_or_default()
    }

    /// What is chosen of a field, if anything.
    pub fn field(&self, name: &str) -> Option<&Self> {
        let Some(fields) = &self.0 else { return Some(self) };
        Some(&fields[fields.binary_search_by_key(&name, |(name, _)| name).ok()?].1)
    }

    /// As [`Self::field`], for a name as JSON has it.
    pub fn quoted_field(&self, name: &str) -> Option<&Self> {
        match name.get(1..name.len().saturating_sub(1)).filter(|it| !it.contains('\\')) {
            Some(plain) => self.field(plain),
            None => self.field(&serde_json::from_str::<Text>(name).ok()?.0),
        }
    }

    /// Whether it has all that `other` has.
    pub fn covers(&self, other: &Self) -> bool {
        let has = |(name, part): &Field| self.field(name).is_some_and(|it| it.covers(part));
        self.is_whole() || (!other.is_whole() && other.fields().iter().all(has))
    }

    pub fn union(&self, other: &Self) -> Self {
        if self.is_whole() || other.is_whole() {
            return Self::default();
        }
        let mut all = BTreeMap::from_iter(self.fields().iter().cloned());
        for (name, part) in other.fields() {
            all.entry(name.clone())
                .and_modify(|own| *own = own.union(part))
                .or_insert(part.clone());
        }
        Self(Some(all.into_iter().collect()))
    }

    /// The fewest paths that make it, in order, unless it is whole.
    pub fn listed(&self) -> Option<Vec<String>> {
        let mut paths = Vec::new();
        self.walk(&mut Vec::new(), &mut paths);
        Some(paths).filter(|paths| !paths.is_empty())
    }

    fn walk<'a>(&'a self, above: &mut Vec<&'a str>, paths: &mut Vec<String>) {
        for (name, part) in self.fields() {
            above.push(name);
            paths.extend(part.is_whole().then(|| FieldPath::of(above).to_string()));
            part.walk(above, paths);
            above.pop();
        }
    }

    /// The chosen part of a JSON value. Arrays are passed through and keep their length.
    pub fn cut<'a>(&self, json: Cow<'a, str>) -> Cow<'a, str> {
        if self.is_whole() {
            return json;
        }
        let mut out = String::with_capacity(json.len().min(512));
        self.cut_into(&json, &mut out);
        out.into()
    }

    /// Appends [`Self::cut`]. Text that is not JSON is kept as it is.
    pub fn cut_into(&self, json: &str, out: &mut String) {
        let start = out.len();
        if self.is_whole() || self.copy(&mut Scanner::new(json), out, 0).is_err() {
            out.truncate(start);
            out.push_str(json);
        }
    }

    fn copy(
        &self,
        json: &mut Scanner<'_>,
        out: &mut String,
        depth: usize,
    ) -> Result<(), Malformed> {
        let separate = |out: &mut String| out.extend((!out.ends_with(['{', '['])).then_some(','));
        match json.peek().filter(|_| !self.is_whole() && depth < DEEPEST) {
            Some(b'{') => {
                out.push('{');
                json.fields(|name, json| {
                    let Some(part) = self.quoted_field(name) else { return json.value().map(drop) };
                    separate(out);
                    out.extend([name, ":"]);
                    part.copy(json, out, depth + 1)
                })?;
                out.push('}');
            }
            Some(b'[') => {
                out.push('[');
                json.items(|json| {
                    separate(out);
                    self.copy(json, out, depth + 1)
                })?;
                out.push(']');
            }
            _ => out.push_str(json.value()?),
        }
        Ok(())
    }
}

impl From<&FieldPath> for Projection {
    fn from(path: &FieldPath) -> Self {
        let around = |inner, name: &String| Self(Some([(name.as_str().into(), inner)].into()));
        path.names().iter().rev().fold(Self::default(), around)
    }
}

/// Of no paths, it is whole.
impl FromIterator<FieldPath> for Projection {
    fn from_iter<I: IntoIterator<Item = FieldPath>>(paths: I) -> Self {
        let each = paths.into_iter().map(|path| Self::from(&path));
        each.reduce(|all, one| all.union(&one)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value, json};

    use super::*;

    const NAMES: [&str; 4] = ["a", "b", "c.d", "é\"<"];

    fn of(paths: &[&str]) -> Projection {
        paths.iter().map(|path| path.parse().unwrap()).collect()
    }

    fn cut(projection: &Projection, json: &str) -> String {
        projection.cut(json.into()).into_owned()
    }

    fn value(random: &mut Rng, depth: u8) -> Value {
        match random.u8(..if depth == 0 { 4 } else { 9 }) {
            0 => Value::Null,
            1 => json!(random.i8(..)),
            2 => json!(random.bool()),
            3 => json!(random.choice(["", ",", "},\\"])),
            4 => (0..random.u8(..3)).map(|_| value(random, depth - 1)).collect(),
            _ => (0..random.u8(..5))
                .map(|_| (random.choice(NAMES).unwrap(), value(random, depth - 1)))
                .collect(),
        }
    }

    fn paths(random: &mut Rng) -> Vec<FieldPath> {
        let count = random.u8(1..4);
        let mut path = |_| {
            let length = random.u8(1..4);
            FieldPath::of(&Vec::from_iter((0..length).filter_map(|_| random.choice(NAMES))))
        };
        (0..count).map(&mut path).collect()
    }

    #[test]
    fn only_the_chosen_fields_stay_and_arrays_keep_their_length() {
        let json =
            r#"{"spec":{"containers":[{"name":"a","image":"x"},{"name":"b"},7],"n":1},"s":{}}"#;
        assert_eq!(
            cut(&of(&["spec.containers.image", "none"]), json),
            r#"{"spec":{"containers":[{"image":"x"},{},7]}}"#
        );
        assert_eq!(
            cut(&of(&["['a<']"]), r#"{ "a\u003c" : 1e999, "b": 2}"#),
            r#"{"a\u003c":1e999}"#
        );
    }

    #[test]
    fn what_is_nested_too_deeply_is_kept_whole() {
        let json = format!(r#"{{"a":{}{},"b":1}}"#, "[".repeat(5000), "]".repeat(5000));
        assert_eq!(cut(&of(&["a.b"]), &json), json.replace(r#","b":1"#, ""));
    }

    #[test]
    fn a_cut_of_a_wider_cut_is_the_same_and_has_every_chosen_value() {
        let mut random = Rng::with_seed(7);
        for _ in 0..5000 {
            let (json, chosen) = (value(&mut random, 4).to_string(), paths(&mut random));
            let (one, other) =
                (Projection::from_iter(chosen.clone()), Projection::from_iter(paths(&mut random)));
            let (both, own) = (one.union(&other), cut(&one, &json));
            assert!(both.covers(&one) && both.covers(&other) && WHOLE.covers(&both));
            assert_eq!(one.covers(&other), both == one);
            assert_eq!(of(&Vec::from_iter(one.listed().unwrap().iter().map(String::as_str))), one);
            assert_eq!(cut(&one, &cut(&both, &json)), own);
            assert!(serde_json::from_str::<Value>(&own).is_ok(), "{own}");
            assert!(chosen.iter().all(|path| path.values(&own) == path.values(&json)), "{json}");
        }
    }
}
