//! The JSON that a plugin gives with its calls and as its answer. docs/protocol.md explains it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Answer {
    pub result: Verdict,
    pub after_ms: Option<u64>,
    pub message: Option<String>,
    #[serde(default)]
    pub prune: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Done,
    Requeue,
    Error,
    Terminal,
}

/// Asks the cache.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Query {
    pub watch: Option<String>,
    pub api_version: Option<String>,
    pub kind: Option<String>,
    pub member: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub label_selector: Option<String>,
    pub index: Option<String>,
    pub value: Option<String>,
    pub limit: Option<usize>,
    #[serde(rename = "continue")]
    pub next: Option<String>,
}

/// Says what a request to the API server is about.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub subresource: Option<String>,
    pub member: Option<String>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
    pub force: Option<bool>,
    #[serde(default)]
    pub child: bool,
    #[serde(default)]
    pub adopt: bool,
    #[serde(default)]
    pub owner_reference: bool,
    #[serde(rename = "type")]
    pub patch_type: Option<PatchType>,
    pub propagation: Option<Propagation>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
    pub limit: Option<usize>,
    #[serde(rename = "continue")]
    pub next: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PatchType {
    Merge,
    Json,
    Strategic,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    #[serde(default, rename = "type")]
    pub severity: Severity,
    pub reason: String,
    #[serde(default)]
    pub message: String,
    pub regarding: Option<Reference>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Severity {
    #[default]
    Normal,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub uid: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    pub name: String,
    #[serde(rename = "type")]
    pub form: MetricType,
    pub value: f64,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MetricType {
    Counter,
    Gauge,
    Histogram,
}
