//! The one error type of plugins.

use std::fmt;

use serde::Deserialize;

use crate::decode;

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed. `?` makes one from any [`std::error::Error`].
///
/// A reconcile that returns an error is retried with backoff, unless the error is
/// [terminal](Error::terminal).
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    /// The HTTP code and the reason, if Berth or an API server gave the error.
    status: Option<(u16, String)>,
    causes: Vec<StatusCause>,
    terminal: bool,
}

/// One of the things that an API server found wrong with a request. Any field may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StatusCause {
    /// One word, such as `FieldValueInvalid`.
    pub reason: String,
    /// Text for people.
    pub message: String,
    /// The field's path, such as `spec.ports[0].name`.
    pub field: String,
}

impl Error {
    /// An error that may pass, so that the call is tried again.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), status: None, causes: Vec::new(), terminal: false }
    }

    /// An error that retrying cannot mend, such as a bad spec. The key is called again only when
    /// its object, or something that it read, changes.
    pub fn terminal(message: impl fmt::Display) -> Self {
        Self { terminal: true, ..Self::new(message) }
    }

    pub(crate) fn from_host(code: u16, reason: String, message: String) -> Self {
        Self { message, status: Some((code, reason)), causes: Vec::new(), terminal: false }
    }

    /// Adds what the host's `error-details` gave.
    #[cfg_attr(not(target_arch = "wasm32"), allow(dead_code, reason = "there is no host"))]
    pub(crate) fn with_details(self, details: &str) -> Self {
        let causes = decode::field(details, &["causes"]).map(serde_json::from_str);
        Self { causes: causes.and_then(Result::ok).unwrap_or_default(), ..self }
    }

    /// The HTTP status code, if Berth or an API server gave this error.
    pub fn code(&self) -> Option<u16> {
        self.status.as_ref().map(|(code, _)| *code)
    }

    /// The one-word reason, such as `Conflict` or `NotOwned`, if Berth or an API server gave this
    /// error.
    pub fn reason(&self) -> Option<&str> {
        self.status.as_ref().map(|(_, reason)| reason.as_str())
    }

    /// Whether [`reason`](Self::reason) is this one.
    pub fn is(&self, reason: &str) -> bool {
        self.reason() == Some(reason)
    }

    /// The causes that an API server gave, such as one for each invalid field. Most errors have
    /// none.
    pub fn causes(&self) -> &[StatusCause] {
        &self.causes
    }

    /// Whether a reconcile that returns this error goes without a retry.
    pub fn is_terminal(&self) -> bool {
        self.terminal
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// `Error` cannot also be a `std::error::Error`: this would then overlap with `From<T> for T`.
impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            message = format!("{message}: {cause}");
        }
        Self { message, status: None, causes: Vec::new(), terminal: false }
    }
}

/// Adds to the error of any result.
pub trait ResultExt<T>: sealed::Sealed {
    /// Puts what was being done in front of the message. The code, reason and causes stay.
    fn context(self, doing: impl fmt::Display) -> Result<T>;

    /// Makes the error [terminal](Error::terminal).
    fn terminal(self) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn context(self, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error { message: format!("{doing}: {error}"), ..error }
        })
    }

    fn terminal(self) -> Result<T> {
        self.map_err(|error| Error { terminal: true, ..error.into() })
    }
}

mod sealed {
    pub trait Sealed {}
    impl<T, E> Sealed for Result<T, E> {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn context_keeps_the_reason_and_the_code() {
        let result: Result<()> = Err(Error::from_host(409, "Conflict".into(), "changed".into()));
        let error = result.context("scaling web").unwrap_err();
        assert_eq!(error.to_string(), "scaling web: changed");
        assert_eq!(error.code(), Some(409));
        assert!(error.is("Conflict") && !error.is_terminal());
    }

    #[test]
    fn causes_outlast_context_and_ignore_fields_from_a_newer_host() {
        let details = r#"{"causes":[{"reason":"R","message":"m","field":"f","x":1}],"y":2}"#;
        let error = Error::from_host(422, "Invalid".into(), "bad".into()).with_details(details);
        let error = Err::<(), _>(error).context("applying").terminal().unwrap_err();
        let cause = StatusCause { reason: "R".into(), message: "m".into(), field: "f".into() };
        assert_eq!(error.causes(), [cause]);
    }

    #[test]
    fn a_foreign_error_can_be_made_terminal() {
        let error = "x".parse::<u8>().terminal().context("spec.port").unwrap_err();
        assert_eq!(error.to_string(), "spec.port: invalid digit found in string");
        assert!(error.is_terminal());
        assert_eq!(error.reason(), None);
    }
}
