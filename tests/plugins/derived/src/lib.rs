//! Carries a CRD that is derived from many shapes of type.
#![expect(dead_code, reason = "the fields are there for the schema")]

use std::collections::{BTreeMap, BTreeSet};

use berth_sdk::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
struct Policy {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}
resource!(Policy, "tests.berth.dev/v1", "Policy");

#[derive(Deserialize, JsonSchema)]
struct Spec {
    copies: u32,
    mode: Mode,
    fallback: Option<Mode>,
    tags: BTreeSet<String>,
    labels: BTreeMap<String, String>,
    anything: Value,
    limit: Limit,
    targets: Vec<Target>,
    tree: Option<Tree>,
}

#[derive(Deserialize, JsonSchema)]
enum Mode {
    /// A comment gives each variant a schema of its own.
    Fast,
    Slow,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Limit {
    Count(u32),
    Share(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type")]
enum Target {
    Bucket { name: String },
    Disk { size: u64 },
}

#[derive(Deserialize, JsonSchema)]
struct Tree {
    children: Vec<Tree>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct Status {
    targets: usize,
    conditions: Conditions,
}

plugin!(describe);

fn describe() -> Result<Plugin> {
    Ok(Plugin::new()
        .crd(Crd::of::<Policy>())
        .controller(Controller::new("policy", reconcile).writes_status()))
}

fn reconcile(Policy { spec, .. }: Policy, cx: &Context) -> Result<Action> {
    let conditions = cx.conditions()?.set("Ready", true, "Counted", "");
    cx.set_status(&Status { targets: spec.targets.len(), conditions })?;
    Ok(Action::done())
}
