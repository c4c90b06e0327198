//! What every plugin of a process is run with. `berth run`, `dev` and `test` all begin here.

use std::sync::Arc;
use std::time::Duration;

use berth_capabilities::{Account, Plugin};
use berth_engine::{Clock, ControllerSet, Environment};
use berth_kube::cluster::{Cluster, Leadership, Members};
use berth_kube::informer::Informers;
use berth_registry::Registries;
use berth_sandbox::Sandbox;
use berth_webhooks::Webhooks;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::context::{Context, Observers};
use crate::load::{Loaded, Loader, Runnable};
use crate::source::objects::Objects;

pub struct Options {
    /// How far a cache may be behind its API server.
    pub stale_after: Duration,
    /// The most bytes that all caches may hold.
    pub max_cache_memory: Option<u64>,
    pub leadership: Leadership,
    pub members: watch::Receiver<Members>,
    /// Whether settings without `allow.rules` grant nothing.
    pub require_grants: bool,
    pub observers: Observers,
    pub clock: Clock,
    /// Absent if the host serves none.
    pub webhooks: Option<Arc<Webhooks>>,
}

impl Options {
    /// For a host that always leads, and has no member clusters.
    pub fn new(stale_after: Duration) -> Self {
        Self {
            stale_after,
            max_cache_memory: None,
            leadership: Leadership::always(),
            members: watch::channel(Members::default()).1,
            require_grants: false,
            observers: Observers::default(),
            clock: Clock::default(),
            webhooks: None,
        }
    }
}

pub struct Host {
    pub(crate) environment: Environment,
    pub(crate) loader: Box<dyn Loader>,
    pub(crate) require_grants: bool,
    pub(crate) webhooks: Option<Arc<Webhooks>>,
    /// A plugin may declare other webhooks now.
    pub(crate) changed: Notify,
    observers: Observers,
}

impl Host {
    /// Call it on the runtime that is to serve the watches.
    pub fn new(cluster: Arc<Cluster>, sandbox: Sandbox, options: Options) -> Self {
        Self::with_loader(cluster, sandbox.threads().clone(), Box::new(sandbox), options)
    }

    pub(crate) fn with_loader(
        cluster: Arc<Cluster>,
        guests: Handle,
        loader: Box<dyn Loader>,
        options: Options,
    ) -> Self {
        let Options {
            stale_after,
            max_cache_memory,
            leadership,
            members,
            require_grants,
            observers,
            clock,
            webhooks,
        } = options;
        let (informers, io) = (Informers::new(stale_after, max_cache_memory), Handle::current());
        let environment =
            Environment { cluster, members, informers, leadership, clock, io, guests };
        Self { environment, loader, require_grants, webhooks, changed: Notify::new(), observers }
    }

    /// Begins to watch the Plugins, of which it gives those that are granted to `group`.
    pub fn objects(&self, registries: Registries, group: String) -> Objects {
        let Environment { cluster, informers, .. } = &self.environment;
        Objects::new(cluster.clone(), informers.for_tenant(None), registries, group)
    }

    /// Starts a plugin's informers. Its gate is a candidate's, and nothing calls it yet.
    /// `began`: when its loading did.
    pub fn start(
        &self,
        name: &str,
        loaded: Runnable,
        account: Arc<Account>,
        began: Instant,
    ) -> Arc<Context> {
        let Loaded { module, settings, config, descriptor } = loaded;
        let set = ControllerSet::new(name, descriptor, settings, self.environment.clone(), began);
        Context::new(Plugin::new(set, config, account), module, self.observers.clone())
    }
}
