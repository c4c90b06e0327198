//! The harness of Berth's end-to-end tests. docs/contributing.md shows how to write one.
//!
//! Helpers panic with an explanation when they fail, so that a test holds only its own story.

mod aggregated;
mod api;
mod backup;
pub mod bench;
mod browser;
mod cluster;
mod files;
pub mod greedy;
mod host;
pub mod http;
mod link;
mod metrics;
mod network;
mod objects;
mod origin;
mod process;
mod proxy;
mod registry;
pub mod releases;
mod user;
mod wait;

pub use aggregated::AggregatedApi;
pub use api::{Api, Manifest};
pub use backup::{Restore, Saved};
pub use berth_controlplane::{Access, Options, ReservedPort, Scratch, Snapshot};
pub use browser::Browser;
pub use cluster::Cluster;
pub use files::{berth_binary, module, module_path, repository, repository_file, write_atomically};
pub use host::{Host, HostBuilder};
pub use http::Reply;
pub use link::Link;
pub use metrics::{Metrics, Sample};
pub use network::in_own_network;
pub use objects::{Crd, config_map, names, unique};
pub use origin::{Identity, Origin};
pub use process::{Command, Output, Process, Usage, berth, geckodriver, tool, tools_dir};
pub use proxy::{Fault, Match, Proxy, Request, Verb};
pub use registry::{Cosign, PASSWORD, Registry};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use user::User;
pub use wait::{Outcome, consistently, eventually, eventually_eq, eventually_within, seconds};
