//! `berth new` and `berth build` for controller-runtime, as far as they need no module.

use std::fs;
use std::path::PathBuf;

use berth_tests::*;

use super::{assert_has, assert_refused};

const ADAPTER: &str = "berth.dev/berth/ctrlplugin";
/// It does not compile, so no build gets as far as linking.
const MAIN: &str = "package main\n\nimport _ \"berth.dev/berth/ctrlplugin\"\n\nvar _ = unknown\n";

/// The template, less all that knows of Berth.
struct Operator {
    root: PathBuf,
    scratch: Scratch,
}

impl Operator {
    async fn new() -> Self {
        let scratch = Scratch::new("berth-test-").unwrap();
        let it = Self { root: scratch.path().join("shop"), scratch };
        berth(["new", "--lang", "controller-runtime"]).arg(&it.root).run().await.success();
        fs::remove_dir_all(it.root.join("berth-sdk")).unwrap();
        fs::remove_file(it.root.join("main.go")).unwrap();
        for path in ["berth.dev/berth", ADAPTER] {
            it.go(&["mod", "edit", "-droprequire", path, "-dropreplace", path]).await;
        }
        it
    }

    async fn go(&self, args: &[&str]) -> String {
        tool("go").with_go_caches().args(args).current_dir(&self.root).run().await.success()
    }

    fn put(&self, file: &str, text: &str) {
        let file = self.root.join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.root.join(file)).unwrap()
    }

    fn build(&self) -> Command {
        berth(["build"]).arg(&self.root).with_go_caches()
    }

    /// Builds, and checks that this has changed nothing.
    async fn refusal(&self) -> Output {
        let copy = self.scratch.path().join(unique("before"));
        Command::new("cp").arg("-R").arg(&self.root).arg(&copy).run().await.success();
        let output = self.build().run().await;
        Command::new("diff").arg("-r").arg(&self.root).arg(&copy).run().await.success();
        output
    }
}

#[tokio::test]
async fn only_an_operator_gets_the_adapter_and_it_has_the_versions_of_the_tests_operator() {
    let scratch = Scratch::new("berth-test-").unwrap();
    for (language, has_it) in [("go", false), ("controller-runtime", true)] {
        let project = scratch.path().join(language);
        berth(["new", "--lang", language]).arg(&project).run().await.success();
        assert!(project.join("berth-sdk/internal/bridge").is_dir());
        assert_eq!(project.join("berth-sdk/ctrlplugin").exists(), has_it);
    }
    let go_mod = fs::read_to_string(scratch.path().join("controller-runtime/go.mod")).unwrap();
    let theirs = repository_file("tests/operators/sites/go.mod");
    let lines = go_mod.lines().skip(1).map(|line| line.trim_end_matches(" // indirect"));
    assert_has(&theirs, &Vec::from_iter(lines));
}

#[tokio::test]
async fn a_build_that_refuses_names_the_remedy_and_changes_nothing() {
    let it = Operator::new().await;
    assert_refused(&it.refusal().await, &["no main package", ADAPTER, "add a main.go"]);
    it.put("main.go", MAIN);
    it.put("cmd/plugin/main.go", MAIN);
    assert_refused(&it.refusal().await, &["several", "shop, example.com/shop/cmd/plugin"]);
    fs::remove_file(it.root.join("main.go")).unwrap();

    let go_mod = it.read("go.mod");
    let runtime = "sigs.k8s.io/controller-runtime";
    for (edit, found) in [
        (format!("-require={runtime}@v0.23.1"), "v0.23.1"),
        (format!("-require={runtime}@v0.26.0"), "v0.26.0"),
        (format!("-require={runtime}@v0.24.0-beta.0"), "v0.24.0-beta.0"),
        (format!("-replace={runtime}={runtime}@v0.22.4"), "v0.22.4"),
    ] {
        it.go(&["mod", "edit", &edit]).await;
        assert_refused(&it.refusal().await, &["go.mod", found, "0.25.x and 0.24.x"]);
        it.put("go.mod", &go_mod);
    }

    for (directory, remedy) in [("berth-sdk", "move it away"), ("vendor", "go mod vendor")] {
        it.put(&format!("{directory}/mine"), "");
        assert_refused(&it.refusal().await, &[directory, remedy]);
        fs::remove_dir_all(it.root.join(directory)).unwrap();
    }

    it.put(
        "cmd/plugin/more.go",
        "package main\n\nimport _ \"embed\"\n\n//go:embed absent\nvar s string\n",
    );
    let output = it.refusal().await;
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_has(&output.stderr, &["more.go", "absent"]);
}

#[tokio::test]
async fn the_first_build_adds_the_sdk_and_keeps_all_else_also_in_a_workspace() {
    for is_in_workspace in [false, true] {
        let it = Operator::new().await;
        it.put("cmd/plugin/main.go", MAIN);
        it.put("go.mod", &(it.read("go.mod") + "\n// Ours.\nexclude example.com/odd v1.0.0\n"));
        if is_in_workspace {
            it.put("library/go.mod", "module example.com/library\n");
            it.put("library/library.go", "package library\n");
            it.put("cmd/plugin/more.go", "package main\n\nimport _ \"example.com/library\"\n");
            it.go(&["work", "init", ".", "library"]).await;
        }
        let (go_mod, sums) = (it.read("go.mod"), it.read("go.sum"));
        let some_sums = sums.lines().filter(|line| !line.starts_with("gomodules.xyz/"));
        it.put("go.sum", &String::from_iter(some_sums.map(|line| format!("{line}\n"))));

        let first = it.build().run().await;
        let changes =
            ["berth-sdk/: wrote", "added require berth.dev/berth v0.0.0", "go.sum: added"];
        assert_has(&first.stderr, &changes);
        assert_has(&it.read("go.mod"), &Vec::from_iter(go_mod.lines()));
        assert_eq!(it.read("go.sum"), sums);
        let second = it.refusal().await;
        for output in [first, second] {
            assert_eq!(output.code, Some(1), "{output:?}");
            assert_has(&output.stderr, &["undefined: unknown"]);
        }
    }
}
