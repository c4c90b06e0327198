//! The HTTP client for addresses that the operator gave. It uses no proxy, and follows no redirect.

use std::time::Duration;

use berth_system::tls::Trust;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use reqwest::redirect;

pub type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Client {
    inner: reqwest::Client,
    timeout: Duration,
    max_answer_bytes: usize,
}

impl Client {
    pub fn new(trust: &Trust, timeout: Duration, max_answer_bytes: usize) -> Result<Self, Error> {
        let builder = reqwest::Client::builder().tls_backend_preconfigured(trust.config()?);
        let inner = builder.no_proxy().redirect(redirect::Policy::none()).build()?;
        Ok(Self { inner, timeout, max_answer_bytes })
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let exchange = async {
            let answer = self.inner.execute(request.try_into()?).await;
            // A URL may hold a token, and errors are logged.
            let (head, body) = Response::from(answer.map_err(|it| it.without_url())?).into_parts();
            let body = Limited::new(body, self.max_answer_bytes).collect().await?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        let late = |_| format!("no answer within {}", humantime::format_duration(self.timeout));
        tokio::time::timeout(self.timeout, exchange).await.map_err(late)?
    }
}
