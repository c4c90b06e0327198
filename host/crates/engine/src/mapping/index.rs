//! The mapped indexes of one watch. They may name too many objects, and never too few.

use std::collections::{BTreeSet, HashMap};

use berth_model::key::Key;

use crate::reads::hash;

#[derive(Default)]
pub struct Indexes {
    /// Each key with a hash of an index and a value.
    keys: BTreeSet<(u64, Key)>,
    values: HashMap<Key, Box<[u64]>>,
    /// The objects whose values are not known, each with the number of the event that will tell.
    unknown: HashMap<Key, u64>,
}

impl Indexes {
    /// The object has changed, with the event of this number.
    pub fn doubt(&mut self, key: &Key, number: u64) {
        let known = self.unknown.entry(key.clone()).or_default();
        *known = number.max(*known);
    }

    /// How many values all objects have.
    pub fn size(&self) -> usize {
        self.keys.len()
    }

    /// The event of this number has left the object with these values. If they would take
    /// [`Self::size`] past `most`, they stay unknown.
    pub fn file(&mut self, key: &Key, number: u64, values: &[(usize, String)], most: usize) {
        for old in self.values.remove(key).unwrap_or_default() {
            self.keys.remove(&(old, key.clone()));
        }
        if self.size() + values.len() > most {
            return self.doubt(key, number);
        }
        let values = Box::from_iter(values.iter().map(|(index, value)| hash((index, &**value))));
        self.keys.extend(values.iter().map(|value| (*value, key.clone())));
        if !values.is_empty() {
            self.values.insert(key.clone(), values);
        }
        if self.unknown.get(key).is_some_and(|awaited| *awaited <= number) {
            self.unknown.remove(key);
            if self.unknown.is_empty() {
                self.unknown.shrink_to(16);
            }
        }
    }

    /// Sorted. `namespace` is empty for all.
    pub fn candidates(&self, index: usize, namespace: &str, value: &str) -> Vec<Key> {
        let value = hash((index, value));
        let filed = self.keys.range((value, Key::default())..).take_while(|it| it.0 == value);
        let filed = filed.map(|(_, key)| key);
        let all = filed.chain(self.unknown.keys());
        let mut keys =
            Vec::from_iter(all.filter(|it| ["", it.namespace()].contains(&namespace)).cloned());
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}
