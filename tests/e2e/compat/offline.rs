//! Cases and recordings.

use super::*;

#[tokio::test]
async fn the_frozen_cases_pass() {
    for (version, module, settings, cases, count) in [
        ("1.0.0", "frozen", "frozen", "cases.yaml", 4),
        ("1.4.0", "gadgets", "gadgets", "cases/gadgets.yaml", 3),
        ("1.4.0", "gadgets", "operator", "cases/operator.yaml", 2),
    ] {
        let test = offline("test").current_dir(frozen(version)).arg(cases);
        let test = test.arg(format!("--module=plugins/{module}.wasm"));
        let report = test.arg(format!("--settings=plugins/{settings}.yaml")).run().await.success();
        assert!(report.contains(&format!("{count} passed")), "{report}");
    }
}

#[tokio::test]
async fn the_frozen_recordings_replay() {
    for (version, module, name, end) in [
        ("1.0.0", "frozen", "success", "\"requeue\""),
        ("1.0.0", "frozen", "trap", "asked to fail"),
        ("1.4.0", "gadgets", "reconcile", "set-status"),
        ("1.4.0", "gadgets", "single", "api.request"),
        ("1.4.0", "gadgets", "handle", "200"),
        ("1.4.0", "gadgets", "admit", "deny"),
        ("1.4.0", "gadgets", "convert", "shade"),
    ] {
        let replay = offline("replay").current_dir(frozen(version));
        let replay = replay.arg(format!("recordings/{name}.json"));
        let story = replay.arg(format!("--module=plugins/{module}.wasm")).run().await.success();
        assert!(story.contains(end) && story.contains("as recorded"), "{story}");
    }
}
