//! The keys that a mapper gives, also when it is slow or fails.

use super::*;

#[tokio::test]
async fn a_slow_mapper_holds_up_nobody_else_and_then_hears_every_event_in_order() {
    let stage = Stage::new().await;
    stage.create(json!([source("a"), pointing("x", "first")])).await;
    let neighbour = stage.settings(&Script::new(json!([get("y")])));
    let script = mapped(json!([slow_step()]), json!([get("unread")]));
    let host = stage.host_with(&script).settings("neighbour", neighbour).start_ready().await;
    let first = call(&host, "first", 1).await;
    assert_eq!((first.causes(), &first.request["object"]), (&json!(["initial"]), &Value::Null));

    let latch = stage.close_latch();
    stage.create(config_map("slow", json!({"slow": "yes"}))).await;
    latch.wait_for_hits(1).await;
    stage.create(pointing("y", "second")).await;
    stage.set("y", "to", "third").await;
    stage.delete(MAPS, "y").await;
    stage.create(json!([pointing("y", "fourth"), config_map("unread", json!({}))])).await;
    eventually("the neighbour to see the last of y", async || {
        calls_of(&host, "neighbour")
            .pop()
            .is_some_and(|it| it.results["got"]["value"]["data"]["to"] == "fourth")
    })
    .await;
    assert!(calls(&host, "second").is_empty());

    latch.lift().await;
    for key in ["second", "third", "fourth"] {
        call(&host, key, 1).await;
    }
    // What a mapped controller reads does not wake it.
    last_call(&host, "first", 1).await;
    assert_eq!(
        events(&calls_of(&host, MAIN)),
        [
            "initial x",
            "added slow",
            "added y",
            "modified y",
            "deleted y",
            "added y",
            "added unread"
        ]
    );
    let why =
        berth(["why", MAIN, &stage.key("fourth"), "--url", &host.url("")]).run().await.success();
    assert!(why.contains(&format!("woken by: dependency (ConfigMap {})", stage.key("y"))), "{why}");
}

#[tokio::test]
async fn an_object_that_traps_the_mapper_is_set_aside_and_shown_while_the_others_go_on() {
    let stage = Stage::new().await;
    let keys = Vec::from_iter((0..12).map(|number| format!("k{number:02}")));
    stage.create_all(keys.iter().map(|key| pointing(key, key))).await;
    stage.patch(MAPS, "k05", json!({"data": {"poison": "yes"}})).await;
    let host = stage.start(&mapped(json!([poison_step()]), json!([]))).await;
    for key in keys.iter().filter(|key| *key != "k05") {
        call(&host, key, 1).await;
    }

    let object = format!("ConfigMap {}", stage.key("k05"));
    let plugin = host.wait_for_plugin(MAIN, |it| it["unmapped"][0]["object"] == *object).await;
    assert_eq!(
        (&plugin["state"], plugin["unmapped"].as_array().unwrap().len()),
        (&json!("active"), 1)
    );
    for command in
        [&["status"][..], &["why", MAIN, &stage.key("k04")], &["why", MAIN, &stage.key("k05")]]
    {
        let output = berth(command).args(["--url", &host.url("")]).run().await;
        let said = output.stdout + &output.stderr;
        assert!(said.contains(&object) && said.contains("poisoned"), "{said}");
    }

    // Its state before the change still traps.
    stage.patch(MAPS, "k05", json!({"data": {"poison": null}})).await;
    call(&host, "k05", 1).await;
    host.wait_for_no_findings().await;

    let bad = |number| config_map(&format!("bad{number}"), json!({"poison": "yes"}));
    stage.create_all((0..20).map(bad)).await;
    stage.create(pointing("good", "after")).await;
    call(&host, "after", 1).await;
}

#[tokio::test]
async fn a_mapper_wakes_a_primary_key_only_if_that_has_an_object() {
    let stage = Stage::new().await;
    stage.create(source("a")).await;
    let controllers = json!([{"name": "main", "primary": "sources", "owns": ["others"]}]);
    let host =
        stage.start(&mapped(json!([]), json!([])).describing("controllers", controllers)).await;
    call(&host, "a", 1).await;
    stage.create(json!([pointing("x", "absent"), pointing("y", "a")])).await;
    assert_eq!(last_call(&host, "a", 2).await.causes(), &json!(["dependency"]));
    assert!(calls(&host, "absent").is_empty());
}
