//! Whether the JSON, `berth status` and the page tell the truth, and can be worked with.

mod keys;
mod outages;
mod page;

use berth_tests::*;

/// Settings for a plugin that answers, for each ConfigMap, with the result in its `data`.
fn answering(cluster: &Cluster) -> Value {
    let watch = json!({"name": "maps", "apiVersion": "v1", "kind": "ConfigMap"});
    let answer =
        json!({"result": "${object.data.result}", "message": "${key.name} ${config.cause}"});
    let fails =
        json!(["${object.data.result}", {"value": "${object.data.result}", "differs": "done"}]);
    json!({"module": "scripted.wasm", "namespaces": [cluster.namespace()], "config": {
        "quiet": true,
        "cause": "names a storage class that does not exist: a-name-without-any-space-that-is-wider-than-a-phone",
        "descriptor": {"watches": [watch], "controllers": [{"name": "main", "primary": "maps"}]},
        "steps": [
            {"do": "cache.get", "args": {"watch": "maps", "namespace": "${key.namespace}", "name": "other"}},
            {"do": "answer", "if": fails, "unless": "${gone}", "args": answer},
        ],
    }})
}

/// Settings for a plugin that watches Secrets, and does nothing.
fn idle(cluster: &Cluster) -> Value {
    let watch = json!({"name": "secrets", "apiVersion": "v1", "kind": "Secret"});
    let descriptor =
        json!({"watches": [watch], "controllers": [{"name": "main", "primary": "secrets"}]});
    let config = json!({"quiet": true, "descriptor": descriptor, "steps": []});
    json!({"module": "scripted.wasm", "namespaces": [cluster.namespace()], "config": config})
}

/// A ConfigMap for which [`answering`] gives that result.
fn ending(name: &str, result: &str) -> Value {
    config_map(name, json!({"result": result}))
}

/// A host whose plugin `sample` is [`answering`], and whose plugin `scripted` is [`idle`].
fn host(cluster: &Cluster) -> HostBuilder {
    cluster.host().confined("scripted", idle(cluster)).settings("sample", answering(cluster))
}

async fn status(host: &Host, args: &[&str]) -> Output {
    berth(["status", "--url", &host.url("")]).args(args).run().await
}

/// The selector of the box of a plugin, a kind or a member, such as `plugin/sample`.
fn node(id: &str) -> String {
    format!(".node[data-id='{id}']")
}
