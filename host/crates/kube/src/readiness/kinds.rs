//! Rules for Pods, Jobs, claims, Services and CRDs.

use jiff::{SignedDuration, Timestamp};

use super::object::{Object, with_cause};
use super::{Mode, Verdict};

/// How long after its creation a Pod may be unschedulable without having failed.
const SCHEDULING_GRACE: SignedDuration = SignedDuration::from_secs(15);

pub(super) fn pod(object: Object<'_>, mode: Mode, now: Timestamp) -> Verdict {
    match object.text("status.phase") {
        "Succeeded" => Verdict::current("it has completed"),
        "Failed" if mode == Mode::Plain => Verdict::current("it has ended in failure"),
        "Failed" => failed_pod(object),
        "Running" => running_pod(object, mode),
        "Pending" => pending_pod(object, mode, now),
        "" => Verdict::in_progress("it has no phase yet"),
        phase => Verdict::in_progress(format!("its phase is {phase}")),
    }
}

pub(super) fn failed_pod(object: Object<'_>) -> Verdict {
    Verdict::failed(with_cause("it has ended in failure", object.text("status.message")))
}

fn running_pod(object: Object<'_>, mode: Mode) -> Verdict {
    if object.condition("Ready", "True").is_some_and(|it| mode.counts(it)) {
        return Verdict::current("running and ready");
    }
    let crashing: Vec<_> = object
        .items("status.containerStatuses")
        .filter(|container| container.text("state.waiting.reason") == "CrashLoopBackOff")
        .map(|container| container.text("name"))
        .collect();
    if crashing.is_empty() {
        Verdict::in_progress("running, but not ready")
    } else {
        Verdict::failed(format!("in CrashLoopBackOff: {}", crashing.join(", ")))
    }
}

fn pending_pod(object: Object<'_>, mode: Mode, now: Timestamp) -> Verdict {
    let unschedulable = object
        .condition("PodScheduled", "False")
        .filter(|it| it.reason == "Unschedulable" && mode.counts(*it));
    let Some(condition) = unschedulable else {
        let mut reasons = object
            .items("status.initContainerStatuses")
            .chain(object.items("status.containerStatuses"))
            .map(|container| container.text("state.waiting.reason"));
        return match reasons.find(|reason| !reason.is_empty()) {
            Some(reason) => Verdict::in_progress(format!("pending: {reason}")),
            None => Verdict::in_progress("pending"),
        };
    };
    let created = object.text("metadata.creationTimestamp").parse();
    if created.is_ok_and(|created| now.duration_since(created) < SCHEDULING_GRACE) {
        Verdict::in_progress(condition.explain("not scheduled yet"))
    } else {
        Verdict::failed(condition.explain("it cannot be scheduled"))
    }
}

pub(super) fn job(object: Object<'_>, mode: Mode) -> Verdict {
    let unfinished = |message: String| match mode {
        Mode::Plain => Verdict::current(message),
        Mode::Waiting { .. } => Verdict::in_progress(message),
    };
    // kstatus goes by whichever of these comes first.
    let is_decisive = |name| matches!(name, "Complete" | "Failed" | "Suspended");
    let first = object.conditions().find(|it| it.status == "True" && is_decisive(it.name));
    if mode == Mode::Plain && first.is_some_and(|it| it.name == "Suspended") {
        return Verdict::current("suspended");
    }
    ended(object, "Complete").unwrap_or_else(|| {
        if object.condition("Suspended", "True").is_some() {
            return Verdict::in_progress("suspended");
        }
        if object.text("status.startTime").is_empty() {
            return Verdict::in_progress("it has not started");
        }
        let [active, succeeded, failed] =
            ["active", "succeeded", "failed"].map(|field| object.count(field));
        unfinished(format!("running: {active} active, {succeeded} succeeded, {failed} failed"))
    })
}

/// The verdict on work that has ended, with the condition `success` or with `Failed`.
pub(super) fn ended(object: Object<'_>, success: &str) -> Option<Verdict> {
    object.conditions().filter(|it| it.status == "True").find_map(|it| match it.name {
        "Failed" => Some(Verdict::failed(it.explain("it has failed"))),
        name => (name == success).then(|| Verdict::current("it has completed")),
    })
}

pub(super) fn claim(object: Object<'_>) -> Verdict {
    match object.text("status.phase") {
        "Bound" => Verdict::current("bound"),
        "" => Verdict::in_progress("not bound"),
        phase => Verdict::in_progress(format!("not bound; its phase is {phase}")),
    }
}

pub(super) fn service(object: Object<'_>) -> Verdict {
    if object.text("spec.type") == "LoadBalancer" && object.text("spec.clusterIP").is_empty() {
        return Verdict::in_progress("it has no cluster IP");
    }
    Verdict::current("the Service is set up")
}

pub(super) fn definition(object: Object<'_>) -> Verdict {
    let settled = object.conditions().find_map(|it| match (it.name, it.status) {
        ("NamesAccepted", "False") => Some(Verdict::failed(it.explain("its names were refused"))),
        ("Established", "True") => Some(Verdict::current("established")),
        ("Established", "False") if it.reason != "Installing" => {
            Some(Verdict::failed(it.explain("not established")))
        }
        _ => None,
    });
    settled.unwrap_or_else(|| Verdict::in_progress("not established yet"))
}
