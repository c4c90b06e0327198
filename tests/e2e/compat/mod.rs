//! What was made for an earlier interface still works. If a test here fails, mend the host: the
//! files in `tests/compat` stand for those that users have.

mod files;
mod first_plugin;
mod marks;
mod offline;
mod plugins;
mod releases;
mod surface;

use std::fs;
use std::path::PathBuf;

use berth_tests::*;

/// A path such as `1.0.0/cluster.yaml`.
fn frozen(path: &str) -> PathBuf {
    repository().join("tests/compat").join(path)
}

fn frozen_text(path: &str) -> String {
    repository_file(frozen(path))
}

fn frozen_json(path: &str) -> Value {
    frozen_text(path).parse().unwrap()
}

fn offline(command: &str) -> Command {
    berth([command]).env("BERTH_CACHE_DIR", repository().join("target/compile-cache"))
}

/// A control plane of the test's own, since the settings name their namespace, and a client there.
async fn prepared(version: &str) -> (Cluster, Api) {
    let cluster = Cluster::own().await;
    cluster.apply(frozen_text(&format!("{version}/cluster.yaml"))).await;
    let api = cluster.within("frozen");
    (cluster, api)
}

/// A directory for `--members-dir` in which the cluster is its own member `east`.
fn members(cluster: &Cluster) -> PathBuf {
    let members = cluster.temp_dir();
    fs::copy(cluster.kubeconfig(), members.join("east.yaml")).unwrap();
    members
}

/// Objects in `today` may have gained fields. All else must be equal.
#[track_caller]
fn assert_includes(today: &Value, frozen: &Value) {
    fn cut(today: &Value, frozen: &Value) -> Value {
        match (today, frozen) {
            (Value::Object(today), Value::Object(frozen)) => {
                let known = |(name, it)| Some((String::clone(name), cut(today.get(name)?, it)));
                frozen.iter().filter_map(known).collect()
            }
            (Value::Array(today), Value::Array(frozen)) if today.len() == frozen.len() => {
                today.iter().zip(frozen).map(|(today, frozen)| cut(today, frozen)).collect()
            }
            _ => today.clone(),
        }
    }
    assert_eq!(&cut(today, frozen), frozen);
}
