//! `dryRun: true`.

use berth_tests::*;

use super::{apply_child, assert_has, script, source, target};

/// What `plugin` has said that it would do, each with its diff, sorted and without repeats.
fn reports(host: &Host, plugin: &str) -> Vec<String> {
    let lines = host.logs_saying("dry run: ").into_iter().filter(|line| line["plugin"] == plugin);
    let mut reports = Vec::from_iter(lines.map(|line| {
        let diff = line["fields"]["diff"].as_str().unwrap_or_default();
        format!("{}\n{diff}", line["message"].as_str().unwrap().trim_start_matches("dry run: "))
    }));
    reports.sort();
    reports.dedup();
    reports
}

async fn wait_for_success(host: &Host, plugin: &str) -> Value {
    host.wait_for_plugin(plugin, |it| it["reconciles"]["success"].as_u64() > Some(0)).await
}

#[tokio::test]
async fn a_dry_run_reports_each_change_hides_secrets_and_leaves_no_trace() {
    let cluster = Cluster::shared().await;
    let (namespace, token) = (cluster.namespace(), cluster.temp_dir().join("token"));
    std::fs::write(&token, "file\"value\nin two lines").unwrap();
    let object = cluster.apply(source("a", json!({"kept": "1", "changed": "old"}))).await;
    cluster.apply(config_map("doomed", json!({}))).await;
    let data = json!({"same": "old-secret", "key": "old-secret"});
    cluster.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data})).await;
    let before = (cluster.list("configmaps").await, cluster.list("secrets").await);

    let mut invalid = apply_child("ConfigMap", "bad", json!({"not a key": ""}));
    invalid["mayFail"] = true.into();
    let mut config = script(json!([
        apply_child("ConfigMap", "new", json!({"token": "${config.token}"})),
        apply_child("Secret", "new", json!({"key": "new-secret"})),
        {"do": "api.patch", "args": target("ConfigMap", "a"), "body": {"data": {"changed": "new"}}},
        {"do": "api.patch", "args": target("ConfigMap", "a"), "body": {"data": {"kept": "1"}}},
        {"do": "api.patch", "args": target("Secret", "s"), "body": {"stringData": {"key": "new-secret"}}},
        {"do": "api.delete", "args": target("ConfigMap", "doomed")},
        {"do": "api.delete", "args": target("ConfigMap", "absent")},
        {"do": "event", "args": {"reason": "Tried"}},
        invalid,
        {"do": "log", "args": "the server said ${last.error.reason}"},
    ]));
    config["descriptor"]["controllers"][0]["finalizer"] = "plugin".into();
    let settings =
        json!({"dryRun": true, "config": config, "configFrom": {"token": {"file": token}}});
    let host = cluster.host().confined("scripted", settings).start().await;
    let status = wait_for_success(&host, "scripted").await;
    host.wait_for_log("the server said Invalid").await;
    // A host sends its last events as it stops.
    let log = host.terminate().await.stderr;

    let (calls, usage) = (status["reconciles"]["success"].as_u64().unwrap(), &status["usage"]);
    assert_eq!((&status["dryRun"], &usage["writes"]), (&json!(true), &json!(0)));
    assert_eq!(usage["dryRunChanges"], 5 * calls);
    let [map, secret, new_map, new_secret, deleted] = &reports(&host, "scripted")[..] else {
        panic!("{:#?}", reports(&host, "scripted"));
    };
    let diff = "- data.changed: \"old\"\n+ data.changed: \"new\"\n";
    assert_eq!(*map, format!("would change ConfigMap {namespace}/a\n{diff}"));
    let diff = "- data.key: \"(hidden)\"\n+ data.key: \"(hidden, new)\"\n";
    assert_eq!(*secret, format!("would change Secret {namespace}/s\n{diff}"));
    assert_has(new_map, &["would create ConfigMap", "+ data.token: \"(hidden)\""]);
    assert_has(new_secret, &["would create Secret", "+ data.key: \"(hidden, new)\""]);
    assert_eq!(*deleted, format!("would delete ConfigMap {namespace}/doomed\n"));
    for value in ["old-secret", "new-secret", "LXNlY3JldA", "two lines"] {
        assert!(!log.contains(value), "{value} is in the log");
    }
    assert_eq!((cluster.list("configmaps").await, cluster.list("secrets").await), before);
    assert_eq!(cluster.events_about(&object).await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_shadow_reports_only_what_it_would_do_otherwise_than_the_running_version() {
    let cluster = Cluster::shared().await;
    let namespace = cluster.namespace();
    let version = |children: &[(&str, Value)]| {
        let steps =
            children.iter().map(|(name, data)| apply_child("ConfigMap", name, data.clone()));
        let prune = json!({"do": "answer", "args": {"result": "done", "prune": true}});
        script(steps.chain([prune]).collect())
    };
    let shadow = |config: Value| json!({"module": "scripted.wasm", "dryRun": true, "namespaces": [namespace], "config": config});
    let running = version(&[("one", json!({"a": "1", "b": "2"})), ("two", json!({"a": "1"}))]);
    cluster.apply(source("a", json!({}))).await;
    let host = cluster.host().confined("scripted", json!({"config": running})).start().await;
    wait_for_success(&host, "scripted").await;
    let before = cluster.list("configmaps").await;

    host.put_settings("alike", shadow(running));
    host.put_settings("next", shadow(version(&[("one", json!({"a": "9"}))])));
    assert_eq!(wait_for_success(&host, "alike").await["usage"]["dryRunChanges"], 0);
    let diff = "- data.a: \"1\"\n- data.b: \"2\"\n+ data.a: \"9\"\n";
    let expected = [
        format!("would change ConfigMap {namespace}/one\n{diff}"),
        format!("would delete ConfigMap {namespace}/two\n"),
    ];
    eventually_eq("the reports", expected, async || reports(&host, "next")).await;
    assert_eq!(cluster.list("configmaps").await, before);
}

#[tokio::test]
async fn a_shadow_of_the_sample_is_silent_and_ending_a_dry_run_makes_its_changes() {
    let cluster = Cluster::shared().await;
    let namespaces = [cluster.namespace()];
    cluster.apply(repository_file("plugins/sample/sample.yaml")).await;
    let host = cluster.host().confined("sample", json!({"dryRun": true})).start().await;
    wait_for_success(&host, "sample").await;
    let said = eventually("two reports", async || {
        Some(reports(&host, "sample")).filter(|it| it.len() == 2)
    });
    assert_has(&said.await.concat(), &["+ status.availableReplicas: 0", "+ spec.replicas: 1"]);
    assert_eq!(cluster.find("deployments.apps", "example-foo").await, None);

    host.put_settings("sample", json!({"namespaces": namespaces}));
    cluster
        .wait_for("foos.samplecontroller.k8s.io", "example-foo", |it| it["status"].is_object())
        .await;
    cluster.get("deployments.apps", "example-foo").await;
    host.put_settings(
        "next",
        json!({"module": "sample.wasm", "dryRun": true, "namespaces": namespaces}),
    );
    let status = wait_for_success(&host, "next").await;
    assert_eq!(
        (&status["usage"]["dryRunChanges"], &status["reconciles"]["error"]),
        (&json!(0), &json!(0))
    );
}

#[tokio::test]
async fn scaling_to_the_present_size_is_no_change() {
    let cluster = Cluster::shared().await;
    let labels = json!({"app": "web"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": pod});
    cluster.apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})).await;
    let scale = json!({"apiVersion": "apps/v1", "kind": "Deployment", "subresource": "scale", "namespace": cluster.namespace(), "name": "web"});
    let write = json!({"apiVersion": "apps/v1", "kind": "Deployment", "subresource": "scale", "verbs": ["patch"]});
    let config = json!({
        "descriptor": {"controllers": [{"name": "main"}], "writes": [write]},
        "steps": [{"do": "api.patch", "each": [1, 3], "args": scale, "body": {"spec": {"replicas": "${item}"}}}],
    });
    let host = cluster
        .host()
        .confined("scripted", json!({"dryRun": true, "config": config}))
        .start()
        .await;
    wait_for_success(&host, "scripted").await;
    let (namespace, diff) = (cluster.namespace(), "- spec.replicas: 1\n+ spec.replicas: 3\n");
    let expected = [format!("would change Deployment {namespace}/web scale\n{diff}")];
    eventually_eq("the report", expected, async || reports(&host, "scripted")).await;
}
