//! Conditions, beside those of another writer.

use berth_tests::*;

use super::script::*;

fn writing_status(crd: &Crd, watch: Value, steps: Value) -> Script {
    let kind = json!({"apiVersion": crd.api_version(), "kind": crd.kind});
    Script::new(steps)
        .declare("watches", with(kind.clone(), with(watch, json!({"name": "things"}))))
        .declare("writes", with(kind, json!({"subresource": "status", "verbs": ["patch"]})))
        .controller("primary", "things".into())
}

/// The conditions' types after the plugin has set `Ours`, while someone else set `Theirs`.
async fn conditions_after_a_race(watch: Value) -> Vec<Value> {
    let ours = json!({"conditions": [{"type": "Ours", "status": "True"}]});
    race(watch, [], ours).await
}

async fn race(watch: Value, first: impl IntoIterator<Item = Value>, ours: Value) -> Vec<Value> {
    let (stage, crd) = (Stage::new().await, Crd::unique("Thing"));
    stage.install_crds(crd.definition()).await;
    let ours = json!({"do": "api.set-status", "args": ours});
    let steps = first.into_iter().chain([latch(), ours.clone(), ours]).collect();
    let script = writing_status(&crd, watch, steps);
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
async fn a_condition_that_someone_has_just_set_is_not_lost_to_a_whole_list() {
    let done = answer_if("${object.status.conditions.1}", json!({"result": "done"}));
    let ours = json!({"fields": {"conditions": [{"type": "Ours", "status": "True"}]}});
    assert_eq!(race(json!({}), [done], ours).await, ["Ours", "Theirs"]);
}

#[tokio::test]
async fn a_list_that_a_call_removes_and_sets_again_comes_back() {
    let (stage, crd) = (Stage::new().await, Crd::unique("Thing"));
    stage.install_crds(crd.definition()).await;
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let set =
        |list: &Value| json!({"do": "api.set-status", "args": {"fields": {"conditions": list}}});
    stage.apply(crd.object("a", json!({}))).await;
    stage.patch_status(&crd.resource(), "a", json!({"conditions": ready})).await;
    let steps = json!([set(&Value::Null), set(&ready)]);
    let host = stage.start(&writing_status(&crd, json!({}), steps)).await;
    call(&host, "a", 1).await;
    assert_eq!(stage.get(&crd.resource(), "a").await["status"]["conditions"], ready);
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
