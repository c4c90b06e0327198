//! A team's CI, with a registry and no cluster.

use berth_tests::releases::plugin;
use berth_tests::*;

#[tokio::test]
async fn a_release_is_checked_against_the_least_grant_that_inspect_prints() {
    let (registry, work) = (Registry::start().await, Scratch::new("berth-test-").unwrap());
    let berth = |args: &[&str]| registry.berth(args).current_dir(work.path());
    let write = |name: &str, text: &str| write_atomically(&work.path().join(name), text);
    let pinned = registry.push("team-a/sample:1", module("sample")).await;
    assert_eq!(
        registry.push("team-a/sample:1", module("sample")).await,
        pinned,
        "one module has one digest"
    );
    let name = format!("{}/team-a/sample:1", registry.address);
    let manifest: Value =
        serde_json::from_str(&registry.oras(["manifest", "fetch", &name]).run().await.success())
            .unwrap();
    assert_eq!(
        [&manifest["config"]["mediaType"], &manifest["layers"][0]["mediaType"]],
        ["application/vnd.wasm.config.v0+json", "application/wasm"]
    );

    let grant = berth(&["inspect", &pinned, "--grant", "team-a"]).run().await.success();
    assert!(grant.contains("crds: [\"foos.samplecontroller.k8s.io\"]"), "{grant}");
    write("grant.yaml", &grant);
    let release = |module: &str| {
        format!(
            "apiVersion: berth.dev/v1\nkind: Plugin\nmetadata: {{name: sample, namespace: team-a}}\nspec:\n  module: {module}\n"
        )
    };
    write("plugin.yaml", &release(&pinned));
    let check = berth(&["check", "plugin.yaml", "grant.yaml"]);
    assert_eq!(check.run().await.success(), "ok      sample\n");
    assert_eq!(berth(&["check", &pinned]).run().await.success(), "ok      sample\n");
    for inputs in [&["grant.yaml"][..], &["grant.yaml", "plugin.yaml"], &[&pinned]] {
        assert!(berth(&["rbac"]).args(inputs).run().await.success().contains("foos/status"));
    }

    write(
        "other.yaml",
        &grant
            .replace("spec:", "spec:\n  group: edge")
            .replace("sample\"", "other\"")
            .replace("team-a", "team-b"),
    );
    for (args, has, lacks) in
        [(&[][..], "team-a", "team-b"), (&["--group=edge"], "team-b", "team-a")]
    {
        let roles = berth(&["rbac", "grant.yaml", "other.yaml"]).args(args).run().await.success();
        assert!(
            roles.contains(has) && !roles.contains(lacks) && roles.contains("tokenreviews"),
            "{roles}"
        );
    }
    write("settings.yaml", "workers: 2");
    assert_eq!(berth(&["check", "settings.yaml"]).run().await.code, Some(2));

    let greedy = registry.push("team-a/sample:2", module("scripted")).await;
    for (manifest, code, part) in [
        (plugin("sample", &greedy, "").to_string(), 1, "configmaps"),
        (release(&registry.reference("team-b/sample:1")), 1, "outside the sources"),
        (
            release(&pinned).replace("namespace: team-a", "namespace: team-b"),
            1,
            "only from the namespace team-a",
        ),
        (
            release(&pinned).replace("name: sample", "name: other"),
            1,
            "no file has a PluginGrant other",
        ),
        (
            release(&pinned) + "  worker: 2\n",
            2,
            "plugin.yaml:6: spec.worker: unknown field; did you mean \"workers\"?",
        ),
        (release(&pinned) + "  namespaces: [a]\n", 2, "it belongs in the PluginGrant"),
    ] {
        write("plugin.yaml", &manifest);
        let output = check.run().await;
        assert!(
            output.code == Some(code) && (output.stdout.clone() + &output.stderr).contains(part),
            "{part}: {output:?}"
        );
    }
}

#[tokio::test]
async fn a_host_starts_from_a_filled_cache_with_no_compiler_and_no_registry() {
    let (cluster, registry) = tokio::join!(Cluster::shared(), Registry::start());
    let (plugins, cache) = (cluster.temp_dir(), cluster.temp_dir());
    let settings = json!({"module": registry.push("sample:1", module("sample")).await, "namespaces": [cluster.namespace()]});
    write_atomically(&plugins.join("sample.yaml"), settings.to_string());
    let compile = registry.berth(["compile"]).arg(&plugins).arg("--cache-dir");
    assert!(
        compile
            .clone()
            .arg(&cache)
            .run()
            .await
            .success()
            .contains(&super::digest(module("sample")))
    );
    let output = compile.arg("/proc/cache").run().await;
    assert!(
        output.code == Some(2) && output.stderr.contains("cannot write to the cache"),
        "{output:?}"
    );

    registry.stop().await;
    let host = cluster
        .host()
        .flag("--plugins", plugins)
        .flag("--cache-dir", cache)
        .flag("--max-compile-memory", "1Mi");
    host.start_ready().await.wait_for_state("sample", "active").await;
}
