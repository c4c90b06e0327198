//! Carrying a plugin's changes over to the object that it was given, of which its type may hold only a part.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value};

/// The most pairs of changed items that are compared. Past that, they are paired in order.
const MAX_COMPARISONS: usize = 10_000;

/// `original` with the changes that lead from `before` to `after`.
pub fn merge(original: &Value, before: &Value, after: &Value) -> Result<Value, String> {
    match (original, before, after) {
        _ if before == after => Ok(original.clone()),
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null, Value::Object(after)) => {
            let empty = Map::new();
            let [original, before] = [original, before].map(|it| it.as_object().unwrap_or(&empty));
            fields(original, before, after).map(Value::Object)
        }
        (Value::Array(original), Value::Array(before), Value::Array(after))
            if original.len() == before.len() =>
        {
            let item = |(item, source): (&Value, Option<usize>)| match source {
                Some(at) => merge(&original[at], &before[at], item),
                None => Ok(item.clone()),
            };
            after.iter().zip(pair(before, after)).map(item).collect()
        }
        _ => Ok(after.clone()),
    }
}

fn fields(
    original: &Map<String, Value>,
    before: &Map<String, Value>,
    after: &Map<String, Value>,
) -> Result<Map<String, Value>, String> {
    let mut merged = original.clone();
    merged.retain(|name, _| after.contains_key(name) || !before.contains_key(name));
    for (name, new) in after.iter().filter(|(name, new)| before.get(*name) != Some(new)) {
        // Go reads names in any case, and writes them as its fields have them.
        let is_twin =
            |other: &&String| other.eq_ignore_ascii_case(name) && !before.contains_key(*other);
        if before.contains_key(name)
            && !original.contains_key(name)
            && let Some(twin) = original.keys().find(is_twin)
        {
            return Err(format!(
                "its type writes {name:?} for the field {twin:?}; give it that name in JSON"
            ));
        }
        let [old, known] = [original, before].map(|it| it.get(name).unwrap_or(&Value::Null));
        match new {
            Value::Null if !known.is_null() => merged.remove(name),
            Value::Null => None,
            _ => merged.insert(name.clone(), merge(old, known, new)?),
        };
    }
    Ok(merged)
}

/// For each item of `after`, the one of `before` that it came from.
fn pair(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    let mut sources = vec![None; after.len()];
    let mut is_free = vec![true; before.len()];
    // A type may hold so little that all items look alike, so the place comes first.
    if before.len() == after.len() {
        for at in (0..after.len()).filter(|at| before[*at] == after[*at]) {
            (sources[at], is_free[at]) = (Some(at), false);
        }
    }
    let mut equal = HashMap::<_, VecDeque<_>>::new();
    for at in (0..before.len()).filter(|at| is_free[*at]) {
        equal.entry(&before[at]).or_default().push_back(at);
    }
    for (source, item) in sources.iter_mut().zip(after).filter(|(source, _)| source.is_none()) {
        *source = equal.get_mut(item).and_then(VecDeque::pop_front);
        source.iter().for_each(|at| is_free[*at] = false);
    }

    let old = Vec::from_iter((0..before.len()).filter(|at| is_free[*at]));
    let new = Vec::from_iter((0..after.len()).filter(|at| sources[*at].is_none()));
    let mut pairs = match old.len().saturating_mul(new.len()) {
        ..=MAX_COMPARISONS => {
            Vec::from_iter(new.iter().flat_map(|to| old.iter().map(|from| (*from, *to))))
        }
        _ => old.iter().copied().zip(new.iter().copied()).collect(),
    };
    pairs.sort_by_cached_key(|(from, to)| {
        (std::cmp::Reverse(likeness(&before[*from], &after[*to])), from.abs_diff(*to))
    });
    for (from, to) in pairs {
        // An item with nothing left in common was changed in place, if the list kept its length.
        let least = usize::from(old.len() != new.len());
        if is_free[from]
            && sources[to].is_none()
            && likeness(&before[from], &after[to]) >= Some(least)
        {
            (sources[to], is_free[from]) = (Some(from), false);
        }
    }
    sources
}

/// How many fields two items share, where a name counts most. None if they are different things.
fn likeness(old: &Value, new: &Value) -> Option<usize> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return Some(0) };
    let shared = old.iter().filter(|(name, value)| new.get(*name) == Some(value)).count();
    match [old, new].map(|it| it.get("name").and_then(Value::as_str).filter(|it| !it.is_empty())) {
        [Some(a), Some(b)] => (a == b).then_some(shared + 1_000_000),
        _ => Some(shared),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_type_lacks_survives_and_its_zero_values_do_not_appear() {
        let original = json!({"spec": {"size": 1, "new": true, "old": 1, "inner": {"new": 1}}});
        let before = json!({"spec": {"size": 1, "mode": "", "old": 1, "limits": {"a": 0, "b": 0}}, "status": {}});
        let after = json!({"spec": {"size": 2, "mode": "", "limits": {"a": 1, "b": 0}, "inner": {"a": 1}}, "status": {}});
        assert_eq!(
            merge(&original, &before, &after).unwrap(),
            json!({"spec": {"size": 2, "new": true, "limits": {"a": 1}, "inner": {"new": 1, "a": 1}}})
        );
    }

    #[test]
    fn an_item_that_takes_anothers_place_gets_none_of_its_fields() {
        let original = json!([{"name": "a", "image": "x", "privileged": true}]);
        let [before, after] = ["a", "b"].map(|name| json!([{"name": name, "image": "x"}]));
        assert_eq!(merge(&original, &before, &after).unwrap(), after);
    }

    #[test]
    fn items_without_names_keep_their_fields_when_changed_in_place() {
        let original =
            json!([{"image": "x", "n": 1}, {"image": "x", "n": 2}, {"image": "y", "n": 3}]);
        let [before, after] =
            [["x", "x", "y"], ["z", "x", "w"]].map(|it| json!(it.map(|it| json!({"image": it}))));
        assert_eq!(
            merge(&original, &before, &after).unwrap(),
            json!([{"image": "z", "n": 1}, {"image": "x", "n": 2}, {"image": "w", "n": 3}])
        );
    }

    #[test]
    fn a_field_that_is_written_in_another_case_is_an_error() {
        let [before, after] = [1, 2].map(|size| json!({"Spec": {"Size": size}}));
        let error = merge(&json!({"spec": {"size": 1}}), &before, &after).unwrap_err();
        assert!(error.contains(r#""Spec" for the field "spec""#), "{error}");
    }

    #[test]
    fn a_change_through_a_partial_type_equals_the_same_change_of_the_whole() {
        let partial = |items: &[Value]| {
            Value::from_iter(
                items.iter().map(|it| json!({"name": it["name"], "image": it["image"]})),
            )
        };
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let item = |n| json!({"name": format!("c{n}"), "image": rng.u8(..2), "unknown": n});
            let original = Vec::from_iter((0..seed % 7).map(item));
            let mut changed = original.clone();
            for step in 0..rng.usize(..5) {
                let at = rng.usize(..=changed.len());
                match rng.u8(..4) {
                    0 if at < changed.len() => drop(changed.remove(at)),
                    1 if at < changed.len() => changed[at]["image"] = rng.u8(..4).into(),
                    2 => rng.shuffle(&mut changed),
                    _ => changed.insert(at, json!({"name": format!("new{step}"), "image": 0})),
                }
            }
            let merged = merge(&json!(original), &partial(&original), &partial(&changed));
            assert_eq!(merged.unwrap(), json!(changed), "seed {seed}");
        }
    }
}
