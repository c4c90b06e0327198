//! Test cases: a plugin's calls through the host's own code, with a stand-in for all around it.

mod collector;
mod convert;
mod expect;
mod file;
mod fixture;
mod format;
mod harness;
mod kinds;
mod mapper;
mod marks;
mod observer;
mod outcome;
mod requests;
mod review;
mod server;
mod setup;
mod story;
mod stubs;
mod webhooks;

pub use convert::from_recording;
pub use file::CaseFile;
pub use harness::{Harness, Remark, Report};
pub use server::Plane;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The case is at fault.
    #[error("{field}: {message}")]
    Malformed { field: String, message: String },
    #[error("the host would not run the plugin: {0}")]
    Refused(String),
    /// No case can run.
    #[error("{0}")]
    Plane(String),
}

impl Error {
    fn at(field: impl ToString, message: impl ToString) -> Self {
        Self::Malformed { field: field.to_string(), message: message.to_string() }
    }

    fn refused(cause: impl ToString) -> Self {
        Self::Refused(cause.to_string())
    }

    /// For an error whose field is a part of `parent`.
    fn under(self, parent: &str) -> Self {
        match self {
            Self::Malformed { field, message } => Self::at(format!("{parent}.{field}"), message),
            other => other,
        }
    }
}
