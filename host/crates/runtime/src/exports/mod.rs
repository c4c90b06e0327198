//! Calling a plugin: one file for each export of the interface.

pub mod admit;
pub mod convert;
pub mod describe;
pub mod handle;
pub mod map;
pub mod reconcile;

use berth_sandbox::{Cause, Trap};

/// Why a request has no response from the plugin. The texts are for the operator, and not for the caller.
#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("the gate closed")]
    Closed,
    #[error("{0}")]
    Trapped(String),
    #[error("{0}")]
    Failed(String),
}

impl From<Trap> for Unanswered {
    fn from(trap: Trap) -> Self {
        if trap.cause == Cause::Aborted { Self::Closed } else { Self::Trapped(trap.message) }
    }
}
