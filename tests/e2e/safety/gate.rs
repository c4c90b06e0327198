//! A gate that closes on a call in flight.

use super::*;

#[tokio::test]
async fn a_call_is_aborted_when_its_cache_goes_stale_and_made_again_without_backoff() {
    let cluster = Cluster::shared().await;
    let settings = script(&cluster, json!([latch(), stamp("after ${failures} failures")]));
    let settings = with(&settings, json!({"limits": {"timeout": "1h", "cpu": "1h"}}));
    let proxy = cluster.proxy();
    let host = scripted(&cluster, &settings).through(&proxy).flag("--stale-after", "6s");
    let host = host.start_ready().await;
    cluster.apply(source("a")).await;
    host.wait_for_log("scripted call").await;

    // Only the informer is cut off: the call's own requests would still get through.
    let silence = proxy.hold(Match::any().filter(|it| matches!(it.verb, Verb::List | Verb::Watch)));
    let aborted = host.wait_for_log("reconcile aborted").await;
    assert_says(&aborted["fields"]["error"], "waiting for informer-configmaps");
    open_latch(&cluster).await;
    consistently(seconds(1), "no write", async || proxy.count(Match::writes()) == 0).await;

    silence.lift().await;
    wait_for_stamp(&cluster, "a", "after 0 failures").await;
    assert_eq!(host.plugin("scripted").await["reconciles"]["error"], 0);
}

#[tokio::test]
async fn a_write_that_waits_on_the_rate_is_not_sent_once_the_rights_to_a_cache_are_lost() {
    let cluster = Cluster::shared().await;
    let settings = script(&cluster, json!([stamp("first"), stamp("second")]));
    let settings = with(&settings, json!({"limits": {"writesPerSecond": 0.001}}));
    let proxy = cluster.proxy();
    let host = scripted(&cluster, &settings).through(&proxy).start_ready().await;
    cluster.apply(source("a")).await;
    host.wait_for_log("scripted step").await;

    proxy.fail(Match::any().filter(|it| matches!(it.verb, Verb::List | Verb::Watch)), 403);
    proxy.end_watches(Match::watch("configmaps")).await;
    host.wait_for_log("reconcile aborted").await;
    assert_eq!(host.plugin("scripted").await["state"], "waiting");
    assert_eq!(proxy.count(Match::writes()), 1);
}
