//! The CustomResourceDefinitions that a module carries.

use std::path::Path;

use serde_json::{Value, json};

use crate::kind::Kind;
use crate::webhook::Conversion;
use crate::webhook::configuration::path_in;
use crate::yaml::{Format, Source};

/// Of all that one module carries.
pub const MAX_BYTES: usize = 4 << 20;
/// An annotation: the versions that are to be served once the conversion is registered, joined by commas.
pub const UNSERVED: &str = "berth.dev/unserved";
const FORMAT: Format = Format { max_bytes: MAX_BYTES, max_depth: 120, last_key_wins: true };

#[derive(Clone, Debug, PartialEq)]
pub struct Crd {
    pub name: String,
    /// With no status, and of its metadata only the name, the labels and the annotations.
    pub object: Value,
}

/// How a CRD that the host applies gets from one version to another.
pub enum Converter<'a> {
    /// The plugin declares no conversion for it.
    Undeclared,
    /// It declares an optional one, which it cannot have here.
    Unavailable,
    /// With the `spec.conversion` to set, unless someone else registers the host's webhooks.
    Plugin(&'a Conversion, Option<Value>),
}

impl Crd {
    /// Reads one entry of a descriptor: an object, or a text of YAML documents.
    pub fn all_in(entry: Value) -> Result<Vec<Self>, String> {
        let Value::String(text) = entry else { return Ok(vec![Self::new(entry)?]) };
        let source = Source::new(Path::new("its YAML"), text.as_bytes(), FORMAT);
        let documents = source.and_then(|it| it.documents()).map_err(|error| error.to_string())?;
        documents.into_iter().map(|document| Self::new(document.value)).collect()
    }

    fn new(mut given: Value) -> Result<Self, String> {
        if given["apiVersion"] != "apiextensions.k8s.io/v1"
            || given["kind"] != "CustomResourceDefinition"
        {
            return Err("expected a CustomResourceDefinition of apiextensions.k8s.io/v1".into());
        }
        let mut spec = given["spec"].take();
        let text = |pointer| spec.pointer(pointer).and_then(Value::as_str);
        let (Some(group), Some(kind), Some(version)) =
            (text("/group"), text("/names/kind"), text("/versions/0/name"))
        else {
            return Err("it needs spec.group, spec.names.kind and spec.versions".into());
        };
        let kind = Kind::new(&format!("{group}/{version}"), kind, text("/names/plural"));
        let kind = kind.map_err(|error| error.to_string())?;
        spec["names"]["plural"] = kind.resource().into();
        let mut metadata = json!({"name": kind.qualified()});
        for field in
            ["labels", "annotations"].into_iter().filter(|it| given["metadata"][it].is_object())
        {
            metadata[field] = given["metadata"][field].clone();
        }
        let object = json!({"apiVersion": given["apiVersion"], "kind": given["kind"], "metadata": metadata, "spec": spec});
        Ok(Self { name: kind.qualified(), object })
    }

    /// The kind in each version that is served, and whether that has the status subresource.
    pub fn served(&self) -> Vec<(Kind, bool)> {
        let spec = &self.object["spec"];
        let versions = spec["versions"].as_array().into_iter().flatten();
        let served = versions.filter(|version| version["served"] == true).filter_map(|version| {
            let api_version = format!("{}/{}", spec["group"].as_str()?, version["name"].as_str()?);
            let names = &spec["names"];
            let kind = Kind::new(&api_version, names["kind"].as_str()?, names["plural"].as_str());
            Some((kind.ok()?, version["subresources"]["status"].is_object()))
        });
        served.collect()
    }

    /// It would have the API server call an address of the module's choosing.
    pub fn has_webhook(&self) -> bool {
        let conversion = &self.object["spec"]["conversion"];
        !conversion["webhook"].is_null() || conversion["strategy"] == "Webhook"
    }

    /// What to apply over `existing`: with the stored versions and the fields that it has and this
    /// lacks, as the server would drop their data.
    pub fn over(&self, existing: &Value) -> Value {
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let (stored, mut versions) =
            (items(&existing["status"]["storedVersions"]), items(&self.object["spec"]["versions"]));
        for mut old in items(&existing["spec"]["versions"]) {
            if let Some(new) = versions.iter_mut().find(|new| new["name"] == old["name"]) {
                keep_fields(new, &old, "/schema/openAPIV3Schema");
            } else if stored.contains(&old["name"]) {
                old["storage"] = false.into();
                versions.push(old);
            }
        }
        let mut object = self.object.clone();
        object["spec"]["versions"] = versions.into();
        object
    }
}

/// Gives `crd`, which is to be applied over `existing`, its conversion. Versions that need one are
/// never served or stored without it, as the server would then prune their fields.
pub fn set_conversion(
    crd: &mut Value,
    existing: &Value,
    plugin: &str,
    converter: Converter<'_>,
) -> Result<(), String> {
    let current = Some(&existing["spec"]["conversion"]).filter(|it| it["strategy"] == "Webhook");
    let is_own = current
        .and_then(|it| path_in(&it["webhook"]["clientConfig"]))
        .is_some_and(|it| it.plugin == plugin);
    let (conversion, stanza) = match converter {
        Converter::Undeclared if !is_own => return Ok(()),
        Converter::Undeclared => (None, None),
        Converter::Plugin(conversion, stanza) if stanza.is_some() || current.is_some() => {
            (Some(conversion), stanza)
        }
        Converter::Unavailable if current.is_some() && !is_own => {
            crd["spec"].as_object_mut().map(|spec| spec.remove("conversion"));
            return Ok(());
        }
        Converter::Plugin(..) | Converter::Unavailable => {
            stop_serving_others(crd);
            (None, None)
        }
    };
    let used = versions_in_use(crd, existing);
    let is_known = |version: &&str| conversion.is_some_and(|it| it.has_version(version));
    if used.len() > 1 && !used.iter().all(is_known) {
        return Err(format!(
            "it would serve or store {}, and nothing would convert between them all",
            used.join(", ")
        ));
    }
    // Left out of an apply, it would fall back to the strategy None.
    match stanza.or(current.cloned()) {
        Some(stanza) => crd["spec"]["conversion"] = stanza,
        None => drop(crd["spec"].as_object_mut().map(|spec| spec.remove("conversion"))),
    }
    Ok(())
}

/// Has `crd` go on storing the version that `existing` stores, and says whether it would not have.
pub fn keep_storage(crd: &mut Value, existing: &Value) -> bool {
    let stored = |crd: &Value| {
        let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
        versions.find(|it| it["storage"] == true).map(|it| it["name"].clone())
    };
    let Some(old) = stored(existing).filter(|old| stored(crd).is_some_and(|new| new != *old))
    else {
        return false;
    };
    for version in
        crd["spec"]["versions"].as_array_mut().into_iter().flatten().filter(|it| it.is_object())
    {
        version["storage"] = (version["name"] == old).into();
    }
    true
}

/// The versions that `crd` serves or stores, or in which `existing` may have objects.
pub fn versions_in_use<'a>(crd: &'a Value, existing: &Value) -> Vec<&'a str> {
    let stored = existing["status"]["storedVersions"].as_array().map_or(&[][..], Vec::as_slice);
    let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    let used = versions
        .filter(|it| it["served"] == true || it["storage"] == true || stored.contains(&it["name"]));
    used.filter_map(|it| it["name"].as_str()).collect()
}

/// Has a CRD serve no version but the one that it stores, and gives the names of the others that it served.
pub fn stop_serving_others(crd: &mut Value) -> Vec<String> {
    let versions = crd["spec"]["versions"].as_array_mut().into_iter().flatten();
    let others = versions.filter(|it| it["served"] == true && it["storage"] != true);
    let stop = |version: &mut Value| {
        version["served"] = false.into();
        version["name"].as_str().unwrap_or_default().to_owned()
    };
    others.map(stop).collect()
}

/// Gives the schema at `pointer` in `new` the properties that it has only in `old`, at any depth.
fn keep_fields(new: &mut Value, old: &Value, pointer: &str) {
    let (Some(new @ Value::Object(_)), Some(old)) =
        (new.pointer_mut(pointer), old.pointer(pointer))
    else {
        return;
    };
    if new.get("type") != old.get("type") {
        return;
    }
    keep_fields(new, old, "/items");
    keep_fields(new, old, "/additionalProperties");
    let is_open = ["additionalProperties", "x-kubernetes-preserve-unknown-fields"]
        .iter()
        .any(|it| new.get(it).is_some_and(|it| *it != false));
    for (name, field) in old["properties"].as_object().into_iter().flatten() {
        match new.get_mut("properties") {
            Some(Value::Object(fields)) if fields.contains_key(name) => {
                keep_fields(&mut fields[name], field, "")
            }
            None | Some(Value::Object(_)) if !is_open => new["properties"][name] = field.clone(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YAML: &str = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n\
        metadata: {name: other.example.com, ownerReferences: [{}], labels: {a: b}}\n\
        spec: {group: example.com, names: {kind: Policy}, versions: [{name: v1, storage: true}]}\n";

    #[test]
    fn the_name_follows_from_the_kind_and_nothing_but_labels_comes_with_it() {
        let all = Crd::all_in(format!("{YAML}---\n{YAML}").into()).unwrap();
        assert_eq!(all.len(), 2);
        assert_eq!(
            all[0].object["metadata"],
            json!({"name": "policies.example.com", "labels": {"a": "b"}})
        );
        for other in [json!("kind: Secret"), json!(1), json!([]), json!("a: [")] {
            assert!(Crd::all_in(other).is_err());
        }
    }

    #[test]
    fn a_version_with_stored_objects_stays_and_an_unused_one_goes() {
        let versions = json!([{"name": "v2", "storage": true}, {"name": "v3"}]);
        let existing =
            json!({"spec": {"versions": versions}, "status": {"storedVersions": ["v1", "v2"]}});
        let applied = Crd::all_in(YAML.into()).unwrap()[0].over(&existing);
        assert_eq!(
            applied["spec"]["versions"],
            json!([{"name": "v1", "storage": true}, {"name": "v2", "storage": false}])
        );
    }

    #[test]
    fn versions_that_need_a_conversion_are_never_used_without_it() {
        let versions = json!([{"name": "v1", "served": true, "storage": true}, {"name": "v2", "served": true}]);
        let own = json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": "https://a/convert/p/foos.a.io"}}});
        let kinds = ["a.io/v1", "a.io/v2"].map(|it| Kind::new(it, "Foo", None).unwrap());
        let declared = Conversion { kinds: kinds.into(), optional: true };
        let apply = |conversion: &Value, stored: Value, converter| {
            let existing =
                json!({"spec": {"conversion": conversion}, "status": {"storedVersions": stored}});
            let mut crd = json!({"spec": {"versions": versions}});
            set_conversion(&mut crd, &existing, "p", converter).ok()?;
            Some((crd["spec"]["versions"][1]["served"] == true, crd["spec"]["conversion"] == own))
        };
        let (none, one, both) = (Value::Null, || json!(["v1"]), || json!(["v1", "v2"]));
        assert_eq!(apply(&none, both(), Converter::Undeclared), Some((true, false)));
        assert_eq!(
            apply(&none, both(), Converter::Plugin(&declared, Some(own.clone()))),
            Some((true, true))
        );
        assert_eq!(apply(&own, both(), Converter::Plugin(&declared, None)), Some((true, true)));
        assert_eq!(apply(&none, one(), Converter::Plugin(&declared, None)), Some((false, false)));
        assert_eq!(apply(&own, one(), Converter::Unavailable), Some((false, true)));
        assert_eq!(apply(&own, both(), Converter::Unavailable), None);
        assert_eq!(apply(&own, one(), Converter::Undeclared), None);
    }

    #[test]
    fn an_older_schema_keeps_the_fields_of_the_newer() {
        let object = |fields: Value| json!({"type": "object", "properties": fields});
        let (text, list) =
            (json!({"type": "string"}), |items| json!({"type": "array", "items": items}));
        let whole = object(json!({"a": text, "list": list(object(json!({"b": text, "c": text})))}));
        let mut older = object(json!({"list": list(object(json!({"b": text})))}));
        keep_fields(&mut older, &whole, "");
        assert_eq!(older, whole);
        for other in [
            text.clone(),
            json!({"type": "object", "additionalProperties": text}),
            json!(1),
            object(json!(1)),
        ] {
            let mut kept = other.clone();
            keep_fields(&mut kept, &whole, "");
            assert_eq!(kept, other);
        }
    }
}
