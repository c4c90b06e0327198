//! A ConversionReview, the plugin's part in it, and its response.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::json;

const API_VERSION: &str = "apiextensions.k8s.io/v1";
const KIND: &str = "ConversionReview";

/// A list that a client does not page comes as one review.
pub const MAX_BYTES: usize = 128 << 20;
/// The most objects in one call of the plugin, and the bytes past which it takes no further one.
const BATCH: (usize, usize) = (64, 256 << 10);

/// Fields stay text, so that no number is rounded.
type Fields = BTreeMap<String, Box<RawValue>>;

/// What the API server asks.
#[derive(Debug)]
pub struct Request<'a> {
    uid: String,
    pub api_version: String,
    /// Each with the apiVersion that it has.
    pub objects: Vec<(String, &'a RawValue)>,
}

impl<'a> Request<'a> {
    /// An error quotes no object.
    pub fn parse(review: &'a str) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Review<'a> {
            api_version: String,
            kind: String,
            #[serde(borrow)]
            request: Asked<'a>,
        }
        #[derive(Deserialize)]
        struct Asked<'a> {
            uid: String,
            #[serde(rename = "desiredAPIVersion")]
            desired: String,
            #[serde(borrow)]
            objects: Vec<&'a RawValue>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Typed {
            api_version: String,
        }
        let expected = format!("expected a {KIND} of {API_VERSION}");
        let Review { api_version, kind, request } =
            json::decode(review).map_err(|error| format!("{expected}: {error}"))?;
        if api_version != API_VERSION || kind != KIND {
            return Err(expected);
        }
        let typed = |(at, object): (usize, &'a RawValue)| {
            let typed = serde_json::from_str::<Typed>(object.get()).ok();
            let typed = typed.filter(|_| object.get().starts_with('{'));
            let typed =
                typed.ok_or_else(|| format!("{expected}: request.objects[{at}] has no apiVersion"));
            typed.map(|it| (it.api_version, object))
        };
        let objects =
            request.objects.into_iter().enumerate().map(typed).collect::<Result<_, _>>()?;
        Ok(Self { uid: request.uid, api_version: request.desired, objects })
    }

    /// Every apiVersion that a converter must know for it.
    pub fn versions(&self) -> impl Iterator<Item = &str> {
        self.objects
            .iter()
            .map(|(version, _)| version)
            .chain([&self.api_version])
            .map(String::as_str)
    }

    /// The objects that have another version, in groups that each fit one call.
    pub fn batches(&self) -> Vec<Vec<&'a RawValue>> {
        let (mut batches, mut bytes) = (Vec::<Vec<_>>::new(), 0);
        for (_, object) in self.objects.iter().filter(|(version, _)| *version != self.api_version) {
            bytes += object.get().len();
            match batches.last_mut().filter(|it| it.len() < BATCH.0 && bytes <= BATCH.1) {
                Some(batch) => batch.push(*object),
                None => {
                    bytes = object.get().len();
                    batches.push(vec![*object]);
                }
            }
        }
        batches
    }

    /// What the export `convert` is given.
    pub fn for_plugin(&self, kind: &str, objects: &[&RawValue]) -> String {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Given<'a> {
            kind: &'a str,
            api_version: &'a str,
            objects: &'a [&'a RawValue],
        }
        let given = Given { kind, api_version: &self.api_version, objects };
        serde_json::to_string(&given).expect("plain data serialises")
    }

    /// Reads the plugin's answer for `batch`, and gives whole objects.
    pub fn complete(
        &self,
        batch: &[&RawValue],
        answer: &str,
    ) -> Result<Vec<Box<RawValue>>, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Answer<'a> {
            #[serde(borrow)]
            objects: Option<Vec<&'a RawValue>>,
            error: Option<String>,
        }
        let invalid = |error: String| format!("its answer is invalid: {error}");
        let Answer { objects, error } = json::decode(answer).map_err(invalid)?;
        error.map_or(Ok(()), Err)?;
        let objects = objects.unwrap_or_default();
        if objects.len() != batch.len() {
            return Err(invalid(format!("it has {} objects for {}", objects.len(), batch.len())));
        }
        let one =
            |(old, new): (&&RawValue, &RawValue)| self.complete_one(old, new).map_err(invalid);
        batch.iter().zip(objects).map(one).collect()
    }

    fn complete_one(&self, old: &RawValue, new: &RawValue) -> Result<Box<RawValue>, String> {
        let fields = |it: &RawValue| {
            serde_json::from_str::<Fields>(it.get()).map_err(|_| "an item is no object".to_owned())
        };
        let value = |it: Option<&Box<RawValue>>| {
            it.and_then(|it| serde_json::from_str::<Value>(it.get()).ok()).unwrap_or_default()
        };
        let (mut whole, mut new) = (fields(old)?, fields(new)?);
        let (mut metadata, given) =
            (value(whole.get("metadata")), value(new.remove("metadata").as_ref()));
        let kinds = (value(whole.get("kind")), value(new.remove("kind").as_ref()));
        let fixed =
            ["name", "namespace", "uid"].map(|field| (field, &metadata[field], &given[field]));
        for (field, old, new) in [("kind", &kinds.0, &kinds.1)].into_iter().chain(fixed) {
            if old != new && !new.is_null() && new != "" {
                return Err(format!("it changes the {field} of an object, or their order"));
            }
        }
        for field in ["labels", "annotations"] {
            if let (Value::Object(metadata), Value::Object(entries)) =
                (&mut metadata, &given[field])
            {
                set_entries(metadata, field, entries)?;
            }
        }
        new.insert("metadata".into(), raw(&metadata));
        new.insert("apiVersion".into(), raw(&self.api_version));
        for (name, value) in new {
            // Go reads names in any case, and writes them as its fields have them.
            let is_twin = |other: &&String| **other != name && other.eq_ignore_ascii_case(&name);
            if let Some(twin) = whole.keys().find(is_twin).filter(|_| !whole.contains_key(&name)) {
                return Err(format!(
                    "its type writes {name:?} for the field {twin:?}; give it that name in JSON"
                ));
            }
            match value.get() {
                "null" => whole.remove(&name),
                _ => whole.insert(name, value),
            };
        }
        Ok(raw(&whole))
    }

    /// The ConversionReview that answers it. `converted` has the objects of all batches.
    pub fn response(&self, converted: &[Box<RawValue>]) -> String {
        let mut converted = converted.iter().map(Box::as_ref);
        let objects = self.objects.iter().filter_map(|(version, object)| {
            if *version == self.api_version { Some(*object) } else { converted.next() }
        });
        let (uid, objects) = (raw(&self.uid), Vec::from_iter(objects.map(RawValue::get)).join(","));
        format!(
            r#"{{"apiVersion":"{API_VERSION}","kind":"{KIND}","response":{{"uid":{uid},"result":{{"status":"Success"}},"convertedObjects":[{objects}]}}}}"#
        )
    }
}

fn set_entries(
    metadata: &mut Map<String, Value>,
    field: &str,
    entries: &Map<String, Value>,
) -> Result<(), String> {
    let mut all = match metadata.remove(field) {
        Some(Value::Object(all)) => all,
        _ => Map::new(),
    };
    for (name, value) in entries {
        match value {
            Value::Null => all.remove(name),
            Value::String(_) => all.insert(name.clone(), value.clone()),
            _ => return Err(format!("one of the {field} is no text")),
        };
    }
    metadata.extend((!all.is_empty()).then(|| (field.to_owned(), all.into())));
    Ok(())
}

fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("plain data serialises")
}
