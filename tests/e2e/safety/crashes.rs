//! No task dies unseen.

use super::*;

#[tokio::test]
async fn the_host_exits_and_names_the_task_when_one_that_it_needs_panics() {
    let cluster = Cluster::shared().await;
    let mut settings = script(&cluster, json!([]));
    settings["config"]["descriptor"]["controllers"][0]["finalizer"] = "plugin".into();
    for task in ["workers", "reflector", "life cycle", "events", "finalizers", "excluded owners"] {
        let host = scripted(&cluster, &settings).env("BERTH_TEST_PANIC_IN", task).start().await;
        let output = host.wait().await;
        assert_eq!(output.code, Some(2), "{task}: {}", output.stderr);
        assert_says(&output.stderr, &format!("a task of the host has crashed: {task}"));
    }
}
