//! Checks that a document is an object or a list of objects.

use berth_kube::readiness::Object;
use berth_model::file::Error;
use berth_model::name::{DNS_LABEL, is_dns_label, is_dns_subdomain, is_path_segment};
use berth_model::yaml::{Document, Source};
use serde_json::Value;

use super::Manifest;

/// The group of `kustomization.yaml`, which no cluster serves.
const KUSTOMIZE: &str = "kustomize.config.k8s.io";

/// A field of a value, and what is wrong with it.
struct Fault {
    field: String,
    message: String,
}

/// Whether the document was meant as a manifest, even if one of its fields is missing.
pub(super) fn resembles_manifest(value: &Value) -> bool {
    let fields = ["apiVersion", "kind", "metadata"].into_iter();
    fields.filter(|field| value.get(field).is_some()).count() >= 2
        && Object(value).group() != KUSTOMIZE
}

/// Adds the document's objects to `found`.
pub(super) fn document(
    source: &Source,
    document: Document<Value>,
    found: &mut Vec<Manifest>,
) -> Result<(), Error> {
    collect(document.value, found).map_err(|it| source.error(document.line, &it.field, it.message))
}

fn collect(mut value: Value, found: &mut Vec<Manifest>) -> Result<(), Fault> {
    if !value.is_object() {
        return Err(Fault::new("", "expected an object with apiVersion, kind and metadata"));
    }
    let api_version = required(&value, "apiVersion", is_api_version, "such as v1 or apps/v1")?;
    let kind = required(&value, "kind", is_kind, "such as Deployment")?;
    if Object(&value).group() == KUSTOMIZE {
        let remedy = "this is input for kustomize; pipe `kubectl kustomize DIR` into `-f -`";
        return Err(Fault::new("apiVersion", remedy));
    }
    let is_named = !Object(&value).get("metadata.name").is_null();
    match kind.strip_suffix("List") {
        Some(item_kind) if item_kind.is_empty() || (!is_named && value.get("items").is_some()) => {
            collect_items(value["items"].take(), &api_version, item_kind, found)
        }
        _ => {
            let (namespace, name) = names(&value)?;
            found.push(Manifest { api_version, kind, namespace, name, object: value });
            Ok(())
        }
    }
}

fn collect_items(
    items: Value,
    api_version: &str,
    item_kind: &str,
    found: &mut Vec<Manifest>,
) -> Result<(), Fault> {
    let items = match items {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(Fault::new("items", "expected a list of objects")),
    };
    for (index, mut item) in items.into_iter().enumerate().filter(|(_, item)| !item.is_null()) {
        // The API server leaves these out of the items of a PodList and its like.
        if let Some(fields) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
            fields.entry("apiVersion").or_insert(api_version.into());
            fields.entry("kind").or_insert(item_kind.into());
        }
        collect(item, found).map_err(|fault| {
            let dot = if fault.field.is_empty() { "" } else { "." };
            Fault { field: format!("items[{index}]{dot}{}", fault.field), ..fault }
        })?;
    }
    Ok(())
}

fn names(value: &Value) -> Result<(Option<String>, String), Fault> {
    let object = Object(value);
    if object.get("metadata.name").is_null() && !object.text("metadata.generateName").is_empty() {
        let remedy = "the name is not known; pass the output of `kubectl create -o yaml` instead";
        return Err(Fault::new("metadata.generateName", remedy));
    }
    let name = required(value, "metadata.name", is_path_segment, "without / or %")?;
    let namespace =
        optional(value, "metadata.namespace", is_dns_label, &format!("of {DNS_LABEL}"))?;
    Ok((namespace, name))
}

fn required(
    value: &Value,
    field: &str,
    is_valid: fn(&str) -> bool,
    form: &str,
) -> Result<String, Fault> {
    optional(value, field, is_valid, form)?
        .ok_or_else(|| Fault::new(field, "missing; every manifest needs one"))
}

fn optional(
    value: &Value,
    field: &str,
    is_valid: fn(&str) -> bool,
    form: &str,
) -> Result<Option<String>, Fault> {
    match Object(value).get(field) {
        Value::Null => Ok(None),
        Value::String(text) if text.is_empty() => Ok(None),
        Value::String(text) if is_valid(text) => Ok(Some(text.clone())),
        Value::Bool(_) | Value::Number(_) => {
            Err(Fault::new(field, "expected a string; put the value in quotes"))
        }
        _ => Err(Fault::new(field, format!("expected a name {form}"))),
    }
}

fn is_api_version(text: &str) -> bool {
    match text.split_once('/') {
        Some((group, version)) => is_dns_subdomain(group) && is_dns_label(version),
        None => is_dns_label(text),
    }
}

fn is_kind(text: &str) -> bool {
    is_dns_label(&text.to_ascii_lowercase())
}

impl Fault {
    fn new(field: &str, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }
}
