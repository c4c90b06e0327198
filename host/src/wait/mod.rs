//! Readiness rules for objects, and waiting on them.

mod judge;
mod kinds;
pub mod manifest;
mod object;
pub mod report;
#[cfg(test)]
mod tests;
mod verdict;
mod workloads;

pub use self::judge::judge;
pub use self::verdict::{Mode, Status, Verdict};
