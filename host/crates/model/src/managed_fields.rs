//! What an object's `managedFields` prove: who wrote its marks, and that an apply still stands.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::json::satisfies;
use super::path::Text;

/// The fields of `metadata` that no manager owns.
const UNOWNED: [&str; 6] =
    ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp"];

/// Where a field manager wrote an annotation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provenance {
    /// Nothing says that it did. Whoever creates a copy becomes the manager of all its fields.
    #[default]
    Unknown,
    /// On an older object, whose entry a backup tool has put on this one.
    Restored,
    Here,
}

/// One manager's entries for the object itself, and not for a subresource.
pub struct Entries<'a>(Vec<Entry<'a>>);

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow, default)]
    manager: Text<'a>,
    #[serde(borrow, default)]
    operation: Text<'a>,
    #[serde(borrow, default)]
    subresource: Text<'a>,
    #[serde(borrow, default)]
    time: Text<'a>,
    #[serde(borrow, rename = "fieldsV1")]
    fields: Option<&'a RawValue>,
}

impl<'a> Entries<'a> {
    pub fn of(manager: &str, managed_fields: &'a str) -> Self {
        let mut entries: Vec<Entry> = serde_json::from_str(managed_fields).unwrap_or_default();
        entries.retain(|entry| entry.manager.0 == manager && entry.subresource.0.is_empty());
        Self(entries)
    }

    /// `created` is the object's `creationTimestamp`. The server writes all times alike, in UTC.
    pub fn provenance(&self, annotation: &str, created: &str) -> Provenance {
        let field = format!("\"f:{annotation}\"");
        let owning = self.0.iter().filter(|it| it.fields.is_some_and(|f| f.get().contains(&field)));
        let judge = |entry: &Entry| match *entry.time.0 >= *created {
            true => Provenance::Here,
            false => Provenance::Restored,
        };
        owning.map(judge).max().unwrap_or_default()
    }

    /// A JSON array: the fields that it applied, and the owner references that it wrote otherwise.
    pub fn fields(&self) -> String {
        #[derive(Deserialize)]
        struct Fields<'a> {
            #[serde(borrow, rename = "f:metadata")]
            metadata: Metadata<'a>,
        }
        #[derive(Deserialize)]
        struct Metadata<'a> {
            #[serde(borrow, rename = "f:ownerReferences")]
            owners: Option<&'a RawValue>,
        }
        let of = |operation| self.0.iter().find(|entry| entry.operation.0 == operation)?.fields;
        let updated = of("Update").and_then(|it| serde_json::from_str::<Fields>(it.get()).ok());
        let parts = [of("Apply"), updated.and_then(|fields| fields.metadata.owners)];
        let [applied, owners] = parts.map(|part| part.map_or("null", RawValue::get));
        ["[", applied, ",", owners, "]"].concat()
    }
}

/// Whether `object` is still as an apply of `body` left it. `fields` are those of [`Entries`].
///
/// Whoever changes a field takes it from its manager. So what a field that is still owned has
/// beyond the body, the server put there. That does not hold for entries that were restored.
pub fn still_applied(object: &Value, body: &Value, fields: &str, provenance: Provenance) -> bool {
    let fields = serde_json::from_str::<Value>(fields).unwrap_or_default();
    let (owned, exact) = (&fields[0], provenance != Provenance::Here);
    let in_field = |wanted: &Value, parent: &Value, owned: &Value, name: &str| {
        owns(wanted, &parent[name], &owned[format!("f:{name}")], exact)
    };
    let holds = |(name, wanted): (&String, &Value)| match (name.as_str(), wanted) {
        ("apiVersion" | "kind", _) => true,
        // Typed clients send one, and the server drops it.
        ("status", _) if is_hollow(wanted) => true,
        ("metadata", Value::Object(metadata)) => metadata.iter().all(|(name, wanted)| {
            UNOWNED.contains(&name.as_str())
                || in_field(wanted, &object["metadata"], &owned["f:metadata"], name)
        }),
        _ => in_field(wanted, object, owned, name),
    };
    satisfies(object, body) && body.as_object().is_some_and(|fields| fields.iter().all(holds))
}

fn is_hollow(value: &Value) -> bool {
    value.as_object().map_or(value.is_null(), |fields| fields.values().all(is_hollow))
}

/// Whether `owned` has all that `wanted` states. `value` satisfies `wanted`.
fn owns(wanted: &Value, value: &Value, owned: &Value, exact: bool) -> bool {
    if wanted.is_null() || wanted.as_array().is_some_and(Vec::is_empty) {
        return true;
    }
    let Some(parts) = owned.as_object() else { return false };
    match wanted {
        _ if parts.is_empty() && exact => wanted == value,
        // It is atomic, or else every field in it has been taken.
        Value::Object(fields) if parts.is_empty() => {
            fields.iter().all(|(name, wanted)| value[name] == *wanted)
        }
        Value::Object(fields) => fields
            .iter()
            .all(|(name, wanted)| owns(wanted, &value[name], &owned[format!("f:{name}")], exact)),
        Value::Array(items) if !parts.is_empty() => {
            // An item goes by its key fields, `k:{"name":"a"}`, or by its value, `v:"a"`.
            let parse = |name: &str| serde_json::from_str::<Value>(name.get(2..)?).ok();
            let parts = parts.iter().filter_map(|(name, owned)| Some((parse(name)?, owned)));
            let parts = Vec::from_iter(parts);
            items.iter().enumerate().all(|(at, wanted)| {
                let part = parts.iter().find(|(key, _)| satisfies(&value[at], key));
                part.is_some_and(|(_, owned)| owns(wanted, &value[at], owned, exact))
            })
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stands(object: &Value, body: &Value, owned: &Value, provenance: Provenance) -> bool {
        let (object, body) = (json!({"spec": object}), json!({"spec": body, "status": {}}));
        still_applied(&object, &body, &json!([{"f:spec": owned}]).to_string(), provenance)
    }

    #[test]
    fn an_entry_proves_a_write_only_by_its_manager_and_on_an_object_that_is_no_newer() {
        let fields = json!({"f:metadata": {"f:annotations": {"f:mark": {}}}});
        let time = "2030-01-01T00:00:05Z";
        let entries = json!([{"manager": "ours", "time": time, "fieldsV1": fields}]).to_string();
        let judge = |manager, name, born| Entries::of(manager, &entries).provenance(name, born);
        assert_eq!(judge("ours", "mark", time), Provenance::Here);
        assert_eq!(judge("ours", "mark", "2030-01-01T00:00:06Z"), Provenance::Restored);
        assert_eq!(judge("ours", "other", time), Provenance::Unknown);
        assert_eq!(judge("theirs", "mark", time), Provenance::Unknown);
    }

    #[test]
    fn defaults_in_what_is_still_owned_are_no_change_unless_the_entry_was_restored() {
        let body = json!({"ports": [{"port": 80}], "rules": [{"to": 1}], "set": ["a"]});
        let object = json!({
            "ports": [{"port": 80, "protocol": "TCP"}], "rules": [{"to": 1, "by": 2}], "set": ["a"],
        });
        let owned = json!({
            "f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}}},
            "f:rules": {}, "f:set": {r#"v:"a""#: {}},
        });
        assert!(stands(&object, &body, &owned, Provenance::Here));
        assert!(!stands(&object, &body, &owned, Provenance::Restored));
    }

    #[test]
    fn a_superset_in_a_field_that_was_taken_is_a_change() {
        let body = json!({"selector": {}, "emptyDir": {}});
        let object = json!({"selector": {"x": "y"}, "emptyDir": {}});
        for owned in [json!({"f:emptyDir": {}}), json!({}), Value::Null] {
            assert!(!stands(&object, &body, &owned, Provenance::Here), "{owned}");
        }
        let removed = json!({"selector": {}});
        assert!(!stands(&removed, &body, &json!({"f:selector": {}}), Provenance::Here));
    }
}
