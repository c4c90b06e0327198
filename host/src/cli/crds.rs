//! `berth crds`.

use std::path::PathBuf;
use std::process::ExitCode;

use berth_model::crd::{Crd, UNSERVED, stop_serving_others};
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
        let descriptor = match described.load(module).await? {
            Ok((_, loaded)) => loaded.descriptor,
            Err(fault) => {
                eprintln!("error: {}", text::printable(&fault.message));
                return Ok(ExitCode::FAILURE);
            }
        };
        let mut crds = descriptor.crds;
        if crds.is_empty() {
            eprintln!("warning: the module carries no CRD");
        }
        for crd in &mut crds {
            if descriptor.conversions.iter().any(|it| it.crd() == crd.name) {
                await_conversion(crd);
                eprintln!(
                    "warning: {} serves only its stored version until a host with --webhooks \
                     registers its conversion; if it has objects in another version, do not apply \
                     this, as they could lose fields, but name it in allow.crds",
                    crd.name
                );
            }
        }
        // JSON is YAML, and no parser can take its strings for anything else.
        crds.iter().for_each(|crd| super::print(&format!("---\n{:#}\n", crd.object)));
        Ok(ExitCode::SUCCESS)
    })
}

/// Under the strategy None, the server would prune each field that the versions do not share.
fn await_conversion(Crd { object, .. }: &mut Crd) {
    // A host does not take over a conversion webhook that it did not register.
    object["spec"].as_object_mut().map(|spec| spec.remove("conversion"));
    let others = stop_serving_others(object);
    if !others.is_empty() {
        object["metadata"]["annotations"][UNSERVED] = others.join(",").into();
    }
}
