//! What the awaited objects were before their deletion. A Job can finish and be removed between
//! two looks at the store, so every change is heard.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use berth_kube::informer::{Change, Informer, Listener, Object};
use berth_kube::readiness::{Status, Verdict, final_verdict};
use berth_model::key::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Hears of the awaited objects of one informer, and rings when a verdict may have changed.
pub(super) struct LastSeen {
    /// For each name, the latest object's last version from before its deletion, or else its first.
    versions: Mutex<HashMap<Key, Option<Arc<Version>>>>,
    bell: Arc<Notify>,
}

struct Version {
    object: Arc<Object>,
    /// Kept, since every change of any object asks for it again.
    verdict: OnceLock<Option<Verdict>>,
}

impl Version {
    fn verdict(&self) -> Option<Verdict> {
        self.verdict.get_or_init(|| final_verdict(&self.object.value())).clone()
    }
}

impl LastSeen {
    pub fn new(awaited: impl Iterator<Item = Key>, bell: Arc<Notify>) -> Self {
        Self { versions: Mutex::new(awaited.map(|key| (key, None)).collect()), bell }
    }

    /// The verdict on an object that is being deleted, if it had finished.
    pub fn terminating(&self, object: &Object) -> Option<Verdict> {
        self.get(&object.key).filter(|seen| seen.object.uid == object.uid)?.verdict()
    }

    /// The verdict on an object that is gone, if it has been seen.
    pub fn gone(&self, key: &Key) -> Option<Verdict> {
        let unfinished = || Verdict::new(Status::NotFound, "it was deleted during the wait");
        Some(self.get(key)?.verdict().unwrap_or_else(unfinished))
    }

    fn get(&self, key: &Key) -> Option<Arc<Version>> {
        self.versions.lock().get(key)?.clone()
    }

    fn see(&self, object: &Arc<Object>) {
        if let Some(seen) = self.versions.lock().get_mut(&object.key)
            && (!object.deleting || seen.as_ref().is_none_or(|seen| seen.object.uid != object.uid))
        {
            *seen = Some(Arc::new(Version { object: object.clone(), verdict: OnceLock::new() }));
        }
    }
}

impl Listener for LastSeen {
    fn changed(&self, _: &Informer, change: &Change) {
        change.new.iter().for_each(|object| self.see(object));
        self.bell.notify_one();
    }

    fn state_changed(&self, _: &Informer) {
        self.bell.notify_one();
    }
}
