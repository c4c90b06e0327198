//! What an operator sees of webhooks: checks, findings, metrics, the page and the commands.

use super::*;

#[tokio::test]
async fn answers_and_failures_show_in_the_metrics_the_status_and_the_page() {
    let cluster = Cluster::shared().await;
    let named = |name| json!({"value": "${name}", "equals": name});
    let steps = json!([
        {"do": "fail", "if": named("trap"), "args": "<img src=x>\u{1b}[2J"},
        {"do": "answer", "if": named("banned"), "args": {"result": "deny", "message": "it is banned"}},
    ]);
    let host =
        host(&cluster, &hooked(&cluster, [(json!({"name": "guard"}), steps)])).start_ready().await;
    wait_until_guarded(&cluster).await;
    host.wait_for_readyz("[+]webhooks ok\n[+]webhook-scripted.guard ok\n").await;
    host.wait_for_no_findings().await;
    for (name, status) in [("good", 201), ("other", 201), ("trap", 500)] {
        assert_eq!(offer(&cluster, name).await.status, status);
    }

    let (metrics, path) = (host.metrics().await, ("webhook", "/validate/scripted/guard"));
    for (name, labels, value) in [
        ("controller_runtime_webhook_requests_total", &[path, ("code", "200")][..], 3.0),
        ("controller_runtime_webhook_requests_total", &[path, ("code", "500")], 1.0),
        ("controller_runtime_webhook_latency_seconds_count", &[path], 4.0),
        ("controller_runtime_webhook_requests_in_flight", &[path], 0.0),
        ("controller_runtime_webhook_panics_total", &[("plugin", "scripted")], 1.0),
        ("berth_webhook_rejections_total", &[path], 1.0),
    ] {
        assert_eq!(metrics.sum(name, labels), Some(value), "{name} {labels:?}");
    }
    let text = berth(["status", "--url", &host.url("")]).run().await.success();
    for part in [
        "scripted/guard   validating   configmaps   Fail     2         1        1        ready",
        "warning: webhook-scripted.guard: RequestsFailed",
        "<img src=x>\\u{1b}[2J",
    ] {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
    assert!(!text.contains("berth why"), "{text}");

    let browser = Browser::open(&host.url("/")).await;
    browser.wait_for_text("#webhooks", "scripted/guard").await;
    browser.wait_for_text("#errors", "webhook guard").await;
    browser.wait_for_text("#findings", "<img src=x>").await;
    assert_eq!(browser.run("document.querySelectorAll('main img').length").await, 0);
}

#[tokio::test]
async fn a_closed_webhook_is_a_finding_and_a_dry_run_lets_writes_pass() {
    let cluster = Cluster::shared().await;
    let (settings, proxy) = (guarded(&cluster).await, cluster.proxy());
    let bans = Match::list("secrets").filter(|it| !it.query.contains_key("fieldSelector"));
    let forbidden = proxy.fail(bans, 403);
    let host = host(&cluster, &settings).through(&proxy).start().await;
    let finding = host.wait_for_finding("Closed", "now refuses the writes to configmaps").await;
    assert_eq!(finding["severity"], "error");
    wait_for_reply(&cluster, "good", 500, "waiting for informer-secrets").await;

    host.put_settings("scripted", with(&settings, json!({"dryRun": true})));
    host.wait_for_finding("Closed", "pass unchecked").await;
    host.wait_for_readyz("[+]webhook-scripted.guard optional: waiting for informer-secrets").await;
    wait_for_reply(&cluster, "good", 201, "").await;
    forbidden.lift().await;
    host.wait_for_readyz("[+]webhook-scripted.guard ok").await;
    assert!(host.findings().await.iter().all(|it| it["reason"] != "Closed"));
}

#[tokio::test]
async fn a_registration_that_fails_is_a_finding_and_does_not_hold_up_the_start() {
    let cluster = Cluster::shared().await;
    let guard = |expression| {
        let conditions = json!([{"name": "only", "expression": expression}]);
        hooked(&cluster, [(json!({"name": "guard", "matchConditions": conditions}), json!([]))])
    };
    let host = host(&cluster, &guard("not CEL")).start().await;
    host.wait_for_finding("RegistrationFailed", "matchConditions").await;
    host.wait_for_readyz("[-]webhook-scripted.guard failed: RegistrationFailed\n[+]started ok")
        .await;
    host.put_settings("scripted", guard("true"));
    host.wait_ready().await;
    host.wait_for_no_findings().await;
}

/// Runs `berth COMMAND scripted.wasm ARGS` on a plugin with this descriptor.
async fn describe(cluster: &Cluster, descriptor: &Value, command: &str, args: &[&str]) -> Output {
    let settings = cluster.temp_dir().join("settings.yaml");
    write_atomically(&settings, json!({"config": {"descriptor": descriptor}}).to_string());
    let command = berth([command]).arg(module_path("scripted"));
    command.arg("--settings").arg(settings).args(args).run().await
}

#[tokio::test]
async fn the_grant_that_inspect_prints_is_enough_but_for_system_webhooks() {
    let (cluster, registry) = tokio::join!(Cluster::shared(), Registry::start());
    registry.push("team-a/scripted:1", module("scripted")).await;
    let mut descriptor = json!({
        "webhooks": [{"name": "defaults", "type": "mutating", "apiVersion": "v1", "kind": "Pod", "namespaces": ["web"]}],
        "conversions": [{"apiVersions": ["example.com/v1", "example.com/v2"], "kind": "Widget"}],
    });
    let directory = cluster.temp_dir();
    let check = async |descriptor: &Value, grant: &str| {
        let spec = json!({"module": registry.reference("team-a/scripted:1"), "config": {"descriptor": descriptor}});
        let metadata = json!({"name": "scripted", "namespace": "team-a"});
        let plugin = json!({"apiVersion": "berth.dev/v1", "kind": "Plugin", "metadata": metadata, "spec": spec});
        let (file, grant) =
            (directory.join("all.yaml"), grant.replace("registry.example", &registry.address));
        write_atomically(&file, format!("{grant}---\n{plugin}\n"));
        registry.berth(["check"]).arg(file).run().await.stdout
    };

    let json = describe(&cluster, &descriptor, "inspect", &["-o", "json"]).await.success();
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["webhooks"][0]["operations"], json!(["CREATE", "UPDATE"]));
    assert_eq!(json["conversions"][0]["crd"], "widgets.example.com");
    let text = describe(&cluster, &descriptor, "inspect", &[]).await.success();
    for part in ["defaults   mutating   v1 Pod", "example.com/v1, example.com/v2", "allow.webhooks"]
    {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
    let grant = describe(&cluster, &descriptor, "inspect", &["--grant", "team-a"]).await.success();
    assert!(!grant.contains("systemWebhooks"), "{grant}");
    assert_eq!(check(&descriptor, &grant).await, "ok      scripted\n");

    descriptor["webhooks"][0] = json!({"name": "nodes", "type": "validating", "apiVersion": "v1", "kind": "Node", "clusterScoped": true});
    let grant = describe(&cluster, &descriptor, "inspect", &["--grant", "team-a"]).await;
    assert!(grant.stderr.contains("a webhook on nodes could keep"), "{}", grant.stderr);
    assert!(check(&descriptor, &grant.stdout).await.contains("set allow.systemWebhooks"));
    let accepted = grant.stdout.replace("# systemWebhooks", "systemWebhooks");
    assert_eq!(check(&descriptor, &accepted).await, "ok      scripted\n");
}

#[tokio::test]
async fn a_printed_crd_serves_its_other_versions_only_once_they_are_converted() {
    let cluster = Cluster::own().await;
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let versions = ["v1", "v2"].map(
        |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema}),
    );
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget"}, "versions": versions});
    let descriptor = json!({
        "conversions": [{"apiVersions": ["example.com/v1", "example.com/v2"], "kind": "Widget"}],
        "crds": [{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}],
    });
    let printed = describe(&cluster, &descriptor, "crds", &[]).await;
    assert!(printed.stderr.contains("serves only its stored version"), "{}", printed.stderr);
    cluster.install_crds(printed.success()).await;
    let state = async || {
        let spec = cluster.get(CRDS, "widgets.example.com").await["spec"].take();
        json!([spec["versions"][1]["served"], spec["conversion"]["strategy"]])
    };
    assert_eq!(state().await, json!([false, "None"]));

    let settings = json!({"config": {"descriptor": descriptor}, "allow": {"webhooks": true}});
    let host = host(&cluster, &settings).start().await;
    host.wait_for_readyz("[+]webhook-scripted.widgets.example.com ok").await;
    assert_eq!(state().await, json!([true, "Webhook"]));
}
