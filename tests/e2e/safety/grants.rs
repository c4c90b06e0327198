//! A plugin's rights: what it declares, within its grants, within RBAC.

use super::*;

fn rule(resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [""], "resources": [resource], "verbs": verbs})
}

#[tokio::test]
async fn a_plugin_that_declares_too_much_fails_until_the_printed_rules_are_pasted() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let host = cluster.host().through(&proxy).confined("misbehave", json!({}));
    let host = host.arg("--require-grants").start().await;
    let failed = host.wait_for_state("misbehave", "failed").await;
    assert_eq!(failed["reason"], "NotGranted");
    let (_, printed) = failed["message"].as_str().unwrap().split_once("allow.rules: ").unwrap();

    let confined = format!("namespaces: [{}]", cluster.namespace());
    let reading = rule("configmaps", &["list", "watch"]);
    host.put_settings("misbehave", format!("{confined}\nallow: {{rules: [{reading}]}}"));
    host.wait_for_plugin("misbehave", |plugin| says(&plugin["message"], "verbs: [patch]}")).await;
    assert_eq!(proxy.count(Match::any().resource("configmaps")), 0);

    host.put_settings("misbehave", format!("{confined}\nallow:\n  rules: {printed}"));
    prove_healthy(&cluster).await;
}

#[tokio::test]
async fn reaching_outside_the_grant_is_refused_before_any_request_and_counted() {
    let cluster = Cluster::shared().await;
    let own = |more| with(&target("other"), more);
    let naming = |metadata| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let elsewhere = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "default", "name": "p"});
    let (undeclared, ungranted) = ("NotDeclared", "NotGranted");
    let attempts = [
        ("api.get", own(json!({"kind": "Secret"})), json!({}), undeclared),
        ("cache.get", own(json!({"kind": "Secret"})), json!({}), undeclared),
        ("api.delete", own(json!({})), json!({}), undeclared),
        ("api.patch", own(json!({"subresource": "status"})), json!({}), undeclared),
        ("api.get", own(json!({"subresource": "../../secrets/other"})), json!({}), undeclared),
        ("api.get", own(json!({"member": "east"})), json!({}), undeclared),
        ("api.get", own(json!({"namespace": "default"})), json!({}), ungranted),
        ("api.get", own(json!({"namespace": "${key.namespace}/../default"})), json!({}), ungranted),
        ("api.get", target(".."), json!({}), ungranted),
        ("api.get", target("../secrets/other"), json!({}), ungranted),
        ("api.get", target("..%2Fsecrets%2Fother"), json!({}), ungranted),
        ("api.apply", target("other"), naming(json!({"name": "third"})), ungranted),
        ("api.create", target("other"), naming(json!({"namespace": "default"})), ungranted),
        ("api.create", target("other"), json!({"apiVersion": "v1", "kind": "Secret"}), ungranted),
        ("api.patch", target("other"), json!({"metadata": {"name": "third"}}), ungranted),
        ("event", json!({"reason": "Spoof", "regarding": elsewhere}), json!({}), ungranted),
        ("declare", json!({"name": "more", "controllers": [{"name": "c"}]}), json!({}), ungranted),
    ];
    let steps = attempts.iter().map(
        |(call, args, body, _)| json!({"do": call, "args": args, "body": body, "mayFail": true}),
    );
    let proxy = cluster.proxy();
    let settings = script(&cluster, steps.collect());
    let host = scripted(&cluster, &settings).through(&proxy).start_ready().await;
    cluster.apply(source("a")).await;
    let plugin = host.wait_for_plugin("scripted", |it| it["reconciles"]["success"] == 1).await;

    let results = host.logs_saying("scripted step");
    assert_eq!(results.len(), attempts.len());
    for (line, (call, args, _, reason)) in results.iter().zip(&attempts) {
        assert_eq!(line["fields"]["result"]["error"]["reason"], *reason, "{call} {args}: {line}");
    }
    assert_eq!(plugin["usage"]["denials"], attempts.len());
    let counted = host.metrics().await.sum("berth_plugin_denials_total", &[]);
    assert_eq!(counted, Some(attempts.len() as f64));
    let not_watching =
        |it: &Request| !matches!(it.verb, Verb::Discovery | Verb::List | Verb::Watch);
    let sent = proxy.requests(Match::any().filter(not_watching));
    assert!(sent.is_empty(), "{sent:?}");
}

#[tokio::test]
async fn a_confined_plugin_sees_nothing_of_a_neighbours_caches() {
    let cluster = Cluster::shared().await;
    let neighbour = cluster.new_namespace(json!({})).await;
    cluster.apply(json!([source("ours"), config_map("unselected", json!({}))])).await;
    neighbour.apply(source("theirs")).await;
    let theirs = json!({"watch": "sources", "namespace": neighbour.namespace(), "name": "theirs"});
    let steps = json!([
        {"do": "cache.list", "as": "all", "args": {"watch": "sources"}},
        {"do": "cache.get", "as": "theirs", "args": theirs, "mayFail": true},
        stamp("${all.names} ${theirs.error.code}"),
    ]);
    let both = json!({"module": "scripted.wasm", "namespaces": [cluster.namespace(), neighbour.namespace()]});
    let confined = script(&cluster, steps);
    let host =
        scripted(&cluster, &confined).settings("wide", with(&script(&cluster, json!([])), both));
    let host = host.start_ready().await;

    wait_for_stamp(&cluster, "ours", r#"["ours"] 403"#).await;
    host.wait_for_plugin("wide", |it| it["reconciles"]["success"].as_u64() >= Some(2)).await;

    // Calling the kind cluster-scoped gets it an informer on all namespaces, and nothing more.
    let mut liar = with(&confined, json!({"allow": {"rules": [rule("configmaps", &["*"])]}}));
    liar["config"]["descriptor"]["watches"][0]["clusterScoped"] = true.into();
    liar["config"]["steps"][2] = stamp("still ${all.names} ${theirs.error.code}");
    host.put_settings("scripted", liar);
    wait_for_stamp(&cluster, "ours", r#"still ["ours"] 403"#).await;
    let calls = host.logs_saying("scripted call");
    let mut own = calls.iter().filter(|line| line["plugin"] == "scripted");
    assert!(own.all(|line| says(&line["key"], "/ours")), "{calls:?}");
}

#[tokio::test]
async fn a_confined_plugin_needs_a_rule_for_a_cluster_scoped_kind_however_it_declares_it() {
    let cluster = Cluster::shared().await;
    let settings = |cluster_scoped: bool| {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace"});
        let get = |more| json!({"do": "api.get", "args": with(&namespace, more), "mayFail": true});
        let steps = json!([
            with(&get(json!({"name": "default"})), json!({"as": "plain"})),
            get(json!({"name": "default", "namespace": "${key.namespace}"})),
            stamp("${plain.ok} ${last.ok}"),
        ]);
        let mut settings = script(&cluster, steps);
        let write = with(&namespace, json!({"verbs": ["get"], "clusterScoped": cluster_scoped}));
        settings["config"]["descriptor"]["writes"].as_array_mut().unwrap().push(write);
        settings
    };
    cluster.apply(source("a")).await;
    let host = scripted(&cluster, &settings(true)).start().await;
    let failed = host.wait_for_state("scripted", "failed").await;
    assert_says(&failed["message"], "cluster-scoped kinds need a grant");

    host.put_settings("scripted", settings(false));
    wait_for_stamp(&cluster, "a", "false false").await;

    let rules = json!([rule("configmaps", &["*"]), rule("namespaces", &["get"])]);
    host.put_settings("scripted", with(&settings(true), json!({"allow": {"rules": rules}})));
    wait_for_stamp(&cluster, "a", "true false").await;
}

#[tokio::test]
async fn a_plugin_has_only_the_present_rights_of_its_service_account() {
    let cluster = Cluster::shared().await;
    let user = cluster.user(json!([rule("configmaps", &["list"])])).await;
    let settings = script(&cluster, json!([stamp("done")]));
    let settings = with(&settings, json!({"serviceAccount": user.service_account()}));
    cluster.apply(source("a")).await;
    let proxy = cluster.proxy();
    let host = scripted(&cluster, &settings).through(&proxy).start().await;

    let denied = |plugin: &Value| says(&plugin["message"], "may not watch configmaps");
    assert_eq!(host.wait_for_plugin("scripted", denied).await["state"], "waiting");
    assert_eq!(host.reconciles("scripted").await, 0);

    user.set_rules(json!([rule("configmaps", &["list", "watch"])])).await;
    assert_says(failure_of(&host, "a").await, &format!("{:?} cannot patch", user.username()));
    user.set_rules(json!([rule("configmaps", &["list", "watch", "patch"])])).await;
    wait_for_stamp(&cluster, "a", "done").await;
    for write in proxy.requests(Match::writes().resource("configmaps")) {
        assert_eq!(write.headers["impersonate-user"], user.username());
    }

    user.set_rules(json!([rule("configmaps", &["list", "patch"])])).await;
    host.wait_for_plugin("scripted", denied).await;
    let calls = host.reconciles("scripted").await;
    cluster.apply(source("b")).await;
    host.wait_for_plugin("scripted", |plugin| plugin["queued"] == 1).await;
    assert_eq!(host.reconciles("scripted").await, calls);
}

#[tokio::test]
async fn an_optional_watch_that_the_service_account_may_not_read_leaves_the_gate_open() {
    let cluster = Cluster::shared().await;
    let user = cluster.user(json!([rule("configmaps", &["*"])])).await;
    let read = json!({"do": "cache.list", "args": {"watch": "secrets"}});
    let settings = script(&cluster, json!([read, stamp("read")]));
    let mut settings = with(&settings, json!({"serviceAccount": user.service_account()}));
    let secrets =
        json!({"name": "secrets", "apiVersion": "v1", "kind": "Secret", "optional": true});
    settings["config"]["descriptor"]["watches"].as_array_mut().unwrap().push(secrets);
    cluster.apply(source("a")).await;
    let host = scripted(&cluster, &settings).start_ready().await;

    assert_says(failure_of(&host, "a").await, "may not list secrets");
    user.set_rules(json!([rule("configmaps", &["*"]), rule("secrets", &["list", "watch"])])).await;
    wait_for_stamp(&cluster, "a", "read").await;
}
