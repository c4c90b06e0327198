//! Objects whose work comes to an end, after which they may be removed.

use jiff::Timestamp;
use serde_json::Value;

use super::judge::{is_custom, judge};
use super::object::Object;
use super::{Mode, Status, Verdict, built_in, kinds};

/// How custom kinds say that their work is done.
const SUCCESS_CONDITIONS: [&str; 3] = ["Complete", "Completed", "Succeeded"];

/// The verdict that still holds once the object has been deleted, if this version proves one.
pub fn final_verdict(object: &Value) -> Option<Verdict> {
    let object = Object(object);
    let has_ttl = object.number("spec.ttlSecondsAfterFinished").is_some();
    match (object.group(), object.kind().as_str()) {
        ("batch", "job") if has_ttl || !object.is_deleting() => kinds::ended(object, "Complete"),
        // A Pod that is deleted is stopped, and then has a phase as if it had ended by itself.
        _ if object.is_deleting() => None,
        ("", "pod") => match object.text("status.phase") {
            "Succeeded" => Some(Verdict::current("it has completed")),
            "Failed" => Some(kinds::failed_pod(object)),
            _ => None,
        },
        (group, _) if is_custom(group) => {
            has_succeeded(object).then(|| Verdict::current("it has completed"))
        }
        _ => built_in::request(object).filter(|it| it.status != Status::InProgress),
    }
}

/// Some custom kinds are also `Completed` when they have failed, so any sign of that counts.
fn has_succeeded(object: Object<'_>) -> bool {
    let has_failed = matches!(object.text("status.phase"), "Failed" | "Error")
        || object.condition("Failed", "True").is_some()
        || object.condition("Succeeded", "False").is_some();
    let is_done = |name| object.condition(name, "True").is_some_and(|it| !it.is_outdated);
    let mode = Mode::Waiting { has_status_subresource: true, exists_is_enough: false };
    // The time matters to no custom kind.
    let was_ready = || judge(object.0, mode, Timestamp::MIN).status == Status::Current;
    !has_failed && SUCCESS_CONDITIONS.into_iter().any(is_done) && was_ready()
}
