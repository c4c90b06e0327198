//! A descriptor's webhooks and conversions as JSON, and their checks.

use serde::Deserialize;

use super::Watch;
use super::checks::{distinct, dns_label, each, parse, reach, require, subresource};
use crate::kind::Kind;
use crate::name;
use crate::selector::Selector;
use crate::webhook::{self, FailurePolicy, MatchCondition, Operation, Purpose, ReinvocationPolicy};

/// The API server takes 64, and the host may add one.
const MAX_CONDITIONS: usize = 63;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Webhook {
    name: String,
    #[serde(rename = "type")]
    purpose: Option<Purpose>,
    api_version: String,
    kind: String,
    resource: Option<String>,
    cluster_scoped: bool,
    subresource: Option<String>,
    operations: Option<Vec<Operation>>,
    namespaces: Option<Vec<String>>,
    namespace_selector: Option<String>,
    object_selector: Option<String>,
    match_conditions: Vec<MatchCondition>,
    failure_policy: FailurePolicy,
    reinvocation_policy: Option<ReinvocationPolicy>,
    timeout_seconds: Option<u8>,
    reads: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Conversion {
    api_versions: Vec<String>,
    kind: String,
    resource: Option<String>,
    optional: bool,
}

pub fn webhook(wire: Webhook, watches: &[Watch]) -> Result<webhook::Webhook, String> {
    dns_label("name", &wire.name)?;
    let purpose = wire.purpose.filter(|it| *it != Purpose::Conversion);
    let purpose = purpose.ok_or("type must be validating or mutating")?;
    wire.subresource.as_deref().map(subresource).transpose()?;
    let mut operations = wire.operations.unwrap_or(vec![Operation::Create, Operation::Update]);
    operations.sort();
    operations.dedup();
    require(!operations.is_empty(), "operations is empty; name some, or leave it out")?;
    match purpose {
        Purpose::Mutating => {
            require(!operations.contains(&Operation::Delete), "a DELETE cannot be mutated")?
        }
        _ => require(
            wire.reinvocation_policy.is_none(),
            "reinvocationPolicy is only for mutating webhooks",
        )?,
    }
    let timeout_seconds = wire.timeout_seconds.unwrap_or(10);
    require((1..=30).contains(&timeout_seconds), "timeoutSeconds must be 1 to 30")?;
    let conditions = &wire.match_conditions;
    require(
        conditions.len() <= MAX_CONDITIONS,
        format_args!("matchConditions has more than {MAX_CONDITIONS} entries"),
    )?;
    distinct("matchConditions", conditions.iter().map(|it| &it.name))?;
    let condition = |it: MatchCondition| {
        let is_whole = name::is_qualified(&it.name) && !it.expression.trim().is_empty();
        require(is_whole, "it needs a name such as not-by-nodes, and an expression").map(|()| it)
    };
    let find = |name: String| {
        let position = watches.iter().position(|watch| watch.name == name);
        position.ok_or_else(|| format!("no watch is named {name:?}"))
    };
    let kind = Kind::new(&wire.api_version, &wire.kind, wire.resource.as_deref());
    Ok(webhook::Webhook {
        name: wire.name,
        purpose,
        reach: reach(kind, wire.cluster_scoped, wire.namespaces, false)?,
        subresource: wire.subresource,
        operations,
        namespace_selector: selector("namespaceSelector", wire.namespace_selector)?,
        object_selector: selector("objectSelector", wire.object_selector)?,
        match_conditions: each("matchConditions", wire.match_conditions, condition)?,
        failure_policy: wire.failure_policy,
        reinvocation_policy: wire.reinvocation_policy.unwrap_or_default(),
        timeout_seconds,
        reads: each("reads", wire.reads, find)?.into(),
    })
}

fn selector(field: &str, text: Option<String>) -> Result<Selector, String> {
    let selector: Selector = parse(field, &text.unwrap_or_default())?;
    require(
        !selector.compares_numbers(),
        format_args!("{field}: a webhook cannot select by < or >"),
    )?;
    Ok(selector)
}

pub fn conversion(wire: Conversion) -> Result<webhook::Conversion, String> {
    distinct("apiVersions", wire.api_versions.iter())?;
    let kind = |it: String| {
        Kind::new(&it, &wire.kind, wire.resource.as_deref()).map_err(|error| error.to_string())
    };
    let kinds = each("apiVersions", wire.api_versions, kind)?;
    let is_custom = |it: &Kind| it.same_resource(&kinds[0]) && it.group().contains('.');
    require(
        kinds.len() > 1 && kinds.iter().all(is_custom),
        "apiVersions needs two or more, of one custom group",
    )?;
    Ok(webhook::Conversion { kinds, optional: wire.optional })
}
