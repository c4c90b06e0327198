//! Events, metrics and readiness.

use berth_tests::*;

use super::script::*;

fn event(reason: &str, message: &str, times: usize) -> Value {
    let args = json!({"type": "Warning", "reason": reason, "message": message});
    json!({"do": "event", "args": args, "each": times, "quiet": true})
}

#[tokio::test]
async fn repeats_of_an_event_are_counted_on_one_and_different_ones_are_limited() {
    let stage = Stage::new().await;
    let same = stage.apply(source_doing("same", json!([event("Again", "once more", 500)]))).await;
    let varied =
        stage.apply(source_doing("varied", json!([event("New", "number ${item}", 100)]))).await;
    let host = stage.start(&Script::new(json!([]))).await;
    call(&host, "same", 1).await;
    stage.set("same", "round", 2).await;

    eventually_eq("the counts", [1000], async || {
        Vec::from_iter(stage.events_about(&same).await.iter().map(|event| event["count"].clone()))
    })
    .await;
    let event = stage.wait_for_event(&same, "Again").await;
    assert_eq!(
        [&event["type"], &event["message"], &event["source"]["component"]],
        ["Warning", "once more", "berth/main"]
    );

    call(&host, "varied", 1).await;
    let dropped = host.plugin(MAIN).await["usage"]["droppedEvents"].as_u64().unwrap() as usize;
    assert!((70..=75).contains(&dropped), "{dropped} were dropped");
    eventually_eq("the events", 100 - dropped, async || stage.events_about(&varied).await.len())
        .await;
    assert!(stage.proxy.count(Match::writes().resource("events")) < 45);
}

#[tokio::test]
async fn an_event_about_a_cluster_scoped_object_goes_to_the_default_namespace() {
    let stage = Stage::new().await;
    let crd = Crd::unique("Thing").cluster_scoped();
    stage.install_crds(crd.definition()).await;
    let thing = stage.apply(crd.object("a.b", json!({}))).await;
    let kind = json!({"apiVersion": crd.api_version(), "kind": crd.kind});
    let rules = json!([
        {"apiGroups": [crd.group], "resources": [crd.plural], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": [MAPS], "verbs": ["*"]},
    ]);
    let script = Script::new(json!([event("Seen", "${key.name}", 1)]))
        .declare("watches", with(kind, json!({"name": "things", "clusterScoped": true})))
        .controller("primary", json!("things"))
        .setting("allow", json!({"rules": rules}));
    let _host = stage.start(&script).await;
    let event = stage.wait_for_event(&thing, "Seen").await;
    assert_eq!([&event["metadata"]["namespace"], &event["message"]], ["default", "a.b"]);
}

#[tokio::test]
async fn a_plugins_own_metrics_are_served_within_their_limit() {
    let stage = Stage::new().await;
    stage.apply(source("a")).await;
    let metric = |name, form, labels| json!({"do": "metric", "each": 3, "args": {"name": name, "type": form, "value": 2, "labels": labels}});
    let endless = metric("ids", "gauge", json!({"id": "${item|text}"}));
    let steps = json!([
        metric("copies", "counter", json!({"to": "x"})),
        metric("depth", "gauge", json!({})),
        metric("render_seconds", "histogram", json!({})),
        with(endless, json!({"each": 1000, "mayFail": true, "quiet": true})),
        attempt(
            "endless",
            "metric",
            json!({"name": "more", "type": "gauge", "value": 1}),
            Value::Null
        ),
    ]);
    let host = stage.start(&Script::new(steps)).await;
    assert_eq!(call(&host, "a", 1).await.results["endless"]["error"]["reason"], "TooLarge");

    let metrics = host.metrics().await;
    assert_eq!(
        metrics.sum("berth_custom_copies_total", &[("plugin", MAIN), ("to", "x")]),
        Some(6.0)
    );
    assert_eq!(metrics.sum("berth_custom_depth", &[]), Some(2.0));
    assert_eq!(metrics.sum("berth_observed_render_seconds_count", &[]), Some(3.0));
    assert_eq!(metrics.series("berth_custom_ids", &[]).len(), 997);
}

#[tokio::test]
async fn a_plugin_can_follow_the_readiness_of_what_it_reads() {
    let stage = Stage::new().await;
    stage.apply(repository_file("plugins/reloader/sample.yaml")).await;
    stage.apply(source("a")).await;
    let query = json!({"watch": "deployments", "namespace": "${key.namespace}", "name": "greeter"});
    let steps = json!([{"do": "cache.get", "args": query}, {"do": "readiness", "as": "it", "args": "${last.value}"}]);
    let watch = json!({"name": "deployments", "apiVersion": "apps/v1", "kind": "Deployment"});
    let host = stage.start(&Script::new(steps).declare("watches", watch)).await;
    assert_eq!(call(&host, "a", 1).await.results["it"]["value"]["status"], "InProgress");

    let status = json!({
        "observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
        "conditions": [
            {"type": "Available", "status": "True"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ],
    });
    stage.patch_status("deployments.apps", "greeter", status).await;
    assert_eq!(call(&host, "a", 2).await.results["it"]["value"]["status"], "Current");
}

#[tokio::test]
async fn a_condition_follows_the_generation_and_keeps_its_time_and_its_neighbours() {
    const CONFIGS: &str = "typeconfigs.examples.berth.dev";
    let cluster = Cluster::own().await;
    cluster.install_crds(repository_file("plugins/propagator/crd.yaml")).await;
    let config = |kind| {
        let spec = json!({"apiVersion": "v1", "kind": kind});
        json!({"apiVersion": "examples.berth.dev/v1", "kind": "TypeConfig", "metadata": {"name": "a"}, "spec": spec})
    };
    let long_ago = "2020-01-01T00:00:00Z";
    let condition = |name| json!({"type": name, "status": "False", "reason": "Old", "message": "", "lastTransitionTime": long_ago});
    cluster.apply(config("Secret")).await;
    cluster
        .patch_status(
            CONFIGS,
            "a",
            json!({"conditions": [condition("Theirs"), condition("Ready")]}),
        )
        .await;
    let settings = super::example_settings("propagator");
    let _host = super::example_host(&cluster, "propagator", &settings).await.start_ready().await;
    let conditions_once = async |status: &str, generation: u64| {
        let met = |config: &Value| {
            let ready = &config["status"]["conditions"][1];
            ready["status"] == status && ready["observedGeneration"] == generation
        };
        cluster.wait_for(CONFIGS, "a", met).await["status"]["conditions"].take()
    };

    // Secrets are not granted.
    assert_eq!(conditions_once("False", 1).await[1]["lastTransitionTime"], long_ago);
    cluster.apply(config("ConfigMap")).await;
    let conditions = conditions_once("True", 2).await;
    assert_ne!(conditions[1]["lastTransitionTime"], long_ago);
    assert_eq!(conditions[0], condition("Theirs"));
}
