//! LeaderWorkerSet, from its published module.

use berth_tests::*;

use crate::comparison::{Run, Subject, compare};

const SETS: &str = "leaderworkersets.leaderworkerset.x-k8s.io";
const DISAGGREGATED: &str = "disaggregatedsets.disaggregatedset.x-k8s.io";

fn group(size: u32, image: &str) -> Value {
    let pod = json!({"spec": {"containers": [{"name": "model", "image": image}]}});
    json!({"size": size, "workerTemplate": pod})
}

/// Each group has a rack to itself, so its workers wait until their leader has a Node.
fn set(name: &str, replicas: u32, image: &str) -> Value {
    let annotations = json!({"leaderworkerset.sigs.k8s.io/exclusive-topology": "example.com/rack"});
    json!({
        "apiVersion": "leaderworkerset.x-k8s.io/v1",
        "kind": "LeaderWorkerSet",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"replicas": replicas, "leaderWorkerTemplate": group(2, image)},
    })
}

fn disaggregated(partition: u32) -> Value {
    let limits = json!({"partition": partition});
    let rollout = json!({"type": "RollingUpdate", "rollingUpdateConfiguration": limits});
    let spec = json!({"leaderWorkerTemplate": group(1, "model:1"), "rolloutStrategy": rollout});
    json!({
        "apiVersion": "disaggregatedset.x-k8s.io/v1",
        "kind": "DisaggregatedSet",
        "metadata": {"name": "split"},
        "spec": {"roles": [{"name": "reads", "spec": spec}, {"name": "writes", "spec": spec}]},
    })
}

const RUNNING: &str = "
    pods: 4
    statefulsets: 3
    controllerrevisions: 4
    services/web: {spec: {clusterIP: None}}
    leaderworkersets/web:
      metadata: {managedFields: [{manager: lws, subresource: status}]}
      status: {readyReplicas: 2, conditions: [{type: Available, status: 'True'}]}
    statefulsets/web: {metadata: {managedFields: [{manager: lws, operation: Apply}]}}
    statefulsets/web-1: {metadata: {ownerReferences: [{uid: pods/web-1 since created}]}}
    pods/web-1-1:
      spec:
        nodeSelector: {example.com/rack: rack-1}
        containers: [{env: [{name: LWS_GROUP_SIZE, value: '2'}, {name: LWS_WORKER_INDEX, value: '1'}]}]
";

const NOTHING: &str = "
    {leaderworkersets: 0, disaggregatedsets: 0, statefulsets: 0, controllerrevisions: 0, services: 0, pods: 0}
";

#[tokio::test]
async fn it_makes_the_same_objects_as_a_plugin_and_moves_without_rewriting_them() {
    let subject = Subject {
        name: "lws",
        resources: &[
            SETS,
            DISAGGREGATED,
            "statefulsets.apps",
            "controllerrevisions.apps",
            "services",
            "pods",
        ],
        sample: set("web", 2, "model:1"),
        running: RUNNING,
        defaulted: "/spec/networkConfig/subdomainPolicy",
        invalid: set("1st", 2, "model:1"),
    };
    compare(subject, story).await;
}

async fn story(run: &mut Run<'_>) {
    run.denial("a bad name", &set("1st", 2, "model:1"), "DNS-1035").await;
    run.api.apply(set("web", 2, "model:1")).await;
    run.stage("created", RUNNING).await;

    run.api.apply(set("web", 3, "model:1")).await;
    let facts = "
        pods: 6
        leaderworkersets/web: {status: {readyReplicas: 3, conditions: [{type: Available, status: 'True'}]}}
        pods/web-0: {metadata: {uid: pods/web-0 since created}}
        pods/web-2-1: {spec: {nodeName: node-of-rack-2}}
    ";
    run.stage("scaled", facts).await;

    let mut stuck = set("web", 3, "model:2");
    stuck["spec"]["rolloutStrategy"] =
        json!({"type": "RollingUpdate", "rollingUpdateConfiguration": {"maxUnavailable": 0}});
    run.denial("a rollout that cannot move", &stuck, "maxUnavailable").await;
    run.api.apply(set("web", 3, "model:2")).await;
    let facts = "
        pods: 6
        controllerrevisions: 6
        leaderworkersets/web:
          status:
            updatedReplicas: 3
            conditions: [{type: Available, status: 'True'}, {type: UpdateInProgress, status: 'False'}]
        pods/web-0-1: {spec: {containers: [{image: 'model:2'}]}}
    ";
    run.stage("updated", facts).await;

    // A worker's container restarts, so its whole group is made anew.
    let container = json!({"name": "model", "image": "model:2", "restartCount": 1});
    Run::set_pod_status(&run.api, "web-1-1", json!({"containerStatuses": [container]})).await;
    let facts = "
        leaderworkersets/web: {status: {readyReplicas: 3, conditions: [{type: Available, status: 'True'}]}}
        pods/web-0: {metadata: {uid: pods/web-0 since updated}}
        pods/web-1: {metadata: {uid: pods/web-1 since failed}}
        pods/web-1-1: {metadata: {uid: pods/web-1-1 since failed}, status: {phase: Running}}
    ";
    run.stage("failed", facts).await;
    run.event("RecreateGroup").await;

    run.api.delete("services", "web").await;
    let label =
        json!({"metadata": {"labels": {"leaderworkerset.sigs.k8s.io/name": null, "ours": "kept"}}});
    run.api.patch("statefulsets.apps", "web", label).await;
    let facts = "
        services/web: {metadata: {uid: services/web since drifted}}
        statefulsets/web: {metadata: {labels: {leaderworkerset.sigs.k8s.io/name: web, ours: kept}}}
    ";
    run.stage("drifted", facts).await;

    // No webhook covers the subresource.
    run.restart_around(async |api| {
        api.patch(SETS, "web/scale", json!({"spec": {"replicas": 2}})).await;
        api.delete("services", "web").await;
    })
    .await;
    let facts = "
        pods: 4
        statefulsets: 3
        leaderworkersets/web: {status: {replicas: 2, conditions: [{type: Available, status: 'True'}]}}
        services/web: {metadata: {uid: services/web since restarted}}
        pods/web-0: {metadata: {uid: pods/web-0 since updated}}
    ";
    run.stage("restarted", facts).await;

    run.api.delete(SETS, "web").await;
    run.stage("deleted", NOTHING).await;

    // The third controller makes LeaderWorkerSets, which pass the operator's own webhooks.
    run.denial("a partition", &disaggregated(1), "partition").await;
    run.api.apply(disaggregated(0)).await;
    run.stage("disaggregated", "{leaderworkersets: 2, pods: 2, services: 4}").await;
    run.api.delete(DISAGGREGATED, "split").await;
    run.stage("all deleted", NOTHING).await;
}
