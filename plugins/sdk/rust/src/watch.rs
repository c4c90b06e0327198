//! What a plugin watches.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::computed::Values;
use crate::projection::Projection;
use crate::{Kind, Resource};

/// A set of objects that Berth keeps cached. The plugin is called only while it is complete.
///
/// ```
/// # use berth_sdk::prelude::*;
/// # struct Pod;
/// # resource!(Pod, "v1", "Pod");
/// let pods = Watch::of::<Pod>().labels("app=web").index("node", "spec.nodeName").on_labels();
/// ```
///
/// Any change to an object wakes the keys that depend on it, unless one of the `on_` methods
/// narrows that. Creation, the start of a deletion and its end always do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Watch {
    pub(crate) name: Option<String>,
    #[serde(flatten)]
    pub(crate) kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) namespaces: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label_selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field_selector: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    metadata_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    projection: Option<Projection>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    optional: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) members: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Changes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    indexes: Vec<Index>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) mapped: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
struct Changes {
    generation: bool,
    labels: bool,
    annotations: bool,
    fields: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
struct Index {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    owner: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    mapped: Option<Values>,
}

impl Watch {
    /// All objects of `T`'s kind, in all the namespaces that the settings allow.
    pub fn of<T: Resource>() -> Self {
        Self { metadata_only: T::METADATA_ONLY, ..Self::of_kind(&T::kind()) }
    }

    /// As [`of`](Self::of), for a kind that is known only at run time.
    pub fn of_kind(kind: &Kind) -> Self {
        Self {
            name: None,
            kind: kind.clone(),
            namespaces: None,
            label_selector: None,
            field_selector: None,
            metadata_only: false,
            projection: None,
            optional: false,
            members: false,
            changes: None,
            indexes: Vec::new(),
            mapped: false,
        }
    }

    /// Names the watch, for [`Cache::named`](crate::Cache::named): lower-case letters, digits, `-`
    /// and `.`. Only a plugin that reads one of several watches of a kind needs this.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Watches only this namespace, and those of further calls.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespaces.get_or_insert_default().push(namespace.into());
        self
    }

    /// Watches only objects that match a label selector, as kubectl takes it.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.label_selector = Some(selector.into());
        self
    }

    /// Watches only objects that match a field selector, as kubectl takes it.
    pub fn fields(mut self, selector: impl Into<String>) -> Self {
        self.field_selector = Some(selector.into());
        self
    }

    /// Fetches only metadata. A watch of [`Meta`](crate::Meta) does so by itself.
    pub fn metadata_only(mut self) -> Self {
        self.metadata_only = true;
        self
    }

    /// Gets only the field with this path, such as `spec.containers.image`, and those of further
    /// calls. A change to any other field wakes no key. An object always has its kind, name,
    /// namespace, UID, versions and time of deletion.
    pub fn project(mut self, path: impl Into<String>) -> Self {
        self.projection.get_or_insert_default().named.push(path.into());
        self
    }

    /// As [`project`](Self::project), for the fields that `T` decodes. A map, an enum and a struct
    /// with a flattened field count as one field, with all that is in it.
    pub fn project_to<T: DeserializeOwned>(mut self) -> Self {
        self.projection.get_or_insert_default().add::<T>();
        self
    }

    /// Lets the plugin run while this watch is not synced, say for want of its CRD. Reading it
    /// then gives an error whose reason is `NotSynced`.
    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    /// Watches in every member cluster, and not in Berth's own. A member that is down does not
    /// stop the plugin, but reading it is an error.
    pub fn in_members(mut self) -> Self {
        self.members = true;
        self
    }

    /// Wakes keys when `metadata.generation` changes.
    pub fn on_generation(mut self) -> Self {
        self.changes.get_or_insert_default().generation = true;
        self
    }

    /// Wakes keys when the labels change.
    pub fn on_labels(mut self) -> Self {
        self.changes.get_or_insert_default().labels = true;
        self
    }

    /// Wakes keys when the annotations change.
    pub fn on_annotations(mut self) -> Self {
        self.changes.get_or_insert_default().annotations = true;
        self
    }

    /// Wakes keys when the field with this path changes, such as `spec.replicas`.
    pub fn on_field(mut self, path: impl Into<String>) -> Self {
        self.changes.get_or_insert_default().fields.push(path.into());
        self
    }

    /// Indexes objects by a field, for [`Cache::by_index`](crate::Cache::by_index). The path passes
    /// through arrays: `spec.containers.image` gives every image.
    pub fn index(self, name: impl Into<String>, path: impl Into<String>) -> Self {
        self.with(Index { name: name.into(), field: Some(path.into()), ..Index::default() })
    }

    /// Indexes objects by the value of a label.
    pub fn index_label(self, name: impl Into<String>, label: impl Into<String>) -> Self {
        self.with(Index { name: name.into(), label: Some(label.into()), ..Index::default() })
    }

    /// Indexes objects by the UIDs of their owners.
    pub fn index_owner(self, name: impl Into<String>) -> Self {
        self.with(Index { name: name.into(), owner: true, ..Index::default() })
    }

    /// Indexes objects by what a function gives, which must depend on the object alone. One that
    /// cannot be decoded as `T` is under every value.
    ///
    /// It costs more than [`index`](Self::index): a look-up subscribes as a list does. The watch can
    /// have no `on_` filter, and be neither optional, nor for members, nor a template's.
    pub fn index_with<T: DeserializeOwned>(
        mut self,
        name: impl Into<String>,
        values: impl Fn(T) -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        crate::plugin::use_mapper();
        self.mapped = true;
        self.with(Index {
            name: name.into(),
            mapped: Some(Values::new(values)),
            ..Index::default()
        })
    }

    /// The names and functions of the indexes that have one.
    pub(crate) fn computed(&self) -> impl Iterator<Item = (&str, &Values)> {
        self.indexes.iter().filter_map(|index| Some((index.name.as_str(), index.mapped.as_ref()?)))
    }

    fn with(mut self, index: Index) -> Self {
        self.indexes.push(index);
        self
    }
}
