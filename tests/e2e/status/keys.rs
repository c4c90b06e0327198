//! The keys that are failing now.

use berth_tests::releases::{self, PLUGINS};

use super::*;

/// The failing keys of all pages.
async fn paged(host: &Host, query: &str) -> Vec<Value> {
    let (mut keys, mut token) = (Vec::new(), String::new());
    loop {
        let page = host.get(&format!("/v1/failing-keys?{query}&continue={token}")).await.json();
        keys.extend_from_slice(page["items"].as_array().unwrap());
        let Some(next) = page["continue"].as_str() else { return keys };
        token = next.to_owned();
    }
}

/// The names of their objects.
async fn failing(host: &Host) -> Vec<String> {
    let name = |it: &Value| it["key"].as_str().unwrap().split_once('/').unwrap().1.to_owned();
    paged(host, "limit=7").await.iter().map(name).collect()
}

#[tokio::test]
async fn the_one_key_that_still_fails_is_named_and_none_of_thirty_that_were_mended() {
    let cluster = Cluster::shared().await;
    cluster.create_all([ending("good", "done"), ending("stuck", "terminal")]).await;
    let host = host(&cluster).start_ready().await;
    eventually_eq("the failing keys", ["stuck"], async || failing(&host).await).await;
    let mut names = Vec::from_iter((0..30).map(|n| format!("k{n:02}")));
    cluster.create_all(names.iter().map(|name| ending(name, "error"))).await;
    names.push("stuck".into());
    eventually_eq("the failing keys", &names[..], async || failing(&host).await).await;
    assert!(status(&host, &[]).await.success().contains("and 11 more; --all-keys"));
    let all = status(&host, &["--all-keys", "-o", "json"]).await.success();
    assert_eq!(serde_json::from_str::<Value>(&all).unwrap()["failingKeys"][30]["terminal"], true);

    for name in &names[..29] {
        cluster.patch("configmaps", name, ending(name, "done")).await;
    }
    cluster.delete("configmaps", "k29").await;
    eventually_eq("the failing keys", ["stuck"], async || failing(&host).await).await;
    let stuck = format!("{}/stuck", cluster.namespace());
    let finding = host.wait_for_finding("1 key is failing", &format!("{stuck}: stuck names")).await;
    assert_eq!(finding["keys"], json!([stuck]));

    let Output { code, stdout, .. } = status(&host, &["--fail-on", "warning"]).await;
    assert!(code == Some(3) && !stdout.contains("/k"), "{code:?} {stdout}");
    let advice = stdout.split('`').nth(1).unwrap().strip_prefix("berth ").unwrap();
    assert!(advice.ends_with(&host.url("")), "{advice}");
    assert!(berth(advice.split(' ')).run().await.success().contains("terminal after"));
    status(&host, &["--fail-on", "error"]).await.success();

    cluster.patch("configmaps", "stuck", ending("stuck", "done")).await;
    host.wait_for_no_findings().await;
    status(&host, &["--fail-on", "warning"]).await.success();
}

#[tokio::test]
async fn a_standby_does_not_say_that_no_key_fails() {
    let cluster = Cluster::shared().await;
    cluster.create(ending("stuck", "terminal")).await;
    let lease = format!("{}/berth", cluster.namespace());
    let replica = || host(&cluster).arg("--leader-elect").flag("--lease", &lease);
    let leader = replica().start_ready().await;
    eventually_eq("the failing keys", ["stuck"], async || failing(&leader).await).await;
    let standby = replica().start_ready().await;
    for (host, is_standby) in [(&leader, false), (&standby, true)] {
        let text = status(host, &[]).await.success();
        assert_eq!(text.contains("Only the leader knows"), is_standby, "{text}");
    }

    let key = format!("/#plugin=sample&key={}/stuck", cluster.namespace());
    let browser = Browser::open(&standby.url(&key)).await;
    for part in ["#totals", "#detail"] {
        browser.wait_for_text(part, "only the leader knows").await;
    }
    browser.wait_for("document.title", "Standby · Berth").await;
    browser.wait_for_count("#host .good", 0).await;

    for (host, cause) in [(&leader, "may have been deleted"), (&standby, "not active on this host")]
    {
        browser.go(&host.url("/#plugin=sample&key=unknown")).await;
        browser.wait_for_text("#detail", cause).await;
    }
}

#[tokio::test]
async fn the_traps_of_a_run_time_controller_stall_its_plugin_only_until_it_ends() {
    let (cluster, registry) = tokio::join!(Cluster::own(), Registry::start());
    registry.push("default/sample:1", module("scripted")).await;
    let host = releases::host(&cluster, &registry).await;
    cluster.create(releases::grant("sample", "default", &registry)).await;
    let declarer = releases::offer(&cluster, "sample").await;
    releases::offer(&cluster, "other").await;

    let mut plugin = releases::plugin("sample", &registry.reference("default/sample:1"), "");
    let config = &mut plugin["spec"]["config"];
    let declaration = json!({
        "name": "late",
        "watches": [{"name": "others", "apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "stamp=other"}],
        "controllers": [{"name": "late", "primary": "others"}],
    });
    // The first call is held, or the release could be ready before anything has trapped.
    let latch =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "latch"});
    config["descriptor"]["writes"][0]["verbs"] = json!(["get"]);
    config["steps"] = json!([
        {"do": "declare", "args": declaration, "unless": "${gone}"},
        {"do": "api.get", "args": latch, "until": "${last.value}"},
    ]);
    config["controllers"] = json!({"late": [{"do": "leak", "args": 1 << 30}]});
    cluster.create(plugin).await;
    let _host = host.start().await;
    releases::wait_for_reason(&cluster, "sample", "Trapped", "traps on late ").await;

    cluster.create(config_map("latch", json!({}))).await;
    cluster.delete("configmaps", &declarer).await;
    releases::wait_active(&cluster, "sample").await;
}

#[tokio::test]
async fn pages_go_through_plugins_controllers_and_singletons_in_order() {
    let cluster = Cluster::shared().await;
    cluster.create_all(["a", "b"].map(|name| ending(name, "terminal"))).await;
    let mut settings = answering(&cluster);
    let controllers = settings["config"]["descriptor"]["controllers"].as_array_mut().unwrap();
    controllers.push(json!({"name": "all"}));
    settings["config"]["controllers"] = json!({"all": [{"do": "fail", "args": "no"}]});
    let host = host(&cluster).settings("other", settings).start_ready().await;
    host.wait_for_plugin("other", |it| it["failingKeys"] == 3).await;
    host.wait_for_plugin("sample", |it| it["failingKeys"] == 2).await;

    let place = |it: &Value| json!([it["plugin"], it["controller"], it["key"]]);
    let [a, b] = ["a", "b"].map(|name| format!("{}/{name}", cluster.namespace()));
    let expected = json!([
        ["other", "all", ""],
        ["other", "main", a],
        ["other", "main", b],
        ["sample", "main", a],
        ["sample", "main", b],
    ]);
    assert_eq!(Value::from_iter(paged(&host, "limit=1").await.iter().map(place)), expected);
    for (query, count) in [("plugin=other", 3), ("plugin=sample", 2), ("plugin=scripted", 0)] {
        assert_eq!(paged(&host, &format!("limit=1&{query}")).await.len(), count, "{query}");
    }
}

#[tokio::test]
async fn a_plugin_object_names_its_failing_keys_and_is_on_the_page_even_without_a_grant() {
    let (cluster, registry) = tokio::join!(Cluster::own(), Registry::start());
    registry.push("default/sample:1", module("scripted")).await;
    let host = releases::host(&cluster, &registry).await;
    cluster.create(releases::grant("sample", "default", &registry)).await;
    cluster.create_all(["a", "b"].map(|name| ending(name, "terminal"))).await;
    for name in ["sample", "stranger"] {
        let mut plugin = releases::plugin(name, &registry.reference("default/sample:1"), "");
        plugin["spec"]["config"] = answering(&cluster)["config"].take();
        cluster.create(plugin).await;
    }
    let host = host.start_ready().await;
    let browser = Browser::open(&host.url("/")).await;
    let named = async || {
        let status = cluster.get(PLUGINS, "sample").await["status"].take();
        Value::from_iter(
            status["firstFailingKeys"].as_array().into_iter().flatten().map(|it| it["key"].clone()),
        )
    };
    eventually_eq("the keys", json!(["default/a", "default/b"]), named).await;
    browser.wait_for_text("#objects [data-id='default/stranger'] .bad", "NotGranted").await;
    browser.wait_for_text("#findings", "default/stranger: no PluginGrant").await;
    browser.wait_for_text("#objects [data-id='default/sample']", "Active").await;
    browser.wait_for_count("#objects .good", 0).await;
    assert!(status(&host, &[]).await.success().contains("default/stranger   NotGranted"));

    for (mended, left) in [("a", json!(["default/b"])), ("b", json!([]))] {
        cluster.patch("configmaps", mended, ending(mended, "done")).await;
        eventually_eq("the keys", left, named).await;
    }
    browser.wait_for_text("#objects [data-id='default/sample'] .good", "Active").await;
}
