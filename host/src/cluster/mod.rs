//! Talking to API servers.

pub mod local;
