//! Watches and open files.

use super::*;

#[tokio::test]
async fn twelve_hundred_watches_share_a_few_connections() {
    let cluster = Cluster::own().await;
    let host = beside_a_neighbour(&cluster).observing("many", greedy::watches()).start().await;
    eventually_within(seconds(120), "the sync", async || {
        host.plugin("many").await["state"] == "active"
    })
    .await;
    assert!(host.usage().files < 64, "{:?}", host.usage());
    prove_neighbour_works(&cluster, &host).await;
}

#[tokio::test]
async fn without_http2_a_plugin_gets_its_share_of_the_files_and_no_more() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy_without_http2();
    let builder =
        beside_a_neighbour(&cluster).through(&proxy).launched_by(container(256, 1024 * MIB, 0));
    let host = builder.start_ready().await;
    add(&host, "many", greedy::watches());
    host.wait_for_finding("TooManyWatches", "256 open files").await;
    add(&host, "later", observer(&cluster, core("Secret")));
    host.wait_for_state("later", "active").await;
    prove_neighbour_works(&cluster, &host).await;
    assert!(host.usage().files < 200, "{:?}", host.usage());

    host.remove_file("many.yaml");
    host.wait_ready().await;
    eventually("the files to be closed", async || host.usage().files < 64).await;
}

#[tokio::test]
async fn the_soft_limit_on_open_files_is_raised() {
    let cluster = Cluster::shared().await;
    let launcher = Command::new("prlimit").arg("--nofile=100:900");
    let host = beside_a_neighbour(&cluster).launched_by(launcher).start_ready().await;
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", host.pid())).unwrap();
    let line = limits.lines().find(|line| line.starts_with("Max open files")).unwrap();
    assert_eq!(line.matches("900").count(), 2, "{line}");
}

#[tokio::test]
async fn a_shared_connection_that_has_died_in_silence_is_replaced_long_before_its_watches_end() {
    let cluster = Cluster::shared().await;
    let link = Link::start(cluster.admin(), Link::UNLIMITED).await;
    let builder = link.host().observing("neighbour", observer(&cluster, core("ConfigMap")));
    let host = builder.flag("--stale-after", "1h").start_ready().await;
    link.silence_open_connections();
    cluster.create(config_map("unheard", json!({}))).await;
    let is_heard = async || !host.requests_to("neighbour").is_empty();
    eventually_within(seconds(150), "a new connection", is_heard).await;
}
