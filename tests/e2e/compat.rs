//! What was made for an earlier interface still works. If a test here fails, mend the host: the
//! files in `tests/compat` stand for those that users have.

use std::fs;
use std::path::{Path, PathBuf};

use berth_tests::*;
use sha2::{Digest, Sha256};

const FINALIZERS: [&str; 2] = ["berth.dev/frozen", "berth.dev/frozen.second"];

fn frozen(path: &str) -> PathBuf {
    repository().join("tests/compat/1.0.0").join(path)
}

fn frozen_text(path: &str) -> String {
    repository_file(frozen(path))
}

/// The objects as the first release left them: three sources, and a copy of each.
fn stored() -> Vec<Value> {
    frozen_text("stored.json").parse::<Value>().unwrap().objects()
}

fn offline(command: &str) -> Command {
    berth([command]).env("BERTH_CACHE_DIR", repository().join("target/compile-cache"))
}

/// A control plane of the test's own, since the settings name their namespace, and a client there.
async fn prepared() -> (Cluster, Api) {
    let cluster = Cluster::own().await;
    cluster.apply(frozen_text("cluster.yaml")).await;
    let api = cluster.within("frozen");
    (cluster, api)
}

fn host(cluster: &Cluster) -> HostBuilder {
    cluster.host().flag("--plugins", frozen("plugins")).arg("--require-grants")
}

fn source(name: &str, data: Value) -> Value {
    let mut source = config_map(name, data);
    source["metadata"]["labels"] = json!({"role": "source"});
    source
}

/// In order, since two controllers race to add them.
fn finalizers(object: &Value) -> Vec<String> {
    let held = object["metadata"]["finalizers"].as_array().into_iter().flatten();
    let mut held = Vec::from_iter(held.map(|it| it.as_str().unwrap().to_owned()));
    held.sort();
    held
}

/// Stores an object again, with the managers that its fields had.
async fn restore(api: &Api, mut object: Value) {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.remove("resourceVersion");
    // Creating makes the creator the manager of every field.
    let managers = json!({"metadata": {"managedFields": metadata.remove("managedFields")}});
    api.create(&object).await;
    api.patch("configmaps", object["metadata"]["name"].as_str().unwrap(), managers).await;
}

/// The file itself, or all that are below the directory.
fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.is_dir() {
        true => path.read_dir().unwrap().flat_map(|it| files_under(&it.unwrap().path())).collect(),
        false => vec![path.to_owned()],
    }
}

#[test]
fn the_frozen_files_are_unchanged() {
    for version in ["1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.4.0"] {
        assert_unchanged(&repository().join("tests/compat").join(version));
    }
}

fn assert_unchanged(directory: &Path) {
    // The source is only for reading, and follows the linters.
    let is_frozen = |entry: &PathBuf| !entry.ends_with("source") && !entry.ends_with("SHA256SUMS");
    let entries = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = entries.filter(is_frozen).flat_map(|path| files_under(&path));
    let line = |file: PathBuf| {
        let name = file.strip_prefix(directory).unwrap().display();
        format!("{:x}  {name}", Sha256::digest(fs::read(&file).unwrap()))
    };
    let mut found = Vec::from_iter(files.map(line));
    let sums = repository_file(directory.join("SHA256SUMS"));
    let mut listed = Vec::from_iter(sums.lines().map(str::to_owned));
    found.sort();
    listed.sort();
    assert_eq!(found, listed);
}

#[test]
fn the_interface_is_the_one_that_was_frozen_under_its_version() {
    let code = |path: &str| {
        let text = repository_file(path);
        let lines =
            text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("//"));
        Vec::from_iter(lines.map(str::to_owned))
    };
    let today = code("wit/plugin.wit");
    let version = today[0].strip_prefix("package berth:plugin@").unwrap().trim_end_matches(';');
    assert_eq!(today, code(&format!("tests/compat/{version}/wit/plugin.wit")));
}

#[tokio::test]
async fn the_frozen_cases_pass() {
    let test = offline("test").arg("--module").arg(frozen("plugins/frozen.wasm"));
    let test = test.arg("--settings").arg(frozen("plugins/frozen.yaml")).arg(frozen("cases.yaml"));
    let report = test.run().await.success();
    assert!(report.contains("4 passed"), "{report}");
}

#[tokio::test]
async fn the_frozen_recordings_replay() {
    for (name, end) in [("success.json", "\"requeue\""), ("trap.json", "asked to fail")] {
        let replay = offline("replay").arg(frozen("recordings").join(name));
        let replay = replay.arg("--module").arg(frozen("plugins/frozen.wasm"));
        let story = replay.run().await.success();
        assert!(story.contains(end) && story.contains("as recorded"), "{story}");
    }
}

#[tokio::test]
async fn the_frozen_plugin_loads_with_its_settings_reconciles_and_serves() {
    let (cluster, api) = prepared().await;
    let members = cluster.temp_dir();
    fs::copy(cluster.kubeconfig(), members.join("east.yaml")).unwrap();
    let host = host(&cluster).flag("--members-dir", members).serve().start_ready().await;

    let created = api.create(source("a", json!({"colour": "red"}))).await;
    let copy = api.wait_exists("configmaps", "a-copy").await;
    assert_eq!(copy["data"], json!({"colour": "red", "greeting": "hello"}));
    api.wait_for("configmaps", "a", |it| finalizers(it) == FINALIZERS).await;
    api.wait_for_event(&created, "Copied").await;
    host.wait_for_log("copied").await;
    let metrics = host.metrics().await;
    let copies = metrics.sum("berth_custom_copies_total", &[("plugin", "frozen"), ("a", "b")]);
    assert!(copies >= Some(1.0), "{}", metrics.text);
    let declared = [("controller", "frozen/a"), ("result", "success")];
    eventually("a call of the declared controller", async || {
        host.metrics().await.sum("controller_runtime_reconcile_total", &declared) >= Some(1.0)
    })
    .await;

    host.wait_for_readyz("[+]federatedinformer-east-configmaps ok").await;
    let (origin, caller) =
        (Origin::start().await, cluster.service_account_access("frozen", "frozen").await);
    let request = http::Request::post(host.handler_url("/frozen/relay?ping").await);
    let request = request.header("authorization", format!("Bearer {}", caller.token));
    let reply = http::send(request.header("a", "c").body(origin.url("/")).unwrap()).await;
    assert_eq!((reply.status, reply.header("content-type")), (201, Some("application/json")));
    let mut learnt = reply.json();
    // A member may gain fields.
    let members = learnt.as_object_mut().unwrap().remove("members").unwrap();
    assert_eq!((&members[0]["name"], &members[0]["ready"]), (&json!("east"), &json!(true)));
    let expected = json!({
        "method": "POST", "path": "/relay", "header": ["a", "c"], "stale": false,
        "user": "system:serviceaccount:frozen:frozen", "relayed": [200, "ping"], "motto": "for ever",
    });
    assert_eq!(learnt, expected);
    assert_eq!(origin.requests()[0].headers()["a"], "b");

    api.delete("configmaps", "a").await;
    api.wait_gone("configmaps", "a").await;
    assert_eq!(names(&api.list("configmaps").await), [""; 0]);
    let status = host.plugin("frozen").await;
    assert_eq!(status["reconciles"]["error"], 0, "{status}");
}

#[tokio::test]
async fn the_objects_that_the_first_release_stored_are_taken_over() {
    let (cluster, api) = prepared().await;
    for object in stored().into_iter().filter(|it| it["metadata"]["name"] != "lost") {
        restore(&api, object).await;
    }
    api.delete("configmaps", "leaving").await;
    assert_eq!(finalizers(&api.get("configmaps", "leaving").await), FINALIZERS);
    let proxy = cluster.proxy();
    let host = host(&cluster).through(&proxy).start_ready().await;

    // Finalizers are released, and children are pruned also where their source has left no trace.
    for name in ["leaving", "leaving-copy", "lost-copy"] {
        api.wait_gone("configmaps", name).await;
    }
    api.wait_for_event(&api.get("configmaps", "kept").await, "Copied").await;
    for name in ["kept", "kept-copy"] {
        let writes = proxy.count(Match::writes().resource("configmaps").name(name));
        assert_eq!(writes, 0, "{name} is as it should be");
    }

    // An apply removes a field only as the manager that set it.
    api.patch("configmaps", "kept", json!({"data": {"colour": "blue", "size": null}})).await;
    let copy = api.wait_for("configmaps", "kept-copy", |it| it["data"]["colour"] == "blue").await;
    assert_eq!(copy["data"], json!({"colour": "blue", "greeting": "hello"}));
    let status = host.plugin("frozen").await;
    assert_eq!(status["reconciles"]["error"], 0, "{status}");
}

#[tokio::test]
async fn the_marks_that_name_each_child_are_read_as_they_were_written() {
    let (cluster, api) = prepared().await;
    let mut text = repository_file("tests/compat/1.1.0/stored.json");
    // Owners come first, and the marks get their new UIDs.
    for name in ["kept", "left", "kept-copy", "left-copy", "lost-copy", "restored-copy", "saved"] {
        let stored = text.parse::<Value>().unwrap().objects();
        let mut object = stored.into_iter().find(|it| it["metadata"]["name"] == name).unwrap();
        if ["restored-copy", "saved"].contains(&name) {
            restore(&api, object).await;
            continue;
        }
        let metadata = object["metadata"].as_object_mut().unwrap();
        let uid = metadata["uid"].as_str().unwrap().to_owned();
        metadata
            .retain(|field, _| !["uid", "resourceVersion", "managedFields"].contains(&&**field));
        let manager = if name.ends_with("-copy") { "berth/frozen" } else { "test" };
        let created = api.apply_as(manager, &object).await;
        let new_uid = created["metadata"]["uid"].as_str().unwrap();
        text = text.replace(&uid, new_uid);
        let annotations = object["metadata"]["annotations"].to_string().replace(&uid, new_uid);
        let annotations = annotations.parse::<Value>().unwrap();
        api.patch("configmaps", name, json!({"metadata": {"annotations": annotations}})).await;
    }
    let proxy = cluster.proxy();
    let host = host(&cluster).through(&proxy).start_ready().await;

    api.wait_gone("configmaps", "lost-copy").await;
    api.wait_gone("configmaps", "left-copy").await;
    api.wait_for("configmaps", "left", |it| finalizers(it).is_empty()).await;
    host.wait_for_finding("OwnerAbsent", "frozen/restored-copy").await;
    api.wait_for_event(&api.get("configmaps", "kept").await, "Copied").await;
    for name in ["kept", "kept-copy", "restored-copy", "saved"] {
        let writes = proxy.count(Match::writes().resource("configmaps").name(name));
        assert_eq!(writes, 0, "{name} is as it should be");
    }
}
