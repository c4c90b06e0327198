//! What the controllers that see to deletions would do in a story: the garbage collector, the
//! namespace controller, and those that protect volumes.

use berth_model::call::CallError;
use serde_json::{Value, json};

use super::server::{FOREGROUND, Mutation, ORPHAN, Place, Server};

/// No Pod runs, so no volume is in use.
const PROTECTIONS: [&str; 2] = ["kubernetes.io/pvc-protection", "kubernetes.io/pv-protection"];

struct Stored {
    place: Place,
    metadata: Value,
}

impl Stored {
    fn list(&self, field: &str) -> &[Value] {
        self.metadata[field].as_array().map_or(&[], Vec::as_slice)
    }

    fn is_going(&self) -> bool {
        !self.metadata["deletionTimestamp"].is_null()
    }

    fn depends_on(&self, owner: &Self) -> bool {
        self.list("ownerReferences").iter().any(|it| it["uid"] == owner.metadata["uid"])
    }

    /// The patch that takes some items out of a list in its metadata, if it has any.
    fn without(&self, field: &str, goes: impl Fn(&Value) -> bool) -> Option<Mutation> {
        let kept = Vec::from_iter(self.list(field).iter().filter(|item| !goes(item)));
        let patch = json!({"metadata": {field: kept}});
        (kept.len() < self.list(field).len()).then(|| Mutation::merge(self.place.clone(), patch))
    }
}

/// Takes their next step, and says whether there was one.
pub async fn collect(server: &Server) -> Result<bool, CallError> {
    let (mut deleted, version) = (server.store.deleted(), server.store.version());
    let all = Vec::from_iter(server.store.all().into_iter().map(|((kind, key), mut object)| {
        Stored { place: Place::of(kind, key), metadata: object["metadata"].take() }
    }));
    let going = Vec::from_iter(all.iter().filter(|it| it.is_going()));
    let uids_held_by = |finalizer: &str| {
        let held = going.iter().filter(|it| it.list("finalizers").iter().any(|it| it == finalizer));
        Vec::from_iter(held.map(|it| it.metadata["uid"].clone()))
    };
    let orphaning = uids_held_by(ORPHAN);
    deleted.extend(uids_held_by(FOREGROUND));
    for object in &all {
        let (place, owners) = (&object.place, object.list("ownerReferences"));
        let holds = |it: &Stored, inner: &Stored| {
            it.place.is_namespace() && it.place.key.name() == inner.place.key.namespace()
        };
        let is_doomed = (!owners.is_empty()
            && owners.iter().all(|it| deleted.contains(&it["uid"])))
            || going.iter().any(|namespace| holds(namespace, object));
        let is_released = |finalizer: &Value| match finalizer.as_str() {
            Some(ORPHAN | FOREGROUND) => !all.iter().any(|other| other.depends_on(object)),
            other => other.is_some_and(|it| PROTECTIONS.contains(&it)),
        };
        let is_emptied = || place.is_namespace() && !all.iter().any(|inner| holds(object, inner));
        let next = object.without("ownerReferences", |it| orphaning.contains(&it["uid"]));
        let next = next.or_else(|| match object.is_going() {
            true => (object.without("finalizers", is_released))
                .or_else(|| is_emptied().then(|| Mutation::finalize(place.clone()))),
            false => is_doomed.then(|| Mutation::delete(place.clone())),
        });
        if let Some(mutation) = next {
            server.write(&mutation).await?;
        }
    }
    Ok(server.store.version() != version)
}
