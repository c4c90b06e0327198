//! Finding objects by a value. An index has hashes of the values, by a key that no one can learn.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use berth_model::descriptor::Index;
use berth_model::key::Key;
use berth_model::selector::Selector;

use super::differences;
use crate::informer::object::Object;

/// What an index files objects under.
#[derive(Clone, PartialEq)]
pub enum Filing {
    Declared(Index),
    /// Each of their labels, with its value and without.
    Labels,
}

pub struct Filed {
    pub filing: Filing,
    hasher: RandomState,
    entries: BTreeSet<(u64, Key)>,
}

/// An index of the objects that a store had a moment ago.
pub struct Draft {
    filed: Filed,
    objects: Vec<Arc<Object>>,
}

/// What `index` files `object` under.
pub fn index_values(index: &Index, object: &Object) -> Vec<String> {
    match index {
        Index::Field(path) => path.texts(&object.json()),
        Index::Label(label) => object.labels.get(label).map(str::to_owned).into_iter().collect(),
    }
}

impl Draft {
    /// `objects` are in the order of their keys.
    pub fn new(filing: Filing, objects: Vec<Arc<Object>>) -> Self {
        let mut filed = Filed { filing, hasher: RandomState::new(), entries: BTreeSet::new() };
        let entries = |it: &Arc<Object>| {
            let key = it.key.clone();
            filed.hashes(it).into_iter().map(move |hash| (hash, key.clone()))
        };
        filed.entries = objects.iter().flat_map(entries).collect();
        Self { filed, objects }
    }

    pub fn filing(&self) -> &Filing {
        &self.filed.filing
    }

    pub(super) fn finish<'a>(self, now: impl Iterator<Item = &'a Arc<Object>>) -> Filed {
        let Self { mut filed, objects } = self;
        for (old, new) in differences(&objects, Vec::from_iter(now)) {
            filed.refile(old.map(Arc::as_ref), new.map(Arc::as_ref));
        }
        filed
    }
}

impl Filed {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    fn hashes(&self, object: &Object) -> Vec<u64> {
        match &self.filing {
            Filing::Declared(index) => index_values(index, object)
                .iter()
                .map(|value| self.hasher.hash_one(value))
                .collect(),
            Filing::Labels => {
                let both = |(label, value)| [(label, Some(value)), (label, None)];
                object.labels.iter().flat_map(both).map(|it| self.hasher.hash_one(it)).collect()
            }
        }
    }

    /// If both are present, they have one key.
    pub fn refile(&mut self, old: Option<&Object>, new: Option<&Object>) {
        let by_labels = !matches!(self.filing, Filing::Declared(Index::Field(_)));
        if by_labels && old.map(|it| &it.labels) == new.map(|it| &it.labels) {
            return;
        }
        if let Some(old) = old {
            for hash in self.hashes(old) {
                self.entries.remove(&(hash, old.key.clone()));
            }
        }
        if let Some(new) = new {
            self.entries.extend(self.hashes(new).into_iter().map(|hash| (hash, new.key.clone())));
        }
    }

    /// The keys in `namespace`, or in all if it is empty, in their order.
    pub fn under<V: Hash>(
        &self,
        namespace: &str,
        value: V,
    ) -> impl Iterator<Item = &Key> + use<'_, V> {
        let (hash, first) = (self.hasher.hash_one(value), Key::new(namespace, ""));
        let from_here = self.entries.range((hash, first.clone())..);
        from_here
            .take_while(move |(it, key)| *it == hash && key.as_str().starts_with(first.as_str()))
            .map(|(_, key)| key)
    }

    /// In an index of labels: the keys that meet the rarest of the selector's requirements, in
    /// their order. None if no requirement is for a label to be there.
    pub fn candidates(&self, namespace: &str, selector: &Selector) -> Option<Vec<&Key>> {
        let mut runs = Vec::from_iter(selector.required().map(|(label, values)| {
            let values =
                values.map_or(vec![None], |it| it.iter().map(|it| Some(it.as_str())).collect());
            (
                values.into_iter().flat_map(move |value| self.under(namespace, (label, value))),
                Vec::new(),
            )
        }));
        // They are read in step, so that none costs more than the shortest.
        while !runs.is_empty() {
            for (run, keys) in &mut runs {
                let Some(key) = run.next() else {
                    keys.sort_unstable();
                    return Some(std::mem::take(keys));
                };
                keys.push(key);
            }
        }
        None
    }
}
