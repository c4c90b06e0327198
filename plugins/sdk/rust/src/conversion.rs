//! Conversions between the versions of a custom kind.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Map;
use serde_json::value::RawValue;

use crate::decode::{self, encode};
use crate::{Error, Kind, Resource, Result, ResultExt, Value, json};

type Object = Map<String, Value>;
/// From an object's JSON to the fields that it gets in another version.
type Step = Box<dyn Fn(&str) -> Result<Object>>;

/// The parts of `metadata` that a conversion can change.
const MAPS: [&str; 2] = ["labels", "annotations"];

/// Converts a CRD's objects between its versions. `Hub` is the type of one version. Each other is a
/// spoke, with a function to the hub and one back.
///
/// ```
/// # use berth_sdk::prelude::*;
/// # use serde::{Deserialize, Serialize};
/// #[derive(Serialize, Deserialize)]
/// struct V1 {
///     spec: Value,
/// }
/// resource!(V1, "example.com/v1", "Widget");
///
/// #[derive(Serialize, Deserialize)]
/// struct V2 {
///     spec: Value,
/// }
/// resource!(V2, "example.com/v2", "Widget");
///
/// let plugin = Plugin::new().conversion(Conversion::<V1>::hub().spoke(
///     |new: V2| Ok(V1 { spec: json!({"size": new.spec["replicas"]}) }),
///     |old: V1| Ok(V2 { spec: json!({"replicas": old.spec["size"]}) }),
/// ));
/// ```
///
/// A top-level field that a function's result leaves out, such as `status`, is carried over, and one
/// that is written as `null` is removed. So is each label and annotation. The result needs no
/// `apiVersion`, `kind` or `metadata`. The functions can read neither caches nor the cluster.
#[must_use]
pub struct Conversion<Hub> {
    pub(crate) versions: Versions,
    hub: PhantomData<fn(Hub)>,
}

/// A conversion whose types are hidden in its functions.
pub(crate) struct Versions {
    hub: Kind,
    spokes: Vec<Spoke>,
    optional: bool,
}

struct Spoke {
    api_version: String,
    to_hub: Step,
    from_hub: Step,
}

impl<Hub: Resource + DeserializeOwned + Serialize> Conversion<Hub> {
    /// A conversion of `Hub`'s kind. It needs at least one spoke.
    pub fn hub() -> Self {
        let versions = Versions { hub: Hub::kind(), spokes: Vec::new(), optional: false };
        Self { versions, hub: PhantomData }
    }

    /// Adds the version of `T`. From one spoke to another, an object goes through the hub.
    pub fn spoke<T: Resource + DeserializeOwned + Serialize>(
        mut self,
        to_hub: impl Fn(T) -> Result<Hub> + 'static,
        from_hub: impl Fn(Hub) -> Result<T> + 'static,
    ) -> Self {
        let api_version = T::kind().api_version().into();
        let spoke = Spoke { api_version, to_hub: step(to_hub), from_hub: step(from_hub) };
        self.versions.spokes.push(spoke);
        self
    }

    /// Lets the plugin run, without this conversion, where webhooks are not granted or served.
    pub fn optional(mut self) -> Self {
        self.versions.optional = true;
        self
    }
}

fn step<A: DeserializeOwned, B: Serialize>(convert: impl Fn(A) -> Result<B> + 'static) -> Step {
    Box::new(move |json| {
        let converted = convert(decode::private_object(json)?).map_err(|it| about(json, it))?;
        fields(serde_json::to_value(converted).context("cannot encode the object")?)
    })
}

/// Says which object of a list an error is about.
fn about(json: &str, error: Error) -> Error {
    let part = |name| decode::word(json, &["metadata", name]);
    let key: Vec<_> = [part("namespace"), part("name")].into_iter().flatten().collect();
    if key.is_empty() { error } else { Error::new(format_args!("{}: {error}", key.join("/"))) }
}

/// Drops a copied `apiVersion`, and the nulls that an empty type writes, which would mean removal.
fn fields(converted: Value) -> Result<Object> {
    let Value::Object(mut object) = converted else {
        return Err(Error::new("the conversion gave something other than an object"));
    };
    object.retain(|name, value| match name.as_str() {
        "apiVersion" => false,
        "kind" | "metadata" => !value.is_null(),
        _ => true,
    });
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|_, value| !value.is_null() && value != "");
    }
    Ok(object)
}

/// Lays one step's fields over an object, or over those of an earlier step. Nulls stay.
fn overlay(mut under: Object, over: Object) -> Object {
    for (name, value) in over {
        match (under.get_mut(&name), value) {
            (Some(Value::Object(metadata)), Value::Object(changes)) if name == "metadata" => {
                for (name, value) in changes {
                    match (metadata.get_mut(&name), value) {
                        (Some(Value::Object(map)), Value::Object(entries)) => map.extend(entries),
                        (_, value) => drop(metadata.insert(name, value)),
                    }
                }
            }
            (_, value) => drop(under.insert(name, value)),
        }
    }
    under
}

impl Versions {
    /// `None` for the hub.
    fn spoke(&self, api_version: &str) -> Result<Option<&Spoke>> {
        match self.spokes.iter().find(|spoke| spoke.api_version == api_version) {
            None if api_version != self.hub.api_version() => {
                Err(Error::new(format!("the conversion has no version {api_version}")))
            }
            spoke => Ok(spoke),
        }
    }

    fn convert_one(&self, json: &str, to: Option<&Spoke>) -> Result<Object> {
        match (self.spoke(decode::word(json, &["apiVersion"]).unwrap_or_default())?, to) {
            (None, None) => Ok(Object::new()),
            (Some(from), None) => (from.to_hub)(json),
            (None, Some(to)) => (to.from_hub)(json),
            (Some(from), Some(to)) => {
                let first = (from.to_hub)(json)?;
                let second = (to.from_hub)(&self.in_hub(json, first.clone())?)?;
                Ok(overlay(first, second))
            }
        }
    }

    /// The object as the host would complete it, so that a second step sees what is carried over.
    fn in_hub(&self, json: &str, fields: Object) -> Result<String> {
        let mut object = overlay(decode::private_object(json)?, fields);
        object.retain(|_, value| !value.is_null());
        for name in MAPS {
            let map = object.get_mut("metadata").and_then(|metadata| metadata.get_mut(name));
            if let Some(Value::Object(map)) = map {
                map.retain(|_, value| !value.is_null());
            }
        }
        object.insert("apiVersion".into(), self.hub.api_version().into());
        object.insert("kind".into(), self.hub.name().into());
        Ok(encode(&object))
    }
}

/// A [`Conversion`] behind a vtable, so that a plugin without one has none of its code.
pub(crate) trait AnyConversion {
    /// Its entry in the descriptor.
    fn declare(&self) -> Value;
    /// The answer, or `None` if the request is for another kind.
    fn convert(&self, request: &str) -> Result<Option<String>>;
}

impl AnyConversion for Versions {
    fn declare(&self) -> Value {
        let spokes = self.spokes.iter().map(|spoke| spoke.api_version.as_str());
        let versions: Value = [self.hub.api_version()].into_iter().chain(spokes).collect();
        let mut entry = json!({"apiVersions": versions, "kind": self.hub.name()});
        if let Some(resource) = self.hub.plural() {
            entry["resource"] = resource.into();
        }
        if self.optional {
            entry["optional"] = true.into();
        }
        entry
    }

    fn convert(&self, request: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Request {
            kind: String,
            api_version: String,
            objects: Vec<Box<RawValue>>,
        }

        let Request { kind, api_version, objects } = decode::value("the request", request)?;
        let (true, Ok(to)) = (kind == self.hub.name(), self.spoke(&api_version)) else {
            return Ok(None);
        };
        let objects = objects.iter().map(|json| Ok(encode(&self.convert_one(json.get(), to)?)));
        Ok(Some(format!(r#"{{"objects":[{}]}}"#, objects.collect::<Result<Vec<_>>>()?.join(","))))
    }
}

/// The answer for a call that failed.
pub(crate) fn failure(error: Error) -> String {
    format!(r#"{{"error":{}}}"#, encode(&error.to_string()))
}
