//! One API server: its connections and credentials.

mod catalog;
mod connections;
mod discovery;
mod health;
mod link;
mod renewal;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_kubeconfig::{Config, Credential, Error, Source};
use berth_model::status::{Reason, RequestCount};
use berth_system::files::Use;
use http::header::RETRY_AFTER;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::connections::Io;
use self::discovery::Discovery;
pub use self::discovery::Served;
pub(super) use self::health::Health;
use self::link::Link;
use super::failure::cause;
use super::warnings::{self, Warned};
use super::{Failure, Request, Response};

pub(super) const NO_CREDENTIAL_YET: &str = "its credential helper has not answered yet";
/// A Status may quote a request several times over, and that has up to 3 MiB.
const MAX_STATUS: usize = 16 << 20;

pub struct Cluster {
    member: Option<String>,
    source: Source,
    /// An error only for a member, and then for good: a mended file makes a new `Cluster`.
    link: Result<Mutex<Link>, Error>,
    /// Held while the link is renewed after a failure.
    recovering: tokio::sync::Mutex<()>,
    io: Io,
    /// The last watch had a connection to itself.
    watches_take_sockets: AtomicBool,
    counts: Mutex<BTreeMap<(String, Option<u16>), u64>>,
    down: AtomicBool,
    recovered: Notify,
    /// About the host's own requests.
    warned: Warned,
    discovery: Discovery,
    /// Only of a member whose kubeconfig is usable.
    health: Option<Health>,
}

impl Cluster {
    /// Reads the configuration, and waits for its credential helper. It sends nothing, so an
    /// unreachable cluster is no error here.
    pub async fn connect(mut source: Source) -> Result<Arc<Self>, Error> {
        let link = link(&mut source).await?;
        Ok(Self::new(None, source, Ok(link), None))
    }

    /// `source` stays unpinned: a member is whatever its file says now.
    pub(super) async fn join(member: String, source: Source, health: Health) -> Arc<Self> {
        match link(&mut source.clone()).await {
            Ok(link) => Self::new(Some(member), source, Ok(link), Some(health)),
            Err(error) => Self::unusable(member, source, error),
        }
    }

    pub(super) fn unusable(member: String, source: Source, error: Error) -> Arc<Self> {
        Self::new(Some(member), source, Err(error), None)
    }

    fn new(
        member: Option<String>,
        source: Source,
        link: Result<Link, Error>,
        health: Option<Health>,
    ) -> Arc<Self> {
        Arc::new(Self {
            link: link.map(Mutex::new),
            member,
            source,
            health,
            recovering: tokio::sync::Mutex::default(),
            io: Io(Handle::current()),
            watches_take_sockets: AtomicBool::new(false),
            counts: Mutex::default(),
            down: AtomicBool::new(false),
            recovered: Notify::new(),
            warned: Warned::default(),
            discovery: Discovery::default(),
        })
    }

    /// A cluster whose `client` is answered within the process.
    pub fn in_memory(client: kube::Client) -> Arc<Self> {
        // The user's credentials must never be read for it.
        Self::new(None, Source::file("/dev/null"), Ok(Link::in_memory(client)), None)
    }

    /// Whether [`Self::in_memory`] made it.
    pub fn is_in_memory(&self) -> bool {
        self.link.as_ref().is_ok_and(|link| link.lock().config.is_none())
    }

    /// The same cluster, over connections of its own.
    pub async fn separate(&self) -> Result<Arc<Self>, Error> {
        Self::connect(self.source.clone()).await
    }

    fn io(&self) -> &Handle {
        &self.io.0
    }

    /// What a watch takes, as far as is known.
    pub(crate) fn watch_takes(&self) -> Use {
        if self.watches_take_sockets.load(Ordering::Relaxed) { Use::Socket } else { Use::Stream }
    }

    pub fn member(&self) -> Option<&str> {
        self.member.as_deref()
    }

    /// Why a member's kubeconfig cannot be used.
    pub fn error(&self) -> Option<&Error> {
        self.link.as_ref().err()
    }

    fn config(&self) -> Option<Arc<Config>> {
        self.link.as_ref().ok()?.lock().config.clone()
    }

    /// The namespace of the context, or of the Pod.
    pub fn namespace(&self) -> String {
        self.config().map_or("default".into(), |config| config.namespace.clone())
    }

    /// Where kubectl puts an object that names no namespace.
    pub fn object_namespace(&self) -> String {
        self.config().map_or("default".into(), |config| config.object_namespace.clone())
    }

    /// `host:port`, without any credentials that the URL may have.
    pub fn address(&self) -> String {
        self.config().map_or_else(String::new, |config| config.address().to_owned())
    }

    /// Sends `request` once, and gives any answer but success as a failure.
    pub async fn send(&self, request: &Request) -> Result<Response, Failure> {
        let log = |warning: String| {
            if self.warned.is_new(&warning) {
                tracing::warn!(member = self.member(), warning, "the API server warns");
            }
        };
        self.send_while(request, || true, log).await
    }

    /// Sends `request` and reads the code and up to `max_bytes` of the answer. All of it happens
    /// where the connections are driven, so a caller on another runtime is woken only once.
    pub async fn relay(
        self: &Arc<Self>,
        request: Request,
        max_bytes: usize,
        wanted: impl Fn() -> bool + Send + Sync + 'static,
        warn: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<(u16, Vec<u8>), Failure> {
        let cluster = self.clone();
        let exchange = self.io.0.spawn(async move {
            let response = cluster.send_while(&request, wanted, warn).await?;
            Ok((response.code, response.bytes_within(max_bytes).await?))
        });
        AbortOnDropHandle::new(exchange).await.map_err(Failure::unreachable)?
    }

    /// `wanted` is asked before sending, and again after each wait for credentials.
    async fn send_while(
        &self,
        request: &Request,
        wanted: impl Fn() -> bool,
        warn: impl Fn(String),
    ) -> Result<Response, Failure> {
        let link = self.link.as_ref().map_err(invalid)?;
        self.keep_fresh(link).await;
        let (wanted, warn) = (&wanted, &warn);
        let send = |config: Option<Arc<Config>>| async move {
            let credential = self.credential(&config, request.timeout).await?;
            let mut http = request.to_http().map_err(Failure::unreachable)?;
            if let Some(config) = config {
                config.prepare(&mut http, &credential).map_err(Failure::unreachable)?;
            }
            let client = wanted().then(|| link.lock().client(&credential, &self.io));
            let sending = client.ok_or_else(Failure::withdrawn)?;
            Ok((self.exchange(sending.send(http), request, warn).await, credential))
        };
        let config = self.config();
        let (result, credential) =
            send(config.clone()).await.unwrap_or_else(|it| (Err(it), Arc::default()));
        // After silence the pooled connections are suspect, and after 401 the credentials.
        let Err(Failure { code: code @ (None | Some(401)), .. }) = result else { return result };
        link.lock().was_refused |= code.is_some();
        self.recover(link, request.timeout).await;
        let (Some(401), Some(config)) = (code, config) else { return result };
        let replaced = tokio::time::timeout(request.timeout, config.replace(&credential)).await;
        // Nothing was done, so even a write can be sent again.
        match (send(self.config()).await?.0, replaced) {
            (Err(Failure { code: Some(401), .. }), Ok(Err(error))) => Err(invalid(&error)),
            (result, _) => result,
        }
    }

    async fn credential(
        &self,
        config: &Option<Arc<Config>>,
        timeout: Duration,
    ) -> Result<Arc<Credential>, Failure> {
        let Some(config) = config else { return Ok(Arc::default()) };
        let late = |_| Err(self.source.unusable(NO_CREDENTIAL_YET));
        let waited = tokio::time::timeout(timeout, config.credential()).await;
        waited.unwrap_or_else(late).map_err(|error| {
            self.down.store(true, Ordering::Relaxed);
            invalid(&error)
        })
    }

    /// Sends `request` and decodes the whole answer.
    pub async fn fetch<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Failure> {
        let body = self.send(request).await?.bytes().await?;
        serde_json::from_slice(&body).map_err(|error| Failure::garbled("answer", error))
    }

    async fn exchange(
        &self,
        sending: impl Future<Output = kube::Result<http::Response<kube::client::Body>>>,
        request: &Request,
        warn: &impl Fn(String),
    ) -> Result<Response, Failure> {
        let timeout = request.timeout;
        let response = match tokio::time::timeout(timeout, sending).await {
            Ok(Ok(response)) => Ok(response),
            Ok(Err(error)) => Err(cause(&error)),
            Err(_) => Err(format!("no answer within {} s", timeout.as_secs())),
        };
        let code = response.as_ref().ok().map(|response| response.status().as_u16());
        *self.counts.lock().entry((request.method.to_string(), code)).or_default() += 1;
        match code {
            None | Some(401) => self.down.store(true, Ordering::Relaxed),
            Some(200..300) if self.down.swap(false, Ordering::Relaxed) => {
                self.recovered.notify_waiters();
            }
            Some(_) => {}
        }
        let unreachable = |cause| Failure::unreachable(format!("{}: {cause}", self.address()));
        let (head, body) = response.map_err(unreachable)?.into_parts();
        if request.is_shared && !self.is_in_memory() {
            self.watches_take_sockets
                .store(head.version != http::Version::HTTP_2, Ordering::Relaxed);
        }
        warnings::in_headers(&head.headers).into_iter().for_each(warn);
        let response = Response { code: head.status.as_u16(), body, timeout };
        if head.status.is_success() {
            return Ok(response);
        }
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|v| v.to_str().ok()?.parse().ok());
        let status = response.bytes_within(MAX_STATUS).await.unwrap_or_default();
        Err(Failure::from_status(code, &status, retry_after))
    }

    /// Resolves when a request next succeeds after the server was unreachable or refused us.
    pub async fn recovered(&self) {
        self.recovered.notified().await;
    }

    pub fn request_counts(&self) -> Vec<RequestCount> {
        let host = self.address();
        let count = |((method, code), count): (&(String, Option<u16>), &u64)| RequestCount {
            member: self.member.clone(),
            host: host.clone(),
            method: method.clone(),
            code: *code,
            count: *count,
        };
        self.counts.lock().iter().map(count).collect()
    }
}

async fn link(source: &mut Source) -> Result<Link, Error> {
    let io = Io(Handle::current());
    let config = source.load(&io.0).await?;
    let credential = config.credential().await?;
    Ok(Link::new(config, &credential, &io))
}

fn invalid(error: &Error) -> Failure {
    Failure::unanswered(Reason::InvalidKubeconfig, error)
}
