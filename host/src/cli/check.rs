//! `berth check`: finds all that `berth run` would refuse, with no cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use berth_runtime::Survey;
use berth_runtime::source::directory::Scanner;

use super::options::{SandboxOptions, switch};
use super::screen::{Screen, Tone};
use super::{Unusable, print};

const AFTER_HELP: &str = "\
Examples:
  berth check ./plugins
  berth check ./modules ./settings --require-grants --no-config-files

Exit codes: 0 all would load, 1 one would be refused, 2 a directory cannot be read.";

/// Check plugins and their settings as `berth run` would, without a cluster
#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The directories that would be given to --plugins
    #[arg(value_name = "DIR", required = true)]
    directories: Vec<PathBuf>,

    /// Refuse plugins whose settings have no allow.rules
    #[arg(long, env = "BERTH_REQUIRE_GRANTS", value_parser = switch())]
    require_grants: bool,

    /// Do not read the files that configFrom names; each such key gets the value "placeholder"
    #[arg(long)]
    no_config_files: bool,

    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(check(args))
}

async fn check(args: Args) -> Result<ExitCode, Unusable> {
    let mut scanner = Scanner::new(&args.directories)?.reading_config_files(!args.no_config_files);
    let survey = Survey::of(&args.sandbox.start()?, scanner.scan(), args.require_grants).await;
    let mut screen = Screen::for_stdout();
    for (name, loaded) in &survey.plugins {
        screen.line(match loaded {
            Ok(_) => [Tone::Good.of("ok      "), Tone::Plain.of(name)],
            Err(fault) => [Tone::Bad.of("failed  "), Tone::Plain.of(format!("{name}: {fault}"))],
        });
    }
    let nothing = survey.plugins.is_empty().then_some("no plugins found; each is a NAME.wasm");
    for problem in survey.problems.iter().chain(&survey.unused).map(String::as_str).chain(nothing) {
        screen.line([Tone::Warning.of("warning "), Tone::Plain.of(problem)]);
    }
    print(&screen.into_text());
    Ok(u8::from(survey.plugins.values().any(Result::is_err)).into())
}
