//! What happened to a key: the material of `berth why` and of traces.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One key of one controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct KeyReport {
    pub controller: String,
    /// `namespace/name`, `name`, or empty for a singleton.
    pub key: String,
    pub state: KeyState,
    /// Why the gate is closed.
    pub reason: Option<String>,
    /// When it runs next if nothing changes: a backoff, a requeue, a debounce or a resync.
    pub next_in_seconds: Option<f64>,
    pub failures: u32,
    pub slowed: bool,
    pub last_error: Option<String>,
    /// The calls that are still remembered, the newest first.
    pub calls: Vec<CallRecord>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyState {
    #[default]
    Idle,
    Queued,
    /// Waiting for a backoff, a requeue or a debounce.
    Delayed,
    /// Waiting for the caches to show its own writes.
    Parked,
    Running,
    /// A newer host's word, as a client reads it. No host gives it.
    #[serde(other)]
    Unknown,
}

/// A key whose last call failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FailingKey {
    pub plugin: String,
    pub controller: String,
    pub key: String,
    /// In a row.
    pub failures: u32,
    /// It is not retried until something wakes it.
    pub terminal: bool,
    pub last_error: Arc<str>,
}

/// A key's place among those of a host, which are ordered by these fields. The default is before
/// all of them, as neither a plugin nor a controller has an empty name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyPosition {
    pub plugin: String,
    pub controller: String,
    pub key: String,
}

impl FailingKey {
    pub fn position(&self) -> KeyPosition {
        let Self { plugin, controller, key, .. } = self.clone();
        KeyPosition { plugin, controller, key }
    }

    /// The key as `berth why` takes it: a singleton goes by its controller's name.
    pub fn name(&self) -> &str {
        if self.key.is_empty() { &self.controller } else { &self.key }
    }
}

/// One finished reconcile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallRecord {
    pub controller: String,
    pub key: String,
    pub started: Timestamp,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub causes: Vec<String>,
    /// The last other object whose change woke the key, as `Kind namespace/name`.
    pub woken_by: Option<String>,
    /// The first host calls, log lines aside.
    pub steps: Vec<Step>,
    /// How many more there were.
    pub steps_omitted: usize,
    /// `done`, `requeue`, `error`, `terminal` or `aborted`.
    pub result: String,
    pub message: Option<String>,
}

/// One host call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// Such as `cache.get` or `api.apply`.
    pub call: String,
    /// Such as `Deployment default/web`.
    pub subject: String,
    /// Such as `ok`, `absent`, `3 items` or `skipped`; for a failure, the error's reason.
    pub outcome: String,
    pub failed: bool,
    /// What the API server warned of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// From the start of the reconcile.
    pub at_seconds: f64,
    pub seconds: f64,
}
