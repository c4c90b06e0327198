//! Berth runs many Kubernetes reconcilers as sandboxed WebAssembly plugins in one process.
//!
//! This crate is the `berth` command and offers no library interface. Plugins are written with
//! `berth-sdk`.

mod case;
mod cli;
mod fetch;
mod install;
mod project;
mod record;
mod server;
mod telemetry;
mod wait;

#[doc(hidden)]
pub use cli::main;
