//! The requests that a plugin may send.

use serde::Serialize;

use crate::{Kind, Resource, Watch};

/// The requests that a plugin will make about one kind through [`Api`](crate::Api). Berth refuses
/// all others.
///
/// ```
/// # use berth_sdk::prelude::*;
/// # struct Deployment;
/// # resource!(Deployment, "apps/v1", "Deployment");
/// let scale = Access::to::<Deployment>().subresource("scale").patch();
/// ```
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Access {
    #[serde(flatten)]
    kind: Kind,
    verbs: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subresource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespaces: Option<Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    members: bool,
}

impl Access {
    /// No verbs yet, on `T`'s kind, in all the namespaces that the settings allow.
    pub fn to<T: Resource>() -> Self {
        Self::to_kind(&T::kind())
    }

    /// As [`to`](Self::to), for a kind that is known only at run time.
    pub fn to_kind(kind: &Kind) -> Self {
        let kind = kind.clone();
        Self { kind, verbs: Vec::new(), subresource: None, namespaces: None, members: false }
    }

    /// No verbs yet, on what a watch covers.
    pub(crate) fn to_watched(watch: &Watch) -> Self {
        let (namespaces, members) = (watch.namespaces.clone(), watch.members);
        Self { namespaces, members, ..Self::to_kind(&watch.kind) }
    }

    /// Allows applies, which take the verbs `create` and `patch`.
    pub fn apply(self) -> Self {
        self.create().patch()
    }

    /// Allows creates.
    pub fn create(self) -> Self {
        self.verb("create")
    }

    /// Allows patches, and applies to subresources.
    pub fn patch(self) -> Self {
        self.verb("patch")
    }

    /// Allows updates.
    pub fn update(self) -> Self {
        self.verb("update")
    }

    /// Allows deletes.
    pub fn delete(self) -> Self {
        self.verb("delete")
    }

    /// Allows deletes of all that a selector matches.
    pub fn delete_collection(self) -> Self {
        self.verb("deletecollection")
    }

    /// Allows live gets. Cache reads need a [`Watch`] instead.
    pub fn live_get(self) -> Self {
        self.verb("get")
    }

    /// Allows live lists. Cache reads need a [`Watch`] instead.
    pub fn live_list(self) -> Self {
        self.verb("list")
    }

    /// Covers this subresource, and not the object itself.
    pub fn subresource(mut self, subresource: impl Into<String>) -> Self {
        self.subresource = Some(subresource.into());
        self
    }

    /// Covers only this namespace, and those of further calls.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespaces.get_or_insert_default().push(namespace.into());
        self
    }

    /// Covers the member clusters, and not Berth's own.
    pub fn in_members(mut self) -> Self {
        self.members = true;
        self
    }

    fn verb(mut self, verb: &'static str) -> Self {
        if !self.verbs.contains(&verb) {
            self.verbs.push(verb);
        }
        self
    }

    /// Joins a list, as part of the entry that covers the same objects if there is one.
    pub(crate) fn add_to(&self, list: &mut Vec<Self>) {
        let same = list.iter_mut().find(|other| {
            (&other.kind, &other.subresource, &other.namespaces, other.members)
                == (&self.kind, &self.subresource, &self.namespaces, self.members)
        });
        match same {
            Some(same) => *same = self.verbs.iter().fold(same.clone(), |all, verb| all.verb(verb)),
            None => list.push(self.clone()),
        }
    }
}
