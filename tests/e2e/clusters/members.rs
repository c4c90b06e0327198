//! Members that join, leave, break and stall. Here each is the one server, behind its own proxy.

use std::path::PathBuf;

use berth_tests::*;

use super::{join, leave, wait_until_forgotten};
use crate::observer::*;

/// Gives each ConfigMap a child Secret `NAME-MEMBER` in each member that is ready, and prunes.
fn spreader(cluster: &Cluster) -> Value {
    let mut descriptor = keyed_by(core("ConfigMap"));
    let copies = json!({"name": "copies", "apiVersion": "v1", "kind": "Secret", "members": true});
    descriptor["watches"].as_array_mut().unwrap().push(copies);
    descriptor["controllers"][0]["owns"] = json!(["copies"]);
    descriptor["writes"] = json!([
        {"apiVersion": "v1", "kind": "Secret", "members": true, "verbs": ["create", "patch", "delete"]},
    ]);
    let prune = json!({"result": "done", "prune": true});
    let steps = json!([
        {"do": "cache.members", "as": "members"},
        {"do": "cache.get", "as": "east", "mayFail": true,
         "args": {"watch": "copies", "member": "east", "namespace": "${key.namespace}", "name": "marker"}},
        {"do": "api.apply", "as": "applied", "each": "${members.value}", "if": "${item.ready}", "mayFail": true,
         "args": {"apiVersion": "v1", "kind": "Secret", "namespace": "${key.namespace}", "member": "${item.name}", "child": true},
         "body": {"metadata": {"name": "${key.name}-${item.name}"}, "type": "a/b", "stringData": {"value": "${object.data.value}"}}},
        {"do": "answer", "args": prune},
    ]);
    let mut settings = script(cluster, descriptor, steps);
    settings["allow"] = json!({"members": true});
    settings
}

struct Fleet {
    cluster: Cluster,
    directory: PathBuf,
    east: Proxy,
    host: Host,
}

impl Fleet {
    /// The members `east` and `west`, each with a copy of `a`.
    async fn start() -> Self {
        let cluster = Cluster::shared().await;
        let (directory, east) = (cluster.temp_dir(), cluster.proxy());
        join(&directory, "east", east.admin());
        join(&directory, "west", cluster.admin());
        let mut settings = spreader(&cluster);
        // On one server, each member would otherwise see the others' copies as unwanted children.
        settings["config"]["steps"][3]["args"]["prune"] = false.into();
        let builder = cluster.host().flag("--members-dir", &directory);
        let host = builder.observing("spreader", settings).start_ready().await;
        let fleet = Self { cluster, directory, east, host };
        fleet.set("a", "one").await;
        fleet.wait_for_copy("a-east", "one").await;
        fleet.wait_for_copy("a-west", "one").await;
        fleet
    }

    async fn set(&self, name: &str, value: &str) {
        self.cluster.apply(config_map(name, json!({"value": value}))).await;
    }

    async fn wait_for_copy(&self, name: &str, value: &str) {
        let value = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, value);
        self.cluster.wait_for("secrets", name, |it| it["data"]["value"] == value).await;
    }

    /// Waits until the plugin is told of these members, each with the reason why it is not ready.
    async fn wait_for_members(&self, expected: Value) {
        let summary = |members: &Value| {
            let members = members["value"].as_array().unwrap().iter();
            Value::from_iter(members.map(|it| (it["name"].as_str().unwrap(), it["reason"].clone())))
        };
        self.host.wait_for_newest("spreader", "members", |it| summary(it) == expected).await;
    }

    async fn status(&self) -> String {
        berth(["status", "--url", &self.host.url("")]).run().await.stdout
    }
}

#[tokio::test]
async fn members_come_and_go_with_their_checks_watches_and_series() {
    let fleet = Fleet::start().await;
    let Fleet { cluster, directory, host, .. } = &fleet;
    let north = cluster.proxy();
    join(directory, "north", north.admin());
    fleet.wait_for_copy("a-north", "one").await;
    host.wait_for_readyz("[+]federatedinformer-north-secrets ok").await;
    north.wait_for_watches("secrets", 1).await;
    let metrics = host.metrics().await;
    for name in ["berth_member_ready", "berth_informer_synced", "rest_client_requests_total"] {
        assert!(metrics.sum(name, &[("member", "north")]) >= Some(1.0), "{name}");
    }
    let listed =
        json!({"name": "north", "error": null, "reason": null, "informers": 1, "synced": 1});
    assert_eq!(host.get("/v1/members").await.json()["items"][1], listed);
    let status = fleet.status().await;
    assert!(status.lines().any(|it| it.split_whitespace().eq(["north", "1/1"])), "{status}");

    cluster.delete("secrets", "a-north").await;
    fleet.wait_for_copy("a-north", "one").await;

    leave(directory, "north");
    fleet.wait_for_members(json!({"east": null, "west": null})).await;
    wait_until_forgotten(host, "north").await;
    north.wait_for_watches("secrets", 0).await;
    assert_eq!(north.count(Match::any().verb(Verb::Delete)), 0);
    assert!(cluster.find("secrets", "a-north").await.is_some());
}

#[tokio::test]
async fn credentials_rotate_without_a_relist_and_another_server_is_listed_anew() {
    let fleet = Fleet::start().await;
    let Fleet { cluster, directory, east, .. } = &fleet;
    let user =
        cluster.user(json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]}])).await;
    let bearer = format!("Bearer {}", user.access().token);
    let rotated = Match::writes().filter(move |it| it.headers["authorization"] == *bearer);
    join(directory, "east", &east.reroute(user.access()));
    eventually("a write with the new token", async || {
        fleet.set("a", &unique("value")).await;
        east.count(rotated.clone()) > 0
    })
    .await;
    assert_eq!(east.count(Match::list("secrets").filter(|it| it.query.contains_key("limit"))), 1);

    // As `kubectl config use-context` leaves it: the old context is still there.
    let moved = cluster.proxy();
    let mut config = east.admin().kubeconfig();
    let other = moved.admin().kubeconfig().to_string().replace("\"berth\"", "\"moved\"");
    let other: Value = serde_json::from_str(&other).unwrap();
    for list in ["contexts", "clusters", "users"] {
        config[list].as_array_mut().unwrap().push(other[list][0].clone());
    }
    config["current-context"] = "moved".into();
    write_atomically(&directory.join("east.yaml"), config.to_string());
    moved.wait_for_watches("secrets", 1).await;
    east.wait_for_watches("secrets", 0).await;
    fleet.set("a", "two").await;
    moved.wait_for_requests(Match::writes(), 1).await;
}

#[tokio::test]
async fn a_broken_kubeconfig_fails_its_member_alone_and_shows_no_credential() {
    let fleet = Fleet::start().await;
    let Fleet { cluster, directory, host, east } = &fleet;
    write_atomically(&directory.join("east.yaml"), "users:\n- name: a\n  user: hunter2\n");
    let mut hanging = cluster.admin().kubeconfig();
    hanging["users"][0]["user"] = json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "command": "sleep", "args": ["600"],
        "interactiveMode": "Never",
    }});
    write_atomically(&directory.join("hung.yaml"), hanging.to_string());
    write_atomically(&directory.join("Not_A_Name.yaml"), "hunter2");
    write_atomically(&directory.join("ca.crt"), "hunter2");
    join(directory, "north", cluster.admin());

    let invalid = "InvalidKubeconfig";
    fleet
        .wait_for_members(json!({"east": invalid, "hung": invalid, "north": null, "west": null}))
        .await;
    host.wait_for_newest("spreader", "east", |it| it["error"]["reason"] == "NotSynced").await;
    host.wait_for_readyz("[-]federatedinformer-east-secrets failed: InvalidKubeconfig").await;
    fleet.set("a", "two").await;
    fleet.wait_for_copy("a-west", "two").await;
    assert_eq!(host.get("/readyz/started").await.status, 200);
    assert_eq!(host.metrics().await.sum("berth_member_ready", &[("member", "east")]), Some(0.0));

    let (status, members) = (fleet.status().await, host.get("/v1/members").await.body);
    assert_says(
        &status.clone().into(),
        &["east.yaml", "line 3", "credential helper", "Not_A_Name.yaml"],
    );
    assert_says(&members.clone().into(), &["east.yaml", invalid]);
    assert!(![status, members, host.stderr()].concat().contains("hunter2"));

    join(directory, "east", east.admin());
    fleet.wait_for_copy("a-east", "two").await;
}

#[tokio::test]
async fn a_member_that_is_down_fails_its_check_and_its_reads_until_it_returns() {
    let fleet = Fleet::start().await;
    let Fleet { cluster, host, east, .. } = &fleet;
    let outage = east.refuse().await;
    host.wait_for_readyz("[-]federatedinformer-east-secrets failed: Unreachable").await;
    fleet.wait_for_members(json!({"east": "Unreachable", "west": null})).await;
    host.wait_for_newest("spreader", "east", |it| it["error"]["reason"] == "NotSynced").await;
    assert_eq!(host.plugin("spreader").await["state"], "active");
    assert_eq!(host.get("/readyz?exclude=federatedinformer-east-*").await.status, 200);
    assert_says(&fleet.status().await.into(), &["east", "0/1", "Unreachable"]);

    cluster.create(secret("marker")).await;
    let reads = host.results_named("spreader", "east").len();
    outage.lift().await;
    host.wait_for_newest("spreader", "east", |it| it["value"].is_object()).await;
    let since = host.results_named("spreader", "east").split_off(reads);
    assert!(since.iter().all(|it| it["ok"] == false || it["value"].is_object()), "{since:?}");
    host.wait_ready().await;
}

#[tokio::test]
async fn a_member_that_is_away_is_never_pruned_in() {
    let cluster = Cluster::shared().await;
    let (directory, east) = (cluster.temp_dir(), cluster.proxy());
    join(&directory, "east", east.admin());
    let builder = cluster.host().flag("--members-dir", &directory);
    let mut host = builder.observing("spreader", spreader(&cluster)).start_ready().await;
    let set = async |value: &str| cluster.apply(config_map("a", json!({"value": value}))).await;
    set("first").await;
    let copy = cluster.wait_exists("secrets", "a-east").await;

    // Each call that finds the member away applies nothing to it, and asks for a prune.
    for restart in [false, true, false] {
        let outage = east.refuse().await;
        if restart {
            host.restart().await;
        }
        let source = set(&unique("value")).await;
        host.wait_for_request("spreader", "a", |it| it["object"]["data"] == source["data"]).await;
        host.wait_for_newest("spreader", "members", |it| it["value"][0]["ready"] == false).await;
        let before = cluster.get("secrets", "a-east").await;
        outage.lift().await;
        let after = cluster.wait_for("secrets", "a-east", |it| it["data"] != before["data"]).await;
        assert_eq!(after["metadata"]["uid"], copy["metadata"]["uid"]);
    }
    assert_eq!(east.count(Match::any().verb(Verb::Delete)), 0);
}

#[tokio::test]
async fn a_key_sees_its_own_writes_to_a_member_whose_watch_is_late() {
    let cluster = Cluster::shared().await;
    let (directory, east) = (cluster.temp_dir(), cluster.proxy());
    join(&directory, "east", east.admin());
    let target = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "${key.namespace}", "member": "east", "child": true});
    let mut settings = spreader(&cluster);
    settings["config"]["steps"] = json!([
        {"do": "cache.list", "as": "children", "args": {"watch": "copies", "member": "east"}},
        {"do": "answer", "if": {"value": "${children.count}", "above": 2}, "args": {"result": "done"}},
        {"do": "api.create", "unless": "${cacheBehind}", "args": target, "body": {"metadata": {"generateName": "child-"}}},
        {"do": "answer", "args": {"result": "requeue"}},
    ]);
    let builder = cluster.host().flag("--members-dir", &directory);
    let host = builder.observing("keeper", settings).start_ready().await;

    east.delay_events(Match::watch("secrets"), seconds(1));
    cluster.create(config_map("a", json!({}))).await;
    host.wait_for_newest("keeper", "children", |it| it["count"] == 3).await;
    assert_eq!(cluster.list("secrets").await.len(), 3);
}

#[tokio::test]
async fn a_frozen_member_is_waited_for_once_and_catches_up_when_it_thaws() {
    let fleet = Fleet::start().await;
    let keys = Vec::from_iter((0..24).map(|n| format!("k{n}")));
    let freeze = fleet.east.freeze();
    for key in &keys {
        fleet.set(key, "one").await;
    }
    for key in &keys {
        fleet.wait_for_copy(&format!("{key}-west"), "one").await;
    }
    let results = fleet.host.results_named("spreader", "applied");
    let address = fleet.east.admin().server.replace("https://", "");
    let waited = results.iter().filter(|it| it["error"].to_string().contains(&address)).count();
    assert!((1..keys.len() / 2).contains(&waited), "{waited} calls waited");
    fleet.host.wait_for_readyz("[-]federatedinformer-east-secrets failed: Unreachable").await;

    freeze.lift().await;
    for key in &keys {
        fleet.wait_for_copy(&format!("{key}-east"), "one").await;
    }
    fleet.host.wait_ready().await;
}

#[tokio::test]
async fn a_slow_member_gets_one_write_at_a_time_while_the_others_go_ahead() {
    let fleet = Fleet::start().await;
    let keys = Vec::from_iter((0..24).map(|n| format!("k{n}")));
    let slowness = fleet.east.delay(Match::writes(), seconds(4));
    for key in &keys {
        fleet.set(key, "one").await;
    }
    for key in &keys {
        fleet.wait_for_copy(&format!("{key}-west"), "one").await;
    }
    assert!(slowness.hits() < keys.len() / 2, "{} calls waited", slowness.hits());
    eventually("a slow write to succeed", async || {
        let results = fleet.host.results_named("spreader", "applied");
        let name =
            |it: &Value| it["value"]["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        results.iter().map(name).any(|name| name.starts_with('k') && name.ends_with("-east"))
    })
    .await;
    assert_eq!(fleet.host.readyz().await.status, 200);

    slowness.lift().await;
    for key in &keys {
        fleet.wait_for_copy(&format!("{key}-east"), "one").await;
    }
}

#[tokio::test]
async fn without_the_grant_a_plugin_loads_and_every_call_for_a_member_is_refused() {
    let cluster = Cluster::shared().await;
    let (directory, east) = (cluster.temp_dir(), cluster.proxy());
    join(&directory, "east", east.admin());
    let mut settings = spreader(&cluster);
    settings["allow"]["members"] = false.into();
    let steps = &mut settings["config"]["steps"];
    (steps[0]["mayFail"], steps[2]["each"]) =
        (true.into(), json!([{"name": "east", "ready": true}]));
    cluster.create(config_map("a", json!({"value": "one"}))).await;
    let builder = cluster.host().flag("--members-dir", &directory);
    let host = builder.observing("spreader", settings).start_ready().await;

    for call in ["members", "east", "applied"] {
        let error = host.wait_for_newest("spreader", call, |_| true).await["error"].take();
        assert_eq!(error["reason"], "NotGranted");
        assert_says(&error["message"], &["members: true"]);
    }
    assert_eq!(east.count(Match::any().filter(|it| !it.uri.starts_with("/version"))), 0);
    assert!(!host.readyz().await.body.contains("federatedinformer"));
}

#[tokio::test]
async fn a_write_to_an_unknown_member_is_known_not_to_have_happened() {
    let cluster = Cluster::shared().await;
    cluster.apply(config_map("a", json!({}))).await;
    let target = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "${key.namespace}", "name": "a", "member": "north"});
    let mut settings = spreader(&cluster);
    settings["config"]["steps"] =
        json!([{"do": "api.delete", "as": "deleted", "args": target, "mayFail": true}]);
    let host = cluster.host().observing("spreader", settings).start_ready().await;
    host.wait_for_newest("spreader", "deleted", |it| it["error"]["reason"] == "NotSynced").await;
}
