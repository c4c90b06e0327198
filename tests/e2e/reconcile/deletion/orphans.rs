//! `kubectl delete --cascade=orphan`, with the garbage collector running.

use super::*;

async fn start(script: &Script) -> (Stage, Host) {
    let stage = Stage::on(Cluster::shared_with_controllers().await);
    stage.apply(source("a")).await;
    let host = stage.start(script).await;
    wait_for_children(&stage, &["a-kid", "a-loose"]).await;
    (stage, host)
}

async fn delete_without_dependants(stage: &Stage) {
    let path = stage.path(MAPS, "a").await + "?propagationPolicy=Orphan";
    stage.request(http::Method::DELETE, &path, None).await.ok().unwrap();
}

async fn assert_orphaned(stage: &Stage) {
    stage.wait_gone(MAPS, "a").await;
    wait_for_children(stage, &[]).await;
    for name in ["a-kid", "a-loose"] {
        let mut metadata = stage.get(MAPS, name).await["metadata"].take();
        metadata["managedFields"].take();
        assert!(!metadata.to_string().contains("berth.dev"), "{metadata}");
        assert!(metadata["ownerReferences"].is_null(), "{metadata}");
    }
    assert!(deletes(stage).is_empty());
}

#[tokio::test]
async fn the_children_stay_and_are_strangers_to_the_next_object_of_that_name() {
    let (stage, host) = start(&parent()).await;
    delete_without_dependants(&stage).await;
    assert_orphaned(&stage).await;
    assert_eq!(host.wait_for_log("child orphaned").await["key"], stage.key("a"));

    stage.apply(source("a")).await;
    host.wait_for_plugin(MAIN, |it| it["lastError"].to_string().contains("NotOwned")).await;
}

#[tokio::test]
async fn a_finalizer_that_prunes_after_the_collector_has_finished_deletes_nothing() {
    let script = parent().controller("finalizer", json!("plugin"));
    let (stage, host) = start(&script).await;
    host.put_settings(MAIN, stage.settings(&script.clone().setting("paused", json!(true))));
    host.wait_for_plugin(MAIN, |it| it["usage"]["reloads"] == 1).await;
    delete_without_dependants(&stage).await;
    stage.wait_for(MAPS, "a", |it| it["metadata"]["finalizers"] == json!(["berth.dev/main"])).await;
    host.put_settings(MAIN, stage.settings(&script));
    assert_orphaned(&stage).await;
}

#[tokio::test]
async fn the_missing_references_tell_of_it_if_the_host_was_down() {
    let (stage, mut host) = start(&parent()).await;
    host.terminate().await;
    delete_without_dependants(&stage).await;
    stage.wait_gone(MAPS, "a").await;
    host.restart().await;
    assert_orphaned(&stage).await;
}

#[tokio::test]
async fn a_call_that_still_sees_the_owner_does_not_put_the_reference_back() {
    let adopt = child("a-kid", json!({"ownerReference": true, "adopt": true}));
    let adopt = json!({"do": "api.apply", "args": adopt, "body": {}});
    let adopting = Script::new(json!([clean_up()[0], adopt, apply_child("a-loose", json!({}))]));
    let projecting = adopting.clone().watch("others", "projection", json!(["data"]));
    for script in [parent(), adopting, projecting] {
        let (stage, host) = start(&script).await;
        let frozen = stage.proxy.freeze_body(watch_of("sources"), 0);
        delete_without_dependants(&stage).await;
        // The loss of the reference alone does not wake a projection.
        stage.wait_gone(MAPS, "a").await;
        stage.set("a-kid", "touched", 1).await;
        host.wait_for_plugin(MAIN, |it| it["lastError"].to_string().contains("has been deleted"))
            .await;
        frozen.lift().await;
        assert_orphaned(&stage).await;
    }
}

#[tokio::test]
async fn children_in_a_cache_that_cannot_be_read_at_the_time_are_orphaned_later() {
    let stage = Stage::on(Cluster::shared_with_controllers().await);
    let secret =
        json!({"do": "api.apply", "args": child("far", json!({"kind": "Secret"})), "body": {}});
    let script =
        with_secrets(json!([clean_up()[0], secret])).watch(SECRETS, "optional", json!(true));
    stage.apply(source("a")).await;
    let host = stage.start(&script).await;
    stage.wait_exists(SECRETS, "far").await;
    let denied = stage.proxy.fail(Match::any().resource(SECRETS), 403);
    stage.proxy.end_watches(Match::watch(SECRETS)).await;
    host.wait_for_finding("Forbidden", "injected").await;

    delete_without_dependants(&stage).await;
    call_where(&host, "a", |call| call.request["gone"] == true).await;
    denied.lift().await;
    stage.wait_for(SECRETS, "far", |it| it["metadata"]["labels"].is_null()).await;
    assert!(deletes(&stage).is_empty());
}

#[tokio::test]
async fn the_children_of_an_unselected_owner_that_another_finalizer_holds_stay_too() {
    let stage = Stage::on(Cluster::shared_with_controllers().await);
    let script = Script::new(json!([clean_up()[0], apply_child("a-loose", json!({}))]));
    let mut owner = source("a");
    owner["metadata"]["finalizers"] = json!(["example.com/theirs"]);
    stage.apply(owner).await;
    let host = stage.start(&script).await;
    stage.wait_exists(MAPS, "a-loose").await;
    host.put_settings(
        MAIN,
        stage.settings(&script.watch("sources", "labelSelector", json!("typo"))),
    );
    host.wait_for_finding("NotSelected", &stage.key("a")).await;
    let unselected = Match::watch(MAPS).filter(|it| !it.query.contains_key("labelSelector"));
    eventually("a watch of the owner", async || !stage.proxy.open(unselected.clone()).is_empty())
        .await;

    delete_without_dependants(&stage).await;
    stage
        .wait_for(MAPS, "a", |it| it["metadata"]["finalizers"] == json!(["example.com/theirs"]))
        .await;
    let look_ups = Match::list(MAPS).filter(|it| it.uri.contains("metadata.name"));
    stage.proxy.wait_for_requests(look_ups, 2).await;
    stage.patch(MAPS, "a", json!({"metadata": {"finalizers": null}})).await;
    stage.wait_for(MAPS, "a-loose", |it| it["metadata"]["labels"].is_null()).await;
}

#[tokio::test]
async fn a_child_that_has_a_second_owner_does_not_save_the_others_from_an_ordinary_deletion() {
    let (stage, mut host) = start(&parent()).await;
    host.terminate().await;
    let second = stage.create(config_map("second", json!({}))).await;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "second", "uid": second["metadata"]["uid"]});
    let metadata = json!({"name": "a-kid", "ownerReferences": [owner]});
    stage.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).await;
    stage.delete(MAPS, "a").await;
    stage.wait_for(MAPS, "a-kid", |it| it["metadata"]["ownerReferences"] == json!([owner])).await;
    host.restart().await;
    wait_for_children(&stage, &[]).await;
    assert_eq!(deletes(&stage), ["a-loose"]);
}

#[tokio::test]
async fn a_reference_that_is_removed_from_the_child_of_a_living_owner_comes_back() {
    let (stage, _host) = start(&parent()).await;
    stage.patch(MAPS, "a-kid", json!({"metadata": {"ownerReferences": null}})).await;
    stage.wait_for(MAPS, "a-kid", |kid| kid["metadata"]["ownerReferences"][0]["name"] == "a").await;
    stage.delete(MAPS, "a").await;
    stage.wait_gone(MAPS, "a-kid").await;
    stage.wait_gone(MAPS, "a-loose").await;
}
