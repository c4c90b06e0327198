//! The host's `--webhooks` port, and how API servers reach it.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use berth_kube::cluster::{Cluster, LeaseName};
use berth_model::name;
use berth_model::webhook::configuration::{Endpoint, Identity};
use berth_runtime::Supervisor;
use berth_sandbox::ReservedThreads;
use berth_webhooks::{Files, Options, Webhooks};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Unusable;
use super::address::Address;
use super::options::dns_label;
use crate::server;

/// A configuration's name has 253 characters, for a plugin, the Lease and its namespace.
const MAX_LEASE_NAME: usize = 115;

#[derive(Debug, clap::Args)]
pub struct WebhookOptions {
    /// Where to serve the plugins' admission and conversion webhooks, over TLS [default: nowhere]
    #[arg(long, env = "BERTH_WEBHOOKS", value_name = "ADDR")]
    webhooks: Option<Address>,

    /// Register webhooks as reached through this Service, by default on its port 443
    #[arg(long, env = "BERTH_WEBHOOK_SERVICE", value_name = "NAMESPACE/NAME[:PORT]")]
    #[arg(value_parser = service, requires = "webhooks")]
    webhook_service: Option<Endpoint>,

    /// Register conversions as reached through this other Service, which includes Pods that are not ready
    #[arg(long, env = "BERTH_WEBHOOK_CONVERSION_SERVICE", value_name = "NAME")]
    #[arg(value_parser = dns_label, requires = "webhook_service")]
    webhook_conversion_service: Option<String>,

    /// Register webhooks as reached at this address, such as https://10.0.0.7:9443
    #[arg(long, env = "BERTH_WEBHOOK_URL", value_name = "URL")]
    #[arg(value_parser = url, requires = "webhooks", conflicts_with = "webhook_service")]
    webhook_url: Option<Endpoint>,

    /// Have the webhook configurations and the authority's Secret deleted with this ClusterRole
    #[arg(long, env = "BERTH_WEBHOOK_OWNER", value_name = "CLUSTERROLE", requires = "webhooks")]
    webhook_owner: Option<String>,

    /// Serve webhooks with this PEM certificate chain [default: from an authority of the host's own]
    #[arg(long, env = "BERTH_WEBHOOK_TLS_CERT", value_name = "FILE")]
    #[arg(requires = "webhooks", requires = "webhook_tls_key")]
    webhook_tls_cert: Option<PathBuf>,

    /// The PEM private key of --webhook-tls-cert
    #[arg(long, env = "BERTH_WEBHOOK_TLS_KEY", value_name = "FILE", requires = "webhook_tls_cert")]
    webhook_tls_key: Option<PathBuf>,

    /// The PEM authority of --webhook-tls-cert [default: leave each caBundle to someone else]
    #[arg(long, env = "BERTH_WEBHOOK_TLS_CA", value_name = "FILE", requires = "webhook_tls_cert")]
    webhook_tls_ca: Option<PathBuf>,

    /// The API server is on this machine, so the port is its own URL.
    #[arg(skip)]
    is_local: bool,
}

fn service(text: &str) -> Result<Endpoint, &'static str> {
    let (service, port) = text.split_once(':').unwrap_or((text, "443"));
    let parts = service
        .split_once('/')
        .filter(|(at, name)| name::is_dns_label(at) && name::is_dns_label(name));
    let parts = parts.zip(port.parse().ok().filter(|port| *port > 0));
    let ((namespace, name), port) = parts.ok_or(
        "expected NAMESPACE/NAME, such as ops/berth-webhooks, with :PORT if that is not 443",
    )?;
    Ok(Endpoint::Service {
        namespace: namespace.into(),
        name: name.into(),
        conversion: name.into(),
        port,
    })
}

fn url(text: &str) -> Result<Endpoint, &'static str> {
    let is_plain = |it: &url::Url| {
        it.username().is_empty() && it.password().or(it.query()).or(it.fragment()).is_none()
    };
    let url = url::Url::parse(text).ok().filter(|it| it.scheme() == "https" && is_plain(it));
    let url = url.ok_or("expected https://HOST:PORT, with no user, query or fragment")?;
    Ok(Endpoint::Url(url.as_str().trim_end_matches('/').to_owned()))
}

impl WebhookOptions {
    /// For an API server on this machine: serves and registers webhooks with no flag given.
    pub fn serve_locally(&mut self) {
        self.webhooks.get_or_insert(Address::One((Ipv4Addr::LOCALHOST, 0).into()));
        self.is_local = true;
    }

    fn endpoint(&self, address: SocketAddr) -> Option<Endpoint> {
        let mut endpoint = self.webhook_service.clone().or(self.webhook_url.clone());
        if let (Some(Endpoint::Service { conversion, .. }), Some(name)) =
            (&mut endpoint, &self.webhook_conversion_service)
        {
            conversion.clone_from(name);
        }
        let local = if address.ip().is_unspecified() {
            (Ipv4Addr::LOCALHOST, address.port()).into()
        } else {
            address
        };
        endpoint.or(self.is_local.then(|| Endpoint::Url(format!("https://{local}"))))
    }
}

/// It does nothing without `--webhooks`.
#[derive(Default)]
pub struct WebhookPort {
    /// Until it is started.
    bound: Option<(TcpListener, Options)>,
    leaving: CancellationToken,
    serving: TaskTracker,
}

/// A port that knows its cluster, and has yet to get its plugins.
pub struct Connected {
    pub webhooks: Arc<Webhooks>,
    listener: TcpListener,
}

impl WebhookPort {
    /// `lease` gives the host its name, whether or not it is held.
    pub async fn bind(options: &WebhookOptions, lease: LeaseName) -> Result<Self, Unusable> {
        let Some(address) = options.webhooks else { return Ok(Self::default()) };
        if lease.name.len() > MAX_LEASE_NAME {
            Err(format!(
                "with --webhooks, the name in --lease can have {MAX_LEASE_NAME} characters; shorten it"
            ))?;
        }
        let pair = options.webhook_tls_cert.clone().zip(options.webhook_tls_key.clone());
        let files = pair
            .map(|(chain, key)| Files::load(chain, key, options.webhook_tls_ca.clone()))
            .transpose()?;
        let listener = address.bind().await.map_err(|error| {
            format!("cannot listen on {address}: {error}; choose another address with --webhooks")
        })?;
        let identity = Identity {
            namespace: lease.namespace.unwrap_or_default(),
            name: lease.name,
            homes: Vec::new(),
        };
        let (endpoint, owner) =
            (options.endpoint(listener.local_addr()?), options.webhook_owner.clone());
        Ok(Self {
            bound: Some((listener, Options { identity, endpoint, owner, files })),
            ..Self::default()
        })
    }

    pub fn connect(&mut self, cluster: &Cluster) -> Option<Connected> {
        let (listener, mut options) = self.bound.take()?;
        let Identity { namespace, homes, .. } = &mut options.identity;
        if let Some(Endpoint::Service { namespace, .. }) = &options.endpoint {
            homes.push(namespace.clone());
        }
        if namespace.is_empty() {
            *namespace = homes.first().cloned().unwrap_or_else(|| cluster.namespace());
        }
        // A host outside the cluster is in `default` only by default, and has no Pod there.
        homes.extend(
            [namespace.clone(), cluster.namespace()].into_iter().filter(|it| it != "default"),
        );
        homes.sort();
        homes.dedup();
        Some(Connected { webhooks: Webhooks::new(options), listener })
    }

    pub fn start(
        &self,
        connected: Connected,
        tasks: &mut JoinSet<()>,
        plugins: &Arc<Supervisor>,
    ) -> Result<(), Unusable> {
        let Connected { webhooks, listener } = connected;
        tracing::info!(address = %listener.local_addr()?, registers = webhooks.endpoint().is_some(), "serving webhooks");
        let serve = server::serve_webhooks(
            listener,
            webhooks,
            plugins.clone(),
            ReservedThreads::start()?,
            self.leaving.clone(),
        );
        tasks.spawn(self.serving.track_future(serve));
        tasks.spawn(plugins.clone().keep_webhooks());
        Ok(())
    }

    /// Waits for the responses that are not yet written.
    pub async fn close(&self) {
        self.leaving.cancel();
        self.serving.close();
        self.serving.wait().await;
    }
}
