//! Functions that give keys and index values, updates, a single instance and a role.

use berth_tests::*;

use crate::language::{Language, PLUGIN};
use crate::probes::{prepared, probe, wait_for_status};

pub async fn functions_give_keys_and_index_values_and_objects_are_updated_and_swept(
    language: &Language,
) {
    let cluster = prepared().await;
    let pointing = |name, to| config_map(name, json!({"to": to}));
    let mut old = pointing("old", "c");
    old["metadata"]["labels"] = json!({"old": ""});
    cluster.create(json!([pointing("x", "a"), pointing("y", "a"), old])).await;
    let host = language.mapping(&cluster).await.start_ready().await;

    probe(&cluster, "p", "move", "x").await;
    wait_for_status(&cluster, "p", &json!({"a": ["y"], "b": ["x"]})).await;
    assert_eq!(names(&cluster.list("configmaps").await), ["x", "y"]);
    assert_eq!(cluster.get("configmaps", "x").await["data"], json!({"to": "b"}));

    probe(&cluster, "q", "wait", "").await;
    let why = format!("/v1/plugins/{PLUGIN}/why?key={}/q", cluster.namespace());
    eventually("its first call", async || {
        host.get(&why).await.json()["items"][0]["calls"][0].is_object()
    })
    .await;
    cluster.patch("configmaps", "y", json!({"data": {"to": "q"}})).await;
    wait_for_status(&cluster, "q", &json!({"woken": true})).await;
}

pub async fn a_single_instance_counts_its_own_writes_and_reads_within_its_role(
    language: &Language,
) {
    let cluster = prepared().await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"k": "dg=="}});
    cluster.create(secret).await;
    let host = language.mapping(&cluster).await.start_ready().await;
    assert_eq!(host.plugin(PLUGIN).await["controllers"][0]["workers"], 1);
    probe(&cluster, "p", "count", "").await;
    wait_for_status(&cluster, "p", &json!({"calls": 3})).await;

    probe(&cluster, "q", "start", "s").await;
    let greeting = if language.has_environment() { "grüß dich" } else { "" };
    wait_for_status(&cluster, "q", &json!({"data": {"k": "dg=="}, "greeting": greeting})).await;
}
