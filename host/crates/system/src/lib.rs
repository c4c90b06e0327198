//! What several layers need of the process, its files and the clock. It knows nothing of plugins or clusters.

pub mod cache;
pub mod directory;
pub mod files;
pub mod key_pair;
pub mod memory;
pub mod pace;
pub mod read;
pub mod task;
pub mod tls;
