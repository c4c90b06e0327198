//! The commands that guides open with, taken from their pages and run.
//!
//! `deploy::teams` applies the first blocks of releasing.md and platform.md.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, fs};

use berth_tests::*;

const FOOS: &str = "foos.samplecontroller.k8s.io";

/// The first block of a page, with each placeholder filled in.
fn opening(page: &str, placeholders: &[(&str, &str)]) -> String {
    let text = repository_file(format!("docs/{page}.md"));
    let block = text.split("```").nth(1).and_then(|it| it.strip_prefix("sh\n")).expect(page);
    placeholders.iter().fold(block.to_owned(), |block, (old, new)| {
        assert!(block.contains(old), "{page}.md does not open with {old:?}");
        block.replace(old, new)
    })
}

/// A reader's working directory and kubeconfig.
struct Reader {
    directory: PathBuf,
    kubeconfig: PathBuf,
}

impl Reader {
    fn new(cluster: &Cluster) -> Self {
        Self { directory: cluster.temp_dir(), kubeconfig: cluster.kubeconfig() }
    }

    fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        let path = self.directory.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// It stops at the first command that fails.
    fn shell(&self, script: &str) -> Command {
        let (binary, tools, path) = (berth_binary(), tools_dir(), env::var("PATH").unwrap());
        let path = format!("{}:{}/bin:{path}", binary.parent().unwrap().display(), tools.display());
        (Command::new("bash").args(["-ec", script]).current_dir(&self.directory))
            .env("PATH", path)
            .env("KUBECONFIG", &self.kubeconfig)
            .env("BERTH_CACHE_DIR", repository().join("target/compile-cache"))
            .env("BERTH_LISTEN", "127.0.0.1:0")
            .env("BERTH_LOG_FORMAT", "json")
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} are in:\n{text}");
}

#[tokio::test]
async fn languages_makes_a_go_project_whose_cases_pass() {
    let scratch = Scratch::new("berth-test-").unwrap();
    let reader = Reader { directory: scratch.path().into(), kubeconfig: "/dev/null".into() };
    let process = reader.shell(&opening("languages", &[])).with_go_caches().spawn();
    eventually_within(seconds(900), "the build", async || process.exit_status().is_some()).await;
    assert_has(&process.wait().await.success(), &["1 passed"]);
    assert!(scratch.path().join("greeter/main.go").is_file());
}

#[tokio::test]
async fn recordings_records_a_failure_replays_it_and_makes_it_a_case() {
    let cluster = Cluster::shared().await;
    let reader = Reader::new(&cluster);
    reader.write("greeter.wasm", module("scripted"));
    reader.write("plugins/greeter.wasm", module("scripted"));
    let descriptor = json!({
        "watches": [{"name": "maps", "apiVersion": "v1", "kind": "ConfigMap"}],
        "controllers": [{"name": "main", "primary": "maps"}],
    });
    let steps = json!([{"do": "answer", "args": {"result": "terminal", "message": "no greeting"}}]);
    let config = json!({"descriptor": descriptor, "steps": steps});
    let settings = json!({"namespaces": [cluster.namespace()], "config": config});
    reader.write("plugins/greeter.yaml", settings.to_string());
    reader.write("tests/regression.yaml", "");
    cluster.apply(config_map("world", json!({}))).await;

    let block = opening("recordings", &[]);
    let (run, replay) = block.split_once('\n').unwrap();
    let host = reader.shell(&format!("exec {run}")).spawn();
    let file = eventually("a recording", async || {
        let files = fs::read_dir(reader.directory.join("recordings")).ok()?;
        let mut names = files.map(|it| it.unwrap().file_name().into_string().unwrap());
        names.find(|it| !it.starts_with('.') && it.ends_with("_world.json"))
    })
    .await;
    host.terminate().await.success();

    let story = reader.shell(&replay.replace("FILE.json", &file)).run().await.success();
    assert_has(&story, &["no greeting", "as recorded"]);
    let test = reader.shell("berth test --module greeter.wasm tests/regression.yaml");
    assert_has(&test.run().await.success(), &["1 passed"]);
}

#[tokio::test]
async fn wait_ends_once_what_was_applied_is_ready() {
    let cluster = Cluster::shared().await;
    let reader = Reader::new(&cluster);
    reader.write("app/map.yaml", config_map("colours", json!({})).to_string());
    reader.write("app/foo.yaml", repository_file("plugins/sample/sample.yaml"));
    let process = reader.shell(&opening("wait", &[])).spawn();
    let said = || (process.stdout() + &process.stderr()).to_lowercase();
    eventually("the ConfigMap", async || said().contains("ready: configmap/colours")).await;
    assert!(process.exit_status().is_none(), "the Foo has no status yet");
    cluster.patch_status(FOOS, "example-foo", json!({"availableReplicas": 1})).await;
    process.wait().await.success();
    assert_has(&said(), &["ready: foo"]);
}

#[tokio::test]
async fn connecting_reads_an_object_with_both_clients() {
    let cluster = Cluster::shared().await;
    let reader = Reader { kubeconfig: "/dev/null".into(), ..Reader::new(&cluster) };
    let object = config_map("colours", json!({}));
    reader.write("object.yaml", object.to_string());
    cluster.apply(object).await;
    let block = opening("connecting", &[("FILE", cluster.kubeconfig().to_str().unwrap())]);
    let output = reader.shell(&format!("exec 2>&1\n{block}")).run().await.success();
    assert_has(&output.to_lowercase(), &["\ncolours ", "ready: configmap/colours"]);
}

#[tokio::test]
async fn security_refuses_a_plugin_until_it_has_its_grant() {
    let scratch = Scratch::new("berth-test-").unwrap();
    let reader = Reader { directory: scratch.path().into(), kubeconfig: "/dev/null".into() };
    let check = reader.shell(&opening("security", &[]));
    reader.write("plugins/sample.wasm", module("sample"));
    let refused = check.run().await;
    assert_eq!(refused.code, Some(1), "{refused:?}");
    assert_has(&(refused.stdout + &refused.stderr), &["sample", "allow.rules"]);
    reader.write("plugins/sample.yaml", repository_file("plugins/sample/settings.yaml"));
    check.run().await.success();
}

/// Without Docker and a kubelet, there is no image to build and no Pod to wait for or enter.
#[tokio::test]
async fn deploy_installs_the_chart_with_the_sample_s_settings_and_rights() {
    let cluster = Cluster::own().await;
    let reader = Reader::new(&cluster);
    reader.write("dist/plugins/sample.wasm", module("sample"));
    fs::create_dir(reader.directory.join("dist/bin")).unwrap();
    symlink(berth_binary(), reader.directory.join("dist/bin/berth")).unwrap();
    for name in ["plugins", "deploy"] {
        symlink(repository().join(name), reader.directory.join(name)).unwrap();
    }
    let left_out = [
        ("docker build --tag \"$IMAGE\" . && docker push \"$IMAGE\"\n", ""),
        (" --wait", ""),
        ("kubectl --namespace berth exec deployment/berth -- berth status\n", ""),
    ];
    reader.shell(&opening("deploy", &left_out)).env("IMAGE", "berth:test").run().await.success();

    let installed = cluster.within("berth");
    let deployment = installed.get("deployments.apps", "berth").await;
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "berth:test");
    assert_has(&container["args"].to_string(), &["--plugins=/examples/sample"]);

    // The installed settings and account are enough for a host to do the sample's work.
    let settings = installed.get("configmaps", "berth").await;
    let account = cluster.service_account_access("berth", "berth").await;
    let host = cluster.host().user(&account).plugin("sample").arg("--require-grants");
    let host = host.settings("sample", settings["data"]["sample.yaml"].as_str().unwrap());
    let _host = host.start_ready().await;
    cluster.apply(repository_file("plugins/sample/sample.yaml")).await;
    cluster.wait_exists("deployments.apps", "example-foo").await;
}

#[tokio::test]
async fn lifecycle_checks_a_directory_and_runs_it() {
    let cluster = Cluster::shared().await;
    let reader = Reader::new(&cluster);
    reader.write("plugins/sample.wasm", module("sample"));
    reader.write("plugins/sample.yaml", json!({"namespaces": [cluster.namespace()]}).to_string());
    let host = reader.shell(&opening("lifecycle", &[("berth run", "exec berth run")])).spawn();
    cluster.apply(repository_file("plugins/sample/sample.yaml")).await;
    cluster.wait_exists("deployments.apps", "example-foo").await;
    assert_has(&host.terminate().await.success(), &["sample"]);
}

/// The host's own port stands in for the forwarded one, which needs a kubelet.
#[tokio::test]
async fn runbook_and_informers_ask_a_host_about_itself() {
    let cluster = Cluster::shared().await;
    let reader = Reader::new(&cluster);
    let host = cluster.host().confined("sample", json!({})).start_ready().await;
    cluster.apply(repository_file("plugins/sample/sample.yaml")).await;
    host.wait_for_plugin("sample", |it| it["reconciles"]["success"].as_u64() > Some(0)).await;

    let (url, key) = (host.url(""), format!("sample {}/example-foo", cluster.namespace()));
    let (status, why) = (format!("berth status --url {url}"), format!("berth why --url {url}"));
    let placeholders = [
        ("kubectl -n NAMESPACE port-forward POD 8081 &\n", ""),
        ("berth status", status.as_str()),
        ("berth why", why.as_str()),
        ("PLUGIN NAMESPACE/NAME", key.as_str()),
        ("localhost:8081", url.as_str()),
        ("CHECK", "ping"),
    ];
    let block = opening("runbook", &placeholders);
    let expected = [&["sample", "active"][..], &["example-foo", "Deployment"], &["ok"]];
    assert_eq!(block.lines().count(), expected.len());
    for (line, parts) in block.lines().zip(expected) {
        assert_has(&reader.shell(line).run().await.success(), parts);
    }

    let curl = reader.shell(&opening("informers", &[("localhost:8081", &url)]));
    assert_has(&curl.run().await.success(), &["foos", "deployments", "\"synced\""]);
}
