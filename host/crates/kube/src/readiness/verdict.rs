//! What the readiness rules are asked, and what they answer.

use berth_model::text::{MAX_MESSAGE, clip};
use serde::Serialize;

use super::object::Condition;

/// Which rules apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Those of kstatus.
    Plain,
    /// Those of kstatus, stricter where they would end a wait too early.
    Waiting {
        /// Whether discovery lists a `status` subresource for the kind.
        has_status_subresource: bool,
        /// Whether a kind for which kstatus asks no status is excused from reporting one.
        exists_is_enough: bool,
    },
}

/// The statuses of kstatus. Only `Current` is ready, and only `Failed` is not worth waiting on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Status {
    Current,
    InProgress,
    Failed,
    Terminating,
    NotFound,
}

/// How ready an object is, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub status: Status,
    /// It may quote the object, so escape it for a terminal.
    pub message: String,
    /// The object is `Current` only because no rule had anything to go on.
    #[serde(skip)]
    pub merely_exists: bool,
}

impl Mode {
    /// Whether an object must report that it is ready, where kstatus would not ask.
    pub(super) fn needs_status(self) -> bool {
        matches!(self, Self::Waiting { exists_is_enough: false, .. })
    }

    /// Whether a condition is to be believed.
    pub(super) fn counts(self, condition: Condition<'_>) -> bool {
        self == Self::Plain || !condition.is_outdated
    }
}

impl Verdict {
    pub fn new(status: Status, message: impl AsRef<str>) -> Self {
        Self { status, message: clip(message.as_ref(), MAX_MESSAGE).into(), merely_exists: false }
    }

    pub fn current(message: impl AsRef<str>) -> Self {
        Self::new(Status::Current, message)
    }

    pub fn in_progress(message: impl AsRef<str>) -> Self {
        Self::new(Status::InProgress, message)
    }

    pub(super) fn failed(message: impl AsRef<str>) -> Self {
        Self::new(Status::Failed, message)
    }
}
