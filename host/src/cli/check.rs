//! `berth check`: finds all that `berth run` would refuse, with no cluster.

use std::process::ExitCode;

use berth_runtime::Survey;

use super::inputs::Inputs;
use super::options::switch;
use super::screen::{Screen, Tone};
use super::{Unusable, print};

const AFTER_HELP: &str = "\
Examples:
  berth check ./plugins
  berth check ./modules ./settings --require-grants --no-config-files
  berth check plugin.yaml grant.yaml

Exit codes: 0 all would load, 1 one would be refused, 2 an argument cannot be read.";

/// Check plugins and their settings as `berth run` would, without a cluster
#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Refuse plugins whose settings have no allow.rules
    #[arg(long, env = "BERTH_REQUIRE_GRANTS", value_parser = switch())]
    require_grants: bool,

    /// Do not read the files that configFrom names; each such key gets the value "placeholder"
    #[arg(long)]
    no_config_files: bool,

    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(check(args))
}

async fn check(args: Args) -> Result<ExitCode, Unusable> {
    let (listing, manifests) = args.inputs.read(!args.no_config_files)?;
    let survey = Survey::of(&args.inputs.sandbox.start()?, listing, args.require_grants).await;
    let mut screen = Screen::for_stdout();
    for (name, loaded) in &survey.plugins {
        screen.line(match loaded {
            Ok(_) => [Tone::Good.of("ok      "), Tone::Plain.of(name)],
            Err(fault) => [Tone::Bad.of("failed  "), Tone::Plain.of(format!("{name}: {fault}"))],
        });
    }
    for grant in manifests.grants.iter().filter(|it| !survey.plugins.contains_key(&it.name)) {
        screen.line([
            Tone::Good.of("ok      "),
            Tone::Plain.of(format!("PluginGrant {}, with no Plugin", grant.name)),
        ]);
    }
    let is_empty = survey.plugins.is_empty() && manifests.grants.is_empty();
    let nothing =
        is_empty.then_some("no plugins found; each is a NAME.wasm, or a Plugin in a file");
    for problem in survey.problems.iter().chain(&survey.unused).map(String::as_str).chain(nothing) {
        screen.line([Tone::Warning.of("warning "), Tone::Plain.of(problem)]);
    }
    print(&screen.into_text());
    Ok(u8::from(survey.plugins.values().any(Result::is_err)).into())
}
