//! A small HTTP and HTTPS client for addresses that the operator gave. It follows no redirect.

use std::{path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {} as PEM", .0.display())]
    ReadPem(PathBuf, #[source] pem::Error),
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    Send(#[from] legacy::Error),
    #[error("cannot read the answer")]
    Receive(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("no answer within {}", humantime::format_duration(*.0))]
    Timeout(Duration),
}

/// PEM files for TLS.
#[derive(Debug, Default)]
pub struct Trust {
    /// Takes the place of the system's authorities.
    pub authorities: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone, Debug)]
pub struct Client {
    inner: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    timeout: Duration,
    max_answer_bytes: usize,
}

impl Client {
    pub fn new(trust: &Trust, timeout: Duration, max_answer_bytes: usize) -> Result<Self, Error> {
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(trust.config()?)
            .https_or_http()
            .enable_http1()
            .build();
        let inner = legacy::Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self { inner, timeout, max_answer_bytes })
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let exchange = async {
            let (head, body) = self.inner.request(request.map(Full::new)).await?.into_parts();
            let body = Limited::new(body, self.max_answer_bytes).collect().await;
            Ok(Response::from_parts(head, body.map_err(Error::Receive)?.to_bytes()))
        };
        tokio::time::timeout(self.timeout, exchange)
            .await
            .map_err(|_| Error::Timeout(self.timeout))?
    }
}

impl Trust {
    pub fn config(&self) -> Result<ClientConfig, Error> {
        let mut roots = RootCertStore::empty();
        // An image may have no authorities at all, which matters only once HTTPS is used.
        roots.add_parsable_certificates(match &self.authorities {
            Some(file) => certificates(file)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let Some((chain, key)) = &self.identity else { return Ok(config.with_no_client_auth()) };
        // The parser's errors may quote the file, so they are not passed on for a key.
        let key = PrivateKeyDer::from_pem_file(key).map_err(|error| match error {
            pem::Error::Io(_) => Error::ReadPem(key.clone(), error),
            _ => Error::ReadPem(key.clone(), pem::Error::NoItemsFound),
        })?;
        Ok(config.with_client_auth_cert(certificates(chain)?, key)?)
    }
}

#[expect(deprecated, reason = "it lacks post-quantum key exchange, but kube brings ring in anyway")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(file: &PathBuf) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| Error::ReadPem(file.clone(), error))
}
