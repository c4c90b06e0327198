//! What an informer watches.

use berth_model::field_selector::FieldSelector;
use berth_model::kind::Kind;
use berth_model::projection::Projection;
use berth_model::selector::Selector;

use super::object::{Form, Object};
use crate::cluster::Request;

/// Equal specs on one cluster share an informer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    pub kind: Kind,
    /// Empty for all, and for a cluster-scoped kind.
    pub namespace: String,
    pub labels: Selector,
    pub fields: FieldSelector,
    pub metadata_only: bool,
    /// What its objects have at least. Those that a wider informer gives it may have more.
    pub projection: Projection,
}

impl Spec {
    /// Whole objects of `kind` in `namespace`, with no selectors.
    pub fn all(kind: Kind, namespace: &str) -> Self {
        let (namespace, (labels, fields, projection)) = (namespace.to_owned(), Default::default());
        Self { kind, namespace, labels, fields, metadata_only: false, projection }
    }

    /// Whether its objects have all their fields.
    pub fn is_whole(&self) -> bool {
        !self.metadata_only && self.projection.is_whole()
    }

    /// The same without its projection and selectors, but for a name: RBAC may allow that alone.
    pub fn unselected(&self) -> Self {
        let fields = self.fields.name().map(FieldSelector::named).unwrap_or_default();
        Self {
            fields,
            metadata_only: self.metadata_only,
            ..Self::all(self.kind.clone(), &self.namespace)
        }
    }

    /// Whether an object can leave the store and still exist.
    pub fn has_selectors(&self) -> bool {
        !self.labels.is_empty() || self.fields != self.unselected().fields
    }

    pub fn form(&self) -> Form<'_> {
        let Self { kind, metadata_only, projection, .. } = self;
        Form { kind: Some(kind), metadata_only: *metadata_only, projection }
    }

    /// Whether the selectors admit `object`, which must be whole.
    pub fn selects(&self, object: &Object) -> bool {
        self.labels.matches(&object.labels)
            && (self.fields.is_empty() || self.fields.matches(&object.json()))
    }

    fn request(&self) -> Request {
        Request::get(self.kind.collection(&self.namespace))
            .query("labelSelector", &self.labels)
            .query("fieldSelector", &self.fields)
    }

    /// One page of a consistent list. `next` is empty for the first.
    pub fn list(&self, limit: usize, next: &str) -> Request {
        let request = self.request().query("limit", limit).query("continue", next);
        if self.metadata_only { request.metadata_list() } else { request }
    }

    pub(super) fn watch(&self, after: &str, seconds: u64) -> Request {
        let request = (self.request().query("watch", true).query("allowWatchBookmarks", true))
            .query("resourceVersion", after)
            .query("timeoutSeconds", seconds);
        if self.metadata_only { request.metadata_watch() } else { request }
    }
}
