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
