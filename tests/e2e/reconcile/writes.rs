//! Applies that are skipped, and subresources.

use berth_tests::*;

use super::script::*;

#[tokio::test]
async fn an_equal_apply_is_skipped_until_someone_else_writes_the_object() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let meddle =
        with(patch("out", json!({"n": "meddled"})), json!({"if": "${object.data.meddle}"}));
    let host = stage.start(&Script::new(json!([apply("out", json!({"n": "1"})), meddle]))).await;
    call(&host, "a", 1).await;
    let request = &stage.proxy.requests(Match::writes().name("out"))[0];
    assert_eq!((&*request.query["fieldManager"], &*request.query["force"]), ("berth/main", "true"));

    for round in 2..=3 {
        stage.set("a", "round", round).await;
        call(&host, "a", round).await;
    }
    assert_eq!(stage.writes_to("out"), 1);
    assert_eq!(host.plugin(MAIN).await["usage"]["skippedWrites"], 2);

    // The write has subscribed, so a stranger's change is undone.
    stage.set("out", "n", "strange").await;
    call(&host, "a", 4).await;
    assert_eq!(
        (stage.writes_to("out"), &stage.get(MAPS, "out").await["data"]["n"]),
        (2, &json!("1"))
    );

    stage.set("a", "meddle", "yes").await;
    call(&host, "a", 5).await;
    stage.patch(MAPS, "a", json!({"data": {"meddle": null}})).await;
    last_call(&host, "a", 6).await;
    assert_eq!(
        (stage.writes_to("out"), &stage.get(MAPS, "out").await["data"]["n"]),
        (4, &json!("1"))
    );

    stage.delete(MAPS, "out").await;
    stage.wait_exists(MAPS, "out").await;
}

#[tokio::test]
async fn an_apply_after_a_patch_in_the_same_call_is_not_skipped() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let wanted = apply_child("out", json!({"n": "1"}));
    let host =
        stage.start(&Script::new(json!([wanted, patch("out", json!({"n": "2"})), wanted]))).await;
    call(&host, "a", 1).await;
    wait_for_events(&host, "role!=source", 3).await;
    // The cache goes on showing what the first apply wants.
    stage.proxy.freeze_body(watch_of("others"), 0);
    stage.set("a", "round", 2).await;
    call(&host, "a", 2).await;
    assert_eq!(
        (stage.writes_to("out"), &stage.get(MAPS, "out").await["data"]["n"]),
        (5, &json!("1"))
    );
}

#[tokio::test]
async fn a_resync_calls_every_key_and_never_skips_an_apply() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let steps = json!([apply("plain", json!({"n": "1"})), apply_child("kid", json!({"n": "1"}))]);
    let host = stage.start(&Script::new(steps).setting("resync", json!("1s"))).await;
    assert_eq!(call(&host, "a", 3).await.causes(), &json!(["resync"]));
    assert!(stage.writes_to("plain") >= 3 && stage.writes_to("kid") >= 3);
    assert_eq!(host.plugin(MAIN).await["usage"]["skippedWrites"], 0);
}

#[tokio::test]
async fn status_and_scale_are_written_through_their_subresources_without_waking_the_key() {
    let stage = Stage::new().await;
    stage.apply(repository_file("plugins/reloader/sample.yaml")).await;
    stage.apply(source("a")).await;
    let kind = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    let part = |name| with(with(target("greeter"), kind.clone()), json!({"subresource": name}));
    let write = |name| with(kind.clone(), json!({"subresource": name, "verbs": ["get", "patch"]}));
    let steps = json!([
        {"do": "api.patch", "args": part("scale"), "body": {"spec": {"replicas": 5}}},
        {"do": "api.get", "as": "scale", "args": part("scale")},
        {"do": "api.apply", "args": part("status"), "body": {"status": {"replicas": 2}}},
        {"do": "api.patch", "as": "whole", "args": part(""), "body": {}, "mayFail": true},
    ]);
    let script = Script::new(steps)
        .declare("watches", with(kind.clone(), json!({"name": "deployments"})))
        .declare("writes", write("scale"))
        .declare("writes", write("status"));
    let host = stage.start(&script).await;

    let results = last_call(&host, "a", 1).await.results;
    let scale = &results["scale"]["value"];
    assert_eq!((&scale["kind"], &scale["spec"]["replicas"]), (&json!("Scale"), &json!(5)));
    assert_eq!(results["whole"]["error"]["reason"], "NotDeclared");
    let deployment = stage.get("deployments.apps", "greeter").await;
    assert_eq!([&deployment["spec"]["replicas"], &deployment["status"]["replicas"]], [5, 2]);

    stage.patch("deployments.apps", "greeter", json!({"spec": {"replicas": 1}})).await;
    last_call(&host, "a", 2).await;
    assert_eq!(stage.get("deployments.apps", "greeter").await["spec"]["replicas"], 5);
}

#[tokio::test]
async fn a_delete_spares_a_newer_object_than_the_one_in_the_cache() {
    let stage = Stage::new().await;
    stage.apply(config_map("old", json!({}))).await;
    let delete =
        |name| json!({"do": "api.delete", "as": name, "args": target(name), "mayFail": true});
    let host = stage.start(&Script::new(json!([delete("old"), delete("absent")]))).await;
    stage.proxy.freeze_body(watch_of("others"), 0);
    stage.delete(MAPS, "old").await;
    stage.apply(json!([config_map("old", json!({"n": "new"})), source("a")])).await;

    let results = call(&host, "a", 1).await.results;
    assert_eq!(
        (&results["old"]["error"]["code"], &results["absent"]["ok"]),
        (&json!(409), &json!(true))
    );
    assert_eq!(stage.get(MAPS, "old").await["data"]["n"], "new");
}

#[tokio::test]
async fn an_apply_after_a_delete_in_the_same_call_makes_the_object_anew() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let modified = json!({"value": "${causes}", "contains": "modified"});
    let delete = json!({"do": "api.delete", "args": target("kid"), "if": modified});
    let wanted = with(apply_child("kid", json!({"n": "1"})), json!({"as": "kid"}));
    let host = stage.start(&Script::new(json!([delete, wanted]))).await;
    let first = call(&host, "a", 1).await.results;
    wait_for_events(&host, "role!=source", 1).await;

    stage.proxy.freeze_body(watch_of("others"), 0);
    stage.set("a", "round", 2).await;
    let second = call(&host, "a", 2).await.results;
    let uid = &stage.get(MAPS, "kid").await["metadata"]["uid"];
    assert_ne!(&first["kid"]["value"]["metadata"]["uid"], uid);
    assert_eq!(&second["kid"]["value"]["metadata"]["uid"], uid);
}

#[tokio::test]
async fn an_apply_with_an_owner_reference_succeeds_on_a_child_that_keeps_changing() {
    let stage = Stage::new().await;
    let args = with(target("kid"), json!({"child": true, "ownerReference": true}));
    let apply = json!({"do": "api.apply", "args": args, "body": {"data": "${object.data}"}});
    stage.apply(source("a")).await;
    let host = stage.start(&Script::new(json!([apply]))).await;
    wait_for_events(&host, "role!=source", 1).await;
    stage.proxy.delay(Match::writes().name("kid"), seconds(1));
    stage.set("a", "n", "new").await;
    eventually("the apply to get through", async || {
        stage.set("kid", "theirs", unique("value")).await["data"]["n"] == "new"
    })
    .await;
    assert_eq!(host.plugin(MAIN).await["reconciles"]["error"], 0);
}
