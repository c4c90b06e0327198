//! A Plugin's life, and its status.

use berth_tests::bench::variant;
use berth_tests::releases::{
    PLUGINS, grant, offer, plugin, ready, stamp, wait_active, wait_for_reason,
};
use berth_tests::*;

use super::{digest, platform, secret};

#[tokio::test]
async fn a_tag_is_resolved_once_for_each_generation_and_a_quiet_host_is_quiet() {
    let (cluster, registry, host) = platform().await;
    let proxy = cluster.proxy();
    let host = host.through(&proxy).arg("--leader-elect");
    let leader = host.start_ready().await;
    cluster.create(plugin("stamper", &registry.reference("default/stamper:1"), "one")).await;
    let first = wait_active(&cluster, "stamper").await;
    assert_eq!(first["status"]["digest"], leader.plugin("stamper").await["digest"]);
    assert_eq!(
        first["status"]["informers"],
        json!([{"check": "informer-configmaps", "state": "synced"}])
    );
    cluster.wait_for_event(&first, "Active").await;

    let moved = variant("scripted", 2);
    registry.push("default/stamper:1", &moved).await;
    let standby = host.start_ready().await;
    assert_eq!(standby.plugin("stamper").await["digest"], first["status"]["digest"]);

    let asked = || (registry.requests().len(), proxy.count(Match::writes().resource("plugins")));
    let before = asked();
    consistently(seconds(3), "no request", async || asked() == before).await;

    cluster.patch(PLUGINS, "stamper", json!({"spec": {"workers": 2}})).await;
    assert_eq!(wait_active(&cluster, "stamper").await["status"]["digest"], digest(&moved));
    standby.wait_for_plugin("stamper", |it| it["digest"] == digest(&moved)).await;

    cluster.patch(PLUGINS, "stamper", json!({"spec": {"paused": true}})).await;
    assert_eq!(
        wait_for_reason(&cluster, "stamper", "Paused", "").await["status"]["state"],
        "paused"
    );
    cluster.delete(PLUGINS, "stamper").await;
    leader.wait_for_plugin("stamper", Value::is_null).await;
}

#[tokio::test]
async fn ready_waits_for_the_caches_and_the_keys_and_a_watch_that_is_down_removes_nothing() {
    let (cluster, registry, host) = platform().await;
    let proxy = cluster.proxy();
    let host = host.through(&proxy).flag("--stale-after", "3s").start_ready().await;
    offer(&cluster, "stamper").await;
    let (list, write) = (
        proxy.fail(Match::list("configmaps"), 403),
        proxy.hold(Match::writes().resource("configmaps")),
    );
    cluster.create(plugin("stamper", &registry.reference("default/stamper:1"), "one")).await;
    let waiting = wait_for_reason(&cluster, "stamper", "Waiting", "configmaps").await;
    assert_eq!(waiting["status"]["conditions"][1]["type"], "Reconciling");
    assert_eq!(host.readyz().await.status, 200);

    // Nor does it hold up a new replica.
    drop(
        releases::host(&cluster, &registry)
            .await
            .through(&proxy)
            .arg("--leader-elect")
            .start_ready()
            .await,
    );

    list.lift().await;
    wait_for_reason(&cluster, "stamper", "Starting", "").await;
    write.wait_for_hits(1).await;
    consistently(seconds(1), "it to wait for its key", async || {
        ready(&cluster.get(PLUGINS, "stamper").await)["status"] == "False"
    })
    .await;
    write.lift().await;
    wait_active(&cluster, "stamper").await;

    let _down =
        ["plugins", "plugingrants"].map(|kind| proxy.fail(Match::any().resource(kind), 503));
    proxy.cut_connections();
    eventually("the watch of Plugins to be stale", async || {
        host.informers()
            .await
            .iter()
            .any(|it| it["resource"] == "plugins" && it["state"] == "stale")
    })
    .await;
    assert_eq!(stamp(&cluster, "stamper").await, "one");
}

#[tokio::test]
async fn grants_still_hold_while_plugins_cannot_be_watched() {
    let (cluster, registry, host) = platform().await;
    let proxy = cluster.proxy();
    let host = host.through(&proxy).flag("--stale-after", "3s").start_ready().await;
    cluster.create(plugin("stamper", &registry.reference("default/stamper:1"), "one")).await;
    wait_active(&cluster, "stamper").await;
    let _down = proxy.fail(Match::any().resource("plugins"), 503);
    proxy.cut_connections();
    host.wait_for_readyz("[-]informer-plugins.berth.dev").await;
    cluster.delete(releases::GRANTS, "stamper").await;
    host.wait_for_plugin("stamper", Value::is_null).await;
}

#[tokio::test]
async fn a_new_replica_runs_the_last_good_release_while_the_newer_waits_for_a_kind() {
    let (cluster, registry, host) = platform().await;
    let rules = json!([{"apiGroups": ["*"], "resources": ["configmaps", "foos"], "verbs": ["*"]}]);
    cluster.patch(releases::GRANTS, "stamper", json!({"spec": {"allow": {"rules": rules}}})).await;
    let mut host = host.start_ready().await;
    let wanted = |stamp| plugin("stamper", &registry.reference("default/stamper:1"), stamp);
    cluster.apply(wanted("one")).await;
    wait_active(&cluster, "stamper").await;
    let mut newer = wanted("two");
    let foos =
        json!({"name": "foos", "apiVersion": "samplecontroller.k8s.io/v1alpha1", "kind": "Foo"});
    newer["spec"]["config"]["descriptor"]["watches"].as_array_mut().unwrap().push(foos);
    cluster.apply(newer).await;
    wait_for_reason(&cluster, "stamper", "Waiting", "foos").await;

    host.restart().await;
    assert_eq!(stamp(&cluster, "stamper").await, "one");
    cluster.install_crds(repository_file("plugins/sample/crd.yaml")).await;
    wait_active(&cluster, "stamper").await;
    assert_eq!(stamp(&cluster, "stamper").await, "two");
}

#[tokio::test]
async fn a_leader_that_drains_leaves_its_plugins_ready() {
    let (cluster, registry, host) = platform().await;
    let host = host
        .plugin_as("slow", "scripted")
        .settings("slow", json!({"config": releases::stamping("slow", "")}))
        .start_ready()
        .await;
    cluster.create(plugin("stamper", &registry.reference("default/stamper:1"), "one")).await;
    wait_active(&cluster, "stamper").await;
    let script = json!([{"do": "log", "args": "begun"}, {"do": "sleep", "args": 2500}]);
    let name = offer(&cluster, "slow").await;
    cluster
        .patch(
            "configmaps",
            &name,
            json!({"metadata": {"annotations": {"berth.dev/script": script.to_string()}}}),
        )
        .await;
    host.wait_for_log("begun").await;
    host.terminate().await.success();
    assert_eq!(ready(&cluster.get(PLUGINS, "stamper").await)["status"], "True");
}

#[tokio::test]
async fn config_follows_a_secret_and_a_key_that_keeps_failing_gets_an_event() {
    let (cluster, registry, host) = platform().await;
    let _host = host.start_ready().await;
    let mut wanted = plugin("stamper", &registry.reference("default/stamper:1"), "");
    wanted["spec"]["config"].as_object_mut().unwrap().remove("stamp");
    wanted["spec"]["configFrom"] =
        json!({"stamp": {"secretKeyRef": {"name": "words", "key": "word"}}});
    wanted["spec"]["env"] = json!({"PREFIX": "is-"});
    wanted["spec"]["envFromConfig"] = json!({"WORD": "stamp"});
    cluster.create(wanted).await;
    wait_for_reason(&cluster, "stamper", "InvalidSettings", "the Secret words: it does not exist")
        .await;
    cluster.apply(secret("words", json!({"other": "x"}))).await;
    wait_for_reason(&cluster, "stamper", "InvalidSettings", "no key \"word\"").await;
    for word in ["first-secret", "second-secret"] {
        cluster.apply(secret("words", json!({"word": word}))).await;
        eventually_eq("the stamp", json!(word), async || stamp(&cluster, "stamper").await).await;
    }

    wait_active(&cluster, "stamper").await;
    let message = "refused ${config.stamp}, ${last.value.PREFIX}${last.value.WORD}";
    let script =
        json!([{"do": "env"}, {"do": "answer", "args": {"result": "error", "message": message}}]);
    let name = offer(&cluster, "stamper").await;
    let failing = cluster
        .patch(
            "configmaps",
            &name,
            json!({"metadata": {"annotations": {"berth.dev/script": script.to_string()}}}),
        )
        .await;
    assert_eq!(
        cluster.wait_for_event(&failing, "ReconcileFailed").await["message"],
        "refused (hidden), is-(hidden)"
    );
    let plugin = cluster.wait_for(PLUGINS, "stamper", |it| it["status"]["failingKeys"] == 1).await;
    assert_eq!(ready(&plugin)["status"], "True");
}

#[tokio::test]
async fn each_group_runs_its_own_and_a_directory_keeps_its_names() {
    let (cluster, registry, host) = platform().await;
    let module = registry.reference("default/stamper:1");
    let (mut grouped, taken) =
        (grant("grouped", "default", &registry), grant("misbehave", "default", &registry));
    grouped["spec"]["group"] = "edge".into();
    cluster.apply(json!([grouped, taken])).await;
    cluster
        .create_all(["stamper", "grouped", "misbehave"].map(|name| plugin(name, &module, name)))
        .await;
    let (main, edge) = (
        host.clone().plugin("misbehave").start_ready().await,
        host.flag("--group", "edge").start_ready().await,
    );
    for name in ["stamper", "grouped"] {
        wait_active(&cluster, name).await;
    }
    wait_for_reason(&cluster, "misbehave", "InvalidName", "from a directory").await;
    for (host, names) in [(&main, &["misbehave", "stamper"][..]), (&edge, &["grouped"])] {
        assert_eq!(Vec::from_iter(host.plugins().await.iter().map(|it| it["name"].clone())), names);
    }
    assert_eq!(main.plugin("misbehave").await["digest"], digest(berth_tests::module("misbehave")));

    cluster.patch(releases::GRANTS, "stamper", json!({"spec": {"group": "egde"}})).await;
    wait_for_reason(&cluster, "stamper", "Waiting", "a host of the group \"egde\"").await;
    cluster.patch(releases::GRANTS, "stamper", json!({"spec": {"group": "edge"}})).await;
    wait_active(&cluster, "stamper").await;
    assert!(
        main.plugin("stamper").await.is_null() && edge.plugin("stamper").await["state"] == "active"
    );
}

#[tokio::test]
async fn a_restored_plugin_with_a_status_of_another_generation_runs_its_spec() {
    let (cluster, registry, host) = platform().await;
    let before = host.start_ready().await;
    cluster.create(plugin("stamper", &registry.reference("default/stamper:1"), "one")).await;
    wait_active(&cluster, "stamper").await;
    let newer = variant("scripted", 2);
    registry.push("default/stamper:2", &newer).await;
    let status = cluster.get(PLUGINS, "stamper").await["status"].take();

    // Generations start again, so the status is that of a generation 1 with another module.
    drop(before);
    cluster.delete(PLUGINS, "stamper").await;
    cluster.create(plugin("stamper", &registry.reference("default/stamper:2"), "two")).await;
    cluster.patch_status(PLUGINS, "stamper", status).await;
    let _host = host.start_ready().await;
    let plugin = cluster
        .wait_for(PLUGINS, "stamper", |it| {
            it["status"]["digest"] == digest(&newer)
                && it["status"]["lastGood"]["spec"] == it["spec"]
        })
        .await;
    assert_eq!(ready(&plugin)["status"], "True");
}
