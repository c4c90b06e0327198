//! Owners that are deleted without their dependants, as by `kubectl delete --cascade=orphan`.

use std::collections::HashMap;

use berth_kube::informer::{Change, Object};
use berth_model::key::Key;
use parking_lot::Mutex;

use crate::ownership::Claim;

/// Their UIDs, until all their children have lost their marks. The garbage collector soon takes
/// the sign of it off the owner, and a member cluster may be down for long.
#[derive(Default)]
pub struct Orphaning(Mutex<HashMap<Key, Vec<Box<str>>>>);

/// Which of a key's children are to stay, as one turn sees it.
#[derive(Default)]
pub struct Orphans {
    /// The key's objects that were deleted without them.
    pub of: Vec<Box<str>>,
    /// The object that the turn is for.
    pub own: Option<Box<str>>,
    /// The key's object now, unless that is being deleted.
    pub living: Option<Box<str>>,
}

impl Orphaning {
    pub(crate) fn observe(&self, change: &Change) {
        change.sides().for_each(|side| self.note_if_orphaning(side));
    }

    pub fn note_if_orphaning(&self, owner: &Object) {
        if owner.deleting && owner.has_finalizer("orphan") {
            self.note(&owner.key, &owner.uid);
        }
    }

    pub fn note(&self, key: &Key, uid: &str) {
        let mut all = self.0.lock();
        let uids = all.entry(key.clone()).or_default();
        uids.extend(uids.iter().all(|known| **known != *uid).then(|| uid.into()));
    }

    pub fn of(&self, key: &Key) -> Vec<Box<str>> {
        self.0.lock().get(key).cloned().unwrap_or_default()
    }

    pub(crate) fn keys(&self) -> Vec<Key> {
        self.0.lock().keys().cloned().collect()
    }

    /// Forgets all of the key's but `except`.
    pub fn forget(&self, key: &Key, except: Option<&str>) {
        let mut all = self.0.lock();
        let kept = all.remove(key).into_iter().flatten().find(|uid| Some(&**uid) == except);
        all.extend(kept.map(|uid| (key.clone(), vec![uid])));
    }

    pub(crate) fn inherit(&self, older: &Self) {
        for (key, uids) in std::mem::take(&mut *older.0.lock()) {
            uids.iter().for_each(|uid| self.note(&key, uid));
        }
    }
}

impl Orphans {
    /// Whether the turn's own object is deleted without its dependants.
    pub fn are_own(&self) -> bool {
        self.own.as_ref().is_some_and(|own| self.of.contains(own))
    }

    pub fn include(&self, claim: &Claim) -> bool {
        match claim.owner_uid() {
            Some(uid) if self.living.as_deref() == Some(uid) => false,
            // Also those that an earlier object of the name has passed on to this one.
            _ if self.are_own() || claim.lost_reference => true,
            Some(uid) => self.of.iter().any(|orphaning| **orphaning == *uid),
            None => self.own.is_none() && !self.of.is_empty(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ownership::Proof;

    #[test]
    fn a_deletion_orphans_all_children_but_those_of_the_next_object_of_its_name() {
        let include = |own: Option<&str>, marked_for: Option<&str>| {
            let mark =
                |uid| json!({"resource": "", "key": "", "owner": {"resource": "", "uid": uid}});
            let mark = marked_for.map(|uid| serde_json::from_value(mark(uid)).unwrap());
            let claim =
                Claim { key: Key::default(), proof: Proof::Written, mark, lost_reference: false };
            let orphans = Orphans {
                of: vec!["b".into()],
                own: own.map(Into::into),
                living: Some("c".into()),
            };
            orphans.include(&claim)
        };
        let all = |own| [None, Some("a"), Some("b"), Some("c")].map(|uid| include(own, uid));
        assert_eq!(all(Some("b")), [true, true, true, false]);
        assert_eq!(all(Some("c")), [false, false, true, false]);
        assert_eq!(all(None), [true, false, true, false]);
    }
}
