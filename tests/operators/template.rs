//! `berth new --lang controller-runtime`, and `berth build` in a project that lacks the SDK.

use std::fs;
use std::path::Path;

use berth_tests::*;

/// Runs a command that may have to compile controller-runtime.
pub async fn patiently(command: Command) -> Output {
    let process = command.spawn();
    eventually_within(seconds(1800), "the build", async || process.exit_status().is_some()).await;
    process.wait().await
}

fn berth_in(project: &Path, args: &[&str]) -> Command {
    let cache = repository().join("target/compile-cache");
    berth(args).current_dir(project).with_go_caches().env("BERTH_CACHE_DIR", cache)
}

async fn copy_sites(copy: &Path) {
    let sites = repository().join("tests/operators/sites");
    Command::new("cp").arg("-RL").arg(sites).arg(copy).run().await.success();
    fs::remove_file(copy.join("sites.wasm")).ok();
}

/// Copies the tests' operator, but for the SDK and its lines in go.mod.
pub async fn without_berth(copy: &Path) {
    copy_sites(copy).await;
    fs::remove_dir_all(copy.join("berth-sdk")).unwrap();
    let drops = ["berth.dev/berth", "berth.dev/berth/ctrlplugin"]
        .map(|it| [format!("-droprequire={it}"), format!("-dropreplace={it}")]);
    let edit = tool("go").with_go_caches().args(["mod", "edit"]).args(drops.concat());
    edit.current_dir(copy).run().await.success();
}

#[tokio::test]
async fn the_template_passes_its_cases_and_runs_under_berth_dev() {
    let scratch = Scratch::new("berth-test-").unwrap();
    let (project, kubeconfig) = (scratch.path().join("greeter"), scratch.path().join("kubeconfig"));
    let new = berth_in(scratch.path(), &["new", "greeter", "--lang", "controller-runtime"]);
    new.run().await.success();
    let go_mod = fs::read_to_string(project.join("go.mod")).unwrap();
    for args in [&["test"][..], &["test", "--cluster"]] {
        let said = patiently(berth_in(&project, args)).await.success();
        assert!(said.contains("2 passed, 0 failed"), "{said}");
    }
    assert_eq!(fs::read_to_string(project.join("go.mod")).unwrap(), go_mod);

    let dev = ["dev", "--rbac", "--listen", "127.0.0.1:0", "--log-format", "json"];
    let dev = berth_in(&project, &dev).arg("--write-kubeconfig").arg(&kubeconfig).spawn();
    let is_open = async || !dev.logs_saying("gate opened").is_empty();
    eventually_within(seconds(900), "the gate to open", is_open).await;
    let message = Command::new("kubectl").arg("--kubeconfig").arg(&kubeconfig);
    let message = message.args(["get", "greeting", "world", "-o", "jsonpath={.status.message}"]);
    let says = async |text| eventually(text, async || message.run().await.stdout == text).await;
    says("Hello, World!").await;
    write_atomically(&project.join("settings.yaml"), "env: {SALUTATION: Ahoy}");
    says("Ahoy, World!").await;
    assert_eq!(dev.terminate().await.code, Some(0));
}

#[tokio::test]
async fn a_project_that_knows_nothing_of_berth_builds_the_same_module() {
    let scratch = Scratch::new("berth-test-").unwrap();
    let [with, without] = ["with", "without"].map(|it| scratch.path().join(it));
    copy_sites(&with).await;
    without_berth(&without).await;

    let mut modules = Vec::new();
    for (project, changes) in [(&without, 5), (&without, 0), (&with, 0)] {
        let output = patiently(berth_in(project, &["build"])).await;
        let said = output.stderr.lines().filter(|line| !line.starts_with("go: "));
        assert_eq!((output.code, said.count()), (Some(0), changes), "{output:?}");
        modules.push(fs::read(project.join("sites.wasm")).unwrap());
    }
    assert!(modules.iter().all(|module| *module == modules[0]), "the modules differ");
}
