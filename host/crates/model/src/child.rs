//! The marks that tie a child to its key. They stay on users' objects, so they never change.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::key::Key;

pub const PLUGIN_LABEL: &str = "berth.dev/plugin";
pub const OWNER_LABEL: &str = "berth.dev/owner";
pub const KEY_ANNOTATION: &str = "berth.dev/owner-key";
pub const APPLIED_ANNOTATION: &str = "berth.dev/applied";
/// Holds a [`Mark`]. The first release did not write it.
pub const MARK_ANNOTATION: &str = "berth.dev/child";
/// Holds a [`seal`].
pub const SEAL_ANNOTATION: &str = "berth.dev/seal";
/// With a finalizer after it, the annotation that holds the [`Selection`] of an object that has it.
pub const SELECTION_PREFIX: &str = "selector.";

pub const LABELS: [&str; 2] = [PLUGIN_LABEL, OWNER_LABEL];
pub const ANNOTATIONS: [&str; 4] =
    [KEY_ANNOTATION, APPLIED_ANNOTATION, MARK_ANNOTATION, SEAL_ANNOTATION];

/// Names the child itself, so that a copy of it gives itself away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    /// As kubectl writes it: `deployments.apps`.
    pub resource: String,
    /// Its name is empty if the server generated it.
    pub key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// Absent if the key had no object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Selection>,
    /// It was given an owner reference, so one that is missing has been removed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owner_reference: bool,
}

/// An object, and the selectors that admitted it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Selection {
    pub resource: String,
    pub uid: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub field_selector: String,
}

impl Mark {
    /// Whether it can be that object's own, and not copied from another.
    pub fn fits(&self, resource: &str, key: &Key) -> bool {
        let generated = Key::new(key.namespace(), "");
        self.resource == resource && [key.as_str(), generated.as_str()].contains(&&*self.key)
    }

    pub fn decode(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("plain data serialises")
    }
}

impl Selection {
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("plain data serialises")
    }
}

/// Ties an encoded mark to one object, where `managedFields` do not show that Berth wrote it there.
pub fn seal(uid: &str, mark: &str) -> String {
    short_hash(&format!("{uid}:{mark}"))
}

pub fn field_manager(plugin: &str) -> String {
    format!("berth/{plugin}")
}

pub fn selection_annotation(finalizer: &str) -> String {
    [SELECTION_PREFIX, finalizer].concat()
}

/// The value of [`OWNER_LABEL`]: keys can be too long for a label.
pub fn owner(plugin: &str, controller: &str, key: &Key) -> String {
    short_hash(&format!("{plugin}:{controller}:{key}"))
}

/// The value of [`KEY_ANNOTATION`].
pub fn owner_key(controller: &str, key: &Key) -> String {
    format!("{controller}:{key}")
}

/// The key that a child's marks name, if they agree and are this controller's.
pub fn key(plugin: &str, controller: &str, label: &str, annotation: &str) -> Option<Key> {
    let key = Key::from(annotation.strip_prefix(controller)?.strip_prefix(':')?);
    (owner(plugin, controller, &key) == label).then_some(key)
}

pub fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_from_the_first_release_are_recognised() {
        let label = "57096ccc5c283221e98138f596d5493d";
        assert_eq!(key("sample", "foo", label, "foo:default/a"), Some(Key::new("default", "a")));
        assert_eq!(key("other", "foo", label, "foo:default/a"), None);
    }
}
