//! The keys whose last call trapped.

use std::collections::BTreeMap;

use berth_engine::{Job, Outcome};
use parking_lot::Mutex;

const MAX_KEYS: usize = 1000;

/// By controller and key.
#[derive(Default)]
pub struct Traps(Mutex<BTreeMap<String, Trapping>>);

#[derive(Clone)]
pub struct Trapping {
    /// In a row.
    pub times: u32,
    pub message: String,
}

impl Traps {
    /// Call it before the job finishes.
    pub fn note(&self, job: &Job, outcome: &Outcome, has_trapped: bool) {
        let mut traps = self.0.lock();
        if (traps.is_empty() && !has_trapped) || *outcome == Outcome::Aborted {
            return;
        }
        let name =
            format!("{} {}", job.controller().declared.name, job.ticket.key).trim_end().to_owned();
        let times = traps.remove(&name).map_or(0, |before| before.times).saturating_add(1);
        if let Outcome::Error(message) = outcome
            && has_trapped
            && traps.len() < MAX_KEYS
        {
            traps.insert(name, Trapping { times, message: message.clone() });
        }
    }

    /// Those of the controllers that `exists` knows.
    pub fn of(&self, exists: impl Fn(&str) -> bool) -> BTreeMap<String, Trapping> {
        let mut traps = self.0.lock().clone();
        traps.retain(|name, _| exists(name.split_once(' ').map_or(name, |it| it.0)));
        traps
    }
}
