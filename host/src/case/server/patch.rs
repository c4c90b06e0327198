//! JSON patches as the API server takes them.

use serde_json::Value;

/// One operation of RFC 6902. To the API server, an absent value or field is also `null`.
pub fn operate(target: &mut Value, operation: &Value) -> Option<()> {
    if operation["op"] == "test" && operation["value"].is_null() {
        return target
            .pointer(operation["path"].as_str()?)
            .is_none_or(Value::is_null)
            .then_some(());
    }
    let mut operation = operation.clone();
    operation.as_object_mut()?.entry("value").or_insert(Value::Null);
    json_patch::patch(target, &[serde_json::from_value(operation).ok()?]).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn operations_reach_fields_and_items_and_fail_on_what_is_absent() {
        let mut object = json!({"a/b": [1, 3], "c": {}});
        for operation in [
            json!({"op": "test", "path": "/absent", "value": null}),
            json!({"op": "add", "path": "/a~1b/1", "value": 2}),
            json!({"op": "move", "from": "/a~1b/0", "path": "/c/d"}),
            json!({"op": "copy", "from": "/c/d", "path": "/a~1b/-"}),
            json!({"op": "add", "path": "/e"}),
        ] {
            operate(&mut object, &operation).unwrap();
        }
        assert_eq!(object, json!({"a/b": [2, 3, 1], "c": {"d": 1}, "e": null}));
        for (op, path) in
            [("add", "/x/y"), ("add", "/a~1b/4"), ("remove", "/a~1b/3"), ("replace", "/x")]
        {
            assert_eq!(operate(&mut object, &json!({"op": op, "path": path, "value": 0})), None);
        }
    }
}
