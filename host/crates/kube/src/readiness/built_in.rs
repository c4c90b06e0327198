//! Rules for the built-in kinds that report their readiness, where kstatus does not look.
//!
//! Two kinds with a status have none. An Ingress has only an address, which many controllers never
//! publish, and nothing writes the status of a PriorityLevelConfiguration.

use serde_json::Value;

use super::object::{Object, with_cause};
use super::{Status, Verdict, kinds, workloads};

/// Where autoscaling/v1, whose status has no conditions, keeps them as JSON.
const AUTOSCALER_CONDITIONS: &str = "autoscaling.alpha.kubernetes.io/conditions";

pub(super) fn judge(object: Object<'_>) -> Option<Verdict> {
    Some(match (object.group(), object.kind().as_str()) {
        ("", "namespace") => namespace(object),
        ("", "node") | ("networking.k8s.io", "servicecidr") => needs(object, "Ready"),
        ("", "persistentvolume") => volume(object),
        ("", "replicationcontroller") => workloads::replica_set(object),
        ("", "resourcequota") => quota(object),
        ("admissionregistration.k8s.io", "validatingadmissionpolicy") => policy(object),
        ("apiregistration.k8s.io", "apiservice") => needs(object, "Available"),
        ("autoscaling", "horizontalpodautoscaler") => autoscaler(object),
        ("flowcontrol.apiserver.k8s.io", "flowschema") => flow_schema(object),
        ("internal.apiserver.k8s.io", "storageversion") => {
            needs(object, "AllEncodingVersionsEqual")
        }
        ("policy", "poddisruptionbudget") => budget(object),
        ("resource.k8s.io", "resourceclaim") => resource_claim(object),
        ("storage.k8s.io", "volumeattachment") => attachment(object),
        _ => return request(object),
    })
}

/// The kinds that ask for something once. A verdict other than `InProgress` is their last.
pub(super) fn request(object: Object<'_>) -> Option<Verdict> {
    Some(match (object.group(), object.kind().as_str()) {
        ("certificates.k8s.io", "certificatesigningrequest") => {
            let is_approved = object.condition("Approved", "True").is_some();
            let pending = if is_approved { "approved, but not issued" } else { "not approved" };
            certificate(object, "status.certificate", pending)
        }
        ("certificates.k8s.io", "podcertificaterequest") => {
            certificate(object, "status.certificateChain", "not issued")
        }
        ("storagemigration.k8s.io", "storageversionmigration") => kinds::ended(object, "Succeeded")
            .unwrap_or_else(|| Verdict::in_progress("it has not completed")),
        _ => return None,
    })
}

fn needs(object: Object<'_>, name: &str) -> Verdict {
    match object.conditions().find(|it| it.name == name) {
        None => Verdict::in_progress(format!("it has no {name} condition yet")),
        Some(it) if it.is_outdated => {
            Verdict::in_progress(format!("its {name} condition is from an older generation"))
        }
        Some(it) if it.status == "True" => Verdict::current(format!("{name} is True")),
        Some(it) => Verdict::in_progress(it.explain(&format!("{name} is {}", it.status))),
    }
}

fn namespace(object: Object<'_>) -> Verdict {
    match object.text("status.phase") {
        "Terminating" => Verdict::new(Status::Terminating, "it is being deleted"),
        _ => Verdict::current("active"),
    }
}

fn volume(object: Object<'_>) -> Verdict {
    match object.text("status.phase") {
        "Available" => Verdict::current("available"),
        "Bound" => Verdict::current("bound"),
        "Failed" => {
            Verdict::failed(with_cause("it could not be reclaimed", object.text("status.message")))
        }
        "" => Verdict::in_progress("it has no phase yet"),
        phase => Verdict::in_progress(format!("its phase is {phase}")),
    }
}

/// Admission enforces the limits in the status, and a quota has no generation.
fn quota(object: Object<'_>) -> Verdict {
    match object.get("spec.hard") == object.get("status.hard") {
        true => Verdict::current("its limits are enforced"),
        false => Verdict::in_progress("its limits are not enforced yet"),
    }
}

/// A warning about a type does not keep a policy from being enforced.
fn policy(object: Object<'_>) -> Verdict {
    unobserved(object).unwrap_or_else(|| {
        Verdict::current(match object.items("status.typeChecking.expressionWarnings").next() {
            Some(first) => with_cause("type-checked, with a warning", first.text("warning")),
            None => "type-checked".into(),
        })
    })
}

/// A budget that allows no disruption may be just as it was meant.
fn budget(object: Object<'_>) -> Verdict {
    match object.condition("DisruptionAllowed", "False").filter(|it| it.reason == "SyncFailed") {
        Some(it) => Verdict::in_progress(it.explain("the budget cannot be computed")),
        None => unobserved(object).unwrap_or_else(|| Verdict::current("the budget is up to date")),
    }
}

fn unobserved(object: Object<'_>) -> Option<Verdict> {
    let observed = object.number("status.observedGeneration");
    observed.is_none().then(|| Verdict::in_progress("its controller has not observed it"))
}

fn autoscaler(object: Object<'_>) -> Verdict {
    let annotation = object.get("metadata.annotations")[AUTOSCALER_CONDITIONS].as_str();
    let annotated: Value =
        annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let find = |name| {
        object.conditions().chain(object.conditions_in(&annotated)).find(|it| it.name == name)
    };
    match (find("AbleToScale"), find("ScalingActive")) {
        (Some(it), _) if it.status != "True" => Verdict::in_progress(it.explain("it cannot scale")),
        (_, Some(it)) if it.status == "True" => Verdict::current("scaling is active"),
        (_, Some(it)) if it.reason == "ScalingDisabled" => {
            Verdict::current("its target is scaled to zero")
        }
        (_, Some(it)) => Verdict::in_progress(it.explain("scaling is not active")),
        (_, None) => Verdict::in_progress("it has no ScalingActive condition yet"),
    }
}

/// It gets no condition from an API server that has Priority and Fairness turned off.
fn flow_schema(object: Object<'_>) -> Verdict {
    match object.condition("Dangling", "True") {
        Some(it) => Verdict::in_progress(it.explain("its priority level does not exist")),
        None => Verdict::current("it is not dangling"),
    }
}

/// A claim is allocated only while a Pod uses it, so that is not waited for.
fn resource_claim(object: Object<'_>) -> Verdict {
    let unready = object.items("status.devices").find_map(|device| {
        let mut conditions = object.conditions_in(device.get("conditions"));
        let ready = conditions.find(|it| it.name == "Ready" && it.status != "True")?;
        Some(ready.explain(&format!("the device {} is not ready", device.text("device"))))
    });
    match unready {
        Some(message) => Verdict::in_progress(message),
        None if object.get("status.allocation").is_null() => Verdict::current("no Pod uses it"),
        None => Verdict::current("allocated"),
    }
}

fn attachment(object: Object<'_>) -> Verdict {
    if object.get("status.attached") == true {
        return Verdict::current("attached");
    }
    Verdict::in_progress(with_cause("not attached", object.text("status.attachError.message")))
}

/// `field` holds the certificate once it has been issued.
fn certificate(object: Object<'_>, field: &str, pending: &str) -> Verdict {
    let refusal = object.conditions().find_map(|it| match (it.name, it.status) {
        ("Denied", "True") => Some(it.explain("it was denied")),
        ("Failed", "True") => Some(it.explain("its signer has failed")),
        _ => None,
    });
    match refusal {
        Some(message) => Verdict::failed(message),
        None if object.text(field).is_empty() => Verdict::in_progress(pending),
        None => Verdict::current("issued"),
    }
}
