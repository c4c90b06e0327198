//! Objects that need no type of their own.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::{Kind, Resource, Result, decode};

/// An object's `metadata`. What the object lacks is empty, and what is empty is not written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metadata {
    /// The name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The start of the name that the API server makes up on a create.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub generate_name: String,
    /// The namespace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Tells this object from an earlier one with its name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// Changes with every write.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    /// Grows with every change to the spec, for kinds that have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// When the object was created, in RFC 3339. Earlier times sort first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_timestamp: Option<String>,
    /// Set once the object is being deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<String>,
    /// The labels.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The annotations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// What must finish before the object goes away.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
    /// The objects that this one is deleted with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<OwnerReference>,
}

/// An entry of [`Metadata::owner_references`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct OwnerReference {
    /// The owner's `apiVersion`.
    pub api_version: String,
    /// The owner's `kind`.
    pub kind: String,
    /// The owner's name.
    pub name: String,
    /// The owner's UID.
    pub uid: String,
    /// Whether this owner manages the object.
    pub controller: bool,
    /// Whether a foreground deletion of the owner waits for the object.
    pub block_owner_deletion: bool,
}

impl Metadata {
    /// Metadata with only a name.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The value of a label.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    /// The value of an annotation.
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }

    /// Whether the object is being deleted.
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

/// Only the metadata of an object of kind `K`. It dereferences to [`Metadata`].
///
/// A watch of `Meta<K>` fetches nothing else, so a watch of `Meta<Secret>` brings no Secret's
/// `data` into Berth.
#[derive(Deserialize)]
#[serde(bound = "")]
pub struct Meta<K> {
    metadata: Metadata,
    #[serde(skip)]
    kind: PhantomData<fn() -> K>,
}

impl<K: Resource> Resource for Meta<K> {
    const METADATA_ONLY: bool = true;

    fn kind() -> Kind {
        K::kind()
    }
}

impl<K> Deref for Meta<K> {
    type Target = Metadata;

    fn deref(&self) -> &Metadata {
        &self.metadata
    }
}

impl<K> From<Metadata> for Meta<K> {
    fn from(metadata: Metadata) -> Self {
        Self { metadata, kind: PhantomData }
    }
}

impl<K> Clone for Meta<K> {
    fn clone(&self) -> Self {
        self.metadata.clone().into()
    }
}

impl<K> fmt::Debug for Meta<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.metadata.fmt(f)
    }
}

/// An object of any kind, for kinds that are known only at run time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Dynamic {
    /// The `apiVersion`.
    pub api_version: String,
    /// The `kind`.
    pub kind: String,
    /// The `metadata`.
    pub metadata: Metadata,
    /// All other fields, such as `spec` and `status`.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

/// An object that has not been decoded, and costs nothing unless it is.
pub struct Raw<T> {
    json: String,
    decodes_to: PhantomData<fn() -> T>,
}

impl<T> Raw<T> {
    pub(crate) fn new(json: String) -> Self {
        Self { json, decodes_to: PhantomData }
    }

    /// Decodes the object. The error names the object and the field, and quotes no Secret's value.
    pub fn decode(&self) -> Result<T>
    where
        T: DeserializeOwned,
    {
        decode::object(&self.json)
    }

    /// Decodes the object as another type, such as a smaller view of it.
    pub fn decode_as<View: DeserializeOwned>(&self) -> Result<View> {
        decode::object(&self.json)
    }

    /// Decodes only the metadata.
    pub fn metadata(&self) -> Result<Metadata> {
        Ok(self.decode_as::<Meta<()>>()?.metadata)
    }

    /// The object as JSON.
    pub fn json(&self) -> &str {
        &self.json
    }
}

impl<T: Resource> Resource for Raw<T> {
    const METADATA_ONLY: bool = T::METADATA_ONLY;

    fn kind() -> Kind {
        T::kind()
    }
}

impl<'de, T> Deserialize<'de> for Raw<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Ok(Self::new(json.into()))
    }
}

impl<T> Serialize for Raw<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json: &RawValue =
            serde_json::from_str(&self.json).map_err(serde::ser::Error::custom)?;
        json.serialize(serializer)
    }
}

impl<T> Clone for Raw<T> {
    fn clone(&self) -> Self {
        Self::new(self.json.clone())
    }
}

/// Shows only the size, since the object may be a Secret.
impl<T> fmt::Debug for Raw<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Raw({} bytes)", self.json.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDGET: &str = r#"{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"a","labels":{"x":"y"}},"spec":{"size":3}}"#;

    #[test]
    fn a_dynamic_object_is_written_as_it_was_read() {
        let widget: Dynamic = decode::object(WIDGET).unwrap();
        assert_eq!(widget.fields["spec"]["size"], 3);
        assert_eq!(serde_json::to_string(&widget).unwrap(), WIDGET);
    }

    #[test]
    fn a_raw_object_gives_its_metadata_and_hides_its_content() {
        let widget: Raw<Dynamic> = decode::object(WIDGET).unwrap();
        assert_eq!(widget.metadata().unwrap().label("x"), Some("y"));
        assert_eq!(serde_json::to_string(&widget).unwrap(), WIDGET);
        assert!(!format!("{widget:?}").contains("size"));
    }
}
