//! The first part of docs/from-controller-runtime.md, followed in a project that knows nothing of Berth.

use std::fs;

use berth_tests::*;

use crate::template::{patiently, without_berth};

#[tokio::test]
async fn the_manual_leads_from_an_operator_to_a_running_plugin() {
    let scratch = Scratch::new("berth-test-").unwrap();
    let project = scratch.path().join("sites");
    without_berth(&project).await;
    let main = fs::read_to_string(project.join("main.go")).unwrap();
    fs::remove_file(project.join("main.go")).unwrap();

    let (berth, path) = (berth_binary(), std::env::var("PATH").unwrap());
    let shell = |script: &str| {
        (Command::new("sh").args(["-ec", script]).current_dir(&project).with_go_caches())
            .env("PATH", format!("{}:{path}", berth.parent().unwrap().display()))
            .env("BERTH_CACHE_DIR", repository().join("target/compile-cache"))
            .env("BERTH_LISTEN", "127.0.0.1:0")
            .env("BERTH_LOG_FORMAT", "json")
    };
    let manual = repository_file("docs/from-controller-runtime.md");
    let blocks = manual.split("```").skip(1).step_by(2);
    let blocks = Vec::from_iter(blocks.map(|block| block.split_once('\n').unwrap()));
    let mut dev = None;
    for (at, (language, block)) in blocks.iter().enumerate() {
        let shown = blocks.get(at + 1).filter(|(language, _)| *language == "text");
        let shown = Vec::from_iter(shown.iter().flat_map(|(_, text)| text.lines()));
        match *language {
            "go" => {
                assert_eq!(*block, main, "the manual shows the example's main.go");
                fs::write(project.join("main.go"), block).unwrap();
            }
            "yaml" => fs::write(project.join("settings.yaml"), block).unwrap(),
            "sh" if block.starts_with("berth dev") => {
                let process = dev.insert(shell(&format!("exec {block}")).spawn());
                let is_open = async || !process.logs_saying("gate opened").is_empty();
                eventually_within(seconds(900), "the gate to open", is_open).await;
            }
            "sh" if block.starts_with("kubectl") => {
                eventually_eq("its output", shown[0], async || shell(block).run().await.stdout)
                    .await;
            }
            "sh" => {
                let said = patiently(shell(block)).await.success();
                assert!(shown.iter().all(|line| said.contains(line)), "{said}");
            }
            _ => assert_eq!(blocks[at - 1].0, "sh", "output follows a command"),
        }
    }
    assert_eq!(dev.expect("the manual runs berth dev").terminate().await.code, Some(0));
}
