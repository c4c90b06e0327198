//! The webhooks of a plugin that has a role and chooses its own Status.

use super::*;

#[tokio::test]
async fn a_webhook_reads_within_its_role_writes_nothing_and_denies_with_its_own_status() {
    let cluster = Cluster::shared().await;
    cluster
        .apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "x"}}))
        .await;
    let path = "/api/v1/namespaces/${namespace}/serviceaccounts/x";
    let read =
        |kind| json!({"apiVersion": "v1", "kind": kind, "namespace": "${namespace}", "name": "x"});
    let message = "${live.value.status} ${write.error.reason} ${started.value.metadata.name} \
                   ${unnamed.ok} ${options.kind}";
    let status =
        json!({"code": 409, "reason": "Conflict", "group": "g", "kind": "K", "name": "${uid}"});
    let causes = json!([{"field": "data.a", "message": "is taken"}]);
    let steps = json!([
        {"do": "api.request", "as": "live", "args": {"method": "GET", "path": path}},
        {"do": "api.request", "as": "write", "args": {"method": "DELETE", "path": path}, "mayFail": true},
        {"do": "cache.get", "as": "started", "args": read("ServiceAccount")},
        {"do": "cache.get", "as": "unnamed", "args": read("Secret")},
        {"do": "answer", "args": {"result": "deny", "message": message, "status": status, "causes": causes}},
    ]);
    let role = json!([{"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["*"]}]);
    let settings = hooked(&cluster, [(json!({"name": "judge"}), steps)]);
    let settings = with(&settings, json!({"config": {"descriptor": {"role": role}}}));
    let _host = host(&cluster, &settings).start_ready().await;

    let said = "denied the request: 200 NotGranted x true CreateOptions\"";
    let status = wait_for_reply(&cluster, "any", 409, said).await.json();
    let details = &status["details"];
    assert_eq!(
        json!([status["reason"], details["kind"], details["causes"][0]["field"]]),
        json!(["Conflict", "K", "data.a"])
    );
    assert_eq!(details["name"].as_str().map(str::len), Some(36), "the review's UID");
    cluster.get("serviceaccounts", "x").await;
}
