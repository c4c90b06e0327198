//! No call reads a cache that is more than `--stale-after` behind, however busy its watch is.

use std::time::{Duration, SystemTime};

use berth_tests::*;

use super::wait_for_informer;
use crate::observer::*;

const STALE_AFTER: Duration = Duration::from_secs(6);
const MB: usize = 1_000_000;

/// A kind of the test's own, and a plugin that keeps looking for its object `last`.
struct Things {
    cluster: Cluster,
    crd: Crd,
}

impl Things {
    async fn new() -> Self {
        let (cluster, crd) = (Cluster::shared().await, Crd::unique("Thing"));
        cluster.install_crds(crd.definition()).await;
        Self { cluster, crd }
    }

    fn reader(&self, host: HostBuilder) -> HostBuilder {
        let last =
            json!({"watch": "things", "namespace": self.cluster.namespace(), "name": "last"});
        let fields = json!({"began": "${began.value}", "name": "${read.value.metadata.name}"});
        let steps = json!([
            {"do": "now", "as": "began"},
            {"do": "cache.get", "as": "read", "args": last},
            {"do": "log", "args": {"message": "looked", "fields": fields}},
            {"do": "answer", "args": {"result": "requeue", "afterMs": 100}},
        ]);
        let descriptor = json!({"watches": [custom(&self.crd)], "controllers": [{"name": "look"}]});
        let mut settings = script(&self.cluster, descriptor, steps);
        settings["config"]["quiet"] = true.into();
        let stale_after = format!("{}s", STALE_AFTER.as_secs());
        host.flag("--stale-after", stale_after).observing("reader", settings)
    }

    /// Of 400 KB each.
    async fn create_large(&self, count: usize) {
        let large = |_| self.crd.object(&unique("large"), json!({"filler": noise(400_000)}));
        self.cluster.create_all((0..count).map(large)).await;
    }

    /// Gives the time from which no call may miss it.
    async fn create_last(&self) -> SystemTime {
        self.cluster.create(self.crd.object("last", json!({}))).await;
        SystemTime::now() + STALE_AFTER
    }
}

/// Text that the server's gzip cannot shrink much.
fn noise(length: usize) -> String {
    String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(length))
}

/// Waits for a call that finds `last`, and checks that none missed it after `due`.
async fn assert_found_by(host: &Host, due: SystemTime) {
    let looks = || host.said("reader", "looked");
    eventually("a call to find it", async || looks().iter().any(|it| it["name"] == "last")).await;
    let began = |look: &Value| {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(look["began"].as_u64().unwrap())
    };
    let missed = looks().into_iter().filter(|look| look["name"] != "last");
    let late = missed.filter_map(|look| began(&look).duration_since(due).ok()).max();
    assert_eq!(late, None, "a call missed an object this long after it was due");
}

/// Time is the fault here, and a stopped host shows nothing that could be awaited.
async fn sleep_until(time: SystemTime) {
    tokio::time::sleep(time.duration_since(SystemTime::now()).unwrap_or_default()).await;
}

#[tokio::test]
async fn a_host_that_was_stopped_opens_its_gate_only_after_the_whole_backlog() {
    let things = Things::new().await;
    let link = Link::start(things.cluster.admin(), 4 * MB).await;
    let host = things.reader(link.host()).start_ready().await;

    host.signal(Signal::STOP);
    things.create_large(60).await;
    let due = things.create_last().await;
    sleep_until(due).await;
    host.signal(Signal::CONT);
    assert_found_by(&host, due).await;
    wait_for_informer(&host, &things.crd.plural, |it| it["objects"] == 61).await;
}

#[tokio::test]
async fn old_events_that_trickle_in_do_not_keep_a_cache_synced_with_or_without_an_outage() {
    for outage in [false, true] {
        let things = Things::new().await;
        let link = Link::start(things.cluster.admin(), MB / 2).await;
        let host = things.reader(link.host()).start_ready().await;

        things.create_large(16).await;
        let due = things.create_last().await;
        if outage {
            link.cut();
        }
        assert_found_by(&host, due).await;
    }
}

#[tokio::test]
async fn a_list_that_took_long_is_as_old_as_its_first_page() {
    let things = Things::new().await;
    things.create_large(20).await;
    let link = Link::start(things.cluster.admin(), MB / 2).await;
    let host = things.reader(link.host()).start().await;

    eventually("the list to begin", async || link.carried() > MB / 10).await;
    things.create_large(3).await;
    let due = things.create_last().await;
    assert_found_by(&host, due).await;
    assert_eq!(host.informers().await[0]["lists"], 1);
}

#[tokio::test]
async fn an_event_that_takes_far_longer_than_a_watch_arrives() {
    let things = Things::new().await;
    let link = Link::start(things.cluster.admin(), MB / 30).await;
    let host = things.reader(link.host()).start_ready().await;

    things.create_large(1).await;
    let due = things.create_last().await;
    assert_found_by(&host, due).await;
}

#[tokio::test]
async fn a_bookmark_from_before_the_backlog_proves_nothing() {
    let things = Things::new().await;
    let (cluster, plural) = (&things.cluster, &things.crd.plural);
    let first = cluster.create(things.crd.object("first", json!({}))).await;
    let proxy = cluster.proxy();
    let host = things.reader(cluster.host().through(&proxy)).start_ready().await;

    let object = json!({"metadata": {"resourceVersion": first["metadata"]["resourceVersion"]}});
    let bookmark = json!({"type": "BOOKMARK", "object": object});
    let fault = proxy.answer(Match::watch(plural), 200, format!("{bookmark}\n"));
    fault.wait_for_hits(1).await;
    let due = things.create_last().await;
    wait_for_informer(&host, plural, |it| it["state"] == "stale").await;
    fault.lift().await;
    assert_found_by(&host, due).await;
}

#[tokio::test]
async fn under_constant_churn_busy_and_narrow_watches_stay_synced_and_recover() {
    let Things { cluster, crd } = Things::new().await;
    cluster.create(crd.object("busy", json!({}))).await;
    let mut narrow = custom(&crd);
    narrow["labelSelector"] = "picked=yes".into();
    let proxy = cluster.proxy();
    let host = (cluster.host().through(&proxy).flag("--stale-after", "15s"))
        .observing("busy", observer(&cluster, custom(&crd)))
        .observing("narrow", observer(&cluster, narrow));
    let host = host.start_ready().await;

    let churn = consistently(seconds(3600), "churn", async || {
        cluster.patch(&crd.resource(), "busy", json!({"spec": {"mark": unique("m")}})).await;
        true
    });
    let story = async {
        let is_fresh = async || host.logs_saying("informer is stale").is_empty();
        consistently(seconds(20), "no staleness", is_fresh).await;
        let outage = proxy.refuse().await;
        cluster.create(labelled(crd.object("during", json!({})), "picked", "yes")).await;
        for plugin in ["busy", "narrow"] {
            host.wait_for_state(plugin, "waiting").await;
        }
        outage.lift().await;
        for plugin in ["busy", "narrow"] {
            host.wait_for_request(plugin, "during", |_| true).await;
        }
        assert!(
            host.informers().await.iter().all(|informer| informer["lists"].as_u64() <= Some(1))
        );
    };
    tokio::select! {
        () = churn => unreachable!("the story has deadlines"),
        () = story => {}
    }
}

#[tokio::test]
async fn a_watch_that_is_allowed_only_with_its_selector_catches_up() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let unselected = Match::list("configmaps").filter(|it| !it.query.contains_key("labelSelector"));
    let denial = proxy.fail(unselected, 403);
    let mut watch = core("ConfigMap");
    watch["labelSelector"] = "picked=yes".into();
    let host = cluster.host().through(&proxy).observing("watcher", observer(&cluster, watch));
    let host = host.start_ready().await;

    proxy.cut(Match::watch("configmaps")).await;
    denial.wait_for_hits(1).await;
    cluster.create(labelled(config_map("during", json!({})), "picked", "yes")).await;
    host.wait_for_request("watcher", "during", |_| true).await;
}

#[tokio::test]
async fn a_quiet_informer_asks_for_nothing_but_its_watches() {
    let cluster = Cluster::shared().await;
    cluster.create(config_map("a", json!({}))).await;
    let proxy = cluster.proxy();
    let host = cluster.host().through(&proxy).flag("--stale-after", "30s");
    let _host = host.observing("watcher", observer(&cluster, core("ConfigMap"))).start().await;

    proxy.wait_for_requests(Match::watch("configmaps"), 3).await;
    assert_eq!(proxy.count(Match::list("configmaps")), 1);
}

#[tokio::test]
async fn a_staleness_that_ends_as_the_host_wakes_is_announced_and_work_goes_on() {
    let Things { cluster, crd } = Things::new().await;
    let host = cluster.host().flag("--stale-after", "3s");
    let host = host.observing("watcher", observer(&cluster, custom(&crd))).start_ready().await;

    for round in 0..4 {
        host.wait_ready().await;
        host.signal(Signal::STOP);
        sleep_until(SystemTime::now() + seconds(3)).await;
        let recoveries = || host.logs_saying("informer recovered").len();
        let (before, name) = (recoveries(), format!("thing-{round}"));
        cluster.create(crd.object(&name, json!({}))).await;
        host.signal(Signal::CONT);
        host.wait_for_request("watcher", &name, |_| true).await;
        eventually("the recovery to be announced", async || recoveries() > before).await;
    }
}
