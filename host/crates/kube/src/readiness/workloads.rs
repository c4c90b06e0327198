//! Rules for the kinds that keep a number of Pods.

use super::Verdict;
use super::object::Object;

/// The value of `progressDeadlineSeconds` that turns the Progressing condition off.
const NO_DEADLINE: i64 = i32::MAX as i64;

pub(super) fn deployment(object: Object<'_>) -> Verdict {
    let progress = object.conditions().find(|it| it.name == "Progressing");
    if let Some(it) = progress.filter(|it| it.reason == "ProgressDeadlineExceeded") {
        return Verdict::failed(it.explain("the progress deadline has passed"));
    }
    let has_deadline =
        object.number("spec.progressDeadlineSeconds").is_some_and(|it| it != NO_DEADLINE);
    let is_rolled_out = !has_deadline
        || progress.is_some_and(|it| it.status == "True" && it.reason == "NewReplicaSetAvailable");
    let wanted = replicas(object);
    too_few(object, wanted, &[("replicas", "created"), ("updatedReplicas", "updated")])
        .or_else(|| too_many(object, wanted))
        .or_else(|| {
            too_few(object, object.count("updatedReplicas"), &[("availableReplicas", "available")])
        })
        .or_else(|| too_few(object, wanted, &[("readyReplicas", "ready")]))
        .or_else(|| unless(is_rolled_out, "the new ReplicaSet is not available"))
        .or_else(|| unless(object.condition("Available", "True").is_some(), "not available"))
        .unwrap_or_else(|| all_ready(wanted))
}

pub(super) fn stateful_set(object: Object<'_>) -> Verdict {
    if object.text("spec.updateStrategy.type") == "OnDelete" {
        return Verdict::current("its Pods are updated by hand (OnDelete)");
    }
    let wanted = replicas(object);
    let rollout = || match object.number("spec.updateStrategy.rollingUpdate.partition") {
        // Pods below the partition keep the old revision.
        Some(partition) => {
            too_few(object, wanted.saturating_sub(partition), &[("updatedReplicas", "updated")])
        }
        None => too_few(object, wanted, &[("currentReplicas", "current")]).or_else(|| {
            let revision = object.text("status.currentRevision");
            unless(revision == object.text("status.updateRevision"), "a revision is rolling out")
        }),
    };
    too_few(object, wanted, &[("replicas", "created"), ("readyReplicas", "ready")])
        .or_else(|| too_many(object, wanted))
        .or_else(rollout)
        .unwrap_or_else(|| all_ready(wanted))
}

pub(super) fn daemon_set(object: Object<'_>) -> Verdict {
    // Zero of zero would look ready before the controller has counted the nodes.
    let (Some(_), Some(_), Some(wanted)) = (
        object.number("metadata.generation"),
        object.number("status.observedGeneration"),
        object.number("status.desiredNumberScheduled"),
    ) else {
        return Verdict::in_progress("its controller has not observed it");
    };
    let counters = [
        ("currentNumberScheduled", "scheduled"),
        ("updatedNumberScheduled", "updated"),
        ("numberAvailable", "available"),
        ("numberReady", "ready"),
    ];
    too_few(object, wanted, &counters).unwrap_or_else(|| all_ready(wanted))
}

pub(super) fn replica_set(object: Object<'_>) -> Verdict {
    if let Some(it) = object.condition("ReplicaFailure", "True") {
        return Verdict::in_progress(it.explain("Pods cannot be created or deleted"));
    }
    let wanted = replicas(object);
    let counters = [
        ("fullyLabeledReplicas", "labelled"),
        ("availableReplicas", "available"),
        ("readyReplicas", "ready"),
    ];
    too_few(object, wanted, &counters)
        .or_else(|| too_many(object, wanted))
        .unwrap_or_else(|| all_ready(wanted))
}

fn replicas(object: Object<'_>) -> i64 {
    object.number("spec.replicas").unwrap_or(1)
}

/// Reports the first of the status' `counters`, each with its word, that is below `wanted`.
fn too_few(object: Object<'_>, wanted: i64, counters: &[(&str, &str)]) -> Option<Verdict> {
    counters.iter().find_map(|(field, word)| {
        let count = object.count(field);
        (count < wanted).then(|| Verdict::in_progress(format!("{count}/{wanted} Pods {word}")))
    })
}

fn too_many(object: Object<'_>, wanted: i64) -> Option<Verdict> {
    let count = object.count("replicas");
    (count > wanted).then(|| Verdict::in_progress(format!("{count} Pods exist, {wanted} wanted")))
}

fn unless(holds: bool, message: &str) -> Option<Verdict> {
    (!holds).then(|| Verdict::in_progress(message))
}

fn all_ready(wanted: i64) -> Verdict {
    Verdict::current(format!("{wanted}/{wanted} Pods ready"))
}
