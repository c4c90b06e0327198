//! Why a release of a plugin cannot be run.

use std::fmt::Display;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub reason: Reason,
    /// With the place, the cause and the remedy.
    pub message: String,
}

/// Each but the last has an entry in the runbook.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    InvalidName,
    InvalidSettings,
    InvalidModule,
    InvalidDescriptor,
    NotGranted,
    PullFailed,
    Unverified,
    InvalidCrd,
    /// No fault: its source has yet to learn something.
    Pending,
}

impl Reason {
    /// For a `cause` that names its place.
    pub fn because(self, cause: impl Display) -> Fault {
        Fault { reason: self, message: cause.to_string() }
    }

    pub fn at(self, place: impl Display, cause: impl Display) -> Fault {
        self.because(format_args!("{place}: {cause}"))
    }
}
