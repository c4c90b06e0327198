//! The kinds that a case's API server has, before the case's own objects add theirs.

use berth_model::descriptor::Descriptor;
use berth_model::kind::Kind;
use serde_json::Value;

use super::server::Served;

/// Those of Kubernetes itself: an apiVersion, its namespaced kinds, and its cluster-scoped ones.
const BUILT_IN: &[(&str, &str, &str)] = &[
    (
        "v1",
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate \
         ReplicationController ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "",
        "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
         ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io/v1", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "", "APIService"),
    ("apps/v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("autoscaling/v2", "HorizontalPodAutoscaler", ""),
    ("autoscaling/v1", "HorizontalPodAutoscaler", ""),
    ("batch/v1", "CronJob Job", ""),
    ("certificates.k8s.io/v1", "", "CertificateSigningRequest"),
    ("coordination.k8s.io/v1", "Lease", ""),
    ("discovery.k8s.io/v1", "EndpointSlice", ""),
    ("events.k8s.io/v1", "Event", ""),
    ("flowcontrol.apiserver.k8s.io/v1", "", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io/v1", "Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
    ("node.k8s.io/v1", "", "RuntimeClass"),
    ("policy/v1", "PodDisruptionBudget", ""),
    ("rbac.authorization.k8s.io/v1", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("resource.k8s.io/v1", "ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    ("scheduling.k8s.io/v1", "", "PriorityClass"),
    (
        "storage.k8s.io/v1",
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
];

/// A role names no kinds and no versions. So a plugin with one also finds those of Kubernetes and
/// of its CRDs, each in the version of the case's `objects`, if they have any of it.
pub fn of(descriptor: &Descriptor, objects: &[&Value]) -> Vec<Served> {
    let mut kinds = declared(descriptor);
    if descriptor.role.is_empty() {
        return kinds;
    }
    let is_used = |Served { kind, .. }: &Served| {
        objects.iter().any(|it| it["apiVersion"] == kind.api_version() && it["kind"] == kind.kind())
    };
    let mut known = known(descriptor);
    known.sort_by_key(|served| !is_used(served));
    for served in known {
        match kinds.iter_mut().find(|it| it.kind.same_resource(&served.kind)) {
            Some(same) if same.kind == served.kind => {
                same.subresources.extend(served.subresources);
                same.lacks_status |= served.lacks_status;
            }
            Some(_) => {}
            None => kinds.push(served),
        }
    }
    kinds
}

/// Of each resource, the usual version comes first.
fn known(descriptor: &Descriptor) -> Vec<Served> {
    let mut known = Vec::new();
    for crd in &descriptor.crds {
        let (spec, mut versions) = (&crd.object["spec"], crd.served());
        let stored =
            spec["versions"].as_array().into_iter().flatten().find(|it| it["storage"] == true);
        versions.sort_by_key(|(kind, _)| stored.is_none_or(|it| it["name"] != kind.version()));
        known.extend(versions.into_iter().map(|(kind, has_status)| Served {
            subresources: has_status.then(|| "status".into()).into_iter().collect(),
            lacks_status: !has_status,
            ..Served::new(kind, spec["scope"] != "Cluster")
        }));
    }
    for (api_version, namespaced, cluster_scoped) in BUILT_IN {
        for (names, namespaced) in [(namespaced, true), (cluster_scoped, false)] {
            let kind = |name| Kind::new(api_version, name, None).expect("it is a valid kind");
            known.extend(names.split_whitespace().map(|name| Served::new(kind(name), namespaced)));
        }
    }
    known
}

/// The kinds that the plugin watches, writes and admits.
fn declared(descriptor: &Descriptor) -> Vec<Served> {
    let watched = descriptor.watches.iter().map(|watch| (&watch.reach, &None));
    let written = descriptor.writes.iter().map(|write| (&write.reach, &write.subresource));
    let carried = Vec::from_iter(descriptor.crds.iter().flat_map(|crd| crd.served()));
    let mut kinds = Vec::<Served>::new();
    for (reach, subresource) in watched.chain(written) {
        let at = kinds.iter().position(|known| known.kind == reach.kind).unwrap_or_else(|| {
            kinds.push(Served::new(reach.kind.clone(), !reach.cluster_scoped));
            kinds.len() - 1
        });
        let served = &mut kinds[at];
        served.lacks_status = carried.contains(&(reach.kind.clone(), false));
        served
            .subresources
            .extend(subresource.clone().filter(|it| it != "status" || !served.lacks_status));
    }
    for reach in descriptor.webhooks.iter().map(|webhook| &webhook.reach) {
        if !kinds.iter().any(|known| known.kind.same_resource(&reach.kind)) {
            kinds.push(Served::new(reach.kind.clone(), !reach.cluster_scoped));
        }
    }
    kinds
}
