//! The CustomResourceDefinitions that a module carries.

use serde_json::Value;

/// A CRD for [`Plugin::crd`](crate::Plugin::crd). `berth crds` prints it, and the host applies it
/// if `allow.crds` names it.
#[must_use]
pub struct Crd(Box<dyn Fn() -> Value>);

impl Crd {
    /// Manifests as they are, such as `include_str!("../crd.yaml")`. There may be several.
    pub fn yaml(text: &'static str) -> Self {
        Self(Box::new(move || text.into()))
    }

    /// Derived from the type of the whole object, with one version. It has the status subresource
    /// if the type has a field `status`. The API server drops the fields that the type lacks.
    #[cfg(feature = "schemars")]
    pub fn of<T: crate::Resource + schemars::JsonSchema + 'static>() -> Self {
        Self(Box::new(|| {
            use serde_json::json;
            let (kind, schema) = (T::kind(), crate::schema::of::<T>());
            let name = kind.api_version().rsplit('/').next();
            let mut version = json!({"name": name, "served": true, "storage": true});
            if !schema["properties"]["status"].is_null() {
                version["subresources"] = json!({"status": {}});
            }
            version["schema"] = json!({"openAPIV3Schema": schema});
            // The host knows the plural, unless the kind has an odd one.
            let names = json!({"kind": kind.name(), "plural": json!(kind)["resource"]});
            let scope = if kind.is_cluster_scoped() { "Cluster" } else { "Namespaced" };
            let spec = json!({"group": kind.group(), "names": names, "scope": scope, "versions": [version]});
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec})
        }))
    }

    /// Made only when the plugin is described, and not for each call.
    pub(crate) fn entry(&self) -> Value {
        self.0()
    }
}
