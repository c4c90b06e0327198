//! Watches that reads start.

use super::*;

fn list(name: &str, kind: &str, more: Value) -> Value {
    attempt(name, "cache.list", with(json!({"apiVersion": "v1", "kind": kind}), more), Value::Null)
}

#[tokio::test]
async fn a_read_starts_a_watch_within_the_role_and_the_namespaces_and_never_sees_half_of_it() {
    let stage = Stage::new().await;
    let elsewhere = stage.new_namespace(json!({})).await;
    elsewhere.create(secret("foreign")).await;
    stage.create(json!([source("a"), secret("one"), secret("two")])).await;
    let narrow = json!({"start": {"fieldSelector": "metadata.name=two", "metadataOnly": true}});
    let steps = json!([
        list("all", "Secret", json!({})),
        list("narrow", "Secret", narrow),
        list("outside", "Secret", json!({"namespace": elsewhere.namespace()})),
        list("unlisted", "Pod", json!({})),
        list("unwatched", "Service", json!({})),
        list("global", "Node", json!({})),
        list("unknown", "Nothing", json!({})),
    ]);
    let both = ["list", "watch"];
    let role = json!([
        rule("", "secrets", &both),
        rule("", "nodes", &both),
        rule("", "services", &["list"])
    ]);
    let script =
        Script::new(steps).describing("role", role).setting("limits", json!({"timeout": "4s"}));
    let hold = stage.proxy.hold(Match::list("secrets"));
    let host = stage.start(&script).await;
    assert_eq!(call(&host, "a", 1).await.reason("all"), "NotSynced");

    hold.lift().await;
    let call = call_where(&host, "a", |it| {
        it.results["all"]["ok"] == true && it.results["narrow"]["ok"] == true
    })
    .await;
    assert_eq!(call.results["all"]["names"], json!(["one", "two"]));
    assert_eq!(call.results["narrow"]["names"], json!(["two"]));
    assert!(call.results["narrow"]["value"][0]["type"].is_null());
    let reasons =
        ["outside", "unlisted", "unwatched", "global", "unknown"].map(|it| call.reason(it));
    assert_eq!(
        json!(reasons),
        json!(["NotGranted", "NotDeclared", "NotDeclared", "NotGranted", "KindNotServed"])
    );
    for resource in ["pods", "services", "nodes"] {
        assert_eq!(stage.proxy.count(Match::list(resource)), 0, "{resource}");
    }

    stage.create(secret("three")).await;
    call_where(&host, "a", |it| it.results["all"]["count"] == 3).await;
    host.put_settings(MAIN, stage.settings(&Script::new(json!([]))));
    eventually_eq("the watches of Secrets", 0, async || stage.proxy.open_watches("secrets")).await;
}

#[tokio::test]
async fn a_started_watch_and_a_request_have_only_the_rights_of_the_service_account() {
    let stage = Stage::new().await;
    stage.create(json!([source("a"), secret("one")])).await;
    let (maps, secrets) =
        (rule("", MAPS, &["list", "watch"]), rule("", "secrets", &["get", "list", "watch"]));
    let user = stage.user(json!([maps])).await;
    let path = format!("/api/v1/namespaces/{}/secrets/one", stage.namespace());
    let steps = json!([
        list("cached", "Secret", json!({})),
        attempt("live", "api.request", json!({"method": "GET", "path": path}), Value::Null),
    ]);
    let script = Script::new(steps)
        .describing("role", json!([secrets]))
        .setting("serviceAccount", json!(user.service_account()));
    let host = stage.start(&script).await;
    let refused = call(&host, "a", 1).await;
    assert_eq!(
        (refused.reason("cached"), &refused.results["live"]["value"]["status"]),
        (&json!("NotSynced"), &json!(403))
    );
    assert_eq!(stage.proxy.count(Match::list("secrets")), 0);

    user.set_rules(json!([maps, secrets])).await;
    stage.set("a", "again", 1).await;
    let allowed =
        call_where(&host, "a", |it| it.results["cached"]["names"] == json!(["one"])).await;
    assert_eq!(allowed.results["live"]["value"]["status"], 200);
}
