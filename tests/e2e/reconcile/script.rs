//! The scripted plugin on a stage of ConfigMaps, and its calls as the log tells them.

use std::ops::Deref;

use berth_tests::*;

use super::{annotated, labelled};

pub const MAPS: &str = "configmaps";
/// The plugin's name.
pub const MAIN: &str = "main";
/// Under a name that no plugin can have, the module does not also run by itself.
const MODULE: &str = "the_script.wasm";

/// The settings of a plugin with one key for each ConfigMap labelled `role=source`. It watches the
/// other ConfigMaps as `others`, owns those, and may do anything to either.
#[derive(Clone)]
pub struct Script(Value);

/// A test's namespace, and the proxy that its host goes through.
pub struct Stage {
    cluster: Cluster,
    pub proxy: Proxy,
}

/// A call that has been answered.
#[derive(Clone, Debug)]
pub struct Call {
    pub request: Value,
    /// The results of the steps that have an `as`, by that name.
    pub results: Value,
    /// When it began, in milliseconds.
    pub at: u64,
    /// The name of the instance that served it.
    pub instance: Value,
}

impl Script {
    pub fn new(steps: Value) -> Self {
        let watch = |name, selector| json!({"name": name, "apiVersion": "v1", "kind": "ConfigMap", "labelSelector": selector});
        let verbs = ["get", "list", "create", "patch", "delete"];
        Self(json!({
            "module": MODULE,
            "limits": {"timeout": "5m", "cpu": "1m"},
            "config": {"steps": steps, "descriptor": {
                "watches": [watch("sources", "role=source"), watch("others", "role!=source")],
                "controllers": [{"name": "main", "primary": "sources", "owns": ["others"]}],
                "writes": [{"apiVersion": "v1", "kind": "ConfigMap", "verbs": verbs}],
            }},
        }))
    }

    /// Sets a field of the controller.
    pub fn controller(mut self, field: &str, value: Value) -> Self {
        self.0["config"]["descriptor"]["controllers"][0][field] = value;
        self
    }

    /// Sets a field of a watch.
    pub fn watch(mut self, name: &str, field: &str, value: Value) -> Self {
        let watches = self.0["config"]["descriptor"]["watches"].as_array_mut().unwrap();
        watches.iter_mut().find(|watch| watch["name"] == name).unwrap()[field] = value;
        self
    }

    /// Adds an entry to one of the descriptor's lists.
    pub fn declare(mut self, list: &str, entry: Value) -> Self {
        self.0["config"]["descriptor"][list].as_array_mut().unwrap().push(entry);
        self
    }

    /// Sets a field of the descriptor.
    pub fn describing(mut self, field: &str, value: Value) -> Self {
        self.0["config"]["descriptor"][field] = value;
        self
    }

    /// Sets a field of the config, such as the steps of the mapper.
    pub fn config(mut self, field: &str, value: Value) -> Self {
        self.0["config"][field] = value;
        self
    }

    pub fn setting(mut self, name: &str, value: Value) -> Self {
        self.0[name] = value;
        self
    }
}

impl Stage {
    pub async fn new() -> Self {
        Self::on(Cluster::shared().await)
    }

    pub fn on(cluster: Cluster) -> Self {
        Self { proxy: cluster.proxy(), cluster }
    }

    /// Confined to the test's namespace, unless the script names others.
    pub fn settings(&self, script: &Script) -> Value {
        let mut settings = script.0.clone();
        if settings["namespaces"].is_null() {
            settings["namespaces"] = json!([self.namespace()]);
        }
        settings
    }

    pub fn host_with(&self, script: &Script) -> HostBuilder {
        let host = self.host().through(&self.proxy).file(MODULE, module("scripted"));
        host.settings(MAIN, self.settings(script))
    }

    pub async fn start(&self, script: &Script) -> Host {
        self.host_with(script).start_ready().await
    }

    /// Holds every call at its [`latch`] step.
    pub fn close_latch(&self) -> Fault {
        self.proxy.hold(Match::get(MAPS).name("latch"))
    }

    /// Sets one entry in a ConfigMap's data.
    pub async fn set(&self, name: &str, entry: &str, value: impl ToString) -> Value {
        self.patch(MAPS, name, json!({"data": {entry: value.to_string()}})).await
    }

    /// The names of the ConfigMaps that are marked as children.
    pub async fn children(&self) -> Vec<String> {
        names(&self.list_by(MAPS, "berth.dev/owner", "").await)
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace())
    }

    /// How many writes have been sent to a ConfigMap.
    pub fn writes_to(&self, name: &str) -> usize {
        self.proxy.count(Match::writes().resource(MAPS).name(name))
    }
}

impl Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Call {
    pub fn causes(&self) -> &Value {
        &self.request["causes"]
    }

    /// The reason of the error that a step has met, or `null`.
    pub fn reason(&self, step: &str) -> &Value {
        &self.results[step]["error"]["reason"]
    }

    pub fn data(&self) -> &Value {
        &self.request["object"]["data"]
    }
}

pub fn source(name: &str) -> Value {
    labelled(config_map(name, json!({})), json!({"role": "source"}))
}

/// A source with steps of its own.
pub fn source_doing(name: &str, steps: Value) -> Value {
    annotated(source(name), "berth.dev/script", steps)
}

/// The watch behind a [`Script`]'s `sources` or `others`.
pub fn watch_of(name: &str) -> Match {
    let selector = if name == "sources" { "role=source" } else { "role!=source" };
    Match::watch(MAPS).filter(move |r| r.query.get("labelSelector").is_some_and(|s| s == selector))
}

/// A ConfigMap in the key's namespace.
pub fn target(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "${key.namespace}", "name": name})
}

/// `object`, with the fields of `more`.
pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// A step whose result is kept under `name`, even if it fails.
pub fn attempt(name: &str, action: &str, args: Value, body: Value) -> Value {
    json!({"do": action, "as": name, "args": args, "body": body, "mayFail": true})
}

pub fn latch() -> Value {
    json!({"do": "api.get", "args": target("latch")})
}

/// Reads one of the `others`, as `got`.
pub fn get(name: &str) -> Value {
    let query = json!({"watch": "others", "namespace": "${key.namespace}", "name": name});
    json!({"do": "cache.get", "as": "got", "args": query})
}

pub fn patch(name: &str, data: Value) -> Value {
    json!({"do": "api.patch", "args": target(name), "body": {"data": data}})
}

pub fn apply(name: &str, data: Value) -> Value {
    json!({"do": "api.apply", "args": target(name), "body": {"data": data}})
}

pub fn apply_child(name: &str, data: Value) -> Value {
    with(apply(name, data), json!({"args": with(target(name), json!({"child": true}))}))
}

pub fn answer_if(condition: &str, answer: Value) -> Value {
    json!({"do": "answer", "if": condition, "args": answer})
}

/// A plugin's calls, in the order of their answers.
pub fn calls_of(host: &Host, plugin: &str) -> Vec<Call> {
    let (mut open, mut calls) = (std::collections::HashMap::new(), Vec::new());
    for line in host.logs_saying("scripted ").iter().filter(|line| line["plugin"] == plugin) {
        let fields = &line["fields"];
        let id = fields["call"].to_string();
        if line["message"] == "scripted call" {
            let (request, at) = (fields["request"].clone(), fields["now"].as_u64().unwrap());
            let instance = fields["instance"].clone();
            open.insert(id, Call { request, at, instance, results: json!({}) });
        } else if line["message"] == "scripted answer" {
            calls.extend(open.remove(&id));
        } else if let Some((call, name)) = open.get_mut(&id).zip(fields["as"].as_str()) {
            call.results[name] = fields["result"].clone();
        }
    }
    calls
}

/// The calls for the key with that name.
pub fn calls(host: &Host, name: &str) -> Vec<Call> {
    let mut calls = calls_of(host, MAIN);
    calls.retain(|call| call.request["key"]["name"] == name);
    calls
}

/// Waits for a key's call of that number, from 1.
pub async fn call(host: &Host, name: &str, number: usize) -> Call {
    let what = format!("call {number} of {name:?}");
    eventually(&what, async || calls(host, name).into_iter().nth(number - 1)).await
}

/// Waits until a key's latest call meets `condition`.
pub async fn call_where(host: &Host, name: &str, condition: impl Fn(&Call) -> bool) -> Call {
    eventually(&format!("a certain call of {name:?}"), async || match calls(host, name).pop() {
        Some(call) if condition(&call) => Ok(call),
        other => Err(other),
    })
    .await
}

/// [`call`], and checks that no other follows.
pub async fn last_call(host: &Host, name: &str, number: usize) -> Call {
    let last = call(host, name, number).await;
    consistently(seconds(1), &format!("{number} calls of {name:?}"), async || {
        let calls = calls(host, name);
        if calls.len() == number { Ok(()) } else { Err(calls) }
    })
    .await;
    last
}

/// Waits until the store behind a [`Script`]'s watch has taken in that many events.
pub async fn wait_for_events(host: &Host, selector: &str, count: u64) {
    eventually(&format!("{count} events for {selector}"), async || {
        let informers = host.informers().await;
        let informer = informers.iter().find(|informer| informer["labelSelector"] == selector);
        let seen = informer.and_then(|informer| informer["events"].as_u64());
        if seen >= Some(count) { Ok(()) } else { Err(seen) }
    })
    .await;
}
