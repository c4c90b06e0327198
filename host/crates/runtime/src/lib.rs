//! Plugins: where they come from, their versions and life cycle, and the calls of their exports.

pub mod calls;
pub mod plugin;
