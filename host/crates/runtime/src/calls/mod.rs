//! What a plugin's calls do: authorise, track reads, write.

mod account;
mod api;
mod cache;
mod config;
mod context;
mod declared;
mod describe;
mod events;
mod handle;
mod headers;
mod http;
mod invocation;
pub mod log;
mod metrics;
mod overlay;
mod reconcile;
mod runtime;
mod subject;
mod witness;

pub use account::Account;
pub use api::{finalizers_patch, holders};
pub use config::Config;
pub use context::{Context, Tracer};
pub use describe::describe;
pub use handle::{Unanswered, User};
pub use http::MAX_BODY;
pub use reconcile::Caller;
pub use witness::{Witness, Witnessed};
