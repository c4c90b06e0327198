//! Test cases: one reconcile through the host's own code, with a fake API server.

mod convert;
mod expect;
mod fake_server;
mod file;
mod fixture;
mod marks;
mod observer;
mod patch;
mod run;

pub use convert::from_recording;
pub use expect::Expect;
pub use file::CaseFile;
pub use run::Harness;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The case is at fault.
    #[error("{field}: {message}")]
    Given { field: String, message: String },
    #[error("the host would not run the plugin: {0}")]
    Refused(String),
}
