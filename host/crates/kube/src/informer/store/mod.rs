//! The objects of one informer, and their indexes.

mod index;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use berth_model::key::Key;
use berth_model::selector::Selector;
use itertools::Either;

use self::index::Filed;
pub use self::index::index_values;
pub(super) use self::index::{Draft, Filing};
use super::object::Object;
use super::pool::Pool;

/// The bytes that a place in a store or in an index takes.
const ENTRY: u64 = 40;
/// After a list with more changes than this, indexes are built anew when they are next read.
const MOST_REFILED: usize = 1000;

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<Key, Arc<Object>>,
    bytes: usize,
    /// Of the objects alone.
    footprint: u64,
    /// What the pool has been told of the places in `objects` and `indexes`.
    overhead: u64,
    /// Those that have been read. Each covers all of `objects`.
    indexes: Vec<Filed>,
    pool: Arc<Pool>,
}

/// One step from one state of the store to the next. If both sides are present they share a UID.
#[derive(Clone)]
pub struct Change {
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    FirstList,
    /// It may stand for many changes.
    Relist,
    Watch,
}

impl Change {
    pub fn sides(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.old.iter().chain(&self.new)
    }

    /// The newest state that is known.
    pub fn object(&self) -> &Arc<Object> {
        self.sides().last().expect("a change has at least one side")
    }
}

impl Store {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        let (objects, indexes) = Default::default();
        Self { objects, bytes: 0, footprint: 0, overhead: 0, indexes, pool }
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Of JSON.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The bytes of memory that it would take if it shared no object.
    pub(super) fn memory(&self) -> u64 {
        self.footprint + self.overhead
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    /// The objects of one namespace, or of all if it is empty, in the order of their keys.
    pub fn list(&self, namespace: &str) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        if namespace.is_empty() {
            return Either::Left(self.objects.values());
        }
        // '0' is the character after '/'.
        let (start, end) = ([namespace, "/"].concat(), [namespace, "0"].concat());
        let range = (Bound::Included(start.as_str()), Bound::Excluded(end.as_str()));
        Either::Right(self.objects.range::<str, _>(range).map(|(_, object)| object))
    }

    /// [`Self::list`] of those that `selector` admits, by the index of labels if that is built.
    pub(super) fn select(&self, namespace: &str, selector: &Selector) -> Vec<Arc<Object>> {
        let admitted = |object: &&Arc<Object>| selector.matches(&object.labels);
        match self.filed(&Filing::Labels).and_then(|it| it.candidates(namespace, selector)) {
            Some(keys) => {
                keys.into_iter().map(|key| &self.objects[key]).filter(admitted).cloned().collect()
            }
            None => self.list(namespace).filter(admitted).cloned().collect(),
        }
    }

    /// The objects that are filed under `value`, if the index is built.
    pub(super) fn look_up(
        &self,
        filing: &Filing,
        namespace: &str,
        value: &str,
    ) -> Option<Vec<Arc<Object>>> {
        let keys = self.filed(filing)?.under(namespace, value);
        Some(keys.map(|key| self.objects[key].clone()).collect())
    }

    fn filed(&self, filing: &Filing) -> Option<&Filed> {
        self.indexes.iter().find(|filed| filed.filing == *filing)
    }

    pub(super) fn has_index(&self, filing: &Filing) -> bool {
        self.filed(filing).is_some()
    }

    /// Takes an index that was built aside, and files what has changed since.
    pub(super) fn add_index(&mut self, draft: Draft) {
        if !self.has_index(draft.filing()) {
            self.indexes.push(draft.finish(self.objects.values()));
            self.count_overhead();
        }
    }

    pub(super) fn keep_indexes(&mut self, is_wanted: impl Fn(&Filing) -> bool) {
        self.indexes.retain(|filed| is_wanted(&filed.filing));
        self.count_overhead();
    }

    /// Stores `object`, and adds to `changes` what that changed.
    pub fn put(&mut self, object: Arc<Object>, origin: Origin, changes: &mut Vec<Change>) {
        if self.get(&object.key).is_some_and(|old| old.uid != object.uid) {
            self.remove(&object.key, origin, changes);
        }
        let old = self.objects.insert(object.key.clone(), object.clone());
        changes.push(self.file(Change { old, new: Some(object), origin }));
    }

    pub fn remove(&mut self, key: &Key, origin: Origin, changes: &mut Vec<Change>) {
        if let Some(old) = self.objects.remove(key) {
            changes.push(self.file(Change { old: Some(old), new: None, origin }));
        }
    }

    /// Makes the store equal to a whole list, and leaves `listed` with the objects that it had.
    pub(super) fn replace(&mut self, listed: &mut Self, origin: Origin) -> Vec<Change> {
        let mut changes = Vec::new();
        let mut note = |old: Option<&Arc<Object>>, new: Option<&Arc<Object>>| {
            changes.push(Change { old: old.cloned(), new: new.cloned(), origin });
        };
        for (old, new) in differences(self.objects.values(), listed.objects.values()) {
            if old.zip(new).is_some_and(|(old, new)| old.uid != new.uid) {
                note(old, None);
                note(None, new);
            } else {
                note(old, new);
            }
        }
        let indexes = std::mem::take(&mut self.indexes);
        std::mem::swap(self, listed);
        // Built in one go, its nodes are full and not half so.
        self.objects = std::mem::take(&mut self.objects).into_iter().collect();
        if changes.len() <= MOST_REFILED {
            self.indexes = indexes;
            for filed in &mut self.indexes {
                changes.iter().for_each(|it| filed.refile(it.old.as_deref(), it.new.as_deref()));
            }
        }
        self.count_overhead();
        changes
    }

    fn file(&mut self, change: Change) -> Change {
        if let Some(new) = &change.new {
            self.pool.hold(new);
            (self.bytes, self.footprint) =
                (self.bytes + new.size(), self.footprint + new.footprint());
        }
        if let Some(old) = &change.old {
            self.pool.release(old);
            (self.bytes, self.footprint) =
                (self.bytes - old.size(), self.footprint - old.footprint());
        }
        for filed in &mut self.indexes {
            filed.refile(change.old.as_deref(), change.new.as_deref());
        }
        self.count_overhead();
        change
    }

    fn count_overhead(&mut self) {
        let entries = self.len() + self.indexes.iter().map(Filed::len).sum::<usize>();
        let before = std::mem::replace(&mut self.overhead, entries as u64 * ENTRY);
        if before != self.overhead {
            self.pool.count(self.overhead as i64 - before as i64);
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.objects.values().for_each(|object| self.pool.release(object));
        self.pool.count(-(self.overhead as i64));
    }
}

/// Where two runs of objects differ, each in the order of their keys: the old one and the new one.
pub(super) fn differences<'a>(
    old: impl IntoIterator<Item = &'a Arc<Object>>,
    new: impl IntoIterator<Item = &'a Arc<Object>>,
) -> impl Iterator<Item = (Option<&'a Arc<Object>>, Option<&'a Arc<Object>>)> {
    let pairs = itertools::merge_join_by(old, new, |old, new| old.key.cmp(&new.key));
    let is_same = |(old, new): (&Arc<Object>, &Arc<Object>)| Arc::ptr_eq(old, new) || old == new;
    pairs
        .map(|pair| pair.left_and_right())
        .filter(move |(old, new)| !old.zip(*new).is_some_and(is_same))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use berth_model::descriptor::Index;
    use serde_json::json;

    use super::*;

    #[test]
    fn changes_replayed_in_order_give_the_store_and_indexes_follow() {
        let colour = Filing::Declared(Index::Label("colour".into()));
        let mut random = fastrand::Rng::with_seed(3);
        let mut object = || {
            Object::example(json!({
                "namespace": random.choice(["a", "a-b", "a0"]), "name": random.u8(..4).to_string(),
                "uid": random.u8(..2).to_string(),
                "labels": {"colour": random.choice(["r", "re", "g"]), random.choice(["x", "y"]).unwrap(): "1"},
            }))
        };
        let total = Arc::default();
        let pool = Arc::new(Pool::new(Arc::clone(&total)));
        let (mut store, mut replayed) = (Store::new(pool.clone()), BTreeMap::new());
        for step in 0..2000 {
            // The indexes are now and then built aside, while the store changes.
            let draft = |filing| Draft::new(filing, store.list("").cloned().collect());
            let drafts = (step % 50 == 0).then(|| [colour.clone(), Filing::Labels].map(draft));
            store.keep_indexes(|_| drafts.is_none());
            let mut changes = Vec::new();
            match step % 7 {
                0 => {
                    let mut listed = Store::new(pool.clone());
                    (0..6).for_each(|_| listed.put(object(), Origin::Relist, &mut Vec::new()));
                    changes = store.replace(&mut listed, Origin::Relist);
                }
                1 | 2 => store.remove(&object().key, Origin::Watch, &mut changes),
                _ => store.put(object(), Origin::Watch, &mut changes),
            }
            drafts.into_iter().flatten().for_each(|draft| store.add_index(draft));
            for change in changes {
                assert!(change.sides().all(|side| side.uid == change.object().uid));
                assert!(replayed.remove(&change.object().key) == change.old);
                replayed.extend(change.new.map(|new| (new.key.clone(), new)));
            }
            assert!(store.list("").eq(replayed.values()));
            for namespace in ["", "a"] {
                let here =
                    || replayed.values().filter(|it| ["", it.key.namespace()].contains(&namespace));
                assert!(store.list(namespace).eq(here()));
                let red = here().filter(|it| it.labels.get("colour") == Some("r"));
                assert!(store.look_up(&colour, namespace, "r").unwrap().iter().eq(red));
                for selector in ["colour=r", "colour in (g,r),x", "y,colour!=g", "!x", "z=1"] {
                    let selector = selector.parse::<Selector>().unwrap();
                    let admitted = here().filter(|it| selector.matches(&it.labels));
                    assert!(store.select(namespace, &selector).iter().eq(admitted), "{selector}");
                }
            }
            assert_eq!(store.bytes(), replayed.values().map(|o| o.size()).sum::<usize>());
            assert_eq!(total.load(Relaxed), store.memory() as i64);
        }
        drop(store);
        assert_eq!(total.load(Relaxed), 0);
    }
}
