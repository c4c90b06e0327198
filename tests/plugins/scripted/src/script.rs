//! The shape of a script, and its conditions.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::template::fill;

/// Other fields are allowed: scripts read them as `${config.NAME}`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub descriptor: Value,
    pub describe: Vec<Step>,
    pub steps: Vec<Step>,
    pub controllers: BTreeMap<String, Vec<Step>>,
    pub handler: Vec<Step>,
    pub webhooks: BTreeMap<String, Vec<Step>>,
    pub conversion: Vec<Step>,
    pub mapper: Vec<Step>,
    pub quiet: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Step {
    #[serde(rename = "do")]
    pub action: Action,
    #[serde(default)]
    pub args: Value,
    #[serde(default)]
    pub body: Value,
    #[serde(rename = "as")]
    pub name: Option<String>,
    #[serde(rename = "if")]
    pub only_if: Option<Condition>,
    pub unless: Option<Condition>,
    pub until: Option<Condition>,
    pub each: Option<Value>,
    #[serde(default)]
    pub may_fail: bool,
    #[serde(default)]
    pub quiet: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    #[serde(rename = "cache.get")]
    CacheGet,
    #[serde(rename = "cache.list")]
    CacheList,
    #[serde(rename = "cache.by-index")]
    CacheByIndex,
    #[serde(rename = "cache.members")]
    CacheMembers,
    #[serde(rename = "api.apply")]
    Apply,
    #[serde(rename = "api.patch")]
    Patch,
    #[serde(rename = "api.create")]
    Create,
    #[serde(rename = "api.update")]
    Update,
    #[serde(rename = "api.delete")]
    Delete,
    #[serde(rename = "api.delete-collection")]
    DeleteCollection,
    #[serde(rename = "api.request")]
    Request,
    #[serde(rename = "api.set-status")]
    SetStatus,
    #[serde(rename = "api.keep")]
    Keep,
    #[serde(rename = "api.get")]
    Get,
    #[serde(rename = "api.list")]
    List,
    #[serde(rename = "http.send")]
    Send,
    Log,
    Fail,
    Event,
    Metric,
    Now,
    Random,
    Config,
    Env,
    Readiness,
    Declare,
    Sleep,
    Spin,
    Filler,
    Leak,
    Answer,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Condition {
    Truthy(String),
    All(Vec<Condition>),
    Compare(Comparison),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    value: Value,
    equals: Option<Value>,
    differs: Option<Value>,
    below: Option<Value>,
    above: Option<Value>,
    contains: Option<Value>,
}

impl Condition {
    pub fn holds(&self, variables: &Value) -> bool {
        match self {
            Self::Truthy(template) => !matches!(
                fill(&template.as_str().into(), variables),
                Value::Null | Value::Bool(false)
            ),
            Self::All(conditions) => conditions.iter().all(|one| one.holds(variables)),
            Self::Compare(comparison) => comparison.holds(variables),
        }
    }
}

impl Comparison {
    fn holds(&self, variables: &Value) -> bool {
        let value = fill(&self.value, variables);
        let check = |operand: &Option<Value>, test: fn(&Value, &Value) -> bool| {
            operand.as_ref().is_none_or(|operand| test(&value, &fill(operand, variables)))
        };
        check(&self.equals, |value, other| value == other)
            && check(&self.differs, |value, other| value != other)
            && check(&self.below, less)
            && check(&self.above, |value, other| less(other, value))
            && check(&self.contains, |value, part| match (value, part) {
                (Value::String(text), Value::String(part)) => text.contains(part),
                _ => value.as_array().is_some_and(|items| items.contains(part)),
            })
    }
}

fn less(left: &Value, right: &Value) -> bool {
    left.as_f64().zip(right.as_f64()).is_some_and(|(left, right)| left < right)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn conditions_test_truth_counts_and_membership() {
        let variables = json!({"gone": false, "causes": ["added"], "kids": {"count": 2}});
        for (condition, expected) in [
            (json!("${gone}"), false),
            (json!("${missing}"), false),
            (json!("${kids}"), true),
            (json!({"value": "${kids.count}", "above": 1, "below": 3}), true),
            (json!({"value": "${kids.count}", "below": 2}), false),
            (json!({"value": "${missing}", "below": 2}), false),
            (json!({"value": "${causes}", "contains": "added"}), true),
            (json!(["${kids}", {"value": "${gone}", "equals": true}]), false),
        ] {
            let holds = Condition::deserialize(&condition).unwrap().holds(&variables);
            assert_eq!(holds, expected, "{condition}");
        }
    }
}
