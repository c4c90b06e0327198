//! The host calls that one call of a plugin has made, for `berth why` and for traces.

use berth_model::history::Step;
use tokio::time::Instant;

const MAX_STEPS: usize = 64;

#[derive(Default)]
pub struct Steps {
    pub kept: Vec<Step>,
    pub omitted: usize,
}

/// A step that is under way, and what it says of itself.
pub struct Note {
    pub(crate) call: &'static str,
    pub(crate) began: Instant,
    pub(crate) subject: String,
    /// Default: from the reply.
    pub(crate) outcome: Option<&'static str>,
    /// The reason of a server's error that the plugin is given as an answer.
    pub(crate) refusal: Option<String>,
}

impl Steps {
    pub(crate) fn add(&mut self, step: impl FnOnce() -> Step) {
        match self.kept.len() < MAX_STEPS {
            true => self.kept.push(step()),
            false => self.omitted += 1,
        }
    }
}
