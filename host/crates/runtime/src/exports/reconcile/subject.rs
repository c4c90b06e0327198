//! What a key's turn is about: an object, its deletion, or nothing that the plugin may act on.

use std::sync::Arc;

use berth_capabilities::{Capabilities, Subject};
use berth_engine::{Causes, Child, Job, View};
use berth_kube::informer::{Informer, Object};
use berth_model::call::Refusal;
use berth_model::child;

/// Finds the subject, and notes it for the call. None if there is nothing to call the plugin for.
pub async fn find(call: &Capabilities, job: &Job) -> Result<Option<Subject>, Refusal> {
    let Some(view) = job.set.primary(job.controller()) else {
        return Ok(Some(Subject::default()));
    };
    let Some(informer) = view.informer(None, job.ticket.key.namespace()) else {
        return Ok(None);
    };
    let subject = match &job.ticket.deletion {
        Some(deletion) => {
            Box::pin(departed(call, job, view, &informer, deletion.object.clone())).await?
        }
        None => present(call, job, view, &informer).await?,
    };
    let Some(subject) = subject else { return Ok(None) };
    call.scope.set_subject(subject.clone());
    let is_proved = match job.controller().declared.owns.is_empty() {
        true => subject.object.is_some(),
        false => call.children.prepare(job, view).await?,
    };
    Ok(is_proved.then_some(subject))
}

async fn present(
    call: &Capabilities,
    job: &Job,
    view: &View,
    informer: &Informer,
) -> Result<Option<Subject>, Refusal> {
    let Some(mut object) = view.get(&job.ticket.key) else { return Ok(None) };
    let (controller, settings) = (job.controller(), &job.set.settings);
    if let Some(finalizer) = &controller.declared.finalizer {
        let held = controller.holds(&object);
        if object.deleting && !held {
            // It was released, or never held: a call would make again what was cleaned up.
            return Ok(None);
        }
        let may_write = !object.deleting && !settings.retire && !settings.dry_run;
        if may_write && (!held || selection_is_due(call, job, &object, finalizer)) {
            match Box::pin(call.finalizers.set(job, object.clone(), finalizer, true)).await {
                Ok(after) => match after.and_then(|after| informer.spec.form().of(&after)) {
                    Some(after) => object = after.into(),
                    None => return Ok(None),
                },
                // An outdated selection proves nothing, and so does no harm.
                Err(Refusal::Error(_)) if held => {}
                Err(refusal) => return Err(refusal),
            }
        }
    }
    let finalizing = object.deleting && controller.holds(&object);
    Ok(Some(Subject { object: Some(object), finalizing, gone: false }))
}

/// An object that the first release left is not written at a start just to get one.
fn selection_is_due(call: &Capabilities, job: &Job, object: &Object, finalizer: &str) -> bool {
    let remembered = object.annotations().remove(&child::selection_annotation(finalizer));
    let occasion = job.ticket.causes.has_any(Causes::ADDED | Causes::MODIFIED | Causes::RESYNC);
    remembered != call.owner.selection(job, object) && (remembered.is_some() || occasion)
}

/// `last` is the object that an event took from the store, if one did.
async fn departed(
    call: &Capabilities,
    job: &Job,
    view: &View,
    informer: &Informer,
    last: Option<Arc<Object>>,
) -> Result<Option<Subject>, Refusal> {
    let controller = job.controller();
    // An orphan's object may be on its way to the store, and one that left the selectors
    // still has its finalizer. Only the server knows.
    let unsure = last.is_none()
        || (controller.declared.finalizer.is_some() && informer.spec.has_selectors());
    let live = if unsure { call.owner.look_up(job).await? } else { None };
    let Some(live) = live.filter(|live| last.as_ref().is_none_or(|last| last.uid == live.uid))
    else {
        return Ok(Some(Subject { object: last, gone: true, finalizing: false }));
    };
    if informer.spec.selects(&live) {
        return Ok(None);
    }
    let finalizing = controller.holds(&live);
    if last.is_none() && !(finalizing && live.deleting) {
        let children = job.set.children(controller, &live.key, |_| true);
        if !finalizing && children.is_empty() {
            return Ok(None);
        }
        if !has_left(job, view, &live, &children) {
            controller.orphaning.note_if_orphaning(&live);
            controller.kept.add_unselected(informer, &live);
            return Ok(None);
        }
    }
    let object = informer.spec.form().of(&live).map(Arc::new);
    Ok(Some(Subject { object, gone: true, finalizing }))
}

/// Whether these very selectors once admitted `object`, so that it is the object that has changed.
fn has_left(job: &Job, view: &View, object: &Object, children: &[Child]) -> bool {
    let (controller, selection) = (job.controller(), view.selection(object));
    let finalizer = controller.declared.finalizer.as_ref().filter(|_| controller.holds(object));
    match finalizer.and_then(|it| object.annotations().remove(&child::selection_annotation(it))) {
        Some(remembered) => serde_json::from_str(&remembered).is_ok_and(|it| selection == it),
        None => {
            let mut marks =
                children.iter().filter_map(|child| child.claim.mark.as_ref()).peekable();
            marks.peek().is_some() && marks.all(|mark| mark.owner.as_ref() == Some(&selection))
        }
    }
}
