//! Kinds, and the types that stand for them.

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;

/// A kind of Kubernetes object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    api_version: Cow<'static, str>,
    kind: Cow<'static, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cluster_scoped: bool,
}

/// The part of a kind that queries and targets carry.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TypeMeta {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
}

impl Kind {
    /// The kind that a manifest with this `apiVersion` and `kind` has.
    pub fn new(
        api_version: impl Into<Cow<'static, str>>,
        kind: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            resource: None,
            cluster_scoped: false,
        }
    }

    /// Sets the plural that URLs and RBAC rules use. The default is the English plural of the
    /// kind, in lower case.
    #[must_use]
    pub fn resource(mut self, resource: impl Into<Cow<'static, str>>) -> Self {
        self.resource = Some(resource.into());
        self
    }

    /// Says that objects of this kind have no namespace.
    #[must_use]
    pub fn cluster_scoped(mut self) -> Self {
        self.cluster_scoped = true;
        self
    }

    /// The `apiVersion`, such as `apps/v1`.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// The API group, such as `apps`. It is empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// The `kind`, such as `Deployment`.
    pub fn name(&self) -> &str {
        &self.kind
    }

    /// The plural, if one was set.
    pub(crate) fn plural(&self) -> Option<&str> {
        self.resource.as_deref()
    }

    pub(crate) fn is_cluster_scoped(&self) -> bool {
        self.cluster_scoped
    }

    pub(crate) fn type_meta(&self) -> TypeMeta {
        TypeMeta { api_version: self.api_version.clone(), kind: self.kind.clone() }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}

/// A type that stands for one kind. [`resource!`](crate::resource) implements it.
///
/// The type need not have all the fields of the kind. Those that it leaves out are skipped, which
/// makes calls quicker and the module smaller.
pub trait Resource {
    /// Whether watches for this type fetch only metadata.
    const METADATA_ONLY: bool = false;

    /// The kind.
    fn kind() -> Kind;
}

/// Says which kind a type stands for. Methods of [`Kind`] may follow.
///
/// ```
/// # use berth_sdk::prelude::*;
/// # struct Deployment; struct Profile; struct Endpoints;
/// resource!(Deployment, "apps/v1", "Deployment");
/// resource!(Profile, "example.com/v1", "Profile", cluster_scoped());
/// resource!(Endpoints, "v1", "Endpoints", resource("endpoints"));
/// ```
#[macro_export]
macro_rules! resource {
    ($type:ty, $api_version:expr, $kind:expr $(, $method:ident($($argument:expr),*))* $(,)?) => {
        impl $crate::Resource for $type {
            fn kind() -> $crate::Kind {
                $crate::Kind::new($api_version, $kind)$(.$method($($argument),*))*
            }
        }
    };
}
