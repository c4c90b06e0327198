//! A cache stays true, or says that it is not, whatever becomes of its watch.

use std::collections::BTreeMap;

use berth_tests::*;

use super::{SEVERAL_PAGES, create_config_maps, wait_for_informer};
use crate::observer::*;

fn whole_lists(proxy: &Proxy) -> usize {
    // A list of one is the host checking that the server has not gone back in time.
    proxy.count(Match::list("configmaps").first_page().filter(|it| it.query["limit"] != "1"))
}

/// Waits until the calls of `watcher`, replayed, give exactly the ConfigMaps of a fresh list.
async fn wait_for_a_true_cache(host: &Host, api: &Api) {
    let version = |it: &Value| {
        let metadata = &it["metadata"];
        (
            metadata["name"].to_string(),
            format!("{} {}", metadata["uid"], metadata["resourceVersion"]),
        )
    };
    let listed = BTreeMap::from_iter(api.list("configmaps").await.iter().map(version));
    eventually_eq("the replayed calls", listed.clone(), async || {
        let mut replayed = BTreeMap::new();
        for request in host.requests_to("watcher") {
            let (name, version) = version(&request["object"]);
            match request["gone"] == true {
                true => replayed.remove(&name),
                false => replayed.insert(name, version),
            };
        }
        replayed
    })
    .await;
    wait_for_informer(host, "configmaps", |it| it["objects"] == listed.len()).await;
}

fn watching_host(cluster: &Cluster) -> HostBuilder {
    cluster.host().observing("watcher", observer(cluster, core("ConfigMap")))
}

#[tokio::test]
async fn a_frozen_watch_goes_stale_and_recovers_while_a_quiet_one_never_does() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let mut settings = observer(&cluster, core("ConfigMap"));
    settings["config"]["steps"] =
        json!([{"do": "answer", "args": {"result": "requeue", "afterMs": 200}}]);
    let host = (cluster.host().through(&proxy).flag("--stale-after", "9s"))
        .observing("watcher", settings)
        .observing("quiet", observer(&cluster, core("Secret")));
    let host = host.start_ready().await;
    cluster.create(config_map("before", json!({}))).await;
    host.wait_for_request("watcher", "before", |_| true).await;

    let freeze = proxy.freeze_body(Match::any().resource("configmaps"), 0);
    cluster.create(config_map("during", json!({}))).await;
    host.wait_for_readyz("[-]informer-configmaps failed: Stale").await;
    let idle = |it: &Value| it["state"] == "waiting" && it["controllers"][0]["running"] == 0;
    host.wait_for_plugin("watcher", idle).await;
    let calls = host.reconciles("watcher").await;
    consistently(seconds(3), "no call", async || host.reconciles("watcher").await == calls).await;
    freeze.lift().await;
    host.wait_for_request("watcher", "during", |_| true).await;
    let stale = host.logs_saying("informer is stale");
    assert!(stale.iter().all(|line| line["informer"] == "informer-configmaps"), "{stale:?}");

    let freeze = proxy.freeze();
    host.wait_for_readyz("[-]informer-secrets failed: Stale").await;
    host.wait_for_state("watcher", "waiting").await;
    assert_eq!(host.get("/livez").await.status, 200);
    cluster.create(secret("during")).await;
    freeze.lift().await;
    host.wait_for_request("quiet", "during", |_| true).await;
    host.wait_ready().await;
}

#[tokio::test]
async fn a_list_that_freezes_halfway_is_given_up_and_never_shown() {
    let cluster = Cluster::shared().await;
    create_config_maps(&cluster, SEVERAL_PAGES, json!({})).await;
    let proxy = cluster.proxy();
    let later_pages = || Match::list("configmaps").later_pages();
    // It is never lifted: the host must give up on that socket by itself.
    let first = proxy.freeze_body(later_pages().times(1), 100);
    let builder = cluster.host().through(&proxy).flag("--stale-after", "6s");
    let host = builder.observing("counter", counter(&cluster, core("ConfigMap"))).start().await;
    host.wait_for_count("counter", SEVERAL_PAGES).await;
    assert_eq!(first.hits(), 1);

    let relist = proxy.freeze_body(later_pages(), 100);
    proxy.fail(Match::watch("configmaps").times(1), 410);
    host.wait_for_readyz("[-]informer-configmaps failed: Stale").await;
    assert_eq!(host.plugin("counter").await["state"], "waiting");
    cluster.delete("configmaps", "c0").await;
    relist.lift().await;
    host.wait_for_count("counter", SEVERAL_PAGES - 1).await;
    assert_eq!(host.counts("counter"), [SEVERAL_PAGES, SEVERAL_PAGES - 1]);
}

#[tokio::test]
async fn an_expired_version_is_met_with_a_relist_that_is_never_seen_in_part() {
    let cluster = Cluster::shared().await;
    create_config_maps(&cluster, SEVERAL_PAGES, json!({})).await;
    let (proxy, watch) = (cluster.proxy(), || Match::watch("configmaps"));
    let mut settings = counter(&cluster, core("ConfigMap"));
    let again = json!({"do": "answer", "args": {"result": "requeue", "afterMs": 250}});
    settings["config"]["steps"].as_array_mut().unwrap().push(again);
    settings["config"]["quiet"] = true.into();
    let host = cluster.host().through(&proxy).observing("counter", settings).start_ready().await;
    let relisted = async |lists: u64| {
        let done =
            |it: &Value| it["lists"] == lists && it["listed"].is_null() && it["reason"].is_null();
        wait_for_informer(&host, "configmaps", done).await;
    };

    proxy.fail(watch().times(1), 410);
    proxy.end_watches(watch()).await;
    relisted(2).await;
    proxy.inject_error(watch(), 410).await;
    relisted(3).await;

    let expired = proxy.fail(Match::list("configmaps").later_pages().times(1), 410);
    let held = proxy.hold(Match::list("configmaps").later_pages());
    proxy.inject_error(watch(), 410).await;
    held.wait_for_hits(1).await;
    let seen = host.counts("counter").len();
    eventually("reads between the pages", async || host.counts("counter").len() > seen + 1).await;
    held.lift().await;
    relisted(4).await;
    assert_eq!((expired.hits(), whole_lists(&proxy)), (1, 5));
    assert!(host.counts("counter").iter().all(|count| *count == SEVERAL_PAGES));

    cluster.delete("configmaps", "c0").await;
    host.wait_for_count("counter", SEVERAL_PAGES - 1).await;
}

#[tokio::test]
async fn all_that_changed_while_cut_off_is_delivered_with_or_without_a_relist() {
    for expired in [false, true] {
        let cluster = Cluster::shared().await;
        create_config_maps(&cluster, 6, json!({})).await;
        let (proxy, before) = (cluster.proxy(), cluster.list("configmaps").await);
        let host = watching_host(&cluster).through(&proxy).start_ready().await;
        wait_for_a_true_cache(&host, &cluster).await;

        let outage = proxy.refuse().await;
        for name in ["c0", "c1", "c2"] {
            cluster.delete("configmaps", name).await;
        }
        cluster.create_all(["c2", "new", "brief"].map(|name| config_map(name, json!({})))).await;
        cluster.delete("configmaps", "brief").await;
        cluster.patch("configmaps", "c3", json!({"data": {"a": "b"}})).await;
        proxy.fail(Match::watch("configmaps").times(expired.into()), 410);
        outage.lift().await;

        wait_for_a_true_cache(&host, &cluster).await;
        for (name, old) in ["c0", "c1", "c2"].iter().zip(&before) {
            let gone = host.wait_for_request("watcher", name, |it| it["gone"] == true).await;
            assert_eq!(gone["uid"], old["metadata"]["uid"]);
        }
        let untouched =
            host.requests_to("watcher").into_iter().filter(|it| it["key"]["name"] == "c5");
        assert_eq!((untouched.count(), whole_lists(&proxy)), (1, 1 + usize::from(expired)));
    }
}

#[tokio::test]
async fn a_store_that_is_compressed_gives_every_object_whole_and_knows_it_in_a_relist() {
    // Three pages, and few enough that no log line of the plugin is dropped.
    const COUNT: usize = 900;
    let cluster = Cluster::shared().await;
    let data = |name: &str| json!({"text": format!("{name} é\"\n").repeat(80)});
    let names = Vec::from_iter((0..COUNT).map(|n| format!("c{n}")));
    cluster.create_all(names.iter().map(|name| config_map(name, data(name)))).await;
    let proxy = cluster.proxy();
    let host = watching_host(&cluster).through(&proxy).start_ready().await;
    wait_for_a_true_cache(&host, &cluster).await;

    proxy.inject_error(Match::watch("configmaps"), 410).await;
    wait_for_informer(&host, "configmaps", |it| it["lists"] == 2).await;
    cluster.create(config_map("last", data("last"))).await;
    wait_for_a_true_cache(&host, &cluster).await;
    let requests = host.requests_to("watcher");
    assert_eq!(requests.len(), COUNT + 1);
    for request in requests {
        assert_eq!(request["object"]["data"], data(request["key"]["name"].as_str().unwrap()));
    }
    assert_eq!(proxy.count(Match::list("configmaps").later_pages()), 2 * 2);
}

#[tokio::test]
async fn a_minute_of_429_and_500_costs_few_requests_and_no_relist() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let host = watching_host(&cluster).through(&proxy).start_ready().await;
    let throttle = proxy.throttle(Match::any(), 10);
    proxy.cut(Match::watch("configmaps")).await;
    throttle.wait_for_hits(1).await;
    cluster.create(config_map("during", json!({}))).await;
    consistently(seconds(30), "Retry-After to be honoured", async || throttle.hits() <= 4).await;
    let throttled = proxy.requests(Match::any().filter(|it| it.status == Some(429)));
    assert!(throttled.windows(2).all(|pair| pair[1].at - pair[0].at >= seconds(10)));
    assert_eq!(host.informers().await[0]["reason"], "ApiUnavailable");

    let failure = proxy.fail(Match::any(), 500);
    throttle.lift().await;
    consistently(seconds(30), "few requests", async || failure.hits() <= 6).await;
    assert!(failure.hits() > 0);
    failure.lift().await;
    host.wait_for_request("watcher", "during", |_| true).await;
    host.wait_ready().await;
    assert_eq!(whole_lists(&proxy), 1);
}

#[tokio::test]
async fn a_rotated_token_file_is_read_when_the_old_token_is_revoked() {
    let cluster = Cluster::shared().await;
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]);
    let (old, new) = (cluster.user(rules.clone()).await, cluster.user(rules).await);
    let file = cluster.temp_dir().join("token");
    write_atomically(&file, &old.access().token);
    let builder = watching_host(&cluster).token_file(&file).flag("--stale-after", "15s");
    let host = builder.start_ready().await;

    old.revoke().await;
    host.wait_for_readyz("[-]informer-configmaps failed: Unauthorized").await;
    cluster.create(config_map("during", json!({}))).await;
    write_atomically(&file, &new.access().token);
    host.wait_ready().await;
    host.wait_for_request("watcher", "during", |_| true).await;
    assert!([old, new].iter().all(|user| !host.stderr().contains(&user.access().token)));
}

#[tokio::test]
async fn a_restore_to_an_older_revision_is_met_with_a_relist() {
    let cluster = Cluster::own().await;
    create_config_maps(&cluster, 3, json!({"age": "old"})).await;
    let snapshot = cluster.snapshot().await;
    let host = watching_host(&cluster).start_ready().await;
    cluster.delete("configmaps", "c0").await;
    cluster.create(config_map("lost", json!({}))).await;
    for age in 0..100 {
        cluster.patch("configmaps", "c1", json!({"data": {"age": age.to_string()}})).await;
    }
    wait_for_a_true_cache(&host, &cluster).await;

    cluster.restore(&snapshot).await;
    assert_eq!(names(&cluster.list("configmaps").await), ["c0", "c1", "c2"]);
    wait_for_a_true_cache(&host, &cluster).await;
    assert_eq!(host.informers().await[0]["lists"], 2);
    cluster.create(config_map("after", json!({}))).await;
    host.wait_for_request("watcher", "after", |_| true).await;
}

#[tokio::test]
async fn five_relists_of_20_000_objects_make_no_peak_in_memory() {
    let cluster = Cluster::own().await;
    // Noise, which the store cannot compress.
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = move || String::from_iter((0..2000).map(|_| random.char('#'..='~')));
    let object = |n| config_map(&format!("c{n}"), json!({"filler": noise()}));
    cluster.create_all((0..20_000).map(object)).await;
    let proxy = cluster.proxy();
    let descriptor = json!({"watches": [core("ConfigMap")], "controllers": [{"name": "idle"}]});
    let builder = cluster.host().through(&proxy);
    let host =
        builder.observing("holder", script(&cluster, descriptor, json!([]))).start_ready().await;
    host.wait_for_plugin("holder", |plugin| plugin["reconciles"]["success"] == 1).await;

    let steady = host.usage().rss;
    host.reset_peak_rss();
    for lists in 2..=6 {
        // An event, so that each 410 is a fault of its own and is not backed off from.
        cluster.patch("configmaps", "c0", json!({"data": {"lists": lists.to_string()}})).await;
        wait_for_informer(&host, "configmaps", |it| it["events"] == lists - 1).await;
        proxy.inject_error(Match::watch("configmaps"), 410).await;
        wait_for_informer(&host, "configmaps", |it| it["lists"] == lists && it["listed"].is_null())
            .await;
    }
    let (peak, informer) = (host.usage().peak_rss, host.informers().await.remove(0));
    assert_eq!(informer["objects"], 20_000);
    // Or else a second copy of the store could hide within the limit.
    assert!(informer["bytes"].as_u64() > Some(steady * 3 / 10), "{informer} in {steady}");
    assert!(peak <= steady * 13 / 10, "a peak of {peak} bytes, from {steady}");
}
