//! A copy of a child is a stranger.

use super::*;

#[tokio::test]
async fn copies_under_another_name_namespace_or_owner_are_never_deleted_or_written() {
    let stage = Stage::new().await;
    let far = stage.new_namespace(json!({})).await;
    let script = parent().setting("namespaces", json!([stage.namespace(), far.namespace()]));
    stage.apply(source("a")).await;
    let mut host = stage.start(&script).await;
    let saved = save(&stage, MAPS, "a-loose").await;
    host.terminate().await;

    let boss = stage.create(config_map("boss", json!({}))).await;
    let boss = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "boss", "uid": boss["metadata"]["uid"], "controller": true}]);
    let copy = async |field: &str, value: Value, managed_fields| {
        let mut copy = saved.clone();
        copy.object["metadata"][field] = value;
        copy.restore(&stage, Restore { managed_fields, ..Restore::default() }).await;
    };
    stage.delete(MAPS, "a-loose").await;
    copy("ownerReferences", boss, false).await;
    copy("name", json!("early"), true).await;
    host.restart().await;
    copy("name", json!("late"), false).await;
    copy("namespace", json!(far.namespace()), true).await;
    let copies = async || {
        let mut copies = far.list(MAPS).await;
        for name in ["a-loose", "early", "late"] {
            copies.push(stage.get(MAPS, name).await);
        }
        copies
    };
    let before = copies().await;
    host.wait_for_plugin(MAIN, |it| it["lastError"].to_string().contains("NotOwned")).await;

    stage.set("a", "none", "yes").await;
    stage.wait_gone(MAPS, "a-kid").await;
    stage.delete(MAPS, "a").await;
    call_where(&host, "a", |call| call.request["gone"] == true).await;
    host.wait_for_no_findings().await;
    host.restart().await;
    host.wait_for_log("gate opened").await;
    consistently(seconds(1), "the copies", async || copies().await == before).await;
    assert_eq!(deletes(&stage), ["a-kid"]);
}

#[tokio::test]
async fn a_copy_that_the_plugin_itself_makes_is_a_stranger_too() {
    let stage = Stage::new().await;
    let kid = with(apply_child("kid", json!({})), json!({"as": "kid"}));
    let marks = json!({"labels": "${kid.value.metadata.labels}", "annotations": "${kid.value.metadata.annotations}"});
    let copy = json!({"do": "api.apply", "args": target("copy"), "body": {"metadata": marks}});
    stage.apply(source("a")).await;
    let host = stage.start(&Script::new(json!([kid, copy, prune()]))).await;
    wait_for_events(&host, "role!=source", 2).await;
    stage.set("a", "round", 2).await;
    call_where(&host, "a", |call| call.data()["round"] == "2").await;
    assert_nothing_is_deleted(&stage).await;
}

#[tokio::test]
async fn a_copy_of_a_child_whose_name_was_generated_is_kept_and_reported() {
    let stage = Stage::new().await;
    let body = json!({"metadata": {"generateName": "kid-"}});
    let create = json!({"do": "api.create", "args": child("", json!({})), "body": body});
    stage.apply(source("a")).await;
    let [gone, _] = clean_up();
    let first = with(create, json!({"if": {"value": "${causes}", "contains": "initial"}}));
    let host = stage.start(&Script::new(json!([gone, first]))).await;
    let name = eventually("the child", async || stage.children().await.pop()).await;
    let mut copy = save(&stage, MAPS, &name).await;
    copy.object["metadata"]["name"] = "kid-saved".into();
    copy.restore(&stage, Restore::default()).await;

    let finding = host.wait_for_finding("Unproven", "kid-saved").await;
    assert!(finding["remedy"].to_string().contains("berth.dev/owner-"), "{finding}");
    stage.delete(MAPS, "a").await;
    stage.wait_gone(MAPS, &name).await;
    stage
        .patch(MAPS, "kid-saved", json!({"metadata": {"labels": {"berth.dev/owner": null}}}))
        .await;
    host.wait_for_no_findings().await;
    assert_eq!(deletes(&stage), [name]);
}

#[tokio::test]
async fn the_first_releases_marks_count_only_where_the_plugins_manager_wrote_them() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let mut host = stage.start(&parent()).await;
    let mut saved = save(&stage, MAPS, "a-loose").await;
    host.terminate().await;
    let annotations = saved.object["metadata"]["annotations"].as_object_mut().unwrap();
    annotations.remove("berth.dev/child");
    stage.delete(MAPS, "a-loose").await;
    for (name, manager) in [("a-loose", "kubectl"), ("copy", "kubectl"), ("old", "berth/main")] {
        saved.object["metadata"]["name"] = name.into();
        let path = format!("{}?fieldManager={manager}", stage.collection(MAPS).await);
        stage.request(http::Method::POST, &path, Some(&saved.object)).await.ok().unwrap();
    }

    host.restart().await;
    stage.wait_gone(MAPS, "old").await;
    host.wait_for_finding("Unproven", "/copy").await;
    // The plugin names this one, so a backup from before the upgrade is taken back.
    stage
        .wait_for(MAPS, "a-loose", |it| {
            it["metadata"]["annotations"]["berth.dev/child"].is_string()
        })
        .await;
    stage.delete(MAPS, "a").await;
    wait_for_children(&stage, &["copy"]).await;
}

#[tokio::test]
async fn a_child_that_its_plugin_gives_another_controlling_owner_is_still_a_child() {
    let stage = Stage::new().await;
    let boss = stage.create(config_map("boss", json!({}))).await;
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "boss", "uid": boss["metadata"]["uid"], "controller": true}]);
    let body = json!({"metadata": {"ownerReferences": owners}, "data": "${object.data}"});
    let apply = json!({"do": "api.apply", "args": child("kid", json!({})), "body": body});
    stage.apply(with(source("a"), json!({"data": {"n": "1"}}))).await;
    let _host = stage.start(&Script::new(json!([clean_up()[0], apply]))).await;
    stage.wait_exists(MAPS, "kid").await;
    stage.set("a", "n", 2).await;
    stage.wait_for(MAPS, "kid", |kid| kid["data"]["n"] == "2").await;
    stage.delete(MAPS, "a").await;
    stage.wait_gone(MAPS, "kid").await;
}

#[tokio::test]
async fn a_controller_under_a_new_name_takes_over_the_children_that_have_an_owner_reference() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let host = stage.start(&parent()).await;
    stage.wait_exists(MAPS, "a-loose").await;
    host.put_settings(MAIN, stage.settings(&parent().controller("name", json!("new"))));
    let key = format!("new:{}", stage.key("a"));
    stage
        .wait_for(MAPS, "a-kid", |it| it["metadata"]["annotations"]["berth.dev/owner-key"] == key)
        .await;
    assert_nothing_is_deleted(&stage).await;
}
