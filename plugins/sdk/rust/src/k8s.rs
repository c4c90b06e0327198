//! Makes the types of k8s-openapi resources.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{Kind, Resource};

mod sealed {
    pub trait Scope {
        const CLUSTER: bool;
    }
    impl Scope for k8s_openapi::ClusterResourceScope {
        const CLUSTER: bool = true;
    }
    impl Scope for k8s_openapi::NamespaceResourceScope {
        const CLUSTER: bool = false;
    }
}

impl<T: k8s_openapi::Resource<Scope: sealed::Scope>> Resource for T {
    fn kind() -> Kind {
        let kind = Kind::new(T::API_VERSION, T::KIND).resource(T::URL_PATH_SEGMENT);
        if <T::Scope as sealed::Scope>::CLUSTER { kind.cluster_scoped() } else { kind }
    }
}

/// Short ways into the metadata of k8s-openapi's types.
pub trait ObjectExt: k8s_openapi::Metadata<Ty = ObjectMeta> {
    /// The name. It is empty if there is none yet.
    fn name(&self) -> &str {
        self.metadata().name.as_deref().unwrap_or_default()
    }

    /// The namespace. It is empty for a cluster-scoped object.
    fn namespace(&self) -> &str {
        self.metadata().namespace.as_deref().unwrap_or_default()
    }

    /// The value of a label.
    fn label(&self, name: &str) -> Option<&str> {
        self.metadata().labels.as_ref()?.get(name).map(String::as_str)
    }

    /// The value of an annotation.
    fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata().annotations.as_ref()?.get(name).map(String::as_str)
    }
}

impl<T: k8s_openapi::Metadata<Ty = ObjectMeta>> ObjectExt for T {}
