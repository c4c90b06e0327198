use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_kube::informer::{Change, Object, Origin};
use berth_model::key::Key;
use serde_json::json;
use tokio::time::Instant;

use super::backlog::{Backlog, Event, Occasion};
use super::index::Indexes;

/// A store, its backlog, and a mapper that keeps what it is told and fails on the colour `bad`.
struct World {
    store: BTreeMap<String, Arc<Object>>,
    backlog: Backlog,
    told: BTreeMap<String, Box<str>>,
    version: u64,
    now: Instant,
}

fn colour(object: &Object) -> &str {
    object.labels.get("colour").unwrap()
}

impl World {
    fn new() -> Self {
        let (store, told) = Default::default();
        Self { store, backlog: Backlog::new(0..1), told, version: 0, now: Instant::now() }
    }

    /// Without a colour, it deletes.
    fn write(&mut self, name: &str, colour: Option<&str>) -> bool {
        self.version += 1;
        let version = self.version.to_string();
        let new = colour.map(|colour| {
            Object::example(
                json!({"name": name, "resourceVersion": version, "labels": {"colour": colour}}),
            )
        });
        let old = self.store.remove(name);
        self.store.extend(new.clone().map(|new| (name.into(), new)));
        (old.is_some() || new.is_some())
            && self.backlog.observe(0, &Change { old, new, origin: Origin::Watch }, self.now)
    }

    fn listed(&self) -> Vec<(usize, Arc<Object>)> {
        self.store.values().map(|object| (0, object.clone())).collect()
    }

    fn restart(&mut self) {
        self.told.clear();
        self.backlog.follow();
        self.backlog.replay(self.listed());
    }

    /// With `traps`, a bad object fails the whole call, and the mapper forgets all.
    fn call(&mut self, most: usize, traps: bool) -> Vec<Event> {
        let (batch, _) = self.backlog.batch(most);
        let is_bad =
            |event: &Event| event.old.iter().chain(&event.new).any(|it| colour(it) == "bad");
        if traps && batch.iter().any(is_bad) {
            self.backlog.blame(&batch, "trapped".into(), self.now);
            self.restart();
            return batch;
        }
        let mut answers = Vec::new();
        for event in &batch {
            let name = event.object().key.to_string();
            match &event.new {
                _ if is_bad(event) => {}
                Some(new) => drop(self.told.insert(name, new.resource_version.clone())),
                None => drop(self.told.remove(&name)),
            }
            let values = vec![(0, colour(event.object()).to_owned())];
            answers.push(if is_bad(event) { Err("bad".into()) } else { Ok(values) });
        }
        self.backlog.answer(answers, self.now);
        batch
    }

    fn drain(&mut self, traps: bool) -> Vec<Event> {
        let mut events = Vec::new();
        while !self.backlog.is_empty() {
            events.extend(self.call(8, traps));
        }
        events
    }

    fn wait(&mut self, seconds: u64) -> bool {
        self.now += Duration::from_secs(seconds);
        self.backlog.retry(self.now)
    }

    fn candidates(&self, colour: &str) -> Option<Vec<String>> {
        Some(self.backlog.candidates((0, 0), "", colour)?.iter().map(ToString::to_string).collect())
    }

    fn having(&self, wanted: &str) -> Vec<String> {
        self.store
            .iter()
            .filter(|(_, it)| colour(it) == wanted)
            .map(|(name, _)| name.clone())
            .collect()
    }
}

fn story(events: &[Event]) -> Vec<String> {
    let side = |side: &Option<Arc<Object>>| side.as_deref().map_or("-", colour).to_owned();
    let line = |it: &Event| {
        format!("{:?} {} {}>{}", it.occasion, it.object().key, side(&it.old), side(&it.new))
    };
    events.iter().map(line).collect()
}

#[test]
fn a_new_instance_hears_of_each_object_as_it_was_and_then_of_every_change() {
    let mut world = World::new();
    world.write("a", Some("red"));
    world.write("b", Some("red"));
    world.restart();
    world.drain(false);
    world.write("a", Some("blue"));
    world.write("a", Some("red"));
    world.write("b", None);
    world.write("c", Some("red"));
    world.restart();
    let (first, synced) = world.backlog.batch(1);
    assert_eq!(
        (first[0].occasion, synced, world.backlog.batch(2).1),
        (Occasion::Initial, false, true)
    );
    let expected = [
        "Initial a ->red",
        "Initial b ->red",
        "Change a red>blue",
        "Change a blue>red",
        "Change b red>-",
        "Change c ->red",
    ];
    assert_eq!(story(&world.drain(false)), expected);
}

#[test]
fn too_many_changes_give_way_to_a_list_and_the_deletions() {
    let mut world = World::new();
    world.restart();
    world.write("gone", Some("red"));
    world.write("gone", None);
    assert!((0..100_000).any(|_| world.write("busy", Some("red"))));
    assert_eq!((world.backlog.is_following(), world.candidates("red")), (false, None));
    world.restart();
    let expected = ["Initial busy ->red", "Initial gone ->red", "Change gone red>-"];
    assert_eq!(story(&world.drain(false)), expected);
}

#[test]
fn a_new_leader_is_told_only_of_recent_deletions() {
    let mut world = World::new();
    for name in ["old", "recent"] {
        world.write(name, Some("red"));
        world.write(name, None);
        world.wait(200);
    }
    world.backlog.drop_old_deletions(world.now);
    world.restart();
    assert_eq!(story(&world.drain(false)), ["Initial recent ->red", "Change recent red>-"]);
}

#[test]
fn an_object_that_does_not_fit_in_an_index_may_have_any_value() {
    let (mut indexes, [a, b]) = (Indexes::default(), ["a", "b"].map(|name| Key::new("", name)));
    for key in [&a, &b] {
        indexes.file(key, 1, &[(0, "red".into())], 1);
    }
    assert_eq!((indexes.size(), indexes.candidates(0, "", "blue")), (1, vec![b.clone()]));
    indexes.file(&b, 2, &[], 1);
    assert_eq!(indexes.candidates(0, "", "red"), [a]);
}

#[test]
fn an_object_that_traps_is_set_aside_until_it_is_mended() {
    let mut world = World::new();
    for (name, colour) in [("a", "red"), ("b", "bad"), ("c", "red")] {
        world.write(name, Some(colour));
    }
    world.restart();
    world.drain(true);
    assert_eq!(Vec::from_iter(world.told.keys()), ["a", "c"]);
    let failing =
        Vec::from_iter(world.backlog.failing().map(|(_, key, error)| (key.as_str(), error)));
    assert_eq!(failing, [("b", "trapped")]);
    world.write("b", Some("blue"));
    assert_eq!(world.candidates("blue").unwrap(), ["b"]);
    world.wait(1);
    assert_eq!(world.backlog.failing().count(), 1, "it is shown while it is tried again");
    assert_eq!(story(&world.drain(true)), ["Change b ->blue"]);
    assert_eq!((world.backlog.next_retry(), world.backlog.failing().count()), (None, 0));
}

#[test]
fn whatever_fails_the_mapper_ends_up_with_the_store_and_no_index_misses_an_object() {
    let colours = [Some("red"), Some("blue"), Some("red"), Some("blue"), Some("bad"), None];
    for seed in 0..300 {
        let (mut random, mut world) = (fastrand::Rng::with_seed(seed), World::new());
        world.restart();
        for _ in 0..200 {
            match random.u8(..40) {
                0 => world.restart(),
                1 => world.backlog.stop_following(),
                2 if world.backlog.is_following() => world.backlog.resync(world.listed()),
                3..6 => drop(world.wait(random.u64(..4))),
                6..20 if world.backlog.is_following() => {
                    drop(world.call(random.usize(1..6), random.bool()))
                }
                _ => drop(world.write(&random.u8(..6).to_string(), colours[random.usize(..6)])),
            }
            for colour in ["red", "blue", "bad"] {
                let is_complete =
                    |found: Vec<_>| world.having(colour).iter().all(|it| found.contains(it));
                assert!(world.candidates(colour).is_none_or(is_complete), "seed {seed}");
            }
        }
        if !world.backlog.is_following() {
            world.restart();
        }
        for name in world.having("bad") {
            world.write(&name, Some("red"));
        }
        while !world.backlog.is_empty() || world.backlog.next_retry().is_some() {
            world.drain(true);
            world.wait(300);
        }
        for (name, object) in &world.store {
            assert_eq!(world.told.get(name), Some(&object.resource_version), "seed {seed}");
        }
        assert_eq!(world.candidates("red"), Some(world.having("red")), "seed {seed}");
        assert_eq!(world.backlog.failing().count(), 0, "seed {seed}");
    }
}
