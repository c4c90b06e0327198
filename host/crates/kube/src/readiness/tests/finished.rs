//! What is still known of an object that has been deleted.

use super::*;
use crate::readiness::final_verdict;

impl Case {
    fn outcome(&self) -> Option<Status> {
        final_verdict(&self.0).map(|verdict| verdict.status)
    }

    fn having(&self, name: &str) -> Self {
        self.conditions(&format!("{{type: {name}, status: 'True'}}"))
    }

    fn deleting(&self) -> Self {
        self.with(&format!("metadata: {{deletionTimestamp: {NOW}}}"))
    }
}

#[test]
fn a_job_that_is_being_deleted_counts_only_if_it_removes_itself() {
    let job = Case::new("batch/v1", "Job", "");
    assert_eq!(job.having("SuccessCriteriaMet").outcome(), None);
    assert_eq!(job.having("Complete").outcome(), Some(Current));
    assert_eq!(job.having("Failed").outcome(), Some(Failed));
    assert_eq!(job.having("Complete").deleting().outcome(), None);
    let expiring = job.with("spec: {ttlSecondsAfterFinished: 0}").deleting();
    assert_eq!(expiring.outcome(), None);
    assert_eq!(expiring.having("Complete").outcome(), Some(Current));
}

#[test]
fn a_pod_must_have_ended_before_its_deletion() {
    let pod = Case::new("v1", "Pod", "");
    assert_eq!(pod.status("phase: Running").having("Ready").outcome(), None);
    assert_eq!(pod.status("phase: Succeeded").outcome(), Some(Current));
    assert_eq!(pod.status("phase: Failed").outcome(), Some(Failed));
    assert_eq!(pod.status("phase: Succeeded").deleting().outcome(), None);
}

#[test]
fn a_request_keeps_its_answer_and_a_lasting_object_keeps_nothing() {
    let request = Case::new("certificates.k8s.io/v1", "CertificateSigningRequest", "");
    assert_eq!(request.having("Approved").outcome(), None);
    assert_eq!(request.status("certificate: abcd").outcome(), Some(Current));
    assert_eq!(request.having("Denied").outcome(), Some(Failed));
    assert_eq!(Case::new("v1", "ConfigMap", "").outcome(), None);
    assert_eq!(custom().having("Ready").outcome(), None);
}

#[test]
fn a_custom_object_must_report_success_for_its_latest_generation() {
    for name in ["Complete", "Completed", "Succeeded"] {
        let done = custom().having(name);
        assert_eq!(done.outcome(), Some(Current));
        assert_eq!(done.status("observedGeneration: 1").outcome(), None);
        assert_eq!(done.status("phase: Failed").outcome(), None);
    }
    for conditions in [
        "{type: Succeeded, status: 'False'}",
        "{type: Succeeded, status: 'True'}, {type: Ready, status: 'False'}",
        "{type: Succeeded, status: 'True', observedGeneration: 1}",
        "{type: Completed, status: 'True'}, {type: Failed, status: 'True'}",
    ] {
        assert_eq!(custom().conditions(conditions).outcome(), None, "{conditions}");
    }
}
