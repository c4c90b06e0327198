//! What a plugin's author waits for.

use berth_tests::bench::{timed, until};
use berth_tests::*;

use crate::table::{ms, row, spread};

pub async fn save() {
    let scratch = Scratch::new("berth-bench-").expect("a temporary directory can be made");
    let project = scratch.path().join("greeter");
    berth(["new"]).arg(&project).run().await.success();
    let command = |name| {
        let command = berth([name]).current_dir(&project);
        command.env("CARGO_TARGET_DIR", repository().join("target/bench-project"))
    };
    let build = command("build").spawn();
    until("the first build", async || build.exit_status().is_some()).await;
    build.wait().await.success();
    let size = std::fs::metadata(project.join("greeter.wasm")).expect("it is built").len();
    row("The Rust template's module", format!("{} KB", size / 1000), "under 300 KB");

    let test =
        command("test").args(["tests", "--module", "greeter.wasm", "--cache-dir", "compiled"]);
    test.run().await.success();
    let (output, time) = timed(test.run()).await;
    output.success();
    row("`berth test` of that module, once it is compiled", ms(time), "milliseconds");

    let dev = command("dev").args(["--listen", "127.0.0.1:0", "--log-format", "json"]).spawn();
    dev.wait_for_log("plugin synced").await;
    let (file, mut times) = (project.join("src/lib.rs"), Vec::new());
    let source = std::fs::read_to_string(&file).expect("the template has it");
    for saves in 1..=5 {
        write_atomically(&file, source.replace("Hello", &format!("Hello {}", fastrand::u32(..))));
        let reloaded = async || dev.logs_saying("plugin reloaded").len() == saves;
        times.push(until("the reload", reloaded).await);
    }
    dev.terminate().await.success();
    row("From saving it to its reload by `berth dev`", spread(times), "5 s");
}
