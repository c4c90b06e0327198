//! Settings with which the scripted plugin takes all that it can of one thing.

use serde_json::{Value, json};

use crate::Api;

/// Of a plugin with no controller that does any work.
pub fn watching(watches: impl IntoIterator<Item = Value>) -> Value {
    let mut watches = Vec::from_iter(watches);
    for (n, watch) in watches.iter_mut().enumerate() {
        (watch["name"], watch["apiVersion"]) = (format!("watch-{n}").into(), "v1".into());
    }
    json!({"config": {"quiet": true, "descriptor": {"watches": watches, "controllers": [{"name": "idle"}]}}})
}

/// 100 watches of the Secrets of a namespace, no two alike.
pub fn copies(namespace: &str) -> Value {
    let mut settings = watching(
        (0..100).map(|n| json!({"kind": "Secret", "labelSelector": format!("skip!=v{n}")})),
    );
    settings["namespaces"] = json!([namespace]);
    settings
}

/// Six kinds in 200 namespaces, which need not exist.
pub fn watches() -> Value {
    let kinds = ["ConfigMap", "Secret", "Service", "Pod", "ServiceAccount", "LimitRange"];
    let mut settings = watching(kinds.map(|kind| json!({"kind": kind})));
    settings["namespaces"] = (0..200).map(|n| format!("team-{n}")).collect();
    settings
}

/// Singletons that compute for a millisecond, and requeue at once.
pub fn controllers(count: usize) -> Value {
    let controllers = Vec::from_iter((0..count).map(|n| json!({"name": format!("busy-{n}")})));
    let steps = json!([{"do": "spin", "args": 1}, {"do": "answer", "args": {"result": "requeue", "afterMs": 0}}]);
    json!({"config": {"quiet": true, "descriptor": {"controllers": controllers}, "steps": steps}})
}

/// 32 singletons that list the Secrets of a namespace live, over and over.
pub fn lists(namespace: &str) -> Value {
    let (mut settings, kind) = (controllers(32), json!({"apiVersion": "v1", "kind": "Secret"}));
    let (mut write, mut target) = (kind.clone(), kind);
    (write["verbs"], target["namespace"], target["limit"]) =
        (json!(["list"]), namespace.into(), 1.into());
    target["onePage"] = true.into();
    settings["config"]["descriptor"]["writes"] = json!([write]);
    settings["config"]["steps"][0] = json!({"do": "api.list", "args": target});
    settings
}

/// Makes `count` Secrets, each with about `bytes` of JSON.
pub async fn create_secrets(api: &Api, count: usize, bytes: usize) {
    let secret = |n| {
        let (metadata, data) =
            (json!({"name": format!("large-{n}")}), json!({"a": "x".repeat(bytes / 4 * 4)}));
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
    };
    api.create_all((0..count).map(secret)).await;
}
