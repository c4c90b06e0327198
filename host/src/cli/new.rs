//! `berth new`: makes a plugin project.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::project::{self, LANGUAGES, Language};

const EXAMPLES: &str = "\
Examples:
  berth new greeter
  berth new greeter --lang controller-runtime";

/// Make a plugin project, with a reconciler, a test and its own copy of the SDK
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The plugin's name, and the directory to make
    name: PathBuf,

    /// The language to write it in
    #[arg(long, default_value = LANGUAGES[0].name, value_parser = language())]
    lang: &'static Language,
}

fn language() -> impl TypedValueParser<Value = &'static Language> {
    PossibleValuesParser::new(LANGUAGES.iter().map(|language| language.name)).map(|name| {
        *LANGUAGES.iter().find(|language| language.name == name).expect("it is a possible value")
    })
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(async {
        project::create(&args.name, args.lang)?;
        let name = args.name.display();
        super::print(&format!(
            "Made {name}. Next:\n  cd {name}\n  \
             berth test   # builds it and runs the cases in tests/\n  \
             berth dev    # runs it on a throw-away control plane, and reloads it on save\n"
        ));
        Ok(ExitCode::SUCCESS)
    })
}
