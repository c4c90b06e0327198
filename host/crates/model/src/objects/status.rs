//! The status of a Plugin object.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::status::{Candidate, InformerState, PluginState, Reason};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: i64,
    pub observed_uid: String,
    pub conditions: Vec<Condition>,
    pub state: Option<PluginState>,
    /// Of the module that runs.
    pub digest: Option<String>,
    pub candidate: Option<Candidate>,
    pub informers: Vec<Informer>,
    pub failing_keys: usize,
    /// The first few of them.
    pub failing: Vec<Failing>,
    /// What the newest generation that could be pulled runs, on every replica.
    pub resolved: Option<Resolved>,
    pub last_good: Option<LastGood>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    pub last_transition_time: Timestamp,
}

/// All of the plugin's informers that share a check, by the one that is worst off.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Informer {
    pub check: String,
    pub state: InformerState,
    #[serde(default)]
    pub reason: Option<Reason>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Failing {
    pub controller: String,
    pub key: String,
    pub last_error: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resolved {
    pub generation: i64,
    pub manifest_digest: String,
}

/// The last generation that was ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastGood {
    pub generation: i64,
    pub manifest_digest: String,
    pub spec: Value,
    /// The keys on which it traps, which are not held against the next.
    #[serde(default)]
    pub trapping: Vec<String>,
}

impl Status {
    /// What cannot be read counts as nothing. So does a status that was restored from a backup, as
    /// its generations are those of another object.
    pub fn of(plugin: &Value) -> Self {
        let observed_uid = plugin["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
        let own =
            Self::deserialize(&plugin["status"]).ok().filter(|it| it.observed_uid == observed_uid);
        own.unwrap_or(Self { observed_uid, ..Self::default() })
    }

    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.name == "Ready")
    }

    pub fn is_stalled(&self) -> bool {
        self.conditions.iter().any(|condition| condition.name == "Stalled")
    }

    /// The manifest that `generation` has resolved to.
    pub fn pin(&self, generation: i64) -> Option<&str> {
        self.resolved
            .as_ref()
            .filter(|it| it.generation == generation)
            .map(|it| it.manifest_digest.as_str())
    }
}
