//! `berth push`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use berth_model::reference::{Reference, SCHEME};
use berth_model::text;
use berth_sandbox::MAX_MODULE_BYTES;
use berth_system::read;

use super::options::{RegistryOptions, SandboxOptions};
use crate::project::Project;

const AFTER_HELP: &str = "\
It uses the credentials of `docker login`, and prints the reference with its digest.

Examples:
  berth push oci://registry.example/team-a/backup:1.4.0
  berth push oci://registry.example/team-a/backup:1.4.0 --module backup.wasm

Exit codes: 0 pushed, 1 the registry has not taken it, 2 there is no module to push.";

/// Publish a module in an OCI registry
#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[arg(value_name = "REF", help = "Where to put it: oci://HOST/REPOSITORY:TAG")]
    reference: String,

    /// The module [default: that of the project that you are in, which is built first]
    #[arg(long, value_name = "FILE.wasm")]
    module: Option<PathBuf>,

    #[command(flatten)]
    registries: RegistryOptions,

    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub fn run(Args { reference, module, registries, sandbox }: Args) -> ExitCode {
    super::block_on(async {
        // Parsed here, as clap would repeat a password that is in it.
        let reference: Reference =
            [if reference.contains("://") { "" } else { SCHEME }, &reference].concat().parse()?;
        if reference.digest.is_some() {
            Err("the digest follows from the module; give a tag alone")?;
        }
        let (file, wasm) = match module {
            Some(file) => (file.clone(), read::file(&file, MAX_MODULE_BYTES as usize)?),
            None => {
                let project = Project::find(Path::new("."))
                    .map_err(|error| format!("{error}, and --module FILE.wasm pushes a file"))?;
                (project.module(), project.build().await?)
            }
        };
        sandbox
            .start()?
            .load(wasm.clone().into())
            .await
            .map_err(|error| format!("{}: {error}", file.display()))?;
        match registries.open(&sandbox)?.push(reference.clone(), wasm).await {
            Ok(digest) => super::print(&format!("{}\n", reference.at(&digest))),
            Err(error) => {
                eprintln!("error: {reference}: {}", text::printable(&error.to_string()));
                return Ok(ExitCode::FAILURE);
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}
