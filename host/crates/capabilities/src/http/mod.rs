//! The `http` import: requests to granted hosts.

mod connect;
mod hop;
mod reach;

use std::sync::Arc;

use berth_model::call::{CallError, Message, Refusal, Reply};
use berth_model::settings::Level;
use berth_model::text;
use berth_system::files::Use;
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use serde_json::json;
use url::Url;

use self::connect::Connection;
use self::hop::Hop;
use self::reach::Destination;
use crate::headers;
use crate::scope::Scope;
use crate::steps::Note;

/// For a request to a handler, and for an outbound request and its response.
pub const MAX_BODY: usize = 4 << 20;
const MAX_REDIRECTS: usize = 10;

/// Answers a test case's granted requests, in place of the network.
pub trait Stubs: Send + Sync {
    /// Whether every request counts as granted.
    fn grants_all(&self) -> bool;

    fn answer(&self, url: &Url, request: Request<Bytes>) -> Result<Response<Bytes>, CallError>;
}

pub struct Http {
    pub(crate) scope: Arc<Scope>,
}

impl Http {
    pub async fn send(&self, request: Message, note: &mut Note) -> Result<Reply, Refusal> {
        let (hop, timeout) = Hop::first(request)?;
        if self.scope.is_admission() && !matches!(hop.method, Method::GET | Method::HEAD) {
            return Err(
                CallError::bad_request("a webhook may send only GET and HEAD requests").into()
            );
        }
        let origin = hop.origin();
        note.subject = format!("{} {origin}", hop.method);
        let response = tokio::time::timeout(timeout, self.follow(hop, note)).await;
        let response = response.map_err(|_| {
            let timeout = humantime::format_duration(timeout);
            CallError::unreachable(format!("{origin}: no answer within {timeout}"))
        })??;
        let (head, body) = response.into_parts();
        note.subject += &format!(": {}", head.status.as_u16());
        let headers = headers::for_plugin(&head.headers);
        let head = json!({"status": head.status.as_u16(), "headers": headers}).to_string();
        Ok(Reply::Http(Message { head, body: body.into() }))
    }

    async fn follow(&self, mut hop: Hop, note: &mut Note) -> Result<Response<Bytes>, Refusal> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.take(&hop, note).await?;
            match hop.next(&response)? {
                Some(next) => hop = next,
                None => return Ok(response),
            }
        }
        Err(CallError::unreachable(format!("over {MAX_REDIRECTS} redirects")).into())
    }

    async fn take(&self, hop: &Hop, note: &mut Note) -> Result<Response<Bytes>, Refusal> {
        let (settings, origin) = (&self.scope.set.settings, hop.origin());
        let stubs = self.scope.plugin.stubs.get();
        if let Some(stubs) = stubs.filter(|stubs| stubs.grants_all()) {
            return Ok(stubs.answer(&hop.url, hop.request()?)?);
        }
        let destination =
            Destination::granted(&settings.allow.http, &hop.url).ok_or_else(|| {
                CallError::not_granted(format!(
                    "{origin} is not granted; add its host to allow.http"
                ))
            })?;
        let request = hop.request()?;
        if settings.dry_run && !matches!(hop.method, Method::GET | Method::HEAD) {
            note.outcome = Some("dry run");
            let fields = json!({"method": hop.method.as_str(), "origin": origin}).to_string();
            self.scope.log(Level::Info, "dry run: HTTP request not sent", &fields);
            return Ok(not_sent());
        }
        if let Some(stubs) = stubs {
            return Ok(stubs.answer(&hop.url, request)?);
        }
        let explain = |error: connect::Error| {
            let message = format!("{origin}: {}", text::chain(&error));
            match error {
                connect::Error::Local(_) => CallError::not_granted(message),
                connect::Error::TooLarge => CallError::too_large(message),
                _ => CallError::unreachable(message),
            }
        };
        let file = self.scope.set.environment.informers.files().take(Use::Socket);
        let _file = file.map_err(|error| CallError::unreachable(format!("{origin}: {error}")))?;
        let secure = hop.url.scheme() == "https";
        let connection = Connection::open(&destination, secure).await.map_err(explain)?;
        self.scope.check()?;
        Ok(connection.exchange(request).await.map_err(explain)?)
    }
}

/// A success, so that a dry run goes on to show the call's further writes.
fn not_sent() -> Response<Bytes> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    response.headers_mut().insert("berth-dry-run", HeaderValue::from_static("true"));
    response
}
