//! Getting a module from a registry, and all that can be wrong with it.

use std::fs;

use berth_tests::bench::variant;
use berth_tests::releases::{
    PLUGINS, grant, plugin, stamp, stamping, wait_active, wait_for_reason,
};
use berth_tests::*;

use super::{digest, platform, secret};

#[tokio::test]
async fn settings_name_a_module_in_either_layout_and_a_restart_outlasts_the_registry() {
    let (cluster, registry) = tokio::join!(Cluster::shared(), Registry::start());
    let pinned = registry.push("ours:1", module("scripted")).await;
    registry.push_layer("oras:1", "application/wasm", module("scripted")).await;
    registry
        .push_layer("spin:1", "application/vnd.wasm.content.layer.v1+wasm", module("scripted"))
        .await;
    let modules = [
        ("pinned", pinned),
        ("oras", registry.reference("oras:1")),
        ("spin", registry.reference("spin:1")),
    ];
    let host = modules.iter().fold(cluster.host().arg(registry.flag()), |host, (name, module)| {
        host.settings(name, json!({"module": module, "namespaces": [cluster.namespace()], "config": stamping(name, name)}))
    });
    let mut host = host.start_ready().await;
    assert_eq!(host.plugin("oras").await["digest"], digest(module("scripted")));

    registry.stop().await;
    host.restart().await;
    for (name, _) in modules {
        assert_eq!(stamp(&cluster, name).await, name);
    }
}

#[tokio::test]
async fn each_bad_release_is_a_condition_and_the_last_good_one_runs_on_after_a_restart_too() {
    let (cluster, registry, host) = platform().await;
    let mut host = host.start_ready().await;
    cluster.create(plugin("stamper", &registry.reference("default/stamper:1"), "good")).await;
    wait_active(&cluster, "stamper").await;

    registry
        .push_layer("default/stamper:image", "application/vnd.oci.image.layer.v1.tar+gzip", "files")
        .await;
    registry.push_layer("default/stamper:text", "application/wasm", "no module").await;
    for (tag, damage) in [
        ("short", (|it| it.truncate(999)) as fn(&mut Vec<u8>)),
        ("changed", |it| it[999] ^= 1),
        ("long", |it| it.push(0)),
    ] {
        let mut wasm = variant("scripted", fastrand::u64(..));
        registry.push_layer(&format!("default/stamper:{tag}"), "application/wasm", &wasm).await;
        let file = registry.blob_file(&digest(&wasm));
        damage(&mut wasm);
        fs::write(file, wasm).unwrap();
    }
    let [good, huge] =
        ["1", "huge"].map(|tag| format!("{}/default/stamper:{tag}", registry.address));
    let mut manifest: Value =
        serde_json::from_str(&registry.oras(["manifest", "fetch", &good]).run().await.success())
            .unwrap();
    manifest["layers"][0]["size"] = (1u64 << 40).into();
    registry
        .oras([
            "manifest",
            "push",
            "--media-type",
            manifest["mediaType"].as_str().unwrap(),
            &huge,
            "-",
        ])
        .stdin(manifest.to_string())
        .run()
        .await
        .success();

    for (name, reason, part) in [
        ("default/stamper:image", "InvalidModule", "container image"),
        ("default/stamper:text", "InvalidModule", "WebAssembly"),
        ("default/stamper:huge", "InvalidModule", "over the limit of 128Mi"),
        ("default/stamper:short", "PullFailed", "cut off at 999"),
        ("default/stamper:changed", "PullFailed", "not what its digest says"),
        ("default/stamper:long", "PullFailed", "larger than its manifest says"),
        ("default-b/stamper:1", "NotGranted", "outside the sources"),
        ("default/stamper:missing", "PullFailed", "no such tag"),
    ] {
        cluster
            .patch(
                PLUGINS,
                "stamper",
                json!({"spec": {"module": registry.reference(name), "config": {"stamp": "bad"}}}),
            )
            .await;
        let refused = wait_for_reason(&cluster, "stamper", reason, part).await;
        assert_eq!(refused["status"]["conditions"][1]["type"], "Stalled");
        assert_eq!(refused["status"]["digest"], digest(module("scripted")));
        assert_eq!(stamp(&cluster, "stamper").await, "good");
    }
    assert!(registry.requests().iter().all(|line| !line.contains("default-b")));

    host.restart().await;
    host.wait_ready().await;
    assert_eq!(stamp(&cluster, "stamper").await, "good");
    wait_for_reason(&cluster, "stamper", "PullFailed", "Generation 1 runs on").await;

    // It tries again by itself, less and less often.
    let tries =
        || registry.requests().iter().filter(|line| line.contains("manifests/missing")).count();
    let before = tries();
    consistently(seconds(5), "few tries", async || tries() - before <= 3).await;
    registry.push("default/stamper:missing", module("scripted")).await;
    wait_active(&cluster, "stamper").await;
    assert_eq!(stamp(&cluster, "stamper").await, "bad");
}

#[tokio::test]
async fn pull_secrets_log_in_by_password_and_by_token_and_show_nowhere() {
    const WRONG: &str = "not-the-password";
    let (cluster, basic, tokens) =
        tokio::join!(Cluster::own(), Registry::with_password(), Registry::with_tokens());
    let host = releases::host(&cluster, &basic)
        .await
        .arg(tokens.flag())
        .flag("--log-level", "trace")
        .start_ready()
        .await;
    for (name, registry) in [("basic", &basic), ("tokens", &tokens)] {
        let pinned = registry.push("default/private:1", module("scripted")).await;
        cluster.create(grant(name, "default", registry)).await;
        cluster.create(plugin(name, &pinned, name)).await;
        wait_for_reason(&cluster, name, "PullFailed", "pullSecret").await;

        cluster.patch(PLUGINS, name, json!({"spec": {"pullSecret": name}})).await;
        wait_for_reason(&cluster, name, "PullFailed", "does not exist").await;
        let login = |password| {
            secret(name, json!({".dockerconfigjson": registry.docker_config(password).to_string()}))
        };
        cluster.apply(login(WRONG)).await;
        wait_for_reason(&cluster, name, "PullFailed", "the user and password in the pull Secret")
            .await;
        cluster.apply(login(PASSWORD)).await;
        wait_active(&cluster, name).await;

        // Neither the login nor the module is there for a team that has no password.
        let other = cluster.new_namespace(json!({})).await;
        let (thief, mut admits) = (format!("{name}-other"), grant("", other.namespace(), registry));
        (admits["metadata"]["name"], admits["spec"]["sources"]) =
            (thief.clone().into(), json!([registry.address]));
        cluster.create(admits).await;
        other.create(plugin(&thief, &pinned, "")).await;
        wait_for_reason(&other, &thief, "PullFailed", "refuses access").await;
    }
    assert_eq!(tokens.redirected(), [false]);

    let everything = cluster.everywhere();
    let shown = json!([
        everything.list(PLUGINS).await,
        everything.list("events").await,
        host.plugins().await,
        host.findings().await
    ])
    .to_string()
        + &host.stderr();
    for password in [WRONG, PASSWORD] {
        let encoded = basic.docker_config(password)["auths"][&basic.address]["auth"].take();
        assert!(!shown.contains(password) && !shown.contains(encoded.as_str().unwrap()));
    }
    assert!(!shown.contains("eyJ"), "a token is shown");
}

#[tokio::test]
async fn a_registry_that_cannot_be_trusted_is_refused_with_the_flag_that_would_allow_it() {
    let (plain, private) = tokio::join!(Registry::start(), Registry::with_password());
    for (registry, remedy) in [(&plain, "--plain-http-registry"), (&private, "--registry-ca")] {
        let output = berth(["inspect", &registry.reference("any:1")]).run().await;
        assert!(output.code == Some(1) && output.stderr.contains(remedy), "{output:?}");
    }
    let push = private
        .berth(["push", &private.reference("any:1")])
        .arg("--module")
        .arg(module_path("sample"));
    let output = push.env("DOCKER_CONFIG", private.login("wrong")).run().await;
    assert!(output.code == Some(1) && output.stderr.contains("docker login"), "{output:?}");

    let output = plain
        .berth(["push", &format!("oci://team:{PASSWORD}@{}/any:1", plain.address)])
        .run()
        .await;
    assert!(output.code == Some(2) && !output.stderr.contains(PASSWORD), "{output:?}");
}
