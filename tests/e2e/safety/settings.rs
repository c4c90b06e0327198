//! What each of a plugin's settings does.

use std::time::Instant;

use super::*;

#[tokio::test]
async fn a_value_from_a_file_follows_its_rotation_and_is_never_shown() {
    let cluster = Cluster::shared().await;
    let file = cluster.temp_dir().join("token");
    write_atomically(&file, "first-s3cret\n");
    let steps = json!([
        stamp("${config.token}"),
        {"do": "log", "args": {"message": "using ${config.token}", "fields": {"t": "${config.token}"}}},
        {"do": "event", "args": {"reason": "Used", "message": "using ${config.token}"}},
        {"do": "api.get", "args": target("${config.token}")},
        {"do": "answer", "args": {"result": "terminal", "message": "rejected ${config.token}"}},
    ]);
    let settings = with(&script(&cluster, steps), json!({"configFrom": {"token": {"file": file}}}));
    let object = cluster.apply(source("a")).await;
    let host = scripted(&cluster, &settings).flag("--log-level", "trace").start_ready().await;
    wait_for_stamp(&cluster, "a", "first-s3cret").await;
    assert_eq!(failure_of(&host, "a").await, "rejected (hidden)");

    write_atomically(&file, "second-s3cret\r\n");
    wait_for_stamp(&cluster, "a", "second-s3cret").await;

    std::fs::remove_file(&file).unwrap();
    let unreadable = |plugin: &Value| says(&plugin["candidate"]["error"], "configFrom.token");
    assert_eq!(host.wait_for_plugin("scripted", unreadable).await["state"], "active");

    assert_eq!(cluster.wait_for_event(&object, "Used").await["message"], "using (hidden)");
    let key = format!("{}/a", cluster.namespace());
    let why = berth(["why", "scripted", &key, "-o", "json", "--url", &host.url("")]).run().await;
    let mut shown = vec![why.success()];
    assert_says(&shown[0], "(hidden)");
    for path in ["/", "/v1/plugins", "/v1/informers", "/metrics", "/readyz?verbose"] {
        shown.push(host.get(path).await.body);
    }
    assert!(shown.iter().all(|text| !text.contains("s3cret")), "{shown:#?}");
    let log = host.stderr();
    assert_eq!(log.lines().find(|line| line.contains("s3cret")), None);
}

#[tokio::test]
async fn a_pinned_plugin_runs_no_other_module() {
    let cluster = Cluster::shared().await;
    let (pinned, other) = (digest(&module("misbehave")), digest(&module("sample")));
    let host = cluster.host().confined("misbehave", json!({"sha256": other})).start().await;
    let failed = host.wait_for_state("misbehave", "failed").await;
    assert_says(&failed["message"], &format!("it is {pinned}, but"));

    host.put_settings("misbehave", json!({"namespaces": [cluster.namespace()], "sha256": pinned}));
    host.wait_for_state("misbehave", "active").await;
    host.put_plugin("misbehave", "sample");
    let refused = |plugin: &Value| says(&plugin["candidate"]["error"], "pins");
    let plugin = host.wait_for_plugin("misbehave", refused).await;
    assert_eq!([&plugin["digest"], &plugin["candidate"]["digest"]], [&pinned, &other]);
    prove_healthy(&cluster).await;
}

#[tokio::test]
async fn one_module_runs_under_several_names_each_with_its_own_settings() {
    let cluster = Cluster::shared().await;
    let second = cluster.new_namespace(json!({})).await;
    let settings = |api: &Api, mark| {
        let own = json!({"module": "scripted-1.0.wasm", "namespaces": [api.namespace()]});
        with(&script(&cluster, json!([stamp(mark)])), own)
    };
    let host = (cluster.host().file("scripted-1.0.wasm", module("scripted")))
        .settings("one", settings(&cluster, "one"))
        .settings("two", settings(&second, "two"));
    let host = host.start_ready().await;
    for (api, name) in [(&*cluster, "one"), (&second, "two")] {
        api.apply(source("a")).await;
        wait_for_stamp(api, "a", name).await;
        let managers = &api.get("configmaps", "a").await["metadata"]["managedFields"];
        assert_says(managers, &format!("berth/{name}"));
    }
    assert_eq!(host.plugins().await.len(), 2);
}

#[tokio::test]
async fn a_paused_plugin_keeps_its_events_and_resumes_only_with_its_new_config() {
    let cluster = Cluster::shared().await;
    cluster.apply(source("doomed")).await;
    let paused = with(&script(&cluster, json!([stamp("old")])), json!({"paused": true}));
    let proxy = cluster.proxy();
    let host = scripted(&cluster, &paused).through(&proxy).start_ready().await;
    host.wait_for_plugin("scripted", |plugin| plugin["informers"][0]["state"] == "synced").await;
    cluster.delete("configmaps", "doomed").await;
    cluster.apply(source("a")).await;
    let plugin = host.wait_for_plugin("scripted", |plugin| plugin["queued"] == 2).await;
    assert_eq!(plugin["state"], "paused");
    assert_eq!(host.reconciles("scripted").await, 0);

    host.put_settings("scripted", script(&cluster, json!([stamp("new")])));
    wait_for_stamp(&cluster, "a", "new").await;
    eventually("the deletion to be handled", async || {
        host.logs_saying("scripted call")
            .iter()
            .any(|line| line["fields"]["request"]["gone"] == true)
    })
    .await;
    assert!(proxy.requests(Match::writes()).iter().all(|it| it.json()["data"]["mark"] == "new"));
}

#[tokio::test]
async fn an_optional_plugin_that_fails_or_waits_leaves_the_host_ready() {
    let cluster = Cluster::shared().await;
    let mut waiting = script(&cluster, json!([]));
    waiting["config"]["descriptor"]["watches"][0]["apiVersion"] =
        Crd::unique("ConfigMap").api_version().into();
    let optional = json!({"optional": true});
    let host = scripted(&cluster, &with(&waiting, optional.clone()));
    let host = host.file("broken.wasm", "text").settings("broken", optional).start().await;
    host.wait_for_state("broken", "failed").await;
    let ready = host.wait_for_readyz("optional: KindNotServed").await;
    assert_eq!(ready.status, 200, "{ready:?}");

    host.put_settings("scripted", waiting);
    assert_eq!(host.wait_for_readyz("[-]plugin-scripted failed").await.status, 500);
}

#[tokio::test]
async fn writes_keep_to_their_rate_whose_waits_count_against_no_timeout_and_no_other_plugin() {
    let cluster = Cluster::shared().await;
    let steps = json!([with(&stamp("${item}th"), json!({"each": 8})), stamp("done")]);
    let limits = json!({"limits": {"writesPerSecond": 1, "timeout": "5s"}});
    let proxy = cluster.proxy();
    let host = scripted(&cluster, &with(&script(&cluster, steps), limits))
        .confined("misbehave", json!({}))
        .through(&proxy);
    let host = host.start_ready().await;
    let began = Instant::now();
    cluster.apply(source("a")).await;
    prove_healthy(&cluster).await;
    wait_for_stamp(&cluster, "a", "done").await;

    let plugin = host.wait_for_plugin("scripted", |it| it["reconciles"]["success"] != 0).await;
    assert_eq!(plugin["reconciles"]["error"], 0, "{plugin}");
    for (position, write) in (0..).zip(proxy.requests(Match::writes().name("a"))) {
        assert!(write.at - began >= seconds(position), "write {position} came early");
    }
}

#[tokio::test]
async fn a_plugin_with_many_workers_has_a_bounded_share_of_the_client() {
    let cluster = Cluster::shared().await;
    cluster.create_all((0..48).map(|n| source(&format!("source-{n}")))).await;
    let greedy = json!({"workers": 48, "limits": {"timeout": "1h"}});
    let proxy = cluster.proxy();
    let stuck = proxy.hold(Match::writes().filter(|write| write.name.starts_with("source-")));
    let host = scripted(&cluster, &with(&script(&cluster, json!([stamp("done")])), greedy));
    let host = host.confined("misbehave", json!({})).through(&proxy).start_ready().await;

    eventually_eq("the calls", 48, async || host.logs_saying("scripted call").len()).await;
    stuck.wait_for_hits(32).await;
    prove_healthy(&cluster).await;
    assert_eq!(stuck.hits(), 32);
    stuck.lift().await;
    host.wait_for_plugin("scripted", |it| it["reconciles"]["success"].as_u64() >= Some(48)).await;
}
