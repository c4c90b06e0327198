//! `berth crds`.

use std::path::PathBuf;
use std::process::ExitCode;

use berth_model::{objects, text};

use super::inputs::Described;

const EXAMPLES: &str = "\
Examples:
  berth crds | kubectl apply --server-side -f -
  berth crds backup.wasm > crds.yaml";

/// Print the CRDs of Plugin and PluginGrant, or those that a module carries
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(value_name = "FILE.wasm|REF", help = "A module, as a file or as oci://REFERENCE")]
    module: Option<PathBuf>,

    #[command(flatten)]
    described: Described,
}

pub fn run(Args { module, described }: Args) -> ExitCode {
    super::block_on(async {
        let Some(module) = module else {
            super::print(objects::CRDS);
            return Ok(ExitCode::SUCCESS);
        };
        let crds = match described.load(module).await? {
            Ok((_, loaded)) => loaded.descriptor.crds,
            Err(fault) => {
                eprintln!("error: {}", text::printable(&fault.message));
                return Ok(ExitCode::FAILURE);
            }
        };
        if crds.is_empty() {
            eprintln!("warning: the module carries no CRD");
        }
        // JSON is YAML, and no parser can take its strings for anything else.
        crds.iter().for_each(|crd| super::print(&format!("---\n{:#}\n", crd.object)));
        Ok(ExitCode::SUCCESS)
    })
}
