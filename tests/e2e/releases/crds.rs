//! The CRDs that a module carries.

use berth_tests::releases::{GRANTS, PLUGINS, plugin, wait_active, wait_for_reason};
use berth_tests::*;

use super::platform;

const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";

fn crd(kind: &str, version: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = [json!({"name": version, "served": true, "storage": true, "schema": schema})];
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": kind}, "versions": versions});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec})
}

#[tokio::test]
async fn only_granted_ones_are_applied_and_no_stored_object_is_lost() {
    let (cluster, registry, host) = platform().await;
    let host = host.start_ready().await;
    cluster
        .patch(GRANTS, "stamper", json!({"spec": {"allow": {"crds": ["widgets.example.com"]}}}))
        .await;
    let mut first = plugin("stamper", &registry.reference("default/stamper:1"), "");
    first["spec"]["config"]["descriptor"]["crds"] =
        json!([crd("Widget", "v1"), crd("Gadget", "v1")]);
    cluster.create(first).await;
    wait_active(&cluster, "stamper").await;
    assert_eq!(cluster.find(CRDS, "gadgets.example.com").await, None);
    let widget =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "kept"}});
    eventually("a Widget to be stored", async || {
        cluster
            .request(
                http::Method::POST,
                "/apis/example.com/v1/namespaces/default/widgets",
                Some(&widget),
            )
            .await
            .ok()
    })
    .await;

    let carry = async |crds: Value| {
        cluster
            .patch(PLUGINS, "stamper", json!({"spec": {"config": {"descriptor": {"crds": crds}}}}))
            .await
    };
    carry(json!([crd("Widget", "v2")])).await;
    wait_active(&cluster, "stamper").await;
    let applied = cluster.get(CRDS, "widgets.example.com").await["spec"].take();
    assert_eq!(
        Vec::from_iter(
            applied["versions"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| json!([it["name"], it["storage"]]))
        ),
        [json!(["v2", true]), json!(["v1", false])]
    );

    let (mut rescoped, mut calling) = (crd("Widget", "v2"), crd("Widget", "v2"));
    rescoped["spec"]["scope"] = "Cluster".into();
    calling["spec"]["conversion"] =
        json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": "https://127.0.0.1:1"}}});
    for (bad, reason, part) in
        [(rescoped, "InvalidCrd", "immutable"), (calling, "InvalidCrd", "webhook")]
    {
        carry(json!([bad])).await;
        wait_for_reason(&cluster, "stamper", reason, part).await;
    }

    carry(json!([])).await;
    wait_active(&cluster, "stamper").await;
    cluster.delete(PLUGINS, "stamper").await;
    host.wait_for_plugin("stamper", Value::is_null).await;
    assert_eq!(cluster.get(CRDS, "widgets.example.com").await["spec"], applied);
    assert_eq!(
        cluster
            .request(
                http::Method::GET,
                "/apis/example.com/v1/namespaces/default/widgets/kept",
                None
            )
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn one_derived_from_rust_types_keeps_all_that_they_hold_and_refuses_what_they_cannot() {
    let cluster = Cluster::own().await;
    let _host = cluster
        .host()
        .confined("derived", json!({"allow": {"crds": ["policies.tests.berth.dev"]}}))
        .start_ready()
        .await;
    let policy = |spec: &Value| json!({"apiVersion": "tests.berth.dev/v1", "kind": "Policy", "metadata": {"name": unique("policy")}, "spec": spec});
    let spec = json!({
        "copies": 3, "mode": "Slow", "fallback": "Fast", "tags": ["a"], "labels": {"a": "b"}, "anything": {"a": [1]}, "limit": "5%",
        "targets": [{"type": "Bucket", "name": "b"}, {"type": "Disk", "size": 2}],
        "tree": {"children": [{"children": [{"children": []}]}]},
    });
    let created = cluster.create(policy(&spec)).await;
    assert_eq!(created["spec"], spec);
    let done = cluster
        .wait_for("policies.tests.berth.dev", &names(&[created])[0], |it| it["status"].is_object())
        .await;
    assert_eq!(
        (&done["status"]["targets"], &done["status"]["conditions"][0]["type"]),
        (&json!(2), &json!("Ready"))
    );

    for (field, value) in [
        ("copies", json!(-1)),
        ("copies", json!(null)),
        ("mode", json!("Other")),
        ("labels", json!({"a": 1})),
    ] {
        let mut spec = spec.clone();
        spec[field] = value;
        assert!(cluster.try_apply(policy(&spec)).await.is_err(), "{spec}");
    }

    let printed = berth(["crds"])
        .arg(module_path("derived"))
        .env("BERTH_CACHE_DIR", repository().join("target/compile-cache"))
        .run()
        .await
        .success();
    assert_eq!(cluster.apply(printed).await["metadata"]["generation"], 1);
}
