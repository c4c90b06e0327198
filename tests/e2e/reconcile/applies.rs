//! An apply stores what it says, and is skipped only if that is so already.

use berth_tests::*;

use super::script::*;
use super::wait_for_result;

/// It applies `body` as the child `kid` of that kind.
fn keeper(api_version: &str, kind: &str, body: Value) -> Script {
    let kind = json!({"apiVersion": api_version, "kind": kind});
    let args = with(with(target("kid"), kind.clone()), json!({"child": true}));
    Script::new(json!([{"do": "api.apply", "args": args, "body": body, "quiet": true}]))
        .declare("watches", with(kind.clone(), json!({"name": "kids"})))
        .declare("writes", with(kind, json!({"verbs": ["create", "patch"]})))
        .controller("owns", json!(["kids"]))
}

#[tokio::test]
async fn any_text_and_any_number_arrives_intact() {
    let stage = Stage::new().await;
    let crd = Crd::unique("Thing");
    stage.install_crds(crd.definition()).await;
    let plane = String::from_iter(('\0'..='\u{ffff}').chain(['\u{10000}', '😀', char::MAX]));
    let odd = [
        "a\u{85}b",
        " a \u{2028} b ",
        "\u{feff}",
        "---\n...\n",
        "<<",
        "~",
        "0o17",
        "*a &b !c #d",
        "\\u0041\\",
    ];
    let keys = odd.iter().map(|it| it.to_string()).chain(["k".repeat(3000), "\u{85}".repeat(300)]);
    let spec = json!({
        "plane": plane, "values": odd, "keys": Value::from_iter(keys.map(|key| (key, "v"))),
        "numbers": [i64::MAX, i64::MIN, 0.1, 1.5e300, 5e-324],
    });
    stage.apply(source("a")).await;
    // Passed as text, so that the plugin's own parser has no part in it.
    stage.set("a", "body", json!({"spec": spec})).await;
    let script = keeper(&crd.api_version(), &crd.kind, json!("${object.data.body}"));
    let _host = stage.start(&script).await;
    assert!(stage.wait_exists(&crd.resource(), "kid").await["spec"] == spec);
}

#[tokio::test]
async fn a_superset_in_an_atomic_field_is_repaired_at_once_and_after_a_restart() {
    const POLICIES: &str = "networkpolicies.networking.k8s.io";
    let stage = Stage::new().await;
    let spec = json!({"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]});
    stage.apply(source("a")).await;
    let mut host =
        stage.start(&keeper("networking.k8s.io/v1", "NetworkPolicy", json!({"spec": spec}))).await;
    let wanted = stage.wait_exists(POLICIES, "kid").await["spec"].take();
    let from = json!([{"ports": [{"port": 80}], "from": [{"podSelector": {}}]}]);
    for drift in [json!({"podSelector": {"matchLabels": {"x": "y"}}}), json!({"ingress": from})] {
        stage.patch(POLICIES, "kid", json!({"spec": drift})).await;
        stage.wait_for(POLICIES, "kid", |it| it["spec"] == wanted).await;
        host.terminate().await;
        stage.patch(POLICIES, "kid", json!({"spec": drift})).await;
        host.restart().await;
        stage.wait_for(POLICIES, "kid", |it| it["spec"] == wanted).await;
    }

    // The port's protocol is a default, and no drift.
    host.restart().await;
    wait_for_result(&host, MAIN, &stage.key("a"), "done").await;
    assert_eq!(host.plugin(MAIN).await["usage"]["skippedWrites"], 1);
}

#[tokio::test]
async fn an_empty_object_that_was_removed_is_repaired_and_others_fields_are_no_drift() {
    const DEPLOYMENTS: &str = "deployments.apps";
    let stage = Stage::new().await;
    let (labels, field) =
        (json!({"app": "a"}), json!({"fieldRef": {"fieldPath": "metadata.name"}}));
    let container = json!({
        "name": "c", "image": "i", "resources": {}, "ports": [{"containerPort": 80}],
        "env": [{"name": "POD", "valueFrom": field}],
    });
    let pod = json!({"containers": [container], "volumes": [{"name": "v", "emptyDir": {}}]});
    let template = json!({"metadata": {"labels": labels, "creationTimestamp": null}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": labels}, "strategy": {}, "template": template});
    stage.apply(source("a")).await;
    let mut host =
        stage.start(&keeper("apps/v1", "Deployment", json!({"spec": spec, "status": {}}))).await;
    stage.wait_exists(DEPLOYMENTS, "kid").await;
    host.terminate().await;
    stage.patch(DEPLOYMENTS, "kid", json!({"spec": {"replicas": 7}})).await;
    host.restart().await;
    wait_for_result(&host, MAIN, &stage.key("a"), "done").await;
    assert_eq!(host.plugin(MAIN).await["usage"]["skippedWrites"], 1);

    let writes = || stage.proxy.count(Match::writes().resource(DEPLOYMENTS));
    let before = writes();
    let volumes = json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]});
    stage.patch(DEPLOYMENTS, "kid", json!({"spec": {"template": {"spec": volumes}}})).await;
    eventually("an apply", async || writes() > before).await;
}

#[tokio::test]
async fn a_key_that_is_dropped_from_string_data_goes() {
    let stage = Stage::new().await;
    stage.apply(with(source("a"), json!({"data": {"a": "1", "old": "2"}}))).await;
    let host = stage.start(&keeper("v1", "Secret", json!({"stringData": "${object.data}"}))).await;
    assert_eq!(stage.wait_exists("secrets", "kid").await["data"]["old"], "Mg==");
    stage.patch(MAPS, "a", json!({"data": {"old": null, "a": "3"}})).await;
    stage.wait_for("secrets", "kid", |it| it["data"] == json!({"a": "Mw=="})).await;
    last_call(&host, "a", 2).await;
}
