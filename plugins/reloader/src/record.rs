//! What a Deployment's Pods last saw, and whether that has changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const ABSENT: &str = "absent";

/// The data of a ConfigMap or Secret.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Data {
    data: BTreeMap<String, String>,
    binary_data: BTreeMap<String, String>,
}

/// A hash of the data of each object that the Pods use.
#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Record(BTreeMap<String, String>);

impl Data {
    /// The salt keeps equal Secrets from showing as equal hashes on different Deployments.
    pub fn hash(&self, salt: &str) -> String {
        let fields = [("data", &self.data), ("binaryData", &self.binary_data)];
        let entries = fields.into_iter().flat_map(|(field, entries)| {
            entries.iter().flat_map(move |(key, value)| [field, key, value])
        });
        hash([salt].into_iter().chain(entries))
    }
}

pub fn hash<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Record {
    /// The record for the objects now used, each with its hash if it exists, and those among them
    /// whose change calls for a roll.
    pub fn updated(&self, used: Vec<(String, Option<String>)>) -> (Self, Vec<String>) {
        let (mut record, mut changed) = (BTreeMap::new(), Vec::new());
        for (source, hash) in used {
            let before = self.0.get(&source);
            // New Pods may be unable to start without a deleted object, so the old ones stay.
            let hash = hash.or_else(|| before.cloned()).unwrap_or_else(|| ABSENT.into());
            // An object with no entry is new to the template, whose change rolls the Pods anyway.
            if before.is_some_and(|before| *before != hash) {
                changed.push(source.clone());
            }
            record.insert(source, hash);
        }
        (Self(record), changed)
    }
}

#[cfg(test)]
mod tests {
    use berth_sdk::json;

    use super::*;

    /// Which of the states rolled the Pods. A state lists the objects used, with their hashes.
    fn rolls(states: &[&[(&str, Option<&str>)]]) -> Vec<bool> {
        let mut record = Record::default();
        let step = |state: &&[(&str, Option<&str>)]| {
            let used = state.iter().map(|(name, hash)| (name.to_string(), hash.map(Into::into)));
            let (next, changed) = record.updated(used.collect());
            record = next;
            !changed.is_empty()
        };
        states.iter().map(step).collect()
    }

    #[test]
    fn a_change_rolls_but_the_first_sight_does_not() {
        let (one, two) = ([("a", Some("1"))], [("a", Some("2"))]);
        assert_eq!(rolls(&[&one, &one, &two, &one]), [false, false, true, true]);
    }

    #[test]
    fn using_more_or_fewer_objects_does_not_roll() {
        let (a, b) = (("a", Some("1")), ("b", Some("2")));
        assert_eq!(rolls(&[&[a], &[a, b], &[b]]), [false; 3]);
    }

    #[test]
    fn an_object_rolls_when_it_appears_but_not_when_it_is_deleted_or_comes_back_the_same() {
        let (absent, there) = ([("a", None)], [("a", Some("1"))]);
        assert_eq!(rolls(&[&absent, &there, &absent, &there]), [false, true, false, false]);
    }

    #[test]
    fn the_hash_tells_apart_data_that_only_reads_alike() {
        let hash = |object| Data::deserialize(object).unwrap().hash("salt");
        let data = hash(json!({"data": {"ab": "c"}}));
        assert_eq!(data, hash(json!({"data": {"ab": "c"}, "metadata": {"name": "x"}})));
        assert_ne!(data, hash(json!({"data": {"a": "bc"}})));
        assert_ne!(data, hash(json!({"binaryData": {"ab": "c"}})));
    }
}
