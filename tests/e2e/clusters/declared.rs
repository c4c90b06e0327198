//! Controllers that a call declares.

use berth_tests::*;

use super::wait_until_forgotten;
use crate::observer::*;

/// Each ConfigMap declares a controller, of its own name, for the kind in its data.
fn declarer(cluster: &Cluster, groups: &[&str]) -> Value {
    let name = "${key.name}";
    let declaration = json!({
        "name": name, "parameters": {"for": name},
        "watches": [{"name": "named", "apiVersion": "${object.data.apiVersion}", "kind": "${object.data.kind}"}],
        "controllers": [{"name": name, "primary": "named"}],
    });
    let mut settings = script(cluster, keyed_by(core("ConfigMap")), json!([]));
    settings["config"]["controllers"]["main"] = json!([
        {"do": "declare", "as": "gate", "args": declaration, "unless": "${gone}", "mayFail": true},
    ]);
    let rule = |groups, resource| json!({"apiGroups": groups, "resources": [resource], "verbs": ["get", "list", "watch"]});
    settings["allow"]["rules"] = json!([rule(json!([""]), "configmaps"), rule(json!(groups), "*")]);
    settings
}

fn naming(name: &str, api_version: &str, kind: &str) -> Value {
    config_map(name, json!({"apiVersion": api_version, "kind": kind}))
}

#[tokio::test]
async fn each_declared_controller_has_its_own_gate_checks_and_series() {
    let cluster = Cluster::shared().await;
    // A plural that only the server can tell.
    let (proxy, crd) = (cluster.proxy(), Crd { plural: "mice".into(), ..Crd::unique("Mouse") });
    let builder = cluster.host().through(&proxy);
    let host =
        builder.observing("declarer", declarer(&cluster, &["", &crd.group])).start_ready().await;

    cluster.create(naming("rodents", &crd.api_version(), &crd.kind)).await;
    let says_why =
        |it: &Value| it["value"]["reason"].as_str().is_some_and(|it| it.contains("KindNotServed"));
    host.wait_for_newest("declarer", "gate", says_why).await;
    host.wait_for_readyz(&format!("{} failed: KindNotServed", crd.group)).await;

    cluster.create(json!([naming("hidden", "v1", "Secret"), secret("s")])).await;
    let request = host.wait_for_request("declarer", "s", |_| true).await;
    assert_eq!(
        (&request["controller"], &request["parameters"]),
        (&json!("hidden"), &json!({"for": "hidden"}))
    );
    let plugin = host.plugin("declarer").await;
    let waiting = &plugin["controllers"][2];
    assert_eq!((&plugin["state"], &waiting["name"]), (&json!("active"), &json!("rodents")));
    assert_eq!(waiting["declaredBy"], format!("{}/rodents", cluster.namespace()));
    assert_says(&waiting["reason"], &["waiting for informer-", &crd.group]);

    cluster.install_crds(crd.definition()).await;
    cluster.create(crd.object("m", json!({}))).await;
    host.wait_for_request("declarer", "m", |it| it["controller"] == "rodents").await;
    assert_says(&host.wait_for_readyz("check passed").await.body.into(), &["[+]informer-mice."]);
    let series = [("controller", "declarer/rodents")];
    assert!(host.metrics().await.sum("workqueue_adds_total", &series) >= Some(1.0));

    cluster.delete("configmaps", "rodents").await;
    for trace in ["rodents", &crd.group] {
        wait_until_forgotten(&host, trace).await;
    }
    proxy.wait_for_watches("mice", 0).await;
    proxy.wait_for_watches("secrets", 1).await;
}

#[tokio::test]
async fn a_reload_keeps_declared_watches_and_their_pending_deletions() {
    let cluster = Cluster::shared().await;
    cluster.create(json!([naming("hidden", "v1", "Secret"), secret("kept"), secret("lost")])).await;
    let (proxy, mut settings) = (cluster.proxy(), declarer(&cluster, &[""]));
    let host = cluster.host().through(&proxy).observing("declarer", settings.clone()).start().await;
    host.wait_for_request("declarer", "lost", |_| true).await;

    // The new version is held before it declares, and a deletion falls into that gap.
    let latch = proxy.hold(Match::get("configmaps"));
    let target = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "${key.namespace}", "name": "latch"});
    let config = &mut settings["config"];
    config["descriptor"]["writes"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["get"]}]);
    config["controllers"]["main"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"do": "api.get", "args": target}));
    config["steps"] = json!([{"do": "now", "as": "reloaded"}]);
    host.put_settings("declarer", &settings);
    latch.wait_for_hits(1).await;
    cluster.delete("secrets", "lost").await;
    latch.lift().await;

    host.wait_for_request("declarer", "lost", |it| it["gone"] == true).await;
    eventually_eq("the new version's calls", 2, async || {
        host.results_named("declarer", "reloaded").len()
    })
    .await;
    host.wait_for_readyz("[+]informer-secrets ok").await;
    assert_eq!(proxy.count(Match::list("secrets")), 1);

    host.remove_plugin("declarer");
    proxy.wait_for_watches("secrets", 0).await;
}

#[tokio::test]
async fn a_reload_that_declares_no_more_releases_the_watch() {
    let cluster = Cluster::shared().await;
    cluster.create(naming("hidden", "v1", "Secret")).await;
    let (proxy, mut settings) = (cluster.proxy(), declarer(&cluster, &[""]));
    let host = cluster.host().through(&proxy).observing("declarer", settings.clone()).start().await;
    proxy.wait_for_watches("secrets", 1).await;

    settings["config"]["controllers"]["main"] = json!([]);
    host.put_settings("declarer", &settings);
    eventually_within(seconds(30), "the watch to end", async || proxy.open_watches("secrets") == 0)
        .await;
    wait_until_forgotten(&host, "informer-secrets").await;
}

#[tokio::test]
async fn a_declaration_needs_rules_that_cover_it() {
    let cluster = Cluster::shared().await;
    cluster.create(json!([naming("hidden", "v1", "Secret"), secret("s")])).await;
    let (proxy, mut ungranted) = (cluster.proxy(), declarer(&cluster, &[]));
    ungranted["allow"] = json!({});
    let builder = cluster.host().through(&proxy).observing("ungranted", ungranted);
    let host = builder.observing("narrow", declarer(&cluster, &["apps"])).start_ready().await;

    for (plugin, remedy) in [("ungranted", "allow.rules"), ("narrow", "secrets")] {
        let error = host.wait_for_newest(plugin, "gate", |_| true).await["error"].take();
        assert_eq!(error["reason"], "NotGranted");
        assert_says(&error["message"], &[remedy]);
    }
    assert_eq!(proxy.count(Match::any().resource("secrets")), 0);

    host.put_settings("narrow", declarer(&cluster, &[""]));
    host.wait_for_request("narrow", "s", |_| true).await;
    host.put_settings("narrow", declarer(&cluster, &["apps"]));
    eventually_within(seconds(30), "the watch to end", async || proxy.open_watches("secrets") == 0)
        .await;
}
