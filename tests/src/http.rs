//! Plain HTTP requests, for the host's own servers.

use std::error::Error;
use std::fmt;

use bytes::Bytes;
pub use http::{HeaderMap, Method, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;

use crate::wait::deadline;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// A whole response.
#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub(crate) async fn read<B>(response: http::Response<B>) -> Result<Self, BoxError>
    where
        B: hyper::body::Body<Error: Into<BoxError>>,
    {
        let (head, body) = response.into_parts();
        let body = body.collect().await.map_err(Into::into)?.to_bytes();
        let body = String::from_utf8_lossy(&body).into_owned();
        Ok(Self { status: head.status.as_u16(), headers: head.headers, body })
    }

    /// The body, which must be JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|e| panic!("not JSON ({e}): {self:?}"))
    }

    /// The JSON body of a 2xx reply, or else the reply.
    pub fn ok(self) -> Result<Value, Box<Self>> {
        if (200..300).contains(&self.status) { Ok(self.json()) } else { Err(Box::new(self)) }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.status, self.body)
    }
}

/// Gets a URL, whatever its status.
pub async fn get(url: &str) -> Reply {
    send(Request::get(url).body("").expect("the URL is valid")).await
}

/// Sends a request on a new connection.
pub async fn send(request: Request<impl Into<Bytes>>) -> Reply {
    let what = format!("{} {}", request.method(), request.uri());
    try_send(request).await.unwrap_or_else(|e| panic!("{what}: {e:?}"))
}

/// [`send`], for a server that may be gone.
pub async fn try_send(request: Request<impl Into<Bytes>>) -> Result<Reply, BoxError> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let request = request.map(|body| Full::new(body.into()));
    tokio::time::timeout(deadline(), async { Reply::read(client.request(request).await?).await })
        .await?
}
