//! Objects that many tests need.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

/// `prefix` and a number that no other call in this process gets.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A ConfigMap with the given data.
pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// The names of some objects, in their order.
pub fn names(objects: &[Value]) -> Vec<String> {
    objects.iter().map(|object| text(&object["metadata"]["name"]).to_owned()).collect()
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected a string, not {value}"))
}

/// A custom kind that takes any fields, has a status subresource, and belongs to one test.
#[derive(Clone, Debug)]
pub struct Crd {
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Crd {
    /// A namespaced kind in a group of its own. It is not installed yet.
    pub fn unique(kind: &str) -> Self {
        Self {
            group: format!("{}.tests.berth.dev", unique("group")),
            kind: kind.to_owned(),
            plural: format!("{}s", kind.to_lowercase()),
            namespaced: true,
        }
    }

    /// The same kind, cluster-scoped.
    pub fn cluster_scoped(&self) -> Self {
        Self { namespaced: false, ..self.clone() }
    }

    pub fn api_version(&self) -> String {
        format!("{}/v1", self.group)
    }

    /// `PLURAL.GROUP`: the CRD's name, and the resource for [`Api`](crate::Api).
    pub fn resource(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    /// The CustomResourceDefinition.
    pub fn definition(&self) -> Value {
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": self.resource()},
            "spec": {
                "group": self.group,
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "names": {"kind": self.kind, "plural": self.plural},
                "versions": [{
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": true,
                    }},
                }],
            },
        })
    }

    /// An object of this kind.
    pub fn object(&self, name: &str, spec: Value) -> Value {
        json!({
            "apiVersion": self.api_version(),
            "kind": self.kind,
            "metadata": {"name": name},
            "spec": spec,
        })
    }
}
