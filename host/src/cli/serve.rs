//! The host's `--serve` port.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use berth_kube::cluster::Cluster;
use berth_runtime::Supervisor;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Unusable;
use super::address::Address;
use crate::server::{self, Certificate};

#[derive(Debug, clap::Args)]
pub struct ServeOptions {
    /// Where to serve the plugins' handlers, each under /NAME/ [default: nowhere]
    #[arg(long, env = "BERTH_SERVE", value_name = "ADDR")]
    serve: Option<Address>,

    /// Serve handlers over TLS, with this PEM certificate chain; reloaded when it changes
    #[arg(long, env = "BERTH_SERVE_TLS_CERT", value_name = "FILE")]
    #[arg(requires = "serve", requires = "serve_tls_key")]
    serve_tls_cert: Option<PathBuf>,

    /// The PEM private key of --serve-tls-cert
    #[arg(long, env = "BERTH_SERVE_TLS_KEY", value_name = "FILE", requires = "serve_tls_cert")]
    serve_tls_key: Option<PathBuf>,
}

/// It does nothing without `--serve`.
#[derive(Default)]
pub struct HandlerPort {
    /// Until it is started.
    bound: Option<(TcpListener, SocketAddr)>,
    certificate: Option<Arc<Certificate>>,
    closing: CancellationToken,
    serving: TaskTracker,
}

impl HandlerPort {
    pub async fn bind(options: &ServeOptions) -> Result<Self, Unusable> {
        let Some(address) = options.serve else { return Ok(Self::default()) };
        let files = options.serve_tls_cert.as_ref().zip(options.serve_tls_key.as_ref());
        let certificate = files.map(|(chain, key)| Certificate::load(chain, key)).transpose()?;
        let listener = address.bind().await.map_err(|error| {
            format!("cannot listen on {address}: {error}; choose another address with --serve")
        })?;
        let address = listener.local_addr()?;
        Ok(Self { bound: Some((listener, address)), certificate, ..Self::default() })
    }

    pub fn start(
        &mut self,
        tasks: &mut JoinSet<()>,
        plugins: &Arc<Supervisor>,
        cluster: &Arc<Cluster>,
    ) {
        let Some((listener, address)) = self.bound.take() else { return };
        let (certificate, closing) = (self.certificate.take(), self.closing.clone());
        tracing::info!(%address, tls = certificate.is_some(), "serving handlers");
        let serve = server::serve_handlers(
            listener,
            certificate,
            plugins.clone(),
            cluster.clone(),
            closing,
        );
        tasks.spawn(self.serving.track_future(serve));
    }

    /// Waits for `drain`, and then for the responses that are not yet written.
    pub async fn close_after(&self, drain: impl Future<Output = ()>) {
        drain.await;
        self.closing.cancel();
        self.serving.close();
        self.serving.wait().await;
    }
}
