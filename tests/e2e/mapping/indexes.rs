//! Indexes whose values a mapper gives.

use super::*;

/// Its handler answers with the names that the index has for the request's query.
fn looking_up(first: Value) -> Script {
    let handler = json!([
        {"do": "cache.by-index", "args": {"watch": "others", "index": "to", "value": "${query}"}},
        {"do": "answer", "args": {"status": 200, "body": "${last.names}"}},
    ]);
    mapped(first, json!([]))
        .describing("handler", json!(true))
        .config("handler", handler)
        .setting("handler", json!({"public": true}))
}

async fn look_up(host: &Host, value: &str) -> Value {
    http::get(&host.handler_url(&format!("/{MAIN}/?{value}")).await).await.json()
}

#[tokio::test]
async fn an_index_misses_nothing_while_its_mapper_is_behind_or_fails() {
    let stage = Stage::new().await;
    stage.create(json!([pointing("x", "a"), pointing("y", "b"), pointing("z", "b")])).await;
    let script = looking_up(json!([slow_step(), poison_step()]));
    let host = stage.host_with(&script).serve().start_ready().await;
    eventually_eq("the index", json!(["x"]), async || look_up(&host, "a").await).await;

    let latch = stage.close_latch();
    stage.create(config_map("slow", json!({"slow": "yes"}))).await;
    latch.wait_for_hits(1).await;
    stage.set("y", "to", "a").await;
    stage.delete(MAPS, "x").await;
    stage.create(config_map("bad", json!({"to": "a", "poison": "yes"}))).await;
    eventually_eq("the index", json!(["bad", "slow", "y"]), async || look_up(&host, "a").await)
        .await;

    latch.lift().await;
    eventually_eq("the index", json!(["bad", "y"]), async || look_up(&host, "a").await).await;
    eventually_eq("the index", json!(["bad", "z"]), async || look_up(&host, "b").await).await;
}

#[tokio::test]
async fn a_standby_keeps_its_indexes_writes_nothing_and_begins_anew_when_it_leads() {
    let stage = Stage::new().await;
    stage.create(json!([pointing("x", "a"), pointing("y", "b")])).await;
    let args = with(target("x"), json!({"namespace": stage.namespace()}));
    let script = looking_up(json!([attempt("write", "api.patch", args, json!({}))]))
        .describing("single", json!(true));
    let replica = stage.host_with(&script).serve().arg("--leader-elect");
    let leader = replica.start_ready().await;
    call(&leader, "b", 1).await;
    let standby = replica.start_ready().await;
    stage.create(pointing("z", "a")).await;
    eventually_eq("the index", json!(["x", "z"]), async || look_up(&standby, "a").await).await;
    let before = calls_of(&standby, MAIN);
    let batch = before.iter().find(|it| it.request["events"][0].is_object()).unwrap();
    assert_eq!(
        (&batch.request["leading"], batch.reason("write")),
        (&json!(false), &json!("BadRequest"))
    );
    assert!(calls(&standby, "a").is_empty());

    leader.terminate().await.success();
    let first = call(&standby, "a", 1).await;
    let mut after = calls_of(&standby, MAIN);
    after.retain(|call| call.instance == first.instance);
    assert_ne!(first.instance, batch.instance);
    assert_eq!(events(&after), ["initial x", "initial y", "initial z"]);
    call(&standby, "b", 1).await;
}
