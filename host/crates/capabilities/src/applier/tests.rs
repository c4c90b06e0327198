use std::time::Duration;

use berth_engine::{Causes, Mode};
use berth_model::call::{Refusal, Reply};
use berth_model::child;
use berth_model::protocol::Target;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::fixture::{Fixture, Sent, child, config_map};
use crate::writer::NO_VERSION;
use crate::{Capabilities, decode};

fn preconditions(object: &Value) -> [Option<&str>; 2] {
    ["uid", "resourceVersion"].map(|field| object["metadata"][field].as_str())
}

#[tokio::test(start_paused = true)]
async fn a_new_child_is_marked_and_may_only_be_created() {
    let fixture = Fixture::start("").await;
    assert_eq!(fixture.call().await.apply(child("x"), "1").await, Ok("ok"));

    let [Sent { verb: "apply", body, .. }] = &fixture.transport.take()[..] else {
        panic!("one apply is enough")
    };
    assert_eq!(preconditions(body), [None, Some(NO_VERSION)]);
    assert_eq!(body["metadata"]["labels"][child::PLUGIN_LABEL], "p");
    assert_eq!(body["metadata"]["ownerReferences"][0]["uid"], fixture.owner["metadata"]["uid"]);
}

#[tokio::test(start_paused = true)]
async fn a_change_is_applied_to_the_cached_version_and_no_other() {
    let fixture = Fixture::with_children(&["x"]).await;
    let cached = fixture.stored("x").unwrap();
    assert_eq!(fixture.call().await.apply(child("x"), "2").await, Ok("ok"));
    assert_eq!(preconditions(&fixture.transport.take()[0].body), preconditions(&cached));
}

#[tokio::test(start_paused = true)]
async fn an_apply_that_still_stands_is_skipped() {
    let fixture = Fixture::with_children(&["x"]).await;
    fixture.edit("x", |it| it["data"]["other"] = "theirs".into());
    assert_eq!(fixture.call().await.apply(child("x"), "1").await, Ok("skipped"));
    assert!(fixture.transport.take().is_empty());
    assert_eq!(fixture.plugin.account.usage().skipped_writes, 1);
}

#[tokio::test(start_paused = true)]
async fn an_apply_is_sent_whenever_it_is_in_doubt() {
    let fixture = Fixture::with_children(&["x"]).await;
    let resync = fixture.call_with(|job| job.ticket.causes = Causes::RESYNC).await;
    assert_eq!(resync.apply(child("x"), "1").await, Ok("ok"));
    drop(resync);

    let behind = fixture.call_with(|job| job.ticket.cache_behind = true).await;
    assert_eq!(behind.apply(child("x"), "1").await, Ok("ok"));
    drop(behind);

    fixture.edit("x", |it| it["data"]["key"] = "drifted".into());
    assert_eq!(fixture.call().await.apply(child("x"), "1").await, Ok("ok"));
    assert_eq!(fixture.writes(), ["apply x"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_lacks_this_calls_write_does_not_excuse_the_next() {
    let fixture = Fixture::with_children(&["x"]).await;
    let call = fixture.call().await;
    fixture.server.hold_events();
    call.apply(child("x"), "2").await.unwrap();
    assert_eq!(call.apply(child("x"), "1").await, Ok("ok"));
    assert_eq!(fixture.stored("x").unwrap()["data"]["key"], "1");
}

#[tokio::test(start_paused = true)]
async fn a_call_reads_its_write_before_the_cache_has_it() {
    let fixture = Fixture::start("").await;
    let call = fixture.call().await;
    fixture.server.hold_events();
    call.apply(child("x"), "1").await.unwrap();

    let query = decode("query", r#"{"watch": "maps", "namespace": "n", "name": "x"}"#).unwrap();
    let read = call.cache.get(query, &mut call.scope.begin("cache.get").unwrap()).await;
    let Ok(Reply::Json(read)) = read else { panic!("it is not found") };
    assert_eq!(decode::<Value>("object", &read).unwrap()["data"], json!({"key": "1"}));
}

#[tokio::test(start_paused = true)]
async fn a_stranger_is_written_only_to_adopt_it() {
    let fixture = Fixture::start("").await;
    fixture.server.put(config_map("x"));
    let call = fixture.call().await;
    assert_eq!(call.apply(child("x"), "1").await, Err("NotOwned".into()));
    assert!(fixture.writes().is_empty());
    assert_eq!(call.apply(Target { adopt: true, ..child("x") }, "1").await, Ok("ok"));
    assert_eq!(fixture.writes(), ["apply x"]);
}

#[tokio::test(start_paused = true)]
async fn a_stranger_that_the_cache_does_not_show_yet_is_left_as_it_is() {
    let fixture = Fixture::with_children(&["replaced"]).await;
    let call = fixture.call().await;
    fixture.server.hold_events();
    fixture.server.remove(&config_map("replaced"));
    for name in ["new", "replaced"] {
        let stranger = fixture.server.put(config_map(name));
        assert_eq!(call.apply(child(name), "2").await, Err("NotOwned".into()));
        assert_eq!(fixture.stored(name), Some(stranger));
    }
}

#[tokio::test(start_paused = true)]
async fn a_restored_child_gets_no_reference_to_an_owner_that_has_just_gone() {
    let fixture = Fixture::with_children(&["x"]).await;
    fixture.restore("x");
    let call = fixture.call().await;
    fixture.server.hold_events();
    fixture.server.remove(&fixture.owner);
    assert_eq!(call.apply(child("x"), "1").await, Err("Conflict".into()));
    assert!(fixture.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_child_is_replaced_only_if_the_new_one_would_be_admitted() {
    let fixture = Fixture::with_children(&["x"]).await;
    let (call, target) = (fixture.call().await, Target { replace: true, ..child("x") });
    fixture.transport.fail("apply", "x", 422, "field is immutable");
    fixture.transport.fail("create", "x", 403, "a webhook refuses it");
    assert_eq!(call.apply(target.clone(), "2").await, Err("Scripted".into()));
    assert_eq!(fixture.writes(), ["apply x", "create x"]);

    fixture.transport.fail("apply", "x", 422, "field is immutable");
    assert_eq!(call.apply(target, "2").await, Ok("replaced"));
    let sent = fixture.transport.take().into_iter().filter(|sent| sent.verb != "list");
    let expected = [("apply", false), ("create", true), ("delete", false), ("apply", false)];
    assert_eq!(Vec::from_iter(sent.map(|sent| (sent.verb, sent.dry_run))), expected);
}

#[tokio::test(start_paused = true)]
async fn a_write_outside_the_descriptor_or_the_namespaces_is_never_sent() {
    let fixture = Fixture::start("namespaces: [\"n\"]").await;
    let call = fixture.call().await;
    let secret = Target { kind: "Secret".into(), ..child("x") };
    assert_eq!(call.apply(secret, "1").await, Err("NotDeclared".into()));
    let elsewhere = Target { namespace: Some("m".into()), ..child("x") };
    assert_eq!(call.apply(elsewhere, "1").await, Err("NotGranted".into()));
    assert!(fixture.transport.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_stores_nothing() {
    let fixture = Fixture::start("dryRun: true").await;
    assert_eq!(fixture.call().await.apply(child("x"), "1").await, Ok("ok"));
    assert_eq!(fixture.stored("x"), None);
    let usage = fixture.plugin.account.usage();
    assert_eq!((usage.writes, usage.dry_run_changes), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn writes_wait_for_their_rate_and_that_time_is_excused() {
    let fixture = Fixture::start("limits: {writesPerSecond: 1}").await;
    let (call, started) = (fixture.call().await, Instant::now());
    for name in ["x", "y", "z"] {
        call.apply(child(name), "1").await.unwrap();
    }
    assert_eq!([started.elapsed(), call.writer.throttled()].map(|it| it.as_secs()), [2, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_closing_gate_ends_the_wait_for_the_rate() {
    let fixture = Fixture::start("limits: {writesPerSecond: 0.01}").await;
    let call = fixture.call().await;
    call.apply(child("x"), "1").await.unwrap();
    let pause = async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        fixture.plugin.set.gate.set_mode(Mode::Paused);
    };
    // The real transport, which looks at the gate before a request leaves.
    let real = Capabilities::new(call.scope.clone(), None);
    let mut note = real.scope.begin("api.apply").unwrap();
    fixture.server.take_requests();
    let (applied, ()) = tokio::join!(real.applier.apply(child("y"), "{}", &mut note), pause);
    assert!(matches!(applied, Err(Refusal::Abort(_))));
    assert_eq!(real.writer.throttled().as_secs(), 3);
    assert!(fixture.server.take_requests().iter().all(|request| request.method == "GET"));
}
