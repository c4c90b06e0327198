//! A call's writes, laid over the stores until those show them.

use std::collections::HashMap;
use std::sync::Arc;

use berth_engine::Source;
use berth_kube::informer::{Informer, Object};
use berth_model::key::Key;

/// What the reply to a write tells of its object.
pub enum Write<'a> {
    Stored(&'a Arc<Object>),
    /// With its UID, if that is known.
    Removed(Option<&'a str>),
    /// Only this resourceVersion: the reply is a subresource, or in another version of the kind.
    Opaque(&'a str),
}

#[derive(Default)]
pub struct Overlay {
    entries: HashMap<(Source, Key), Entry>,
    /// For each opaque write, the cursor that shows it.
    awaited: Vec<(Arc<Informer>, u64)>,
}

struct Entry {
    informer: Arc<Informer>,
    /// Until the cursor is there, `object` stands in for what is stored.
    until: Option<u64>,
    object: Option<Arc<Object>>,
    /// After that, a stored object with this UID is still hidden.
    removed: Option<Box<str>>,
}

/// The cursor of a version that is no number. None reaches it.
const NEVER: u64 = u64::MAX;

impl Overlay {
    pub fn add(&mut self, source: Source, informer: &Arc<Informer>, key: &Key, write: Write<'_>) {
        self.settle();
        let id = (source, key.clone());
        let (until, object, removed) = match write {
            Write::Stored(reply) => {
                // Replies are whole, but a watch of metadata gives metadata.
                let object = Some(reply.clone()).filter(|reply| informer.spec.selects(reply));
                let object = match object.as_ref().filter(|_| informer.spec.metadata_only) {
                    Some(whole) => informer.spec.form().of(whole).map(Arc::new),
                    None => object,
                };
                (Some(reply.resource_version.parse().unwrap_or(NEVER)), object, None)
            }
            Write::Removed(Some(uid)) => {
                (self.entries.get(&id).and_then(|entry| entry.until), None, Some(uid.into()))
            }
            Write::Removed(None) => (Some(NEVER), None, None),
            Write::Opaque(version) => {
                let held = self.entries.contains_key(&id) || informer.store().get(key).is_some();
                let version = version.parse().ok().filter(|_| held);
                return self.awaited.extend(version.map(|version| (informer.clone(), version)));
            }
        };
        self.entries.insert(id, Entry { informer: informer.clone(), until, object, removed });
    }

    /// What the stores must reach before a read, as nothing can stand in for it.
    pub fn take_awaited(&mut self) -> Vec<(Arc<Informer>, u64)> {
        std::mem::take(&mut self.awaited)
    }

    /// Forgets what the stores show by now. Call it **before** reading one.
    pub fn settle(&mut self) {
        self.entries.retain(|_, entry| {
            entry.until.take_if(|until| entry.informer.has_passed(*until));
            entry.until.is_some() || entry.removed.is_some()
        });
    }

    /// What the call sees where a store has `stored`.
    pub fn get(
        &self,
        source: Source,
        key: &Key,
        stored: Option<Arc<Object>>,
    ) -> Option<Arc<Object>> {
        match self.entries.get(&(source, key.clone())) {
            Some(entry) if entry.until.is_some() => entry.object.clone(),
            Some(entry) => stored.filter(|stored| entry.removed.as_ref() != Some(&stored.uid)),
            None => stored,
        }
    }

    /// Corrects the sorted answer to a list, which has the objects that are `wanted`.
    pub fn correct(
        &self,
        source: Source,
        objects: &mut Vec<Arc<Object>>,
        wanted: impl Fn(&Object) -> bool,
    ) {
        for (_, key) in self.entries.keys().filter(|(of, _)| *of == source) {
            let at = objects.binary_search_by(|object| object.key.cmp(key));
            let seen = self.get(source, key, at.ok().map(|at| objects[at].clone()));
            match (at, seen.filter(|seen| wanted(seen))) {
                (Ok(at), Some(seen)) => objects[at] = seen,
                (Ok(at), None) => drop(objects.remove(at)),
                (Err(at), Some(seen)) => objects.insert(at, seen),
                (Err(_), None) => {}
            }
        }
    }
}
