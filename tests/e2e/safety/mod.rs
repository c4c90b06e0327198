//! Sharing one host: the sandbox, grants, reloads, shutdown, and the commands around them.

mod bad_input;
mod commands;
mod compile_cache;
mod crashes;
mod gate;
mod grants;
mod impersonation;
mod log;
mod reload;
mod sandbox;
mod settings;
mod shutdown;
mod soak;

use berth_tests::*;
use sha2::{Digest, Sha256};

/// Settings with which `scripted` takes `steps` for each [`source`] in the test's namespace.
fn script(cluster: &Cluster, steps: Value) -> Value {
    json!({"namespaces": [cluster.namespace()], "config": {"steps": steps, "descriptor": {
        "watches": [{"name": "sources", "apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "role=source"}],
        "controllers": [{"name": "main", "primary": "sources"}],
        "writes": [{"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["get", "create", "patch"]}],
    }}})
}

/// `settings` with further top-level fields.
fn with(settings: &Value, more: Value) -> Value {
    let mut all = settings.clone();
    all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    all
}

fn scripted(cluster: &Cluster, settings: &Value) -> HostBuilder {
    cluster.host().plugin("scripted").settings("scripted", settings)
}

fn labelled(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}})
}

fn source(name: &str) -> Value {
    labelled(name, json!({"role": "source"}))
}

fn misbehaving(name: &str, mode: &str) -> Value {
    labelled(name, json!({"berth.dev/misbehave": mode}))
}

fn target(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "${key.namespace}", "name": name})
}

/// A step that writes `mark` into the key's object.
fn stamp(mark: &str) -> Value {
    let body = json!({"data": {"mark": mark}});
    json!({"do": "api.patch", "unless": "${gone}", "args": target("${key.name}"), "body": body})
}

async fn wait_for_stamp(api: &Api, name: &str, mark: &str) {
    api.wait_for("configmaps", name, |object| object["data"]["mark"] == mark).await;
}

/// A step that holds the call until [`open_latch`].
fn latch() -> Value {
    json!({"do": "api.get", "args": target("latch"), "until": "${last.value}", "quiet": true})
}

async fn open_latch(cluster: &Cluster) {
    cluster.apply(config_map("latch", json!({}))).await;
}

/// Waits until `misbehave` has done as `ok` does to a new object.
async fn prove_healthy(cluster: &Cluster) {
    let name = unique("healthy");
    cluster.apply(misbehaving(&name, "ok")).await;
    wait_seen(cluster, &name).await;
}

async fn wait_seen(cluster: &Cluster, name: &str) {
    let seen = |object: &Value| object["metadata"]["annotations"]["berth.dev/seen"] == "true";
    cluster.wait_for("configmaps", name, seen).await;
}

/// Waits until a call for the object `name` has failed, and returns the error.
async fn failure_of(host: &Host, name: &str) -> String {
    let key = format!("/{name}");
    eventually(&format!("a call for {name} to fail"), async || {
        let lines = host.logs_saying("reconcile failed");
        let line = lines.iter().find(|line| says(&line["key"], &key))?;
        Some(line["fields"]["error"].as_str().expect("the line has the error").to_owned())
    })
    .await
}

async fn wait_for_reloads(host: &Host, name: &str, count: u64) -> Value {
    host.wait_for_plugin(name, |it| it["usage"]["reloads"] == count && it["candidate"].is_null())
        .await
}

fn says(text: &Value, part: &str) -> bool {
    text.as_str().is_some_and(|text| text.contains(part))
}

#[track_caller]
fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in: {text}");
}

fn digest(module: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(module))
}
