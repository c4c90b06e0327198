//! Whether a version of a plugin may be called, its caches aside.

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::cluster::Leadership;

/// Shared by all controllers of one version of a plugin, run-time ones included.
pub struct Gate {
    mode: Mutex<Mode>,
    leadership: Leadership,
    changed: watch::Sender<()>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Its caches sync while the version before it runs.
    Candidate,
    Paused,
    Running,
    /// Calls in flight go on, and no more begin.
    Draining,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Closed {
    #[error("waiting for {0}")]
    Informer(String),
    #[error("waiting for rights of serviceAccount {account}")]
    Rights { account: String, message: String },
    #[error("another replica is the leader")]
    Standby,
    #[error("paused by its settings")]
    Paused,
    #[error("not the running version")]
    Replaced,
}

/// Tells of anything that may have opened or closed a gate.
pub struct Changes {
    gate: watch::Receiver<()>,
    leadership: Leadership,
}

impl Gate {
    pub fn new(leadership: Leadership) -> Self {
        Self { mode: Mutex::new(Mode::Candidate), leadership, changed: watch::Sender::new(()) }
    }

    pub fn mode(&self) -> Mode {
        *self.mode.lock()
    }

    pub fn set_mode(&self, mode: Mode) {
        *self.mode.lock() = mode;
        self.announce();
    }

    /// The leader's term, if calls may go on.
    pub fn term(&self) -> Result<u64, Closed> {
        match self.mode() {
            Mode::Running | Mode::Draining => self.leadership.term().ok_or(Closed::Standby),
            Mode::Paused => Err(Closed::Paused),
            Mode::Candidate | Mode::Stopped => Err(Closed::Replaced),
        }
    }

    pub fn is_standby(&self) -> bool {
        self.leadership.term().is_none()
    }

    pub fn announce(&self) {
        self.changed.send_replace(());
    }

    /// Take it before looking at the gate, so that no change falls in between.
    pub fn changes(&self) -> Changes {
        Changes { gate: self.changed.subscribe(), leadership: self.leadership.clone() }
    }
}

impl Changes {
    pub async fn next(&mut self) {
        tokio::select! {
            Ok(()) = self.gate.changed() => {}
            () = self.leadership.changed() => {}
        }
    }
}
