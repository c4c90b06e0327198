//! Why a request to an API server failed.

use std::time::Duration;

use berth_model::call::{CallError, StatusCause};
use berth_model::scan::Malformed;
use berth_model::status::Reason;
use berth_model::text;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A server may not make us wait longer than this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
const INVALID_VALUE: &str = "Invalid value";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// Absent if no answer came.
    pub code: Option<u16>,
    /// The server's word, or one of [`Reason`]'s.
    pub reason: String,
    /// For people, and so of a limited length.
    pub message: String,
    pub retry_after: Option<Duration>,
    /// For the plugin whose request it was, if a server answered.
    whole: Option<Box<Whole>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Whole {
    message: String,
    causes: Vec<StatusCause>,
    subject: Subject,
}

/// What a Status is about.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Subject {
    name: String,
    group: String,
    kind: String,
    uid: String,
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
    #[serde(flatten)]
    subject: Subject,
    causes: Option<Vec<StatusCause>>,
    retry_after_seconds: Option<u64>,
}

impl Failure {
    fn new(code: Option<u16>, reason: &str, message: impl ToString) -> Self {
        let (reason, message) = (reason.to_owned(), message.to_string());
        Self { code, reason, message, retry_after: None, whole: None }
    }

    pub(super) fn unanswered(reason: Reason, message: impl ToString) -> Self {
        Self::new(None, &format!("{reason:?}"), message)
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

    /// The host itself refuses, as a limit is reached.
    pub(crate) fn over_limit(reason: Reason, message: impl ToString) -> Self {
        Self { code: Some(507), ..Self::unanswered(reason, message) }
    }

    /// The cache and the server disagree, and only a new list can mend that.
    pub fn expired(message: impl ToString) -> Self {
        Self::new(Some(410), "Expired", message)
    }

    /// The request was not sent, as its sender no longer wanted it.
    pub(super) fn withdrawn() -> Self {
        Self::new(Some(409), "Withdrawn", "the request was not sent")
    }

    pub(crate) fn too_large(max_bytes: usize) -> Self {
        let message = format!("the answer is over {} MiB; ask for fewer items", max_bytes >> 20);
        Self::new(Some(413), "TooLarge", message)
    }

    /// An answer that makes no sense. It is never quoted: it may hold Secrets.
    pub fn garbled(what: &str, error: impl Into<Malformed>) -> Self {
        let message =
            format!("the server sent a malformed {what} (at byte {})", error.into().offset);
        Self::new(Some(502), "Malformed", message)
    }

    /// Reads a Status. `code` is the response's; in a watch stream there is none.
    pub fn from_status(code: Option<u16>, body: &[u8], retry_after: Option<u64>) -> Self {
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let code = code.unwrap_or(status.code);
        let standard = http::StatusCode::from_u16(code).ok().and_then(|c| c.canonical_reason());
        let standard = standard.unwrap_or("Unknown");
        let reason = match status.reason.as_str() {
            // The server names the object when it is the object that is missing.
            _ if code == 404 && status.details.subject.name.is_empty() => "KindNotServed".into(),
            "" => standard.replace(' ', ""),
            reason => text::clip(reason, 64).into_owned(),
        };
        let message = match status.message.as_str() {
            "" => format!("the server answered {code} {standard}"),
            message => without_object(message),
        };
        let mut causes = status.details.causes.unwrap_or_default();
        for cause in causes.iter_mut().filter(|cause| cause.field == "patch") {
            cause.message = after_object(&cause.message).to_owned();
        }
        let retry_after = retry_after.or(status.details.retry_after_seconds);
        let retry_after = retry_after.map(|s| Duration::from_secs(s).min(LONGEST_RETRY_AFTER));
        let whole = Whole { message, causes, subject: status.details.subject };
        Self { retry_after, ..Self::new(Some(code), &reason, "") }.saying(whole)
    }

    /// As a server would send it to a client.
    pub fn to_status(&self) -> Value {
        let CallError { code, reason, message, causes } = self.clone().into();
        let reason = match reason.as_str() {
            "KindNotServed" => "NotFound",
            "TooLarge" => "RequestEntityTooLarge",
            "InternalServerError" | "UnprocessableEntity" => "",
            reason => reason,
        };
        let mut details = json!(self.whole.as_ref().map(|whole| &whole.subject));
        details["causes"] = json!(Some(causes).filter(|causes| !causes.is_empty()));
        details["retryAfterSeconds"] = json!(self.retry_after.map(|wait| wait.as_secs()));
        json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure",
            "code": code, "reason": reason, "message": message, "details": details,
        })
    }

    fn saying(self, whole: Whole) -> Self {
        let message = text::abridge(&whole.message, text::MAX_MESSAGE).into_owned();
        Self { message, whole: Some(whole.into()), ..self }
    }

    /// The server refused to change a field that is fixed once an object exists. It has no reason
    /// of its own for that, so these are the words of its validators.
    pub fn is_immutable(&self) -> bool {
        let words = ["immutable", "may not change", "cannot change", "be changed", "are forbidden"];
        let message = self.whole.as_ref().map_or("", |whole| &whole.message);
        self.code == Some(422) && words.iter().any(|word| message.contains(word))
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
        let Some(mut whole) = self.whole.take() else { return self };
        whole.causes.iter_mut().for_each(|cause| cause.message = without_value(&cause.message));
        if !whole.message.contains(INVALID_VALUE) {
            if matches!(self.code, Some(400 | 500)) {
                whole.message = "the server could not decode the Secret".into();
                whole.causes.clear();
            }
        } else if let Some((subject, _)) = whole.message.split_once(" is invalid: ")
            && !subject.contains(INVALID_VALUE)
            && !whole.causes.is_empty()
        {
            let causes = whole.causes.iter().map(|it| format!("{}: {}", it.field, it.message));
            whole.message = format!("{subject} is invalid: {}", Vec::from_iter(causes).join(", "));
        } else {
            whole.message = without_value(&whole.message);
        }
        self.saying(*whole)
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
            Some(507) if self.reason == "CacheTooLarge" => Reason::CacheTooLarge,
            Some(507) if self.reason == "TooManyWatches" => Reason::TooManyWatches,
            Some(_) if self.is_unconvertible() => Reason::ListFailed,
            Some(429 | 502..=504) => Reason::ApiUnavailable,
            Some(_) => Reason::ListFailed,
        }
    }
}

/// Without the words of the layers that only pass it on.
pub(super) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let passes_on = matches!(error.downcast_ref(), Some(kube::Error::Service(_)))
        || error.is::<hyper_util::client::legacy::Error>();
    error.source().filter(|_| passes_on).map_or_else(|| text::chain(error), cause)
}

/// The server quotes the whole patched object when it cannot decode it.
fn without_object(message: &str) -> String {
    match message.split_once("patch: Invalid value: ") {
        Some((before, rest)) => format!("{before}patch: {}", after_object(rest)),
        None => message.to_owned(),
    }
}

fn after_object(message: &str) -> &str {
    message.rsplit_once("}\": ").map_or("not a valid object", |(_, cause)| cause)
}

/// What follows a value may quote it again, so only words that are known stay.
fn without_value(message: &str) -> String {
    let Some((before, rest)) = message.split_once(INVALID_VALUE) else { return message.to_owned() };
    let cause = Some(": field is immutable").filter(|cause| rest.ends_with(cause));
    format!("{before}{INVALID_VALUE} (not shown){}", cause.unwrap_or_default())
}

impl From<Failure> for CallError {
    fn from(Failure { code, reason, message, whole, .. }: Failure) -> Self {
        let (message, causes) = whole.map_or((message, Vec::new()), |it| (it.message, it.causes));
        Self { code: code.unwrap_or(502), reason, message, causes }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_missing_kind_is_not_a_missing_object() {
        let object = br#"{"reason":"NotFound","details":{"name":"a"}}"#;
        assert!(Failure::from_status(Some(404), object, None).is_absent());
        assert!(!Failure::from_status(Some(404), b"404 page not found", None).is_absent());
    }

    fn invalid(causes: &[(&str, &str)]) -> Failure {
        let texts = Vec::from_iter(causes.iter().map(|(field, text)| format!("{field}: {text}")));
        let causes = causes.iter().map(|(field, text)| json!({"field": field, "message": text}));
        let message = format!("Secret \"a\" is invalid: [{}]", texts.join(", "));
        let status = json!({"message": message, "details": {"causes": Vec::from_iter(causes)}});
        Failure::from_status(Some(422), status.to_string().as_bytes(), None)
    }

    #[test]
    fn a_plugin_gets_the_whole_message_and_people_get_its_ends() {
        let cause = format!("Invalid value: \"{}\": field is immutable", "x".repeat(9000));
        let failure = invalid(&[("spec.template", &cause)]);
        assert!(failure.is_immutable() && failure.message.ends_with("field is immutable]"));
        assert!(failure.message.len() < 2 * text::MAX_MESSAGE);
        let error = CallError::from(failure);
        assert!(error.message.contains(&cause) && error.causes[0].message == cause);
    }

    #[test]
    fn a_secrets_values_are_in_no_cause_and_the_causes_are_still_told() {
        let failure = invalid(&[
            ("data", r#"Invalid value: "hunter2": bad near hunter2"#),
            ("type", r#"Invalid value: "hunter2": field is immutable"#),
        ]);
        let failure = failure.without_values();
        assert!(failure.is_immutable() && !format!("{failure:?}").contains("hunter2"));
        assert!(failure.message.ends_with("type: Invalid value (not shown): field is immutable"));
    }

    #[test]
    fn a_body_that_is_no_status_is_not_quoted() {
        let failure = Failure::from_status(Some(503), b"<html>token</html>", Some(9999));
        assert_eq!(failure.message, "the server answered 503 Service Unavailable");
        assert_eq!(failure.retry_after, Some(LONGEST_RETRY_AFTER));
    }
}
