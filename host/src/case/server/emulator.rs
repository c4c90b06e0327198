//! What a write makes of an object, as far as that can be told with no schema.
//!
//! Nothing is validated or defaulted, and lists are replaced whole. What only a later call could
//! see, such as versions and generations, is kept up only in a live store.

use std::collections::HashMap;

use berth_model::apply::fold_string_data;
use berth_model::call::CallError;
use berth_model::key::Key;
use berth_model::kind::Kind;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::mutation::{FOREGROUND, Mutation, ORPHAN, Place, Written};
use super::patch;
use super::routes::Served;
use super::store::{FIRST_VERSION, Store, first_uid};
use crate::case::format::Verb;
use crate::case::marks;

#[derive(Default)]
pub struct Emulator {
    /// The last apply to each object and subresource, by the object's UID.
    applied: HashMap<(String, Option<String>), Value>,
    /// The kinds whose status is known to be no subresource.
    without_status: Vec<Kind>,
}

impl Emulator {
    pub fn new(kinds: &[Served]) -> Self {
        let without_status = kinds.iter().filter(|it| it.lacks_status).map(|it| it.kind.clone());
        Self { without_status: without_status.collect(), ..Self::default() }
    }

    pub fn write(
        &mut self,
        store: &Store,
        mutation: &Mutation,
        time: Timestamp,
    ) -> Result<Written, CallError> {
        let (Mutation { place, verb, .. }, mut body) = (mutation, mutation.body.clone());
        let before = store.get(place);
        check_preconditions(mutation, before.as_ref())?;
        if !place.is_whole() && *verb != Verb::Delete {
            // Scale, eviction and the like are noted, and change nothing.
            let reply = Some(body).filter(Value::is_object).or(before).unwrap_or_default();
            return Ok(Written { reply, created: false, changed: true });
        }
        if store.is_live && place.kind.is_secret() && body.is_object() {
            fold_string_data(&mut body);
        }
        if place.is_status() && body.is_object() {
            body = json!({"status": body["status"]});
        }
        let uid = before.as_ref().and_then(|it| it["metadata"]["uid"].as_str().map(String::from));
        let apply = (uid.unwrap_or_else(|| store.next_uid(place)), place.subresource.clone());
        let mut object = before.clone().unwrap_or(json!({}));
        match (verb, &body) {
            (Verb::Delete, _)
                if store.is_live && !object["metadata"]["deletionTimestamp"].is_null() => {}
            (Verb::Delete, _) => {
                object["metadata"]["deletionTimestamp"] = format!("{time:.0}").into()
            }
            (Verb::Update, _) if !body.is_object() => {
                Err(CallError::bad_request("the body is no object"))?
            }
            (Verb::Update, _) => {
                let takes_status = place.is_status() || self.without_status.contains(&place.kind);
                let status = if takes_status { &body["status"] } else { &object["status"] }.clone();
                if !place.is_status() {
                    let kept = the_servers(&std::mem::replace(&mut object, json!({})));
                    [&body, &kept].into_iter().for_each(|it| json_patch::merge(&mut object, it));
                }
                for status in [Value::Null, status] {
                    json_patch::merge(&mut object, &json!({"status": status}));
                }
            }
            (_, Value::Array(operations)) => {
                let done = operations.iter().try_for_each(|it| patch::operate(&mut object, it));
                let misfit =
                    || CallError::new(422, "Invalid", "the JSON patch does not fit the object");
                done.filter(|()| object["metadata"].is_object()).ok_or_else(misfit)?;
            }
            _ => {
                let last = self.applied.get(&apply).filter(|_| *verb == Verb::Apply);
                last.inspect(|last| remove_dropped(&mut object, last, &body));
                json_patch::merge(&mut object, &body);
            }
        }
        if store.is_live {
            hold_for_dependants(&mut object["metadata"], mutation);
            keep_up(&mut object, before.as_ref(), mutation, &apply.0, time);
        }
        stamp(&mut object, place.kind.kind(), &place.key);
        let (created, changed) = (before.is_none(), before.as_ref() != Some(&object));
        let metadata = &mut object["metadata"];
        let own = metadata["resourceVersion"].as_str().and_then(|it| it.parse::<u64>().ok());
        let version =
            if store.is_live { store.version() } else { own.unwrap_or(1) }.saturating_add(1);
        if changed || !store.is_live {
            metadata["resourceVersion"] = version.to_string().into();
        }
        if !mutation.is_dry_run() {
            if *verb == Verb::Apply && store.is_live {
                self.applied.insert(apply, body);
            }
            store.set(place, Some(object.clone()).filter(|it| lingers(it, mutation)), version);
        }
        Ok(Written { reply: object, created, changed })
    }
}

/// Of the subresources, only `scale` reads as other than its object.
pub fn read(store: &Store, place: &Place) -> Result<Value, CallError> {
    let object = store.get(place).ok_or_else(|| place.not_found())?;
    if place.subresource.as_deref() != Some("scale") {
        return Ok(object);
    }
    let replicas = |part: &str| json!({"replicas": object[part]["replicas"].as_i64().unwrap_or(0)});
    Ok(json!({
        "apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": object["metadata"],
        "spec": replicas("spec"), "status": replicas("status"),
    }))
}

/// The patch that restores what no update can change.
fn the_servers(object: &Value) -> Value {
    let fields = [
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "deletionTimestamp",
        "managedFields",
    ];
    let metadata = Value::from_iter(fields.map(|field| (field, object["metadata"][field].clone())));
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata})
}

fn check_preconditions(mutation: &Mutation, before: Option<&Value>) -> Result<(), CallError> {
    let Mutation { place, verb, body, .. } = mutation;
    let stated = body.get("preconditions").unwrap_or(&body["metadata"]);
    let creates = place.subresource.is_none() && *verb == Verb::Create;
    let may_create = place.subresource.is_none() && *verb == Verb::Apply && stated["uid"].is_null();
    let differs = |field| {
        before.is_some_and(|it| !stated[field].is_null() && stated[field] != it["metadata"][field])
    };
    match before {
        None if creates || may_create => Ok(()),
        None => Err(place.not_found()),
        Some(_) if creates => {
            Err(CallError::new(409, "AlreadyExists", format!("{place} already exists")))
        }
        Some(_) if differs("uid") || differs("resourceVersion") => {
            Err(CallError::new(409, "Conflict", format!("{place} has changed")))
        }
        Some(_) => Ok(()),
    }
}

/// Removes what the `last` apply set and this one leaves out, unless someone has changed it since.
fn remove_dropped(object: &mut Value, last: &Value, body: &Value) {
    let (Value::Object(fields), Value::Object(last)) = (object, last) else { return };
    for (name, last) in last {
        let Some(field) = fields.get_mut(name) else { continue };
        let is_unchanged = field == last;
        remove_dropped(field, last, &body[name]);
        if body[name].is_null() && (is_unchanged || *field == json!({})) {
            fields.remove(name);
        }
    }
}

/// A deletion that is not in the background leaves a finalizer for the garbage collector.
fn hold_for_dependants(metadata: &mut Value, mutation: &Mutation) {
    let finalizer = match (mutation.verb, mutation.body["propagationPolicy"].as_str()) {
        (Verb::Delete, Some("Orphan")) => ORPHAN,
        (Verb::Delete, Some("Foreground")) => FOREGROUND,
        _ => return,
    };
    let others =
        metadata["finalizers"].as_array().into_iter().flatten().filter(|it| *it != finalizer);
    metadata["finalizers"] = others.cloned().chain([finalizer.into()]).collect();
}

/// Sets the fields that are the server's.
fn keep_up(
    object: &mut Value,
    before: Option<&Value>,
    mutation: &Mutation,
    uid: &str,
    time: Timestamp,
) {
    let Some(before) = before else {
        let (metadata, now) = (&mut object["metadata"], format!("{time:.0}"));
        for (field, value) in [("uid", uid), ("creationTimestamp", &now)] {
            if metadata[field].is_null() {
                metadata[field] = value.into();
            }
        }
        if mutation.place.is_namespace() {
            let labels = json!({"kubernetes.io/metadata.name": mutation.place.key.name()});
            let fields =
                json!({"metadata": {"labels": labels}, "spec": {"finalizers": ["kubernetes"]}});
            json_patch::merge(object, &fields);
        }
        return;
    };
    let spec = |object: &Value| {
        let mut spec = object.clone();
        json_patch::merge(&mut spec, &json!({"metadata": null, "status": null}));
        (spec, object["metadata"]["deletionTimestamp"].clone())
    };
    let (moves, old) = (spec(object) != spec(before), &before["metadata"]);
    let metadata = &mut object["metadata"];
    metadata["generation"] =
        old["generation"].as_i64().unwrap_or(1).saturating_add(moves.into()).into();
    for field in ["uid", "resourceVersion", "creationTimestamp"] {
        metadata[field] = old[field].clone();
    }
}

/// Whether it stays after a write.
fn lingers(object: &Value, mutation: &Mutation) -> bool {
    object["metadata"]["deletionTimestamp"].is_null()
        || !object["metadata"]["finalizers"][0].is_null()
        || (mutation.place.is_namespace() && !object["spec"]["finalizers"][0].is_null())
}

/// Fills in the metadata that every stored object has.
pub fn stamp(object: &mut Value, kind: &str, key: &Key) {
    let metadata = &mut object["metadata"];
    metadata["name"] = key.name().into();
    if let Value::Object(fields) = metadata {
        // The server stores no empty field here.
        fields.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
    }
    if !key.namespace().is_empty() {
        metadata["namespace"] = key.namespace().into();
    }
    for (field, value) in [
        ("uid", json!(first_uid(kind, key))),
        ("resourceVersion", json!(FIRST_VERSION.to_string())),
        ("generation", json!(1)),
    ] {
        if metadata[field].is_null() {
            metadata[field] = value;
        }
    }
    marks::vouch_for(metadata);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apply_removes_only_its_own_fields_and_moves_the_counters_only_if_it_changes() {
        let (store, mut emulator) = (Store::live(), Emulator::default());
        let place = Place::of(Kind::new("v1", "ConfigMap", None).unwrap(), "n/a".into());
        let mut write = |verb, data: Value| {
            let mutation =
                Mutation { verb, ..Mutation::merge(place.clone(), json!({"data": data})) };
            let reply = emulator.write(&store, &mutation, Timestamp::UNIX_EPOCH).unwrap().reply;
            json!([reply["data"], reply["metadata"]["generation"], store.version()])
        };
        write(Verb::Apply, json!({"a": "1", "b": "1", "c": "1"}));
        write(Verb::Patch, json!({"c": "2", "d": "2"}));
        let after = json!([{"a": "1", "c": "2", "d": "2"}, 3, 5]);
        assert_eq!(write(Verb::Apply, json!({"a": "1"})), after);
        assert_eq!(write(Verb::Apply, json!({"a": "1"})), after);
    }
}
