//! Readiness rules for objects, and waiting on them.

mod events;
mod judge;
mod kinds;
mod live;
pub mod manifest;
mod object;
pub mod report;
mod subject;
#[cfg(test)]
mod tests;
mod verdict;
mod workloads;

pub use self::judge::judge;
pub use self::live::{Options, Waiter};
pub use self::verdict::{Mode, Status, Verdict};
