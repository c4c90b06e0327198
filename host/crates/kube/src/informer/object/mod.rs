//! An object as it is stored: JSON, plain or packed, and the few fields that are needed often.

mod parts;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU32;

use berth_model::key::Key;
use berth_model::kind::Kind;
use berth_model::managed_fields::Provenance;
use berth_model::projection::{self, Projection};
use berth_model::scan::{Malformed, Scanner};
use berth_model::selector::Labels;
use serde::Deserialize;
use serde::de;

pub(super) use self::parts::Parts;
use super::packing::{Dictionary, Packed};

/// What an object's six allocations, and its place in the pool, take beyond their contents.
const OVERHEAD: usize = 128;

/// It has no `Debug`, so that no Secret reaches a log by accident.
pub struct Object {
    pub key: Key,
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    pub generation: i64,
    pub deleting: bool,
    pub labels: Labels,
    pub finalizers: Box<[String]>,
    /// Of a child's marks.
    pub provenance: Provenance,
    /// Where the value of `metadata` lies in the JSON.
    metadata: Range<u32>,
    /// Of the JSON. After it, a child's body has the fields that its plugin manages.
    length: u32,
    /// How many stores hold it.
    pub(super) holders: AtomicU32,
    body: Body,
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        // A server orders a custom resource's metadata in one way alone, and in another in the whole.
        let is_reordered = || {
            let value = self.value();
            !value.is_null()
                && value == other.value()
                && self.managed_fields() == other.managed_fields()
        };
        (&self.resource_version, self.length, self.provenance)
            == (&other.resource_version, other.length, other.provenance)
            && (self.text() == other.text() || is_reordered())
    }
}

enum Body {
    Plain(Box<str>),
    /// With the length of the text.
    Packed(Packed, u32),
}

impl Body {
    fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Plain(text) => Cow::Borrowed(text),
            Self::Packed(packed, length) => Cow::Owned(packed.unpack(*length as usize)),
        }
    }
}

/// The parts of the metadata that are read only now and then.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub annotations: Annotations,
    pub owner_references: Vec<Owner>,
    pub deletion_grace_period_seconds: Option<i64>,
}

/// Those of `model::child`.
#[derive(Debug, Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "berth.dev/owner-key")]
    pub owner_key: Option<String>,
    #[serde(rename = "berth.dev/child")]
    pub mark: Option<String>,
    #[serde(rename = "berth.dev/seal")]
    pub seal: Option<String>,
    #[serde(rename = "berth.dev/applied")]
    pub applied: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

/// How the objects of one list or watch are stored.
#[derive(Clone, Copy)]
pub struct Form<'a> {
    /// Items of lists do not say their kind, and metadata-only objects say another. Without it,
    /// an object keeps what it says.
    pub kind: Option<&'a Kind>,
    pub metadata_only: bool,
    pub projection: &'a Projection,
}

impl<'a> Form<'a> {
    pub const fn whole(kind: Option<&'a Kind>) -> Self {
        Self { kind, metadata_only: false, projection: &projection::WHOLE }
    }

    /// A whole object, such as a reply, as a store of this form would hold it.
    pub fn of(self, whole: &Object) -> Option<Object> {
        Object::parse(whole.json().as_bytes(), self).ok()
    }
}

impl Object {
    /// Reads one object, such as the reply to a write.
    pub fn parse(json: &[u8], form: Form<'_>) -> Result<Self, Malformed> {
        Ok(Parts::read(&mut Scanner::new(str::from_utf8(json)?))?.stored_as(form))
    }

    /// Without `managedFields`.
    pub fn json(&self) -> Cow<'_, str> {
        match self.body.text() {
            Cow::Borrowed(text) => text[..self.size()].into(),
            Cow::Owned(mut text) => {
                text.truncate(self.size());
                text.into()
            }
        }
    }

    /// [`Self::json`] of the chosen fields.
    pub fn json_of(&self, fields: &Projection) -> Cow<'_, str> {
        fields.cut(self.json())
    }

    /// For a child, [`Entries::fields`] of the plugin that its label names. Otherwise empty.
    pub fn managed_fields(&self) -> String {
        self.body.text()[self.size()..].to_owned()
    }

    /// All that is stored, as a dictionary is made of it.
    pub(super) fn text(&self) -> Cow<'_, str> {
        self.body.text()
    }

    /// The same object in less memory, where that pays.
    pub(super) fn packed(mut self, dictionary: &Dictionary) -> Self {
        if let Body::Plain(text) = &self.body
            && let Some(packed) = dictionary.pack(text)
        {
            self.body = Body::Packed(packed, text.len() as u32);
        }
        self
    }

    /// The same object as a store of `form` holds it. It must have all that such a store keeps.
    pub(super) fn reduced(&self, form: Form<'_>) -> Self {
        let text = self.text();
        let (json, managed) = text.split_at(self.size());
        let parts = Parts::read(&mut Scanner::new(json)).expect("it was read once before");
        let (text, metadata, length) = parts.write(form, managed);
        Self {
            key: self.key.clone(),
            uid: self.uid.clone(),
            resource_version: self.resource_version.clone(),
            labels: self.labels.clone(),
            finalizers: self.finalizers.clone(),
            metadata,
            length,
            holders: AtomicU32::new(0),
            body: Body::Plain(text),
            ..*self
        }
    }

    /// The bytes of memory that it takes.
    pub(super) fn footprint(&self) -> u64 {
        let body = match &self.body {
            Body::Plain(text) => text.len(),
            Body::Packed(packed, _) => packed.size(),
        };
        let names = self.key.as_str().len() + self.uid.len() + self.resource_version.len();
        let finalizers = self.finalizers.iter().map(|it| size_of::<String>() + it.len());
        (size_of::<Self>()
            + OVERHEAD
            + body
            + names
            + self.labels.size()
            + finalizers.sum::<usize>()) as u64
    }

    /// `null` if it is nested too deeply to be built.
    pub fn value(&self) -> serde_json::Value {
        serde_json::from_str(&self.json()).unwrap_or_default()
    }

    pub fn metadata(&self) -> Metadata {
        self.decode_metadata()
    }

    pub fn annotations(&self) -> BTreeMap<String, String> {
        #[derive(Default, Deserialize)]
        struct Annotated {
            annotations: BTreeMap<String, String>,
        }
        self.decode_metadata::<Annotated>().annotations
    }

    fn decode_metadata<T: de::DeserializeOwned + Default>(&self) -> T {
        let json = self.json();
        let metadata = json.get(self.metadata.start as usize..self.metadata.end as usize);
        metadata.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    /// Bytes of JSON, packed or not.
    pub fn size(&self) -> usize {
        self.length as usize
    }
}

impl Object {
    /// For tests: an object with this metadata and nothing else.
    pub fn example(metadata: serde_json::Value) -> std::sync::Arc<Self> {
        let json = serde_json::json!({"metadata": metadata}).to_string();
        Self::parse(json.as_bytes(), Form::whole(None)).unwrap().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str, metadata_only: bool) -> Object {
        let kind = Kind::new("apps/v1", "Deployment", None).unwrap();
        Object::parse(json.as_bytes(), Form { metadata_only, ..Form::whole(Some(&kind)) }).unwrap()
    }

    #[test]
    fn the_kind_is_added_and_managed_fields_are_dropped() {
        let json = r#"{"kind":"X","a\"":[1],"metadata":{"name":"n","managedFields":[{}],"finalizers":["f"]}}"#;
        let head = r#"{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"n","finalizers":["f"]}"#;
        assert_eq!(parse(json, false).json(), format!(r#"{head},"a\"":[1]}}"#));
        assert_eq!(parse(json, true).json(), format!("{head}}}"));
        assert!(parse(json, true).has_finalizer("f"));
    }

    #[test]
    fn a_projection_cuts_the_json_and_leaves_what_selects_the_object() {
        let kind = Kind::new("v1", "Pod", None).unwrap();
        let paths = ["metadata.name", "spec.a"].map(|path| path.parse().unwrap());
        let form = Form { projection: &paths.into_iter().collect(), ..Form::whole(Some(&kind)) };
        let json = br#"{"metadata":{"name":"n","labels":{"l":"1"}},"spec":{"a":1,"b":2},"c":3}"#;
        let (cut, whole) = (Object::parse(json, form), Object::parse(json, Form::whole(form.kind)));
        for object in [cut.unwrap(), whole.unwrap().reduced(form)] {
            let expected =
                r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"n"},"spec":{"a":1}}"#;
            assert_eq!((&*object.json(), object.labels.get("l")), (expected, Some("1")));
        }
    }

    #[test]
    fn an_odd_object_is_stored_all_the_same() {
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let json =
            format!(r#"{{"metadata":{{"name":"n","labels":7,"uid":[]}},"spec":{deep},"x":1e999}}"#);
        let object = parse(&json, false);
        assert_eq!(object.key.as_str(), "n");
        assert!(object.json().contains(&deep));
    }
}
