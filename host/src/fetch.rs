//! A small HTTP and HTTPS client for addresses that the operator gave. It follows no redirect.

use std::time::Duration;

use berth_system::tls::{self, Trust};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{self};
use hyper_util::rt::TokioExecutor;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Tls(#[from] tls::Error),
    #[error(transparent)]
    Send(#[from] legacy::Error),
    #[error("cannot read the answer")]
    Receive(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("no answer within {}", humantime::format_duration(*.0))]
    Timeout(Duration),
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
