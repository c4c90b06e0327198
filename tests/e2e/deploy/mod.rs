//! What is shipped: `berth rbac`, the chart, the manifests, the image and the tarball.

mod chart;
mod commands;
mod install;
mod kubelet;
mod package;
mod rbac;
mod services;
mod teams;
mod webhooks;

use std::fs;
use std::path::{Path, PathBuf};

use berth_tests::*;

fn scratch() -> Scratch {
    Scratch::new("berth-test-").expect("a temporary directory can be made")
}

fn modules() -> PathBuf {
    module_path("sample").parent().unwrap().to_owned()
}

/// Makes the directory `within/name`, with example plugins and the settings that they come with.
fn examples(within: &Path, name: &str, plugins: &[&str]) -> PathBuf {
    let directory = within.join(name);
    fs::create_dir(&directory).unwrap();
    for plugin in plugins {
        let settings = repository_file(format!("plugins/{plugin}/settings.yaml"));
        fs::write(directory.join(format!("{plugin}.wasm")), module(plugin)).unwrap();
        fs::write(directory.join(format!("{plugin}.yaml")), settings).unwrap();
    }
    directory
}

/// `berth rbac DIRECTORY`, with the compile cache that all tests share.
fn berth_rbac(directory: &Path) -> Command {
    berth(["rbac"]).arg(directory).env("BERTH_CACHE_DIR", repository().join("target/compile-cache"))
}

/// Runs `helm VERB` for the chart as the release `berth` in `ops`.
fn helm(verb: &str) -> Command {
    tool("helm").args([verb, "berth", "--namespace=ops"]).arg(repository().join("deploy/chart"))
}

/// A script of the repository, which finds the pinned tools.
fn script(path: &str) -> Command {
    let paths = std::env::var_os("PATH").unwrap_or_default();
    let paths = [tools_dir().join("bin")].into_iter().chain(std::env::split_paths(&paths));
    Command::new(repository().join(path)).env("PATH", std::env::join_paths(paths).unwrap())
}
