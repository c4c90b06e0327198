//! The fields that a watch names, and finding those that a type decodes.

use std::cell::Cell;
use std::fmt;

use serde::de::value::{BorrowedStrDeserializer, Error};
use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer, forward_to_deserialize_any};

/// Berth's limits.
const MOST_PATHS: usize = 256;
const MOST_NAMES: usize = 32;
/// How many options, lists and wrappers may lie between two structs. A type may hold itself so.
const MOST_WRAPPERS: u8 = 32;

type Names = &'static [&'static str];
/// Gives the fields of the struct at a path, if a struct is decoded there.
type Look = fn(&[&'static str]) -> Option<Names>;
/// Gives the [`paths`] of one type.
type Derive = fn() -> Option<Vec<String>>;

/// Types are looked into only when the descriptor is written, and not in every call.
#[derive(Clone, Default)]
pub(crate) struct Projection {
    pub named: Vec<String>,
    /// Each with the type's name.
    types: Vec<(&'static str, Derive)>,
}

impl Projection {
    pub fn add<T: DeserializeOwned>(&mut self) {
        self.types.push((std::any::type_name::<T>(), || paths(look::<T>)));
    }
}

/// The paths that a type decodes, to the greatest depth at which they are few enough. None if it
/// may decode any field.
fn paths(look: Look) -> Option<Vec<String>> {
    // Each with the structs that lie on it.
    let mut paths = vec![(Vec::new(), Vec::<Names>::new())];
    for _ in 0..MOST_NAMES {
        let mut deeper = Vec::new();
        for (path, above) in &paths {
            match look(path).filter(|names| !names.is_empty() && !above.contains(names)) {
                Some(names) => {
                    deeper.extend(names.iter().map(|name| {
                        ([path, &[*name][..]].concat(), [above, &[names][..]].concat())
                    }))
                }
                None => deeper.push((path.clone(), above.clone())),
            }
        }
        if deeper.len() > MOST_PATHS || deeper == paths {
            break;
        }
        paths = deeper;
    }
    let quoted = |name: &&str| {
        if name.contains('"') { ["['", name, "']"] } else { ["[\"", name, "\"]"] }.concat()
    };
    let text =
        |(path, _): &(Vec<&str>, _)| (!path.is_empty()).then(|| path.iter().map(quoted).collect());
    paths.iter().map(text).collect()
}

fn look<T: DeserializeOwned>(path: &[&'static str]) -> Option<Names> {
    let found = Cell::new(None);
    T::deserialize(Probe { path, found: &found, wrappers: 0 }).ok();
    found.get()
}

/// Leads a type down one path, notes what it asks for there, and then fails.
#[derive(Clone, Copy)]
struct Probe<'a> {
    path: &'a [&'static str],
    found: &'a Cell<Option<Names>>,
    wrappers: u8,
}

fn stop<T>() -> Result<T, Error> {
    Err(de::Error::custom("the path has ended"))
}

impl Probe<'_> {
    fn inner(self) -> Result<Self, Error> {
        if self.wrappers == MOST_WRAPPERS {
            stop()
        } else {
            Ok(Self { wrappers: self.wrappers + 1, ..self })
        }
    }
}

impl<'de> de::Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        stop()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self.inner()?)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self.inner()?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.inner()?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.path.is_empty() {
            self.found.set(Some(names));
            return stop();
        }
        visitor.visit_map(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> SeqAccess<'de> for Probe<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        seed.deserialize(*self).and_then(|_| stop())
    }
}

impl<'de> MapAccess<'de> for Probe<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        seed.deserialize(BorrowedStrDeserializer::new(self.path[0])).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(Probe { path: &self.path[1..], wrappers: 0, ..*self }).and_then(|_| stop())
    }
}

impl Serialize for Projection {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut all = self.named.clone();
        for (_, paths) in &self.types {
            let Some(paths) = paths() else { return serializer.serialize_none() };
            all.extend(paths);
        }
        all.serialize(serializer)
    }
}

impl PartialEq for Projection {
    fn eq(&self, other: &Self) -> bool {
        let names = |it: &(&'static str, _)| it.0;
        self.named == other.named && self.types.iter().map(names).eq(other.types.iter().map(names))
    }
}

impl fmt::Debug for Projection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.named).entries(self.types.iter().map(|it| it.0)).finish()
    }
}

#[cfg(test)]
#[expect(dead_code, reason = "the types are only looked into")]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;

    use super::*;
    use crate::{Dynamic, Raw, Value};

    fn of<T: DeserializeOwned>() -> Option<String> {
        paths(look::<T>)
            .map(|paths| paths.join(" ").replace("\"][\"", ".").replace(['[', '"', ']'], ""))
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Container {
        #[serde(alias = "picture")]
        image_name: Option<String>,
        #[serde(skip)]
        seen: bool,
    }

    #[derive(Deserialize)]
    struct Wrapped(Vec<Container>);

    #[derive(Deserialize)]
    struct Pod {
        spec: Option<Box<Wrapped>>,
        by_name: BTreeMap<String, Container>,
        any: Value,
        raw: Raw<Container>,
    }

    #[derive(Deserialize)]
    struct Flat {
        #[serde(flatten)]
        container: Container,
    }

    #[derive(Deserialize)]
    struct Tree {
        flat: Flat,
        children: Vec<Tree>,
        nest: Nest,
    }

    #[derive(Deserialize)]
    struct Nest(Vec<Nest>);

    #[test]
    fn a_type_gives_the_paths_that_it_decodes() {
        assert_eq!(of::<Pod>().unwrap(), "spec.imageName spec.picture by_name any raw");
        assert_eq!(of::<Tree>().unwrap(), "flat children nest");
    }

    #[test]
    fn a_type_that_may_decode_any_field_gets_whole_objects() {
        assert_eq!([of::<Flat>(), of::<Value>(), of::<Dynamic>(), of::<()>()], [const { None }; 4]);
    }

    #[test]
    fn a_large_type_is_cut_to_the_depth_that_fits() {
        macro_rules! wide {
            ($($name:ident),*) => {$(
                #[derive(Deserialize)]
                struct $name<T> { $name: T, b: T, c: T, d: T, e: T, f: T, g: T }
            )*};
        }
        #[expect(non_snake_case, reason = "each struct needs a field of its own")]
        mod wide {
            use super::*;
            wide!(X, Y, Z);
            pub fn paths() -> Option<String> {
                of::<X<Y<Z<u8>>>>()
            }
        }
        let paths = wide::paths().unwrap();
        assert_eq!((paths.split(' ').count(), paths.split(' ').next()), (49, Some("X.Y")));
    }
}
