//! The marks that tie a child to its key. They stay on users' objects, so they never change.

use sha2::{Digest, Sha256};

use super::key::Key;

pub const PLUGIN_LABEL: &str = "berth.dev/plugin";
pub const OWNER_LABEL: &str = "berth.dev/owner";
pub const KEY_ANNOTATION: &str = "berth.dev/owner-key";
pub const APPLIED_ANNOTATION: &str = "berth.dev/applied";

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
