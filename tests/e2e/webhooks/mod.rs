//! Admission and conversion webhooks, as a real API server calls them.

mod admission;
mod certificates;
mod conversion;
mod limits;
mod registration;
mod releases;
mod reporting;
mod role;

use std::cell::Cell;

use berth_tests::http::Method;
use berth_tests::*;

const VALIDATING: &str = "validatingwebhookconfigurations.admissionregistration.k8s.io";
const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";

/// Settings for `scripted` with these webhooks on ConfigMaps, each a declaration and its steps.
fn hooked(cluster: &Cluster, webhooks: impl IntoIterator<Item = (Value, Value)>) -> Value {
    let (mut declared, mut steps) = (Vec::new(), json!({}));
    for (changes, its_steps) in webhooks {
        let webhook =
            with(&json!({"type": "validating", "apiVersion": "v1", "kind": "ConfigMap"}), changes);
        steps[webhook["name"].as_str().unwrap()] = its_steps;
        declared.push(webhook);
    }
    let watches = json!([{"name": "bans", "apiVersion": "v1", "kind": "Secret"}]);
    let config = json!({"quiet": true, "descriptor": {"watches": watches, "webhooks": declared}, "webhooks": steps});
    json!({"config": config, "namespaces": [cluster.namespace()], "allow": {"webhooks": true}})
}

/// The webhook `guard`, which denies a ConfigMap if its cache has a Secret of the same name.
fn guard() -> (Value, Value) {
    let steps = json!([
        {"do": "cache.get", "as": "ban", "args": {"watch": "bans", "namespace": "${namespace}", "name": "${name}"}},
        {"do": "answer", "if": "${ban.value}", "args": {"result": "deny", "message": "${name} is banned"}},
    ]);
    (json!({"name": "guard", "reads": ["bans"]}), steps)
}

/// Settings with [`guard`], for which it bans the name `banned`.
async fn guarded(cluster: &Cluster) -> Value {
    cluster
        .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "banned"}}))
        .await;
    hooked(cluster, [guard()])
}

fn host(cluster: &Cluster, settings: &Value) -> HostBuilder {
    cluster.host().webhooks().plugin("scripted").settings("scripted", settings)
}

/// `base` after a merge patch.
fn with(base: &Value, changes: Value) -> Value {
    let Value::Object(changes) = changes else { return changes };
    let mut merged = base.as_object().cloned().unwrap_or_default();
    for (name, change) in changes {
        let value = with(&merged.remove(&name).unwrap_or_default(), change);
        merged.extend((!value.is_null()).then_some((name, value)));
    }
    merged.into()
}

/// Creates a ConfigMap in a dry run, which calls webhooks as any request does.
async fn offer(api: &Api, name: &str) -> Reply {
    offer_object(api, &config_map(name, json!({"a": "1"}))).await
}

async fn offer_object(api: &Api, object: &Value) -> Reply {
    api.request(Method::POST, &(api.collection("configmaps").await + "?dryRun=All"), Some(object))
        .await
}

/// Waits until an [`offer`] gets that status, with `part` in the reply or in its warnings.
async fn wait_for_reply(api: &Api, name: &str, status: u16, part: &str) -> Reply {
    eventually(&format!("{status} {part:?} for {name}"), async || {
        let reply = offer(api, name).await;
        let says = reply.body.contains(part) || warnings(&reply).contains(part);
        if reply.status == status && says { Ok(reply) } else { Err(reply) }
    })
    .await
}

async fn wait_until_guarded(api: &Api) {
    wait_for_reply(api, "banned", 403, "is banned").await;
}

fn warnings(reply: &Reply) -> String {
    reply.headers.get_all("warning").iter().map(|it| it.to_str().unwrap()).collect()
}

/// The name of the configurations of `scripted`.
fn configuration(cluster: &Cluster) -> String {
    format!("scripted.berth.{}.berth.dev", cluster.namespace())
}

/// Runs `story` while good and banned ConfigMaps are offered, none of which may get a wrong answer.
async fn under_load(api: &Api, story: impl Future<Output = ()>) {
    let is_over = Cell::new(false);
    let client = async |name, status| loop {
        let (was_over, reply) = (is_over.get(), offer(api, name).await);
        assert_eq!(reply.status, status, "{name}: {reply:?} {}", warnings(&reply));
        if was_over {
            break;
        }
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    };
    let story = async {
        story.await;
        is_over.set(true);
    };
    tokio::join!(story, client("good", 201), client("banned", 403));
}

/// Replaces the settings of `scripted`, and waits until they run.
async fn reload(host: &Host, settings: &Value) {
    let before = host.plugin("scripted").await["usage"]["reloads"].take();
    host.put_settings("scripted", settings);
    host.wait_for_plugin("scripted", |it| {
        it["usage"]["reloads"] != before && it["candidate"].is_null()
    })
    .await;
}
