//! What Berth guarantees a reconciler, shown with the scripted plugin and then with real ones.

mod applies;
mod children;
mod deletion;
mod environment;
mod errors;
mod finalizers;
mod ingress;
mod other_host;
mod own_reads;
mod own_writes;
mod projection;
mod protector;
mod queue;
mod reads;
mod reloader;
mod replicator;
pub mod script;
mod selectors;
mod services;
mod status;
mod updates;
mod writes;

use berth_tests::*;

/// An example plugin's own settings.yaml.
fn example_settings(name: &str) -> Value {
    repository_file(format!("plugins/{name}/settings.yaml")).objects().remove(0)
}

/// A host that grants the plugin only its settings' rules, as a user who has only those too.
async fn example_host(cluster: &Cluster, name: &str, settings: &Value) -> HostBuilder {
    let mut rules = settings["allow"]["rules"].as_array().unwrap().clone();
    rules.push(json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]}));
    let user = cluster.user(rules.into()).await;
    cluster.host().user(user.access()).arg("--require-grants").plugin(name).settings(name, settings)
}

/// Waits until a key's last call has ended with `result`, and nothing more is due.
async fn wait_for_result(host: &Host, plugin: &str, key: &str, result: &str) -> Value {
    eventually(&format!("{key} to end with {result}"), async || {
        let report = why(host, plugin, key).await;
        let ended = report["state"] == "idle" && report["calls"][0]["result"] == result;
        if ended { Ok(report) } else { Err(report.to_string()) }
    })
    .await
}

/// What the first controller that knows `key` says of it.
async fn why(host: &Host, plugin: &str, key: &str) -> Value {
    host.get(&format!("/v1/plugins/{plugin}/why?key={key}")).await.json()["items"][0].clone()
}

fn annotated(mut object: Value, name: &str, value: impl ToString) -> Value {
    object["metadata"]["annotations"][name] = value.to_string().into();
    object
}

fn labelled(mut object: Value, labels: Value) -> Value {
    object["metadata"]["labels"] = labels;
    object
}
