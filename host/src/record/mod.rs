//! Recording reconciles, and repeating them with no cluster.

mod format;
mod recorder;
mod replay;
mod sensitive;
mod shelf;
mod tape;

pub use format::{Recording, Returned, Seed};
pub use recorder::{Options, Recorder};
pub use replay::replay;
pub use shelf::module_beside;
