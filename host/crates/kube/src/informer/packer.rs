//! When an informer compresses its objects, and what it makes its dictionary of.

use std::sync::Arc;

use berth_model::kind::Kind;

use super::object::Object;
use super::packing::{DICTIONARY_BYTES, Dictionary};

/// A smaller store would spend on a dictionary most of what it saves.
const FIRST_DUE: usize = 512 << 10;
/// A store that has grown this many times over is sampled again.
const GROWTH: usize = 8;
/// So that a dictionary has at least a few objects in it.
const LONGEST_SAMPLE: usize = DICTIONARY_BYTES / 4;

pub struct Packer {
    dictionary: Option<Dictionary>,
    /// The bytes of JSON at which the next dictionary is made.
    due: usize,
}

impl Packer {
    pub fn new(kind: &Kind) -> Self {
        // The size of a packed Secret would tell how much it has in common with another.
        Self { dictionary: None, due: if kind.is_secret() { usize::MAX } else { FIRST_DUE } }
    }

    /// Makes a dictionary of `objects`, which have `bytes` of JSON between them, if one is due.
    pub fn study<'a>(&mut self, objects: impl Iterator<Item = &'a Object>, bytes: usize) {
        if bytes < self.due {
            return;
        }
        self.due = bytes.saturating_mul(GROWTH);
        // Every other one goes into the dictionary, and the rest show what it leaves to encode.
        let chosen = objects.step_by(bytes / (2 * DICTIONARY_BYTES));
        let texts = Vec::from_iter(chosen.map(|object| {
            let text = object.text();
            text[..text.floor_char_boundary(LONGEST_SAMPLE)].to_owned()
        }));
        let content = String::from_iter(texts.iter().step_by(2).map(String::as_str));
        let others = Vec::from_iter(texts.iter().skip(1).step_by(2).map(String::as_str));
        let content = &content[..content.floor_char_boundary(DICTIONARY_BYTES)];
        self.dictionary = Some(Dictionary::new(content, &others));
    }

    pub fn pack(&self, object: Object) -> Arc<Object> {
        Arc::new(match &self.dictionary {
            Some(dictionary) => object.packed(dictionary),
            None => object,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::informer::Form;

    fn packs(kind: &str, count: usize) -> bool {
        let kind = Kind::new("v1", kind, None).unwrap();
        let object = |n: usize| {
            let metadata = json!({"name": n.to_string(), "ownerReferences": [{"name": "é"}]});
            let json = json!({"metadata": metadata, "data": "é".repeat(5000)}).to_string();
            Object::parse(json.as_bytes(), Form::whole(Some(&kind))).unwrap()
        };
        let (mut packer, objects) = (Packer::new(&kind), Vec::from_iter((0..count).map(object)));
        packer.study(objects.iter(), objects.iter().map(Object::size).sum());
        let stored = packer.pack(object(0));
        assert!(*stored == objects[0] && *stored != objects[1]);
        assert_eq!(stored.metadata().owner_references[0].name, "é");
        matches!(stored.json(), std::borrow::Cow::Owned(_))
    }

    #[test]
    fn only_a_large_store_is_packed_and_never_one_of_secrets() {
        assert!(packs("ConfigMap", 100));
        assert!(!packs("ConfigMap", 10));
        assert!(!packs("Secret", 100));
    }
}
