//! Two hosts that run a plugin of one name, with no Lease between them.

use berth_tests::*;

use super::script::*;

fn writing(value: &str) -> Script {
    Script::new(json!([apply_child("kid", json!({"by": value, "n": "${object.data.n}!"}))]))
}

async fn start(stage: &Stage) -> Host {
    stage.apply(source("a")).await;
    stage.host_with(&writing("first")).flag("--stale-after", "6s").start_ready().await
}

#[tokio::test]
async fn a_host_warns_of_another_that_writes_its_children() {
    let stage = Stage::new().await;
    let first = start(&stage).await;
    let _second = stage.start(&writing("second")).await;
    let finding = first.wait_for_finding("OtherHost", &stage.key("kid")).await;
    assert_eq!(finding["severity"], "warning");
    let child = first.plugin(MAIN).await["otherHost"]["child"].take();
    assert!(child.as_str().unwrap().contains(&stage.key("kid")), "{child}");
    assert_eq!(first.logs_saying("another host is writing").len(), 1);
    assert_eq!(first.metrics().await.sum("berth_plugin_other_host", &[]), Some(1.0));
}

#[tokio::test]
async fn its_own_writes_a_reload_an_edit_and_a_restore_are_no_other_host() {
    let stage = Stage::new().await;
    let host = start(&stage).await;
    let saved = Saved::new(MAPS, stage.wait_exists(MAPS, "kid").await);
    host.put_settings(MAIN, stage.settings(&writing("again")));
    stage.wait_for(MAPS, "kid", |it| it["data"]["by"] == "again").await;
    // Until the informers have a proof from after the reload.
    tokio::time::sleep(seconds(4)).await;
    for n in 0..3 {
        stage.set("a", "n", n).await;
        stage.wait_for(MAPS, "kid", |it| it["data"]["n"] == format!("{n}!")).await;
    }
    stage
        .patch(MAPS, "kid", json!({"metadata": {"annotations": {"berth.dev/applied": "edited"}}}))
        .await;
    stage.wait_for(MAPS, "kid", |it| !it.to_string().contains("edited")).await;
    stage.delete(MAPS, "a").await;
    stage.delete(MAPS, "kid").await;
    let mut copy = saved;
    copy.object["metadata"]["name"] = "copy".into();
    copy.restore(&stage, Restore { managed_fields: true, ..Restore::default() }).await;
    consistently(seconds(1), "no warning", async || host.plugin(MAIN).await["otherHost"].is_null())
        .await;
}
