//! A type's JSON Schema in the form that Kubernetes calls structural: each field has one type, which
//! no `oneOf` or `anyOf` decides.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use crate::{Conditions, Metadata};

const ANYTHING: &str = "x-kubernetes-preserve-unknown-fields";

pub(crate) fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
        settings.transforms.push(Box::new(RecursiveTransform(make_structural)));
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        // The server has the schemas of these.
        fields.retain(|name, _| !matches!(name.as_str(), "apiVersion" | "kind" | "metadata"));
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        // An object is created without its status.
        required.retain(|name| name != "status" && name != "metadata");
    }
    if let Some(Value::Object(status)) = schema.pointer_mut("/properties/status") {
        status.remove("default");
    }
    schema
}

fn make_structural(schema: &mut Schema) {
    let fields = schema.ensure_object();
    while let Some(Value::Array(choices)) =
        ["oneOf", "anyOf", "allOf"].iter().find_map(|it| fields.remove(*it))
    {
        let is_null = |choice: &Value| choice["type"] == "null" || choice["enum"] == json!([null]);
        let (nulls, mut choices): (Vec<_>, Vec<_>) = choices.into_iter().partition(is_null);
        if !nulls.is_empty() {
            fields.insert("nullable".into(), true.into());
        }
        if choices.iter().any(|choice| choice["type"] != choices[0]["type"]) {
            continue;
        }
        // What one variant says or needs does not hold for the others.
        let is_alone = choices.len() == 1;
        for choice in choices.iter_mut().filter_map(Value::as_object_mut) {
            choice
                .retain(|name, _| is_alone || !matches!(name.as_str(), "required" | "description"));
            merge(fields, std::mem::take(choice));
        }
    }
    // A type that contains itself ends in a reference, and is taken as it comes from there on.
    for unsupported in [
        "$ref",
        "components",
        "title",
        "uniqueItems",
        "patternProperties",
        "propertyNames",
        "unevaluatedProperties",
        "not",
    ] {
        fields.remove(unsupported);
    }
    // The server warns of formats that it does not know, such as uint32.
    if fields
        .get("format")
        .and_then(Value::as_str)
        .is_some_and(|it| it.starts_with("uint") || ["int", "int8", "int16"].contains(&it))
    {
        fields.remove("format");
    }
    let is_open = fields.get("additionalProperties").is_some_and(|it| *it != false);
    if fields.contains_key("properties")
        || fields.get("additionalProperties").is_some_and(Value::is_boolean)
    {
        fields.remove("additionalProperties");
        fields.extend(is_open.then(|| (ANYTHING.into(), true.into())));
    }
    if fields.get("type").is_some_and(|it| it == "array")
        && !fields.get("items").is_some_and(Value::is_object)
    {
        fields.insert("items".into(), json!({}));
    }
    if !fields.get("type").is_some_and(Value::is_string)
        && !fields.contains_key("x-kubernetes-int-or-string")
    {
        fields.retain(|name, _| matches!(name.as_str(), "description" | "nullable"));
        fields.insert(ANYTHING.into(), true.into());
    }
}

/// Makes `into` admit what either did.
fn merge(into: &mut Map<String, Value>, from: Map<String, Value>) {
    for (name, value) in from {
        match (into.get_mut(&name), value) {
            (None, value) => drop(into.insert(name, value)),
            (Some(Value::Array(known)), Value::Array(more)) => known.extend(more),
            (Some(Value::Object(known)), Value::Object(more))
                if known.get("type").is_some_and(Value::is_string)
                    && known.get("type") != more.get("type") =>
            {
                known.clear()
            }
            (Some(Value::Object(known)), Value::Object(more)) => {
                merge(known, more);
                known.retain(|name, it| name != "required" || !it.is_array());
            }
            _ => {}
        }
    }
}

impl JsonSchema for Metadata {
    fn schema_name() -> Cow<'static, str> {
        "Metadata".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", ANYTHING: true})
    }
}

impl JsonSchema for Conditions {
    fn schema_name() -> Cow<'static, str> {
        "Conditions".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = json!({"type": "string"});
        let fields = json!({
            "type": text, "status": text, "reason": text, "message": text,
            "observedGeneration": {"type": "integer", "format": "int64"},
            "lastTransitionTime": {"type": "string", "format": "date-time"},
        });
        json_schema!({
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
            "items": {"type": "object", "required": ["type", "status"], "properties": fields},
        })
    }
}
