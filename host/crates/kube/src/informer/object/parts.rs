//! Making an object of the JSON that a server sent.

use std::collections::BTreeMap;
use std::ops::Range;

use berth_model::child;
use berth_model::key::Key;
use berth_model::managed_fields::{Entries, Provenance};
use berth_model::path::Text;
use berth_model::projection::{self, Projection};
use berth_model::scan::{Malformed, Scanner};
use berth_model::selector::Labels;

use super::{Annotations, Body, Form, Object};

/// Names and values as they were sent, quotes and escapes included.
type Fields<'a> = Vec<(&'a str, &'a str)>;

/// An object that has been cut into its fields.
pub struct Parts<'a> {
    metadata: Fields<'a>,
    managed: &'a str,
    rest: Fields<'a>,
}

impl<'a> Parts<'a> {
    /// Values are passed over as text, which no depth and no odd type can make fail.
    pub fn read(json: &mut Scanner<'a>) -> Result<Self, Malformed> {
        let mut parts = Self { metadata: Vec::new(), managed: "", rest: Vec::new() };
        json.fields(|name, json| {
            if name != "\"metadata\"" {
                return json.value().map(|value| parts.rest.push((name, value)));
            }
            parts.metadata = Fields::with_capacity(12);
            json.fields(|name, json| {
                match name {
                    "\"managedFields\"" => parts.managed = json.value()?,
                    _ => parts.metadata.push((name, json.value()?)),
                }
                Ok(())
            })
        })?;
        Ok(parts)
    }

    pub fn stored_as(self, form: Form<'_>) -> Object {
        let raw = |wanted| self.metadata.iter().find(|it| it.0 == wanted).map_or("null", |it| it.1);
        let text = |name| serde_json::from_str::<Text>(raw(name)).unwrap_or_default().0;
        let labels = serde_json::from_str::<BTreeMap<Text, Text>>(raw("\"labels\""));
        let (labels, uid) = (Labels::from_iter(labels.unwrap_or_default()), text("\"uid\""));
        let (mut provenance, mut managed_fields) = (Provenance::Unknown, String::new());
        if let Some(plugin) = labels.get(child::PLUGIN_LABEL) {
            let entries = Entries::of(&child::field_manager(plugin), self.managed);
            let annotations = serde_json::from_str(raw("\"annotations\"")).unwrap_or_default();
            provenance = of_marks(&annotations, &entries, &uid, &text("\"creationTimestamp\""));
            managed_fields = entries.fields();
        }
        let (json, metadata, length) = self.write(form, &managed_fields);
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
            metadata,
            length,
            holders: 0.into(),
            body: Body::Plain(json),
        }
    }

    /// The text to store, the place of its metadata, and the length of its JSON.
    pub(super) fn write(&self, form: Form<'_>, managed: &str) -> (Box<str>, Range<u32>, u32) {
        let Form { kind, metadata_only, projection } = form;
        let head = match kind {
            Some(kind) => {
                ["{\"apiVersion\":\"", kind.api_version(), "\",\"kind\":\"", kind.kind(), "\","]
            }
            None => ["{", "", "", "", ""],
        };
        let replaced = |name| kind.is_some() && matches!(name, "\"apiVersion\"" | "\"kind\"");
        let rest = self.rest.iter().filter(|(name, _)| !metadata_only && !replaced(*name));
        let of_metadata = projection.field("metadata").unwrap_or(&projection::WHOLE);
        // Only beside whole metadata can they prove anything.
        let managed = if of_metadata.is_whole() { managed } else { "" };
        let sizes = self.metadata.iter().chain(rest.clone()).map(|it| it.0.len() + it.1.len() + 2);
        let size = head.iter().map(|part| part.len()).chain(sizes).sum::<usize>();
        let mut json = String::with_capacity(size + "\"metadata\":{}".len() + managed.len());
        json.extend(head);
        json.push_str("\"metadata\":");
        let start = json.len() as u32;
        json.push('{');
        write_fields(self.metadata.iter(), of_metadata, &mut json);
        json.push('}');
        let end = json.len() as u32;
        write_fields(rest, projection, &mut json);
        json.push('}');
        let length = json.len() as u32;
        json.push_str(managed);
        // A copy of one that was cut, as an allocation that shrinks leaves a hole beside it.
        let json = if projection.is_whole() { json.into() } else { json.as_str().into() };
        (json, start..end, length)
    }
}

fn write_fields<'a>(
    fields: impl Iterator<Item = &'a (&'a str, &'a str)>,
    chosen: &Projection,
    json: &mut String,
) {
    for (name, value) in fields {
        let part = if chosen.is_whole() { Some(chosen) } else { chosen.quoted_field(name) };
        if let Some(part) = part {
            json.extend([if json.ends_with('{') { "" } else { "," }, name, ":"]);
            part.cut_into(value, json);
        }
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
