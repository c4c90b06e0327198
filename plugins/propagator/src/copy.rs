//! What of an object belongs in another cluster.

use std::collections::BTreeMap;

use berth_sdk::prelude::*;

use crate::duplicates;

/// Starts of labels and annotations that are one cluster's own book-keeping.
const LOCAL: &[&str] = &[
    "berth.dev/",
    "selector.berth.dev/",
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "batch.kubernetes.io/controller-uid",
    "controller-uid",
    "kubernetes.io/service-account.uid",
    "kubernetes.io/legacy-token-",
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
    "endpoints.kubernetes.io/last-change-trigger-time",
];
/// On a volume whose claim the cluster chose.
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
const TOKEN: &str = "kubernetes.io/service-account-token";

/// The object without its status, and without what its own cluster gave it, in a form that
/// can be applied.
pub fn copy(object: &Dynamic) -> Dynamic {
    let mut copy = object.clone();
    copy.metadata = Metadata::named(&object.metadata.name);
    copy.metadata.namespace = object.metadata.namespace.clone();
    copy.metadata.labels = portable(&object.metadata.labels);
    copy.metadata.annotations = portable(&object.metadata.annotations);
    copy.fields.remove("status");

    let field = |name| object.fields.get(name).unwrap_or(&Value::Null);
    let spec = copy.fields.get_mut("spec");
    match (object.api_version.as_str(), object.kind.as_str(), spec) {
        ("v1", "Service", Some(spec)) => {
            if spec["clusterIP"] != "None" {
                remove(Some(spec), &["clusterIP", "clusterIPs"]);
            }
            remove(Some(spec), &["healthCheckNodePort"]);
            for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
                remove(Some(port), &["nodePort"]);
            }
        }
        ("v1", "PersistentVolumeClaim", spec) => remove(spec, &["volumeName"]),
        ("v1", "PersistentVolume", Some(spec)) => {
            if object.metadata.annotation(BOUND_BY_CONTROLLER).is_some() {
                remove(Some(spec), &["claimRef"]);
            }
            remove(spec.get_mut("claimRef"), &["uid", "resourceVersion"]);
        }
        ("v1", "Pod", spec) => {
            remove(spec, &["nodeName", "priority", "preemptionPolicy", "ephemeralContainers"]);
        }
        ("v1", "Secret", _) if field("type") == TOKEN => drop(copy.fields.remove("data")),
        ("v1", "ServiceAccount", _) => drop(copy.fields.remove("secrets")),
        ("batch/v1", "Job", Some(spec)) => {
            // A copy that its member deleted for its age would be made, and run, again.
            remove(Some(spec), &["ttlSecondsAfterFinished"]);
            if spec["manualSelector"] != true {
                remove(Some(spec), &["selector"]);
                let labels = spec.pointer_mut("/template/metadata/labels");
                remove(labels, &["controller-uid", "batch.kubernetes.io/controller-uid"]);
            }
        }
        ("rbac.authorization.k8s.io/v1", "ClusterRole", _)
            if field("aggregationRule").is_object() =>
        {
            copy.fields.remove("rules");
        }
        _ => {}
    }
    duplicates::resolve(&mut copy);
    copy
}

fn portable(entries: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut entries = entries.clone();
    entries.retain(|name, _| !LOCAL.iter().any(|start| name.starts_with(start)));
    entries
}

fn remove(from: Option<&mut Value>, names: &[&str]) {
    if let Some(Value::Object(fields)) = from {
        fields.retain(|name, _| !names.contains(&name.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    fn copied(api_version: &str, kind: &str, spec: Value) -> Value {
        let object = json!({
            "apiVersion": api_version, "kind": kind, "spec": spec, "status": {"ready": true},
            "metadata": {
                "namespace": "a", "name": "b", "uid": "u", "resourceVersion": "9", "generation": 2,
                "finalizers": ["x/y"], "ownerReferences": [{"uid": "o"}],
                "labels": {"app": "b", "berth.dev/propagate": "true"},
                "annotations": {
                    "berth.dev/propagated-to": "east", "selector.berth.dev/x": "y",
                    "deployment.kubernetes.io/revision": "3",
                },
            },
        });
        json!(copy(&Dynamic::deserialize(object).unwrap()))
    }

    #[test]
    fn a_copy_has_nothing_that_its_cluster_or_the_report_added() {
        assert_eq!(
            copied("a.io/v1", "Service", json!({"clusterIP": "kept"})),
            json!({
                "apiVersion": "a.io/v1", "kind": "Service", "spec": {"clusterIP": "kept"},
                "metadata": {"namespace": "a", "name": "b", "labels": {"app": "b"}},
            })
        );
    }

    #[test]
    fn each_cluster_gives_a_service_its_own_addresses_unless_it_is_headless() {
        let ports = json!([{"port": 80, "nodePort": 30000}]);
        let spec = json!({"clusterIP": "10.0.0.1", "clusterIPs": ["10.0.0.1"], "ports": ports});
        assert_eq!(copied("v1", "Service", spec)["spec"], json!({"ports": [{"port": 80}]}));
        let headless = json!({"clusterIP": "None", "clusterIPs": ["None"]});
        assert_eq!(copied("v1", "Service", headless.clone())["spec"], headless);
    }

    #[test]
    fn a_volume_stays_reserved_for_a_claim_by_name_alone() {
        let spec = json!({"claimRef": {"name": "c", "uid": "u", "resourceVersion": "1"}});
        assert_eq!(
            copied("v1", "PersistentVolume", spec)["spec"],
            json!({"claimRef": {"name": "c"}})
        );
    }

    #[test]
    fn each_cluster_gives_a_job_its_own_selector() {
        let template = |labels| json!({"metadata": {"labels": labels}});
        let spec =
            json!({"selector": {}, "template": template(json!({"controller-uid": "u", "a": "b"}))});
        assert_eq!(
            copied("batch/v1", "Job", spec)["spec"],
            json!({"template": template(json!({"a": "b"}))})
        );
    }
}
