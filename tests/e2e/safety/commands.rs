//! `berth inspect`, `berth check` and `berth release`.

use std::fs;

use super::*;

/// A subcommand that compiles modules, with the tests' cache.
pub fn offline(subcommand: &str) -> Command {
    berth([subcommand, "--cache-dir"]).arg(repository().join("target/compile-cache"))
}

fn release(cluster: &Cluster, user: &Access, plugin: &str) -> Command {
    berth(["release", plugin, "--kubeconfig"]).arg(cluster.kubeconfig_for(user))
}

fn holding(mut object: Value, finalizers: &[&str]) -> Value {
    object["metadata"]["finalizers"] = json!(finalizers);
    object
}

#[tokio::test]
async fn inspect_shows_what_a_module_watches_writes_and_asks_for() {
    let inspect = offline("inspect").arg(module_path("sample"));
    let text = inspect.run().await.success();
    for part in ["samplecontroller.k8s.io/v1alpha1 Foo", "owns", "resources: [foos/status]"] {
        assert_says(&text, part);
    }
    let json = inspect.args(["-o", "json"]).run().await.success();
    let report: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(report["digest"], digest(&module("sample")));
    assert!(report["watches"].as_array().unwrap().iter().any(|it| it["kind"] == "Deployment"));
    for selector in ["labelSelector", "fieldSelector"] {
        assert_eq!(report["watches"][0].get(selector), Some(&Value::Null));
    }

    // Its rules are a sufficient grant.
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("sample.wasm"), module("sample")).unwrap();
    let check = offline("check").arg(directory.path()).arg("--require-grants");
    let refused = check.run().await;
    assert_eq!(refused.code, Some(1));
    assert_says(refused.stdout, "add to allow.rules");
    let settings = json!({"allow": {"rules": report["rules"]}});
    fs::write(directory.path().join("sample.yaml"), settings.to_string()).unwrap();
    assert_eq!(check.run().await.success(), "ok      sample\n");
}

#[tokio::test]
async fn inspect_follows_the_config_and_keeps_a_modules_words_from_the_terminal() {
    let directory = tempfile::tempdir().unwrap();
    let (file, settings) = (directory.path().join("a.wasm"), directory.path().join("a.yaml"));
    fs::write(&file, module("scripted")).unwrap();
    let refused = offline("inspect").arg(&file).run().await;
    assert_eq!(refused.code, Some(1));
    assert_says(refused.stderr, "a.wasm: it refuses its config");

    let descriptor = json!({"description": "\u{1b}[2Jcleared", "handler": true});
    fs::write(&settings, json!({"config": {"descriptor": descriptor}}).to_string()).unwrap();
    let beside = offline("inspect").arg(&file).run().await.success();
    assert!(beside.contains("cleared") && !beside.contains('\u{1b}'), "{beside}");
    let named = offline("inspect").arg(module_path("scripted")).arg("--settings").arg(settings);
    assert_says(named.run().await.success(), "serves HTTP");
}

#[tokio::test]
async fn check_reads_several_directories_and_can_do_without_the_files_of_a_pod() {
    let [modules, settings] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    fs::write(modules.path().join("misbehave.wasm"), module("misbehave")).unwrap();
    fs::write(settings.path().join("misbehave.yml"), "configFrom: {t: {file: absent}}").unwrap();
    fs::write(settings.path().join("mispelt.yaml"), "workers: 2").unwrap();
    let check = offline("check").args([modules.path(), settings.path()]);
    let refused = check.run().await;
    assert_eq!(refused.code, Some(1));
    assert_says(refused.stdout, "configFrom.t");

    let passed = check.arg("--no-config-files").run().await.success();
    assert_says(&passed, "ok      misbehave\nwarning ");
    assert_says(&passed, "mispelt.yaml: ignored");
}

#[tokio::test]
async fn release_removes_one_plugins_finalizers_from_every_kind_and_no_others() {
    let cluster = Cluster::shared().await;
    let (plugin, crd) = (unique("gone"), Crd::unique("Widget").cluster_scoped());
    let [ours, controllers, similar] =
        ["", ".main", "x"].map(|end| format!("berth.dev/{plugin}{end}"));
    cluster.install_crds(crd.definition()).await;
    cluster.apply(holding(crd.object("stuck", json!({})), &[&ours])).await;
    cluster.delete(&crd.resource(), "stuck").await;
    cluster.apply(holding(source("shared"), &[&ours, &similar, &controllers])).await;
    let finalizers =
        async || cluster.get("configmaps", "shared").await["metadata"]["finalizers"].clone();
    // Other tests' kinds, some of which are broken on purpose, are left out.
    let proxy = cluster.proxy();
    let group = json!({"versions": [{"groupVersion": crd.api_version()}]});
    proxy.answer(Match::any().filter(|it| it.uri == "/apis"), 200, json!({"groups": [group]}));
    let command = release(&cluster, proxy.admin(), &plugin);

    let listed = command.clone().arg("--dry-run").run().await.success();
    let shared = format!("configmaps {}/shared: {ours}, {controllers}", cluster.namespace());
    assert_eq!(listed, format!("{shared}\n{} stuck: {ours}\n", crd.resource()));
    assert_eq!(proxy.count(Match::writes()), 0);

    // Another finalizer arrives between the list and the patch.
    let hold = proxy.hold(Match::writes().name("shared").times(1));
    let running = command.spawn();
    hold.wait_for_hits(1).await;
    let more = holding(json!({}), &["example.com/new", &ours, &similar, &controllers]);
    cluster.patch("configmaps", "shared", more).await;
    hold.lift().await;
    assert_eq!(running.wait().await.success(), listed);
    assert_eq!(finalizers().await, json!(["example.com/new", similar]));
    cluster.wait_gone(&crd.resource(), "stuck").await;
    assert_eq!(command.run().await.success(), "");
}

#[tokio::test]
async fn release_does_what_it_can_and_fails_if_it_may_have_missed_an_object() {
    let cluster = Cluster::shared().await;
    let plugin = unique("gone");
    let finalizer = format!("berth.dev/{plugin}");
    cluster.create_all(["free", "refused"].map(|name| holding(source(name), &[&finalizer]))).await;
    let proxy = cluster.proxy();
    proxy.fail(Match::list("secrets"), 403);
    proxy.fail(Match::any().filter(|it| it.uri == "/apis/batch/v1"), 503);
    proxy.fail(Match::writes().name("refused"), 403);

    let output = release(&cluster, proxy.admin(), &plugin).run().await;
    assert_eq!(output.code, Some(1));
    assert_eq!(output.stdout, format!("configmaps {}/free: {finalizer}\n", cluster.namespace()));
    for part in ["cannot list secrets", "kinds of batch/v1", "cannot release configmaps"] {
        assert_says(&output.stderr, part);
    }
    assert!(cluster.get("configmaps", "free").await["metadata"]["finalizers"].is_null());
    assert_eq!(proxy.count(Match::list("horizontalpodautoscalers")), 1, "one version of a kind");
}

#[tokio::test]
async fn the_manuals_shadow_adds_no_plugin_that_writes() {
    let manual = repository_file("docs/testing.md");
    let recipe = manual.split("```yaml\n").find(|block| block.starts_with("module: ")).unwrap();
    let recipe = recipe.split_once("```").unwrap().0;
    let directory = tempfile::tempdir().unwrap();
    let file = recipe.objects()[0]["module"].as_str().unwrap().to_owned();
    fs::write(directory.path().join(file), module("sample")).unwrap();
    fs::write(directory.path().join("greeter-next.yaml"), recipe).unwrap();
    let checked = offline("check").arg(directory.path()).run().await;
    assert_eq!(checked.success(), "ok      greeter-next\n");
}

#[tokio::test]
async fn a_handler_on_a_path_that_default_roles_open_loads_only_if_it_is_public() {
    let cluster = Cluster::shared().await;
    let serving = |public: bool| json!({"handler": {"public": public}, "config": {"descriptor": {"handler": true}}});
    let host = cluster.host().plugin_as("api", "scripted").settings("api", serving(false));
    let host = host.start().await;
    assert_eq!(host.wait_for_state("api", "failed").await["reason"], "InvalidName");
    let checked = offline("check").arg(host.plugins_dir()).run().await;
    assert_eq!(checked.code, Some(1));
    assert_says(checked.stdout, "rename the plugin, or set handler.public");

    host.put_settings("api", serving(true));
    host.wait_for_state("api", "active").await;
}
