//! Test cases: one reconcile through the host's own code, with a stand-in for the API server.

mod convert;
mod expect;
mod file;
mod marks;
mod observer;
mod patch;
mod run;
mod scene;
mod stand_in;

pub use convert::from_recording;
pub use expect::Expect;
pub use file::CaseFile;
pub use run::{Bench, Error};
