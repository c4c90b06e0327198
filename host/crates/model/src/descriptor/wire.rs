//! The descriptor as JSON, and the checks that turn it into the trusted form.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::checks::{distinct, dns_label, each, parse, reach, require, subresource};
use super::fields::{self, Fields};
use super::{Changes, Debounce, Index, MAX_BYTES, Verb, mapping, webhooks};
use crate::crd::{self, Crd};
use crate::kind::Kind;
use crate::path::FieldPath;
use crate::protocol::Start;
use crate::rule::{self, Rule};
use crate::{json, name, text};

const MAX_DEBOUNCE: Duration = Duration::from_secs(3600);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Descriptor {
    version: Option<String>,
    description: Option<String>,
    watches: Vec<Watch>,
    controllers: Vec<Controller>,
    writes: Vec<Write>,
    rules: Vec<Rule>,
    role: Vec<Rule>,
    handler: bool,
    mapper: bool,
    reuse: bool,
    single: bool,
    crds: Vec<Value>,
    webhooks: Vec<webhooks::Webhook>,
    conversions: Vec<webhooks::Conversion>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Declaration {
    name: String,
    watches: Vec<Watch>,
    controllers: Vec<Controller>,
    writes: Vec<Write>,
    parameters: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Watch {
    name: String,
    api_version: String,
    kind: String,
    resource: Option<String>,
    cluster_scoped: bool,
    namespaces: Option<Vec<String>>,
    label_selector: Option<String>,
    field_selector: Option<String>,
    metadata_only: bool,
    projection: Option<Vec<String>>,
    optional: bool,
    members: bool,
    changes: Option<Filter>,
    indexes: Vec<NamedIndex>,
    mapped: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Filter {
    generation: bool,
    labels: bool,
    annotations: bool,
    fields: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NamedIndex {
    name: String,
    field: Option<String>,
    label: Option<String>,
    owner: bool,
    mapped: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Controller {
    name: String,
    primary: Option<String>,
    mapped: bool,
    wake_on_own_writes: bool,
    owns: Vec<String>,
    finalizer: Option<Finalizer>,
    previous: bool,
    debounce: Option<Waits>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Finalizer {
    Plugin,
    Controller,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Waits {
    quiet_ms: u64,
    longest_ms: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Write {
    api_version: String,
    kind: String,
    resource: Option<String>,
    cluster_scoped: bool,
    namespaces: Option<Vec<String>>,
    members: bool,
    subresource: Option<String>,
    verbs: Vec<Verb>,
}

pub fn descriptor(plugin: &str, json: &str) -> Result<super::Descriptor, String> {
    #[derive(Deserialize)]
    struct Carried<'a> {
        #[serde(borrow)]
        crds: &'a RawValue,
    }
    let carried = serde_json::from_str::<Carried>(json).map_or(0, |it| it.crds.get().len());
    require(carried <= crd::MAX_BYTES, format_args!("crds: over {} MiB", crd::MAX_BYTES >> 20))?;
    let wire: Descriptor = decode(json, carried)?;
    rule::check(&wire.rules).map_err(|error| format!("rules: {error}"))?;
    rule::check(&wire.role).map_err(|error| format!("role: {error}"))?;
    let short = |text: Option<String>| text.map(|text| text::clip(&text, 256).into_owned());
    let mut checked = super::Descriptor {
        version: short(wire.version),
        description: short(wire.description),
        rules: each("rules", wire.rules, Ok)?,
        role: each("role", wire.role, Ok)?,
        handler: wire.handler,
        mapper: wire.mapper,
        reuse: wire.reuse || wire.single,
        single: wire.single,
        crds: each("crds", wire.crds, Crd::all_in)?.concat(),
        ..Default::default()
    };
    extend(plugin, &mut checked, wire.watches, wire.controllers, wire.writes)?;
    distinct("crds", checked.crds.iter().map(|crd| &crd.name))?;
    checked.webhooks =
        each("webhooks", wire.webhooks, |it| webhooks::webhook(it, &checked.watches))?;
    distinct("webhooks", checked.webhooks.iter().map(|webhook| &webhook.name))?;
    checked.conversions = each("conversions", wire.conversions, webhooks::conversion)?;
    distinct("conversions", Vec::from_iter(checked.conversions.iter().map(|it| it.crd())).iter())?;
    let serves = checked.handler || checked.mapper || checked.has_webhooks();
    let idle = checked.controllers.is_empty() && !serves;
    require(!idle, "it declares neither a controller nor a handler nor a webhook")?;
    Ok(checked)
}

pub fn declaration(
    plugin: &str,
    base: &super::Descriptor,
    json: &str,
) -> Result<super::Declaration, String> {
    let wire: Declaration = decode(json, 0)?;
    dns_label("name", &wire.name)?;
    let mut descriptor = super::Descriptor {
        watches: base.watches.clone(),
        writes: base.writes.clone(),
        role: base.role.clone(),
        ..Default::default()
    };
    extend(plugin, &mut descriptor, wire.watches, wire.controllers, wire.writes)?;
    Ok(super::Declaration { name: wire.name, descriptor, parameters: wire.parameters })
}

/// `exempt` bytes of it do not count.
fn decode<'a, T: Deserialize<'a>>(json: &'a str, exempt: usize) -> Result<T, String> {
    require(
        json.len() - exempt <= MAX_BYTES,
        format_args!("it is larger than {} KiB", MAX_BYTES >> 10),
    )?;
    json::decode(json)
}

fn extend(
    plugin: &str,
    into: &mut super::Descriptor,
    watches: Vec<Watch>,
    controllers: Vec<Controller>,
    writes: Vec<Write>,
) -> Result<(), String> {
    let inherited = into.watches.len();
    into.watches.extend(each("watches", watches, watch)?);
    distinct("watches", into.watches.iter().map(|watch| &watch.name))?;
    into.writes.extend(each("writes", writes, write)?);
    into.controllers =
        each("controllers", controllers, |wire| controller(plugin, wire, &into.watches))?;
    distinct("controllers", into.controllers.iter().map(|controller| &controller.name))?;
    mapping::check(into, inherited)?;
    fields::complete(into)?;
    let finalizers = Vec::from_iter(into.controllers.iter().filter_map(|controller| {
        let kind = &into.watches[controller.primary?].reach.kind;
        Some(format!("{} on {}", controller.finalizer.as_ref()?, kind.qualified()))
    }));
    distinct("finalizers", finalizers.iter())
        .map_err(|error| format!("{error}; declare \"finalizer\": \"controller\""))
}

fn watch(wire: Watch) -> Result<super::Watch, String> {
    let valid = name::is_dns_subdomain(&wire.name);
    require(
        valid,
        format_args!("name {:?} must be lower-case letters, digits, - and .", wire.name),
    )?;
    let kind = Kind::new(&wire.api_version, &wire.kind, wire.resource.as_deref());
    let indexes = each("indexes", wire.indexes, index)?;
    distinct("indexes", indexes.iter().map(|(name, _)| name))?;
    let (mut of_host, mut mapped_indexes) = (Vec::new(), Vec::new());
    for (name, index) in indexes {
        match index {
            Some(index) => of_host.push((name, index)),
            None => mapped_indexes.push(name),
        }
    }
    let mut watch = super::Watch {
        name: wire.name,
        reach: reach(kind, wire.cluster_scoped, wire.namespaces, wire.members)?,
        labels: parse("labelSelector", &wire.label_selector.unwrap_or_default())?,
        fields: parse("fieldSelector", &wire.field_selector.unwrap_or_default())?,
        metadata_only: wire.metadata_only,
        chosen: Fields::default(),
        optional: wire.optional,
        changes: wire.changes.map(changes).transpose()?,
        indexes: of_host,
        mapped: wire.mapped,
        mapped_indexes,
    };
    if let Some(paths) = wire.projection {
        watch.chosen = Fields::named(paths, &watch)?;
    }
    Ok(watch)
}

pub fn started(kind: Kind, namespaced: bool, start: &Start) -> Result<super::Watch, String> {
    watch(Watch {
        name: kind.qualified(),
        api_version: kind.api_version().into(),
        kind: kind.kind().into(),
        resource: Some(kind.resource().into()),
        cluster_scoped: !namespaced,
        namespaces: start.namespaces.clone().filter(|_| namespaced),
        label_selector: start.label_selector.clone(),
        field_selector: start.field_selector.clone(),
        metadata_only: start.metadata_only,
        optional: true,
        ..Watch::default()
    })
}

fn changes(wire: Filter) -> Result<Changes, String> {
    let mut fields = each("changes.fields", wire.fields, |path| parse("path", &path))?;
    fields.extend(wire.annotations.then(|| FieldPath::of(&["metadata", "annotations"])));
    require(
        wire.generation || wire.labels || !fields.is_empty(),
        "changes names nothing; name some, or leave it out to mean all",
    )?;
    Ok(Changes { generation: wire.generation, labels: wire.labels, fields })
}

/// One that is mapped has no definition.
fn index(wire: NamedIndex) -> Result<(String, Option<Index>), String> {
    require(!wire.name.is_empty(), "it needs a name")?;
    let one = "it needs exactly one of field, label and owner, or else to be mapped";
    let index = match (wire.field, wire.label, wire.owner) {
        (None, None, false) if wire.mapped => return Ok((wire.name, None)),
        _ if wire.mapped => return Err(one.into()),
        (Some(path), None, false) => Index::Field(parse("field", &path)?),
        (None, Some(label), false) if name::is_qualified(&label) => Index::Label(label),
        (None, Some(label), false) => return Err(format!("{label:?} is not a valid label name")),
        (None, None, true) => Index::Field(FieldPath::of(&["metadata", "ownerReferences", "uid"])),
        _ => return Err(one.into()),
    };
    Ok((wire.name, Some(index)))
}

fn write(wire: Write) -> Result<super::Write, String> {
    require(!wire.verbs.is_empty(), "it needs verbs")?;
    wire.subresource.as_deref().map(subresource).transpose()?;
    let kind = Kind::new(&wire.api_version, &wire.kind, wire.resource.as_deref());
    Ok(super::Write {
        reach: reach(kind, wire.cluster_scoped, wire.namespaces, wire.members)?,
        subresource: wire.subresource,
        verbs: wire.verbs,
    })
}

fn controller(
    plugin: &str,
    wire: Controller,
    watches: &[super::Watch],
) -> Result<super::Controller, String> {
    dns_label("name", &wire.name)?;
    let find = |name: String| {
        let position = watches.iter().position(|watch| watch.name == name);
        position.ok_or_else(|| format!("no watch is named {name:?}"))
    };
    let primary = wire.primary.map(find).transpose()?;
    match primary {
        Some(primary) => require(
            watches[primary].is_required(),
            "its primary watch can be neither optional nor for members",
        )?,
        None => require(
            wire.finalizer.is_none() && !wire.previous,
            "a singleton has no object, so neither finalizer nor previous",
        )?,
    }
    let finalizer = wire.finalizer.map(|form| match form {
        Finalizer::Plugin => format!("berth.dev/{plugin}"),
        Finalizer::Controller => format!("berth.dev/{plugin}.{}", wire.name),
    });
    require(
        finalizer.as_deref().is_none_or(name::is_qualified),
        "the plugin's and the controller's name together are too long for a finalizer (62)",
    )?;
    Ok(super::Controller {
        name: wire.name,
        primary,
        mapped: wire.mapped,
        wake_on_own_writes: wire.wake_on_own_writes || wire.mapped,
        owns: each("owns", wire.owns, find)?,
        finalizer,
        previous: wire.previous,
        debounce: wire.debounce.map(debounce).transpose()?,
    })
}

fn debounce(wire: Waits) -> Result<Debounce, String> {
    let quiet = Duration::from_millis(wire.quiet_ms);
    let longest = wire.longest_ms.map_or(MAX_DEBOUNCE.min(quiet * 10), Duration::from_millis);
    require(
        quiet <= longest && longest <= MAX_DEBOUNCE,
        "debounce needs quietMs ≤ longestMs ≤ 1h",
    )?;
    Ok(Debounce { quiet, longest })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(watch: Value, controllers: Value) -> String {
        let mut base = json!({"name": "pods", "apiVersion": "v1", "kind": "Pod"});
        base.as_object_mut().unwrap().extend(watch.as_object().unwrap().clone());
        let json = json!({"watches": [base], "controllers": controllers}).to_string();
        descriptor("demo", &json).unwrap_err()
    }

    #[test]
    fn a_refusal_names_the_place() {
        let one = || json!([{"name": "main", "primary": "pods"}]);
        let finalizing = |name| json!({"name": name, "primary": "pods", "finalizer": "plugin"});
        for (error, expected) in [
            (refusal(json!({"lables": 1}), one()), "watches[0].lables: unknown field"),
            (refusal(json!({"labelSelector": "a b"}), one()), "watches[0]: labelSelector: \"a b\""),
            (refusal(json!({"namespaces": []}), one()), "watches[0]: namespaces is empty"),
            (
                refusal(json!({"changes": {"labels": false}}), one()),
                "watches[0]: changes names nothing",
            ),
            (refusal(json!({"optional": true}), one()), "controllers[0]: its primary watch"),
            (
                refusal(json!({"name": "other"}), one()),
                "controllers[0]: no watch is named \"pods\"",
            ),
            (refusal(json!({}), json!([])), "it declares neither"),
            (refusal(json!({}), json!([finalizing("a"), finalizing("b")])), "finalizers: "),
        ] {
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn a_declaration_may_use_the_plugins_watches() {
        let base = r#"{"watches":[{"name":"pods","apiVersion":"v1","kind":"Pod"}],"handler":true}"#;
        let json = r#"{"name":"x","controllers":[{"name":"c","primary":"pods","finalizer":"controller"}]}"#;
        let declared = declaration("demo", &descriptor("demo", base).unwrap(), json).unwrap();
        assert_eq!(
            declared.descriptor.controllers[0].finalizer.as_deref(),
            Some("berth.dev/demo.c")
        );
    }
}
