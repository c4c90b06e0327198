//! Whether an object has reached what its spec asks for.

mod judge;
mod kinds;
mod object;
#[cfg(test)]
mod tests;
mod verdict;
mod workloads;

pub use self::judge::judge;
pub use self::object::Object;
pub use self::verdict::{Mode, Status, Verdict};
