//! JobSet, from its published module.

use berth_tests::*;

use crate::comparison::{Run, Subject, compare};

const SETS: &str = "jobsets.jobset.x-k8s.io";

fn jobs(name: &str, replicas: u32, pods: u32) -> Value {
    let containers = json!([{"name": "step", "image": "step:1"}]);
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": containers}});
    let spec =
        json!({"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": pod});
    json!({"name": name, "replicas": replicas, "template": {"spec": spec}})
}

/// Each Job of workers has a rack to itself. The webhooks hold its second Pod back until they find
/// the first in an index, and then read that one's Node.
fn set() -> Value {
    let mut workers = jobs("workers", 2, 2);
    let annotations = json!({"alpha.jobset.sigs.k8s.io/exclusive-topology": "example.com/rack"});
    workers["template"]["metadata"] = json!({"annotations": annotations});
    json!({
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": "train"},
        "spec": {"failurePolicy": {"maxRestarts": 2}, "replicatedJobs": [workers, jobs("driver", 1, 1)]},
    })
}

fn invalid() -> Value {
    let mut set = set();
    set["metadata"]["name"] = "aimless".into();
    set["spec"]["successPolicy"] = json!({"operator": "All", "targetReplicatedJobs": ["nobody"]});
    set
}

/// The second Pod of a Job that has no first.
fn stray() -> Value {
    let labels = json!({
        "jobset.sigs.k8s.io/jobset-name": "train",
        "jobset.sigs.k8s.io/replicatedjob-name": "workers",
        "jobset.sigs.k8s.io/job-index": "7",
    });
    let annotations = json!({
        "jobset.sigs.k8s.io/jobset-name": "train",
        "alpha.jobset.sigs.k8s.io/exclusive-topology": "example.com/rack",
        "batch.kubernetes.io/job-completion-index": "1",
    });
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "stray", "labels": labels, "annotations": annotations},
        "spec": {
            "nodeSelector": {"example.com/rack": "rack-0"},
            "containers": [{"name": "step", "image": "step:1"}],
        },
    })
}

const RUNNING: &str = "
    jobs: 3
    pods: 5
    services/train: {spec: {clusterIP: None}}
    jobsets/train:
      metadata: {managedFields: [{manager: jobset, subresource: status}]}
      status: {replicatedJobsStatus: [{name: workers, ready: 2}, {name: driver, ready: 1}]}
    jobs/train-workers-1:
      metadata: {ownerReferences: [{uid: jobsets/train since created}]}
      spec: {completionMode: Indexed}
    pods/train-workers-1-0-*:
      spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: example.com/rack}]}}}
    pods/train-workers-1-1-*: {spec: {nodeSelector: {example.com/rack: rack-1}}}
";

#[tokio::test]
async fn it_makes_the_same_objects_as_a_plugin_and_moves_without_rewriting_them() {
    let subject = Subject {
        name: "jobset",
        resources: &[SETS, "jobs.batch", "services", "pods"],
        sample: set(),
        running: RUNNING,
        defaulted: "/spec/successPolicy",
        invalid: invalid(),
    };
    compare(subject, story).await;
}

/// All Jobs have been made anew in that stage, and run.
fn restarted(times: u32, stage: &str) -> String {
    format!(
        "
        pods: 5
        jobsets/train:
          status: {{restarts: {times}, replicatedJobsStatus: [{{name: workers, ready: 2}}, {{name: driver, ready: 1}}]}}
        jobs/train-driver-0: {{metadata: {{uid: jobs/train-driver-0 since {stage}}}, status: {{ready: 1}}}}
        jobs/train-workers-0: {{metadata: {{uid: jobs/train-workers-0 since {stage}}}, status: {{ready: 2}}}}
        jobs/train-workers-1: {{metadata: {{uid: jobs/train-workers-1 since {stage}}}, status: {{ready: 2}}}}
        "
    )
}

async fn story(run: &mut Run<'_>) {
    run.denial("an unknown target", &invalid(), "nobody").await;
    run.api.apply(set()).await;
    run.stage("created", RUNNING).await;
    run.denial("a stray Pod", &stray(), "train-workers-7-0").await;

    let mut scaled = set();
    scaled["spec"]["replicatedJobs"][0]["replicas"] = 3.into();
    run.denial("more Jobs", &scaled, "field is immutable").await;

    // Its Pods can be changed only while it is suspended.
    let mut changed = set();
    changed["spec"]["suspend"] = true.into();
    run.api.apply(&changed).await;
    let facts = "
        pods: 0
        jobsets/train:
          status:
            conditions: [{type: Suspended, status: 'True'}]
            replicatedJobsStatus: [{name: workers, suspended: 2, active: 0}, {name: driver, suspended: 1, active: 0}]
    ";
    run.stage("suspended", facts).await;
    changed["spec"]["suspend"] = false.into();
    changed["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["metadata"] =
        json!({"labels": {"queue": "night"}});
    run.api.apply(&changed).await;
    let facts = "
        pods: 5
        jobsets/train:
          status:
            conditions: [{type: Suspended, status: 'False'}]
            replicatedJobsStatus: [{name: workers, ready: 2}, {name: driver, ready: 1}]
        jobs/train-workers-0: {metadata: {uid: jobs/train-workers-0 since created}}
        pods/train-workers-0-1-*: {metadata: {labels: {queue: night}}}
    ";
    run.stage("updated", facts).await;

    Run::set_pod_status(&run.api, "train-workers-1-1-*", json!({"phase": "Failed"})).await;
    run.stage("failed", &restarted(1, "failed")).await;
    run.event("RestartJobSetFailurePolicyAction").await;

    run.api.delete("services", "train").await;
    run.delete_in_foreground("jobs.batch", "train-workers-0").await;
    let facts = "
        pods: 5
        jobsets/train: {status: {restarts: 1, replicatedJobsStatus: [{name: workers, ready: 2}]}}
        services/train: {metadata: {uid: services/train since drifted}}
        jobs/train-workers-0: {metadata: {uid: jobs/train-workers-0 since drifted}, status: {ready: 2}}
        jobs/train-workers-1: {metadata: {uid: jobs/train-workers-1 since failed}}
    ";
    run.stage("drifted", facts).await;

    run.restart_around(async |api| {
        Run::set_pod_status(api, "train-driver-0-0-*", json!({"phase": "Failed"})).await;
        api.wait_for("jobs.batch", "train-driver-0", |job| job["status"]["failed"] == 1).await;
    })
    .await;
    run.stage("restarted", &restarted(2, "restarted")).await;

    for pod in names(&run.api.list("pods").await) {
        run.api.patch_status("pods", &pod, json!({"phase": "Succeeded"})).await;
    }
    let facts = "
        jobsets/train:
          status:
            terminalState: Completed
            replicatedJobsStatus: [{name: workers, succeeded: 2}, {name: driver, succeeded: 1}]
    ";
    run.stage("completed", facts).await;

    run.api.delete(SETS, "train").await;
    run.stage("deleted", "{jobsets: 0, jobs: 0, services: 0, pods: 0}").await;
}
