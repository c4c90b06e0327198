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
    let (stage, host) = start(&parent()).await;
    let frozen = stage.proxy.freeze_body(watch_of("sources"), 0);
    delete_without_dependants(&stage).await;
    host.wait_for_plugin(MAIN, |it| it["lastError"].to_string().contains("has been deleted")).await;
    frozen.lift().await;
    assert_orphaned(&stage).await;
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
