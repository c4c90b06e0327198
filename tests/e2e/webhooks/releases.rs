//! Webhooks across reloads, a shutdown, and the life of a Plugin object.

use berth_tests::releases::{GRANTS, PLUGINS, grant, wait_active, wait_for_reason};

use super::*;

#[tokio::test]
async fn reloads_fail_no_request_and_admit_none_wrongly() {
    let cluster = Cluster::shared().await;
    let settings = guarded(&cluster).await;
    let host = host(&cluster, &settings).start_ready().await;
    wait_until_guarded(&cluster).await;
    let (declared, steps) = guard();
    let rules = json!([{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["list", "watch"]}]);
    let mut wide = rules.clone();
    wide[0]["verbs"] = json!(["*"]);
    let story = async {
        for changes in [
            json!({"config": {"release": 2}}),
            json!({"paused": true}),
            json!({"allow": {"rules": wide}}),
            // This stops the running version at once.
            json!({"allow": {"rules": rules}}),
        ] {
            reload(&host, &with(&settings, changes)).await;
        }
        for name in ["renamed", "selective"] {
            let selector = (name == "selective").then_some("!exempt");
            let declared = with(&declared, json!({"name": name, "objectSelector": selector}));
            reload(&host, &hooked(&cluster, [(declared, steps.clone())])).await;
            wait_for_reply(&cluster, "banned", 403, &format!("{name}.scripted.berth.dev")).await;
        }
        host.put_file("scripted.wasm", "no module");
        host.wait_for_log("new version refused").await;
    };
    under_load(&cluster, story).await;
}

#[tokio::test]
async fn a_reconcile_that_outlasts_sigterm_still_gets_its_write_past_a_webhook() {
    let cluster = Cluster::shared().await;
    let target = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": cluster.namespace(), "name": name});
    let steps = json!([
        {"do": "log", "args": "working"},
        {"do": "api.get", "args": target("latch"), "until": "${last.value}"},
        {"do": "api.create", "args": target("last"), "body": config_map("last", json!({}))},
    ]);
    let writes = json!([{"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["get", "create"]}]);
    let writer = json!({"limits": {"timeout": "5m", "cpu": "5m"}, "config": {"quiet": true, "steps": steps, "descriptor": {"controllers": [{"name": "main"}], "writes": writes}}});
    let host = host(&cluster, &guarded(&cluster).await)
        .plugin_as("writer", "scripted")
        .settings("writer", writer)
        .start_ready()
        .await;
    wait_until_guarded(&cluster).await;
    host.wait_for_log("working").await;

    host.signal(Signal::TERM);
    host.wait_for_log("shutting down").await;
    consistently(seconds(2), "the webhook to answer", async || {
        offer(&cluster, "banned").await.status == 403
    })
    .await;
    cluster.create(config_map("latch", json!({}))).await;
    assert_eq!(host.wait().await.code, Some(0));
    cluster.get("configmaps", "last").await;
    cluster.get(VALIDATING, &configuration(&cluster)).await;
}

#[tokio::test]
async fn a_plugin_object_has_webhooks_while_its_grant_allows_them() {
    let (cluster, registry) = tokio::join!(Cluster::own(), Registry::start());
    registry.push("default/scripted:1", module("scripted")).await;
    let rules = json!([{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["list", "watch"]}]);
    let host =
        berth_tests::releases::host(&cluster, &registry).await.webhooks().start_ready().await;
    cluster
        .create(with(
            &grant("scripted", "default", &registry),
            json!({"spec": {"allow": {"rules": rules}}}),
        ))
        .await;
    let spec = json!({"module": registry.reference("default/scripted:1"), "config": guarded(&cluster).await["config"]});
    cluster.create(json!({"apiVersion": "berth.dev/v1", "kind": "Plugin", "metadata": {"name": "scripted"}, "spec": spec})).await;
    wait_for_reason(&cluster, "scripted", "NotGranted", "allow.webhooks").await;

    let allow = async |is_allowed: bool| {
        cluster
            .patch(GRANTS, "scripted", json!({"spec": {"allow": {"webhooks": is_allowed}}}))
            .await
    };
    allow(true).await;
    wait_active(&cluster, "scripted").await;
    cluster.get(VALIDATING, &configuration(&cluster)).await;
    wait_until_guarded(&cluster).await;
    let release = async |config: Value| {
        cluster.patch(PLUGINS, "scripted", json!({"spec": {"config": config}})).await
    };
    let story = async {
        release(json!({"release": 2})).await;
        wait_active(&cluster, "scripted").await;
        let typo = with(
            &spec["config"]["descriptor"]["webhooks"][0],
            json!({"matchConditions": [{"name": "typo", "expression": "objetc.x"}]}),
        );
        release(json!({"descriptor": {"webhooks": [typo]}})).await;
        wait_for_reason(&cluster, "scripted", "RegistrationFailed", "objetc").await;
        host.wait_ready().await;
        release(spec["config"].clone()).await;
        wait_active(&cluster, "scripted").await;
    };
    under_load(&cluster, story).await;

    allow(false).await;
    cluster.wait_gone(VALIDATING, &configuration(&cluster)).await;
    allow(true).await;
    wait_until_guarded(&cluster).await;
    cluster.delete(PLUGINS, "scripted").await;
    cluster.wait_gone(VALIDATING, &configuration(&cluster)).await;
}

#[tokio::test]
async fn a_paused_plugin_answers_until_the_webhooks_of_the_next_version_can() {
    let cluster = Cluster::shared().await;
    let (settings, proxy) =
        (with(&guarded(&cluster).await, json!({"paused": true})), cluster.proxy());
    let host = host(&cluster, &settings).through(&proxy).start_ready().await;
    wait_until_guarded(&cluster).await;
    let mut next = settings.clone();
    let accounts = json!({"name": "accounts", "apiVersion": "v1", "kind": "ServiceAccount"});
    next["config"]["descriptor"]["watches"].as_array_mut().unwrap().push(accounts);
    next["config"]["descriptor"]["webhooks"][0]["reads"] = json!(["bans", "accounts"]);
    let story = async {
        let held = proxy.hold(Match::list("serviceaccounts"));
        host.put_settings("scripted", next);
        held.wait_for_hits(1).await;
        consistently(seconds(2), "no reload", async || {
            host.plugin("scripted").await["usage"]["reloads"] == 0
        })
        .await;
        held.lift().await;
        host.wait_for_log("plugin reloaded").await;
    };
    under_load(&cluster, story).await;
}
