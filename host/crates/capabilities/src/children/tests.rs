use berth_model::child::{OWNER_LABEL, PLUGIN_LABEL};
use serde_json::{Value, json};

use crate::fixture::{Fixture, child, config_map};

fn is_marked(object: Option<Value>) -> bool {
    !object.expect("it still exists")["metadata"]["labels"][PLUGIN_LABEL].is_null()
}

/// Someone copies a child under another name, with all of its metadata but the UID.
fn copy(fixture: &Fixture, from: &str, name: &str) {
    let mut copy = fixture.stored(from).unwrap();
    (copy["metadata"]["name"], copy["metadata"]["uid"]) = (name.into(), Value::Null);
    fixture.server.put(copy);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_the_call_left_out_is_deleted_in_the_version_that_was_judged() {
    let fixture = Fixture::with_children(&["applied", "kept", "left"]).await;
    let (call, left) = (fixture.call().await, fixture.stored("left").unwrap());
    call.apply(child("applied"), "1").await.unwrap();
    call.children.keep(&child("kept"), &mut call.scope.begin("api.keep").unwrap()).unwrap();
    call.prune().await.unwrap();

    let [sent] = &fixture.transport.take()[..] else { panic!("there is one deletion") };
    let (uid, version) = (&left["metadata"]["uid"], &left["metadata"]["resourceVersion"]);
    assert_eq!((sent.verb, sent.name.as_str()), ("delete", "left"));
    assert_eq!(sent.body["preconditions"], json!({"uid": uid, "resourceVersion": version}));
    assert_eq!(fixture.plugin.account.usage().pruned, 1);
}

#[tokio::test(start_paused = true)]
async fn a_child_whose_apply_failed_is_not_pruned() {
    let fixture = Fixture::with_children(&["x"]).await;
    let call = fixture.call().await;
    fixture.transport.fail("apply", "x", 500, "");
    call.apply(child("x"), "2").await.unwrap_err();
    call.prune().await.unwrap();
    assert_eq!(fixture.writes(), ["apply x"]);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_changed_behind_the_cache_is_judged_again() {
    let fixture = Fixture::with_children(&["edited", "released", "replaced"]).await;
    let call = fixture.call().await;
    fixture.server.hold_events();
    fixture.edit("edited", |it| it["data"]["other"] = "theirs".into());
    fixture.edit("released", |it| it["metadata"]["labels"][OWNER_LABEL] = "another".into());
    fixture.restore("replaced");
    call.prune().await.unwrap();

    let exist = ["edited", "released", "replaced"].map(|name| fixture.stored(name).is_some());
    assert_eq!(exist, [false, true, true]);
    let outcomes = call.scope.take_steps().kept.into_iter().map(|step| step.outcome);
    assert_eq!(Vec::from_iter(outcomes), ["ok", "spared", "spared"]);
}

#[tokio::test(start_paused = true)]
async fn one_failed_deletion_fails_the_call_and_spares_no_other_child() {
    let fixture = Fixture::with_children(&["x", "y"]).await;
    fixture.transport.fail("delete", "x", 403, "");
    assert_eq!(fixture.call().await.prune().await, Err("Scripted".into()));
    assert_eq!(fixture.writes(), ["delete x", "delete y"]);
}

#[tokio::test(start_paused = true)]
async fn a_restored_child_is_pruned_only_while_the_server_has_its_owner() {
    for (owner_stays, writes) in [(true, &["delete x"][..]), (false, &[])] {
        let fixture = Fixture::with_children(&["x"]).await;
        fixture.restore("x");
        let call = fixture.call().await;
        if !owner_stays {
            fixture.server.remove(&fixture.owner);
        }
        call.prune().await.unwrap();
        assert_eq!(fixture.writes(), writes);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restored_child_that_is_not_pruned_is_taken_back() {
    let fixture = Fixture::with_children(&["x"]).await;
    fixture.restore("x");
    let call = fixture.call().await;
    call.children.take_back_all(&call.job).await.unwrap();
    let owners = &fixture.stored("x").unwrap()["metadata"]["ownerReferences"];
    assert_eq!(owners[0]["uid"], fixture.owner["metadata"]["uid"]);
    assert_eq!(fixture.writes(), ["patch x"]);
}

#[tokio::test(start_paused = true)]
async fn an_absent_owner_counts_as_deleted_only_on_the_word_of_a_child_that_berth_made() {
    let made = Fixture::with_children(&["x"]).await;
    assert!(made.call_for_deletion(None).await.1);

    let restored = Fixture::with_children(&["x"]).await;
    restored.restore("x");
    assert!(!restored.call_for_deletion(None).await.1);
    assert!(restored.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_children_of_an_owner_that_orphans_them_lose_their_marks_and_stay() {
    let fixture = Fixture::with_children(&["x"]).await;
    let mut last = fixture.owner["metadata"].clone();
    last["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
    last["finalizers"] = json!(["orphan"]);
    let (call, _) = fixture.call_for_deletion(Some(last)).await;
    call.prune().await.unwrap();
    assert_eq!(fixture.writes(), ["patch x"]);
    assert!(!is_marked(fixture.stored("x")));
}

#[tokio::test(start_paused = true)]
async fn whatever_the_neighbours_do_only_unwanted_children_are_deleted() {
    const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
    for seed in 0..40 {
        let (mut random, fixture) =
            (fastrand::Rng::with_seed(seed), Fixture::with_children(&NAMES).await);
        let (mut must_stay, mut must_go) = (Vec::new(), Vec::new());
        let (wanted, caches_lag_from) =
            (NAMES.map(|_| random.bool()), random.usize(..=NAMES.len()));
        for (at, name) in NAMES.into_iter().enumerate() {
            if at == caches_lag_from {
                berth_fake::settle().await;
                fixture.server.hold_events();
            }
            let mut is_a_child = true;
            match random.u8(..4) {
                0 => {
                    copy(&fixture, name, &format!("{name}-copy"));
                    must_stay.push(format!("{name}-copy"));
                }
                1 => {
                    fixture.server.remove(&config_map(name));
                    fixture.server.put(config_map(name));
                    is_a_child = false;
                }
                2 => drop(fixture.edit(name, |it| it["data"]["other"] = "theirs".into())),
                _ => {}
            }
            if is_a_child && !wanted[at] { &mut must_go } else { &mut must_stay }.push(name.into());
        }
        let call = fixture.call().await;
        for (name, _) in NAMES.into_iter().zip(wanted).filter(|(_, wanted)| *wanted) {
            call.apply(child(name), "2").await.ok();
        }
        call.prune().await.unwrap();
        assert!(must_stay.iter().all(|name| fixture.stored(name).is_some()), "seed {seed}");
        assert!(must_go.iter().all(|name| fixture.stored(name).is_none()), "seed {seed}");
    }
}
