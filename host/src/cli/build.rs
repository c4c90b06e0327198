//! `berth build`: builds a plugin project's module.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::project::{Error, Project};

const EXAMPLES: &str = "\
In a controller-runtime operator that has a main package for ctrlplugin, the first build also writes
berth-sdk/, and adds it to go.mod.

It exits with 1 if the code does not build, and with 2 if a tool is missing or the project is unfit.

Examples:
  berth build
  berth build plugins/greeter";

/// Build a plugin project into NAME.wasm
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A directory in the project
    #[arg(value_name = "DIR", default_value = ".")]
    directory: PathBuf,
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(async {
        let project = Project::find(&args.directory)?;
        match project.build().await {
            Ok(module) => {
                let (path, size) = (project.module(), module.len().div_ceil(1000));
                super::print(&format!("Built {} ({size} KB)\n", path.display()));
                Ok(ExitCode::SUCCESS)
            }
            Err(error @ Error::Build(_)) => {
                eprintln!("error: {error}");
                Ok(ExitCode::FAILURE)
            }
            Err(error) => Err(error.into()),
        }
    })
}
