//! One request to an API server, and its response.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use http_body_util::BodyExt;
use kube::client::Body;

use super::Failure;
use super::failure::cause;

const JSON: &str = "application/json";

/// The largest response that is read whole, in bytes.
const MAX_BODY: usize = 1 << 30;

#[derive(Clone, Debug)]
pub struct Request {
    pub(super) method: Method,
    uri: String,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
    user: Option<String>,
    pub(super) timeout: Duration,
    pub(super) is_shared: bool,
}

/// Marks a request that is to go over a shared connection.
#[derive(Clone)]
pub(super) struct Shared;

/// As the API server tells them apart for its limits.
#[derive(Clone, Copy)]
pub enum RequestKind {
    ReadOnly,
    Mutating,
}

impl Request {
    /// `path` must be made of checked parts. An object's name is added with [`Self::segment`].
    pub fn new(method: Method, path: String) -> Self {
        let timeout = Duration::from_secs(60);
        Self { method, uri: path, accept: JSON, body: None, user: None, timeout, is_shared: false }
    }

    pub fn get(path: String) -> Self {
        Self::new(Method::GET, path)
    }

    /// Adds one segment to the path, escaped, unless it is empty. Call it before [`Self::query`].
    pub fn segment(mut self, segment: &str) -> Self {
        if !segment.is_empty() {
            self.uri.push('/');
            let escaped = form_urlencoded::byte_serialize(segment.as_bytes());
            self.uri.extend(escaped.map(|part| if part == "+" { "%20" } else { part }));
        }
        self
    }

    /// Adds a parameter, unless its value is empty.
    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        if !value.is_empty() {
            self.uri.push(if self.uri.contains('?') { '&' } else { '?' });
            self.uri.extend([name, "="]);
            self.uri.extend(form_urlencoded::byte_serialize(value.as_bytes()));
        }
        self
    }

    /// Asks a list for metadata alone.
    pub fn metadata_list(mut self) -> Self {
        self.accept =
            "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
        self
    }

    /// Asks a watch for metadata alone.
    pub fn metadata_watch(mut self) -> Self {
        self.accept =
            "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
        self
    }

    pub fn body(mut self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        self.body = Some((content_type, body.into()));
        self
    }

    pub fn json(self, body: &serde_json::Value) -> Self {
        self.body(JSON, body.to_string())
    }

    /// Impersonates `user`, if there is one.
    pub fn user(mut self, user: Option<String>) -> Self {
        self.user = user;
        self
    }

    /// How long to wait for the response to begin, and then for each part of it. Default 60 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// For requests of which every informer may have one open.
    pub(crate) fn shared(mut self) -> Self {
        self.is_shared = true;
        self
    }

    pub fn kind(&self) -> RequestKind {
        if self.method == Method::GET { RequestKind::ReadOnly } else { RequestKind::Mutating }
    }

    pub fn to_http(&self) -> Result<http::Request<Body>, http::Error> {
        let mut request = http::Request::builder()
            .method(&self.method)
            .uri(&self.uri)
            .header(ACCEPT, self.accept);
        if let Some(user) = &self.user {
            request = request.header("Impersonate-User", user);
        }
        if self.is_shared {
            request = request.extension(Shared);
        }
        match &self.body {
            Some((form, body)) => request.header(CONTENT_TYPE, *form).body(body.clone().into()),
            None => request.body(Body::empty()),
        }
    }
}

/// A response whose body is still to come.
pub struct Response {
    pub code: u16,
    pub(super) body: Body,
    pub(super) timeout: Duration,
}

impl Response {
    /// The next part of the body, or `None` at its proper end.
    pub async fn chunk(&mut self, timeout: Duration) -> Result<Option<Bytes>, Failure> {
        match tokio::time::timeout(timeout, self.body.frame()).await {
            Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
            Ok(None) => Ok(None),
            Ok(Some(Err(error))) => Err(Failure::unreachable(cause(&error))),
            Err(_) => Err(Failure::unreachable("the server stopped answering")),
        }
    }

    pub async fn bytes(self) -> Result<Vec<u8>, Failure> {
        self.bytes_within(MAX_BODY).await
    }

    pub async fn bytes_within(mut self, max_bytes: usize) -> Result<Vec<u8>, Failure> {
        let mut buffer = Vec::new();
        while let Some(chunk) = self.chunk(self.timeout).await? {
            if buffer.len() + chunk.len() > max_bytes {
                return Err(Failure::too_large(max_bytes));
            }
            buffer.extend_from_slice(&chunk);
        }
        Ok(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_stay_text() {
        let request =
            Request::get("/api".into()).segment("a b?c#+").query("x", "1&y=2").query("z", "");
        assert_eq!(request.uri, "/api/a%20b%3Fc%23%2B?x=1%26y%3D2");
    }
}
