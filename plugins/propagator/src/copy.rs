//! What of an object belongs in another cluster.

use std::collections::BTreeMap;

use berth_sdk::prelude::*;

/// Starts of labels and annotations that are one cluster's own book-keeping.
const LOCAL: &[&str] = &[
    "berth.dev/",
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "batch.kubernetes.io/controller-uid",
    "controller-uid",
];

/// The object without its status, and without what its own cluster gave it.
pub fn copy(object: &Dynamic) -> Dynamic {
    let mut copy = object.clone();
    copy.metadata = Metadata::named(&object.metadata.name);
    copy.metadata.namespace = object.metadata.namespace.clone();
    copy.metadata.labels = portable(&object.metadata.labels);
    copy.metadata.annotations = portable(&object.metadata.annotations);
    copy.fields.remove("status");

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
        ("v1", "Pod", spec) => remove(spec, &["nodeName"]),
        ("v1", "ServiceAccount", _) => drop(copy.fields.remove("secrets")),
        ("batch/v1", "Job", Some(spec)) if spec["manualSelector"] != true => {
            remove(Some(spec), &["selector"]);
            let labels = spec.pointer_mut("/template/metadata/labels");
            remove(labels, &["controller-uid", "batch.kubernetes.io/controller-uid"]);
        }
        _ => {}
    }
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
                "annotations": {"berth.dev/propagated-to": "east", "deployment.kubernetes.io/revision": "3"},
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
