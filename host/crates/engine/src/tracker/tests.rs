use berth_kube::informer::{Change, Store};
use berth_model::descriptor::{Descriptor, Watch};
use berth_model::selector::Selector;
use serde_json::json;

use super::*;
use crate::reads::Source;

fn watch() -> Watch {
    let json = r#"{"handler": true, "watches": [{"name": "w", "apiVersion": "v1", "kind": "Pod",
        "indexes": [{"name": "colour", "label": "colour"}]}]}"#;
    Descriptor::parse("demo", json).unwrap().watches.remove(0)
}

fn observe(tracker: &mut Tracker, change: &Change, primary: bool, now: Instant) {
    let (source, watch, kind) = (Source::new(0, None), &watch(), &"Pod".into());
    let event = Event { source, watch, kind, change, notable: true, primary, owners: Vec::new() };
    tracker.observe(&event, now);
}

fn ending(outcome: Outcome, exists: bool) -> Ending {
    Ending { outcome, exists, previous: None, wrote: false, applied: Applied::new() }
}

fn next(tracker: &mut Tracker, now: Instant) -> Option<Ticket> {
    tracker.next(now).map(|next| match next {
        Next::Call(ticket) => ticket,
        Next::Park(..) => panic!("nothing was written"),
    })
}

#[derive(Clone)]
enum Query {
    Get(Key),
    List(&'static str, Selector),
    Index(&'static str, &'static str, Selector),
}

impl Query {
    fn random(random: &mut fastrand::Rng) -> Self {
        let namespace = random.choice(["", "a", "b"]).unwrap();
        let selectors = ["", "colour=red", "colour in (red,blue),size=1", "size!=1", "!colour"];
        let selector = random.choice(selectors).unwrap().parse().unwrap();
        match random.u8(..3) {
            0 => Self::Get(object(random, 0).key.clone()),
            1 => Self::List(namespace, selector),
            _ => Self::Index(namespace, random.choice(["red", "blue"]).unwrap(), selector),
        }
    }

    fn read(&self) -> Read<'_> {
        let source = Source::new(0, None);
        match self {
            Self::Get(key) => Read::Get(source, key),
            Self::List(namespace, selector) => Read::List { source, namespace, selector },
            Self::Index(namespace, value, selector) => {
                Read::Index { source, namespace, index: "colour", value, selector }
            }
        }
    }

    /// The versions of the objects in the answer.
    fn answer(&self, store: &Store) -> Vec<Box<str>> {
        let found = store.list("").filter(|object| match self {
            Self::Get(key) => object.key == *key,
            Self::List(namespace, selector) => {
                ["", object.key.namespace()].contains(namespace) && selector.matches(&object.labels)
            }
            Self::Index(namespace, value, selector) => {
                ["", object.key.namespace()].contains(namespace)
                    && object.labels.get("colour") == Some(value)
                    && selector.matches(&object.labels)
            }
        });
        found.map(|object| object.resource_version.clone()).collect()
    }
}

fn object(random: &mut fastrand::Rng, version: usize) -> Arc<Object> {
    let mut labels = json!({"size": random.u8(..2).to_string()});
    if let Some(colour) = random.choice([None, Some("red"), Some("blue")]).unwrap() {
        labels["colour"] = colour.into();
    }
    Object::example(json!({
        "namespace": random.choice(["a", "b"]), "name": random.u8(..4).to_string(), "labels": labels,
        "uid": random.u8(..2).to_string(), "resourceVersion": version.to_string(),
    }))
}

#[test]
fn once_all_is_quiet_every_last_call_saw_the_final_value_of_all_that_it_read() {
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut tracker, mut store, mut now) =
            (Tracker::default(), Store::default(), Instant::now());
        // Changes are stored at once and dispatched later, as an informer's task may be preempted.
        let mut undispatched = std::collections::VecDeque::new();
        let mut calls: Vec<Ticket> = Vec::new();
        let mut seen = HashMap::<Key, Vec<_>>::new();
        (0..5).for_each(|n| tracker.wake(&Key::new("", &n.to_string()), Causes::INITIAL, now));
        for step in 0.. {
            let stormy = step < 300;
            now += Duration::from_millis(if stormy { 3 } else { 1000 });
            let idle = tracker.queue.due(now) == 0 && tracker.queue.next_timer().is_none();
            if !stormy && idle && calls.is_empty() && undispatched.is_empty() {
                break;
            }
            let call = random.usize(..calls.len().max(1));
            match random.u8(..7) {
                0 if stormy => {
                    let (object, mut changes) = (object(&mut random, step), Vec::new());
                    match random.u8(..4) {
                        0 => store.remove(&object.key, Origin::Watch, &mut changes),
                        _ => store.put(object, Origin::Watch, &mut changes),
                    }
                    undispatched.extend(changes);
                }
                1 => undispatched
                    .pop_front()
                    .iter()
                    .for_each(|c| observe(&mut tracker, c, false, now)),
                2 => calls.extend(next(&mut tracker, now).inspect(|ticket| {
                    seen.insert(ticket.key.clone(), Vec::new());
                })),
                3..=5 if !calls.is_empty() => {
                    let query = Query::random(&mut random);
                    tracker.reads.register(&calls[call].key, query.read());
                    let answer = query.answer(&store);
                    seen.get_mut(&calls[call].key).unwrap().push((query, answer));
                }
                6 if !calls.is_empty() => {
                    let outcome = match random.u8(..6) {
                        0 if stormy => Outcome::Error("no".into()),
                        1 if stormy => Outcome::Aborted,
                        2 => Outcome::Terminal("never".into()),
                        _ => Outcome::Done,
                    };
                    tracker.finish(&calls.swap_remove(call), ending(outcome, true), now);
                }
                _ => {}
            }
        }
        assert_eq!(seen.len(), 5);
        for (query, answer) in seen.values().flatten() {
            assert_eq!(*answer, query.answer(&store), "seed {seed}");
        }
    }
}

#[test]
fn a_success_drops_the_reads_that_it_did_not_repeat_and_a_failure_does_not() {
    let (mut tracker, now, key) = (Tracker::default(), Instant::now(), Key::new("", "k"));
    let reads = [Query::List("a", "x=1".parse().unwrap()), Query::Get(key.clone())];
    let mut call = |query: &Query, outcome| {
        tracker.wake(&key, Causes::MODIFIED, now);
        let ticket = next(&mut tracker, now).unwrap();
        tracker.reads.register(&key, query.read());
        tracker.finish(&ticket, ending(outcome, true), now);
        reads.each_ref().map(|query| tracker.reads.readers(query.read()).len())
    };
    assert_eq!(call(&reads[0], Outcome::Done), [1, 0]);
    assert_eq!(call(&reads[1], Outcome::Error("no".into())), [1, 1]);
    assert_eq!(call(&reads[1], Outcome::Done), [0, 1]);
}

#[test]
fn a_key_that_reads_very_much_is_woken_by_the_whole_watch() {
    let (mut tracker, key) = (Tracker::default(), Key::new("", "k"));
    for n in 0..5000 {
        tracker.reads.register(&key, Query::Get(Key::new("a", &n.to_string())).read());
    }
    let new = Some(Object::example(json!({"namespace": "a", "name": "4999"})));
    observe(&mut tracker, &Change { old: None, new, origin: Origin::Watch }, false, Instant::now());
    assert_eq!(tracker.queue.due(Instant::now()), 1);
    assert!(tracker.reads.readers(Query::Get(Key::new("a", "4999")).read()).is_empty());
}

#[test]
fn a_recreated_object_is_a_deletion_and_then_an_addition_and_nothing_is_left() {
    let (mut tracker, mut store, now) = (Tracker::default(), Store::default(), Instant::now());
    let mut changes = Vec::new();
    for uid in ["old", "new"] {
        store.put(Object::example(json!({"name": "k", "uid": uid})), Origin::Watch, &mut changes);
    }
    changes.iter().for_each(|change| observe(&mut tracker, change, true, now));
    let mut calls = Vec::new();
    while let Some(ticket) = next(&mut tracker, now) {
        calls.push(ticket.deletion.clone().map(|deletion| deletion.object.unwrap().uid.clone()));
        tracker.finish(&ticket, ending(Outcome::Done, true), now);
    }
    assert_eq!(calls, [Some("old".into()), None]);
    assert!(tracker.keys.is_empty());
}

#[test]
fn a_child_that_turns_up_while_its_gone_key_is_called_earns_one_more_call() {
    let (mut tracker, now, key) = (Tracker::default(), Instant::now(), Key::new("", "k"));
    let orphan = Deletion { object: None, seen: now };
    tracker.add_deletion(&key, orphan.clone(), now);
    let ticket = next(&mut tracker, now).unwrap();
    (0..3).for_each(|_| tracker.add_deletion(&key, orphan.clone(), now));
    tracker.finish(&ticket, ending(Outcome::Done, false), now);

    let ticket = next(&mut tracker, now).unwrap();
    assert!(ticket.deletion.is_some());
    tracker.finish(&ticket, ending(Outcome::Done, false), now);
    assert!(next(&mut tracker, now).is_none() && tracker.keys.is_empty());
}
