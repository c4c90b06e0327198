//! The built-in kinds that report their readiness in ways of their own.

use std::collections::BTreeSet;

use base64::prelude::*;

use super::*;

/// Their controllers make them ready.
const CONTROLLED: &str = "
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {secrets: 9}}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: volume}
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: a.test, volumeHandle: a}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: budget}, spec: {minAvailable: 1}}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: range}, spec: {cidrs: [10.97.0.0/24]}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: policy}
  spec:
    matchConstraints:
      resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]
    validations: [{expression: 'true'}]";

/// Each lacks something that the test supplies.
const LACKING: &str = "
- apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata: {name: v1.absent.test}
  spec: {group: absent.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}
- apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: FlowSchema
  metadata: {name: flow}
  spec: {priorityLevelConfiguration: {name: absent}}
- apiVersion: v1
  kind: ReplicationController
  metadata: {name: web}
  spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}
- apiVersion: autoscaling/v1
  kind: HorizontalPodAutoscaler
  metadata: {name: old}
  spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: v1, kind: ReplicationController, name: web}}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: new}
  spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: v1, kind: ReplicationController, name: web}}
- {apiVersion: v1, kind: Node, metadata: {name: node}}
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  metadata: {name: attachment}
  spec: {attacher: a.test, nodeName: elsewhere, source: {persistentVolumeName: other}}";

/// They are ready when they are new, or kstatus has their rules.
const OTHERS: [&str; 14] = [
    "CronJob",
    "CustomResourceDefinition",
    "DaemonSet",
    "Deployment",
    "Job",
    "Namespace",
    "PersistentVolumeClaim",
    "Pod",
    "ReplicaSet",
    "ResourceClaim",
    "Service",
    "StatefulSet",
    // Neither of the last two reports its readiness.
    "Ingress",
    "PriorityLevelConfiguration",
];

fn list(yaml: &str) -> Vec<Value> {
    yaml.objects().remove(0).objects()
}

fn signing_request() -> Value {
    let mut subject = rcgen::CertificateParams::default();
    subject.distinguished_name.push(rcgen::DnType::CommonName, "someone");
    let request = subject.serialize_request(&rcgen::KeyPair::generate().unwrap()).unwrap();
    let request = BASE64_STANDARD.encode(request.pem().unwrap());
    let spec =
        json!({"request": request, "signerName": "a.test/signer", "usages": ["client auth"]});
    object("certificates.k8s.io/v1", "CertificateSigningRequest", "request", spec)
}

async fn kinds_with_a_status(api: &Api) -> BTreeSet<String> {
    let get = async |path: &str| api.request(http::Method::GET, path, None).await.json();
    let mut paths = vec!["/api/v1".to_owned()];
    for group in get("/apis").await["groups"].as_array().unwrap() {
        paths
            .push(format!("/apis/{}", group["preferredVersion"]["groupVersion"].as_str().unwrap()));
    }
    let mut kinds = BTreeSet::new();
    for path in paths {
        for resource in get(&path).await["resources"].as_array().unwrap() {
            if resource["name"].as_str().unwrap().ends_with("/status") {
                kinds.insert(resource["kind"].as_str().unwrap().to_owned());
            }
        }
    }
    kinds
}

#[tokio::test]
async fn every_built_in_kind_is_waited_for_until_it_reports_that_it_is_ready() {
    let api_server_flags = vec!["--enable-priority-and-fairness=true".into()];
    let options = Options { all_controllers: true, api_server_flags, ..Options::default() };
    let cluster = Cluster::own_with(options).await;
    let manifests = [list(CONTROLLED), list(LACKING), vec![signing_request()]].concat();
    let kinds = Vec::from_iter(manifests.iter().map(|it| it["kind"].as_str().unwrap()));
    let covered = BTreeSet::from_iter(kinds.iter().chain(&OTHERS).map(|it| it.to_string()));
    assert_eq!(kinds_with_a_status(&cluster).await, covered);

    cluster.create(json!(manifests)).await;
    let has_conditions = |it: &Value| it["status"]["conditions"].is_array();
    let api_services = "apiservices.apiregistration.k8s.io";
    let flow_schemas = "flowschemas.flowcontrol.apiserver.k8s.io";
    let stored = [
        cluster.wait_for(api_services, "v1.absent.test", has_conditions).await,
        cluster.wait_for(flow_schemas, "flow", has_conditions).await,
    ];
    let once = || wait(&cluster, &manifests).args(["--timeout", "0"]);
    let early = once().args(["-o", "json"]).run().await;
    assert!(statuses(&early).iter().all(|it| it.ends_with("InProgress")), "{early:?}");
    assert!(early.stdout.contains("Available is False: service/absent"), "{early:?}");
    once().args(["--exists", &kinds.join(",")]).run().await.success();
    wait(&cluster, &stored).arg("--offline").run().await.success();

    let waiting = wait(&cluster, &manifests).spawn();
    cluster.patch(api_services, "v1.absent.test", json!({"spec": {"service": null}})).await;
    let level = json!({"spec": {"priorityLevelConfiguration": {"name": "catch-all"}}});
    cluster.patch(flow_schemas, "flow", level).await;
    // With no Pods, its autoscalers need no metrics.
    cluster.patch("replicationcontrollers", "web", json!({"spec": {"replicas": 0}})).await;
    cluster.start_controller_manager().await;
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    cluster.patch_status("nodes", "node", ready).await;
    let attached = json!({"attached": true});
    cluster.patch_status("volumeattachments.storage.k8s.io", "attachment", attached).await;
    let approve = Command::new("kubectl").args(["certificate", "approve", "request"]);
    approve.env("KUBECONFIG", cluster.kubeconfig()).run().await.success();
    let issued = json!({"certificate": BASE64_STANDARD.encode(&cluster.admin().certificate)});
    cluster.patch_status("certificatesigningrequests.certificates.k8s.io", "request", issued).await;
    let said = waiting.wait().await.success();
    assert!(!said.contains("merely exists"), "{said}");
}
