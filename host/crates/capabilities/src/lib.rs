//! What a plugin may ask of the host. It knows nothing of WebAssembly.
//!
//! Each capability is a type that owns what it remembers during one call, and holds the others
//! that it uses. What outlasts a call is in the [`Plugin`].

mod access;
mod account;
mod address;
mod applier;
mod body;
mod cache;
mod children;
mod config;
mod declarations;
mod declared;
mod events;
pub mod finalizers;
#[cfg(test)]
mod fixture;
pub mod headers;
mod http;
pub mod log;
mod metrics;
mod owner;
mod plugin;
mod reader;
mod readiness;
mod recorder;
mod relay;
mod scope;
mod status;
mod steps;
mod transport;
mod writer;

use std::sync::Arc;

pub use self::account::Account;
use self::applier::Applier;
pub use self::body::decode;
use self::cache::Cache;
use self::children::Children;
pub use self::config::Config;
use self::declarations::Declarations;
pub use self::declarations::Reconcilers;
use self::events::Events;
use self::finalizers::Finalizers;
use self::http::Http;
pub use self::http::{MAX_BODY, Stubs};
pub use self::metrics::Sampler;
use self::owner::Owner;
pub use self::plugin::Plugin;
use self::reader::Reader;
use self::readiness::Readiness;
use self::relay::Relay;
pub use self::scope::{Scope, Subject};
use self::status::Status;
pub use self::steps::{Note, Steps};
use self::transport::{Client, Transport};
use self::writer::Writer;

/// Those of one call.
pub struct Capabilities {
    pub scope: Arc<Scope>,
    pub cache: Arc<Cache>,
    pub reader: Reader,
    pub writer: Arc<Writer>,
    pub owner: Arc<Owner>,
    pub children: Arc<Children>,
    pub applier: Applier,
    pub relay: Relay,
    pub status: Status,
    pub finalizers: Finalizers,
    pub declarations: Declarations,
    pub events: Events,
    pub readiness: Readiness,
    pub http: Http,
}

impl Capabilities {
    /// A reconcile gives `reconcilers`, for the controllers that it may declare.
    pub fn new(scope: Arc<Scope>, reconcilers: Option<Arc<dyn Reconcilers>>) -> Self {
        Self::over(Arc::new(Client { scope: scope.clone() }), scope, reconcilers)
    }

    fn over(
        transport: Arc<dyn Transport>,
        scope: Arc<Scope>,
        reconcilers: Option<Arc<dyn Reconcilers>>,
    ) -> Self {
        let cache = Arc::new(Cache::new(scope.clone()));
        let reader = Reader { scope: scope.clone(), transport: transport.clone() };
        let writer = Arc::new(Writer::new(cache.clone(), reader.clone()));
        let owner = Arc::new(Owner::new(reader.clone()));
        let children =
            Arc::new(Children::new(cache.clone(), reader.clone(), writer.clone(), owner.clone()));
        Self {
            applier: Applier {
                scope: scope.clone(),
                transport,
                cache: cache.clone(),
                reader: reader.clone(),
                writer: writer.clone(),
                owner: owner.clone(),
                children: children.clone(),
            },
            finalizers: Finalizers {
                scope: scope.clone(),
                reader: reader.clone(),
                writer: writer.clone(),
                owner: owner.clone(),
            },
            relay: Relay { scope: scope.clone(), reader: reader.clone(), writer: writer.clone() },
            status: Status::new(reader.clone(), writer.clone()),
            declarations: Declarations::new(scope.clone(), reconcilers),
            events: Events { scope: scope.clone() },
            readiness: Readiness { scope: scope.clone() },
            http: Http { scope: scope.clone() },
            scope,
            cache,
            reader,
            writer,
            owner,
            children,
        }
    }
}
