//! The status of a Plugin object.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::status::{Candidate, InformerState, PluginState, Reason};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    #[serde(deserialize_with = "or_default")]
    pub observed_generation: i64,
    #[serde(rename = "observedUID")]
    pub observed_uid: String,
    #[serde(deserialize_with = "readable_items")]
    pub conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    pub state: Option<PluginState>,
    /// Of the module that runs.
    #[serde(deserialize_with = "or_default")]
    pub digest: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub candidate: Option<Candidate>,
    #[serde(deserialize_with = "readable_items")]
    pub informers: Vec<Informer>,
    #[serde(deserialize_with = "or_default")]
    pub failing_keys: usize,
    /// The first few of them.
    #[serde(deserialize_with = "readable_items")]
    pub first_failing_keys: Vec<Failing>,
    /// What the newest generation that could be pulled runs, on every replica.
    #[serde(deserialize_with = "or_default")]
    pub resolved: Option<Resolved>,
    #[serde(deserialize_with = "or_default")]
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
    #[serde(default)]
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
    #[serde(default, deserialize_with = "readable_items")]
    pub trapped_keys: Vec<String>,
}

fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(from)?).unwrap_or_default())
}

fn readable_items<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    let items: Vec<Value> = or_default(from)?;
    Ok(items.into_iter().filter_map(|item| T::deserialize(item).ok()).collect())
}

impl Status {
    /// A field or an item that cannot be read is left out. A status that was restored from a backup
    /// counts as nothing, as its generations are those of another object.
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
