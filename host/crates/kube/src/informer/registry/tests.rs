use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use berth_fake::{ApiServer, Request, settle, status};
use berth_model::status::{InformerState, Reason};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::*;
use crate::informer::Change;

const STALE_AFTER: Duration = Duration::from_secs(120);
const SECOND: Duration = Duration::from_secs(1);

struct Fixture {
    server: ApiServer,
    cluster: Arc<Cluster>,
    informers: Informers,
}

struct Watch {
    subscription: Subscription,
    heard: Arc<Heard>,
}

#[derive(Default)]
struct Heard {
    /// Each change as `+name`, `~name` or `-name`, and `emptied`.
    news: Mutex<Vec<String>>,
    is_waiting: AtomicBool,
}

impl Listener for Heard {
    fn changed(&self, _: &Informer, change: &Change) {
        let sign = if change.new.is_none() {
            '-'
        } else if change.old.is_none() {
            '+'
        } else {
            '~'
        };
        self.news.lock().push(format!("{sign}{}", change.object().key.name()));
    }

    fn state_changed(&self, _: &Informer) {}

    fn emptied(&self) {
        self.news.lock().push("emptied".into());
    }

    fn is_waiting(&self) -> bool {
        self.is_waiting.load(Relaxed)
    }
}

fn secret(name: &str, team: &str, kib: usize) -> Value {
    let metadata = json!({"namespace": "n", "name": name, "labels": {"team": team}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": "x".repeat(kib << 10)})
}

fn spec(kind: &str, selector: &str) -> Spec {
    Spec {
        labels: selector.parse().unwrap(),
        ..Spec::all(Kind::new("v1", kind, None).unwrap(), "")
    }
}

fn is_list(request: &Request) -> bool {
    request.query.contains_key("limit") && request.parameter("limit") != "1"
}

impl Fixture {
    fn new(max_kib: Option<u64>) -> Self {
        let server = ApiServer::default();
        let informers = Informers::new(STALE_AFTER, max_kib.map(|kib| kib << 10));
        Self { cluster: Cluster::in_memory(server.client()), server, informers }
    }

    fn start(&self, tenant: &Informers, spec: Spec) -> Watch {
        let heard = Arc::new(Heard::default());
        Watch {
            subscription: tenant.subscribe(&self.cluster, spec, Vec::new(), heard.clone()),
            heard,
        }
    }

    /// Of Secrets, for a tenant of its own.
    async fn watch(&self, selector: &str) -> Watch {
        let watch = self.start(&self.informers.for_tenant(None), spec("Secret", selector));
        settle().await;
        watch
    }

    fn put(&self, team: &str, count: usize, kib: usize) {
        (0..count).for_each(|n| drop(self.server.put(secret(&format!("{team}{n}"), team, kib))));
    }

    /// The selectors of those since it was last asked.
    fn lists(&self) -> Vec<String> {
        let lists = self.server.take_requests().into_iter().filter(is_list);
        lists.map(|it| it.parameter("labelSelector").to_owned()).collect()
    }

    fn held_kib(&self) -> u64 {
        self.informers.total_bytes().0 >> 10
    }
}

impl Watch {
    fn informer(&self) -> &Informer {
        self.subscription.informer()
    }

    fn is_served(&self) -> bool {
        self.informer().is_synced() && self.informer().status().derived
    }

    fn is_refused(&self) -> bool {
        let status = self.informer().status();
        (status.state, status.reason, status.objects)
            == (InformerState::Pending, Some(Reason::CacheTooLarge), 0)
    }

    fn news(&self) -> Vec<String> {
        std::mem::take(&mut self.heard.news.lock())
    }
}

#[tokio::test(start_paused = true)]
async fn a_covered_watch_makes_no_request_and_stays_synced() {
    let it = Fixture::new(None);
    it.put("a", 1, 0);
    it.put("b", 1, 0);
    let _wide = it.watch("").await;
    it.server.take_requests();
    let narrow = it.watch("team=a").await;
    it.server.put(secret("b0", "a", 0));
    it.server.put(secret("a0", "b", 0));
    it.server.put(secret("a0", "c", 0));
    sleep(10 * STALE_AFTER).await;
    assert!(narrow.is_served());
    assert_eq!(narrow.news(), ["+a0", "+b0", "-a0"]);
    assert!(it.server.take_requests().iter().all(|it| it.parameter("labelSelector").is_empty()));
}

#[tokio::test(start_paused = true)]
async fn when_the_wider_one_leaves_no_event_is_missed_and_nothing_is_listed() {
    let it = Fixture::new(None);
    it.put("a", 1, 0);
    let (wide, narrow) = (it.watch("").await, it.watch("team=a").await);
    narrow.news();
    it.lists();
    it.server.hold_events();
    it.server.remove(&it.server.put(secret("brief", "a", 0)));
    drop(wide);
    it.server.release_events();
    settle().await;
    assert_eq!(narrow.news(), ["+brief", "-brief"]);
    assert!(narrow.informer().is_synced() && !narrow.is_served() && it.lists().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_behind_changes_over_only_once_it_has_had_its_own_events() {
    let it = Fixture::new(None);
    let narrow = it.watch("team=a").await;
    it.server.hold_events();
    it.put("a", 1, 0);
    it.put("a", 1, 1);
    let _wide = it.watch("").await;
    assert!(!narrow.is_served());
    it.server.release_events();
    sleep(2 * SECOND).await;
    assert!(narrow.is_served());
    assert_eq!(narrow.news(), ["+a0", "~a0"]);
}

#[tokio::test(start_paused = true)]
async fn trouble_of_the_wider_one_alone_does_not_reach_those_that_it_served() {
    let it = Fixture::new(None);
    let (wide, narrow) = (it.watch("").await, it.watch("team=a").await);
    let is_wide =
        |it: &Request| it.path.ends_with("secrets") && it.parameter("labelSelector").is_empty();
    it.server.react(move |request| is_wide(request).then(|| status(403, "Forbidden")));
    it.server.close_watches();
    sleep(SECOND).await;
    it.put("a", 1, 0);
    sleep(3 * STALE_AFTER).await;
    assert!(!wide.informer().is_synced() && narrow.informer().is_synced());
    assert_eq!(narrow.news(), ["+a0"]);

    it.server.react(|_| None);
    sleep(STALE_AFTER).await;
    assert!(narrow.is_served());
}

#[tokio::test(start_paused = true)]
async fn one_list_after_a_lost_history_serves_them_all() {
    let it = Fixture::new(None);
    it.put("a", 2, 0);
    let (_wide, narrow) = (it.watch("").await, it.watch("team=a").await);
    narrow.news();
    it.lists();
    it.server.hold_events();
    it.server.remove(&secret("a0", "a", 0));
    let mut expired = Some(status(410, "Expired"));
    it.server.react(move |request| expired.take_if(|_| request.is_watch()));
    sleep(STALE_AFTER / 2).await;
    assert!(narrow.is_served());
    assert_eq!((narrow.news(), it.lists()), (vec!["-a0".to_owned()], vec![String::new()]));
}

#[tokio::test(start_paused = true)]
async fn watches_that_leave_nothing_out_between_them_share_one_list_and_one_copy() {
    let it = Fixture::new(None);
    it.put("a", 10, 100);
    let watches = Vec::from_iter(
        (0..20).map(|n| it.start(&it.informers, spec("Secret", &format!("skip!=v{n}")))),
    );
    sleep(10 * SECOND).await;
    assert!(watches.iter().all(Watch::is_served));
    assert!(
        (1000..1050).contains(&it.held_kib())
            && (1000..1050).contains(&(it.informers.bytes() >> 10))
    );
    drop(watches);
    sleep(10 * SECOND).await;
    assert_eq!(it.informers.total_bytes().0, 0);
}

#[tokio::test(start_paused = true)]
async fn the_host_widens_overlapping_watches_only_while_little_else_comes_with_it() {
    for (kind, unwatched, is_widened) in
        [("ConfigMap", 0, true), ("ConfigMap", 6000, false), ("Secret", 0, false)]
    {
        let it = Fixture::new(None);
        for (n, labels) in (0..400)
            .map(|n| (n, json!({"a": "1", "b": "1", "c": "1"})))
            .chain((400..400 + unwatched).map(|n| (n, json!({}))))
        {
            let metadata = json!({"namespace": "n", "name": n.to_string(), "labels": labels});
            it.server.put(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": "x".repeat(500)}));
        }
        let watches = ["a", "b", "c"].map(|selector| it.start(&it.informers, spec(kind, selector)));
        sleep(30 * SECOND).await;
        assert!(
            watches.iter().all(|it| it.informer().is_synced() && it.is_served() == is_widened),
            "{kind} {unwatched}"
        );
        assert!(it.held_kib() < 500);
        assert_eq!(it.lists().len(), 3 + usize::from(kind != "Secret"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tenant_past_its_limit_loses_only_its_own_cache_and_recovers() {
    let it = Fixture::new(None);
    it.put("a", 5, 100);
    let limited = it.informers.for_tenant(Some(1000 << 10));
    let own =
        ["team=a", "team", "team!=b"].map(|selector| it.start(&limited, spec("Secret", selector)));
    let neighbour = it.watch("team=a").await;
    sleep(5 * SECOND).await;
    assert!(own.iter().all(|it| it.informer().is_synced()), "what they share counts once");

    it.put("a", 20, 100);
    sleep(3 * SECOND).await;
    assert!(own.iter().all(Watch::is_refused) && neighbour.informer().is_synced());
    assert_eq!(neighbour.informer().store().len(), 20);
    let news = own[0].news();
    assert!(news.last().unwrap() == "emptied" && news.iter().all(|it| !it.starts_with('-')));
    assert!(own[0].informer().status().message.unwrap().contains("limits.cache is 1000Ki"));

    (1..20).for_each(|n| it.server.remove(&secret(&format!("a{n}"), "a", 0)));
    sleep(60 * SECOND).await;
    assert_eq!(own[0].news(), ["+a0"]);
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_that_does_not_fit_waits_until_there_is_room() {
    let it = Fixture::new(Some(1000));
    it.put("a", 7, 100);
    it.put("b", 4, 100);
    let (running, newcomer) = (it.watch("team=a").await, it.watch("team=b").await);
    sleep(600 * SECOND).await;
    assert!(newcomer.is_refused() && newcomer.news().is_empty());
    assert!(running.informer().is_synced() && running.news().len() == 7 && it.lists().len() < 12);
    drop(running);
    sleep(6 * SECOND).await;
    assert!(newcomer.informer().is_synced());
}

#[tokio::test(start_paused = true)]
async fn the_one_that_has_grown_gives_way_and_not_the_one_that_adds_the_last_byte() {
    let it = Fixture::new(Some(1000));
    it.put("a", 6, 100);
    let (large, growing) = (it.watch("team=a").await, it.watch("team=b").await);
    sleep(10 * SECOND).await;
    it.put("b", 3, 120);
    sleep(10 * SECOND).await;
    it.server.put(secret("last", "a", 50));
    settle().await;
    assert!(growing.is_refused() && large.informer().store().len() == 7 && it.held_kib() < 700);
}

#[tokio::test(start_paused = true)]
async fn what_a_waiting_plugin_holds_goes_first() {
    let it = Fixture::new(Some(1000));
    it.put("a", 8, 100);
    let (waiting, running) = (it.watch("team=a").await, it.watch("team=b").await);
    waiting.heard.is_waiting.store(true, Relaxed);
    sleep(10 * SECOND).await;
    it.put("b", 4, 100);
    settle().await;
    assert!(waiting.is_refused() && running.informer().store().len() == 4);
}

#[tokio::test(start_paused = true)]
async fn one_search_answers_all_who_began_before_it() {
    let it = Fixture::new(None);
    let mut held = secret("held", "a", 0);
    held["metadata"]["finalizers"] = json!(["one"]);
    it.server.put(held);
    let (spec, began) = (spec("Secret", ""), Instant::now());
    let find = async |finalizer, since| {
        it.informers.finalized(&it.cluster, &spec, finalizer, since).await.unwrap()
    };
    assert_eq!(
        tokio::join!(find("one", began), find("two", began)),
        (vec![Key::new("n", "held")], vec![])
    );
    assert_eq!(it.lists().len(), 1);
    sleep(SECOND).await;
    find("one", Instant::now()).await;
    assert_eq!(it.lists().len(), 1);
}

fn projected(field: &str) -> Spec {
    let paths = ["metadata.name", "metadata.namespace", field].map(|path| path.parse().unwrap());
    Spec { projection: paths.into_iter().collect(), ..spec("Secret", "") }
}

/// Secrets with the fields `a`, `b` and `c`, of 1, 2 and 8 KiB.
fn put_with_fields(server: &ApiServer, count: usize) {
    for n in 0..count {
        let mut object = secret(&n.to_string(), "t", 0);
        for (name, kib) in [("a", 1), ("b", 2), ("c", 8)] {
            object[name] = "x".repeat(kib << 10).into();
        }
        server.put(object);
    }
}

#[tokio::test(start_paused = true)]
async fn the_union_of_projections_is_listed_and_held_once_and_follows_who_comes_and_goes() {
    let it = Fixture::new(None);
    put_with_fields(&it.server, 100);
    let start = |spec| it.start(&it.informers.for_tenant(None), spec);
    let holds = async |kib: u64| {
        sleep(10 * SECOND).await;
        assert!((100 * kib..100 * (kib + 1)).contains(&it.held_kib()), "{} KiB", it.held_kib());
    };
    let (a, b) = (start(projected("a")), start(projected("b")));
    holds(3).await;
    assert!(a.is_served() && b.is_served() && it.lists().len() == 1 && a.news().len() == 100);

    for wider in [projected("c"), spec("Secret", "")] {
        let wider = start(wider);
        holds(11).await;
        let has_all = wider.informer().store().list("").all(|it| it.value()["c"].is_string());
        assert!(has_all && wider.news().len() == 100 && it.lists().len() == 1);
        drop(wider);
        holds(3).await;
    }
    drop(b);
    holds(1).await;
    assert!(a.informer().is_synced() && a.news().is_empty() && it.lists().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_projection_outlasts_the_eviction_of_the_cache_whose_objects_it_shares() {
    let it = Fixture::new(Some(1500));
    put_with_fields(&it.server, 100);
    let own = it.start(&it.informers.for_tenant(None), projected("a"));
    let whole = it.watch("").await;
    sleep(10 * SECOND).await;
    assert!(own.is_served() && it.held_kib() > 1000);
    put_with_fields(&it.server, 150);
    for _ in 0..40 {
        sleep(SECOND / 10).await;
        assert!(!own.is_refused());
    }
    assert!(whole.is_refused() && own.informer().store().len() == 150 && it.held_kib() < 300);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_with_a_limit_is_charged_only_for_its_own_fields() {
    let it = Fixture::new(None);
    put_with_fields(&it.server, 100);
    let tenant = it.informers.for_tenant(Some(200 << 10));
    let (own, _whole) = (it.start(&tenant, projected("a")), it.watch("").await);
    sleep(10 * SECOND).await;
    put_with_fields(&it.server, 110);
    sleep(10 * SECOND).await;
    assert!(own.is_served() && own.informer().store().len() == 110 && tenant.bytes() < 200 << 10);
}

#[tokio::test(start_paused = true)]
async fn the_copies_of_a_tenant_with_a_limit_are_packed_as_its_own_list_would_be() {
    let it = Fixture::new(None);
    for n in 0..1000 {
        let mut object = secret(&n.to_string(), "t", 4);
        object["kind"] = "ConfigMap".into();
        it.server.put(object);
    }
    let whole = spec("ConfigMap", "");
    let _whole = it.start(&it.informers.for_tenant(None), whole.clone());
    settle().await;
    let own = Spec { projection: projected("data").projection, ..whole };
    let own = it.start(&it.informers.for_tenant(Some(1 << 20)), own);
    sleep(SECOND).await;
    assert!(own.is_served() && own.informer().store().bytes() > 4_000_000);
}
