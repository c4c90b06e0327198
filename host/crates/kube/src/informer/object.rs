//! An object as it is stored: JSON, plain or packed, and the few fields that are needed often.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use berth_model::child;
use berth_model::key::Key;
use berth_model::kind::Kind;
use berth_model::managed_fields::{Entries, Provenance};
use berth_model::path::Text;
use berth_model::selector::Labels;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::packing::{Dictionary, Packed};

/// It has no `Debug`, so that no Secret reaches a log by accident.
#[derive(PartialEq)]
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
    /// Last, as it is the dearest to compare.
    body: Body,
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

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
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
}

impl Form<'_> {
    /// A whole object, such as a reply, as a store of this form would hold it.
    pub fn of(self, whole: &Object) -> Option<Object> {
        Object::parse(whole.json().as_bytes(), self).ok()
    }
}

impl Object {
    /// Reads one object, such as the reply to a write.
    pub fn parse(json: &[u8], form: Form<'_>) -> Result<Self, serde_json::Error> {
        form.deserialize(&mut serde_json::Deserializer::from_slice(json))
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

impl<'de> DeserializeSeed<'de> for Form<'_> {
    type Value = Object;

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<Object, D::Error> {
        json.deserialize_map(self)
    }
}

/// Names and values as they were sent, quotes and escapes included.
type Fields<'a> = Vec<(&'a str, &'a str)>;

impl<'de> Visitor<'de> for Form<'_> {
    type Value = Object;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    // Values are passed over as raw text, which no depth and no odd type can make fail.
    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Object, M::Error> {
        let (mut metadata, mut managed, mut rest) = (Fields::new(), "", Fields::new());
        while let Some(name) = map.next_key::<&RawValue>()? {
            if name.get() == "\"metadata\"" {
                (metadata, managed) = map.next_value_seed(MetadataFields)?;
                continue;
            }
            let value = map.next_value::<&RawValue>()?;
            let replaced =
                self.kind.is_some() && matches!(name.get(), "\"apiVersion\"" | "\"kind\"");
            if !replaced && !self.metadata_only {
                rest.push((name.get(), value.get()));
            }
        }
        Ok(assemble(self.kind, &metadata, managed, &rest))
    }
}

/// Gives `managedFields` apart from the others.
struct MetadataFields;

impl<'de> DeserializeSeed<'de> for MetadataFields {
    type Value = (Fields<'de>, &'de str);

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for MetadataFields {
    type Value = (Fields<'de>, &'de str);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("metadata")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let (mut fields, mut managed) = (Fields::with_capacity(12), "");
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            match name.get() {
                "\"managedFields\"" => managed = value.get(),
                name => fields.push((name, value.get())),
            }
        }
        Ok((fields, managed))
    }
}

fn assemble(
    kind: Option<&Kind>,
    metadata: &Fields<'_>,
    managed: &str,
    rest: &Fields<'_>,
) -> Object {
    let raw = |wanted| metadata.iter().find(|(name, _)| *name == wanted).map_or("null", |f| f.1);
    let text = |name| serde_json::from_str::<Text>(raw(name)).unwrap_or_default().0;
    let labels = serde_json::from_str::<BTreeMap<Text, Text>>(raw("\"labels\""));
    let (labels, uid) = (Labels::from_iter(labels.unwrap_or_default()), text("\"uid\""));
    let (mut provenance, mut managed_fields) = (Provenance::Unknown, String::new());
    if let Some(plugin) = labels.get(child::PLUGIN_LABEL) {
        let entries = Entries::of(&child::field_manager(plugin), managed);
        let annotations = serde_json::from_str(raw("\"annotations\"")).unwrap_or_default();
        provenance = of_marks(&annotations, &entries, &uid, &text("\"creationTimestamp\""));
        managed_fields = entries.fields();
    }

    let head = match kind {
        Some(kind) => {
            ["{\"apiVersion\":\"", kind.api_version(), "\",\"kind\":\"", kind.kind(), "\","]
        }
        None => ["{", "", "", "", ""],
    };
    let fields = metadata.iter().chain(rest).map(|(name, value)| name.len() + value.len() + 2);
    let size = head.iter().map(|part| part.len()).chain(fields).sum::<usize>();
    let mut json = String::with_capacity(size + "\"metadata\":{}".len() + managed_fields.len());
    json.extend(head);
    json.push_str("\"metadata\":");
    let start = json.len() as u32;
    json.push('{');
    for (position, (name, value)) in metadata.iter().enumerate() {
        json.extend([if position == 0 { "" } else { "," }, name, ":", value]);
    }
    json.push('}');
    let end = json.len() as u32;
    for (name, value) in rest {
        json.extend([",", name, ":", value]);
    }
    json.push('}');
    let length = json.len() as u32;
    json.push_str(&managed_fields);

    let finalizers = serde_json::from_str::<Option<_>>(raw("\"finalizers\""));
    Object {
        key: Key::new(&text("\"namespace\""), &text("\"name\"")),
        uid: uid.into(),
        resource_version: text("\"resourceVersion\"").into(),
        generation: raw("\"generation\"").parse().unwrap_or(0),
        deleting: raw("\"deletionTimestamp\"") != "null",
        labels,
        finalizers: finalizers.ok().flatten().unwrap_or_default(),
        provenance,
        metadata: start..end,
        length,
        body: Body::Plain(json.into()),
    }
}

fn of_marks(marks: &Annotations, entries: &Entries<'_>, uid: &str, created: &str) -> Provenance {
    match &marks.mark {
        Some(mark) if marks.seal.as_ref().is_some_and(|it| *it == child::seal(uid, mark)) => {
            Provenance::Here
        }
        Some(_) => entries.provenance(child::MARK_ANNOTATION, created),
        None => entries.provenance(child::KEY_ANNOTATION, created),
    }
}

impl Object {
    /// For tests: an object with this metadata and nothing else.
    pub fn example(metadata: serde_json::Value) -> std::sync::Arc<Self> {
        let json = serde_json::json!({"metadata": metadata}).to_string();
        Self::parse(json.as_bytes(), Form { kind: None, metadata_only: false }).unwrap().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str, metadata_only: bool) -> Object {
        let kind = Kind::new("apps/v1", "Deployment", None).unwrap();
        Object::parse(json.as_bytes(), Form { kind: Some(&kind), metadata_only }).unwrap()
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
    fn an_odd_object_is_stored_all_the_same() {
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let json =
            format!(r#"{{"metadata":{{"name":"n","labels":7,"uid":[]}},"spec":{deep},"x":1e999}}"#);
        let object = parse(&json, false);
        assert_eq!(object.key.as_str(), "n");
        assert!(object.json().contains(&deep));
    }
}
