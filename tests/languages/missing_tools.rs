//! What `berth build` says on a machine without a language's tools.

use std::os::unix::fs::symlink;

use berth_tests::*;

/// Builds a new project with only these programs on PATH. Each can do no more than `--version`.
async fn complaint(language: &str, programs: &[&str]) -> String {
    let scratch = Scratch::new("berth-test-").unwrap();
    for program in programs {
        symlink(berth_binary(), scratch.path().join(program)).unwrap();
    }
    let project = scratch.path().join("greeter");
    let made = berth(["new", "--lang", language]).arg(&project).run().await;
    assert_eq!(made.code, Some(0), "{made:?}");

    let built = berth(["build"]).arg(&project).env("PATH", scratch.path()).run().await;
    assert_eq!(built.code, Some(2), "{built:?}");
    assert!(!project.join("greeter.wasm").exists());
    built.stderr
}

#[tokio::test]
async fn a_build_says_what_to_install() {
    for (language, programs, remedy) in [
        ("go", &[][..], "go is missing; install Go 1.24"),
        ("python", &[], ".venv/bin/pip install -r requirements.txt"),
        ("ts", &[], "node is missing; install Node.js"),
        ("ts", &["node"], "jco is missing; run `npm install`"),
    ] {
        let said = complaint(language, programs).await;
        assert!(said.contains(remedy), "{language}: {said}");
    }
}
