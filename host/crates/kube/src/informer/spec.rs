//! What an informer watches.

use berth_model::field_selector::FieldSelector;
use berth_model::kind::Kind;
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
}

impl Spec {
    /// Whole objects of `kind` in `namespace`, with no selectors.
    pub fn all(kind: Kind, namespace: &str) -> Self {
        let (labels, fields) = Default::default();
        Self { kind, namespace: namespace.to_owned(), labels, fields, metadata_only: false }
    }

    /// The same without its selectors, but for a name: RBAC may allow that name alone.
    pub fn unselected(&self) -> Self {
        let fields = self.fields.name().map(FieldSelector::named).unwrap_or_default();
        Self { labels: Selector::default(), fields, ..self.clone() }
    }

    /// Whether an object can leave the store and still exist.
    pub fn has_selectors(&self) -> bool {
        !self.labels.is_empty() || self.fields != self.unselected().fields
    }

    pub fn form(&self) -> Form<'_> {
        Form { kind: Some(&self.kind), metadata_only: self.metadata_only }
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
