//! The probes of admission and conversion.

use std::time::Duration;

use berth_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::ConfigMap;

/// It writes its zero values, and lacks fields that the objects have.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Gadget {
    spec: Spec,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Spec {
    r#do: String,
    note: String,
    size: i64,
    parts: Vec<Part>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Part {
    name: String,
    count: i64,
}

pub fn admission(group: &str, namespace: &str) -> Plugin {
    let kind = Kind::new(format!("{group}/v1"), "Gadget");
    let check = Webhook::validating_kind("check", &kind, check)
        .operations(&[Operation::Create, Operation::Update, Operation::Delete])
        .reads::<ConfigMap>();
    let deny = |_: &Admission<Gadget>| Ok(Decision::deny("options"));
    let options = Webhook::validating_kind("options", &kind, deny)
        .subresource("status")
        .operations(&[Operation::Update])
        .namespace(namespace)
        .namespace_selector("!skip")
        .object_selector("guarded=yes")
        .match_condition("has-status", "has(object.status)")
        .ignore_failures()
        .timeout(Duration::from_secs(7));
    let again = Webhook::mutating_kind::<Gadget>("again", &kind, |_| Ok(Decision::allow()));
    Plugin::new()
        .webhook(check)
        .webhook(Webhook::mutating_kind("fill", &kind, fill).reads::<ConfigMap>())
        .webhook(options)
        .webhook(again.object_selector("again").reinvoke_if_needed())
}

fn check(request: &Admission<Gadget>) -> Result<Decision> {
    let Spec { r#do, note, .. } = &request.object.spec;
    Ok(match (request.operation, r#do.as_str()) {
        (Operation::Delete, _) if note == "hold" => Decision::deny("held"),
        (Operation::Delete, _) | (_, "show") => show(request),
        (_, "read") => match cached_note(request, note)? {
            Some(found) => Decision::allow().warn(found),
            None => Decision::deny(format!("no ConfigMap {note}")),
        },
        (_, "causes") => Decision::deny("bad gadget")
            .cause("spec.size", "too large")
            .cause_with_reason("spec.parts", note, "FieldValueRequired")
            .warn("think again"),
        (_, "error") => return Err(Error::new(note)),
        (_, "panic") => panic!("{note}"),
        _ => Decision::allow(),
    })
}

fn show(request: &Admission<Gadget>) -> Decision {
    let Admission { operation, namespace, name, object, old_object, user, dry_run, .. } = request;
    Decision::allow().warn(format!(
        "{} {namespace}/{name} new={} old={} user={} uid={} groups={} extra={} dryRun={dry_run}",
        word(*operation),
        if *operation == Operation::Delete { "-" } else { &object.spec.note },
        old_object.as_ref().map_or("-", |old| &old.spec.note),
        user.name,
        user.uid.as_deref().unwrap_or_default(),
        user.groups.join(","),
        user.extra.get("scope").map(|scopes| scopes.join(",")).unwrap_or_default(),
    ))
}

fn word(operation: Operation) -> String {
    format!("{operation:?}").to_ascii_uppercase()
}

fn cached_note(request: &Admission<Gadget>, name: &str) -> Result<Option<String>> {
    let found = cache::<ConfigMap>().namespace(&request.namespace).get(name)?;
    Ok(found.and_then(|mut found| found.data.remove("note")))
}

fn fill(request: &mut Admission<Gadget>) -> Result<Decision> {
    match request.object.spec.r#do.as_str() {
        "fill" => {}
        "refuse" => return Ok(Decision::deny(&request.object.spec.note)),
        _ => return Ok(Decision::allow()),
    }
    if let Some(note) = cached_note(request, "defaults")? {
        request.object.spec.note = note;
    }
    let Spec { size, parts, .. } = &mut request.object.spec;
    if *size == 0 {
        *size = 3;
    }
    parts.retain(|part| part.name != "drop");
    if !parts.iter().any(|part| part.name == "first") {
        parts.insert(0, Part { name: "first".into(), count: 1 });
    }
    Ok(Decision::allow().warn(format!("filled on {}", word(request.operation))))
}

#[derive(Serialize, Deserialize)]
struct Gizmo<S> {
    spec: S,
}

#[derive(Serialize, Deserialize)]
struct V1 {
    address: String,
    bytes: i64,
}
resource!(Gizmo<V1>, api_version("v1"), "Gizmo");

#[derive(Serialize, Deserialize)]
struct V2 {
    host: String,
    port: i64,
    bytes: i64,
}
resource!(Gizmo<V2>, api_version("v2"), "Gizmo");

#[derive(Serialize, Deserialize)]
struct V3 {
    endpoint: Endpoint,
    limit: i64,
}
resource!(Gizmo<V3>, api_version("v3"), "Gizmo");

#[derive(Serialize, Deserialize)]
struct Endpoint {
    host: String,
    port: i64,
}

fn api_version(version: &str) -> String {
    let config = config::<Value>().unwrap_or_default();
    format!("{}/{version}", config["conversion"].as_str().unwrap_or_default())
}

pub fn conversion(optional: bool) -> Plugin {
    let conversion = Conversion::<Gizmo<V2>>::hub()
        .spoke(
            |Gizmo { spec: V1 { address, bytes } }| {
                let missing = || Error::new(format!("no port in {address}"));
                let (host, port) = address.rsplit_once(':').ok_or_else(missing)?;
                Ok(Gizmo { spec: V2 { host: host.into(), port: port.parse()?, bytes } })
            },
            |Gizmo { spec: V2 { host, port, bytes } }| {
                Ok(Gizmo { spec: V1 { address: format!("{host}:{port}"), bytes } })
            },
        )
        .spoke(
            |Gizmo { spec: V3 { endpoint: Endpoint { host, port }, limit } }| {
                Ok(Gizmo { spec: V2 { host, port, bytes: limit } })
            },
            |Gizmo { spec: V2 { host, port, bytes } }| {
                Ok(Gizmo { spec: V3 { endpoint: Endpoint { host, port }, limit: bytes } })
            },
        );
    Plugin::new().conversion(if optional { conversion.optional() } else { conversion })
}
