//! What a webhook may cover, what may reach it, and what cannot starve it.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

#[tokio::test]
async fn a_malformed_or_oversized_review_is_refused_with_the_cause() {
    let cluster = Cluster::shared().await;
    let host = host(&cluster, &guarded(&cluster).await).start_ready().await;
    wait_until_guarded(&cluster).await;
    let config =
        cluster.get(VALIDATING, &configuration(&cluster)).await["webhooks"][0]["clientConfig"]
            .take();
    let authority =
        String::from_utf8(BASE64_STANDARD.decode(config["caBundle"].as_str().unwrap()).unwrap())
            .unwrap();
    let url = config["url"].as_str().unwrap();
    let request = json!({"uid": "u", "operation": "CREATE", "namespace": cluster.namespace(), "name": "a", "object": {},
        "resource": {"version": "v1", "resource": "configmaps"}});
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let text = |changes| with(&review, changes).to_string().into_bytes();
    let (unknown, converting) = (url.replace("guard", "other"), url.replace("validate", "convert"));
    for (url, body, status, part) in [
        (url, text(json!({})), 200, r#""allowed":true"#),
        (url, Vec::new(), 400, "expected an AdmissionReview"),
        (url, vec![0xff, 0xfe], 400, "JSON"),
        (url, b"[".repeat(100_000), 400, "expected an AdmissionReview"),
        (url, text(json!({"request": {"uid": 1}})), 400, "request.uid"),
        (url, text(json!({"request": {"name": "x".repeat(7 << 20)}})), 413, "larger than 7 MiB"),
        (&converting, text(json!({})), 400, "expected a ConversionReview"),
        (&unknown, text(json!({})), 404, "no plugin declares"),
    ] {
        let reply = Identity::send(&authority, http::Request::post(url).body(body.into()).unwrap())
            .await
            .unwrap();
        assert!(reply.status == status && reply.body.contains(part), "{part}: {reply:?}");
    }
    assert_eq!(host.plugin("scripted").await["webhooks"][0]["failed"], 0);
}

#[tokio::test]
async fn a_plugin_cannot_hook_what_its_grant_does_not_cover() {
    let cluster = Cluster::shared().await;
    let good = guarded(&cluster).await;
    let on = |changes| hooked(&cluster, [(with(&json!({"name": "h"}), changes), json!([]))]);
    let rules = json!([{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["list", "watch"]}]);
    let refused = [
        ("ungranted", with(&good, json!({"allow": null})), "allow.webhooks"),
        (
            "other-kind",
            with(&on(json!({"kind": "Pod"})), json!({"allow": {"rules": rules}})),
            "resources: [pods]",
        ),
        (
            "mutating",
            with(&on(json!({"type": "mutating"})), json!({"allow": {"rules": rules}})),
            "verbs: [patch]",
        ),
        ("elsewhere", on(json!({"namespaces": ["other"]})), "add that to namespaces"),
        (
            "leases",
            on(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"})),
            "allow.systemWebhooks",
        ),
    ];
    let builder = refused.iter().fold(cluster.host().webhooks(), |it, (name, settings, _)| {
        it.plugin_as(name, "scripted").settings(name, settings)
    });
    let host = builder.start().await;
    for (name, _, part) in refused {
        let status = host.wait_for_state(name, "failed").await;
        assert!(
            status["reason"] == "NotGranted" && status["message"].as_str().unwrap().contains(part),
            "{status}"
        );
        assert_eq!(
            cluster.find(VALIDATING, &configuration(&cluster).replace("scripted", name)).await,
            None
        );
    }

    let portless = cluster.host().plugin("scripted").settings("scripted", good).start().await;
    assert!(
        portless.wait_for_state("scripted", "failed").await["message"]
            .as_str()
            .unwrap()
            .contains("--webhooks")
    );
}

#[tokio::test]
async fn webhooks_that_fail_everything_keep_neither_the_cluster_nor_their_host_from_starting() {
    let cluster = Cluster::own().await;
    let namespace =
        |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    cluster.create(namespace("ops")).await;
    let deny = json!([{"do": "answer", "args": {"result": "deny", "message": "never"}}]);
    let kinds = ["ConfigMap", "Secret", "Pod", "Service", "Namespace"];
    let webhooks = kinds.map(|kind| (json!({"name": kind.to_lowercase(), "kind": kind, "clusterScoped": kind == "Namespace"}), deny.clone()));
    let settings = with(&hooked(&cluster, webhooks), json!({"namespaces": null}));
    let mut host = host(&cluster, &settings)
        .args(["--leader-elect", "--lease", "ops/berth"])
        .start_ready()
        .await;
    wait_for_reply(&cluster, "a", 403, "never").await;

    host.terminate().await;
    cluster.within("ops").delete("secrets", "berth-webhook-ca").await;
    cluster.delete("services", "kubernetes").await;
    cluster.start_api_server().await;
    cluster.wait_exists("services", "kubernetes").await;
    wait_for_reply(&cluster, "a", 500, "failed calling webhook").await;
    for spared in ["kube-system", "ops"] {
        assert_eq!(offer(&cluster.within(spared), "a").await.status, 201, "{spared}");
    }
    host.restart().await;
    wait_for_reply(&cluster, "a", 403, "never").await;
}

#[tokio::test]
async fn a_selector_confines_webhooks_and_follows_the_labels() {
    let cluster = Cluster::shared().await;
    let team = unique("team");
    let (inside, outside) = (
        cluster.new_namespace(json!({"team": team})).await,
        cluster.new_namespace(json!({})).await,
    );
    for api in [&inside, &outside] {
        api.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "banned"}}))
            .await;
    }
    let settings = with(
        &hooked(&cluster, [guard()]),
        json!({"namespaces": null, "namespaceSelector": format!("team={team}")}),
    );
    let _host = host(&cluster, &settings).start_ready().await;
    wait_until_guarded(&inside).await;
    assert_eq!(offer(&outside, "banned").await.status, 201);
    cluster
        .patch("namespaces", outside.namespace(), json!({"metadata": {"labels": {"team": team}}}))
        .await;
    wait_until_guarded(&outside).await;
}

#[tokio::test]
async fn reconciles_that_hold_all_memory_leave_a_webhook_its_own() {
    let cluster = Cluster::shared().await;
    let steps = json!([{"do": "leak", "args": 14 << 20}, {"do": "log", "args": "holding"}, {"do": "sleep", "args": 600_000}]);
    let greedy = json!({"limits": {"memory": "16Mi", "timeout": "1h"}, "config": {"descriptor": {"controllers": [{"name": "main"}]}, "steps": steps}});
    let settings = with(&guarded(&cluster).await, greedy);
    let host = host(&cluster, &settings).flag("--max-plugin-memory", "16Mi").start_ready().await;
    host.wait_for_log("holding").await;
    wait_until_guarded(&cluster).await;
}
