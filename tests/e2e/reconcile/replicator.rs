//! The replicator plugin.

use berth_tests::*;

use super::script::MAPS;
use super::{annotated, example_host, example_settings, wait_for_result};

const NAME: &str = "replicator";
const SECRETS: &str = "secrets";
const TO: &str = "berth.dev/replicate-to";

async fn replicate_to(cluster: &Cluster, selector: Value) -> Value {
    cluster.patch(MAPS, "proxy", json!({"metadata": {"annotations": {TO: selector}}})).await
}

/// The namespaces that have a copy of `name`.
async fn copies(cluster: &Cluster, resource: &str, name: &str) -> Vec<String> {
    let (everywhere, named) = (cluster.everywhere(), format!("metadata.name={name}"));
    let copies = everywhere.list_by(resource, "berth.dev/plugin=replicator", &named).await;
    copies.iter().map(|copy| copy["metadata"]["namespace"].as_str().unwrap().to_owned()).collect()
}

fn namespace(name: &str, tier: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"tier": tier}}})
}

fn settings_with_secrets() -> Value {
    let mut settings = example_settings(NAME);
    settings["config"]["secrets"] = true.into();
    settings["allow"]["rules"][1]["resources"] = json!([MAPS, SECRETS]);
    settings
}

/// An object as a backup tool, or a user with kubectl, would create it again.
fn saved(object: &Value, namespace: &str, name: &str) -> Value {
    let mut saved = object.clone();
    let (labels, annotations) = (&object["metadata"]["labels"], &object["metadata"]["annotations"]);
    saved["metadata"] =
        json!({"namespace": namespace, "name": name, "labels": labels, "annotations": annotations});
    saved
}

#[tokio::test]
async fn copies_follow_their_source_and_its_selector_and_leave_strangers_alone() {
    let cluster = Cluster::own().await;
    let mut host = example_host(&cluster, NAME, &example_settings(NAME)).await.start_ready().await;
    let wait_for_copies = async |expected: &[&str]| {
        eventually_eq("the copies", expected, async || copies(&cluster, MAPS, "proxy").await).await;
    };
    let source = cluster.apply(repository_file("plugins/replicator/sample.yaml")).await;
    let team_a = cluster.within("team-a");
    assert_eq!(team_a.wait_exists(MAPS, "proxy").await["data"], source["data"]);

    // Repair, and a change to the source.
    team_a.patch(MAPS, "proxy", json!({"data": {"url": "edited", "added": "x"}})).await;
    team_a.wait_for(MAPS, "proxy", |copy| copy["data"] == source["data"]).await;
    team_a.delete(MAPS, "proxy").await;
    team_a.wait_exists(MAPS, "proxy").await;
    cluster.patch(MAPS, "proxy", json!({"data": {"url": null, "port": "1"}})).await;
    team_a.wait_for(MAPS, "proxy", |copy| copy["data"] == json!({"port": "1"})).await;

    // A stranger stays, and its going makes way.
    cluster.apply(namespace("team-b", "other")).await;
    let team_b = cluster.within("team-b");
    let stranger = team_b.create(config_map("proxy", json!({"mine": "yes"}))).await;
    cluster.apply(namespace("team-b", "team")).await;
    let event = cluster.wait_for_event(&source, "NameTaken").await;
    assert!(event["message"].as_str().unwrap().ends_with("in team-b"));
    assert_eq!(team_b.get(MAPS, "proxy").await, stranger);
    team_b.delete(MAPS, "proxy").await;
    wait_for_copies(&["team-a", "team-b"]).await;

    for (number, bad) in ["tier in (team", "", "tier=a b"].into_iter().enumerate() {
        replicate_to(&cluster, bad.into()).await;
        eventually_eq("the warnings", number + 1, async || {
            let events = cluster.events_about(&source).await.into_iter();
            events.filter(|e| e["reason"] == "InvalidAnnotation" && e["type"] == "Warning").count()
        })
        .await;
        wait_for_result(&host, NAME, "default/proxy", "terminal").await;
        assert_eq!(copies(&cluster, MAPS, "proxy").await, ["team-a", "team-b"]);
    }

    replicate_to(&cluster, "tier=team".into()).await;
    cluster.apply(namespace("team-a", "other")).await;
    wait_for_copies(&["team-b"]).await;
    replicate_to(&cluster, Value::Null).await;
    wait_for_copies(&[]).await;

    replicate_to(&cluster, "tier".into()).await;
    wait_for_copies(&["team-a", "team-b"]).await;
    host.terminate().await;
    cluster.delete(MAPS, "proxy").await;
    host.restart().await;
    wait_for_copies(&[]).await;
}

#[tokio::test]
async fn a_secret_reaches_hundreds_of_namespaces_and_a_restart_writes_nothing() {
    const MANY: usize = 200;
    let cluster = Cluster::own().await;
    cluster.create_all((0..MANY).map(|n| namespace(&format!("n{n}"), "many"))).await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token"}, "data": {"k": "c2VjcmV0"}});
    cluster.apply(annotated(secret, TO, "tier=many")).await;
    cluster.apply(annotated(config_map("map", json!({"k": "v"})), TO, "tier=many")).await;

    let settings = example_settings(NAME);
    let proxy = cluster.proxy();
    let host = example_host(&cluster, NAME, &settings).await.through(&proxy);
    let mut writes = Vec::new();
    for _ in 0..2 {
        let host = host.start_ready().await;
        wait_for_result(&host, NAME, "default/map", "done").await;
        assert_eq!(copies(&cluster, MAPS, "map").await.len(), MANY);
        writes.push(proxy.count(Match::writes()));
    }
    assert_eq!(writes[0], writes[1]);
    assert_eq!(copies(&cluster, "secrets", "token").await.len(), 0);

    let host = example_host(&cluster, NAME, &settings_with_secrets()).await.start_ready().await;
    eventually_eq("the copies", MANY, async || copies(&cluster, "secrets", "token").await.len())
        .await;
    assert_eq!(cluster.within("n7").get("secrets", "token").await["data"]["k"], "c2VjcmV0");
    cluster.delete("secrets", "token").await;
    eventually_eq("the copies", 0, async || copies(&cluster, "secrets", "token").await.len()).await;
    assert!(!host.stderr().contains("c2VjcmV0"));
}

#[tokio::test]
async fn a_copy_is_replaced_when_it_cannot_be_changed() {
    let cluster = Cluster::own().await;
    cluster.apply(namespace("team-a", "team")).await;
    let team_a = cluster.within("team-a");
    let sources = |secret_type: &str, value: &str| {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
            "type": secret_type, "immutable": true, "data": {"password": value},
        });
        let mut map = config_map("login", json!({"password": value}));
        map["immutable"] = true.into();
        json!([annotated(secret, TO, "tier=team"), annotated(map, TO, "tier=team")])
    };
    let wait_for_password = async |resource: &str, value: &str| {
        team_a.wait_for(resource, "login", |it| it["data"] == json!({"password": value})).await
    };
    cluster.create(sources("Opaque", "b2xk")).await;
    let mut host = example_host(&cluster, NAME, &settings_with_secrets()).await.start_ready().await;
    wait_for_password(SECRETS, "b2xk").await;
    let map = wait_for_password(MAPS, "b2xk").await;

    host.terminate().await;
    cluster.delete(SECRETS, "login").await;
    cluster.delete(MAPS, "login").await;
    cluster.create(sources("kubernetes.io/basic-auth", "bmV3")).await;
    host.restart().await;
    assert_eq!(wait_for_password(SECRETS, "bmV3").await["type"], "kubernetes.io/basic-auth");
    // The copy of an immutable source is not immutable, and so changes in place.
    assert_eq!(wait_for_password(MAPS, "bmV3").await["metadata"]["uid"], map["metadata"]["uid"]);

    for resource in [SECRETS, MAPS] {
        for data in [json!({"password": "ZWRpdGVk"}), json!({"added": "eA=="})] {
            team_a.patch(resource, "login", json!({"immutable": true, "data": data})).await;
            assert_ne!(wait_for_password(resource, "bmV3").await["immutable"], true);
        }
    }
}

#[tokio::test]
async fn a_source_may_be_a_user_s_copy_or_a_restore_and_passes_on_no_marks() {
    let cluster = Cluster::own().await;
    cluster.apply(json!([namespace("team-a", "team"), namespace("team-b", "other")])).await;
    let (team_a, team_b) = (cluster.within("team-a"), cluster.within("team-b"));
    let source = annotated(config_map("proxy", json!({"url": "one"})), TO, "tier=team");
    let source = cluster.create(source).await;
    let mut host = example_host(&cluster, NAME, &example_settings(NAME)).await.start_ready().await;
    let copy = team_a.wait_exists(MAPS, "proxy").await;

    // A user copies the copy, marks and all, and has that replicated in turn.
    let fork = annotated(saved(&copy, "default", "fork"), TO, "tier=other");
    let fork = cluster.create(annotated(fork, "selector.berth.dev/other", "x")).await;
    let second = team_b.wait_exists(MAPS, "fork").await["metadata"].take();
    assert_eq!(second["annotations"]["berth.dev/replicated-from"], "default/fork");
    assert_eq!(second["annotations"]["berth.dev/owner-key"], "configmaps:default/fork");
    for (part, mark) in [("labels", "berth.dev/owner"), ("annotations", "berth.dev/child")] {
        assert_ne!(second[part][mark], fork["metadata"][part][mark], "{mark}");
    }
    for mark in [TO, "selector.berth.dev/other"] {
        assert!(second["annotations"][mark].is_null(), "{mark}");
    }

    // A restored source takes its copies back.
    host.terminate().await;
    cluster.delete(MAPS, "proxy").await;
    cluster.create(saved(&source, "default", "proxy")).await;
    host.restart().await;
    cluster.patch(MAPS, "proxy", json!({"data": {"url": "two"}})).await;
    let taken_back = team_a.wait_for(MAPS, "proxy", |it| it["data"]["url"] == "two").await;
    assert_eq!(taken_back["metadata"]["uid"], copy["metadata"]["uid"]);

    replicate_to(&cluster, Value::Null).await;
    team_a.wait_gone(MAPS, "proxy").await;
    wait_for_result(&host, NAME, "default/proxy", "done").await;
    assert_eq!(cluster.get(MAPS, "fork").await, fork);
    assert_eq!(team_b.get(MAPS, "fork").await["metadata"], second);
}
