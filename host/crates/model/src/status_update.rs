//! What a plugin wants in its object's status, and the patch that leads there.
//!
//! The API server drops nulls, so here a field that is `null` equals one that is absent.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StatusUpdate {
    /// Each replaces the field with its name.
    pub fields: Map<String, Value>,
    /// Each replaces the condition of its type.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: ConditionStatus,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, serde::Serialize)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
    /// Removes the condition.
    Absent,
}

impl StatusUpdate {
    /// The whole list of conditions among the fields, if each has a type of its own.
    pub fn list(&self) -> Option<&[Value]> {
        let list = self.fields.get("conditions")?.as_array()?;
        let types = HashSet::<&str>::from_iter(list.iter().filter_map(|it| it["type"].as_str()));
        (types.len() == list.len()).then_some(list)
    }

    /// Takes into that list what others have done to the `current` one since the plugin has `seen`
    /// it. If that was `stale`, a change may be the plugin's own, so all of its entries stand.
    pub fn rebased(mut self, seen: &[Value], current: &[Value], stale: bool) -> Self {
        let Some(wanted) = self.list() else { return self };
        fn like<'a>(list: &'a [Value], it: &Value) -> Option<&'a Value> {
            list.iter().find(|other| other["type"] == it["type"])
        }
        let is_untouched = |it: &Value| !stale && like(seen, it).is_some_and(|old| same(old, it));
        let own = wanted
            .iter()
            .filter_map(|it| if is_untouched(it) { like(current, it) } else { Some(it) });
        let added = current.iter().filter(|it| like(seen, it).or(like(wanted, it)).is_none());
        let list = Value::from_iter(own.chain(added).cloned());
        self.fields.insert("conditions".into(), list);
        self
    }

    /// What the plugin knows of the conditions once this has led to `current`: what it had `seen`,
    /// and its own changes.
    pub fn seen_afterwards(&self, seen: Vec<Value>, current: &[Value]) -> Vec<Value> {
        let whole = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let mut list = self.fields.get("conditions").map_or(seen, whole);
        let is_set = |it: &Value| self.conditions.iter().any(|own| it["type"] == *own.type_);
        list.retain(|it| !is_set(it));
        list.extend(current.iter().filter(|it| is_set(it)).cloned());
        list
    }

    /// The merge patch of a `current` status, and whether it would change anything.
    /// `generation` is that of the object that the plugin has judged.
    pub fn patch(self, current: &Value, generation: Option<i64>, now: Timestamp) -> (Value, bool) {
        let Self { mut fields, conditions } = self;
        if !conditions.is_empty() {
            let base = fields.get("conditions").unwrap_or(&current["conditions"]);
            let before = base.as_array().cloned().unwrap_or_default();
            let mut list = before.clone();
            conditions.into_iter().for_each(|it| it.set_in(&mut list, generation, now));
            if !(list.is_empty() && before.is_empty()) {
                fields.insert("conditions".into(), list.into());
            }
        }
        let changes = !is_met(current, &fields);
        fields.iter_mut().for_each(|(name, value)| remove_the_rest(&current[name], value));
        (fields.into(), changes)
    }
}

impl Condition {
    /// Fields that another writer has given the condition stay.
    fn set_in(self, list: &mut Vec<Value>, generation: Option<i64>, now: Timestamp) {
        let is_this = |other: &Value| other["type"] == *self.type_;
        if self.status == ConditionStatus::Absent {
            return list.retain(|other| !is_this(other));
        }
        let at = list.iter().position(is_this).unwrap_or_else(|| {
            list.push(json!({"type": self.type_}));
            list.len() - 1
        });
        let (condition, status) = (&mut list[at], json!(self.status));
        if condition["status"] != status || condition["lastTransitionTime"].is_null() {
            condition["lastTransitionTime"] = format!("{now:.0}").into();
        }
        condition["status"] = status;
        (condition["reason"], condition["message"]) = (self.reason.into(), self.message.into());
        if let Some(generation) = generation {
            condition["observedGeneration"] = generation.into();
        }
    }
}

fn is_met(current: &Value, wanted: &Map<String, Value>) -> bool {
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

/// Turns `wanted` into the merge patch that replaces `current` whole.
fn remove_the_rest(current: &Value, wanted: &mut Value) {
    let (Value::Object(has), Value::Object(fields)) = (current, wanted) else { return };
    for (name, value) in has {
        remove_the_rest(value, fields.entry(name).or_insert(Value::Null));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THEN: &str = "2020-01-01T00:00:00Z";
    const NOW: &str = "2030-01-01T00:00:00Z";

    fn patch(current: &Value, update: Value) -> (Value, bool) {
        let now = "2030-01-01T00:00:00.9Z".parse().unwrap();
        StatusUpdate::deserialize(update).unwrap().patch(current, Some(2), now)
    }

    fn any_map(rng: &mut fastrand::Rng, depth: u8, nulls: bool) -> Value {
        let mut map = json!({});
        for name in ["a", "b", "c"] {
            map[name] = match rng.u8(..6) {
                0 if nulls => Value::Null,
                1 => json!((1_u64 << 60) + rng.u64(..2)),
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
            let (before, wanted) = (any_map(&mut rng, 2, false), any_map(&mut rng, 2, true));
            let (merge, changes) = patch(&before, json!({"fields": wanted}));
            let mut after = before.clone();
            json_patch::merge(&mut after, &merge);
            assert!(!patch(&after, json!({"fields": wanted})).1, "{after} is not {wanted}");
            assert_eq!(changes, before != after, "{before} and {wanted}");
            for name in ["a", "b", "c"].into_iter().filter(|name| wanted.get(name).is_none()) {
                assert_eq!(before[name], after[name]);
            }
        }
    }

    #[test]
    fn a_whole_list_takes_in_what_others_have_done_since_it_was_seen() {
        let list = |text: &str| {
            let one = |it: &str| json!({"type": it[..1], "status": it[1..]});
            Vec::from_iter(text.split_whitespace().map(one))
        };
        for (seen, wanted, current, stale, expected) in [
            ("a1 b1 c1", "c1 a2 d1", "a1 b1 c1", false, "c1 a2 d1"),
            ("a1 b1 c1", "a2 b1 c1", "a3 b2 d1", false, "a2 b2 d1"),
            ("a1 b1", "a1", "a1 b2 c1", false, "a1 c1"),
            ("", "a1", "a2 b1", false, "a1 b1"),
            ("a1 b1", "a1", "a2 b1 c1", true, "a1 c1"),
            ("", "a1 a2", "b1", false, "a1 a2"),
        ] {
            let update = json!({"fields": {"conditions": list(wanted)}});
            let update = StatusUpdate::deserialize(update).unwrap();
            let rebased = update.rebased(&list(seen), &list(current), stale);
            assert_eq!(rebased.fields["conditions"], json!(list(expected)), "{seen}; {wanted}");
        }
    }

    #[test]
    fn setting_one_condition_shows_the_plugin_none_of_another_writer_s() {
        let [old, ours, theirs] = ["Old", "Ours", "Theirs"].map(|it| json!({"type": it}));
        let update = json!({"conditions": [{"type": "Ours", "status": "True"}]});
        let update = StatusUpdate::deserialize(update).unwrap();
        let current = [old.clone(), theirs, ours.clone()];
        assert_eq!(update.seen_afterwards(vec![old.clone()], &current), [old, ours]);
    }

    #[test]
    fn what_the_server_normalises_is_no_change() {
        let fields = json!({"load": 1.0, "list": [{"a": 1, "b": null}], "gone": null});
        assert!(!patch(&json!({"load": 1, "list": [{"a": 1}]}), json!({"fields": fields})).1);
    }

    #[test]
    fn a_condition_s_time_moves_with_its_status_and_other_conditions_stay() {
        let theirs = json!({"type": "Theirs", "status": "True", "lastProbeTime": THEN});
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": THEN});
        let current = json!({"conditions": [theirs, ready]});
        for (status, since) in [("True", THEN), ("Unknown", NOW)] {
            let update =
                json!({"conditions": [{"type": "Ready", "status": status, "reason": "R"}]});
            let ready = json!({"type": "Ready", "status": status, "reason": "R", "message": "",
                "lastTransitionTime": since, "observedGeneration": 2});
            let after = json!({"conditions": [theirs, ready]});
            assert_eq!(patch(&current, update.clone()), (after.clone(), true));
            assert!(!patch(&after, update).1);
        }
        let removal = json!({"conditions": [{"type": "Ready", "status": "Absent"}]});
        assert_eq!(patch(&current, removal.clone()), (json!({"conditions": [theirs]}), true));
        assert!(!patch(&Value::Null, removal).1);
    }
}
