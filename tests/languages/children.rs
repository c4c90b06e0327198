//! Children that are made once, kept or replaced, and the causes of a refusal.

use berth_tests::*;

use crate::language::Language;
use crate::probes::{PROBES, probe, start, wait_for_status};

const SECRETS: &str = "secrets";
/// A Secret's values are in base64.
const FIRST: &str = "Zmlyc3Q=";
const SECOND: &str = "c2Vjb25k";

async fn wait_for_child(cluster: &Cluster, note: &str) -> Value {
    wait_for_status(cluster, "p", &json!({"child": {"note": note}})).await;
    cluster.get(SECRETS, "p").await
}

async fn wait_for_refusal(cluster: &Cluster, name: &str, reason: &str) -> Value {
    let refused = |it: &Value| it["status"]["refusal"]["reason"] == reason;
    cluster.wait_for(PROBES, name, refused).await["status"]["refusal"].take()
}

pub async fn a_child_is_made_once_and_then_kept_without_a_write(language: &Language) {
    let (cluster, _host) = start(language).await;
    let owner = probe(&cluster, "p", "once", FIRST).await;
    let child = wait_for_child(&cluster, FIRST).await;
    assert_eq!(child["metadata"]["ownerReferences"][0]["uid"], owner["metadata"]["uid"]);

    // A key's next call starts once the last has pruned, so each step also checks the one before.
    for _ in 0..2 {
        probe(&cluster, "p", "keep", "p").await;
        wait_for_status(&cluster, "p", &json!({})).await;
        probe(&cluster, "p", "once", SECOND).await;
        assert_eq!(wait_for_child(&cluster, FIRST).await, child);
    }

    probe(&cluster, "p", "keep", "absent").await;
    cluster.wait_gone(SECRETS, "p").await;

    let stranger = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "taken"}});
    let stranger = cluster.create(stranger).await;
    probe(&cluster, "taken", "once", FIRST).await;
    assert_eq!(wait_for_refusal(&cluster, "taken", "NotOwned").await["causes"], json!([]));
    assert_eq!(cluster.get(SECRETS, "taken").await, stranger);
}

pub async fn a_child_is_replaced_only_on_request_and_a_refusal_has_its_causes(language: &Language) {
    let (cluster, _host) = start(language).await;
    probe(&cluster, "p", "apply", FIRST).await;
    let first = wait_for_child(&cluster, FIRST).await;

    probe(&cluster, "p", "apply", SECOND).await;
    let why = "Forbidden: field is immutable when `immutable` is set";
    let refusal = json!({
        "reason": "Invalid",
        "message": format!("Secret \"p\" is invalid: data: {why}"),
        "causes": [["FieldValueForbidden", "data", why]],
    });
    assert_eq!(wait_for_refusal(&cluster, "p", "Invalid").await, refusal);
    assert_eq!(cluster.get(SECRETS, "p").await, first);

    probe(&cluster, "p", "replace", SECOND).await;
    let second = wait_for_child(&cluster, SECOND).await;
    assert_eq!(second["data"]["note"], SECOND);
    assert_ne!(second["metadata"]["uid"], first["metadata"]["uid"]);
}
