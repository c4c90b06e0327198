//! Reading the JSON that plugins send, and comparing a write with an object.

use serde::Deserialize;
use serde_json::Value;

use super::text;

/// Decodes `json`. An error names the field, and is short whatever the input.
pub fn decode<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| {
        let mut reader = serde_json::Deserializer::from_str(json);
        let message = match serde_path_to_error::deserialize::<_, T>(&mut reader) {
            Err(located) => located.to_string(),
            Ok(_) => error.to_string(),
        };
        text::clip(&message, text::MAX_MESSAGE).into_owned()
    })
}

/// Whether `object` already has all that `wanted` states, and arrays of the same length.
pub fn satisfies(object: &Value, wanted: &Value) -> bool {
    match (wanted, object) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            fields.iter().all(|(name, wanted)| satisfies(&object[name], wanted))
        }
        (Value::Array(wanted), Value::Array(items)) => {
            wanted.len() == items.len() && items.iter().zip(wanted).all(|(a, b)| satisfies(a, b))
        }
        (Value::Array(wanted), Value::Null) => wanted.is_empty(),
        _ => wanted == object,
    }
}

/// Whether writing `wanted` can be what turned `old` into `new`: something that it states was
/// not so before, and has changed.
pub fn explains(wanted: &Value, old: &Value, new: &Value) -> bool {
    match (wanted, old) {
        (Value::Object(fields), _) if !fields.is_empty() => {
            fields.iter().any(|(name, wanted)| explains(wanted, &old[name], &new[name]))
        }
        // Other writers may share a list, so the items may have been there among theirs.
        (Value::Array(wanted), Value::Array(items)) => {
            old != new && !wanted.iter().all(|a| items.iter().any(|b| satisfies(b, a)))
        }
        _ => old != new && !satisfies(old, wanted),
    }
}

/// Whether `old` and `new` differ only where `wanted` states something.
pub fn covers(wanted: &Value, old: &Value, new: &Value) -> bool {
    let Value::Object(fields) = wanted else { return true };
    let mut names = [old, new].into_iter().filter_map(Value::as_object).flat_map(|all| all.keys());
    names.all(|name| match fields.get(name) {
        Some(wanted) => covers(wanted, &old[name], &new[name]),
        None => old[name] == new[name],
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_do_not_spoil_satisfaction_but_extra_items_do() {
        let object = json!({"spec": {"ports": [{"port": 80, "protocol": "TCP"}], "type": "x"}});
        assert!(satisfies(&object, &json!({"spec": {"ports": [{"port": 80}]}, "status": {}})));
        assert!(!satisfies(&object, &json!({"spec": {"ports": []}})));
        assert!(!satisfies(&object, &json!({"spec": {"type": null}})));
    }

    #[test]
    fn a_write_that_changed_nothing_does_not_explain_a_strangers_change() {
        let old = json!({"cpu": "500m", "list": [{"a": 1}], "other": 1});
        let new = json!({"cpu": "500m", "list": [{"a": 1}, {"b": 2}], "other": 2});
        assert!(!explains(&json!({"cpu": "0.5", "list": [{"a": 1}]}), &old, &new));
        assert!(explains(&json!({"other": 2}), &old, &new));
    }

    #[test]
    fn a_write_covers_only_the_fields_that_it_states() {
        let (old, new) = (json!({"data": {"a": 1, "b": 1}}), json!({"data": {"a": 2}}));
        assert!(covers(&json!({"data": {"a": 2, "b": null}}), &old, &new));
        assert!(!covers(&json!({"data": {"a": 2}}), &old, &new));
    }

    #[test]
    fn a_decoding_error_names_the_field() {
        let error = decode::<std::collections::BTreeMap<String, Vec<u8>>>(r#"{"a":[1,"x"]}"#);
        assert!(error.unwrap_err().starts_with("a[1]: invalid type"));
    }
}
