//! A plugin's place in the host, which outlasts its versions.

use std::sync::Arc;
use std::time::Duration;

use berth_capabilities::Account;
use berth_engine::Mode;
use berth_model::settings::Settings;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::context::Context;
use crate::fault::Fault;
use crate::source::Release;
use crate::webhooks::Tallies;

pub struct Slot {
    pub name: String,
    /// Of its Plugin object.
    pub uid: Option<String>,
    pub account: Arc<Account>,
    pub tallies: Tallies,
    pub state: Mutex<State>,
}

/// What others may see of a plugin's life.
#[derive(Clone, Default)]
pub struct State {
    pub running: Option<Arc<Context>>,
    /// The version before, while API servers may still call its webhooks.
    pub previous: Option<Arc<Context>>,
    /// The last that could be read.
    pub settings: Option<Arc<Settings>>,
    /// Of the Plugin object, as the running version has it.
    pub generation: Option<i64>,
    pub candidate: Option<Candidate>,
    /// The candidate is refused, and the last good release is being loaded.
    pub is_falling_back: bool,
    /// By the last settings that could be read.
    pub optional: bool,
    /// How long its first version to sync took.
    pub sync_time: Option<Duration>,
}

#[derive(Clone)]
pub struct Candidate {
    pub digest: Option<String>,
    pub generation: Option<i64>,
    pub stage: Stage,
    /// When it came to that stage.
    pub since: Instant,
}

#[derive(Clone)]
pub enum Stage {
    Loading,
    Syncing(Arc<Context>),
    Refused(Fault),
}

impl Slot {
    /// From its return, no write begins, also of a version that is taking over.
    pub fn halt(&self) {
        let state = self.state.lock().clone();
        let versions = [state.syncing(), state.running, state.previous];
        versions.iter().flatten().for_each(|it| it.plugin.set.gate.set_mode(Mode::Stopped));
    }
}

impl State {
    /// The version that is to take over once it has synced.
    pub fn syncing(&self) -> Option<Arc<Context>> {
        match &self.candidate {
            Some(Candidate { stage: Stage::Syncing(context), .. }) => Some(context.clone()),
            _ => None,
        }
    }
}

impl Candidate {
    pub fn of(release: &Release, stage: Stage) -> Self {
        Self {
            digest: release.digest(),
            generation: release.generation(),
            stage,
            since: Instant::now(),
        }
    }
}
