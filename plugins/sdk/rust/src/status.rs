//! Compares a wanted status with the one that an object has.
//!
//! The API server drops nulls, so here a field that is `null` equals one that is absent.

use serde_json::{Map, Value};

/// Whether every wanted field already has its value.
pub(crate) fn is_met(current: &Value, wanted: &Map<String, Value>) -> bool {
    wanted.iter().all(|(name, value)| same(&current[name], value))
}

fn same(current: &Value, wanted: &Value) -> bool {
    match (current, wanted) {
        (Value::Object(has), Value::Object(fields)) => {
            is_met(current, fields)
                && has.iter().all(|(name, value)| value.is_null() || fields.contains_key(name))
        }
        (Value::Array(has), Value::Array(items)) => {
            has.len() == items.len() && has.iter().zip(items).all(|(has, item)| same(has, item))
        }
        // The server gives 1.0 back as 1.
        (Value::Number(has), Value::Number(number)) if has.is_f64() || number.is_f64() => {
            has.as_f64() == number.as_f64()
        }
        _ => current == wanted,
    }
}

/// The merge patch that replaces each wanted field whole.
pub(crate) fn patch(current: &Value, mut wanted: Map<String, Value>) -> Value {
    for (name, value) in &mut wanted {
        remove_the_rest(&current[name], value);
    }
    Value::Object(wanted)
}

fn remove_the_rest(current: &Value, wanted: &mut Value) {
    let (Value::Object(has), Value::Object(fields)) = (current, wanted) else { return };
    for (name, value) in has {
        remove_the_rest(value, fields.entry(name).or_insert(Value::Null));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fields(value: Value) -> Map<String, Value> {
        value.as_object().unwrap().clone()
    }

    /// RFC 7386.
    fn merge(target: &mut Value, patch: &Value) {
        let Value::Object(patch) = patch else { return *target = patch.clone() };
        if !target.is_object() {
            *target = json!({});
        }
        for (name, value) in patch {
            match value {
                Value::Null => drop(target.as_object_mut().unwrap().remove(name)),
                _ => merge(&mut target[name], value),
            }
        }
    }

    fn any_map(rng: &mut fastrand::Rng, depth: u8, nulls: bool) -> Value {
        let mut map = json!({});
        for name in ["a", "b", "c"] {
            map[name] = match rng.u8(..6) {
                0 if nulls => Value::Null,
                1 => json!(rng.u8(..2)),
                2 => json!([rng.u8(..2)]),
                3 | 4 if depth > 0 => any_map(rng, depth - 1, nulls),
                _ => continue,
            };
        }
        map
    }

    #[test]
    fn a_write_is_skipped_exactly_when_it_would_change_nothing() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let (before, wanted) =
                (any_map(&mut rng, 2, false), fields(any_map(&mut rng, 2, true)));
            let mut after = before.clone();
            merge(&mut after, &patch(&before, wanted.clone()));
            assert!(is_met(&after, &wanted), "{before} became {after}, not {wanted:?}");
            assert_eq!(is_met(&before, &wanted), before == after, "{before} and {wanted:?}");
            for name in ["a", "b", "c"].into_iter().filter(|name| !wanted.contains_key(*name)) {
                assert_eq!(before[name], after[name]);
            }
        }
    }

    #[test]
    fn what_the_server_normalises_is_no_change() {
        let wanted = fields(json!({"load": 1.0, "list": [{"a": 1, "b": null}], "gone": null}));
        assert!(is_met(&json!({"load": 1, "list": [{"a": 1}]}), &wanted));
    }
}
