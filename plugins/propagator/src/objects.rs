//! The controller for one kind.

use std::time::Duration;

use berth_sdk::prelude::*;
use berth_sdk::{Cause, members, random};

use crate::copy::copy;
use crate::replicas;
use crate::type_config::Spec;

const SELECTOR: &str = "berth.dev/propagate=true";
const OWNER: &str = "berth.dev/owner-key";
const PROPAGATED_TO: &str = "berth.dev/propagated-to";
const NOT_PROPAGATED_TO: &str = "berth.dev/not-propagated-to";
/// A member's return wakes the key by itself. Requeueing keeps the key alive until then.
const AWAIT_MEMBER: Duration = Duration::from_secs(60);
const CONFIRM: Duration = Duration::from_secs(5);

pub fn controller(spec: Spec) -> Result<Controller<Dynamic>> {
    let kind = spec.kind();
    let (sources, copies) = (Watch::of_kind(&kind).labels(SELECTOR), Watch::of_kind(&kind));
    let (access, gone) = (Access::to_kind(&kind).patch(), kind.clone());
    Ok(Controller::watching("objects", sources, move |object, cx| propagate(&kind, &object, cx))
        .owns_watch(copies.in_members())
        .access(access)
        .on_gone(move |cx| remove(&gone, cx)))
}

/// This never prunes: a key has one copy in each member, and wants them all.
fn propagate(kind: &Kind, object: &Dynamic, cx: &Context) -> Result<Action> {
    let copy = copy(object);
    let mut members = members()?;
    // A member that hangs can use up a call. Retries start elsewhere, so the others get their turn.
    if cx.failures() > 0 && !members.is_empty() {
        let start = random(2).iter().fold(0, |number, byte| number << 8 | usize::from(*byte));
        let start = start % members.len();
        members.rotate_left(start);
    }

    let (mut have, mut lack, mut failure) = (Vec::new(), Vec::new(), None);
    for member in members {
        let name = member.name;
        if !member.ready {
            lack.push(format!("{name}=NotReady"));
            continue;
        }
        let copies = cx.children_of_kind::<Dynamic>(kind).member(&name);
        let there = Cache::<Dynamic>::of_kind(kind).member(&name).namespace(cx.namespace());
        let Err(error) = replicas::apply(&copies, &there, &copy) else {
            have.push(name);
            continue;
        };
        lack.push(format!("{name}={}", error.reason().unwrap_or("Failed")));
        let message = format!("cannot apply to {name}: {error}");
        Event::warning("PropagationFailed", &message).record();
        // Reading a stranger subscribes to it, so that its going makes way for the copy.
        if !(error.is("NotOwned") && matches!(there.get_raw(cx.name()), Ok(Some(_)))) {
            failure.get_or_insert(Error::new(message));
        }
    }

    let (have, lack) = (list(have), list(lack));
    let reported = |name| object.metadata.annotation(name);
    if (reported(PROPAGATED_TO), reported(NOT_PROPAGATED_TO)) != (have.as_deref(), lack.as_deref())
    {
        report(kind, cx, have, lack)?;
    }
    failure.map_or(Ok(Action::done()), Err)
}

fn report(kind: &Kind, cx: &Context, have: Option<String>, lack: Option<String>) -> Result<()> {
    let annotations = json!({PROPAGATED_TO: have, NOT_PROPAGATED_TO: lack});
    let sources = Api::<Dynamic>::of_kind(kind).namespace(cx.namespace());
    sources.patch(cx.name(), &json!({"metadata": {"annotations": annotations}})).map(drop)
}

/// Prunes in the members that can be read, and comes back for the rest.
fn remove(kind: &Kind, cx: &Context) -> Result<Action> {
    let slash = if cx.namespace().is_empty() { "" } else { "/" };
    let owner = format!("{}:{}{slash}{}", cx.controller(), cx.namespace(), cx.name());
    let mut waiting = false;
    for member in members()? {
        let copies = Cache::<Meta<()>>::of_kind(kind).member(member.name).namespace(cx.namespace());
        match copies.get(cx.name()) {
            // Berth does not prune in a member that came back during this call, so look again.
            Ok(Some(copy)) if copy.annotation(OWNER) == Some(&owner) && !copy.is_deleting() => {
                // One that outlasts a pruning may be a restored one, which Berth keeps.
                let delay = if cx.caused_by(Cause::Requeue) { AWAIT_MEMBER } else { CONFIRM };
                return Ok(Action::requeue_after(delay).prune());
            }
            Ok(_) if member.ready => {}
            _ => waiting = true,
        }
    }
    if waiting {
        return Ok(Action::requeue_after(AWAIT_MEMBER).prune());
    }
    // A source that only lost its label still has the report. One that was deleted or replaced refuses this.
    match report(kind, cx, None, None) {
        Err(error) if !matches!(error.code(), Some(404 | 409 | 422)) => Err(error),
        _ => Ok(Action::done().prune()),
    }
}

fn list(mut items: Vec<String>) -> Option<String> {
    items.sort();
    (!items.is_empty()).then(|| items.join(","))
}
