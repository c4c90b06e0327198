//! Whether an object has reached what its spec asks for.

mod built_in;
mod finished;
mod judge;
mod kinds;
mod object;
#[cfg(test)]
mod tests;
mod verdict;
mod workloads;

pub use self::finished::final_verdict;
pub use self::judge::judge;
pub use self::object::Object;
pub use self::verdict::{Mode, Status, Verdict};
