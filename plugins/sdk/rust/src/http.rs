//! Serving HTTP with [`Plugin::handler`](crate::Plugin::handler), and calling outside services.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::action::milliseconds;
use crate::decode::{self, encode};
use crate::{Result, ResultExt, host};

pub(crate) struct Message {
    pub head: String,
    pub body: Vec<u8>,
}

/// A request to the plugin's handler.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// The method, such as `GET`.
    pub method: String,
    /// What follows `/PLUGIN` in the path, still percent-encoded.
    pub path: String,
    /// `/PLUGIN`, for links and redirects.
    pub prefix: String,
    /// What follows `?`, still percent-encoded.
    pub query: Option<String>,
    /// The headers, with names in lower case. The caller's token is not among them.
    pub headers: Vec<(String, String)>,
    /// Who called. There is nobody if the settings make the handler public.
    pub user: Option<User>,
    /// Whether the caches are stale, which only `handler.serveStale` lets through.
    pub stale: bool,
    /// The body.
    #[serde(skip)]
    pub body: Vec<u8>,
}

/// A caller, as the API server knows them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct User {
    /// The user's name.
    pub name: String,
    /// The user's UID, if there is one.
    pub uid: Option<String>,
    /// The user's groups.
    pub groups: Vec<String>,
    /// What else the authenticator has said. Only a webhook gets it.
    pub extra: BTreeMap<String, Vec<String>>,
}

impl Request {
    pub(crate) fn from_message(Message { head, body }: Message) -> Result<Self> {
        Ok(Self { body, ..decode::value("the request", &head)? })
    }

    /// The parts of the path that are not empty, for matching on. They are still percent-encoded.
    pub fn segments(&self) -> Vec<&str> {
        self.path.split('/').filter(|segment| !segment.is_empty()).collect()
    }

    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    /// Decodes the body as JSON. The error names the field, and quotes no value.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        decode_body(&self.body)
    }
}

/// A response: from the plugin's handler, or to a [`Call`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The headers, with names in lower case.
    #[serde(default)]
    pub headers: Vec<(String, String)>,
    /// The body.
    #[serde(skip)]
    pub body: Vec<u8>,
}

impl Response {
    /// A response with no body.
    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    /// A response with plain text.
    pub fn text(status: u16, text: impl Into<String>) -> Self {
        Self::new(status)
            .with_header("content-type", "text/plain; charset=utf-8")
            .with_body(text.into())
    }

    /// A response with JSON.
    pub fn json(status: u16, value: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(value).context("cannot encode the body")?;
        Ok(Self::new(status).with_header("content-type", "application/json").with_body(body))
    }

    /// Adds a header.
    pub fn with_header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// Sets the body.
    pub fn with_body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Whether the status is from 200 to 299.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    /// Decodes the body as JSON. The error names the field, and quotes no value.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        decode_body(&self.body)
    }

    pub(crate) fn into_message(self) -> Message {
        Message { head: encode(&self), body: self.body }
    }
}

/// A request to a host that the settings grant in `allow.http`.
///
/// ```no_run
/// # use berth_sdk::{prelude::*, http::Call};
/// # fn run() -> Result<()> {
/// let response = Call::post("https://dns.example.com/records").json(&json!({"name": "a"}))?.send()?;
/// # Ok(()) }
/// ```
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use = "a call does nothing until it is sent"]
pub struct Call {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_ms: Option<u64>,
    #[serde(skip)]
    body: Vec<u8>,
}

impl Call {
    /// A request with any method.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        let (method, url) = (method.into(), url.into());
        Self { method, url, headers: Vec::new(), timeout_ms: None, body: Vec::new() }
    }

    /// A GET request.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    /// A POST request.
    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Sets a JSON body, and its content type.
    pub fn json(self, value: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(value).context("cannot encode the body")?;
        Ok(self.header("content-type", "application/json").body(body))
    }

    /// Gives up after this time. The plugin's own `limits.timeout` holds in any case.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout_ms = Some(milliseconds(timeout));
        self
    }

    /// Sends the request. Any status is a response; an error means that there was none.
    pub fn send(self) -> Result<Response> {
        let Message { head, body } = host::send(Message { head: encode(&self), body: self.body })?;
        Ok(Response { body, ..decode::value("the response", &head)? })
    }
}

fn header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    let (_, value) = headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
    Some(value)
}

fn decode_body<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let text = str::from_utf8(body).context("cannot decode the body")?;
    decode::value("the body", text.trim_start_matches('\u{feff}'))
}
