//! Talking to API servers.

mod catalog;
mod client;
mod discovery;
mod failure;
mod health;
mod impersonation;
mod leadership;
mod lease;
mod members;
mod request;
mod source;
mod warnings;

pub use client::Cluster;
pub use discovery::Served;
pub use failure::Failure;
pub use health::Lane;
pub use leadership::Leadership;
pub use lease::{Elector, LeaseName};
pub use members::{MemberDirectory, Members};
pub use request::{Request, Response};
pub use source::Source;
pub use warnings::Warned;
