//! `--record` and `berth replay`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use berth_tests::*;

use super::{apply_child, assert_has, assert_refused, offline, script, source, target};

/// The recordings whose names hold `part`, the oldest first.
pub fn recordings(directory: &Path, part: &str) -> Vec<PathBuf> {
    let names =
        directory.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let names = names.filter(|name| name.ends_with(".json") && name.contains(part));
    let mut files = Vec::from_iter(names.map(|name| directory.join(name)));
    files.sort();
    files
}

pub async fn first_recording(directory: &Path, part: &str) -> PathBuf {
    eventually("a recording", async || recordings(directory, part).into_iter().next()).await
}

pub fn replay(file: &Path) -> Command {
    offline(["replay"]).arg(file)
}

fn settings(cluster: &Cluster, config: Value) -> Value {
    json!({"module": "scripted.wasm", "namespaces": [cluster.namespace()], "config": config})
}

fn misbehaving(name: &str, how: &str) -> Value {
    let mut object = config_map(name, json!({}));
    object["metadata"]["labels"] = json!({"berth.dev/misbehave": how});
    object
}

#[tokio::test]
async fn a_failure_replays_identically_with_the_cluster_gone_and_becomes_a_case() {
    let scratch = Scratch::new("berth-test-").unwrap();
    let directory = scratch.path().join("new/recordings");
    let cluster = Cluster::own().await;
    cluster.apply(config_map("other", json!({"colour": "red"}))).await;
    cluster.apply(source("a", json!({}))).await;
    let mut refused = apply_child("ConfigMap", "bad", json!({"not a key": ""}));
    refused["mayFail"] = true.into();
    let steps = json!([
        {"do": "cache.get", "as": "other", "args": {"watch": "maps", "namespace": "default", "name": "other"}},
        {"do": "random", "as": "chance", "args": 8},
        {"do": "now", "as": "time"},
        apply_child("ConfigMap", "child", json!({"chance": "${chance.value}"})),
        {"do": "log", "args": {"level": "debug", "message": "it is ${other.value.data.colour}"}},
        refused,
        {"do": "answer", "args": {"result": "terminal", "message": "${time.value} ${chance.value} ${last.error.reason}"}},
    ]);
    let host = cluster.host().confined("scripted", json!({"config": script(steps)}));
    let host = host.flag("--record", &directory).start().await;
    let status = host.wait_for_plugin("scripted", |it| it["lastError"].is_string()).await;
    let failure = status["lastError"].as_str().unwrap();
    assert!(failure.ends_with(" Invalid"), "{failure}");
    host.terminate().await;
    drop((host, cluster));

    let file = first_recording(&directory, "scripted_main_default_a").await;
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&directory), mode(&file)), (0o700, 0o600));
    let story = replay(&file).run().await.success();
    let steps =
        ["1. cache.get maps default/other: ok", "3. api.apply ConfigMap default/bad: Invalid"];
    assert_has(&story, &[steps[0], "log debug: it is red", steps[1], failure, "as recorded"]);
    assert_eq!(replay(&file).run().await.success(), story);

    let (case, chance) = (scratch.path().join("case.yaml"), failure.split(' ').nth(1).unwrap());
    let text = replay(&file).arg("--to-test").run().await.success();
    assert_has(
        &text,
        &["colour: red", "apply: ConfigMap default/child", &format!("{chance} Invalid")],
    );
    fs::write(&case, text).unwrap();
    let test = offline(["test", "--module"]).arg(module_path("scripted")).arg(case);
    assert_has(&test.run().await.success(), &["1 passed"]);
}

#[tokio::test]
async fn traps_replay_and_a_failing_key_keeps_few_recordings_and_a_success_none() {
    let cluster = Cluster::shared().await;
    let directory = cluster.temp_dir();
    fs::write(directory.join("notes.txt"), "mine").unwrap();
    let host = cluster.host().confined("misbehave", json!({"limits": {"cpu": "200ms"}}));
    let host = host.flag("--record", &directory).start_ready().await;
    for how in ["ok", "panic", "loop"] {
        cluster.apply(misbehaving(how, how)).await;
    }
    let panicked = first_recording(&directory, "_panic.").await;
    let looped = first_recording(&directory, "_loop.").await;
    cluster.delete("configmaps", "loop").await;
    let is_panic = |line: &&Value| line["key"].as_str().unwrap().ends_with("panic");
    eventually("many failures", async || {
        host.logs_saying("call recorded").iter().filter(is_panic).count() > 7
    })
    .await;
    cluster.wait_for("configmaps", "ok", |it| it["metadata"]["annotations"].is_object()).await;
    host.terminate().await;

    assert_eq!(recordings(&directory, "_panic.").len(), 5);
    assert!(recordings(&directory, "_ok.").is_empty() && directory.join("notes.txt").exists());
    let story = replay(&panicked).run().await.success();
    assert_has(
        &story,
        &["asked to panic by panic", "Backtrace:", "berth_sdk::controller::", "as recorded"],
    );
    assert_has(&replay(&looped).run().await.success(), &["200ms of CPU", "as recorded"]);

    // The host may word a trap anew. The plugin may not.
    for (file, code) in [(looped, 0), (panicked, 1)] {
        let mut recording: Value = fs::read_to_string(&file).unwrap().parse().unwrap();
        recording["end"]["trap"]["message"] = "in other words".into();
        fs::write(&file, recording.to_string()).unwrap();
        assert_eq!(replay(&file).run().await.code, Some(code), "{}", recording["end"]);
    }
}

#[tokio::test]
async fn a_changed_module_shows_where_it_diverges_and_a_damaged_recording_is_refused() {
    let cluster = Cluster::shared().await;
    let directory = cluster.temp_dir();
    cluster.apply(repository_file("plugins/sample/sample.yaml")).await;
    let host = cluster.host().confined("sample", json!({})).flag("--record", &directory);
    let host = host.flag("--record-all", "sample").start().await;
    let file = first_recording(&directory, "example-foo").await;
    host.terminate().await;
    assert_has(&replay(&file).run().await.success(), &["the recorded module", "\"done\""]);

    let (mut changed, elsewhere) = (module("sample"), cluster.temp_dir());
    let image = changed.windows(12).position(|bytes| bytes == b"nginx:latest").unwrap();
    changed[image..image + 12].copy_from_slice(b"nginx:stable");
    fs::write(elsewhere.join("sample.wasm"), changed).unwrap();
    let output = replay(&file).arg("--module").arg(elsewhere.join("sample.wasm")).run().await;
    assert_eq!(output.code, Some(1), "{output:?}");
    let parts = [
        "another module",
        "Diverges at step 2",
        "nginx:latest",
        "nginx:stable",
        "sample::reconcile",
    ];
    assert_has(&output.stdout, &parts);

    let (text, copy) = (fs::read_to_string(&file).unwrap(), elsewhere.join("copy.json"));
    let half = text.len() / 2;
    for (content, said) in [
        (text[..half].to_owned(), &*format!("copy.json:1:{half}: the recording is cut off")),
        (repository_file("plugins/sample/sample.yaml"), "copy.json:1:1: this is not a recording"),
        (config_map("a", json!({})).to_string(), "copy.json:1:1: this is not a recording"),
        (
            text.replacen("\"version\":1", "\"version\":4", 1),
            "version 4, and this berth reads up to version 3",
        ),
        (text.replacen("\"result\":\"nothing\"", "\"result\":\"other\"", 1), "steps[0].result"),
        (text.clone(), "with --module"),
    ] {
        fs::write(&copy, content).unwrap();
        assert_refused(&replay(&copy).run().await, &[said]);
    }
    let indented = format!("\u{feff}{:#}", text.parse::<Value>().unwrap()).replace('\n', "\r\n");
    fs::write(&copy, indented).unwrap();
    replay(&copy).arg("--module").arg(module_path("sample")).run().await.success();
}

#[tokio::test]
async fn secrets_config_files_and_http_are_recorded_only_on_request() {
    let cluster = Cluster::shared().await;
    let (directory, token) = (cluster.temp_dir(), cluster.temp_dir().join("token"));
    fs::write(&token, "hunter2").unwrap();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"k": "aHVudGVyMg=="}});
    cluster.apply(secret).await;
    cluster.apply(source("a", json!({}))).await;
    let port = ReservedPort::new().unwrap();
    let failing = |step: Value| {
        let fail = json!({"do": "answer", "args": {"result": "terminal", "message": "no"}});
        settings(&cluster, script(json!([step, fail])))
    };
    let harmless = || failing(json!({"do": "now"}));
    let (mut filed, mut reusing) = (harmless(), harmless());
    filed["configFrom"] = json!({"token": {"file": token}});
    reusing["config"]["descriptor"]["reuse"] = true.into();
    let url = format!("http://{}/", port.address());
    let mut calling = failing(json!({"do": "http.send", "args": {"url": url}, "mayFail": true}));
    calling["allow"] = json!({"http": [port.address().to_string()]});
    let sensitive = [
        ("reading", "Secrets", failing(json!({"do": "cache.list", "args": {"watch": "secrets"}}))),
        ("writing", "Secrets", failing(apply_child("Secret", "t", json!({"k": "hunter2"})))),
        ("reusing", "Secrets", reusing),
        ("filed", "configFrom", filed),
        ("calling", "HTTP", calling),
    ];
    let mut builder = cluster.host().file("scripted.wasm", module("scripted"));
    builder = builder.settings("scripted", harmless()).flag("--record", &directory);
    for (name, _, settings) in &sensitive {
        builder = builder.settings(name, settings);
    }

    let host = builder.start().await;
    for (name, what, _) in &sensitive {
        let said =
            async || host.logs_saying("not recorded").into_iter().find(|it| it["plugin"] == *name);
        assert_has(&eventually(name, said).await.to_string(), &[what, "--record-sensitive"]);
    }
    first_recording(&directory, "_scripted_").await;
    host.terminate().await;
    assert_eq!(recordings(&directory, ""), recordings(&directory, "_scripted_"));

    let _host = builder.arg("--record-sensitive").start().await;
    for (name, ..) in &sensitive {
        replay(&first_recording(&directory, &format!("_{name}_")).await).run().await.success();
    }
    let output =
        replay(&first_recording(&directory, "_calling_").await).arg("--to-test").run().await;
    assert_has(&output.success(), &["  http:\n    - request: "]);
}

#[tokio::test]
async fn a_call_that_timed_out_waiting_replays_and_one_too_large_is_left_out() {
    let cluster = Cluster::shared().await;
    let (directory, proxy) = (cluster.temp_dir(), cluster.proxy());
    cluster.apply(source("a", json!({"filler": "x".repeat(900_000)}))).await;
    let _hold = proxy.hold(Match::get("secrets"));
    let mut waiting =
        settings(&cluster, script(json!([{"do": "api.get", "args": target("Secret", "s")}])));
    waiting["limits"] = json!({"timeout": "3s"});
    let reads = json!([{"do": "cache.list", "each": 20, "args": {"watch": "sources"}}]);
    let host = cluster.host().through(&proxy).plugin("scripted").settings("scripted", waiting);
    let host =
        host.settings("large", settings(&cluster, script(reads))).flag("--record", &directory);
    let host = host.flag("--record-all", "large").arg("--record-sensitive").start().await;

    assert_has(&host.wait_for_log("not recorded").await.to_string(), &["large", "16 MiB"]);
    host.wait_for_plugin("large", |it| it["reconciles"]["success"] == 1).await;
    let story = replay(&first_recording(&directory, "_scripted_").await).run().await.success();
    assert_has(&story, &["s: no answer in time", "trap: reached the timeout of 3s", "as recorded"]);
    assert!(recordings(&directory, "_large_").is_empty());
}

#[tokio::test]
async fn a_refused_apply_becomes_a_case_in_which_a_delete_can_mend_it() {
    let cluster = Cluster::shared().await;
    let directory = cluster.temp_dir();
    let mut immutable = config_map("fixed", json!({"a": "1"}));
    immutable["immutable"] = true.into();
    cluster.apply(immutable).await;
    cluster.apply(source("a", json!({}))).await;
    let fixed = target("ConfigMap", "fixed");
    let apply = json!({"do": "api.apply", "args": fixed, "body": {"data": {"a": "2"}}});
    let steps = json!([{"do": "api.get", "args": fixed}, apply]);
    let host = cluster.host().confined("scripted", json!({"config": script(steps)}));
    let _host = host.flag("--record", &directory).start().await;
    let file = first_recording(&directory, "scripted_main").await;

    // The script is the plugin's code, so that is where it is mended.
    let mut recording: Value = fs::read_to_string(&file).unwrap().parse().unwrap();
    let steps = recording["config"]["steps"].as_array_mut().unwrap();
    steps[1]["mayFail"] = true.into();
    steps.extend([json!({"do": "api.delete", "args": fixed}), apply]);
    let mended = directory.join("mended.json");
    fs::write(&mended, recording.to_string()).unwrap();
    let case = replay(&mended).arg("--to-test").run().await.success();
    assert_has(
        &case,
        &["verb: apply", "- delete: ConfigMap", "- apply: ConfigMap", "answer: done"],
    );
}

#[tokio::test]
async fn a_handler_s_failure_is_recorded_and_a_caller_s_data_only_for_the_plugin_that_is_named() {
    let (cluster, origin) = (Cluster::shared().await, Origin::start().await);
    let directory = cluster.temp_dir();
    let settings = json!({
        "module": "scripted.wasm", "handler": {"public": true}, "allow": {"http": [origin.address]},
        "config": {"quiet": true, "descriptor": {"handler": true}, "handler": [
            {"do": "answer", "if": {"value": "${path}", "equals": "/fine"}, "args": {"status": 404}},
            {"do": "http.send", "if": {"value": "${path}", "equals": "/out"}, "args": {"method": "POST", "url": origin.url("/")}, "body": "${body}"},
            {"do": "answer", "args": {"status": 502, "body": "got ${last.value.body|text}"}},
        ]},
    });
    let host =
        cluster.host().serve().confined("scripted", settings.clone()).settings("named", settings);
    let host = host
        .flag("--record", &directory)
        .flag("--record-sensitive-for", "named")
        .start_ready()
        .await;
    let post = async |path: &str, body: &'static str| {
        let request = http::Request::post(host.handler_url(path).await);
        http::send(request.body(body).unwrap()).await.status
    };
    assert_eq!(post("/scripted/fine", "").await, 404);
    assert_eq!(post("/scripted/in", "private").await, 502);
    assert_has(&host.wait_for_log("call not recorded").await.to_string(), &["a caller's body"]);
    assert!(recordings(&directory, "").is_empty());
    assert_eq!(post("/scripted/in", "").await, 502);
    first_recording(&directory, "scripted_handler_POST").await;

    assert_eq!(post("/named/out?q", "private").await, 502);
    let file = first_recording(&directory, "named_handler_POST").await;
    assert_has(
        &replay(&file).run().await.success(),
        &["POST /out", "http.send", "502", "as recorded"],
    );
    let case = replay(&file).arg("--to-test").run().await.success();
    assert_has(&case, &["/out?q", "body: got private"]);
    assert_has(&super::Cases::new(case).run("scripted", &[]).await.success(), &["1 passed"]);
    assert_eq!(origin.requests().len(), 1);
}

#[tokio::test]
async fn a_plugin_object_s_values_from_secrets_are_not_recorded() {
    let (cluster, registry) = (Cluster::own().await, Registry::start().await);
    let (scratch, reference) =
        (Scratch::new("berth-test-").unwrap(), registry.reference("default/p:1"));
    registry.push("default/p:1", module("scripted")).await;
    let host = releases::host(&cluster, &registry).await.flag("--record", scratch.path());
    let host = host.arg("--record-all=p").start_ready().await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "hunter2"}});
    let mut plugin = releases::plugin("p", &reference, "stamp");
    plugin["spec"]["configFrom"] = json!({"token": {"secretKeyRef": {"name": "s", "key": "k"}}});
    for object in [secret, releases::grant("p", "default", &registry), plugin] {
        cluster.create(object).await;
    }
    releases::offer(&cluster, "p").await;
    assert_has(&host.wait_for_log("call not recorded").await.to_string(), &["configFrom values"]);
    assert_eq!(recordings(scratch.path(), ""), [] as [PathBuf; 0]);
}
