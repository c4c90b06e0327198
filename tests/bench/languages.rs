//! Prints what a plugin costs in each language, as a Markdown table.
//!
//! It measures the projects that hack/languages.sh has left, under the default limits.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, fs, process};

use berth_tests::bench::until;
use berth_tests::*;

/// Calls are timed after a first round over this many objects.
const OBJECTS: u64 = 100;
const ROUNDS: u64 = 5;

struct Subject {
    title: &'static str,
    project: &'static str,
    source: &'static str,
}

const SUBJECTS: [Subject; 5] = [
    Subject { title: "Rust", project: "rust/greeter", source: "src/lib.rs" },
    Subject { title: "Go", project: "go/greeter", source: "main.go" },
    Subject { title: "Go, sample on `k8s.io/api`", project: "go/conformance", source: "main.go" },
    Subject { title: "Python", project: "python/greeter", source: "src/plugin.py" },
    Subject { title: "TypeScript", project: "ts/greeter", source: "src/plugin.ts" },
];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "| Plugin | Module | Build after an edit | Host's compile | Save to reload \
         | Memory of an instance \
         | CPU of a first call | CPU of a later call |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    let cluster = Cluster::own().await;
    cluster.install_crds(repository_file("plugins/templates/rust/crd.yaml")).await;
    cluster.install_crds(repository_file("plugins/sample/crd.yaml")).await;
    for subject in &SUBJECTS {
        println!("{}", measure(&cluster, subject).await);
    }
}

async fn measure(cluster: &Cluster, subject: &Subject) -> String {
    let project = projects().join(subject.project);
    let name = project.file_name().unwrap().to_string_lossy();
    let module = fs::read(project.join(format!("{name}.wasm")))
        .unwrap_or_else(|e| panic!("{}: {e}: run hack/languages.sh", project.display()));
    let size = module.len() as f64 / 1e6;
    let build = rebuild(&project, subject.source);
    let reload = reload(&project, subject.source).await;

    let api = cluster.new_namespace(json!({})).await;
    let host = (cluster.host().file("bench.wasm", module))
        .settings("bench", json!({"namespaces": [api.namespace()], "workers": 1}))
        .flag("--cache-dir", cluster.temp_dir().join("compiled"));
    let host = host.start().await;
    let started = Instant::now();
    eventually_within(seconds(600), "the module to compile", async || {
        host.plugin("bench").await["state"].as_str().is_some_and(|state| state != "loading")
    })
    .await;
    let compile = started.elapsed().as_secs_f64();
    host.wait_ready().await;

    let object = |number: u64, round: u64| {
        let metadata =
            json!({"name": format!("o{number}"), "labels": {"round": round.to_string()}});
        let (api_version, kind, spec) = match &*name {
            "greeter" => ("example.com/v1", "Greeting", json!({"name": "World"})),
            _ => {
                let spec = json!({"deploymentName": metadata["name"]});
                ("samplecontroller.k8s.io/v1alpha1", "Foo", spec)
            }
        };
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    };
    let mut calls = 0;
    // Gives the calls and their CPU seconds so far.
    let mut touch = async |count: u64, round: u64| {
        for number in 0..count {
            api.apply(object(number, round)).await;
        }
        let due = calls + count;
        let plugin = host.wait_for_plugin("bench", |plugin| {
            plugin["reconciles"]["success"].as_u64() >= Some(due) && plugin["queued"] == 0
        });
        assert_eq!(plugin.await["reconciles"]["error"], 0, "{}: calls failed", subject.title);
        calls = host.reconciles("bench").await;
        (calls as f64, metric(&host, "berth_plugin_cpu_seconds_total").await)
    };
    let (_, first) = touch(1, 0).await;
    let warm = touch(OBJECTS, 1).await;
    let mut end = warm;
    for round in 0..ROUNDS {
        end = touch(OBJECTS, 2 + round).await;
    }
    let memory = metric(&host, "berth_plugin_peak_memory_bytes").await / f64::from(1 << 20);
    format!(
        "| {} | {size:.2} MB | {build:.1} s | {compile:.1} s | {reload:.1} s | {memory:.1} MiB | {:.1} ms | {:.2} ms |",
        subject.title,
        first * 1e3,
        (end.1 - warm.1) / (end.0 - warm.0) * 1e3,
    )
}

async fn metric(host: &Host, name: &str) -> f64 {
    host.metrics().await.sum(name, &[]).unwrap_or_else(|| panic!("there is no {name}"))
}

fn projects() -> PathBuf {
    let home_cache = || env::home_dir().unwrap_or_default().join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").filter(|dir| !dir.is_empty());
    cache.map_or_else(home_cache, PathBuf::from).join("berth/languages")
}

/// Adds a blank line to a source file, and gives the seconds that `berth build` then takes.
fn rebuild(project: &Path, source: &str) -> f64 {
    let mut file = fs::OpenOptions::new().append(true).open(project.join(source)).unwrap();
    writeln!(file).unwrap();
    let started = Instant::now();
    // Not the harness's command: the compilers' caches are in the real home directory.
    let mut build = process::Command::new(berth_binary());
    let built = build.arg("build").arg(project).env_remove("CARGO_TARGET_DIR").output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    started.elapsed().as_secs_f64()
}

/// The median of the seconds from a save to its reload by `berth dev`.
async fn reload(project: &Path, source: &str) -> f64 {
    let (file, scratch) = (project.join(source), Scratch::new("berth-bench-").unwrap());
    // The sample controller needs its kind.
    if !project.ends_with("greeter") {
        fs::write(project.join("crd.yaml"), repository_file("plugins/sample/crd.yaml")).unwrap();
        fs::remove_file(project.join("sample.yaml")).ok();
    }
    let original = fs::read_to_string(&file).unwrap();
    let dev = berth(["dev", "--listen", "127.0.0.1:0", "--log-format", "json", "--cache-dir"]);
    // The compilers' caches are in the real home directory.
    let dev = env::vars()
        .filter(|(name, _)| ["HOME", "PATH", "XDG_CACHE_HOME"].contains(&&**name))
        .fold(dev, |dev, (name, value)| dev.env(name, value));
    let dev = dev.arg(scratch.path()).current_dir(project).spawn();
    let said = async |message, count| {
        until(message, async || dev.logs_saying(message).len() == count).await.as_secs_f64()
    };
    said("plugin loaded", 1).await;
    dev.wait_for_log("plugin synced").await;
    let mut times = Vec::new();
    for saves in 1..=3 {
        let edited = original.replace("Hello", &format!("Hello {saves}"));
        write_atomically(&file, edited.replace("nginx:latest", &format!("nginx:{saves}")));
        times.push(said("plugin reloaded", saves).await);
    }
    dev.terminate().await.success();
    write_atomically(&file, original);
    times.sort_by(f64::total_cmp);
    times[1]
}
