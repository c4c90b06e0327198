//! What the host tells the outside of its own work.

pub mod trace;
