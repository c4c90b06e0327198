//! Member clusters, run-time controllers, and the propagator, which uses both.

mod declared;
mod members;
mod propagator;

use std::path::Path;

use berth_tests::*;

/// Adds a member, or replaces its kubeconfig.
fn join(directory: &Path, member: &str, access: &Access) {
    write_atomically(&directory.join(format!("{member}.yaml")), access.kubeconfig().to_string());
}

fn leave(directory: &Path, member: &str) {
    std::fs::remove_file(directory.join(format!("{member}.yaml"))).expect("the member has joined");
}

/// Waits until neither `/readyz` nor `/metrics` mentions `name`.
async fn wait_until_forgotten(host: &Host, name: &str) {
    eventually(&format!("every trace of {name} to go"), async || {
        let all = host.readyz().await.body + &host.metrics().await.text;
        all.lines().find(|line| line.contains(name)).map_or(Ok(()), |line| Err(line.to_owned()))
    })
    .await;
}
