//! Copies each ConfigMap labelled `role=source`, and calls every import on the way.

use berth::plugin::types::{Error, Message};
use berth::plugin::{api, cache, http, runtime};
use exports::berth::plugin::{handler, plugin, reconciler};
use serde_json::{Value, json};

wit_bindgen::generate!({ world: "full", path: "../wit" });
export!(Frozen);

struct Frozen;

const DESCRIPTOR: &str = r#"{
  "version": "1.0.0",
  "description": "Calls every import",
  "watches": [
    {"name": "sources", "apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "role=source",
     "changes": {"generation": true, "labels": true, "annotations": true, "fields": ["data"]},
     "indexes": [{"name": "role", "label": "role"}, {"name": "colour", "field": "data.colour"},
                 {"name": "owner", "owner": true}]},
    {"name": "copies", "apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "role=copy"},
    {"name": "accounts", "apiVersion": "v1", "kind": "ServiceAccount", "resource": "serviceaccounts",
     "clusterScoped": false, "namespaces": ["frozen"], "fieldSelector": "metadata.name=frozen",
     "metadataOnly": true, "optional": true},
    {"name": "remote", "apiVersion": "v1", "kind": "ConfigMap", "members": true}
  ],
  "controllers": [
    {"name": "main", "primary": "sources", "owns": ["copies"], "finalizer": "plugin",
     "previous": true, "debounce": {"quietMs": 10, "longestMs": 100}},
    {"name": "second", "primary": "sources", "finalizer": "controller"}
  ],
  "writes": [
    {"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["create", "patch", "delete", "get", "list"]}
  ],
  "rules": [{"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["get"]}],
  "handler": true,
  "reuse": false
}"#;

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

/// Ends the call unless the host has answered as 1.0.0 says.
fn expect(holds: bool, what: &str) {
    if !holds {
        runtime::fail(what);
    }
}

fn copy(request: &Value) -> Result<(), Error> {
    let (source, key) = (&request["object"], &request["key"]);
    let (namespace, name) = (&key["namespace"], key["name"].as_str().unwrap_or_default());
    expect(source["data"]["fail"].is_null(), "asked to fail");
    expect(request["uid"] == source["metadata"]["uid"], "uid");
    expect(request["causes"][0].is_string() && request["failures"].is_u64(), "causes");
    expect(request["cacheBehind"].is_boolean(), "cacheBehind");
    let target = |mut fields: Value| {
        (fields["apiVersion"], fields["kind"]) = ("v1".into(), "ConfigMap".into());
        fields["namespace"] = namespace.clone();
        fields.to_string()
    };

    let own = json!({"watch": "sources", "namespace": namespace, "name": name});
    expect(cache::get(&own.to_string())?.is_some(), "cache.get");
    let page = cache::list(r#"{"watch":"sources","labelSelector":"role","limit":1}"#)?;
    expect(page.items.len() == 1, "cache.list");
    let page = cache::by_index(r#"{"watch":"sources","index":"role","value":"source"}"#)?;
    expect(!page.items.is_empty(), "cache.by-index");
    let refusal = cache::list(r#"{"apiVersion":"v1","kind":"Secret"}"#).err();
    expect(refusal.is_some_and(|it| it.code == 403 && it.reason == "NotDeclared"), "NotDeclared");

    let note = format!("{name}-note");
    let named = target(json!({"name": note}));
    api::create(&named, &json!({"data": {"time": runtime::now().to_string()}}).to_string())?;
    let chance = json!({"data": {"chance": format!("{:?}", runtime::random(4))}});
    api::patch(&target(json!({"name": note, "type": "merge"})), &chance.to_string())?;
    let live = parse(&api::get(&named)?.unwrap_or_default());
    expect(live["data"]["chance"] == chance["data"]["chance"], "api.get");
    let page = api::list(&target(json!({"fieldSelector": format!("metadata.name={note}")})))?;
    expect(page.items.len() == 1 && page.next.is_none(), "api.list");
    let uid = &live["metadata"]["uid"];
    api::delete(&target(json!({"name": note, "uid": uid, "propagation": "Background"})))?;

    let mut child = json!({"metadata": {"labels": {"role": "copy"}}, "data": source["data"]});
    child["data"]["greeting"] = parse(&runtime::config())["greeting"].take();
    let to = target(json!({"name": format!("{name}-copy"), "child": true, "force": true}));
    let child = api::apply(&to, &child.to_string())?;
    expect(parse(&runtime::readiness(&child)?)["status"] == "Current", "readiness");

    let declaration = json!({"name": name, "controllers": [{"name": name}], "parameters": 1});
    expect(parse(&runtime::declare(&declaration.to_string())?)["ready"].is_boolean(), "declare");
    runtime::metric(
        r#"{"name":"copies","type":"counter","value":1,"labels":{"a":"b"},"help":"h"}"#,
    )?;
    runtime::event(r#"{"type":"Normal","reason":"Copied","message":"it has a copy"}"#)?;
    runtime::log("info", "copied", r#"{"copies":1}"#);
    Ok(())
}

/// Sends the request's query to the URL in its body, and says what it has learnt.
fn relay(request: Message) -> Result<Value, Error> {
    let (head, url) = (parse(&request.head), String::from_utf8_lossy(&request.body));
    let sent = json!({"method": "POST", "url": url, "headers": [["a", "b"]], "timeoutMs": 20000});
    let body = head["query"].as_str().unwrap_or_default().into();
    let reply = http::send(&Message { head: sent.to_string(), body })?;
    Ok(json!({
        "method": head["method"],
        "path": head["path"],
        "header": head["headers"].as_array().and_then(|all| all.iter().find(|it| it[0] == "a")),
        "user": head["user"]["name"],
        "stale": head["stale"],
        "relayed": [parse(&reply.head)["status"], String::from_utf8_lossy(&reply.body)],
        "members": parse(&cache::members()?),
        "motto": parse(&runtime::config())["motto"],
    }))
}

impl plugin::Guest for Frozen {
    fn describe(config: String) -> Result<String, String> {
        match parse(&config)["greeting"].is_string() {
            true => Ok(DESCRIPTOR.into()),
            false => Err("the config needs a greeting".into()),
        }
    }
}

impl reconciler::Guest for Frozen {
    fn reconcile(request: String) -> String {
        let request = parse(&request);
        let answer = if request["controller"] == "second" {
            json!({"result": "done"})
        } else if request["controller"] != "main" {
            expect(request["parameters"] == 1, "parameters");
            json!({"result": "done"})
        } else if request["gone"] == true || request["finalizing"] == true {
            json!({"result": "done", "prune": true})
        } else {
            match copy(&request) {
                Ok(()) => json!({"result": "requeue", "afterMs": 3_600_000, "prune": true}),
                Err(error) => json!({"result": "error", "message": error.message}),
            }
        };
        answer.to_string()
    }
}

impl handler::Guest for Frozen {
    fn handle(request: Message) -> Message {
        let body = relay(request).map_or_else(|error| error.message, |body| body.to_string());
        let head = r#"{"status":201,"headers":[["content-type","application/json"]]}"#;
        Message { head: head.into(), body: body.into() }
    }
}
