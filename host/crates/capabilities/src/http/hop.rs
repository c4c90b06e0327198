//! One outbound request, and what a redirect makes of it.

use std::time::Duration;

use berth_model::call::{CallError, Message};
use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HOST, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use serde::Deserialize;
use url::{Position, Url};

use super::MAX_BODY;
use crate::body::decode;
use crate::headers::{self, Pairs};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// All that follows a redirect to another origin. Any other header may be a credential.
const HARMLESS: [&str; 7] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "content-encoding",
    "content-type",
    "range",
    "user-agent",
];

/// It has no `Debug`: its URL and headers may hold secrets.
pub struct Hop {
    pub method: Method,
    /// Its scheme is http or https.
    pub url: Url,
    headers: HeaderMap,
    body: Bytes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Head {
    method: Option<String>,
    url: String,
    #[serde(default)]
    headers: Pairs,
    timeout_ms: Option<u64>,
}

impl Hop {
    /// The plugin's request, and the time that it and its redirects may take.
    pub fn first(Message { head, body }: Message) -> Result<(Self, Duration), CallError> {
        let head: Head = decode("request", &head)?;
        let url = Url::parse(&head.url);
        let url = url.map_err(|error| CallError::bad_request(format!("the url: {error}")))?;
        if !is_web(&url) {
            return Err(CallError::bad_request("the url must start with http:// or https://"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            let remedy = "the url has a user or a password; send an authorization header instead";
            return Err(CallError::bad_request(remedy));
        }
        let method = head.method.unwrap_or_else(|| "GET".into()).to_ascii_uppercase().parse().ok();
        let method = method.filter(|method| *method != Method::CONNECT).ok_or_else(|| {
            CallError::bad_request("the method must be a word such as POST, and not CONNECT")
        })?;
        if body.len() > MAX_BODY {
            return Err(CallError::too_large(format!("the body is over {} MiB", MAX_BODY >> 20)));
        }
        let headers = headers::from_plugin(&head.headers).map_err(CallError::bad_request)?;
        let timeout = head.timeout_ms.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
        Ok((Self { method, url, headers, body: body.into() }, timeout))
    }

    /// All of the URL that may be shown. Webhooks keep their secret in the path, so not even that.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub fn request(&self) -> Result<Request<Bytes>, CallError> {
        let mut request = Request::builder()
            .method(&self.method)
            .uri(&self.url[Position::BeforePath..Position::AfterQuery])
            .header(HOST, &self.url[Position::BeforeHost..Position::AfterPort])
            .body(self.body.clone())
            .map_err(|error| CallError::bad_request(format!("the url: {error}")))?;
        let headers = request.headers_mut();
        headers.extend(self.headers.clone());
        let agent = concat!("berth/", env!("CARGO_PKG_VERSION"));
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(agent));
        // Some servers refuse these methods without a length, which an empty body would not get.
        if matches!(self.method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(http::header::CONTENT_LENGTH, self.body.len().into());
        }
        Ok(request)
    }

    /// The request that `response` redirects to, if it does.
    pub fn next<B>(mut self, response: &Response<B>) -> Result<Option<Self>, CallError> {
        let status = response.status().as_u16();
        let (301..=303 | 307 | 308, Some(location)) = (status, response.headers().get(LOCATION))
        else {
            return Ok(None);
        };
        let url = self.url.join(&String::from_utf8_lossy(location.as_ref())).ok().filter(is_web);
        let url = url.ok_or_else(|| {
            CallError::unreachable(format!("{} redirects to an invalid URL", self.origin()))
        })?;
        if (self.url.scheme(), url.scheme()) == ("https", "http") {
            let refusal = format!("{} redirects from https to http", self.origin());
            return Err(CallError::not_granted(refusal));
        }
        if url.origin() != self.url.origin() {
            let kept = self.headers.iter().filter(|(name, _)| HARMLESS.contains(&name.as_str()));
            self.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        if (status == 303 && self.method != Method::HEAD)
            || (status < 303 && self.method == Method::POST)
        {
            (self.method, self.body) = (Method::GET, Bytes::new());
            self.headers.remove(CONTENT_TYPE);
            self.headers.remove(CONTENT_ENCODING);
        }
        Ok(Some(Self { url, ..self }))
    }
}

fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn first(head: Value) -> Result<Hop, CallError> {
        Hop::first(Message { head: head.to_string(), body: b"x".into() }).map(|(hop, _)| hop)
    }

    fn redirected(method: &str, status: u16, location: &str) -> Result<Option<Hop>, CallError> {
        let headers = [["x-api-key", "k"], ["accept", "a"]];
        let hop =
            first(json!({"method": method, "url": "https://a.example/x", "headers": headers}));
        let response = Response::builder().status(status).header(LOCATION, location).body(());
        hop?.next(&response.unwrap())
    }

    #[test]
    fn a_refusal_does_not_quote_the_url() {
        for url in ["file:///secret", "https://u:secret@a.example", "secret", "http://[secret]"] {
            let error = first(json!({"url": url})).err().unwrap();
            assert!(error.code == 400 && !error.message.contains("secret"), "{error}");
        }
    }

    #[test]
    fn a_redirect_changes_the_method_as_browsers_do() {
        for (method, status, next, body) in [
            ("POST", 302, "GET", ""),
            ("PUT", 301, "PUT", "x"),
            ("PUT", 303, "GET", ""),
            ("POST", 307, "POST", "x"),
        ] {
            let hop = redirected(method, status, "y").unwrap().unwrap();
            assert_eq!((hop.method.as_str(), &*hop.body), (next, body.as_bytes()));
        }
        assert!(redirected("GET", 304, "y").unwrap().is_none());
    }

    #[test]
    fn credentials_stay_with_their_origin() {
        let headers = |location| redirected("GET", 302, location).unwrap().unwrap().headers.len();
        assert_eq!(["/y", "//b.example", "//a.example:8443"].map(headers), [2, 1, 1]);
        for location in ["http://a.example", "file:///x"] {
            assert!(redirected("GET", 302, location).is_err(), "{location}");
        }
    }
}
