//! A plugin's share of the CPU and of the API server, and what the host shows of its costs.

use super::*;

#[tokio::test]
async fn many_controllers_buy_no_more_calls_than_few() {
    let cluster = Cluster::shared().await;
    let cores = std::thread::available_parallelism().unwrap().get().min(32);
    let builder = cluster.host().observing("many", greedy::controllers(256));
    let host = builder.observing("few", greedy::controllers(2 * cores)).start_ready().await;
    let calls = async || (host.reconciles("many").await, host.reconciles("few").await);
    let before = calls().await;
    let (many, few) = eventually_within(seconds(300), "some thousand calls", async || {
        let now = calls().await;
        let made = (now.0 - before.0, now.1 - before.1);
        if made.0 + made.1 > 2000 { Ok(made) } else { Err(made) }
    })
    .await;
    assert!(many < 3 * few, "{many} calls against {few}");
}

#[tokio::test]
async fn a_plugin_has_four_live_lists_under_way_and_its_requests_are_counted() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let held = proxy.hold(Match::list("secrets"));
    let builder = beside_a_neighbour(&cluster).through(&proxy);
    let host = builder.observing("lists", greedy::lists(cluster.namespace())).start_ready().await;
    held.wait_for_hits(4).await;
    prove_neighbour_works(&cluster, &host).await;
    consistently(seconds(1), "no more lists", async || held.hits() == 4).await;

    let metrics = host.metrics().await;
    let of =
        |name: &str, plugin| metrics.sum(&format!("berth_plugin_{name}"), &[("plugin", plugin)]);
    assert_eq!(
        (of("api_requests_total", "lists"), of("api_requests_total", "neighbour")),
        (Some(4.0), Some(0.0))
    );
    assert!(
        of("watches", "neighbour") == Some(1.0) && of("cache_bytes", "neighbour") > Some(100.0)
    );
}

#[tokio::test]
async fn plugins_that_start_together_search_once_for_what_holds_their_finalizers() {
    let cluster = Cluster::shared().await;
    let (proxy, mut builder) = (cluster.proxy(), cluster.host());
    for n in 0..10 {
        let mut descriptor = keyed_by(selecting("ConfigMap", &format!("team={n}")));
        descriptor["controllers"][0]["finalizer"] = "plugin".into();
        builder = builder.observing(&format!("team-{n}"), script(&cluster, descriptor, json!([])));
        let mut stray = config_map(&format!("stray-{n}"), json!({}));
        stray["metadata"]["finalizers"] = json!([format!("berth.dev/team-{n}")]);
        cluster.create(stray).await;
        cluster.delete("configmaps", &format!("stray-{n}")).await;
    }
    let _host = builder.through(&proxy).start_ready().await;
    eventually("all to be released", async || cluster.list("configmaps").await.is_empty()).await;
    let is_search = |it: &Request| it.query.keys().eq(["limit"]) && it.query["limit"] != "1";
    assert_eq!(proxy.count(Match::list("configmaps").filter(is_search)), 1);
}

#[tokio::test]
async fn a_reused_instance_that_leaks_is_recycled_before_a_call_fails() {
    let cluster = Cluster::shared().await;
    let mut settings =
        script(&cluster, keyed_by(core("ConfigMap")), json!([{"do": "leak", "args": MIB}]));
    settings["config"]["descriptor"]["reuse"] = true.into();
    (settings["workers"], settings["limits"]) = (1.into(), json!({"memory": "16Mi"}));
    let host = cluster.host().observing("leaky", settings).start_ready().await;
    cluster.create_all((0..60).map(|n| config_map(&format!("c{n}"), json!({})))).await;
    let plugin =
        host.wait_for_plugin("leaky", |it| it["reconciles"]["success"].as_u64() >= Some(60)).await;
    assert_eq!(plugin["reconciles"]["error"], 0);
    assert!(plugin["usage"]["peakMemoryBytes"].as_u64() > Some(6 * MIB), "it was reused: {plugin}");
}
