//! `berth dev`: the host, on a throw-away control plane.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::run::{Host, HostOptions, Signals};
use crate::cluster::Source;
use crate::cluster::local::{ControlPlane, Options};

const EXAMPLES: &str = "\
It needs etcd, kube-apiserver and kube-controller-manager, on PATH or in $KUBEBUILDER_ASSETS.

Examples:
  berth dev --plugins dist/plugins --write-kubeconfig dev.kubeconfig";

/// Run plugins on a throw-away local control plane
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("plugins", |plugins| plugins.required(true)))]
pub struct Args {
    #[command(flatten)]
    host: HostOptions,

    /// Write the control plane's kubeconfig to this new file, and remove it at the end
    #[arg(long, env = "BERTH_WRITE_KUBECONFIG", value_name = "FILE")]
    write_kubeconfig: Option<PathBuf>,
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(async {
        let mut signals = Signals::listen()?;
        let host = Host::bind(args.host).await?;
        tracing::info!("starting etcd, kube-apiserver and kube-controller-manager");
        let plane = tokio::select! {
            plane = ControlPlane::start(Options { controller_manager: true, ..Options::default() }) => plane?,
            () = signals.next() => return Ok(ExitCode::SUCCESS),
        };
        let copy = args.write_kubeconfig.map(|file| {
            copy_to(&plane.kubeconfig(), &file)
                .map_err(|error| format!("cannot write the kubeconfig {}: {error}", file.display()))
        });
        let copy = copy.transpose()?;
        let shown = copy.as_ref().map_or_else(|| plane.kubeconfig(), |copy| copy.to_path_buf());
        super::print(&format!("export KUBECONFIG={}\n", shown.display()));
        let source = Source { kubeconfig: Some(plane.kubeconfig()), context: None };
        host.run(source, &mut signals).await
    })
}

/// The copy appears whole, for its owner alone, and never in place of another file.
fn copy_to(kubeconfig: &Path, file: &Path) -> std::io::Result<tempfile::TempPath> {
    let file = std::path::absolute(file)?;
    let mut copy = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(Path::new("/")))?;
    copy.write_all(&std::fs::read(kubeconfig)?)?;
    copy.persist_noclobber(&file)?;
    tempfile::TempPath::try_from_path(file)
}
