//! Comparing JSON values.

use std::collections::BTreeSet;

use berth_tests::Value;

/// Empty for anything but a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Adds a line for each place where the two differ. An absent field differs from a null one.
pub fn differences(place: &str, left: &Value, right: &Value, lines: &mut Vec<String>) {
    match (left, right) {
        _ if left == right => {}
        (Value::Object(left), Value::Object(right)) => {
            for key in BTreeSet::from_iter(left.keys().chain(right.keys())) {
                let place = format!("{place} > {key}");
                match (left.get(key), right.get(key)) {
                    (Some(left), Some(right)) => differences(&place, left, right, lines),
                    (Some(left), _) => lines.push(format!("{place}: {left}, then absent")),
                    _ => lines.push(format!("{place}: absent, then {}", right[key])),
                }
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            for (at, (left, right)) in left.iter().zip(right).enumerate() {
                differences(&format!("{place} > {at}"), left, right, lines);
            }
        }
        _ => lines.push(format!("{place}: {left}, then {right}")),
    }
}

/// Whether `whole` has the fields of `part`, and in a list an item for each of its items.
pub fn has(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(part)) => part.iter().all(|(key, part)| has(&whole[key], part)),
        (Value::Array(whole), Value::Array(part)) => {
            part.iter().all(|part| whole.iter().any(|whole| has(whole, part)))
        }
        _ => whole == part,
    }
}

#[test]
fn every_difference_is_named_and_a_part_must_be_there() {
    use berth_tests::json;

    let (left, right) = (json!({"a": [1, 2], "b": null}), json!({"a": [1, 3], "c": {}}));
    let mut lines = Vec::new();
    differences("x", &left, &right, &mut lines);
    assert_eq!(
        lines,
        ["x > a > 1: 2, then 3", "x > b: null, then absent", "x > c: absent, then {}"]
    );
    assert!(has(&left, &json!({"a": [2], "c": null})));
    assert!(!has(&left, &json!({"a": [3]})) && !has(&left, &json!({"c": {"d": 1}})));
}
