//! A plugin's requests to API servers.

mod address;
mod apply;
mod children;
mod create;
mod dry_run;
mod exchange;
mod finalizer;
mod live;
mod prune;
mod replace;
mod send;
mod take_back;
mod write;

pub use finalizer::{finalizers_patch, holders};
