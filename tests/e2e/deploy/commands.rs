//! The reference of the command line.

use berth_tests::*;

#[tokio::test]
async fn the_reference_has_every_command_and_every_flag_and_variable_of_run() {
    let reference = repository_file("docs/cli.md");
    let overview = berth(["--help"]).run().await.success();
    let commands = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = commands.take_while(|line| !line.is_empty()).filter(|it| !it.starts_with("   "));
    let commands = commands.filter_map(|line| line.split_whitespace().next());
    let mut names = Vec::from_iter(commands.map(|command| format!("berth {command}")));

    let help = berth(["run", "--help"]).run().await.success();
    let words = help.split(|c: char| !(c.is_ascii_alphanumeric() || "-_".contains(c)));
    let words = words.filter(|word| word.starts_with("--") || word.starts_with("BERTH_"));
    names.extend(words.map(str::to_owned));
    assert!(
        ["berth rbac", "--lease", "BERTH_LEASE"].iter().all(|it| names.contains(&(*it).into()))
    );

    names.retain(|name| !name.ends_with("help") && !reference.contains(&format!("`{name}")));
    assert!(names.is_empty(), "docs/cli.md lacks {names:?}");
}

#[tokio::test]
async fn completions_know_the_commands_and_the_version_is_the_crates() {
    for shell in ["bash", "zsh", "fish"] {
        let script = berth(["completions", shell]).run().await.success();
        assert!(script.contains("leader-elect") && script.contains("replay"), "{shell}");
    }
    let version = berth(["--version"]).run().await.success();
    assert_eq!(version.trim(), concat!("berth ", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn a_terminal_gets_colour_unless_no_color_is_set() {
    let cluster = Cluster::shared().await;
    let host = cluster.host().file("broken.wasm", "text").start().await;
    host.wait_for_state("broken", "failed").await;
    let line = r#"exec "$BERTH" status --url "$URL""#;
    for (no_color, coloured) in [("", true), ("1", false)] {
        let terminal = Command::new("script").args(["-qec", line, "/dev/null"]);
        let terminal = terminal.env("SHELL", "/bin/sh").env("TERM", "xterm");
        let terminal = terminal.env("BERTH", berth_binary()).env("URL", host.url(""));
        let said = terminal.env("NO_COLOR", no_color).run().await.stdout;
        assert!(said.contains("broken") && said.contains("\x1b[") == coloured, "{said:?}");
    }
}
