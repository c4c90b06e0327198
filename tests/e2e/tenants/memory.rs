//! What caches take of the memory, and their limits.

use super::*;

fn of_secrets(api: &Api) -> Value {
    let mut settings = greedy::watching([json!({"kind": "Secret"})]);
    settings["namespaces"] = json!([api.namespace()]);
    settings
}

#[tokio::test]
async fn a_hundred_watches_of_the_same_secrets_hold_them_once() {
    let cluster = Cluster::shared().await;
    greedy::create_secrets(&cluster, 50, 100_000).await;
    let host = beside_a_neighbour(&cluster).start_ready().await;
    let before = host.usage().rss;
    add(&host, "copies", greedy::copies(cluster.namespace()));
    let is_counted =
        |it: &Value| it["state"] == "active" && it["cacheBytes"].as_u64() < Some(6 * MIB);
    let plugin = host.wait_for_plugin("copies", is_counted).await;
    assert!(plugin["cacheBytes"].as_u64() > Some(5_000_000));
    assert!(plugin["informers"].as_array().unwrap().iter().all(|it| it["objects"] == 50));
    assert!(host.metrics().await.sum("berth_cache_memory_bytes", &[]) < Some(6e6));
    assert!(host.usage().rss < before + 30 * MIB, "{before} became {:?}", host.usage());
}

#[tokio::test]
async fn large_objects_are_listed_and_listed_again_with_little_more_than_they_take() {
    let cluster = Cluster::own().await;
    greedy::create_secrets(&cluster, 127, 1_000_000).await;
    let proxy = cluster.proxy();
    let host = beside_a_neighbour(&cluster).through(&proxy).start_ready().await;
    let before = host.usage().rss;
    host.reset_peak_rss();
    add(&host, "large", of_secrets(&cluster));
    let store =
        host.wait_for_state("large", "active").await["informers"][0]["bytes"].as_u64().unwrap();
    proxy.inject_error(Match::watch("secrets"), 410).await;
    host.wait_for_plugin("large", |it| it["informers"][0]["lists"] == 2).await;
    let peak = host.usage().peak_rss - before;
    assert!(store > 127_000_000 && peak < store * 13 / 10, "a peak of {peak} for {store}");
}

#[tokio::test]
async fn a_plugin_past_its_limit_waits_with_the_figure_until_the_limit_is_raised() {
    let cluster = Cluster::shared().await;
    greedy::create_secrets(&cluster, 20, 100_000).await;
    let mut limited = of_secrets(&cluster);
    limited["limits"] = json!({"cache": "1Mi"});
    let builder = beside_a_neighbour(&cluster).observing("limited", limited.clone());
    let host = builder.observing("same", of_secrets(&cluster)).start().await;
    let finding = host.wait_for_finding("CacheTooLarge", "limits.cache is 1Mi").await;
    assert_says(&finding["message"], &["the plugin's caches need "]);
    assert_says(&host.wait_for_state("limited", "waiting").await["message"], &["CacheTooLarge"]);
    host.wait_for_state("same", "active").await;
    assert_eq!(host.reconciles("limited").await, 0);

    limited["limits"]["cache"] = "3Mi".into();
    host.put_settings("limited", limited);
    host.wait_ready().await;
}

#[tokio::test]
async fn a_running_plugin_that_outgrows_its_limit_sees_no_deletion_and_catches_up_later() {
    let cluster = Cluster::shared().await;
    cluster.create(json!([secret("stays"), secret("goes")])).await;
    let mut settings = counter(&cluster, core("Secret"));
    let keyed = json!({"name": "keyed", "primary": "things"});
    settings["config"]["descriptor"]["controllers"].as_array_mut().unwrap().push(keyed);
    (settings["config"]["controllers"], settings["limits"]) =
        (json!({"keyed": []}), json!({"cache": "512Ki"}));
    let host = cluster.host().observing("limited", settings).start_ready().await;
    host.wait_for_count("limited", 2).await;
    greedy::create_secrets(&cluster, 1, 600_000).await;
    host.wait_for_finding("CacheTooLarge", "limits.cache").await;
    cluster.delete("secrets", "goes").await;
    cluster.delete("secrets", "large-0").await;
    host.wait_for_count("limited", 1).await;
    assert!(!host.counts("limited").contains(&0));
    assert!(
        host.requests_to("limited")
            .iter()
            .all(|it| it["key"]["name"] != "stays" || it["gone"] == false)
    );
}

#[tokio::test]
async fn past_the_limit_of_the_host_the_newcomer_waits_and_runs_when_there_is_room() {
    let cluster = Cluster::shared().await;
    let other = cluster.new_namespace(json!({})).await;
    greedy::create_secrets(&cluster, 6, 1_000_000).await;
    greedy::create_secrets(&other, 4, 1_000_000).await;
    let builder = beside_a_neighbour(&cluster).observing("first", of_secrets(&cluster));
    let host = builder.flag("--max-cache-memory", "8Mi").start_ready().await;
    add(&host, "second", of_secrets(&other));
    let finding = host.wait_for_finding("CacheTooLarge", "--max-cache-memory is 8Mi").await;
    assert_eq!(finding["plugins"], json!(["second"]));
    prove_neighbour_works(&cluster, &host).await;
    assert_eq!(host.plugin("first").await["informers"][0]["lists"], 1);

    host.remove_plugin("first");
    host.wait_for_state("second", "active").await;
}
