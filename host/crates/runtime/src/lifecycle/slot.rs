//! A plugin's place in the host, which outlasts its versions.

use std::sync::Arc;
use std::time::Duration;

use berth_capabilities::Account;
use parking_lot::Mutex;

use crate::context::Context;
use crate::fault::Fault;

pub struct Slot {
    pub name: String,
    pub account: Arc<Account>,
    pub state: Mutex<State>,
}

/// What others may see of a plugin's life.
#[derive(Clone, Default)]
pub struct State {
    pub running: Option<Arc<Context>>,
    pub candidate: Option<Candidate>,
    /// By the last settings that could be read.
    pub optional: bool,
    /// How long its first version to sync took.
    pub sync_time: Option<Duration>,
}

#[derive(Clone)]
pub struct Candidate {
    pub digest: Option<String>,
    pub stage: Stage,
}

#[derive(Clone)]
pub enum Stage {
    Loading,
    Syncing(Arc<Context>),
    Refused(Fault),
}
