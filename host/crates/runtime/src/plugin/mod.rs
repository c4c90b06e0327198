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

pub use load::Loaded;
pub use offline::{Survey, load_one};
pub use scanner::Scanner;
pub use supervisor::{Shared, Supervisor};
