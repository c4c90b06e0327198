//! Calling a plugin: one file for each export of the interface.

pub mod describe;
pub mod handle;
pub mod reconcile;
