//! The kinds that kstatus calls ready as soon as they exist.

use super::*;

impl Case {
    /// Asserts the status while waiting, and that kstatus and `--exists` ask for nothing.
    #[track_caller]
    fn waits(&self, status: Status, message: &str) {
        self.differs(Current, status, message);
        let excused = Mode::Waiting { has_status_subresource: true, exists_is_enough: true };
        assert_eq!(self.verdict(excused).status, Current);
        assert!(!self.verdict(WAITING).merely_exists);
    }
}

#[test]
fn some_kinds_need_one_condition_whatever_its_name() {
    for (api_version, kind, name) in [
        ("apiregistration.k8s.io/v1", "APIService", "Available"),
        ("internal.apiserver.k8s.io/v1alpha1", "StorageVersion", "AllEncodingVersionsEqual"),
        ("networking.k8s.io/v1", "ServiceCIDR", "Ready"),
        ("v1", "Node", "Ready"),
    ] {
        let object = Case::new(api_version, kind, "");
        let with = |rest| object.conditions(&format!("{{type: {name}, {rest}}}"));
        object.waits(InProgress, &format!("no {name} condition"));
        with("status: 'True'").waits(Current, name);
        with("status: 'True', observedGeneration: 1").differs(Current, InProgress, "older");
        let plain = if name == "Ready" { InProgress } else { Current };
        with("status: 'False', message: down").differs(plain, InProgress, "is False: down");
    }
}

#[test]
fn an_autoscaler_must_reach_its_target_and_its_metrics_in_either_version() {
    let able = json!({"type": "AbleToScale", "status": "True"});
    let unable = json!({"type": "AbleToScale", "status": "False", "message": "no target"});
    let active = json!({"type": "ScalingActive", "status": "True"});
    let inactive = |reason| json!({"type": "ScalingActive", "status": "False", "reason": reason});
    for (conditions, status, message) in [
        (json!([]), InProgress, "no ScalingActive"),
        (json!([able]), InProgress, "no ScalingActive"),
        (json!([unable, active]), InProgress, "no target"),
        (json!([able, inactive("FailedGetResourceMetric")]), InProgress, "FailedGet"),
        (json!([able, inactive("ScalingDisabled")]), Current, "zero"),
        (json!([able, active]), Current, "active"),
    ] {
        let new = Case::new("autoscaling/v2", "HorizontalPodAutoscaler", "");
        new.status(&format!("conditions: {conditions}")).waits(status, message);
        let mut old = Case::new("autoscaling/v1", "HorizontalPodAutoscaler", "");
        old.0["metadata"]["annotations"] =
            json!({"autoscaling.alpha.kubernetes.io/conditions": conditions.to_string()});
        old.waits(status, message);
    }
}

#[test]
fn volumes_and_namespaces_are_judged_by_their_phase() {
    let volume = Case::new("v1", "PersistentVolume", "");
    volume.waits(InProgress, "no phase");
    volume.status("phase: Released").waits(InProgress, "Released");
    volume.status("phase: Available").waits(Current, "available");
    volume.status("phase: Bound").waits(Current, "bound");
    volume.status("phase: Failed, message: busy").waits(Failed, "busy");
    let namespace = Case::new("v1", "Namespace", "");
    namespace.status("phase: Active").waits(Current, "active");
    namespace.status("phase: Terminating").waits(Terminating, "deleted");
}

#[test]
fn a_replication_controller_needs_its_pods() {
    let ready = Case::new("v1", "ReplicationController", "")
        .status("replicas: 1, fullyLabeledReplicas: 1, availableReplicas: 1, readyReplicas: 1");
    ready.waits(Current, "1/1 Pods ready");
    ready.status("readyReplicas: 0").waits(InProgress, "0/1 Pods ready");
}

#[test]
fn a_quota_and_a_policy_must_have_been_taken_up() {
    let quota = Case::new("v1", "ResourceQuota", "spec: {hard: {pods: '2'}}");
    quota.waits(InProgress, "not enforced");
    quota.status("hard: {pods: '1'}").waits(InProgress, "not enforced");
    quota.status("hard: {pods: '2'}").waits(Current, "enforced");
    let policy = Case::new("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "");
    policy.waits(InProgress, "not observed");
    let checked = policy.status("observedGeneration: 2");
    checked.waits(Current, "type-checked");
    checked.status("typeChecking: {expressionWarnings: [{warning: odd}]}").waits(Current, "odd");
}

#[test]
fn a_flow_schema_needs_its_priority_level() {
    let schema = Case::new("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "");
    schema.waits(Current, "");
    schema.conditions("{type: Dangling, status: 'False'}").waits(Current, "");
    schema.conditions("{type: Dangling, status: 'True'}").waits(InProgress, "priority level");
}

#[test]
fn devices_must_be_ready_and_volumes_attached() {
    let claim = Case::new("resource.k8s.io/v1", "ResourceClaim", "");
    claim.waits(Current, "no Pod");
    let device = |status| {
        let device = format!("{{device: gpu, conditions: [{{type: Ready, status: '{status}'}}]}}");
        claim.status(&format!("allocation: {{devices: []}}, devices: [{device}]"))
    };
    device("False").waits(InProgress, "gpu is not ready");
    device("True").waits(Current, "allocated");
    let attachment = Case::new("storage.k8s.io/v1", "VolumeAttachment", "");
    attachment.status("attached: false, attachError: {message: busy}").waits(InProgress, "busy");
    attachment.status("attached: true").waits(Current, "attached");
}

#[test]
fn a_request_must_be_fulfilled_and_fails_if_it_is_refused() {
    let signing = Case::new("certificates.k8s.io/v1", "CertificateSigningRequest", "");
    let approved = signing.conditions("{type: Approved, status: 'True'}");
    signing.waits(InProgress, "not approved");
    approved.waits(InProgress, "not issued");
    approved.status("certificate: abcd").waits(Current, "issued");
    let for_pod = Case::new("certificates.k8s.io/v1alpha1", "PodCertificateRequest", "");
    for_pod.waits(InProgress, "not issued");
    for_pod.status("certificateChain: abcd").waits(Current, "issued");
    let migration = Case::new("storagemigration.k8s.io/v1alpha1", "StorageVersionMigration", "");
    migration.conditions("{type: Running, status: 'True'}").waits(InProgress, "not completed");
    migration.conditions("{type: Succeeded, status: 'True'}").waits(Current, "completed");
    for request in [&signing, &for_pod] {
        request.conditions("{type: Denied, status: 'True'}").waits(Failed, "denied");
    }
    for request in [signing, for_pod, migration] {
        request.conditions("{type: Failed, status: 'True', reason: Odd}").waits(Failed, "Odd");
    }
}
