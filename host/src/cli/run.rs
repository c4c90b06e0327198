//! `berth run`: the host.

use std::process::ExitCode;

use super::options::ClusterOptions;
use super::process::{HostOptions, Process, Signals};

const EXAMPLES: &str = "\
Examples:
  berth run --plugins ./plugins
  berth run --plugins /modules --plugins /settings --require-grants --listen :8081
  berth run --plugin-objects --leader-elect";

/// Run the plugins in a directory, or Plugin objects, against a cluster
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("plugins", |plugins| plugins.required_unless_present("plugin_objects")))]
pub struct Args {
    #[command(flatten)]
    host: HostOptions,

    #[command(flatten)]
    cluster: ClusterOptions,
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(async {
        let mut signals = Signals::listen()?;
        Process::bind(args.host).await?.run(args.cluster.into(), &mut signals).await
    })
}
