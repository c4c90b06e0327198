//! Modules in OCI registries: pulling, verifying and pushing them. It knows nothing of plugins or clusters.

mod credentials;
mod error;
pub mod layout;
mod repository;
mod signatures;
mod store;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use berth_model::reference::Reference;
use berth_model::text;
use berth_system::tls;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

pub use self::credentials::Credentials;
pub use self::error::{Cause, Error};
use self::repository::{Access, Repository};
pub use self::signatures::Signature;
use self::store::Store;

/// The pulls from one registry that are under way. Each holds a module in memory.
const PULLS: usize = 8;
const LONGEST_TRANSFER: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Those that have no TLS, each as its references name it.
    pub plain_http: Vec<String>,
    /// PEM files of authorities, besides the system's.
    pub authorities: Vec<PathBuf>,
    /// Default: the user's cache directory.
    pub cache_dir: Option<PathBuf>,
    pub max_module_bytes: u64,
}

/// All registries, and what has been pulled from them.
#[derive(Clone)]
pub struct Registries(Arc<Inner>);

struct Inner {
    access: Access,
    store: Store,
    max_module_bytes: u64,
    turns: Mutex<HashMap<String, Arc<Semaphore>>>,
}

/// A module that is wanted.
#[derive(Clone)]
pub struct Pull {
    pub reference: Reference,
    /// If there are any, one must have signed it.
    pub keys: Vec<String>,
    pub credentials: Credentials,
    /// What one has pulled is not taken from the cache for another, who may have no right to it.
    pub tenant: String,
    /// Whether a tag keeps its last meaning while the registry is down.
    pub outlasts_outage: bool,
}

pub struct Pulled {
    pub manifest_digest: String,
    pub wasm: Vec<u8>,
}

impl Registries {
    pub fn new(options: Options) -> Result<Self, tls::Error> {
        let Options { plain_http, authorities, cache_dir, max_module_bytes } = options;
        let (access, store) = (Access::new(plain_http, &authorities)?, Store::new(cache_dir));
        Ok(Self(Arc::new(Inner { access, store, max_module_bytes, turns: Mutex::default() })))
    }

    /// Gives a module that is what its digest says and is signed as asked. It blocks to read the cache.
    pub async fn pull(&self, pull: Pull) -> Result<Pulled, Error> {
        let inner = self.0.clone();
        bounded(async move {
            if let Some(pulled) = inner.store.get(&pull) {
                return Ok(pulled);
            }
            match inner.fetch(&pull).await {
                Err(error) if error.cause == Cause::Unreachable && pull.outlasts_outage => {
                    let last = inner.store.last(&pull).ok_or_else(|| error.clone())?;
                    tracing::warn!(module = %pull.reference, %error, "running what the tag last named");
                    Ok(last)
                }
                fetched => fetched,
            }
        })
        .await
    }

    /// Publishes a module with the user's credentials, and gives the digest of its manifest.
    pub async fn push(&self, reference: Reference, wasm: Vec<u8>) -> Result<String, Error> {
        let inner = self.0.clone();
        bounded(async move {
            let repository = Repository::for_pushing(&inner.access, &reference).await?;
            let (manifest, config) = layout::describe(&wasm, &reference);
            repository.push(vec![wasm, config], &manifest).await?;
            Ok(digest(&manifest))
        })
        .await
    }
}

impl Inner {
    async fn fetch(&self, pull: &Pull) -> Result<Pulled, Error> {
        let Pull { reference, keys, credentials, .. } = pull;
        let turns = self
            .turns
            .lock()
            .entry(reference.registry.clone())
            .or_insert_with(|| Semaphore::new(PULLS).into())
            .clone();
        let _turn = turns.acquire().await;
        let repository = Repository::for_pulling(&self.access, reference, credentials).await?;
        let name = reference.digest.as_ref().or(reference.tag.as_ref());
        let manifest = repository.manifest(name.map_or("", String::as_str)).await?;
        let (manifest_digest, manifest) = manifest.ok_or_else(|| Error::missing(reference))?;
        let layer = layout::module_layer(&manifest, self.max_module_bytes)?;
        let signers = match keys.is_empty() {
            true => Vec::new(),
            false => signatures::signers(&repository, &manifest_digest, keys).await?,
        };
        let wasm = match self.store.module(pull, &layer.digest) {
            Some(wasm) => wasm,
            None => repository.blob(layer).await?,
        };
        let pulled = Pulled { manifest_digest, wasm };
        self.store.put(pull, &pulled, &layer.digest, signers);
        Ok(pulled)
    }
}

/// On a task of its own, as the client panics at some answers, such as a token with a line break.
async fn bounded<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    match tokio::time::timeout(LONGEST_TRANSFER, AbortOnDropHandle::new(tokio::spawn(work))).await {
        Ok(Ok(result)) => result,
        Ok(Err(crash)) => {
            Err(Cause::Refused
                .saying(format!("the registry's client failed: {}", text::chain(&crash))))
        }
        Err(_) => Err(Cause::Unreachable
            .saying("the transfer took over 10 minutes; see to the registry and the link to it")),
    }
}

fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}
