//! A compile cache that is damaged or unusable costs time and nothing else.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;

fn host_with_cache(cluster: &Cluster, cache: &Path) -> HostBuilder {
    cluster.host().confined("misbehave", json!({})).flag("--cache-dir", cache)
}

/// Runs the host in a mount namespace where `mount` has been run, with `$0` for `cache`. Unlike
/// permissions, mounts hold for root too.
fn mounted(cluster: &Cluster, cache: &Path, mount: &str) -> HostBuilder {
    let script = format!("{mount} && exec \"$@\"");
    let launcher =
        Command::new("unshare").args(["--map-root-user", "--mount", "sh", "-c", &script]);
    host_with_cache(cluster, cache).launched_by(launcher.arg(cache))
}

fn only_entry(directory: &Path) -> PathBuf {
    let entries = Vec::from_iter(directory.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert_eq!(entries.len(), 1, "{entries:?}");
    if entries[0].is_dir() { only_entry(&entries[0]) } else { entries[0].clone() }
}

#[tokio::test]
async fn a_corrupt_entry_is_compiled_again_and_replaced() {
    let cluster = Cluster::shared().await;
    let cache = cluster.temp_dir();
    let mut host = host_with_cache(&cluster, &cache).start_ready().await;
    let entry = only_entry(&cache);
    let mut damaged = fs::read(&entry).unwrap();
    let middle = damaged.len() / 2;
    damaged[middle] ^= 1;
    write_atomically(&entry, &damaged);
    prove_healthy(&cluster).await;

    host.restart().await;
    assert_says(&host.wait_for_log("bad entry in the compile cache").await["error"], "corrupt");
    prove_healthy(&cluster).await;
    assert!(fs::read(only_entry(&cache)).unwrap() != damaged);

    host.restart().await;
    prove_healthy(&cluster).await;
    assert_eq!(host.logs_saying("compile cache"), Vec::<Value>::new());
}

#[tokio::test]
async fn plugins_run_with_a_cache_that_is_read_only_or_full() {
    let cluster = Cluster::shared().await;
    for (options, cause) in [("ro", "Read-only file system"), ("size=16k", "No space left")] {
        let mount = format!("mount -t tmpfs -o {options} cache \"$0\"");
        let host = mounted(&cluster, &cluster.temp_dir(), &mount).start().await;
        assert_says(&host.wait_for_log("cannot write to the compile cache").await["error"], cause);
        prove_healthy(&cluster).await;
    }
}
