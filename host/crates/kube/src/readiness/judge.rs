//! The order of the rules, and those that hold for every kind.

use jiff::Timestamp;
use serde_json::Value;

use super::object::{Condition, Object};
use super::{Mode, Status, Verdict, built_in, kinds, workloads};

/// The API server's own groups that have a dot in their name, which a CRD's group must have.
/// A suffix would not do: CRDs such as the Gateway API's live under `k8s.io` too.
const DOTTED_BUILT_IN_GROUPS: [&str; 16] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// Judges a whole object, which must have its `apiVersion` and `kind`.
///
/// `now` matters only to a Pod that cannot be scheduled: it fails with time, without any change.
pub fn judge(object: &Value, mode: Mode, now: Timestamp) -> Verdict {
    let object = Object(object);
    any_kind(object, mode)
        .or_else(|| mode.needs_status().then(|| built_in::judge(object)).flatten())
        .or_else(|| known_kind(object, mode, now))
        .unwrap_or_else(|| other_kind(object, mode))
}

fn any_kind(object: Object<'_>, mode: Mode) -> Option<Verdict> {
    if object.is_deleting() {
        return Some(Verdict::new(Status::Terminating, "it is being deleted"));
    }
    if let Some((generation, observed)) = generations(object)
        && generation != observed
    {
        return Some(Verdict::in_progress(format!(
            "its controller has observed generation {observed}, not {generation}"
        )));
    }
    object.conditions().filter(|it| mode.counts(*it)).find_map(|it| match (it.name, it.status) {
        ("Reconciling", "True") => Some(Verdict::in_progress(it.explain("reconciling"))),
        ("Stalled", "True") => Some(Verdict::failed(it.explain("stalled"))),
        _ => None,
    })
}

fn known_kind(object: Object<'_>, mode: Mode, now: Timestamp) -> Option<Verdict> {
    Some(match (object.group(), object.kind().as_str()) {
        ("apps" | "extensions", "deployment") => workloads::deployment(object),
        ("apps" | "extensions", "daemonset") => workloads::daemon_set(object),
        ("apps" | "extensions", "replicaset") => workloads::replica_set(object),
        ("apps", "statefulset") => workloads::stateful_set(object),
        ("batch", "job") => kinds::job(object, mode),
        ("", "pod") => kinds::pod(object, mode, now),
        ("", "persistentvolumeclaim") => kinds::claim(object),
        ("", "service") => kinds::service(object),
        ("apiextensions.k8s.io", "customresourcedefinition") => kinds::definition(object),
        // A budget has only its generation to catch up on, which is already checked.
        ("policy", "poddisruptionbudget") => Verdict::current("the budget is up to date"),
        ("", "configmap" | "secret") | ("batch", "cronjob") => {
            Verdict::current("this kind is ready once it exists")
        }
        _ => return None,
    })
}

fn other_kind(object: Object<'_>, mode: Mode) -> Verdict {
    let outdated =
        |it: Condition<'_>| format!("its {} condition is from an older generation", it.name);
    let ready = object
        .conditions()
        .find(|it| it.name == "Ready" && matches!(it.status, "True" | "False" | "Unknown"));
    match ready {
        Some(it) if !mode.counts(it) => return Verdict::in_progress(outdated(it)),
        Some(it) if it.status == "True" => return Verdict::current("Ready is True"),
        Some(it) => return Verdict::in_progress(it.explain(&format!("Ready is {}", it.status))),
        None => {}
    }
    if let Some((generation, _)) = generations(object) {
        return Verdict::current(format!("its controller has observed generation {generation}"));
    }
    if let Some(first) = object.conditions().next()
        && !object.conditions().any(|it| mode.counts(it))
    {
        return Verdict::in_progress(outdated(first));
    }
    let must_report = Mode::Waiting { has_status_subresource: true, exists_is_enough: false };
    if mode == must_report && is_custom(object.group()) && is_blank(object.get("status")) {
        return Verdict::in_progress("no controller has reported a status");
    }
    Verdict { merely_exists: true, ..Verdict::current("it exists; its kind has no readiness rule") }
}

/// The object's generation and the observed one, if it has both.
fn generations(object: Object<'_>) -> Option<(i64, i64)> {
    object.number("metadata.generation").zip(object.number("status.observedGeneration"))
}

pub(super) fn is_custom(group: &str) -> bool {
    group.contains('.') && !DOTTED_BUILT_IN_GROUPS.contains(&group)
}

/// Whether there is nothing but the empty shell that a schema's defaults can leave.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
        _ => false,
    }
}
