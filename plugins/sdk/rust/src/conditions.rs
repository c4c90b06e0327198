//! Status conditions.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{now, timestamp};

/// The list in `status.conditions`.
///
/// Start from [`Context::conditions`](crate::Context::conditions), so that other conditions and
/// transition times are kept, and what you set carries the object's generation.
///
/// ```no_run
/// # use berth_sdk::prelude::*;
/// # fn run(cx: &Context) -> Result<()> {
/// let conditions = cx.conditions()?.set("Ready", false, "Scaling", "1 of 3 replicas are up");
/// cx.set_status(&json!({"conditions": conditions}))?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
#[must_use]
pub struct Conditions {
    list: Vec<Condition>,
    #[serde(skip)]
    generation: Option<i64>,
}

/// One condition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// What it is about, such as `Ready`.
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// One word for programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// A sentence for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The object's generation when this was judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When `status` last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
    /// Fields that another writer's conditions have, which must survive a write of the list.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Conditions {
    pub(crate) fn observing(self, generation: Option<i64>) -> Self {
        Self { generation, ..self }
    }

    /// Sets a condition to true, to false or, with `None`, to unknown. Its `lastTransitionTime`
    /// moves only if that is a change.
    pub fn set(
        mut self,
        type_: &str,
        status: impl Into<Option<bool>>,
        reason: &str,
        message: impl Into<String>,
    ) -> Self {
        let status = match status.into() {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        let index = self.list.iter().position(|known| known.type_ == type_).unwrap_or_else(|| {
            self.list.push(Condition { type_: type_.into(), ..Condition::default() });
            self.list.len() - 1
        });
        let condition = &mut self.list[index];
        if condition.status != status || condition.last_transition_time.is_none() {
            condition.last_transition_time = Some(timestamp(now()));
        }
        condition.status = status.into();
        condition.reason = Some(reason.into());
        condition.message = Some(message.into());
        condition.observed_generation = self.generation;
        self
    }

    /// Removes a condition, if it is there.
    pub fn remove(mut self, type_: &str) -> Self {
        self.list.retain(|condition| condition.type_ != type_);
        self
    }

    /// The condition of this type.
    pub fn get(&self, type_: &str) -> Option<&Condition> {
        self.list.iter().find(|condition| condition.type_ == type_)
    }

    /// Whether the condition of this type is there and true.
    pub fn is_true(&self, type_: &str) -> bool {
        self.get(type_).is_some_and(|condition| condition.status == "True")
    }

    /// All the conditions.
    pub fn iter(&self) -> impl Iterator<Item = &Condition> {
        self.list.iter()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const THEN: &str = "2020-01-01T00:00:00Z";

    fn stored() -> Conditions {
        let list = json!([
            {"type": "Theirs", "status": "True", "lastProbeTime": THEN},
            {"type": "Ready", "status": "True", "lastTransitionTime": THEN, "observedGeneration": 1},
        ]);
        serde_json::from_value::<Conditions>(list).unwrap().observing(Some(2))
    }

    #[test]
    fn the_same_status_keeps_its_time_and_others_keep_their_fields() {
        assert_eq!(
            json!(stored().set("Ready", true, "Done", "all is well")),
            json!([
                {"type": "Theirs", "status": "True", "lastProbeTime": THEN},
                {"type": "Ready", "status": "True", "reason": "Done", "message": "all is well",
                 "lastTransitionTime": THEN, "observedGeneration": 2},
            ])
        );
    }

    #[test]
    fn a_new_status_gets_a_new_time() {
        let conditions = stored().set("Ready", None, "Lost", "").remove("Theirs");
        let [ready] = conditions.iter().collect::<Vec<_>>()[..] else { panic!("{conditions:?}") };
        assert_eq!(ready.status, "Unknown");
        assert!(ready.last_transition_time.as_deref() > Some(THEN));
    }
}
