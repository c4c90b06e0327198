//! What a plugin's calls do: authorise, track reads, write.

pub mod fetch;
pub mod trace;
