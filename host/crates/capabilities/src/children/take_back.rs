//! Making a restored child its owner's again.

use std::sync::Arc;

use berth_engine::{Causes, Child, Job, Proof};
use berth_kube::informer::Object;
use berth_model::call::{Refusal, Reply};
use berth_model::child::{self, Mark};
use berth_model::descriptor::Verb;
use berth_model::managed_fields::Provenance;
use serde_json::{Value, json};

use super::Children;
use super::marks::add_key;
use crate::access;
use crate::address::Address;

impl Children {
    /// After a call: takes back the children that Berth did not write, or wrote for an earlier
    /// owner or selector. Reports those that it cannot.
    pub async fn take_back_all(&self, job: &Job) -> Result<(), Refusal> {
        let (controller, living) = (job.controller(), self.scope.is_living());
        // A child's first sign of a restore is in its header. The others are looked for only when
        // its owner is new to the host, as most calls have no such child.
        let thorough = !living || job.ticket.causes.has_any(Causes::INITIAL | Causes::ADDED);
        let unproven = |object: &Object| thorough || object.provenance != Provenance::Here;
        for child in self.scope.set.children(controller, &job.ticket.key, unproven) {
            let Child { object, informer, claim } = &child;
            let address = Address::of(&child);
            let named = self.named.lock().contains(&address.id());
            let written = self.writer.has_written(&address);
            let mark = self.owner.mark_for(job, &address, claim.had_reference());
            let outdated = || {
                claim.mark.as_ref().is_some_and(|old| old.owner != mark.owner)
                    && self.owner.ownership(&address, object).is_some()
            };
            if written || (claim.proof == Proof::Written && !(living && outdated())) {
                continue;
            }
            if !living || (claim.proof == Proof::Unproven && !named) {
                self.scope.set.report_child(controller, informer, object, claim);
            } else if self.may_seal(&address) && self.owner.is_current().await? {
                let mut note = self.scope.begin("take back")?;
                note.subject = address.to_string();
                let sealed = self.take_back(&address, object, &mark).await;
                match self.scope.end(note, sealed.map(|_| Reply::Nothing)) {
                    // It has changed, which wakes the key.
                    Err(Refusal::Error(error)) if [404, 409].contains(&error.code) => {}
                    ended => drop(ended?),
                }
            }
        }
        Ok(())
    }

    pub(crate) fn may_seal(&self, address: &Address) -> bool {
        !self.scope.is_dry_run() && access::may(&self.scope, Verb::Patch, address)
    }

    /// Gives that version of `object` the marks and the owner reference of a child that was just
    /// made, and changes nothing else.
    pub(crate) async fn take_back(
        &self,
        address: &Address,
        object: &Object,
        mark: &Mark,
    ) -> Result<Arc<Object>, Refusal> {
        let mut metadata = sealed(object, &mark.encode());
        add_key(self.scope.require_job("a child")?, &self.scope.set.plugin, &mut metadata);
        if mark.owner_reference && self.scope.is_living() {
            let owner = self.owner.reference(address)?;
            let mut owners = object.value()["metadata"]["ownerReferences"].take();
            let others = owners.as_array_mut().map(std::mem::take).unwrap_or_default().into_iter();
            let others = others.filter(|it| it["controller"] != true && it["uid"] != owner["uid"]);
            metadata["ownerReferences"] = Value::from_iter(others.chain([owner.clone()]));
        }
        let (version, patch) = (Some(&*object.resource_version), json!({"metadata": metadata}));
        let taken = self.writer.merge(address, &object.uid, version, patch).await?;
        if object.provenance != Provenance::Here {
            self.log_about(address, "child taken back");
        }
        Ok(taken)
    }

    /// `written` is the reply to a write of a child. Its `managedFields` prove nothing if the write
    /// changed nothing, or if the second turned between the server's two readings of its clock.
    pub(crate) async fn seal_if_unproven(
        &self,
        address: &Address,
        written: Arc<Object>,
    ) -> Result<Arc<Object>, Refusal> {
        let unproven = written.provenance != Provenance::Here && self.may_seal(address);
        let Some(mark) = unproven.then(|| written.metadata().annotations.mark).flatten() else {
            return Ok(written);
        };
        let patch = json!({"metadata": sealed(&written, &mark)});
        match self.writer.merge(address, &written.uid, None, patch).await {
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
