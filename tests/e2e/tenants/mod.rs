//! Tenants of one host: what they share, and what none can take from the others.

mod compiling;
mod connections;
mod equivalence;
mod memory;
mod served;
mod shares;

use berth_tests::*;

use crate::observer::*;

const MIB: u64 = 1 << 20;

/// A host with one modest plugin, `neighbour`.
fn beside_a_neighbour(cluster: &Cluster) -> HostBuilder {
    cluster.host().observing("neighbour", observer(cluster, core("ConfigMap")))
}

async fn prove_neighbour_works(cluster: &Cluster, host: &Host) {
    let name = unique("change");
    cluster.create(config_map(&name, json!({}))).await;
    host.wait_for_request("neighbour", &name, |_| true).await;
}

fn add(host: &Host, name: &str, mut settings: Value) {
    settings["module"] = "neighbour.wasm".into();
    host.put_settings(name, settings);
}

fn selecting(kind: &str, selector: &str) -> Value {
    let mut watch = core(kind);
    watch["labelSelector"] = selector.into();
    watch
}

/// Starts a host as in a container: with a hard limit on open files, and in a mount namespace of its
/// own where files of a mock cgroup say that `used` of `limit` bytes are taken.
fn container(files: u32, limit: u64, used: u64) -> Command {
    let script = format!(
        r#"set -e
        grep -E ' - cgroup2? ' /proc/self/mountinfo | while read -r _ _ _ root point _; do
            mount -t tmpfs mock "$point"
            while IFS=: read -r _ _ path; do mkdir -p "$point/${{path#"$root"}}"; done </proc/self/cgroup
            find "$point" -type d | while read -r group; do
                echo {limit} | tee "$group/memory.max" >"$group/memory.limit_in_bytes"
                echo {used} | tee "$group/memory.current" >"$group/memory.usage_in_bytes"
                printf 'anon {used}\ntotal_rss {used}\n' >"$group/memory.stat"
            done
        done
        ulimit -n {files}
        exec "$@""#
    );
    Command::new("unshare").args(["--map-root-user", "--mount", "sh", "-c", &script, "container"])
}

#[tokio::test]
async fn a_tenant_that_tries_everything_at_once_harms_only_itself() {
    let cluster = Cluster::own().await;
    let (small, large) =
        (cluster.new_namespace(json!({})).await, cluster.new_namespace(json!({})).await);
    greedy::create_secrets(&small, 50, 100_000).await;
    greedy::create_secrets(&large, 330, 1_000_000).await;
    // The module is compiled outside, as this cgroup leaves the host to measure itself.
    drop(beside_a_neighbour(&cluster).start_ready().await);
    let builder = beside_a_neighbour(&cluster).launched_by(container(256, 320 * MIB, 320 * MIB));
    let host = builder.arg("--leader-elect").start_ready().await;
    host.wait_for_state("neighbour", "active").await;

    let mut hoard = greedy::watching([json!({"kind": "Secret"})]);
    hoard["namespaces"] = json!([large.namespace()]);
    add(&host, "hoard", hoard);
    add(&host, "copies", greedy::copies(small.namespace()));
    add(&host, "watches", greedy::watches());
    add(&host, "controllers", greedy::controllers(256));
    add(&host, "lists", greedy::lists(small.namespace()));
    let began = std::time::Instant::now();
    // For longer than a Lease lasts.
    eventually_within(seconds(240), "all to be tried", async || {
        prove_neighbour_works(&cluster, &host).await;
        assert_eq!(host.get("/livez").await.status, 200);
        assert_eq!(host.get("/readyz/plugin-neighbour").await.status, 200);
        let active = host.plugins().await.iter().filter(|it| it["state"] == "active").count();
        active == 5 && began.elapsed() > seconds(16)
    })
    .await;
    host.wait_for_finding("CacheTooLarge", "--max-cache-memory").await;
    assert!(host.logs_saying("no longer the leader").is_empty());
    assert!(host.usage().peak_rss < 320 * MIB, "{:?}", host.usage());
}
