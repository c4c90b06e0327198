//! An object that a moved selector or scope leaves behind is not gone.

use super::*;

const CHILDREN: [&str; 4] = ["a-kid", "a-loose", "b-kid", "b-loose"];

fn finalizing() -> Script {
    parent().controller("finalizer", json!("plugin"))
}

fn mistyped(script: Script) -> Script {
    script.watch("sources", "labelSelector", json!("role=soucre"))
}

async fn start(stage: &Stage, script: &Script) -> Host {
    stage.apply(json!([source("a"), source("b")])).await;
    let host = stage.start(script).await;
    wait_for_children(stage, &CHILDREN).await;
    host
}

async fn assert_all_is_kept(stage: &Stage, host: &Host, before: &[Value]) {
    let both = format!("{}, ConfigMap {}", stage.key("a"), stage.key("b"));
    let finding = host.wait_for_finding("NotSelected", &both).await;
    assert!(finding["remedy"].to_string().contains("mend the selector"), "{finding}");
    assert!(calls_of(host, MAIN).iter().all(|call| call.request["gone"] == false));
    assert_eq!(stage.list(MAPS).await, before);
}

async fn move_the_selector(script: Script) {
    let stage = Stage::new().await;
    let mut host = start(&stage, &script).await;
    let before = stage.list(MAPS).await;
    host.put_settings(MAIN, stage.settings(&mistyped(script.clone())));
    assert_all_is_kept(&stage, &host, &before).await;
    host.restart().await;
    assert_all_is_kept(&stage, &host, &before).await;

    // One that is deleted meanwhile does not hang, and takes its children with it.
    stage.delete(MAPS, "a").await;
    stage.wait_gone(MAPS, "a").await;
    wait_for_children(&stage, &CHILDREN[2..]).await;

    host.put_settings(MAIN, stage.settings(&script));
    call(&host, "b", 1).await;
    host.wait_for_no_findings().await;
    stage.proxy.wait_for_watches(MAPS, 2).await;
    assert_eq!(deletes(&stage), CHILDREN[..2]);
}

#[tokio::test]
async fn a_typo_in_the_selector_deletes_nothing_and_is_reported() {
    move_the_selector(parent()).await;
}

#[tokio::test]
async fn a_typo_in_the_selector_finalizes_nothing_until_an_object_is_deleted() {
    move_the_selector(finalizing()).await;
}

#[tokio::test]
async fn a_selector_that_is_new_with_a_restart_keeps_the_finalizers_of_objects_with_no_children() {
    let stage = Stage::new().await;
    let script = Script::new(json!([])).controller("finalizer", json!("plugin"));
    stage.apply(json!([source("a"), source("b")])).await;
    let mut host = stage.start(&script).await;
    eventually_eq("the calls", 2, async || calls_of(&host, MAIN).len()).await;
    host.terminate().await;
    let before = stage.list(MAPS).await;
    let script =
        script.watch("sources", "fieldSelector", json!("metadata.name!=a,metadata.name!=b"));
    host.put_settings(MAIN, stage.settings(&script));
    host.restart().await;
    assert_all_is_kept(&stage, &host, &before).await;
}

#[tokio::test]
async fn an_object_that_itself_leaves_loses_its_children_also_under_a_selector_that_was_widened() {
    for script in [parent(), finalizing()] {
        let stage = Stage::new().await;
        let mut host = start(&stage, &script).await;
        let wider = script.watch("sources", "labelSelector", json!("role in (source,spring)"));
        host.put_settings(MAIN, stage.settings(&wider));
        for name in CHILDREN {
            stage.wait_for(MAPS, name, |it| it.to_string().contains("spring")).await;
        }
        let unselect = json!({"metadata": {"labels": {"role": null}}});
        stage.patch(MAPS, "a", unselect.clone()).await;
        wait_for_children(&stage, &CHILDREN[2..]).await;

        host.terminate().await;
        stage.patch(MAPS, "b", unselect).await;
        host.restart().await;
        wait_for_children(&stage, &[]).await;
        let is_released = |it: &Value| !it["metadata"].to_string().contains("berth.dev/");
        stage.wait_for(MAPS, "b", is_released).await;
    }
}

#[tokio::test]
async fn a_copy_of_an_owner_outside_the_selector_is_not_finalized_for_having_left() {
    let stage = Stage::new().await;
    let mut host = start(&stage, &finalizing()).await;
    let mut copy = save(&stage, MAPS, "a").await;
    (copy.object["metadata"]["name"], copy.object["metadata"]["labels"]) = (json!("c"), json!({}));
    copy.restore(&stage, Restore::default()).await;
    host.restart().await;
    host.wait_for_finding("NotSelected", &stage.key("c")).await;
    assert!(calls(&host, "c").is_empty());
}

#[tokio::test]
async fn objects_in_a_namespace_that_is_taken_away_are_reported_and_do_not_hang_unnoticed() {
    let stage = Stage::new().await;
    let far = stage.new_namespace(json!({})).await;
    let both = finalizing().setting("namespaces", json!([stage.namespace(), far.namespace()]));
    far.apply(source("a")).await;
    let host = stage.start(&both).await;
    far.wait_exists(MAPS, "a-loose").await;

    host.put_settings(MAIN, stage.settings(&finalizing()));
    let key = format!("{}/a", far.namespace());
    host.wait_for_finding("OutOfScope", &key).await;
    far.delete(MAPS, "a").await;
    assert_eq!(host.wait_for_finding("DeletionBlocked", &key).await["severity"], "error");
    assert!(deletes(&stage).is_empty());

    host.put_settings(MAIN, stage.settings(&both));
    far.wait_gone(MAPS, "a").await;
    host.wait_for_no_findings().await;
}

#[tokio::test]
async fn children_stay_when_the_controller_turns_to_another_kind_or_another_name() {
    let by_name = parent().watch("sources", "fieldSelector", json!("metadata.name=c"));
    let by_kind = parent().watch("sources", "kind", json!("Secret"));
    for (script, reason) in [(by_name, "OutOfScope"), (by_kind, "Unproven")] {
        let stage = Stage::new().await;
        let mut host = start(&stage, &parent()).await;
        host.terminate().await;
        host.put_settings(MAIN, stage.settings(&script));
        host.restart().await;
        host.wait_for_finding(reason, "b-loose").await;
        assert_nothing_is_deleted(&stage).await;
    }
}

#[tokio::test]
async fn a_selector_that_is_rolled_back_spares_children_that_are_only_kept() {
    let stage = Stage::new().await;
    let create =
        json!({"do": "api.create", "args": child("kid", json!({})), "body": {}, "mayFail": true});
    let script = Script::new(json!([clean_up()[0], create]));
    stage.apply(source("a")).await;
    let host = stage.start(&script).await;
    stage.wait_exists(MAPS, "kid").await;
    let wider = script.clone().watch("sources", "labelSelector", json!("role in (source,spring)"));
    host.put_settings(MAIN, stage.settings(&wider));
    stage.wait_for(MAPS, "kid", |it| it.to_string().contains("spring")).await;
    stage.patch(MAPS, "a", json!({"metadata": {"labels": {"role": "spring"}}})).await;

    host.put_settings(MAIN, stage.settings(&script));
    host.wait_for_finding("NotSelected", &stage.key("a")).await;
    assert!(deletes(&stage).is_empty());
    // Without children or a finalizer, nothing is left to report.
    stage.delete(MAPS, "kid").await;
    host.wait_for_no_findings().await;
}
