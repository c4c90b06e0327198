//! The configurations, among people and tools that change them.

use super::*;

#[tokio::test]
async fn a_configuration_that_someone_edits_or_deletes_is_put_right_and_else_left_alone() {
    let cluster = Cluster::shared().await;
    let (proxy, name) = (cluster.proxy(), configuration(&cluster));
    let mut host = host(&cluster, &guarded(&cluster).await).through(&proxy).start_ready().await;
    wait_until_guarded(&cluster).await;
    let right = cluster.get(VALIDATING, &name).await["webhooks"].take();
    let copy = unique("copy");
    let idle = with(&right[0], json!({"objectSelector": {"matchLabels": {"never": "true"}}}));
    cluster.create(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": copy}, "webhooks": [idle]})).await;

    for edit in [
        // As a GitOps tool applies a manifest that has no bundle.
        json!({"clientConfig": {"caBundle": null}}),
        json!({"failurePolicy": "Ignore"}),
        json!({"matchConditions": [{"name": "never", "expression": "false"}]}),
    ] {
        let metadata = json!({"annotations": {"theirs": "kept"}});
        cluster
            .patch(
                VALIDATING,
                &name,
                json!({"metadata": metadata, "webhooks": [with(&right[0], edit)]}),
            )
            .await;
        let mended = cluster.wait_for(VALIDATING, &name, |it| it["webhooks"] == right).await;
        assert_eq!(mended["metadata"]["annotations"]["theirs"], "kept");
    }
    cluster.delete(VALIDATING, &name).await;
    cluster.wait_for(VALIDATING, &name, |it| it["webhooks"] == right).await;
    wait_until_guarded(&cluster).await;

    host.terminate().await;
    let writes = proxy.count(Match::writes());
    host.restart().await;
    host.wait_ready().await;
    consistently(seconds(2), "no write after a restart", async || {
        proxy.count(Match::writes()) == writes
    })
    .await;

    host.remove_plugin("scripted");
    cluster.wait_gone(VALIDATING, &name).await;
    wait_for_reply(&cluster, "banned", 201, "").await;
    cluster.delete(VALIDATING, &copy).await;
}

#[tokio::test]
async fn what_a_plugin_left_while_the_host_was_down_is_removed_but_not_another_hosts() {
    let cluster = Cluster::shared().await;
    let (settings, name) = (guarded(&cluster).await, configuration(&cluster));
    let mut first = host(&cluster, &settings).start_ready().await;
    wait_until_guarded(&cluster).await;
    let _second = cluster
        .host()
        .webhooks()
        .plugin_as("other", "scripted")
        .settings("other", &settings)
        .start_ready()
        .await;
    let theirs = cluster.wait_exists(VALIDATING, &name.replace("scripted", "other")).await;
    assert!(cluster.find(VALIDATING, &name).await.is_some());

    first.terminate().await;
    first.remove_plugin("scripted");
    first.restart().await;
    cluster.wait_gone(VALIDATING, &name).await;
    assert_eq!(cluster.get(VALIDATING, &name.replace("scripted", "other")).await, theirs);
}

#[tokio::test]
async fn a_plugin_that_fails_to_load_stays_registered_until_its_grant_goes() {
    let cluster = Cluster::shared().await;
    let settings = guarded(&cluster).await;
    let mut host = host(&cluster, &settings).start_ready().await;
    wait_until_guarded(&cluster).await;

    host.put_file("scripted.wasm", "no module");
    host.restart().await;
    host.wait_for_state("scripted", "failed").await;
    wait_for_reply(&cluster, "banned", 500, "the plugin scripted is not running").await;
    host.wait_for_finding("Closed", "refuses the writes to configmaps").await;
    consistently(seconds(2), "no admission", async || {
        offer(&cluster, "banned").await.status == 500
    })
    .await;

    host.put_settings("scripted", with(&settings, json!({"allow": null})));
    cluster.wait_gone(VALIDATING, &configuration(&cluster)).await;
}

#[tokio::test]
async fn a_configuration_that_the_api_server_refuses_is_reported_and_holds_up_no_other() {
    let cluster = Cluster::shared().await;
    let declared =
        json!({"name": "bad", "matchConditions": [{"name": "typo", "expression": "objetc.x"}]});
    let bad = hooked(&cluster, [(declared, json!([]))]);
    let host = host(&cluster, &guarded(&cluster).await)
        .plugin_as("a-typo", "scripted")
        .settings("a-typo", bad)
        .start()
        .await;
    wait_until_guarded(&cluster).await;
    let status = host
        .wait_for_plugin("a-typo", |it| it["webhooks"][0]["reason"] == "RegistrationFailed")
        .await;
    assert!(status["webhooks"][0]["message"].as_str().unwrap().contains("objetc"), "{status}");
}

#[tokio::test]
async fn a_standby_answers_and_writes_no_configuration() {
    let cluster = Cluster::shared().await;
    let (settings, proxy) = (guarded(&cluster).await, cluster.proxy());
    let leader = host(&cluster, &settings).arg("--leader-elect").start_ready().await;
    wait_until_guarded(&cluster).await;
    let standby = host(&cluster, &settings).arg("--leader-elect").through(&proxy).start().await;
    standby.wait_for_state("scripted", "standby").await;

    // As a Service would, under a name that the leader does not keep.
    let address = standby.wait_for_log("serving webhooks").await["address"].take();
    let mut entry = cluster.get(VALIDATING, &configuration(&cluster)).await["webhooks"][0].take();
    entry["clientConfig"]["url"] =
        format!("https://{}/validate/scripted/guard", address.as_str().unwrap()).into();
    cluster.create(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": unique("standby")}, "webhooks": [entry]})).await;
    eventually("the standby to deny", async || {
        offer(&cluster, "banned").await;
        standby.plugin("scripted").await["webhooks"][0]["denied"] != 0
    })
    .await;
    assert_eq!(proxy.count(Match::writes()), 0);

    leader.terminate().await;
    cluster.wait_for(VALIDATING, &configuration(&cluster), |it| it["webhooks"][0] == entry).await;
    wait_until_guarded(&cluster).await;
}

#[tokio::test]
async fn a_configuration_narrows_with_the_grant_even_if_the_new_one_is_refused() {
    let cluster = Cluster::shared().await;
    let other = cluster.new_namespace(json!({})).await;
    let wide = with(
        &guarded(&cluster).await,
        json!({"namespaces": [cluster.namespace(), other.namespace()]}),
    );
    let mut host = host(&cluster, &wide).start_ready().await;
    wait_until_guarded(&cluster).await;
    host.terminate().await;

    let (declared, steps) = guard();
    let typo = json!({"matchConditions": [{"name": "typo", "expression": "objetc.x"}]});
    host.put_settings("scripted", hooked(&cluster, [(with(&declared, typo), steps)]));
    host.restart().await;
    host.wait_for_finding("RegistrationFailed", "objetc").await;
    let name = configuration(&cluster);
    let mut widened = cluster.get(VALIDATING, &name).await["webhooks"].take();
    widened[0]["namespaceSelector"] = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": wide["namespaces"]}]});
    cluster.patch(VALIDATING, &name, json!({"webhooks": widened})).await;
    cluster.wait_for(VALIDATING, &name, |it| it["webhooks"] != widened).await;
    host.kill().await;
    wait_for_reply(&other, "a", 201, "").await;
    assert_eq!(offer(&cluster, "a").await.status, 500);
}
