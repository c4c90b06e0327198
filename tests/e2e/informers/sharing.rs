//! What an informer holds, who shares it, and what the status says of it.

use berth_tests::*;

use crate::observer::*;

#[tokio::test]
async fn a_shared_watch_outlives_its_first_plugin_and_ends_with_the_last() {
    let cluster = Cluster::shared().await;
    let (proxy, settings) = (cluster.proxy(), observer(&cluster, core("ConfigMap")));
    let builder = cluster.host().through(&proxy).observing("first", settings.clone());
    let host = builder.start_ready().await;
    host.put_settings("second", settings);
    host.put_plugin("second", "scripted");
    host.wait_for_state("second", "active").await;
    assert_eq!(host.informers().await[0]["subscribers"], json!(["first", "second"]));
    proxy.wait_for_watches("configmaps", 1).await;

    host.remove_plugin("first");
    host.wait_for_plugin("first", Value::is_null).await;
    cluster.create(config_map("later", json!({}))).await;
    host.wait_for_request("second", "later", |_| true).await;
    assert_eq!(proxy.count(Match::list("configmaps")), 1);
    assert!(host.requests_to("first").is_empty());

    host.remove_plugin("second");
    proxy.wait_for_watches("configmaps", 0).await;
    assert!(host.informers().await.is_empty());
}

#[tokio::test]
async fn ten_plugins_on_one_kind_make_one_list_and_one_watch() {
    let cluster = Cluster::shared().await;
    let (proxy, settings) = (cluster.proxy(), observer(&cluster, core("ConfigMap")));
    let plugins = Vec::from_iter((0..10).map(|n| format!("plugin-{n}")));
    let add = |builder: HostBuilder, name: &String| builder.observing(name, settings.clone());
    let host = plugins.iter().fold(cluster.host().through(&proxy), add).start_ready().await;

    cluster.create(config_map("a", json!({}))).await;
    for plugin in &plugins {
        host.wait_for_request(plugin, "a", |_| true).await;
    }
    proxy.wait_for_watches("configmaps", 1).await;
    assert_eq!((proxy.count(Match::list("configmaps")), proxy.count(Match::discovery())), (1, 1));
    let informers = host.informers().await;
    assert_eq!((informers.len(), &informers[0]["subscribers"]), (1, &json!(plugins)));
}

#[tokio::test]
async fn a_metadata_watch_never_fetches_the_rest() {
    let cluster = Cluster::shared().await;
    let (proxy, mut watch) = (cluster.proxy(), core("ConfigMap"));
    watch["metadataOnly"] = true.into();
    let object = |name| labelled(config_map(name, json!({"big": "x".repeat(50_000)})), "a", "b");
    cluster.create(object("listed")).await;
    let builder = cluster.host().through(&proxy).observing("watcher", observer(&cluster, watch));
    let host = builder.start_ready().await;
    cluster.create(object("watched")).await;

    for name in ["listed", "watched"] {
        let object = host.wait_for_request("watcher", name, |_| true).await["object"].take();
        let mut metadata = cluster.get("configmaps", name).await["metadata"].take();
        metadata.as_object_mut().unwrap().remove("managedFields");
        assert_eq!(object, json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    }
    for request in proxy.requests(Match::any().resource("configmaps")) {
        assert!(request.headers["accept"].to_str().unwrap().contains("PartialObjectMetadata"));
    }
    let informer = host.informers().await.remove(0);
    assert!(informer["metadataOnly"] == true && informer["bytes"].as_u64() < Some(2000));
}

#[tokio::test]
async fn objects_enter_and_leave_a_watch_by_its_selectors_and_namespace() {
    let cluster = Cluster::shared().await;
    let elsewhere = cluster.new_namespace(json!({})).await;
    let mut watch = core("ConfigMap");
    watch["labelSelector"] = "tier in (web, api), !skip".into();
    watch["fieldSelector"] = "metadata.name!=barred".into();
    let host = cluster.host().observing("watcher", observer(&cluster, watch)).start_ready().await;
    let object = |name, tier| labelled(config_map(name, json!({})), "tier", tier);

    elsewhere.create(object("foreign", "web")).await;
    cluster.create(json!([object("barred", "web"), object("mover", "db")])).await;
    cluster.create(labelled(object("skipped", "web"), "skip", "")).await;
    cluster.apply(object("mover", "api")).await;
    host.wait_for_request("watcher", "mover", |request| request["causes"] == json!(["added"]))
        .await;
    cluster.apply(object("mover", "db")).await;
    host.wait_for_request("watcher", "mover", |request| request["gone"] == true).await;
    assert_eq!(host.requests_to("watcher").len(), 2);
}

#[tokio::test]
async fn the_status_has_the_fields_that_scripts_rely_on() {
    let cluster = Cluster::shared().await;
    cluster
        .create(json!([config_map("good", json!({})), config_map("bad", json!({"a": "b"}))]))
        .await;
    let refuse = json!({"result": "terminal", "message": "no good"});
    let steps = json!([{"do": "answer", "if": "${object.data.a}", "args": refuse}]);
    let settings = script(&cluster, keyed_by(core("ConfigMap")), steps);
    let host = cluster.host().observing("watcher", settings).start_ready().await;
    let ended = json!({"success": 1, "error": 1});
    let plugin = host.wait_for_plugin("watcher", |plugin| plugin["reconciles"] == ended).await;

    let digest = <sha2::Sha256 as sha2::Digest>::digest(module("scripted"));
    let digest = String::from_iter(digest.iter().map(|byte| format!("{byte:02x}")));
    let has = |item: &Value, fields: Value| {
        for (field, value) in fields.as_object().unwrap() {
            assert_eq!(item.get(field), Some(value), "{field} of {item}");
        }
    };
    has(
        &plugin,
        json!({
            "name": "watcher", "state": "active", "reason": null, "digest": format!("sha256:{digest}"),
            "candidate": null, "queued": 0, "failingKeys": 1,
        }),
    );
    assert_says(&plugin["lastError"], &["no good"]);
    assert_eq!(host.plugins().await[0]["digest"], plugin["digest"]);
    let listed = host.informers().await.remove(0);
    has(&listed, json!({"subscribers": ["watcher"], "namespace": cluster.namespace()}));
    for informer in [&plugin["informers"][0], &listed] {
        has(
            informer,
            json!({"check": "informer-configmaps", "state": "synced", "reason": null, "objects": 2}),
        );
        assert!(informer["syncSeconds"].as_f64() > Some(0.0));
    }

    host.put_file("watcher.wasm", "not a module");
    let refused = |plugin: &Value| plugin["candidate"]["error"].is_string();
    let after = host.wait_for_plugin("watcher", refused).await;
    has(&after, json!({"state": "active", "digest": plugin["digest"]}));
    assert_says(&after["candidate"]["digest"], &["sha256:"]);
}
