//! Talking to API servers.

mod client;
mod failure;
mod impersonation;
mod leadership;
mod lease;
mod members;
mod request;
mod source;
mod warnings;

pub use client::{Cluster, Served};
pub use failure::Failure;
pub use leadership::{Leadership, Tenure};
pub use lease::{Elector, LeaseName};
pub use members::{MemberDirectory, Members};
pub use request::{Request, RequestKind, Response};
pub use source::Source;
pub use warnings::Warned;
