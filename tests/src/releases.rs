//! Plugins and PluginGrants for the module `scripted`, which stamps ConfigMaps.

use serde_json::{Value, json};

use crate::{Api, Cluster, HostBuilder, Registry, berth, config_map, unique};

pub const PLUGINS: &str = "plugins.berth.dev";
pub const GRANTS: &str = "plugingrants.berth.dev";

/// Installs the two CRDs, and gives a host that runs Plugins from this registry.
pub async fn host(cluster: &Cluster, registry: &Registry) -> HostBuilder {
    cluster.install_crds(berth(["crds"]).run().await.success()).await;
    cluster.host().arg("--plugin-objects").arg(registry.flag())
}

/// Lets a Plugin of `namespace` stamp there, with any module below `REGISTRY/NAMESPACE`.
pub fn grant(name: &str, namespace: &str, registry: &Registry) -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch", "patch"]}]);
    let sources = [format!("{}/{namespace}", registry.address)];
    let spec = json!({"from": {"namespace": namespace}, "sources": sources, "namespaces": [namespace], "allow": {"rules": rules}});
    json!({"apiVersion": "berth.dev/v1", "kind": "PluginGrant", "metadata": {"name": name}, "spec": spec})
}

/// Writes its `stamp` into each ConfigMap that is labelled `stamp=NAME`.
pub fn stamping(name: &str, stamp: &str) -> Value {
    let descriptor = json!({
        "watches": [{"name": "main", "apiVersion": "v1", "kind": "ConfigMap", "labelSelector": format!("stamp={name}")}],
        "controllers": [{"name": "main", "primary": "main"}],
        "writes": [{"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["patch"]}],
    });
    let target = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "${key.namespace}", "name": "${key.name}"});
    let step = json!({"do": "api.patch", "unless": "${gone}", "args": target, "body": {"data": {"stamp": "${config.stamp}"}}});
    json!({"quiet": true, "stamp": stamp, "descriptor": descriptor, "steps": [step]})
}

pub fn plugin(name: &str, module: &str, stamp: &str) -> Value {
    let spec = json!({"module": module, "config": stamping(name, stamp)});
    json!({"apiVersion": "berth.dev/v1", "kind": "Plugin", "metadata": {"name": name}, "spec": spec})
}

/// Creates a ConfigMap for the plugin `name` to stamp, and gives its name.
pub async fn offer(api: &Api, name: &str) -> String {
    let offered = unique("offered");
    let mut object = config_map(&offered, json!({}));
    object["metadata"]["labels"] = json!({"stamp": name});
    api.create(object).await;
    offered
}

/// What the plugin `name` stamps a new ConfigMap with.
pub async fn stamp(api: &Api, name: &str) -> Value {
    let offered = offer(api, name).await;
    api.wait_for("configmaps", &offered, |it| it["data"]["stamp"].is_string()).await["data"]["stamp"].take()
}

/// The condition `Ready`, if it is about the Plugin's generation.
pub fn ready(plugin: &Value) -> &Value {
    let mut conditions = plugin["status"]["conditions"].as_array().into_iter().flatten();
    conditions
        .find(|it| {
            it["type"] == "Ready" && it["observedGeneration"] == plugin["metadata"]["generation"]
        })
        .unwrap_or(&Value::Null)
}

/// Waits until `Ready` has that reason and a message with `part`, and gives the Plugin.
pub async fn wait_for_reason(api: &Api, name: &str, reason: &str, part: &str) -> Value {
    let says = |ready: &Value| {
        ready["reason"] == reason && ready["message"].as_str().is_some_and(|it| it.contains(part))
    };
    crate::eventually(&format!("the Plugin {name} to be {reason}, saying {part:?}"), async || {
        let plugin = api.get(PLUGINS, name).await;
        if says(ready(&plugin)) { Ok(plugin) } else { Err(plugin["status"].to_string()) }
    })
    .await
}

pub async fn wait_active(api: &Api, name: &str) -> Value {
    wait_for_reason(api, name, "Active", "").await
}
