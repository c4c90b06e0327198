//! The command lines of the control plane. Paths are relative to its directory.

use super::Options;

/// etcd listens on Unix sockets in the private directory, since it asks for no credentials. It
/// wants their names in the form of a host and port.
pub(super) const ETCD_SOCKET: &str = "localhost:1";
const ETCD_PEER_SOCKET: &str = "localhost:2";
pub(super) const ETCD_DATA: &str = "etcd";

pub(super) const KUBECONFIG: &str = "kubeconfig";
pub(super) const TOKENS: &str = "tokens.csv";
pub(super) const SERVING_CERTIFICATE: &str = "serving.crt";
pub(super) const SERVING_KEY: &str = "serving.key";
pub(super) const SIGNING_KEY: &str = "signing.key";
pub(super) const VERIFYING_KEY: &str = "signing.pub";
pub(super) const AUDIT_POLICY: &str = "audit-policy.json";
pub(super) const AUDIT_LOG: &str = "audit.log";

pub(super) fn etcd() -> Vec<String> {
    vec![
        format!("--data-dir={ETCD_DATA}"),
        format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
        format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
        format!("--listen-peer-urls=unix://{ETCD_PEER_SOCKET}"),
        format!("--initial-advertise-peer-urls=unix://{ETCD_PEER_SOCKET}"),
        format!("--initial-cluster=default=unix://{ETCD_PEER_SOCKET}"),
        "--unsafe-no-fsync".into(),
        // A lone member waits out an election before it serves.
        "--heartbeat-interval=50".into(),
        "--election-timeout=500".into(),
    ]
}

pub(super) fn api_server(port: u16, options: &Options) -> Vec<String> {
    let mut flags = vec![
        format!("--etcd-servers=unix://{ETCD_SOCKET}"),
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        format!("--secure-port={port}"),
        "--permit-port-sharing".into(),
        format!("--tls-cert-file={SERVING_CERTIFICATE}"),
        format!("--tls-private-key-file={SERVING_KEY}"),
        format!("--token-auth-file={TOKENS}"),
        "--authorization-mode=RBAC".into(),
        "--service-account-issuer=https://kubernetes.default.svc".into(),
        format!("--service-account-key-file={VERIFYING_KEY}"),
        format!("--service-account-signing-key-file={SIGNING_KEY}"),
        "--service-cluster-ip-range=10.96.0.0/16".into(),
        // Endpoints may not hold a loopback address.
        "--endpoint-reconciler-type=none".into(),
        // Without a controller manager no namespace has the account that Pods default to.
        "--disable-admission-plugins=ServiceAccount".into(),
        "--enable-priority-and-fairness=false".into(),
        "--profiling=false".into(),
    ];
    if options.audit {
        flags.push(format!("--audit-policy-file={AUDIT_POLICY}"));
        flags.push(format!("--audit-log-path={AUDIT_LOG}"));
    }
    flags.extend(options.api_server_flags.iter().cloned());
    flags
}

pub(super) fn controller_manager(options: &Options) -> Vec<String> {
    let controllers = match options.all_controllers {
        true => "*,-nodelifecycle,-podgc",
        false => {
            "garbagecollector,namespace,deployment,replicaset,serviceaccount,\
             serviceaccount-token,endpointslice,clusterrole-aggregation"
        }
    };
    vec![
        format!("--kubeconfig={KUBECONFIG}"),
        "--secure-port=0".into(),
        "--leader-elect=false".into(),
        format!("--service-account-private-key-file={SIGNING_KEY}"),
        format!("--root-ca-file={SERVING_CERTIFICATE}"),
        "--kube-api-qps=200".into(),
        "--kube-api-burst=400".into(),
        format!("--controllers={controllers}"),
        // It would otherwise make a directory under /usr.
        "--flex-volume-plugin-dir=volume-plugins".into(),
    ]
}
