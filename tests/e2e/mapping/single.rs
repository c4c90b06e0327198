//! One instance for all of a plugin's calls.

use super::*;

/// The events that the instance which served `call` had heard before its first reconcile.
fn heard_first(host: &Host, call: &Call) -> Vec<String> {
    let its = calls_of(host, MAIN).into_iter().filter(|it| it.instance == call.instance);
    events(&Vec::from_iter(its.take_while(|it| it.request["key"].is_null())))
}

#[tokio::test]
async fn an_instance_lasts_until_it_traps_and_the_next_hears_of_all_objects_before_any_key() {
    let stage = Stage::new().await;
    stage.create(json!([pointing("x", "a"), pointing("y", "b")])).await;
    let first_try =
        json!([{"value": "${key.name}", "equals": "trap"}, {"value": "${failures}", "equals": 0}]);
    let once = json!({"do": "fail", "if": first_try, "args": "trapped"});
    let script = mapped(json!([poison_step()]), json!([once])).describing("single", json!(true));
    let host = stage.start(&script).await;
    let first = call(&host, "a", 1).await;
    stage.set("x", "more", 1).await;
    assert_eq!(call(&host, "a", 2).await.instance, first.instance);
    assert_eq!(heard_first(&host, &first), ["initial x", "initial y"]);

    stage.create(pointing("z", "trap")).await;
    let retried = call(&host, "trap", 1).await;
    assert_ne!(retried.instance, first.instance);
    assert_eq!(heard_first(&host, &retried), ["initial x", "initial y", "initial z"]);
    for key in ["a", "b"] {
        call_where(&host, key, |it| it.instance == retried.instance).await;
    }

    // Each attempt at this one costs the instance, and yet keys are served in between.
    stage.create(json!([config_map("bad", json!({"poison": "yes"})), pointing("last", "c")])).await;
    assert_ne!(call(&host, "c", 1).await.instance, retried.instance);
    host.wait_for_plugin(MAIN, |it| it["state"] == "active" && it["unmapped"] != json!([])).await;
}

#[tokio::test]
async fn without_a_mapper_every_key_is_called_again_and_the_one_that_traps_keeps_its_backoff() {
    let stage = Stage::new().await;
    stage.create(json!([source("a"), source("b")])).await;
    let script = Script::new(json!([poison_step()])).describing("single", json!(true));
    let host = stage.host_with(&script).arg("--leader-elect").start_ready().await;
    let first = call(&host, "a", 1).await;
    assert_eq!(call(&host, "b", 1).await.instance, first.instance);

    stage.set("b", "poison", "yes").await;
    call_where(&host, "a", |it| it.instance != first.instance).await;
    eventually("a retry to be put off", async || {
        let why = host.get(&format!("/v1/plugins/{MAIN}/why?key={}", stage.key("b"))).await.json();
        why["items"][0]["state"] == "delayed" && why["items"][0]["failures"].as_u64() > Some(3)
    })
    .await;
    stage.patch(MAPS, "b", json!({"data": {"poison": null}})).await;
    let mended = call(&host, "b", 2).await;
    call_where(&host, "a", |it| it.instance == mended.instance).await;
}
