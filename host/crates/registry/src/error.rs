//! Why a module could not be had, in words that hold no credential and no signed URL.

use berth_model::reference::Reference;
use berth_model::text;
use oci_client::errors::{OciDistributionError as Failure, OciErrorCode as Code};

/// It reads as one line after the reference, with the remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub cause: Cause,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The registry is down or overloaded.
    Unreachable,
    /// It has answered, but not with what was asked for.
    Refused,
    /// What is there is no module.
    NotAModule,
    Unverified,
}

impl Cause {
    pub(crate) fn saying(self, message: impl Into<String>) -> Error {
        Error { cause: self, message: message.into() }
    }
}

impl Error {
    pub(crate) fn missing(reference: &Reference) -> Self {
        let what = if reference.digest.is_some() { "digest" } else { "tag" };
        Cause::Refused.saying(format!(
            "the registry has no such {what}; check its spelling, or publish it with `berth push`"
        ))
    }

    pub(crate) fn corrupt(what: &str) -> Self {
        Cause::Refused
            .saying(format!("{what}; push the module again, or see to the registry's storage"))
    }

    /// `remedy` is for credentials that are refused.
    pub(crate) fn of(failure: Failure, remedy: &str) -> Self {
        let denied = || Cause::Refused.saying(format!("the registry refuses access; {remedy}"));
        let has = |codes: &[Code]| matches!(&failure, Failure::RegistryError { envelope, .. } if envelope.errors.iter().any(|it| codes.contains(&it.code)));
        if has(&[Code::Unauthorized, Code::Denied]) {
            return denied();
        }
        if has(&[Code::Toomanyrequests]) {
            return Cause::Unreachable
                .saying("the registry limits the rate of pulls; use credentials, or a mirror");
        }
        match failure {
            Failure::AuthenticationFailure(_)
            | Failure::UnauthorizedError { .. }
            | Failure::ServerError { code: 401 | 403, .. } => denied(),
            Failure::ServerError { code: code @ (429 | 500..), .. } => Cause::Unreachable
                .saying(format!("the registry answers {code}; see whether it is up")),
            Failure::ServerError { code, .. } => {
                Cause::Refused.saying(format!("the registry answers {code}; see its log"))
            }
            Failure::RequestError(error) => {
                let cause = text::chain(&error.without_url());
                let remedy = match &cause {
                    it if it.contains("certificate") => "give its authority with --registry-ca",
                    it if it.contains("corrupt message") => {
                        "if it has no TLS, allow that with --plain-http-registry"
                    }
                    _ => "see whether it is up",
                };
                Cause::Unreachable.saying(format!("cannot reach the registry: {cause}; {remedy}"))
            }
            Failure::RegistryError { envelope, .. } => {
                let codes =
                    Vec::from_iter(envelope.errors.iter().map(|it| format!("{:?}", it.code)))
                        .join(", ");
                Cause::Refused.saying(format!(
                    "the registry answers {}; see its log",
                    text::clip(&codes, 200)
                ))
            }
            Failure::DigestError(_) => {
                Self::corrupt("the registry sends something other than its digest says")
            }
            Failure::RegistryTokenDecodeError(_) => {
                Cause::Refused.saying("the registry's token cannot be read; see its log")
            }
            other => Cause::Refused.saying(format!(
                "the registry's answer is unusable: {}",
                text::clip(&other.to_string(), 200)
            )),
        }
    }
}

pub fn is_absent(failure: &Failure) -> bool {
    let codes = [Code::ManifestUnknown, Code::NameUnknown, Code::NotFound];
    match failure {
        Failure::RegistryError { envelope, .. } => {
            envelope.errors.iter().any(|it| codes.contains(&it.code))
        }
        other => matches!(
            other,
            Failure::ServerError { code: 404, .. } | Failure::ImageManifestNotFoundError(_)
        ),
    }
}
