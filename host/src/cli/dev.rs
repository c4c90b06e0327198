//! `berth dev`: the host, on a throw-away control plane.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use berth_controlplane::{ControlPlane, Options};
use berth_kube::cluster::{Cluster, Source};
use berth_sandbox::Tier;
use futures_util::future::OptionFuture;

use super::process::{HostOptions, Process, Signals};
use super::{Unusable, least_rights};
use crate::project::Project;

const EXAMPLES: &str = "\
Without --plugins it runs the project that you are in: it applies crd.yaml and sample.yaml, or an
operator's config/crd/bases and config/samples, and rebuilds and reloads on save.

It needs etcd, kube-apiserver and kube-controller-manager, on PATH or in $KUBEBUILDER_ASSETS.

Examples:
  berth dev --write-kubeconfig dev.kubeconfig
  berth dev --rbac
  berth dev --plugins dist/plugins --write-kubeconfig dev.kubeconfig";

/// Run plugins on a throw-away local control plane
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    host: HostOptions,

    /// Write the control plane's kubeconfig to this new file, and remove it at the end
    #[arg(long, env = "BERTH_WRITE_KUBECONFIG", value_name = "FILE")]
    write_kubeconfig: Option<PathBuf>,

    /// Give the host only the rights that `berth rbac` prints for its plugins
    #[arg(long, conflicts_with_all = ["plugin_objects", "leader_elect"])]
    rbac: bool,

    /// Compile the project as `berth run` would: reloads take longer, and calls less CPU
    #[arg(long)]
    optimize: bool,
}

pub fn run(mut args: Args) -> ExitCode {
    super::block_on(async {
        let mut signals = Signals::listen()?;
        args.host.webhooks.serve_locally();
        if !args.host.plugins.is_empty() || args.host.plugin_objects {
            let host = Process::bind(args.host).await?;
            return serve(host, args.write_kubeconfig, args.rbac, None, &mut signals).await;
        }
        let project = Project::find(Path::new("."));
        let project =
            project.map_err(|error| format!("{error}, and --plugins DIR runs modules"))?;
        let plugins = tempfile::Builder::new().prefix("berth-dev-plugins-").tempdir()?;
        if !args.optimize {
            args.host.sandbox.tier = Tier::Baseline;
        }
        args.host.plugins.push(plugins.path().to_owned());
        let host = Process::bind(args.host).await?;
        tokio::select! {
            Err(error) = project.keep_settings(plugins.path()) => Err(error)?,
            Err(error) = project.keep_built(plugins.path()) => Err(error)?,
            ended = serve(host, args.write_kubeconfig, args.rbac, Some(&project), &mut signals) => ended,
        }
    })
}

async fn serve(
    mut host: Process,
    write_kubeconfig: Option<PathBuf>,
    rbac: bool,
    project: Option<&Project>,
    signals: &mut Signals,
) -> Result<ExitCode, Unusable> {
    tracing::info!("starting etcd, kube-apiserver and kube-controller-manager");
    let options = Options { controller_manager: true, all_controllers: true, ..Options::default() };
    let plane = tokio::select! {
        plane = ControlPlane::start(options) => plane?,
        () = signals.next() => return Ok(ExitCode::SUCCESS),
    };
    let copy = write_kubeconfig.map(|file| {
        copy_to(&plane.kubeconfig(), &file)
            .map_err(|error| format!("cannot write the kubeconfig {}: {error}", file.display()))
    });
    let copy = copy.transpose()?;
    let shown = copy.as_ref().map_or_else(|| plane.kubeconfig(), |copy| copy.to_path_buf());
    super::print(&format!("export KUBECONFIG={}\n", shown.display()));
    let mut source = Source::file(plane.kubeconfig());
    let cluster = Cluster::connect(source.clone()).await?;
    let account =
        OptionFuture::from(rbac.then(|| least_rights::kubeconfig(&cluster, plane.admin())));
    let account = account.await.transpose()?;
    if let Some(kubeconfig) = &account {
        (source, host.admin) = (Source::file(kubeconfig.path()), Some(cluster.clone()));
    }
    let Some(project) = project else { return host.run(source, signals).await };
    tokio::select! {
        never = project.keep_applied(&cluster) => match never {},
        ended = host.run(source, signals) => ended,
    }
}

/// The copy appears whole, for its owner alone, and never in place of another file.
fn copy_to(kubeconfig: &Path, file: &Path) -> std::io::Result<tempfile::TempPath> {
    let file = std::path::absolute(file)?;
    let mut copy = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(Path::new("/")))?;
    copy.write_all(&std::fs::read(kubeconfig)?)?;
    copy.persist_noclobber(&file)?;
    tempfile::TempPath::try_from_path(file)
}
