//! What the host writes for itself. A case neither gives nor expects any of it.

use berth_model::child::{self, Mark};
use berth_model::key::Key;
use serde_json::{Value, json};

/// The time of a manager's entry that no object's creation follows.
pub const END_OF_TIME: &str = "9999-12-31T23:59:59Z";

/// Gives a marked object the `managedFields` of one that its plugin has made.
pub fn vouch_for(metadata: &mut Value) {
    let Some(plugin) = metadata["labels"][child::PLUGIN_LABEL].as_str() else { return };
    let marks = Value::from_iter(child::ANNOTATIONS.map(|name| (format!("f:{name}"), json!({}))));
    let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    let owners = owners.map(|owner| (format!("k:{}", json!({"uid": owner["uid"]})), json!({})));
    let owned = json!({"f:annotations": marks, "f:ownerReferences": Value::from_iter(owners)});
    metadata["managedFields"] = json!([{
        "manager": child::field_manager(plugin), "operation": "Update",
        "time": END_OF_TIME, "fieldsV1": {"f:metadata": owned},
    }]);
}

/// Whether the mark of `object` names another.
pub fn is_copy(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let text = |field: &str| metadata[field].as_str().unwrap_or_default();
    let key = Key::new(text("namespace"), text("name"));
    let mark = metadata["annotations"][child::MARK_ANNOTATION].as_str().and_then(Mark::decode);
    mark.is_some_and(|mark| !mark.fits(&mark.resource, &key))
}

/// Removes the host's labels and annotations.
pub fn unmark(object: &mut Value) {
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else { return };
    for (part, marks) in [("labels", &child::LABELS[..]), ("annotations", &child::ANNOTATIONS)] {
        let Some(Value::Object(all)) = metadata.get_mut(part) else { continue };
        let count = all.len();
        // A null is a wish to remove a mark.
        all.retain(|name, it| it.is_null() || !(marks.contains(&&**name) || is_selection(name)));
        if all.is_empty() && count > 0 {
            metadata.remove(part);
        }
    }
}

/// A body without what says where it goes, and without the host's marks and preconditions.
/// `owner` is the UID of the object that is reconciled.
pub fn as_stated(mut body: Value, owner: &Value) -> Value {
    if let Value::Array(operations) = &mut body {
        operations.retain(|operation| !is_the_hosts(operation));
        return body;
    }
    unmark(&mut body);
    let placing = json!({"apiVersion": null, "kind": null,
        "metadata": {"name": null, "namespace": null, "uid": null, "resourceVersion": null}});
    json_patch::merge(&mut body, &placing);
    let metadata = &mut body["metadata"];
    if let Some(Value::Array(owners)) = metadata.get_mut("ownerReferences") {
        let count = owners.len();
        owners.retain(|other| other["uid"] != *owner || other["controller"] != true);
        if owners.is_empty() && count > 0 {
            json_patch::merge(metadata, &json!({"ownerReferences": null}));
        }
    }
    if *metadata == json!({}) {
        json_patch::merge(&mut body, &json!({"metadata": null}));
    }
    body
}

/// Whether an operation of a JSON patch is a precondition, or remembers a selection.
fn is_the_hosts(operation: &Value) -> bool {
    let path = operation["path"].as_str().unwrap_or_default();
    let guards = ["/metadata/uid", "/metadata/resourceVersion", "/metadata/finalizers"];
    match operation["op"] == "test" {
        true => guards.contains(&path) || (path == ANNOTATIONS && operation["value"].is_null()),
        false => is_of_selection(operation),
    }
}

/// Whether a patch only takes a child back, or only remembers a selection.
pub fn is_all_that_changes(patch: &Value) -> bool {
    match patch.as_array() {
        Some(all) => all.iter().all(is_the_hosts) && all.iter().any(is_of_selection),
        None => {
            patch["metadata"]["annotations"][child::SEAL_ANNOTATION].is_string()
                && patch["metadata"]["name"].is_null()
        }
    }
}

const ANNOTATIONS: &str = "/metadata/annotations";

fn is_of_selection(operation: &Value) -> bool {
    match operation["path"].as_str().and_then(|path| path.strip_prefix(ANNOTATIONS)) {
        Some("") => operation["value"]
            .as_object()
            .is_some_and(|all| all.len() == 1 && all.keys().all(|it| is_selection(it))),
        Some(name) => is_selection(&name.trim_start_matches('/').replace("~1", "/")),
        None => false,
    }
}

fn is_selection(annotation: &str) -> bool {
    annotation.starts_with(&child::selection_annotation("berth.dev/"))
}
