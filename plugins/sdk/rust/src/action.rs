//! How a reconcile ends.

use std::time::Duration;

use serde::Serialize;

use crate::Result;
use crate::decode::encode;

/// What Berth does after a reconcile that succeeded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Action {
    after: Option<Duration>,
    prune: bool,
}

impl Action {
    /// Waits until the object, a child or something that this call read changes. From a finalizer,
    /// this releases the object.
    pub fn done() -> Self {
        Self { after: None, prune: false }
    }

    /// Calls the key again after this time, or sooner if something changes. From a finalizer, this
    /// keeps holding the object.
    pub fn requeue_after(delay: Duration) -> Self {
        Self { after: Some(delay), prune: false }
    }

    /// Also deletes the key's children that this call did not apply, create or
    /// [keep](crate::Api::keep).
    pub fn prune(self) -> Self {
        Self { prune: true, ..self }
    }
}

/// The answer that the host expects.
pub(crate) fn answer(outcome: Result<Action>) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Answer {
        result: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        after_ms: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        prune: bool,
    }

    encode(&match outcome {
        Ok(Action { after, prune }) => Answer {
            result: if after.is_some() { "requeue" } else { "done" },
            after_ms: after.map(milliseconds),
            message: None,
            prune,
        },
        Err(error) => Answer {
            result: if error.is_terminal() { "terminal" } else { "error" },
            after_ms: None,
            message: Some(error.to_string()),
            prune: false,
        },
    })
}

/// Rounds up, so that a wait until some moment never ends before it.
pub(crate) fn milliseconds(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}
