//! Making an object of the JSON that a server sent.

use std::collections::BTreeMap;
use std::fmt;

use berth_model::child;
use berth_model::key::Key;
use berth_model::kind::Kind;
use berth_model::managed_fields::{Entries, Provenance};
use berth_model::path::Text;
use berth_model::selector::Labels;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Annotations, Body, Form, Object};

/// Names and values as they were sent, quotes and escapes included.
type Fields<'a> = Vec<(&'a str, &'a str)>;

/// An object that has been cut into its fields.
#[derive(Default)]
pub struct Parts<'a> {
    metadata: Fields<'a>,
    managed: &'a str,
    rest: Fields<'a>,
}

impl Parts<'_> {
    pub fn stored_as(mut self, Form { kind, metadata_only }: Form<'_>) -> Object {
        let replaced = |name| kind.is_some() && matches!(name, "\"apiVersion\"" | "\"kind\"");
        self.rest.retain(|(name, _)| !metadata_only && !replaced(*name));
        assemble(kind, &self.metadata, self.managed, &self.rest)
    }
}

impl<'de> DeserializeSeed<'de> for Form<'_> {
    type Value = Object;

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<Object, D::Error> {
        Ok(Parts::deserialize(json)?.stored_as(self))
    }
}

impl<'de> Deserialize<'de> for Parts<'de> {
    fn deserialize<D: de::Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Parts<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    // Values are passed over as raw text, which no depth and no odd type can make fail.
    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(name) = map.next_key::<&RawValue>()? {
            match name.get() {
                "\"metadata\"" => {
                    (self.metadata, self.managed) = map.next_value_seed(MetadataFields)?
                }
                name => self.rest.push((name, map.next_value::<&RawValue>()?.get())),
            }
        }
        Ok(self)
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
        holders: 0.into(),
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
