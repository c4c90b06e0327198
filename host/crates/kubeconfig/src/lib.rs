//! Reaching a cluster as kubectl does: its kubeconfig, proxy, certificates and credentials.
//!
//! The rules are those of client-go's `clientcmd`, and of Go's `httpproxy`, `crypto/tls` and
//! `crypto/x509`. docs/connecting.md lists where Berth differs.

pub mod address;
mod auth;
mod config;
mod error;
mod file;
mod impersonation;
pub mod proxy;
mod route;
mod schema;
mod source;
pub mod tls;

pub use auth::Credential;
pub use config::Config;
pub use error::Error;
pub use file::MAX_BYTES;
pub use route::{Dialer, Dialers};
pub use source::Source;
pub use tls::Identity;

/// To Go, an empty variable is an absent one.
fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|it| !it.is_empty()).map(|it| it.to_string_lossy().into())
}
