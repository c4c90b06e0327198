//! `berth new`, `berth build` and `berth dev`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use berth_tests::*;

use super::{assert_has, assert_refused, compile_cache};

/// A user's shell, with `berth` on its PATH. Builds share the example plugins' dependencies.
fn shell(directory: &Path, script: &str) -> Command {
    let variable = |name, default: PathBuf| env::var_os(name).map_or(default, PathBuf::from);
    let (home, binary) = (env::home_dir().unwrap(), berth_binary());
    let path = format!("{}:{}", binary.parent().unwrap().display(), env::var("PATH").unwrap());
    (Command::new("bash").args(["-ec", script]).current_dir(directory))
        .env("PATH", path)
        .env("CARGO_HOME", variable("CARGO_HOME", home.join(".cargo")))
        .env("RUSTUP_HOME", variable("RUSTUP_HOME", home.join(".rustup")))
        .env("CARGO_TARGET_DIR", variable("PLUGINS_TARGET", repository().join("plugins/target")))
        .env("BERTH_CACHE_DIR", compile_cache())
        .env("BERTH_LISTEN", "127.0.0.1:0")
        .env("BERTH_LOG_FORMAT", "json")
        .env("KUBECONFIG", directory.join("dev.kubeconfig"))
}

/// Runs a command that may have to compile the SDK's dependencies.
async fn patiently(command: &Command) -> Output {
    let process = command.spawn();
    eventually_within(seconds(900), "the build", async || process.exit_status().is_some()).await;
    process.wait().await
}

fn edit(file: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert_has(&text, &[old]);
    write_atomically(file, text.replace(old, new));
}

/// Waits until a `kubectl get` prints `expected`.
async fn wait_for_output(command: Command, expected: &str) {
    eventually(expected, async || {
        let output = command.run().await;
        if output.stdout == expected { Ok(()) } else { Err(output) }
    })
    .await;
}

#[tokio::test]
async fn the_tutorial_leads_from_an_empty_directory_to_a_reconciled_object() {
    let scratch = Scratch::new("berth-test-").unwrap();
    let (project, tutorial) = (scratch.path().join("greeter"), repository_file("docs/tutorial.md"));
    let code = project.join("src/lib.rs");
    let blocks = tutorial.split("```").skip(1).step_by(2);
    let blocks = Vec::from_iter(blocks.map(|block| block.split_once('\n').unwrap()));
    let mut dev = None;
    for (at, (language, block)) in blocks.iter().enumerate() {
        let command = shell(if at == 0 { scratch.path() } else { &project }, block);
        let shown = blocks.get(at + 1).filter(|(language, _)| *language == "text");
        let shown = Vec::from_iter(shown.iter().flat_map(|(_, text)| text.lines()));
        match *language {
            "sh" if block.starts_with("berth dev") => {
                let process = dev.insert(shell(&project, &format!("exec {block}")).spawn());
                let is_open = async || !process.logs_saying("gate opened").is_empty();
                eventually_within(seconds(600), "the gate to open", is_open).await;
            }
            "sh" if block.contains("kubectl get") => wait_for_output(command, shown[0]).await,
            "sh" => assert_has(&patiently(&command).await.success(), &shown),
            "diff" => {
                let (old, new) = block.trim_end().split_once('\n').unwrap();
                edit(&code, &old[1..], &new[1..]);
            }
            _ => assert_eq!(blocks[at - 1].0, "sh", "output follows a command"),
        }
    }
    let dev = dev.expect("the tutorial runs berth dev");
    let size = project.join("greeter.wasm").metadata().unwrap().len();
    assert!(size < 300_000, "the template's module has {size} bytes");
    assert_has(&patiently(&shell(&project, "berth test")).await.success(), &["1 passed"]);

    // Code that does not compile leaves the old version running, and it sees a saved sample.
    let message = || shell(&project, "kubectl get configmap world -o jsonpath='{.data.message}'");
    edit(&code, "spec.name", "spec.nmae");
    dev.wait_for_log("not reloaded").await;
    assert_has(&dev.stderr(), &["no field `nmae`"]);
    assert_eq!(patiently(&shell(&project, "berth build")).await.code, Some(1));
    assert_eq!(project.join("greeter.wasm").metadata().unwrap().len(), size);
    edit(&project.join("sample.yaml"), "name: World", "name: Moon");
    wait_for_output(message(), "Welcome aboard, Moon!").await;

    edit(&code, "spec.nmae", "spec.name + &config::<Value>()?[\"suffix\"].to_string()");
    write_atomically(&project.join("settings.yaml"), "config: {suffix: 2}");
    wait_for_output(message(), "Welcome aboard, Moon2!").await;

    assert_eq!(dev.terminate().await.code, Some(0));
    assert!(!project.join("dev.kubeconfig").exists());
}

#[tokio::test]
async fn new_never_overwrites_and_refuses_a_name_that_no_plugin_can_have() {
    let scratch = Scratch::new("berth-test-").unwrap();
    let new = async |name| berth(["new", name]).current_dir(scratch.path()).run().await;
    fs::create_dir(scratch.path().join("empty")).unwrap();
    new("empty").await.success();

    let code = scratch.path().join("empty/src/lib.rs");
    fs::write(&code, "mine").unwrap();
    assert_refused(&new("empty").await, &["empty already exists"]);
    assert_refused(&new("empty/src").await, &["already exists"]);
    assert_eq!(fs::read_to_string(code).unwrap(), "mine");
    for name in ["My_Plugin", "a.b", "2fast"] {
        assert_refused(&new(name).await, &[name, "cannot name a plugin"]);
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_missing_project_or_toolchain_is_named_with_its_remedy() {
    let scratch = Scratch::new("berth-test-").unwrap();
    berth(["new", "greeter"]).current_dir(scratch.path()).run().await.success();
    for subcommand in ["build", "test", "dev"] {
        let command = berth([subcommand]).env("BERTH_LISTEN", "127.0.0.1:0");
        assert_refused(&command.run().await, &["not in a plugin project", "berth new"]);
    }
    let within = berth(["build"]).current_dir(scratch.path().join("greeter/src"));
    let output = within.env("PATH", scratch.path()).run().await;
    assert_refused(&output, &["rustc is missing", "rustup target add wasm32-unknown-unknown"]);
}
