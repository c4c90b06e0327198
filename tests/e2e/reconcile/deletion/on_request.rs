//! What a plugin asks for: to prune, to keep, to make once, and to replace.

use super::super::wait_for_result;
use super::*;

#[tokio::test]
async fn each_prune_leaves_a_log_line_a_count_and_an_event_on_an_owner_that_exists() {
    let stage = Stage::new().await;
    let owner = stage.apply(json!([source("b"), source("a")])).await;
    let host = stage.start(&parent().setting("logLevel", json!("error"))).await;
    wait_for_events(&host, "role!=source", 4).await;
    stage.set("a", "none", "yes").await;
    let event = stage.wait_for_event(&owner, "Pruned").await;
    assert!(["a-kid", "a-loose"].iter().all(|it| event["message"].to_string().contains(it)));

    stage.delete(MAPS, "b").await;
    host.wait_for_plugin(MAIN, |plugin| plugin["usage"]["pruned"] == 4).await;
    assert_eq!(host.metrics().await.sum("berth_plugin_pruned_total", &[]), Some(4.0));
    let lines = eventually("four lines", async || {
        Some(host.logs_saying("child pruned")).filter(|it| it.len() == 4)
    })
    .await;
    assert_eq!(lines[0]["key"], stage.key("a"));
    assert_eq!(lines[0]["child"], format!("ConfigMap {}", stage.key("a-kid")));
    assert_eq!(stage.list("events").await.len(), 1);

    let leaving = stage.apply(source("c")).await;
    stage.wait_exists(MAPS, "c-loose").await;
    stage.patch(MAPS, "c", json!({"metadata": {"labels": null}})).await;
    stage.wait_for_event(&leaving, "Pruned").await;
}

#[tokio::test]
async fn a_child_that_is_made_once_outlasts_edits_and_restarts_and_is_never_written_again() {
    let stage = Stage::new().await;
    let theirs = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b-password"}});
    stage.apply(json!([source("a"), theirs])).await;
    let mut host = stage.start(&password_maker(true)).await;
    let first = stage.wait_exists(SECRETS, "a-password").await;
    for round in ["2", "3"] {
        stage.set("a", "round", round).await;
        let made = call_where(&host, "a", |call| call.data()["round"] == round).await.results;
        assert_eq!(made["made"]["value"]["data"], first["data"]);
        host.restart().await;
    }
    wait_for_result(&host, MAIN, &stage.key("a"), "done").await;
    assert_eq!(stage.get(SECRETS, "a-password").await["data"], first["data"]);
    assert_eq!(stage.proxy.count(Match::writes().resource(SECRETS)), 1);

    stage.apply(source("b")).await;
    host.wait_for_plugin(MAIN, |it| it["lastError"].to_string().contains("NotOwned")).await;
    stage.set("a", "none", "yes").await;
    stage.wait_gone(SECRETS, "a-password").await;
}

#[tokio::test]
async fn a_child_that_is_kept_is_neither_written_nor_pruned_and_a_slip_is_refused() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let host = stage.start(&parent()).await;
    wait_for_events(&host, "role!=source", 2).await;
    let keep = |name, args| json!({"do": "api.keep", "as": name, "args": args, "mayFail": true});
    let steps = json!([
        keep("kept", target("a-kid")),
        keep("absent", target("nothing")),
        keep("kind", with(target("a-loose"), json!({"kind": "Secret"}))),
        keep("namespace", with(target("a-loose"), json!({"namespace": null}))),
        prune(),
    ]);
    let writes = stage.writes_to("a-kid");
    stage.apply(source_doing("a", steps)).await;
    wait_for_children(&stage, &["a-kid"]).await;
    let results = calls(&host, "a").pop().unwrap().results;
    let reasons = ["kept", "absent", "kind", "namespace"].map(|it| &results[it]["error"]["reason"]);
    assert_eq!(json!(reasons), json!([null, null, "NotDeclared", "BadRequest"]));
    assert_eq!(stage.writes_to("a-kid"), writes);
}

#[tokio::test]
async fn a_child_is_replaced_only_on_request_and_only_if_the_new_one_would_be_accepted() {
    let stage = Stage::new().await;
    let apply = |replace| {
        let args = child("kid", json!({"kind": "Secret", "replace": replace}));
        let body = json!({"type": "${object.data.type}", "stringData": {"k": "hunter2"}});
        let condition = if replace { "if" } else { "unless" };
        json!({"do": "api.apply", condition: "${object.data.replace}", "args": args, "body": body})
    };
    let owner = stage.apply(with(source("a"), json!({"data": {"type": "Opaque"}}))).await;
    let host = stage.start(&with_secrets(json!([apply(false), apply(true)]))).await;
    stage.wait_exists(SECRETS, "kid").await;
    let refusal = async |part: &str| {
        let plugin =
            host.wait_for_plugin(MAIN, |it| it["lastError"].to_string().contains(part)).await;
        assert!(!plugin.to_string().contains("hunter2") && deletes(&stage).is_empty());
    };
    stage.set("a", "type", "example.com/new").await;
    refusal("type: Invalid value (not shown): field is immutable").await;
    stage.patch(MAPS, "a", json!({"data": {"type": "kubernetes.io/tls", "replace": "yes"}})).await;
    refusal("tls.crt").await;

    stage.patch(SECRETS, "kid", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    stage.set("a", "type", "example.com/new").await;
    stage.wait_for_event(&owner, "Replaced").await;
    stage.patch(SECRETS, "kid", json!({"metadata": {"finalizers": null}})).await;
    stage.wait_for(SECRETS, "kid", |kid| kid["type"] == "example.com/new").await;

    stage.set("a", "type", "example.com/newer").await;
    stage.wait_for(SECRETS, "kid", |kid| kid["type"] == "example.com/newer").await;
    host.wait_for_plugin(MAIN, |plugin| plugin["usage"]["pruned"] == 2).await;
}
