//! The operator's checks of its client, in a process and in a plugin.

use super::*;

/// Each with a part of its result.
const CHECKS: &[(&str, &str)] = &[
    ("get", "[Site {map[a:1 b:2] dark 2}]"),
    ("get-absent", "404 NotFound"),
    ("get-unwatched", "[Secret [1 map[]]]"),
    ("get-unselected", "404 NotFound"),
    ("get-cluster", "[Namespace default]"),
    ("get-metadata", "[Deployment home]"),
    ("get-unstructured", "replicas:2"),
    ("get-unserved", "no match"),
    ("list-labels", "[home-a home-b]"),
    ("list-odd-labels", "[]"),
    ("list-nothing", "[]"),
    ("list-index", "[home-a home-b]"),
    ("list-no-index", "does not exist"),
    ("list-cluster", "[]"),
    ("no-namespace", "404 NotFound"),
    ("list-limit", "[home]"),
    ("list-metadata", "[home]"),
    ("list-live", "[dark]"),
    ("cache-unstructured", "2"),
    ("live-metadata", "[1 true]"),
    ("copies", "map[a:1 b:2]"),
    ("exists", "409 AlreadyExists"),
    ("invalid", "[true metadata.name]"),
    ("conflict", "409 Conflict"),
    ("dry-run", "404 NotFound"),
    ("precondition", "true"),
    ("json-patch", "a:1"),
    ("scale", "2"),
    ("forbidden", "true"),
    ("mapper", "ingressclasses root"),
    ("clientset", "map[colour:black]"),
    ("http", "200"),
    ("error", "called 2"),
    ("panic", "called 2"),
    ("requeue", "called 2"),
    ("channel", "called 2"),
];

async fn results(cluster: &Cluster, origin: &Origin) -> Vec<String> {
    let secret = |name: &str, labels| {
        let metadata = json!({"name": name, "labels": labels, "annotations": {"note": "long"}});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": "1"}})
    };
    cluster.apply(secret("shown", json!({"web.example.com/site": "any"}))).await;
    cluster.apply(secret("hidden", json!({}))).await;
    cluster.apply(config_map("dark", json!({"colour": "black"}))).await;
    let spec = json!({"pages": {"a": "1", "b": "2"}, "theme": "dark", "replicas": 2});
    cluster.apply(site("home", spec)).await;
    wait_until_ready(cluster, "home").await;
    let mut results = Vec::new();
    for (check, _) in CHECKS {
        ask(cluster, check, json!({"url": origin.url("/")})).await;
        results.push(result(cluster, check).await);
    }
    results
}

#[tokio::test]
async fn a_plugin_gets_the_answers_that_a_process_gets() {
    let (ours, theirs, origin) = tokio::join!(cluster(), cluster(), Origin::start());
    let mut settings = settings();
    settings["allow"]["http"] = json!([origin.url("").trim_start_matches("http://")]);
    let _running = (host(&ours, &settings).start_ready().await, process(&theirs).await);
    let (plugin, process) = tokio::join!(results(&ours, &origin), results(&theirs, &origin));
    let all = CHECKS.iter().zip(plugin.iter().zip(&process));
    let wrong = all.filter(|((_, part), (a, b))| a != b || !a.contains(part));
    assert_eq!(Vec::from_iter(wrong), []);
}
