//! What a change in a watch means for one controller.

use std::sync::Arc;

use berth_kube::informer::{Change, Metadata, Object};
use berth_model::child;
use berth_model::descriptor::{Controller, Watch};
use berth_model::key::Key;
use berth_model::kind::{self, Kind};
use berth_model::projection::Projection;

use crate::reads::Source;

pub struct Event<'a> {
    pub source: Source,
    pub watch: &'a Watch,
    pub kind: &'a Arc<str>,
    pub change: &'a Change,
    /// It passes the watch's change filter.
    pub notable: bool,
    /// The watch is the controller's primary.
    pub primary: bool,
    /// The keys whose child the object is or was.
    pub owners: Vec<Key>,
}

/// Whether `change` passes the watch's filter or, without one, touches its projection.
pub fn is_notable(watch: &Watch, change: &Change) -> bool {
    let (Some(old), Some(new)) = (&change.old, &change.new) else { return true };
    let Some(filter) = &watch.changes else {
        let compared = &watch.chosen.compared;
        return compared.is_whole() || compared_of(old, compared) != compared_of(new, compared);
    };
    let fields_differ = || {
        let (old, new) = (old.json(), new.json());
        filter.fields.iter().any(|path| path.values(&old) != path.values(&new))
    };
    old.deleting != new.deleting
        || (filter.generation && old.generation != new.generation)
        || (filter.labels && old.labels != new.labels)
        || (!filter.fields.is_empty() && fields_differ())
}

/// A projection may have all the metadata, whose version moves with every change.
fn compared_of(object: &Object, compared: &Projection) -> String {
    let json = object.json_of(compared);
    match compared.field("metadata").is_some_and(Projection::is_whole) {
        true => {
            json.replacen(&format!(r#""resourceVersion":"{}""#, object.resource_version), "", 1)
        }
        false => json.into_owned(),
    }
}

/// Whether `change` adds or removes the controller's finalizer, which no filter may hide.
pub fn moves_finalizer(controller: &Controller, change: &Change) -> bool {
    let (Some(finalizer), Some(old), Some(new)) = (&controller.finalizer, &change.old, &change.new)
    else {
        return false;
    };
    old.has_finalizer(finalizer) != new.has_finalizer(finalizer)
}

/// The key that `object` is marked as the child of, by this plugin and controller. That is enough
/// to wake the key, and proves nothing.
pub fn marked_owner(plugin: &str, controller: &str, object: &Object) -> Option<Key> {
    object.labels.get(child::OWNER_LABEL)?;
    marked_in(plugin, controller, object, &object.metadata())
}

/// [`marked_owner`], for one whose metadata has been decoded.
pub fn marked_in(
    plugin: &str,
    controller: &str,
    object: &Object,
    metadata: &Metadata,
) -> Option<Key> {
    let label = object.labels.get(child::OWNER_LABEL)?;
    child::key(plugin, controller, label, metadata.annotations.owner_key.as_ref()?)
}

/// The name and UID of the controlling owner, if that is of the kind `primary`.
pub fn controlling_owner(primary: &Kind, metadata: Metadata) -> Option<(String, String)> {
    let owner = metadata.owner_references.into_iter().find(|owner| owner.controller)?;
    let same =
        owner.kind == primary.kind() && kind::group_of(&owner.api_version) == primary.group();
    same.then_some((owner.name, owner.uid))
}
