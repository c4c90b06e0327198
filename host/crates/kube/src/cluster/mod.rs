//! Talking to API servers.

mod client;
mod failure;
mod leadership;
mod lease;
mod members;
mod request;
mod warnings;

pub use berth_kubeconfig::Source;
pub use client::{Cluster, Served};
pub use failure::Failure;
pub use leadership::{Leadership, Tenure};
pub use lease::{Elector, LeaseName};
pub use members::{MemberDirectory, Members};
pub use request::{Request, RequestKind, Response};
pub use warnings::Warned;
