//! A restored child survives, and its owner takes it back.

use super::*;

const PASSWORD: &str = "a-password";

/// Has the password made, backs it up with its owner, and deletes both.
async fn lose_all(stage: &Stage, script: &Script) -> (Host, Saved, Saved) {
    stage.apply(source("a")).await;
    let host = stage.start(script).await;
    let password = save(stage, SECRETS, PASSWORD).await;
    let owner = save(stage, MAPS, "a").await;
    stage.delete(MAPS, "a").await;
    stage.wait_gone(SECRETS, PASSWORD).await;
    (host, owner, password)
}

async fn wait_until_taken_back(stage: &Stage, saved: &Saved) -> Value {
    let owner = stage.get(MAPS, "a").await;
    let uid = owner["metadata"]["uid"].as_str().unwrap();
    let names_it = |it: &Value| it["metadata"]["annotations"].to_string().contains(uid);
    let password = stage.wait_for(SECRETS, PASSWORD, names_it).await;
    assert_eq!(password["data"], saved.object["data"]);
    password
}

async fn restore_the_child_first(managed_fields: bool, reference: bool) {
    let (stage, how) = (Stage::new().await, Restore { managed_fields, ..Restore::default() });
    let (mut host, owner, password) = lose_all(&stage, &password_maker(reference)).await;
    password.restore(&stage, how).await;
    let restored = stage.get(SECRETS, PASSWORD).await;
    let finding = host.wait_for_finding("OwnerAbsent", &stage.key(PASSWORD)).await;
    assert!(finding["remedy"].to_string().contains("Restore the owners"), "{finding}");
    assert_eq!(host.metrics().await.sum("berth_plugin_kept_objects", &[]), Some(1.0));

    host.restart().await;
    host.wait_for_finding("OwnerAbsent", PASSWORD).await;
    assert!(calls(&host, "a").is_empty(), "the plugin is not told of a deletion");
    owner.restore(&stage, how).await;
    let taken = wait_until_taken_back(&stage, &password).await;
    assert_eq!(taken["metadata"]["uid"], restored["metadata"]["uid"]);
    assert_eq!(taken["metadata"]["ownerReferences"][0]["name"] == "a", reference);
    host.wait_for_no_findings().await;

    // It is a child like any other again, also for a host that did not see it being taken back.
    host.terminate().await;
    stage.delete(MAPS, "a").await;
    host.restart().await;
    stage.wait_gone(SECRETS, PASSWORD).await;
}

#[tokio::test]
async fn a_password_that_is_restored_before_its_owner_is_kept_reported_and_taken_back() {
    restore_the_child_first(false, true).await;
}

#[tokio::test]
async fn restored_managed_fields_do_not_pass_for_berths_own_write() {
    restore_the_child_first(true, false).await;
    restore_the_child_first(true, true).await;
}

#[tokio::test]
async fn a_deletion_that_is_handled_late_spares_the_child_that_was_restored_meanwhile() {
    let (stage, script) = (Stage::new().await, password_maker(true));
    stage.apply(source("a")).await;
    let host = stage.start(&script).await;
    let (password, owner) = (save(&stage, SECRETS, PASSWORD).await, save(&stage, MAPS, "a").await);

    // The cache still has the owner when the restored child wakes its key.
    let frozen = stage.proxy.freeze_body(watch_of("sources"), 0);
    let held = stage.proxy.freeze_body(Match::watch(SECRETS), 0);
    stage.delete(MAPS, "a").await;
    stage.delete(SECRETS, PASSWORD).await;
    password.restore(&stage, Restore { managed_fields: true, ..Restore::default() }).await;
    let restored = stage.get(SECRETS, PASSWORD).await;
    held.lift().await;
    host.wait_for_plugin(MAIN, |it| it["lastError"].to_string().contains("has been deleted")).await;
    frozen.lift().await;
    host.wait_for_finding("OwnerAbsent", PASSWORD).await;
    assert_eq!(stage.get(SECRETS, PASSWORD).await, restored);

    owner.restore(&stage, Restore::default()).await;
    wait_until_taken_back(&stage, &password).await;
    assert!(deletes(&stage).is_empty());
}

#[tokio::test]
async fn an_owner_that_is_restored_first_keeps_the_password_that_a_tool_writes_over_the_new_one() {
    let stage = Stage::new().await;
    let (host, owner, password) = lose_all(&stage, &password_maker(true)).await;
    owner.restore(&stage, Restore::default()).await;
    stage.wait_exists(SECRETS, PASSWORD).await;
    password.restore(&stage, Restore { overwrite: true, ..Restore::default() }).await;
    wait_until_taken_back(&stage, &password).await;
    host.wait_for_no_findings().await;
}

#[tokio::test]
async fn restored_children_that_a_call_applies_or_only_keeps_go_with_their_owner_again() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let mut host = stage.start(&parent()).await;
    stage.wait_exists(MAPS, "a-loose").await;
    host.terminate().await;
    let backup = Saved::all(&stage, &[MAPS]).await;
    for saved in &backup {
        stage.delete(MAPS, saved.object["metadata"]["name"].as_str().unwrap()).await;
        saved.restore(&stage, Restore { managed_fields: true, ..Restore::default() }).await;
    }

    let keep = json!({"do": "api.keep", "args": target("a-kid")});
    let steps = json!([clean_up()[0], keep, apply_child("a-loose", json!({"n": "1"})), prune()]);
    host.put_settings(MAIN, stage.settings(&Script::new(steps)));
    host.restart().await;
    stage.wait_for(MAPS, "a-kid", |kid| kid["metadata"]["ownerReferences"][0]["name"] == "a").await;
    assert_nothing_is_deleted(&stage).await;
    stage.delete(MAPS, "a").await;
    wait_for_children(&stage, &[]).await;
}

#[tokio::test]
async fn a_child_whose_managed_fields_prove_nothing_is_sealed_as_it_is_written() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let mut host = stage.start(&parent()).await;
    let saved = save(&stage, MAPS, "a-loose").await;
    host.terminate().await;
    stage.delete(MAPS, "a-loose").await;
    saved.restore(&stage, Restore { managed_fields: true, ..Restore::default() }).await;

    // The owner is the same, so the apply changes nothing, and leaves the old entry.
    host.restart().await;
    stage
        .wait_for(MAPS, "a-loose", |it| it["metadata"]["annotations"]["berth.dev/seal"].is_string())
        .await;
    host.terminate().await;
    stage.delete(MAPS, "a").await;
    host.restart().await;
    wait_for_children(&stage, &[]).await;
}
