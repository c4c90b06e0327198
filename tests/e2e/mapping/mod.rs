//! What an operator that brings its own client relies on: a mapper, a single instance and a role.

mod indexes;
mod keys;
mod lifecycle;
mod requests;
mod single;
mod started;

use berth_tests::*;

use crate::reconcile::script::*;

/// Maps each of the `others` to the key that its `to` names, and indexes it by that. `first` are
/// the mapper's steps before that, and `steps` those of the mapped controller.
fn mapped(first: Value, steps: Value) -> Script {
    let key = json!({"controller": "main", "namespace": "${object.metadata.namespace}", "name": "${object.data.to}"});
    let index = json!({"index": "to", "values": ["${object.data.to}"]});
    let mut mapper = first.as_array().unwrap().clone();
    mapper.push(answer_if("${object.data.to}", json!({"keys": [key], "indexes": [index]})));
    Script::new(steps)
        .describing("mapper", json!(true))
        .describing("controllers", json!([{"name": "main", "mapped": true}]))
        .watch("others", "mapped", json!(true))
        .watch("others", "indexes", json!([{"name": "to", "mapped": true}]))
        .config("mapper", mapper.into())
}

fn pointing(name: &str, to: &str) -> Value {
    config_map(name, json!({"to": to}))
}

/// A mapper's step that waits at the latch for an object that has `slow`.
fn slow_step() -> Value {
    let args = with(target("latch"), json!({"namespace": "${object.metadata.namespace}"}));
    json!({"do": "api.get", "if": "${object.data.slow}", "args": args})
}

/// A step that traps on an object that has `poison`.
fn poison_step() -> Value {
    json!({"do": "fail", "if": "${object.data.poison}", "args": "poisoned"})
}

/// Each event in these calls of a mapper, as `CAUSE NAME`.
fn events(calls: &[Call]) -> Vec<String> {
    let events = calls.iter().filter_map(|call| call.request["events"].as_array()).flatten();
    let told = |it: &Value| format!("{} {}", it["cause"], it["object"]["metadata"]["name"]);
    events.map(|event| told(event).replace('"', "")).collect()
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

fn secret(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}})
}
