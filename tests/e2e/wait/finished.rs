//! Objects that finish, and are then removed.

use super::*;

/// With `managedBy`, the Job controller leaves its status to the test.
fn job(name: &str) -> Value {
    let mut template = json!({"spec": pod_spec()});
    template["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({"ttlSecondsAfterFinished": 0, "managedBy": "tests.berth.dev/test", "template": template});
    object("batch/v1", "Job", name, spec)
}

async fn finish(cluster: &Cluster, job: &str, has_succeeded: bool) {
    let time = "2020-01-01T00:00:00Z";
    let names = if has_succeeded {
        ["SuccessCriteriaMet", "Complete"]
    } else {
        ["FailureTarget", "Failed"]
    };
    let conditions =
        names.map(|name| json!({"type": name, "status": "True", "lastTransitionTime": time}));
    let completed = has_succeeded.then_some(time);
    let status = json!({"startTime": time, "completionTime": completed, "conditions": conditions});
    cluster.patch_status("jobs.batch", job, status).await;
}

#[tokio::test]
async fn a_job_that_kubernetes_removes_keeps_its_outcome_beside_a_slower_object() {
    let options = Options { controller_manager: true, all_controllers: true, ..Options::default() };
    let cluster = Cluster::own_with(options).await;
    for (name, has_succeeded, code, line) in [
        ("good", true, 0, "ready: Job/good\n"),
        ("bad", false, 3, "not ready: Job/bad (failed): it has failed\n"),
    ] {
        let (proxy, manifests) = (cluster.proxy(), [job(name), config_map(name, json!({}))]);
        cluster.apply(&manifests[0]).await;
        let waiting = wait_as(&cluster, proxy.admin(), &manifests).spawn();
        proxy.wait_for_watches("jobs", 1).await;

        // The end and the removal arrive together.
        let frozen = proxy.freeze_body(Match::watch("jobs"), 0);
        finish(&cluster, name, has_succeeded).await;
        cluster.wait_gone("jobs.batch", name).await;
        frozen.lift().await;
        until_said(&waiting, line).await;
        cluster.apply(&manifests[1]).await;
        assert_eq!(waiting.wait().await.code, Some(code));
    }

    let late = wait(&cluster, &[job("good")]).args(["--timeout", "0"]).run().await;
    assert_eq!(late.code, Some(1));
    assert!(late.stdout.contains("raise its ttlSecondsAfterFinished"), "{late:?}");
}

#[tokio::test]
async fn a_deleted_object_is_ready_only_if_it_was_seen_to_finish_first() {
    let (cluster, crd) = (Cluster::shared().await, Crd::unique("Run"));
    cluster.install_crds(crd.definition()).await;
    let held = |mut object: Value| {
        object["metadata"]["finalizers"] = json!(["tests.berth.dev/hold"]);
        object
    };
    let manifests = [
        pod("ended"),
        held(pod("ending")),
        held(pod("stopped")),
        crd.object("run", json!({})),
        job("cancelled"),
        job("again"),
        config_map("lasting", json!({})),
        job("last"),
    ];
    cluster.create(json!(manifests)).await;
    let proxy = cluster.proxy();
    let waiting = wait_as(&cluster, proxy.admin(), &manifests).args(["-o", "json"]).spawn();
    for resource in ["pods", "jobs", "configmaps", &crd.plural] {
        proxy.wait_for_watches(resource, 1).await;
    }

    let succeeded = json!({"phase": "Succeeded"});
    let done = json!({"conditions": [{"type": "Succeeded", "status": "True"}]});
    cluster.delete("configmaps", "lasting").await;
    cluster.patch_status(&crd.resource(), "run", done).await;
    cluster.delete(&crd.resource(), "run").await;
    cluster.delete("pods", "stopped").await;
    for name in ["stopped", "ended", "ending"] {
        cluster.patch_status("pods", name, succeeded.clone()).await;
    }
    for name in ["ended", "ending"] {
        cluster.delete("pods", name).await;
    }
    finish(&cluster, "again", true).await;
    for name in ["cancelled", "again"] {
        let path = cluster.path("jobs.batch", name).await + "?propagationPolicy=Background";
        cluster.request(http::Method::DELETE, &path, None).await.ok().unwrap();
    }
    cluster.create(job("again")).await;
    for line in ["ready: Run/run", "ready: Pod/ending"] {
        until_said(&waiting, line).await;
    }
    consistently(seconds(1), "the wait to go on", async || waiting.exit_status().is_none()).await;

    // A failure ends the wait, after the other events of its watch.
    finish(&cluster, "last", false).await;
    let output = waiting.wait().await;
    let expected = [
        "ended Current",
        "ending Current",
        "stopped Terminating",
        "run Current",
        "cancelled NotFound",
        "again InProgress",
        "lasting NotFound",
        "last Failed",
    ];
    assert_eq!(statuses(&output), expected);
    assert_eq!(output.stdout.matches("it was deleted during the wait").count(), 2);
}
