//! Aggregated APIs, which need not keep a history or offer a watch.

use berth_tests::*;

use super::wait_for_informer;
use crate::observer::*;

fn watch_of(api: &AggregatedApi, kind: &str) -> Value {
    json!({"name": "things", "apiVersion": api.api_version(), "kind": kind})
}

async fn follow_widgets(list_version: &str) {
    let cluster = Cluster::own().await;
    let api = AggregatedApi::start(&cluster, list_version).await;
    for name in ["kept", "changed", "deleted", "vanished"] {
        api.put(name, json!({}));
    }
    let host = cluster.host().flag("--stale-after", "20s");
    let host = host.observing("watcher", observer(&cluster, watch_of(&api, "Widget")));
    let host = host.start_ready().await;
    let calls_about = |name: &str| {
        host.requests_to("watcher").iter().filter(|it| it["key"]["name"] == name).count()
    };
    host.wait_for_request("watcher", "deleted", |_| true).await;

    api.put("new", json!({}));
    api.put("changed", json!({"size": 2}));
    api.delete("deleted");
    host.wait_for_request("watcher", "new", |_| true).await;
    host.wait_for_request("watcher", "changed", |it| it["object"]["spec"]["size"] == 2).await;
    host.wait_for_request("watcher", "deleted", |it| it["gone"] == true).await;
    // They last longer than the list is trusted.
    eventually("six watches", async || api.watches() >= 6).await;
    assert_eq!((api.lists(), calls_about("kept"), calls_about("new")), (1, 1, 1));

    api.delete_between_watches("vanished");
    host.wait_for_request("watcher", "vanished", |it| it["gone"] == true).await;
    assert_eq!((api.lists(), calls_about("kept")), (2, 1));
    assert_eq!(host.logs_saying("informer is stale"), [] as [Value; 0]);
}

#[tokio::test]
async fn a_kind_without_resource_versions_is_listed_again_only_for_an_unseen_deletion() {
    follow_widgets("").await;
}

#[tokio::test]
async fn a_kind_whose_watches_ignore_the_lists_version_is_followed_the_same_way() {
    follow_widgets("7").await;
}

#[tokio::test]
async fn a_kind_without_the_verb_watch_says_so() {
    let cluster = Cluster::own().await;
    let api = AggregatedApi::start(&cluster, "").await;
    let settings = observer(&cluster, watch_of(&api, "Gauge"));
    let host = cluster.host().observing("watcher", settings).start().await;

    let informer = wait_for_informer(&host, "gauges", |it| it["state"] == "pending").await;
    assert_eq!((&informer["reason"], &informer["lists"]), (&json!("WatchNotSupported"), &json!(0)));
    assert_says(&informer["message"], &["no verb watch", "gauges"]);
    host.wait_for_readyz("failed: WatchNotSupported").await;
    host.wait_for_state("watcher", "waiting").await;
}
