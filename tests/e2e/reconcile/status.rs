//! Conditions, beside those of another writer.

use berth_tests::*;

use super::script::*;

/// The conditions' types after the plugin has set `Ours`, while someone else set `Theirs`.
async fn conditions_after_a_race(watch: Value) -> Vec<Value> {
    let (stage, crd) = (Stage::new().await, Crd::unique("Thing"));
    stage.install_crds(crd.definition()).await;
    let kind = json!({"apiVersion": crd.api_version(), "kind": crd.kind});
    let ours = json!({"do": "api.set-status", "args": {"conditions": [{"type": "Ours", "status": "True"}]}});
    let script = Script::new(json!([latch(), ours, ours]))
        .declare("watches", with(kind.clone(), with(watch, json!({"name": "things"}))))
        .declare("writes", with(kind, json!({"subresource": "status", "verbs": ["patch"]})))
        .controller("primary", "things".into());
    let (resource, latch) = (format!("{}.{}", crd.plural, crd.group), stage.close_latch());
    stage.apply(crd.object("a", json!({}))).await;
    let host = stage.start(&script).await;
    latch.wait_for_hits(1).await;
    let theirs = json!({"conditions": [{"type": "Theirs", "status": "True"}]});
    stage.patch_status(&resource, "a", theirs).await;
    latch.lift().await;

    // Their write wakes it again, and that call has nothing to write.
    call(&host, "a", 2).await;
    assert_eq!(host.plugin(MAIN).await["usage"]["writes"], 1);
    let conditions = stage.get(&resource, "a").await["status"]["conditions"].take();
    conditions.as_array().unwrap().iter().map(|it| it["type"].clone()).collect()
}

#[tokio::test]
async fn a_condition_that_someone_has_just_set_is_not_lost() {
    assert_eq!(conditions_after_a_race(json!({})).await, ["Theirs", "Ours"]);
}

#[tokio::test]
async fn a_condition_that_a_watch_of_metadata_does_not_show_is_not_lost() {
    assert_eq!(conditions_after_a_race(json!({"metadataOnly": true})).await, ["Theirs", "Ours"]);
}

#[tokio::test]
async fn a_condition_that_a_projection_does_not_name_is_not_lost() {
    let watch = json!({"projection": ["spec.size"]});
    assert_eq!(conditions_after_a_race(watch).await, ["Theirs", "Ours"]);
}
