//! Letting go of the children whose owner was deleted without its dependants.

use std::collections::HashSet;

use berth_engine::{Child, Job, Orphans, Proof, View};
use berth_model::call::Refusal;
use berth_model::descriptor::Verb;

use super::Children;
use super::dispose::Fate;
use crate::access;
use crate::address::Address;

impl Children {
    /// Before the plugin is called: finds which children are to stay, and lets go of them if the
    /// key's object has gone. Says whether there is proof that the key ever had an object.
    pub async fn prepare(&self, job: &Job, primary: &View) -> Result<bool, Refusal> {
        let (controller, key, object) = (job.controller(), &job.ticket.key, self.scope.object());
        let living = self.scope.is_living();
        let children =
            if living { Vec::new() } else { self.scope.set.children(controller, key, |_| true) };
        object.inspect(|object| controller.orphaning.note_if_orphaning(object));
        note_orphaning(job, &children);
        let now = if living { object.cloned() } else { primary.get(key) };
        let orphans = Orphans {
            of: controller.orphaning.of(key),
            own: object.map(|object| object.uid.clone()),
            living: now.filter(|now| !now.deleting).map(|now| now.uid.clone()),
        };
        // An absent owner is taken for a deleted one only on the word of a child that Berth made.
        let proves = |it: &Child| it.claim.proof == Proof::Written && !orphans.include(&it.claim);
        let is_proved = object.is_some() || children.iter().any(proves);
        self.owner.set_orphans(orphans);
        if self.scope.is_gone() {
            Box::pin(self.orphan(job)).await?;
        }
        if !is_proved {
            Box::pin(self.take_back_all(job)).await?;
        }
        Ok(is_proved)
    }

    /// Takes the marks off the children of owners that were deleted without their dependants.
    pub async fn orphan(&self, job: &Job) -> Result<(), Refusal> {
        let (controller, key) = (job.controller(), &job.ticket.key);
        // A member that is down may have more of them.
        let owned =
            controller.declared.owns.iter().map(|position| &self.scope.set.views[*position]);
        let all_synced = owned.flat_map(View::all_informers).all(|informer| informer.is_synced());
        let mut children = self.scope.set.children(controller, key, |_| true);
        children.retain(|child| self.owner.orphans().include(&child.claim));
        // Those that lost a reference go last, as they tell a host that starts what has happened.
        children.sort_by_key(|child| child.claim.lost_reference);
        let mut finished = all_synced;
        for child in children.into_iter().filter(|_| !self.scope.is_dry_run()) {
            let address = Address::of(&child);
            if !access::may(&self.scope, Verb::Patch, &address) {
                finished = false;
                self.scope.set.report_child(
                    controller,
                    &child.informer,
                    &child.object,
                    &child.claim,
                );
            } else if (all_synced || !child.claim.lost_reference)
                && self.dispose(child, Fate::Orphan).await?
            {
                self.log_about(&address, "child orphaned");
            }
        }
        if finished && self.scope.is_gone() && !self.scope.set.confinement.hides_some() {
            let next = self.scope.set.primary(controller).and_then(|view| view.get(key));
            controller.orphaning.forget(key, next.as_ref().map(|next| &*next.uid));
        }
        Ok(())
    }
}

/// Notes the key's objects that are deleted without their dependants, if no event has told of it.
fn note_orphaning(job: &Job, children: &[Child]) {
    let orphaning = &job.controller().orphaning;
    // The garbage collector's work shows: no reference is left. It also takes a deleted owner's
    // reference off a child that has another owner, which tells nothing.
    let referenced = || children.iter().filter(|child| child.claim.had_reference());
    let attached = referenced().filter(|child| !child.claim.lost_reference);
    let attached = HashSet::<_>::from_iter(attached.map(|child| child.claim.owner_uid()));
    for Child { object, claim, .. } in referenced().filter(|child| child.claim.lost_reference) {
        if let Some(uid) = claim.owner_uid().filter(|uid| !attached.contains(&Some(uid)))
            && object.metadata().owner_references.is_empty()
        {
            orphaning.note(&job.ticket.key, uid);
        }
    }
}
