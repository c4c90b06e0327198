//! The HTTP client for addresses that the operator gave. It uses no proxy, and follows no redirect.

use std::time::Duration;

use berth_system::tls::Trust;
use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, Limited};
use reqwest::{Client, redirect};

pub type Error = Box<dyn std::error::Error + Send + Sync>;

pub fn client(trust: &Trust, timeout: Duration) -> Result<Client, Error> {
    let builder = Client::builder().tls_backend_preconfigured(trust.config()?).timeout(timeout);
    Ok(builder.no_proxy().redirect(redirect::Policy::none()).build()?)
}

/// Waits for the whole of an answer of at most `max_bytes`.
pub async fn whole(
    answer: impl Future<Output = reqwest::Result<reqwest::Response>>,
    max_bytes: usize,
) -> Result<Response<Bytes>, Error> {
    // A URL may hold a token, and errors are logged.
    let (head, body) = Response::from(answer.await.map_err(|it| it.without_url())?).into_parts();
    Ok(Response::from_parts(head, Limited::new(body, max_bytes).collect().await?.to_bytes()))
}
