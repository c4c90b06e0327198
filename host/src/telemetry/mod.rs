//! What the host tells the outside of its own work.

pub mod logging;
pub mod stderr;
pub mod trace;
