//! What a cluster needs in order to start. A webhook on it could keep its own host from running.

pub const NAMESPACES: [&str; 2] = ["kube-system", "kube-node-lease"];

const GROUPS: [&str; 9] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "berth.dev",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "flowcontrol.apiserver.k8s.io",
];

const RESOURCES: [(&str, &str); 7] = [
    ("", "nodes"),
    ("networking.k8s.io", "ipaddresses"),
    ("networking.k8s.io", "servicecidrs"),
    ("rbac.authorization.k8s.io", "clusterrolebindings"),
    ("rbac.authorization.k8s.io", "clusterroles"),
    ("scheduling.k8s.io", "priorityclasses"),
    ("storage.k8s.io", "csinodes"),
];

pub fn includes(group: &str, resource: &str) -> bool {
    GROUPS.contains(&group) || RESOURCES.contains(&(group, resource))
}

/// Whether an API server writes such objects outside the system's namespaces, as it starts.
pub fn is_written_at_start(group: &str, resource: &str) -> bool {
    matches!(
        (group, resource),
        ("", "endpoints" | "namespaces" | "services") | ("discovery.k8s.io", "endpointslices")
    )
}
