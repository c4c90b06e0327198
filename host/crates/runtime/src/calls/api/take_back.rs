//! Making a restored child its owner's again.

use std::sync::Arc;

use berth_engine::{Causes, Child, Job, Proof};
use berth_kube::informer::Object;
use berth_model::call::{Refusal, Reply};
use berth_model::child::{self, Mark};
use berth_model::descriptor::Verb;
use berth_model::managed_fields::Provenance;
use serde_json::{Value, json};

use super::address::Address;
use super::children::add_key;
use crate::calls::invocation::Invocation;

impl Invocation {
    /// Whether the server has the key's object as this call was given it: the same one, and no
    /// further on its way out.
    pub(super) async fn owner_is_current(&self) -> Result<bool, Refusal> {
        let job = self.job("a child")?;
        let (given, known) = {
            let state = self.state.lock();
            (state.object.clone(), state.owner_is_current)
        };
        let Some(given) = given else { return Ok(job.controller().declared.primary.is_none()) };
        if let Some(known) = known {
            return Ok(known);
        }
        let now = self.look_up_primary(job).await?;
        let current = now.is_some_and(|now| now.uid == given.uid && now.deleting == given.deleting);
        self.state.lock().owner_is_current = Some(current);
        Ok(current)
    }

    /// After a call: takes back the children that Berth did not write, or wrote for an earlier
    /// owner or selector. Reports those that it cannot.
    pub(in crate::calls) async fn take_back_children(&self, job: &Job) -> Result<(), Refusal> {
        let (controller, living) = (job.controller(), self.state.lock().is_living());
        // A child's first sign of a restore is in its header. The others are looked for only when
        // its owner is new to the host, as most calls have no such child.
        let thorough = !living || job.ticket.causes.has_any(Causes::INITIAL | Causes::ADDED);
        let unproven = |object: &Object| thorough || object.provenance != Provenance::Here;
        for child in self.set.children(controller, &job.ticket.key, unproven) {
            let Child { object, informer, claim } = &child;
            let address = Address::of(&child);
            let (named, written) = {
                let state = self.state.lock();
                (state.children.contains(&address.id()), state.written.contains_key(&address.id()))
            };
            let mark = self.mark_for(job, &address, claim.had_reference());
            let outdated = || {
                claim.mark.as_ref().is_some_and(|old| old.owner != mark.owner)
                    && self.kinship(&address, object).is_some()
            };
            if written || (claim.proof == Proof::Written && !(living && outdated())) {
                continue;
            }
            if !living || (claim.proof == Proof::Unproven && !named) {
                self.set.report_child(controller, informer, object, claim);
            } else if self.may_seal(&address) && self.owner_is_current().await? {
                let mut note = self.begin("take back")?;
                note.subject = address.to_string();
                let sealed = self.take_back(&address, object, &mark).await;
                match self.end(note, sealed.map(|_| Reply::Nothing)) {
                    // It has changed, which wakes the key.
                    Err(Refusal::Error(error)) if [404, 409].contains(&error.code) => {}
                    ended => drop(ended?),
                }
            }
        }
        Ok(())
    }

    pub(super) fn may_seal(&self, address: &Address) -> bool {
        !self.set.settings.dry_run && self.may(Verb::Patch, address)
    }

    /// Gives that version of `object` the marks and the owner reference of a child that was just
    /// made, and changes nothing else.
    pub(super) async fn take_back(
        &self,
        address: &Address,
        object: &Object,
        mark: &Mark,
    ) -> Result<Arc<Object>, Refusal> {
        let mut metadata = sealed(object, &mark.encode());
        add_key(self.job("a child")?, &self.set.plugin, &mut metadata);
        if mark.owner_reference && self.state.lock().is_living() {
            let owner = self.owner_reference(address)?;
            let mut owners = object.value()["metadata"]["ownerReferences"].take();
            let others = owners.as_array_mut().map(std::mem::take).unwrap_or_default().into_iter();
            let others = others.filter(|it| it["controller"] != true && it["uid"] != owner["uid"]);
            metadata["ownerReferences"] = Value::from_iter(others.chain([owner.clone()]));
        }
        let (version, patch) = (Some(&*object.resource_version), json!({"metadata": metadata}));
        let taken = self.patch_marks(address, &object.uid, version, patch).await?;
        if object.provenance != Provenance::Here {
            self.log_about(address, "child taken back");
        }
        Ok(taken)
    }

    /// `written` is the reply to a write of a child. Its `managedFields` prove nothing if the write
    /// changed nothing, or if the second turned between the server's two readings of its clock.
    pub(super) async fn seal_if_unproven(
        &self,
        address: &Address,
        written: Arc<Object>,
    ) -> Result<Arc<Object>, Refusal> {
        let unproven = written.provenance != Provenance::Here && self.may_seal(address);
        let Some(mark) = unproven.then(|| written.metadata().annotations.mark).flatten() else {
            return Ok(written);
        };
        let patch = json!({"metadata": sealed(&written, &mark)});
        match self.patch_marks(address, &written.uid, None, patch).await {
            // The plugin's write has succeeded, and the key's next change tries this again.
            Err(Refusal::Error(_)) => Ok(written),
            sealed => sealed,
        }
    }
}

fn sealed(object: &Object, mark: &str) -> Value {
    let seal = child::seal(&object.uid, mark);
    json!({"annotations": {child::MARK_ANNOTATION: mark, child::SEAL_ANNOTATION: seal}})
}
