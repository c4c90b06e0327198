//! A plugin's requests to API servers.

mod address;
mod apply;
mod children;
mod dry_run;
mod exchange;
mod finalizer;
mod live;
mod send;
mod write;

pub use finalizer::{finalizers_patch, holders};
