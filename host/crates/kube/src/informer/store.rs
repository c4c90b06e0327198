//! The objects of one informer, and their indexes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use berth_model::descriptor::Index;
use berth_model::key::Key;

use super::object::Object;

pub type Objects = BTreeMap<Key, Arc<Object>>;

#[derive(Default)]
pub struct Store {
    objects: Objects,
    bytes: usize,
    /// Each always covers all of `objects`.
    indexes: Vec<Filed>,
}

struct Filed {
    index: Index,
    users: usize,
    entries: BTreeSet<(Box<str>, Key)>,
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

/// What `index` files `object` under.
pub fn index_values(index: &Index, object: &Object) -> Vec<String> {
    match index {
        Index::Field(path) => path.texts(&object.json()),
        Index::Label(label) => object.labels.get(label).map(str::to_owned).into_iter().collect(),
    }
}

impl Filed {
    fn entries_of(&self, object: &Object) -> impl Iterator<Item = (Box<str>, Key)> + use<> {
        let key = object.key.clone();
        index_values(&self.index, object).into_iter().map(move |value| (value.into(), key.clone()))
    }
}

impl Store {
    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    /// The objects of one namespace, or of all if it is empty, in the order of their keys.
    pub fn list(&self, namespace: &str) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        // '0' is the character after '/'.
        let (start, end) = (format!("{namespace}/"), format!("{namespace}0"));
        let range = match namespace {
            "" => (Bound::Unbounded, Bound::Unbounded),
            _ => (Bound::Included(start.as_str()), Bound::Excluded(end.as_str())),
        };
        self.objects.range::<str, _>(range).map(|(_, object)| object)
    }

    /// The objects that `index`, which some subscriber must have asked for, files under `value`.
    pub fn by_index<'a>(&'a self, index: &Index, value: &'a str) -> Vec<&'a Arc<Object>> {
        let filed = self.indexes.iter().filter(|filed| filed.index == *index);
        let entries = filed.flat_map(|filed| filed.entries.range((value.into(), Key::default())..));
        let keys = entries.take_while(|(filed_under, _)| **filed_under == *value);
        keys.map(|(_, key)| &self.objects[key]).collect()
    }

    pub(super) fn add_index(&mut self, index: &Index) {
        if let Some(filed) = self.indexes.iter_mut().find(|filed| filed.index == *index) {
            filed.users += 1;
            return;
        }
        let mut filed = Filed { index: index.clone(), users: 1, entries: BTreeSet::new() };
        filed.entries = self.objects.values().flat_map(|object| filed.entries_of(object)).collect();
        self.indexes.push(filed);
    }

    pub(super) fn drop_index(&mut self, index: &Index) {
        self.indexes.retain_mut(|filed| {
            filed.users -= usize::from(filed.index == *index);
            filed.users > 0
        });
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

    /// Makes the store equal to a whole list, in which unchanged objects are the stored ones.
    pub fn replace(&mut self, listed: Objects, origin: Origin) -> Vec<Change> {
        let mut changes = Vec::new();
        let gone =
            Vec::from_iter(self.objects.keys().filter(|k| !listed.contains_key(*k)).cloned());
        for key in gone {
            self.remove(&key, origin, &mut changes);
        }
        for object in listed.into_values() {
            if !self.get(&object.key).is_some_and(|old| Arc::ptr_eq(old, &object)) {
                self.put(object, origin, &mut changes);
            }
        }
        changes
    }

    /// The stored object if `object` equals it, so that a relist holds nothing twice.
    pub fn equal(&self, object: &Object) -> Option<Arc<Object>> {
        self.get(&object.key).filter(|stored| ***stored == *object).cloned()
    }

    fn file(&mut self, change: Change) -> Change {
        let size = |side: &Option<Arc<Object>>| side.as_ref().map_or(0, |object| object.size());
        self.bytes = self.bytes + size(&change.new) - size(&change.old);
        for filed in &mut self.indexes {
            if let Some(old) = &change.old {
                for entry in filed.entries_of(old) {
                    filed.entries.remove(&entry);
                }
            }
            if let Some(new) = &change.new {
                filed.entries.extend(filed.entries_of(new));
            }
        }
        change
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn changes_replayed_in_order_give_the_store_and_indexes_follow() {
        let index = Index::Label("colour".into());
        let mut random = fastrand::Rng::with_seed(3);
        let mut object = || {
            Object::example(json!({
                "namespace": random.choice(["a", "a-b", "a0"]), "name": random.u8(..4).to_string(),
                "uid": random.u8(..2).to_string(), "labels": {"colour": random.choice(["r", "re"])},
            }))
        };
        let (mut store, mut replayed) = (Store::default(), Objects::new());
        store.add_index(&index);
        for step in 0..2000 {
            let mut changes = Vec::new();
            match step % 7 {
                0 => {
                    let listed = (0..6).map(|_| object()).map(|o| (o.key.clone(), o)).collect();
                    changes = store.replace(listed, Origin::Relist);
                }
                1 | 2 => store.remove(&object().key, Origin::Watch, &mut changes),
                _ => store.put(object(), Origin::Watch, &mut changes),
            }
            for change in changes {
                assert!(change.sides().all(|side| side.uid == change.object().uid));
                assert!(replayed.remove(&change.object().key) == change.old);
                replayed.extend(change.new.map(|new| (new.key.clone(), new)));
            }
            let those = |test: fn(&Object) -> bool| replayed.values().filter(move |o| test(o));
            assert!(store.list("").eq(replayed.values()));
            assert!(store.list("a").eq(those(|o| o.key.namespace() == "a")));
            let red = those(|o| o.labels.get("colour") == Some("r"));
            assert!(store.by_index(&index, "r").into_iter().eq(red));
            assert_eq!(store.bytes(), replayed.values().map(|o| o.size()).sum::<usize>());
        }
    }
}
