//! Each rule, as changes to an object that is ready.

mod built_in;
mod finished;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Status::{Current, Failed, InProgress, Terminating};
use super::{Mode, Status, Verdict, judge};

const WAITING: Mode = Mode::Waiting { has_status_subresource: true, exists_is_enough: false };
const NOW: &str = "2026-01-01T00:01:00Z";

/// An object of generation 2, to which YAML merge patches are applied.
struct Case(Value);

impl Case {
    fn new(api_version: &str, kind: &str, rest: &str) -> Self {
        let metadata = json!({"name": "a", "generation": 2});
        Self(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})).with(rest)
    }

    fn with(&self, patch: &str) -> Self {
        let mut object = self.0.clone();
        merge(&mut object, serde_saphyr::from_str(&format!("{{{patch}}}")).unwrap());
        Self(object)
    }

    fn status(&self, fields: &str) -> Self {
        self.with(&format!("status: {{{fields}}}"))
    }

    fn conditions(&self, list: &str) -> Self {
        self.status(&format!("conditions: [{list}]"))
    }

    fn verdict(&self, mode: Mode) -> Verdict {
        judge(&self.0, mode, NOW.parse().unwrap())
    }

    /// Asserts one status for both modes.
    #[track_caller]
    fn is(&self, status: Status, message: &str) {
        self.differs(status, status, message);
    }

    /// Asserts each mode's status, and a part of the message while waiting.
    #[track_caller]
    fn differs(&self, plain: Status, waiting: Status, message: &str) {
        let verdict = self.verdict(WAITING);
        assert_eq!((self.verdict(Mode::Plain).status, verdict.status), (plain, waiting));
        assert!(verdict.message.contains(message), "{verdict:?}");
    }
}

fn merge(target: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) => {
            fields.into_iter().for_each(|(key, value)| merge(&mut target[key], value));
        }
        other => *target = other,
    }
}

fn custom() -> Case {
    Case::new("example.com/v1", "Foo", "")
}

#[test]
fn deletion_comes_before_everything() {
    let stalled = custom().conditions("{type: Stalled, status: 'True'}");
    stalled.with(&format!("metadata: {{deletionTimestamp: {NOW}}}")).is(Terminating, "deleted");
}

#[test]
fn the_latest_generation_must_be_observed() {
    custom().status("observedGeneration: 2").is(Current, "generation 2");
    custom().status("observedGeneration: '1'").is(InProgress, "generation 1, not 2");
    let stalled = custom().conditions("{type: Stalled, status: 'True'}");
    stalled.status("observedGeneration: 1").is(InProgress, "generation 1, not 2");
}

#[test]
fn reconciling_and_stalled_override_the_rule_of_any_kind() {
    let map = Case::new("v1", "ConfigMap", "");
    map.conditions("{type: Reconciling, status: 'True', reason: Busy}").is(InProgress, "Busy");
    map.conditions("{type: Stalled, status: 'True', message: no quota}").is(Failed, "no quota");
    map.conditions("{type: Stalled, status: 'False'}").is(Current, "exists");
}

#[test]
fn other_kinds_follow_their_ready_condition() {
    custom().conditions("{type: Ready, status: 'True'}").is(Current, "Ready is True");
    custom().conditions("{type: Ready, status: 'False', message: slow}").is(InProgress, "slow");
    custom().conditions("{type: Ready, status: Unknown}").is(InProgress, "Ready is Unknown");
    custom().conditions("{type: Ready, status: False}").is(InProgress, "Ready is False");
}

#[test]
fn a_condition_from_an_older_generation_does_not_count_while_waiting() {
    let at = |name, generation| {
        format!("{{type: {name}, status: 'True', observedGeneration: {generation}}}")
    };
    custom().conditions(&at("Ready", 1)).differs(Current, InProgress, "older generation");
    custom().conditions(&at("Stalled", 1)).differs(Failed, InProgress, "older generation");
    custom().conditions(&at("Accepted", 1)).differs(Current, InProgress, "older generation");
    custom().conditions(&at("Ready", 2)).is(Current, "Ready");
    custom().conditions(&at("Ready", 0)).is(Current, "Ready");
    let recovered = format!("{}, {}", at("Stalled", 1), at("Ready", 2));
    custom().conditions(&recovered).differs(Failed, Current, "Ready");
}

#[test]
fn a_custom_kind_must_report_while_waiting() {
    custom().differs(Current, InProgress, "no controller has reported");
    custom().conditions("").differs(Current, InProgress, "no controller has reported");
    custom().status("availableReplicas: 0").is(Current, "no readiness rule");
    Case::new("gateway.networking.k8s.io/v1", "HTTPRoute", "").differs(Current, InProgress, "");
    for (has_status_subresource, exists_is_enough) in [(false, false), (true, true)] {
        let verdict = custom().verdict(Mode::Waiting { has_status_subresource, exists_is_enough });
        assert_eq!((verdict.status, verdict.merely_exists), (Current, true));
    }
}

#[test]
fn only_a_kind_without_a_rule_merely_exists() {
    for (api_version, kind, merely_exists) in [
        ("networking.k8s.io/v1", "Ingress", true),
        ("v1", "LimitRange", true),
        ("v1", "Secret", false),
        ("batch/v1", "CronJob", false),
    ] {
        let verdict = Case::new(api_version, kind, "").verdict(WAITING);
        assert_eq!((verdict.status, verdict.merely_exists), (Current, merely_exists), "{kind}");
    }
}

#[test]
fn a_rule_belongs_to_its_group_and_ignores_the_case_of_the_kind() {
    Case::new("apps/v1", "deployment", "").is(InProgress, "0/1 Pods created");
    Case::new("example.com/v1", "Deployment", "status: {a: 1}").is(Current, "no readiness rule");
}

#[test]
fn a_deployment_needs_every_pod_updated_and_available() {
    let available = "{type: Available, status: 'True'}";
    let progressing = |reason| format!("{{type: Progressing, status: 'True', reason: {reason}}}");
    let ready = Case::new("apps/v1", "Deployment", "spec: {replicas: 2}")
        .with("spec: {progressDeadlineSeconds: 600}")
        .status("replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2")
        .conditions(&format!("{available}, {}", progressing("NewReplicaSetAvailable")));
    ready.is(Current, "2/2 Pods ready");
    ready.status("replicas: 1").is(InProgress, "1/2 Pods created");
    ready.status("updatedReplicas: 1").is(InProgress, "1/2 Pods updated");
    ready.status("replicas: 3").is(InProgress, "3 Pods exist, 2 wanted");
    ready.status("availableReplicas: 1").is(InProgress, "1/2 Pods available");
    ready.status("readyReplicas: null").is(InProgress, "0/2 Pods ready");
    ready.conditions(&progressing("NewReplicaSetAvailable")).is(InProgress, "not available");
    ready.conditions(&progressing("ProgressDeadlineExceeded")).is(Failed, "deadline");

    let rolling = ready.conditions(&format!("{available}, {}", progressing("ReplicaSetUpdated")));
    rolling.is(InProgress, "new ReplicaSet");
    rolling.with("spec: {progressDeadlineSeconds: null}").is(Current, "");
    rolling.with("spec: {progressDeadlineSeconds: 2147483647}").is(Current, "");
    Case::new("apps/v1", "Deployment", "").is(InProgress, "0/1 Pods created");
}

#[test]
fn a_stateful_set_needs_its_revision_rolled_out_down_to_the_partition() {
    let ready = Case::new("apps/v1", "StatefulSet", "spec: {replicas: 3}")
        .status("replicas: 3, readyReplicas: 3, currentReplicas: 3")
        .status("currentRevision: a, updateRevision: a");
    ready.is(Current, "3/3 Pods ready");
    ready.status("replicas: 2").is(InProgress, "2/3 Pods created");
    ready.status("readyReplicas: 2").is(InProgress, "2/3 Pods ready");
    ready.status("replicas: 4").is(InProgress, "4 Pods exist");
    ready.status("currentReplicas: 2").is(InProgress, "2/3 Pods current");
    ready.status("updateRevision: b").is(InProgress, "rolling out");

    let staged = ready.with("spec: {updateStrategy: {rollingUpdate: {partition: 1}}}");
    staged.status("updateRevision: b, updatedReplicas: 1").is(InProgress, "1/2 Pods updated");
    staged.status("updateRevision: b, updatedReplicas: 2").is(Current, "");
    let by_hand = ready.with("spec: {updateStrategy: {type: OnDelete}}");
    by_hand.status("readyReplicas: 0").is(Current, "OnDelete");
}

#[test]
fn a_daemon_set_needs_a_ready_pod_on_every_node() {
    let ready = Case::new("apps/v1", "DaemonSet", "")
        .status("observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2")
        .status("updatedNumberScheduled: 2, numberAvailable: 2, numberReady: 2");
    ready.is(Current, "2/2 Pods ready");
    ready.status("observedGeneration: null").is(InProgress, "not observed");
    ready.status("desiredNumberScheduled: null").is(InProgress, "not observed");
    ready.with("metadata: {generation: null}").is(InProgress, "not observed");
    ready.status("currentNumberScheduled: 1").is(InProgress, "1/2 Pods scheduled");
    ready.status("updatedNumberScheduled: 1").is(InProgress, "1/2 Pods updated");
    ready.status("numberAvailable: 1").is(InProgress, "1/2 Pods available");
    ready.status("numberReady: 1").is(InProgress, "1/2 Pods ready");
}

#[test]
fn a_replica_set_needs_exactly_its_pods() {
    let ready = Case::new("apps/v1", "ReplicaSet", "spec: {replicas: 2}")
        .status("replicas: 2, fullyLabeledReplicas: 2, availableReplicas: 2, readyReplicas: 2");
    ready.is(Current, "2/2 Pods ready");
    ready.status("fullyLabeledReplicas: 1").is(InProgress, "1/2 Pods labelled");
    ready.status("availableReplicas: 1").is(InProgress, "1/2 Pods available");
    ready.status("readyReplicas: 1").is(InProgress, "1/2 Pods ready");
    ready.status("replicas: 3").is(InProgress, "3 Pods exist");
    let refused = "{type: ReplicaFailure, status: 'True', message: no quota}";
    ready.conditions(refused).is(InProgress, "no quota");
}

#[test]
fn a_pod_is_judged_by_its_phase() {
    let pod = Case::new("v1", "Pod", "");
    let waiting = |reason| {
        format!("containerStatuses: [{{name: app, state: {{waiting: {{reason: {reason}}}}}}}]")
    };
    pod.is(InProgress, "no phase");
    pod.status("phase: Unknown").is(InProgress, "Unknown");
    pod.status("phase: Pending").status(&waiting("ErrImagePull")).is(InProgress, "ErrImagePull");
    pod.status("phase: Succeeded").is(Current, "completed");
    pod.status("phase: Failed, message: evicted").differs(Current, Failed, "evicted");

    let running = pod.status("phase: Running");
    running.is(InProgress, "not ready");
    running.conditions("{type: Ready, status: 'True'}").is(Current, "ready");
    let outdated = "{type: Ready, status: 'True', observedGeneration: 1}";
    running.conditions(outdated).differs(Current, InProgress, "not ready");
    running.status(&waiting("CrashLoopBackOff")).is(Failed, "CrashLoopBackOff: app");
}

#[test]
fn an_unschedulable_pod_fails_after_fifteen_seconds() {
    let pod = Case::new("v1", "Pod", "status: {phase: Pending}")
        .conditions("{type: PodScheduled, status: 'False', reason: Unschedulable}");
    let created = |time| pod.with(&format!("metadata: {{creationTimestamp: 2026-01-01T{time}Z}}"));
    created("00:00:46").is(InProgress, "not scheduled yet");
    created("00:00:45").is(Failed, "cannot be scheduled");
}

#[test]
fn a_job_must_complete_while_waiting() {
    let job = Case::new("batch/v1", "Job", "");
    job.is(InProgress, "not started");
    job.conditions("{type: Suspended, status: 'True'}").differs(Current, InProgress, "suspended");
    let started = job.status(&format!("startTime: {NOW}, active: 1"));
    started.differs(Current, InProgress, "1 active");
    started.conditions("{type: Failed, status: 'False'}").differs(Current, InProgress, "1 active");
    started.conditions("{type: Complete, status: 'True'}").is(Current, "completed");
    let failed = "{type: Failed, status: 'True', reason: BackoffLimitExceeded}";
    started.conditions(failed).is(Failed, "BackoffLimitExceeded");
    let both = format!("{{type: Suspended, status: 'True'}}, {failed}");
    started.conditions(&both).differs(Current, Failed, "BackoffLimitExceeded");
}

#[test]
fn a_claim_must_be_bound() {
    let claim = Case::new("v1", "PersistentVolumeClaim", "");
    claim.is(InProgress, "not bound");
    claim.status("phase: Lost").is(InProgress, "Lost");
    claim.status("phase: Bound").is(Current, "bound");
}

#[test]
fn a_load_balancer_needs_a_cluster_ip() {
    let service = Case::new("v1", "Service", "");
    service.is(Current, "");
    service.with("spec: {type: LoadBalancer}").is(InProgress, "no cluster IP");
    service.with("spec: {type: LoadBalancer, clusterIP: 192.0.2.1}").is(Current, "");
}

#[test]
fn a_disruption_budget_must_be_computed_for_its_generation() {
    let budget = Case::new("policy/v1", "PodDisruptionBudget", "");
    budget.differs(Current, InProgress, "not observed");
    let refusing = |reason| {
        let condition = format!("{{type: DisruptionAllowed, status: 'False', reason: {reason}}}");
        budget.status("observedGeneration: 2").conditions(&condition)
    };
    refusing("SyncFailed").differs(Current, InProgress, "cannot be computed");
    refusing("InsufficientPods").is(Current, "up to date");
    budget.status("observedGeneration: 1").is(InProgress, "generation");
    budget.status("observedGeneration: 2, disruptionsAllowed: 0").is(Current, "up to date");
}

#[test]
fn a_crd_must_be_established() {
    let crd = Case::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "");
    crd.is(InProgress, "not established yet");
    crd.conditions("{type: Established, status: 'False', reason: Installing}").is(InProgress, "");
    crd.conditions("{type: Established, status: 'False', reason: Odd}").is(Failed, "Odd");
    crd.conditions("{type: NamesAccepted, status: 'False', message: taken}").is(Failed, "taken");
    crd.conditions("{type: Established, status: 'True'}").is(Current, "established");
}

#[test]
fn fields_of_the_wrong_type_count_as_absent() {
    for odd in [json!(null), json!("text"), json!([1]), json!({"conditions": [1, null, {}]})] {
        for kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"] {
            let object = json!({
                "apiVersion": "apps/v1", "kind": kind, "metadata": odd, "spec": odd, "status": odd,
            });
            assert_eq!(judge(&object, WAITING, Timestamp::MAX).status, InProgress, "{object}");
        }
    }
}
