//! A web server for plugins to call, and certificates for it and for the host.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::http::BoxError;
use crate::{Reply, eventually_eq};

/// A self-signed certificate for 127.0.0.1, and its key, as PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

/// Records each request, and answers by its path:
///
/// - `/redirect/CODE?URL` redirects, and `/loop` does so for ever;
/// - `/hold` answers after [`Origin::release`];
/// - `/bytes/COUNT` has a body of that size;
/// - any other gives the request's body back.
pub struct Origin {
    pub address: SocketAddr,
    scheme: &'static str,
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    requests: Mutex<Vec<Request<Bytes>>>,
    released: CancellationToken,
}

impl Identity {
    pub fn generate() -> Self {
        let made =
            rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("valid name");
        Self { certificate: made.cert.pem(), key: made.signing_key.serialize_pem() }
    }

    /// Gets an `https` URL, trusting this certificate alone.
    pub async fn get(&self, url: &str) -> Result<Reply, BoxError> {
        Self::send(&self.certificate, Request::get(url).body(Bytes::new())?).await
    }

    /// Sends a request on a new connection, trusting the first certificate in `pem` alone.
    pub async fn send(pem: &str, request: Request<Bytes>) -> Result<Reply, BoxError> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(pem.as_bytes())?)?;
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let connector = hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(config);
        let connector = connector.https_only().enable_http1().build();
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Reply::read(client.request(request.map(Full::new)).await?).await
    }

    pub(crate) fn acceptor(&self) -> Result<TlsAcceptor, BoxError> {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes())?];
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(self.key.as_bytes())?)?;
        Ok(Arc::new(config).into())
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

impl Origin {
    /// Plain HTTP, on loopback.
    pub async fn start() -> Self {
        Self::start_at(([127, 0, 0, 1], 0).into(), None).await
    }

    pub async fn start_at(address: SocketAddr, identity: Option<&Identity>) -> Self {
        let listener = TcpListener::bind(address).await.expect("the address is free");
        let address = listener.local_addr().expect("it is bound");
        let tls = identity.map(|identity| identity.acceptor().expect("the identity is valid"));
        let (scheme, state) =
            (if tls.is_some() { "https" } else { "http" }, Arc::<State>::default());
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::<Result<(), BoxError>>::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, state) = (tls.clone(), shared.clone());
                connections.spawn(async move {
                    let stream = match tls {
                        Some(tls) => Either::Left(tls.accept(stream).await?),
                        None => Either::Right(stream),
                    };
                    let service = service_fn(move |request| state.clone().answer(request));
                    Ok(http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service)
                        .await?)
                });
            }
        });
        Self { address, scheme, state, _task: AbortOnDropHandle::new(task) }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address)
    }

    pub fn requests(&self) -> Vec<Request<Bytes>> {
        self.state.requests.lock().clone()
    }

    pub async fn wait_for_requests(&self, count: usize) {
        eventually_eq("the origin's requests", count, async || self.requests().len()).await;
    }

    pub fn release(&self) {
        self.state.released.cancel();
    }
}

impl State {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, BoxError> {
        let (head, body) = request.into_parts();
        let (uri, mut body) = (head.uri.clone(), body.collect().await?.to_bytes());
        self.requests.lock().push(Request::from_parts(head, body.clone()));
        let mut response = Response::builder().header("set-cookie", "from=origin");
        match Vec::from_iter(uri.path().split('/'))[1..] {
            ["redirect", code] => {
                response = response.status(code).header("location", uri.query().unwrap_or("/"));
            }
            ["loop"] => response = response.status(302).header("location", "/loop"),
            ["hold"] => self.released.cancelled().await,
            ["bytes", count] => body = vec![b'x'; count.parse()?].into(),
            _ => {}
        }
        Ok(response.body(Full::new(body))?)
    }
}
