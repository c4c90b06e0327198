//! Where a request goes.

use std::fmt;
use std::sync::Arc;

use berth_engine::{Child, hash};
use berth_kube::cluster::{Cluster, Request};
use berth_model::key::Key;
use berth_model::kind::Kind;
use berth_model::protocol::Target;
use http::Method;

/// Every part has been checked.
#[derive(Clone)]
pub struct Address {
    pub cluster: Arc<Cluster>,
    pub kind: Kind,
    /// Its name is empty for a list, and for a creation under a generated name.
    pub key: Key,
    /// Empty for the object itself.
    pub subresource: String,
}

/// The same for all versions and subresources of one object.
pub fn id(member: Option<&str>, group: &str, kind: &str, key: &Key) -> u64 {
    hash((member, group, kind, key))
}

impl Address {
    pub fn of(child: &Child) -> Self {
        let (cluster, kind) = (child.informer.cluster.clone(), child.informer.spec.kind.clone());
        Self { cluster, kind, key: child.object.key.clone(), subresource: String::new() }
    }

    pub fn collection(&self, method: Method) -> Request {
        Request::new(method, self.kind.collection(self.key.namespace()))
    }

    pub fn request(&self, method: Method) -> Request {
        self.collection(method).segment(self.key.name()).segment(&self.subresource)
    }

    pub fn id(&self) -> u64 {
        id(self.cluster.member(), self.kind.group(), self.kind.kind(), &self.key)
    }

    /// What a plugin would call it.
    pub fn target(&self) -> Target {
        Target {
            api_version: self.kind.api_version().to_owned(),
            kind: self.kind.kind().to_owned(),
            namespace: Some(self.key.namespace().to_owned()),
            name: Some(self.key.name().to_owned()),
            member: self.cluster.member().map(str::to_owned),
            ..Target::default()
        }
    }

    /// Whether requests and replies have the object's own shape.
    pub fn is_whole(&self) -> bool {
        matches!(self.subresource.as_str(), "" | "status")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(member) = self.cluster.member() {
            write!(f, "{member}: ")?;
        }
        write!(f, "{} {}", self.kind.kind(), self.key)?;
        if self.subresource.is_empty() { Ok(()) } else { write!(f, " {}", self.subresource) }
    }
}
