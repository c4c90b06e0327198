//! Why a request to an API server failed.

use std::time::Duration;

use serde::Deserialize;

use crate::model::call::CallError;
use crate::model::status::Reason;
use crate::model::text;

/// A server may not make us wait longer than this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// Absent if no answer came.
    pub code: Option<u16>,
    /// The server's word, or one of [`Reason`]'s.
    pub reason: String,
    pub message: String,
    pub retry_after: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    reason: String,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    name: String,
    retry_after_seconds: Option<u64>,
}

impl Failure {
    pub(super) fn unanswered(reason: Reason, message: impl ToString) -> Self {
        let (reason, message) = (format!("{reason:?}"), message.to_string());
        Self { code: None, reason, message, retry_after: None }
    }

    pub fn unreachable(message: impl ToString) -> Self {
        Self::unanswered(Reason::Unreachable, message)
    }

    pub fn not_served(message: impl ToString) -> Self {
        Self { code: Some(404), ..Self::unanswered(Reason::KindNotServed, message) }
    }

    pub fn not_watchable(message: impl ToString) -> Self {
        Self { code: Some(405), ..Self::unanswered(Reason::WatchNotSupported, message) }
    }

    /// The cache and the server disagree, and only a new list can mend that.
    pub fn expired(message: impl ToString) -> Self {
        Self { code: Some(410), reason: "Expired".into(), ..Self::unreachable(message) }
    }

    /// The request was not sent, as its sender no longer wanted it.
    pub(super) fn withdrawn() -> Self {
        let (reason, message) = ("Withdrawn".into(), "the request was not sent".into());
        Self { code: Some(409), reason, message, retry_after: None }
    }

    pub(super) fn too_large(max_bytes: usize) -> Self {
        let message = format!("the answer is over {} MiB; ask for fewer items", max_bytes >> 20);
        Self { code: Some(413), reason: "TooLarge".into(), message, retry_after: None }
    }

    /// An answer that makes no sense. It is never quoted: it may hold Secrets.
    pub fn garbled(what: &str, error: &serde_json::Error) -> Self {
        let message = format!("the server sent a malformed {what} (at byte {})", error.column());
        Self { code: Some(502), reason: "Malformed".into(), message, retry_after: None }
    }

    /// Reads a Status. `code` is the response's; in a watch stream there is none.
    pub fn from_status(code: Option<u16>, body: &[u8], retry_after: Option<u64>) -> Self {
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let code = code.unwrap_or(status.code);
        let standard = http::StatusCode::from_u16(code).ok().and_then(|c| c.canonical_reason());
        let standard = standard.unwrap_or("Unknown");
        let reason = match status.reason.as_str() {
            // The server names the object when it is the object that is missing.
            _ if code == 404 && status.details.name.is_empty() => "KindNotServed".into(),
            "" => standard.replace(' ', ""),
            reason => text::clip(reason, 64).into_owned(),
        };
        let message = match status.message.as_str() {
            "" => format!("the server answered {code} {standard}"),
            message => text::clip(&without_object(message), text::MAX_MESSAGE).into_owned(),
        };
        let retry_after = retry_after.or(status.details.retry_after_seconds);
        let retry_after = retry_after.map(|s| Duration::from_secs(s).min(LONGEST_RETRY_AFTER));
        Self { code: Some(code), reason, message, retry_after }
    }

    /// The object, though not its kind, does not exist.
    pub fn is_absent(&self) -> bool {
        self.code == Some(404) && self.reason != "KindNotServed"
    }

    /// No answer came, or only one that a load balancer gives for a server that is gone.
    pub fn is_outage(&self) -> bool {
        matches!(self.code, None | Some(502..=504))
    }

    /// The server no longer has, or does not yet have, the resourceVersion that was asked for.
    pub fn is_expired(&self) -> bool {
        self.code == Some(410) || self.message.contains("Too large resource version")
    }

    /// The server has objects that it cannot give in this version. Its watch cache says so as "too
    /// many requests", and its storage as an internal error.
    pub fn is_unconvertible(&self) -> bool {
        self.message.contains("conversion webhook")
    }

    /// For a write to a Secret: the server quotes the values that it rejects.
    pub fn without_values(mut self) -> Self {
        match (self.code, self.message.find("Invalid value")) {
            (_, Some(at)) => self.message.replace_range(at.., "Invalid value (not shown)"),
            (Some(400 | 500), None) => {
                self.message = "the server could not decode the Secret".into()
            }
            _ => {}
        }
        self
    }

    /// What it means for an informer.
    pub fn class(&self) -> Reason {
        match self.code {
            None if self.reason == "InvalidKubeconfig" => Reason::InvalidKubeconfig,
            None => Reason::Unreachable,
            Some(401) => Reason::Unauthorized,
            Some(403) => Reason::Forbidden,
            Some(404) => Reason::KindNotServed,
            Some(405) => Reason::WatchNotSupported,
            Some(_) if self.is_unconvertible() => Reason::ListFailed,
            Some(429 | 502..=504) => Reason::ApiUnavailable,
            Some(_) => Reason::ListFailed,
        }
    }
}

/// The server quotes the whole patched object when it cannot decode it.
fn without_object(message: &str) -> String {
    match message.split_once("patch: Invalid value: ") {
        Some((before, rest)) => {
            let cause = rest.rsplit_once("}\": ").map_or("not a valid object", |(_, cause)| cause);
            format!("{before}patch: {cause}")
        }
        None => message.to_owned(),
    }
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self { code: failure.code.unwrap_or(502), reason: failure.reason, message: failure.message }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_kind_is_not_a_missing_object() {
        let object = br#"{"reason":"NotFound","details":{"name":"a"}}"#;
        assert!(Failure::from_status(Some(404), object, None).is_absent());
        assert!(!Failure::from_status(Some(404), b"404 page not found", None).is_absent());
    }

    #[test]
    fn a_body_that_is_no_status_is_not_quoted() {
        let failure = Failure::from_status(Some(503), b"<html>token</html>", Some(9999));
        assert_eq!(failure.message, "the server answered 503 Service Unavailable");
        assert_eq!(failure.retry_after, Some(LONGEST_RETRY_AFTER));
    }
}
