//! Recording calls, and repeating them with no cluster.

mod capture;
mod format;
mod recorder;
mod replay;
mod sensitive;
mod store;
mod webhooks;

pub use format::{Base64, Export, Recording, Returned, Seed, Step};
pub use recorder::{Options, Recorder};
pub use replay::replay;
pub use store::module_beside;
