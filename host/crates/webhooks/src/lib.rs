//! What stands between an API server and the plugins' webhooks: a certificate that it trusts,
//! and the objects that tell it whom to call. It knows nothing of how a webhook is answered.

mod certificate;
mod registrar;
mod shared;
mod watched;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_kube::cluster::{Cluster, Leadership};
use berth_kube::informer::Informers;
use berth_model::descriptor::Descriptor;
use berth_model::settings::Settings;
use berth_model::status::WebhookServer;
use berth_model::webhook::Path;
use berth_model::webhook::configuration::{Endpoint, Identity};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

pub use self::certificate::Files;
use self::shared::Shared;
pub use self::shared::{Registered, Registration};
use self::watched::Api;

pub struct Options {
    pub identity: Identity,
    /// Absent if someone else registers the webhooks.
    pub endpoint: Option<Endpoint>,
    /// The ClusterRole whose deletion takes the host's objects with it.
    pub owner: Option<String>,
    /// Without them, the host keeps an authority of its own.
    pub files: Option<Files>,
}

/// Each plugin by its name. Absent while it is not known which there are.
pub type Plugins = Option<BTreeMap<String, Declared>>;

/// What is known of one plugin.
#[derive(Clone, PartialEq)]
pub struct Declared {
    /// Only its webhooks and conversions. Absent while no version of it runs.
    pub descriptor: Option<Descriptor>,
    /// Those of the version that runs, or else the last that could be read.
    pub settings: Option<Arc<Settings>>,
}

pub struct Webhooks {
    options: Options,
    shared: Shared,
}

impl Webhooks {
    pub fn new(options: Options) -> Arc<Self> {
        Arc::new(Self { options, shared: Shared::default() })
    }

    /// Never resolves. Every replica keeps its certificate, and the leader registers.
    pub async fn run(
        self: Arc<Self>,
        cluster: Arc<Cluster>,
        informers: Informers,
        leadership: Leadership,
        plugins: watch::Receiver<Plugins>,
    ) {
        let Self { options, shared } = &*self;
        let api = Api { cluster, informers, owner: options.owner.clone() };
        let register = async {
            match &options.endpoint {
                Some(endpoint) => {
                    registrar::run(&api, &options.identity, endpoint, shared, leadership, plugins)
                        .await
                }
                None => std::future::pending().await,
            }
        };
        tokio::join!(certificate::keep(&api, options, shared), register);
    }

    pub fn identity(&self) -> &Identity {
        &self.options.identity
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.options.endpoint.as_ref()
    }

    /// Resolves once there is a certificate, with the PEM that API servers are to trust, if that is known.
    pub async fn authorities(&self) -> Option<String> {
        let mut served = self.shared.served.subscribe();
        let served = served.wait_for(Option::is_some).await.ok()?;
        served.as_ref()?.authorities.clone()
    }

    pub fn registration(&self, path: &Path) -> Registration {
        match self.options.endpoint {
            Some(_) => self.shared.registration(path),
            None => Registration::Done,
        }
    }

    /// The webhooks that API servers call in a plugin's name, whether or not it runs.
    pub fn registered(&self, plugin: &str) -> Vec<(Path, Registered)> {
        self.shared.registered(plugin)
    }

    /// Whether an API server may have been told to call `path`, though no plugin declares it here.
    pub fn was_registered(&self, path: &Path) -> bool {
        self.shared.was_registered(path)
    }

    pub fn status(&self) -> WebhookServer {
        WebhookServer {
            has_certificate: self.shared.served.borrow().is_some(),
            problems: self.shared.problems(),
        }
    }
}

impl std::fmt::Debug for Webhooks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Webhooks").field(&self.options.identity).finish()
    }
}

impl ResolvesServerCert for Webhooks {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.shared.served.borrow().as_ref().map(|served| served.key.clone())
    }
}
