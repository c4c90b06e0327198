use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_fake::{ApiServer, Request, Response, ok, settle, status, stream};
use berth_model::kind::Kind;
use berth_model::status::{InformerState, Reason};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::informer::{Change, Informer, Informers, Listener, Origin, Spec, Subscription};

const STALE_AFTER: Duration = Duration::from_secs(120);
const SECOND: Duration = Duration::from_secs(1);

/// An informer of ConfigMaps. Nothing is asked of the server until the test first waits.
struct Fixture {
    server: ApiServer,
    heard: Arc<Heard>,
    subscription: Subscription,
}

#[derive(Default)]
struct Heard {
    changes: Mutex<Vec<Change>>,
    states: Mutex<Vec<InformerState>>,
}

impl Listener for Heard {
    fn changed(&self, _: &Informer, change: &Change) {
        self.changes.lock().push(change.clone());
    }

    fn state_changed(&self, informer: &Informer) {
        self.states.lock().push(informer.status().state);
    }
}

fn map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "n", "name": name}})
}

fn is_list(request: &Request) -> bool {
    request.path.ends_with("/configmaps")
        && !request.is_watch()
        && request.parameter("limit") != "1"
}

fn page(version: &str, next: &str, items: &[Value]) -> Response {
    ok(json!({"metadata": {"resourceVersion": version, "continue": next}, "items": items}))
}

impl Fixture {
    fn new(names: &[&str]) -> Self {
        let (server, heard) = (ApiServer::default(), Arc::new(Heard::default()));
        names.iter().for_each(|name| drop(server.put(map(name))));
        let spec = Spec::all(Kind::new("v1", "ConfigMap", None).unwrap(), "");
        let (cluster, informers) =
            (Cluster::in_memory(server.client()), Informers::new(STALE_AFTER, None));
        let subscription = informers.subscribe(&cluster, spec, Vec::new(), heard.clone());
        Self { server, heard, subscription }
    }

    /// After its first list, with nothing left to take.
    async fn synced(names: &[&str]) -> Self {
        let fixture = Self::new(names);
        settle().await;
        assert!(fixture.informer().is_synced());
        fixture.take_changes();
        fixture.server.take_requests();
        fixture
    }

    fn informer(&self) -> &Informer {
        self.subscription.informer()
    }

    fn state(&self) -> (InformerState, Option<Reason>) {
        let status = self.informer().status();
        (status.state, status.reason)
    }

    fn names(&self) -> Vec<String> {
        self.informer().store().list("").map(|object| object.key.name().to_owned()).collect()
    }

    /// Each as `+name`, `~name` or `-name`.
    fn take_changes(&self) -> Vec<String> {
        let word = |change: Change| {
            let sign = match (&change.old, &change.new) {
                (None, _) => '+',
                (_, None) => '-',
                _ => '~',
            };
            format!("{sign}{}", change.object().key.name())
        };
        self.heard.changes.lock().drain(..).map(word).collect()
    }

    /// Ends the open watch, and answers all that follows with `code`.
    fn fail(&self, code: u16) {
        self.server.react(move |_| Some(status(code, "Failure")));
        self.server.close_watches();
    }

    fn mend(&self) {
        self.server.react(|_| None);
    }

    /// Ends the open watch, and gives `answer` to the next one alone.
    fn answer_next_watch(&self, answer: Response) {
        let mut answer = Some(answer);
        self.server.react(move |request| answer.take_if(|_| request.is_watch()));
        self.server.close_watches();
    }
}

#[tokio::test(start_paused = true)]
async fn it_lists_once_and_then_follows_a_watch() {
    let it = Fixture::new(&["a", "b"]);
    assert!(!it.informer().is_synced());
    settle().await;
    assert_eq!(it.heard.changes.lock()[0].origin, Origin::FirstList);
    assert_eq!(it.take_changes(), ["+a", "+b"]);

    it.server.put(map("a"));
    it.server.remove(&map("b"));
    let last = it.server.put(map("c"));
    settle().await;
    assert_eq!(it.take_changes(), ["~a", "-b", "+c"]);
    let version = last["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
    assert!(it.informer().has_passed(version) && !it.informer().has_passed(version + 1));
    assert_eq!(it.informer().status().lists, 1);
}

#[tokio::test(start_paused = true)]
async fn quiet_watches_keep_it_synced_with_no_other_request() {
    let it = Fixture::synced(&["a"]).await;
    it.heard.states.lock().clear();
    sleep(30 * STALE_AFTER).await;
    assert!(it.informer().is_synced());
    assert_eq!(*it.heard.states.lock(), []);
    assert!(it.server.take_requests().iter().all(Request::is_watch));
}

#[tokio::test(start_paused = true)]
async fn busy_watches_keep_it_synced_without_another_list() {
    let it = Fixture::synced(&["a"]).await;
    for _ in 0..5 * STALE_AFTER.as_secs() {
        it.server.put(map("a"));
        sleep(SECOND).await;
        assert!(it.informer().is_synced());
    }
    assert!(!it.server.take_requests().iter().any(is_list));
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_delivers_but_falls_behind_goes_stale() {
    let it = Fixture::synced(&["a"]).await;
    // Two changes a second, of which the watch delivers one.
    it.server.hold_events();
    for _ in 0..3 * STALE_AFTER.as_secs() {
        it.server.put(map("a"));
        it.server.put(map("a"));
        it.server.release_one_event();
        sleep(SECOND).await;
    }
    assert!(it.take_changes().len() > 300);
    assert_eq!(it.state().0, InformerState::Stale);

    it.server.release_events();
    sleep(STALE_AFTER / 4).await;
    assert!(it.informer().is_synced());
}

#[tokio::test(start_paused = true)]
async fn a_list_that_fails_on_a_later_page_stores_nothing() {
    let it = Fixture::new(&[]);
    let [a, b] = ["a", "b"].map(|name| it.server.put(map(name)));
    let pages = |last: Option<Value>| {
        let first = a.clone();
        move |request: &Request| {
            is_list(request).then(|| match (request.parameter("continue"), &last) {
                ("", _) => page("102", "more", std::slice::from_ref(&first)),
                (_, Some(last)) => page("102", "", std::slice::from_ref(last)),
                (_, None) => status(500, "InternalError"),
            })
        }
    };
    it.server.react(pages(None));
    sleep(60 * SECOND).await;
    assert_eq!(it.state(), (InformerState::Pending, Some(Reason::ListFailed)));
    assert!(it.names().is_empty() && it.take_changes().is_empty());

    it.server.react(pages(Some(b)));
    sleep(20 * SECOND).await;
    assert_eq!(it.state(), (InformerState::Synced, None));
    assert_eq!(it.take_changes(), ["+a", "+b"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_without_a_watch_is_not_synced() {
    let it = Fixture::new(&["a"]);
    it.server.react(|request| request.is_watch().then(|| status(403, "Forbidden")));
    sleep(60 * SECOND).await;
    assert_eq!(it.state(), (InformerState::Pending, Some(Reason::Forbidden)));
    assert!(!it.informer().has_synced());
}

#[tokio::test(start_paused = true)]
async fn an_outage_makes_it_stale_in_time_and_it_resumes_without_a_list() {
    let it = Fixture::synced(&["a", "b"]).await;
    it.fail(503);
    it.server.remove(&map("a"));
    sleep(STALE_AFTER - SECOND).await;
    assert_eq!(it.state(), (InformerState::Synced, Some(Reason::ApiUnavailable)));
    sleep(SECOND).await;
    assert_eq!(it.heard.states.lock().last(), Some(&InformerState::Stale));
    assert_eq!(it.names(), ["a", "b"]);

    it.mend();
    sleep(20 * SECOND).await;
    assert_eq!(it.state(), (InformerState::Synced, None));
    assert_eq!(it.take_changes(), ["-a"]);
    assert!(!it.server.take_requests().iter().any(is_list));
}

#[tokio::test(start_paused = true)]
async fn a_loss_of_rights_or_of_the_kind_counts_at_once_and_deletes_nothing() {
    for (code, reason) in [(403, Reason::Forbidden), (404, Reason::KindNotServed)] {
        let it = Fixture::synced(&["a"]).await;
        it.fail(code);
        settle().await;
        assert_eq!(it.state(), (InformerState::Pending, Some(reason)));
        sleep(STALE_AFTER).await;
        it.mend();
        sleep(10 * SECOND).await;
        assert!(it.informer().is_synced() && it.take_changes().is_empty(), "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_expired_watch_leads_to_a_list_of_which_only_the_difference_is_told() {
    let it = Fixture::synced(&["changed", "gone", "remade", "same"]).await;
    it.answer_next_watch(status(410, "Expired"));
    it.server.put(map("changed"));
    it.server.remove(&map("gone"));
    it.server.remove(&map("remade"));
    it.server.put(map("remade"));
    sleep(SECOND).await;
    assert!(it.heard.changes.lock().iter().all(|change| change.origin == Origin::Relist));
    let mut changes = it.take_changes();
    // A stable sort keeps the order within a name.
    changes.sort_by_key(|change| change[1..].to_owned());
    assert_eq!(changes, ["~changed", "-gone", "-remade", "+remade"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_went_back_in_time_is_listed_again() {
    let it = Fixture::synced(&["a", "b"]).await;
    it.server.undo_last_change();
    sleep(SECOND).await;
    assert_eq!(it.take_changes(), ["-b"]);
    assert_eq!(it.informer().rewinds(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_does_not_fit_the_store_is_not_believed() {
    let it = Fixture::synced(&["a"]).await;
    let mut unknown = map("unknown");
    unknown["metadata"]["uid"] = "u".into();
    unknown["metadata"]["resourceVersion"] = "200".into();
    it.answer_next_watch(stream(format!("{}\n", json!({"type": "MODIFIED", "object": unknown}))));
    sleep(SECOND).await;
    assert_eq!((it.names(), it.informer().status().lists), (vec!["a".to_owned()], 2));
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_hangs_is_given_up_before_the_cache_is_stale() {
    let it = Fixture::synced(&[]).await;
    sleep(STALE_AFTER).await;
    it.answer_next_watch(stream(String::new()));
    it.server.put(map("a"));
    it.heard.states.lock().clear();
    sleep(STALE_AFTER).await;
    assert_eq!(it.take_changes(), ["+a"]);
    assert!(it.heard.states.lock().iter().all(|state| *state == InformerState::Synced));
}

#[tokio::test(start_paused = true)]
async fn retries_slow_down_to_a_limit_and_heed_retry_after() {
    let gaps = async |it: &Fixture| {
        sleep(300 * SECOND).await;
        Vec::from_iter(it.server.take_requests().windows(2).map(|pair| pair[1].at - pair[0].at))
    };
    let it = Fixture::synced(&[]).await;
    it.fail(500);
    let plain = gaps(&it).await;
    assert!(plain[0] < SECOND && plain.iter().all(|gap| *gap < 20 * SECOND), "{plain:?}");
    assert!(plain[8..].iter().all(|gap| *gap > 5 * SECOND), "{plain:?}");

    it.server.react(|_| {
        let mut answer = status(429, "TooManyRequests");
        answer.headers_mut().insert("retry-after", 30.into());
        Some(answer)
    });
    let asked = gaps(&it).await;
    assert!(asked.len() > 5 && asked.iter().all(|gap| *gap >= 30 * SECOND), "{asked:?}");
}

#[tokio::test(start_paused = true)]
async fn after_any_faults_the_store_and_the_changes_told_agree_with_the_server() {
    const NAMES: [&str; 4] = ["a", "b", "c", "d"];
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        // The reflector's jitter.
        fastrand::seed(seed);
        let it = Fixture::new(&[]);
        for _ in 0..80 {
            let name = NAMES[random.usize(..NAMES.len())];
            match random.u8(..10) {
                0 => it.fail(random.choice([403, 404, 410, 429, 500, 503]).unwrap()),
                1 | 2 => it.mend(),
                3 => it.answer_next_watch(status(410, "Expired")),
                4 => it.server.close_watches(),
                5 | 6 if it.server.get("ConfigMap", "n", name).is_some() => {
                    it.server.remove(&map(name));
                }
                _ => drop(it.server.put(map(name))),
            }
            sleep(Duration::from_millis(1 << random.u32(..17))).await;
        }
        it.mend();
        sleep(30 * SECOND).await;
        assert!(it.informer().is_synced(), "seed {seed}");

        let mut told = BTreeMap::new();
        for change in it.heard.changes.lock().iter() {
            let key = change.object().key.name().to_owned();
            assert!(told.remove(&key) == change.old, "seed {seed}: a change was skipped");
            told.extend(change.new.clone().map(|new| (key, new)));
        }
        assert_eq!(Vec::from_iter(told.keys().cloned()), it.names(), "seed {seed}");
        for name in NAMES {
            let told = told.get(name).map(|object| serde_json::from_str(&object.json()).unwrap());
            assert_eq!(told, it.server.get("ConfigMap", "n", name), "seed {seed}");
        }
    }
}
