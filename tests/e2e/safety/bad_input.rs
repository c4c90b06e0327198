//! A bad module, descriptor or settings file fails its own plugin, and says why.

use super::*;

#[tokio::test]
async fn bad_files_fail_their_own_plugins_as_check_foretells() {
    let cluster = Cluster::shared().await;
    let misbehave = |mode| json!({"module": "misbehave.wasm", "config": {"describe": mode}});
    let declaring = |it: Value| json!({"module": "scripted.wasm", "config": {"descriptor": it}});
    let aliases =
        (1..12).map(|n| format!("  a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let bomb =
        format!("module: misbehave.wasm\nconfig:\n  a0: &a0 x\n{}", String::from_iter(aliases));
    let deep = format!("module: misbehave.wasm\nconfig: {{a: {}}}", "[".repeat(5000));
    let large = format!("module: misbehave.wasm\n#{}", "x".repeat(2 << 20));
    let (module_fault, descriptor, settings) =
        ("InvalidModule", "InvalidDescriptor", "InvalidSettings");
    let text = |value: Value| value.to_string().into_bytes();
    let cases: [(&str, Vec<u8>, &str, &str); _] = [
        ("empty.wasm", vec![], module_fault, "empty.wasm: the file is empty"),
        ("page.wasm", "<html>".into(), module_fault, "page.wasm: not a WebAssembly module"),
        ("cut.wasm", module("misbehave")[..5000].into(), module_fault, "cut.wasm: "),
        ("core.wasm", b"\0asm\x01\0\0\0".into(), module_fault, "Berth"),
        ("component.wasm", b"\0asm\x0d\0\x01\0".into(), module_fault, "not a Berth plugin"),
        (
            "Bad_Name.yaml",
            "module: misbehave.wasm".into(),
            "InvalidName",
            "Bad_Name.yaml: rename it",
        ),
        (
            "lost.yaml",
            "module: gone.wasm".into(),
            module_fault,
            "no plugin directory has gone.wasm",
        ),
        ("panics.yaml", text(misbehave("panic")), descriptor, "asked to panic in describe"),
        ("refuses.yaml", text(misbehave("error")), descriptor, "asked to refuse this config"),
        ("invalid.yaml", text(misbehave("invalid")), descriptor, "Not A Name"),
        ("huge.yaml", text(misbehave("huge")), descriptor, "256"),
        ("garbled.yaml", text(declaring("{".into())), descriptor, "its descriptor is invalid"),
        ("unknown.yaml", text(declaring(json!({"wathces": []}))), descriptor, "wathces"),
        (
            "typo.yaml",
            "module: misbehave.wasm\nworker: 2\n".into(),
            settings,
            "typo.yaml:2: unknown field \"worker\"; did you mean \"workers\"?",
        ),
        (
            "type.yaml",
            "module: misbehave.wasm\n\npaused: [1]".into(),
            settings,
            "type.yaml:3: paused",
        ),
        ("bomb.yaml", bomb.into(), settings, "alias"),
        ("deep.yaml", deep.into(), settings, "64"),
        ("large.yaml", large.into(), settings, "limit of 1Mi"),
    ];
    let host = scripted(&cluster, &script(&cluster, json!([]))).confined("misbehave", json!({}));
    let host = cases.iter().fold(host, |host, (file, bytes, ..)| host.file(file, bytes.clone()));
    let host = host.start().await;
    let vast = std::fs::File::create(host.plugins_dir().join("vast.wasm")).unwrap();
    vast.set_len(1 << 40).unwrap();
    let vast = ("vast.wasm", vec![], module_fault, "limit of 128Mi");
    prove_healthy(&cluster).await;

    let check = commands::offline("check").arg(host.plugins_dir()).run().await;
    assert_eq!(check.code, Some(1), "{check:?}");
    assert_says(&check.stdout, "ok      misbehave\n");
    for (file, _, reason, cause) in cases.iter().chain([&vast]) {
        let (name, _) = file.split_once('.').unwrap();
        let plugin = host.wait_for_state(name, "failed").await;
        let message = plugin["message"].as_str().unwrap();
        assert_eq!(plugin["reason"], *reason, "{message}");
        assert_says(message, cause);
        assert_says(&check.stdout, &format!("failed  {name}: {message}\n"));
    }
    assert_eq!(host.readyz().await.status, 500);
    assert_eq!(host.get("/livez").await.status, 200);
}

#[tokio::test]
async fn the_last_good_version_runs_on_through_each_kind_of_bad_update() {
    let cluster = Cluster::shared().await;
    let host = cluster.host().confined("misbehave", json!({})).start_ready().await;
    let good = format!("namespaces: [{}]\n", cluster.namespace());
    for (more, cause) in [
        ("limits: {memory: lots}", "misbehave.yaml:2: limits.memory"),
        ("config: {describe: panic}", "asked to panic in describe"),
        ("config: {describe: invalid}", "Not A Name"),
        ("module: gone.wasm", "gone.wasm"),
    ] {
        host.put_settings("misbehave", format!("{good}{more}"));
        host.wait_for_plugin("misbehave", |plugin| says(&plugin["candidate"]["error"], cause))
            .await;
        prove_healthy(&cluster).await;
        assert_eq!(host.readyz().await.status, 200);
    }

    // The same settings as before, saved another way: there is nothing to reload.
    host.put_settings("misbehave", format!("\u{feff}---\r\n# ours\r\n{}\r\n---\r\n", good.trim()));
    wait_for_reloads(&host, "misbehave", 0).await;
}

#[tokio::test]
async fn a_missing_directory_or_kubeconfig_is_one_line_and_exit_2() {
    let directory = tempfile::tempdir().unwrap();
    let run = berth(["run", "--listen", "127.0.0.1:0", "--kubeconfig", "absent", "--plugins"]);
    for (command, cause) in [
        (run.clone().arg("nowhere"), "cannot read the directory nowhere"),
        (run.arg(directory.path()), "kubeconfig absent"),
        (berth(["check", "nowhere"]), "cannot read the directory nowhere"),
        (berth(["inspect", "nothing.wasm"]), "nothing.wasm"),
        (berth(["release", "sample", "--kubeconfig", "absent"]), "kubeconfig absent"),
    ] {
        let output = command.run().await;
        assert_eq!((output.code, output.stderr.lines().count()), (Some(2), 1), "{output:?}");
        assert_says(output.stderr, cause);
    }
}

#[tokio::test]
async fn a_field_that_does_not_apply_to_a_call_is_refused_by_name() {
    let cluster = Cluster::shared().await;
    let steps = json!([
        {"do": "cache.list", "args": {"watch": "sources", "name": "a"}, "mayFail": true},
        {"do": "api.create", "args": with(&target("b"), json!({"uid": "u"})), "body": {}, "mayFail": true},
        {"do": "answer", "args": {"result": "done", "afterMs": 1}},
    ]);
    cluster.apply(source("a")).await;
    let host = scripted(&cluster, &script(&cluster, steps)).start_ready().await;

    assert_says(
        failure_of(&host, "a").await,
        "`afterMs` is only for the results requeue and error",
    );
    let results = host.logs_saying("scripted step");
    for (at, message) in
        ["cache.list takes no `name`", "api.create takes no `uid`"].iter().enumerate()
    {
        let expected = json!({"code": 400, "reason": "BadRequest", "message": message});
        assert_eq!(results[at]["fields"]["result"]["error"], expected);
    }
}
