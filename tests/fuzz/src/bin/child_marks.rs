//! Marks read back as written, and only a manager's own entries prove that it wrote them.

#![no_main]

use berth_model::child::{self, MARK_ANNOTATION, Mark};
use berth_model::key::Key;
use berth_model::managed_fields::{Entries, Provenance};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

const MANAGER: &str = "berth/a";
const CREATED: &str = "2026-01-01T00:00:00Z";

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (mark, managed_fields) = input.split_once('\n').unwrap_or((input, "[]"));
    if let Some(mark) = Mark::decode(mark) {
        assert_eq!(Mark::decode(&mark.encode()).as_ref(), Some(&mark));
        let key = Key::from(mark.key.as_str());
        let (label, annotation) = (child::owner("a", "c", &key), child::owner_key("c", &key));
        assert_eq!(child::key("b", "c", &label, &annotation), None);
        assert_eq!(child::key("a", "c", &label, &annotation), Some(key));
    }

    let entries = Entries::of(MANAGER, managed_fields);
    serde_json::from_str::<[IgnoredAny; 2]>(&entries.fields()).unwrap();
    let provenance = entries.provenance(MARK_ANNOTATION, CREATED);
    let Ok(all) = serde_json::from_str::<Vec<Map<String, Value>>>(managed_fields) else { return };
    let proof = |entry: &Map<String, Value>| {
        let text = |name| entry.get(name).and_then(Value::as_str).unwrap_or_default();
        match text("manager") == MANAGER && text("subresource").is_empty() {
            true if text("time") >= CREATED => Provenance::Here,
            true => Provenance::Restored,
            false => Provenance::Unknown,
        }
    };
    assert!(provenance <= all.iter().map(proof).max().unwrap_or_default());
});
