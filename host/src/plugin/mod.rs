//! The plugin directories and each plugin's life cycle.

mod fault;
mod files;
mod follow;
mod life;
mod load;
mod offline;
mod report;
mod scanner;
mod supervisor;
mod version;

pub use fault::Fault;
pub use files::Files;
pub use load::{Loaded, load};
pub use offline::{Survey, load_one};
pub use scanner::Scanner;
pub use supervisor::{Shared, Supervisor};
