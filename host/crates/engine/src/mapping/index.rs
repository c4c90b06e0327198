//! The mapped indexes of one watch. They may name too many objects, and never too few.

use std::collections::{HashMap, HashSet};

use berth_model::key::Key;

use crate::reads::hash;

#[derive(Default)]
pub struct Indexes {
    /// By a hash of the index and the value.
    keys: HashMap<u64, HashSet<Key>>,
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

    /// The event of this number has left the object with these values.
    pub fn file(&mut self, key: &Key, number: u64, values: &[(usize, String)]) {
        for old in self.values.remove(key).unwrap_or_default() {
            if self.keys.get_mut(&old).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.keys.remove(&old);
            }
        }
        let values = Box::from_iter(values.iter().map(|(index, value)| hash((index, &**value))));
        for value in &values {
            self.keys.entry(*value).or_default().insert(key.clone());
        }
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
        let filed = self.keys.get(&hash((index, value))).into_iter().flatten();
        let all = filed.chain(self.unknown.keys());
        let mut keys =
            Vec::from_iter(all.filter(|it| ["", it.namespace()].contains(&namespace)).cloned());
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}
