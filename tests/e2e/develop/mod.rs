//! What a plugin's author uses: projects, cases, recordings and dry runs.

mod cases;
mod dev;
mod dry_run;
mod examples;
mod mapping;
mod operator;
mod project;
mod recordings;
mod stories;
mod webhooks;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

use berth_tests::*;

/// Where hosts keep compiled modules too.
fn compile_cache() -> PathBuf {
    repository().join("target/compile-cache")
}

/// `berth`, which knows of no cluster.
fn offline(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    berth(args).env("BERTH_CACHE_DIR", compile_cache())
}

/// A directory with `cases.yaml`.
struct Cases(Scratch);

impl Cases {
    fn new(text: impl ToString) -> Self {
        let cases = Self(Scratch::new("berth-test-").unwrap());
        cases.put("cases.yaml", text.to_string());
        cases
    }

    fn put(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(file), content).unwrap();
    }

    fn text(&self) -> String {
        fs::read_to_string(self.0.path().join("cases.yaml")).unwrap()
    }

    async fn run(&self, plugin: &str, flags: &[&str]) -> Output {
        let command = offline(["test", "cases.yaml", "--module"]).arg(module_path(plugin));
        command.args(flags).current_dir(self.0.path()).run().await
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Asserts that the command could not do its work, and said so on one line.
#[track_caller]
fn assert_refused(output: &Output, parts: &[&str]) {
    assert_eq!((output.code, output.stderr.lines().count()), (Some(2), 1), "{output:?}");
    assert_has(&output.stderr, parts);
}

/// The config of `scripted` for ConfigMaps labelled `role=source`. It owns ConfigMaps and Secrets.
fn script(steps: Value) -> Value {
    let verbs = ["get", "list", "create", "patch", "delete"];
    json!({"quiet": true, "steps": steps, "descriptor": {
        "watches": [
            {"name": "sources", "apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "role=source"},
            {"name": "maps", "apiVersion": "v1", "kind": "ConfigMap", "indexes": [{"name": "team", "label": "team"}]},
            {"name": "secrets", "apiVersion": "v1", "kind": "Secret"},
        ],
        "controllers": [{"name": "main", "primary": "sources", "owns": ["maps", "secrets"]}],
        "writes": [
            {"apiVersion": "v1", "kind": "ConfigMap", "verbs": verbs},
            {"apiVersion": "v1", "kind": "Secret", "verbs": verbs},
        ],
    }})
}

fn source(name: &str, data: Value) -> Value {
    let mut source = config_map(name, data);
    source["metadata"]["labels"] = json!({"role": "source"});
    source
}

/// The target of a core kind in the key's namespace.
fn target(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "namespace": "${key.namespace}", "name": name})
}

/// A step that applies a child with this data.
fn apply_child(kind: &str, name: &str, data: Value) -> Value {
    let mut args = target(kind, name);
    args["child"] = true.into();
    let field = if kind == "Secret" { "stringData" } else { "data" };
    json!({"do": "api.apply", "args": args, "body": {field: data}})
}
