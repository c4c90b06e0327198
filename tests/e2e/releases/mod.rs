//! Modules in registries, and plugins as objects of the cluster.

mod commands;
mod crds;
mod grants;
mod objects;
mod pulling;
mod signatures;

use berth_tests::*;
use sha2::{Digest, Sha256};

fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!(
        "sha256:{}",
        String::from_iter(Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")))
    )
}

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

/// An empty cluster, and a registry with `scripted` as `default/stamper:1`, which the grant `stamper` admits.
async fn platform() -> (Cluster, Registry, HostBuilder) {
    let (cluster, registry) = tokio::join!(Cluster::own(), Registry::start());
    registry.push("default/stamper:1", module("scripted")).await;
    let host = releases::host(&cluster, &registry).await;
    cluster.create(releases::grant("stamper", "default", &registry)).await;
    (cluster, registry, host)
}
