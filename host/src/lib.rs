//! Berth runs many Kubernetes reconcilers as sandboxed WebAssembly plugins in one process.
//!
//! This crate is the `berth` command and offers no library interface. Plugins are written with
//! `berth-sdk`.

#[cfg(test)]
mod layers;

// A module imports only from those listed after it.
mod cli;

mod project;

mod case;

mod record;

mod server;

mod plugin;

mod calls;

mod controller;

mod sandbox;

mod wait;

mod informer;

mod cluster;

mod task;

mod model;

#[doc(hidden)]
pub use cli::main;

/// What Berth's own tests and benchmarks reach. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::cluster::local;
}
