//! The two patch formats that need no schema.

use serde_json::{Value, json};

/// RFC 7386.
pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(patch) = patch else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (name, value) in patch {
        match value {
            Value::Null => drop(target.as_object_mut().and_then(|fields| fields.remove(name))),
            _ => merge(&mut target[name], value),
        }
    }
}

/// RFC 6902, in which the API server lets `null` test for an absent field.
pub fn operate(target: &mut Value, operation: &Value) -> Option<()> {
    let (path, from) = (operation["path"].as_str()?, operation["from"].as_str());
    let value = operation["value"].clone();
    match operation["op"].as_str()? {
        "test" => (*target.pointer(path).unwrap_or(&Value::Null) == value).then_some(()),
        "add" => add(target, path, value),
        "remove" => remove(target, path).map(drop),
        "replace" => target.pointer_mut(path).map(|place| *place = value),
        "move" => remove(target, from?).and_then(|moved| add(target, path, moved)),
        "copy" => target.pointer(from?).cloned().and_then(|copied| add(target, path, copied)),
        _ => None,
    }
}

fn parent<'a>(target: &'a mut Value, path: &str) -> Option<(&'a mut Value, String)> {
    let (parent, last) = path.rsplit_once('/')?;
    Some((target.pointer_mut(parent)?, last.replace("~1", "/").replace("~0", "~")))
}

fn add(target: &mut Value, path: &str, value: Value) -> Option<()> {
    match parent(target, path)? {
        (Value::Object(fields), name) => drop(fields.insert(name, value)),
        (Value::Array(items), at) if at == "-" => items.push(value),
        (Value::Array(items), at) => {
            items.insert(at.parse().ok().filter(|at| *at <= items.len())?, value)
        }
        _ => return None,
    }
    Some(())
}

fn remove(target: &mut Value, path: &str) -> Option<Value> {
    match parent(target, path)? {
        (Value::Object(fields), name) => fields.remove(&name),
        (Value::Array(items), at) => {
            Some(items.remove(at.parse().ok().filter(|at| *at < items.len())?))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_reach_fields_and_items_and_fail_on_what_is_absent() {
        let mut object = json!({"a/b": [1, 3], "c": {}});
        for operation in [
            json!({"op": "test", "path": "/absent", "value": null}),
            json!({"op": "add", "path": "/a~1b/1", "value": 2}),
            json!({"op": "move", "from": "/a~1b/0", "path": "/c/d"}),
            json!({"op": "copy", "from": "/c/d", "path": "/a~1b/-"}),
        ] {
            operate(&mut object, &operation).unwrap();
        }
        assert_eq!(object, json!({"a/b": [2, 3, 1], "c": {"d": 1}}));
        for (op, path) in
            [("add", "/x/y"), ("add", "/a~1b/4"), ("remove", "/a~1b/3"), ("replace", "/x")]
        {
            assert_eq!(operate(&mut object, &json!({"op": op, "path": path, "value": 0})), None);
        }
    }

    #[test]
    fn a_merge_removes_nulls_and_replaces_lists() {
        let mut object = json!({"a": {"b": 1, "c": [1]}});
        merge(&mut object, &json!({"a": {"b": null, "c": [2], "d": {"e": null}}}));
        assert_eq!(object, json!({"a": {"c": [2], "d": {}}}));
    }
}
