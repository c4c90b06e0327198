//! The objects that a controller leaves alone for lack of proof, so that someone can be told.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_kube::informer::{Informer, Object, Spec};
use berth_model::key::Key;
use berth_model::status::{Kept, KeptReason};
use berth_model::text::EXAMPLES;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::reads::hash;

#[derive(Default)]
pub struct KeptObjects {
    /// By the key that they belong to, and their UID.
    entries: Mutex<BTreeMap<Key, BTreeMap<Box<str>, Entry>>>,
    /// An excluded owner has come or gone, or may have changed.
    pub(crate) changed: Notify,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub reason: KeptReason,
    /// `Kind namespace/name`, after its member if it has one.
    pub name: String,
    pub excluded: Option<Excluded>,
}

/// An owner that no watch of the plugin holds, and whose deletion must be noticed all the same.
#[derive(Clone)]
pub(crate) struct Excluded {
    /// A watch that does hold it.
    pub spec: Arc<Spec>,
    /// Its [`fingerprint`] when it was judged.
    pub fingerprint: u64,
}

/// Stands for all that matters about an excluded owner.
pub(crate) fn fingerprint(object: &Object) -> u64 {
    hash((&object.uid, object.deleting, &object.finalizers))
}

impl Excluded {
    /// `informer` would hold `object`, but for its selectors.
    pub fn new(informer: &Informer, object: &Object) -> Self {
        let spec = Spec { metadata_only: true, ..informer.spec.unselected() };
        Self { spec: spec.into(), fingerprint: fingerprint(object) }
    }
}

impl KeptObjects {
    pub(crate) fn add(
        &self,
        key: &Key,
        informer: &Informer,
        object: &Object,
        reason: KeptReason,
        excluded: Option<Excluded>,
    ) {
        let place = informer.cluster.member().map(|it| format!("{it}: ")).unwrap_or_default();
        let name = format!("{place}{} {}", informer.spec.kind.kind(), object.key);
        self.put(key, &object.uid, Entry { reason, name, excluded });
    }

    /// An owner that is outside the selectors of `informer`.
    pub fn add_unselected(&self, informer: &Informer, owner: &Object) {
        let excluded = Some(Excluded::new(informer, owner));
        self.add(&owner.key, informer, owner, KeptReason::NotSelected, excluded);
    }

    /// An owner that has the controller's finalizer, and that the plugin may not be called for.
    pub(crate) fn add_out_of_scope(&self, informer: &Informer, owner: &Object) {
        let reason =
            if owner.deleting { KeptReason::DeletionBlocked } else { KeptReason::OutOfScope };
        self.add(&owner.key, informer, owner, reason, Some(Excluded::new(informer, owner)));
    }

    pub(crate) fn put(&self, key: &Key, uid: &str, entry: Entry) {
        self.entries.lock().entry(key.clone()).or_default().insert(uid.into(), entry);
        self.changed.notify_one();
    }

    pub(crate) fn remove(&self, key: &Key, uid: &str) {
        let mut entries = self.entries.lock();
        if let Some(of_key) = entries.get_mut(key)
            && of_key.remove(uid).is_some()
            && of_key.is_empty()
        {
            entries.remove(key);
        }
    }

    /// The UID of the key's own object, if that is kept as not selected.
    pub(crate) fn unselected(&self, key: &Key) -> Option<Box<str>> {
        let entries = self.entries.lock();
        let mut of_key = entries.get(key)?.iter();
        of_key.find(|(_, entry)| entry.reason == KeptReason::NotSelected).map(|it| it.0.clone())
    }

    /// The key has an object again, whose calls judge anew.
    pub(crate) fn clear(&self, key: &Key) {
        if self.entries.lock().remove(key).is_some() {
            self.changed.notify_one();
        }
    }

    /// The keys of these namespaces are in scope again, and are judged anew.
    pub(crate) fn clear_out_of_scope(&self, namespaces: &[String]) {
        self.entries.lock().retain(|key, of_key| {
            if namespaces.iter().any(|it| it == key.namespace()) {
                of_key.retain(|_, it| it.reason != KeptReason::OutOfScope || it.excluded.is_some());
            }
            !of_key.is_empty()
        });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.lock().is_empty()
    }

    pub(crate) fn reason(&self, key: &Key, uid: &str) -> Option<KeptReason> {
        Some(self.entries.lock().get(key)?.get(uid)?.reason)
    }

    /// Each with its key and its UID.
    pub(crate) fn excluded(&self) -> Vec<(Key, Box<str>, Entry)> {
        let mut owners = Vec::new();
        for (key, of_key) in &*self.entries.lock() {
            let found = of_key.iter().filter(|(_, entry)| entry.excluded.is_some());
            owners.extend(found.map(|(uid, entry)| (key.clone(), uid.clone(), entry.clone())));
        }
        owners
    }

    /// Adds its objects to `summary`, which has one item for each reason.
    pub fn summarise(&self, summary: &mut Vec<Kept>) {
        for Entry { reason, name, .. } in self.entries.lock().values().flat_map(BTreeMap::values) {
            let at = summary.binary_search_by_key(reason, |it| it.reason).unwrap_or_else(|at| {
                summary.insert(at, Kept { reason: *reason, count: 0, objects: Vec::new() });
                at
            });
            let kept = &mut summary[at];
            kept.count += 1;
            kept.objects.extend((kept.count <= EXAMPLES).then(|| name.clone()));
        }
    }
}
