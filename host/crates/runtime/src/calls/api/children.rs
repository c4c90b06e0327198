//! Marking objects as a key's children, and telling them from strangers.

use berth_engine::{self, Claim, Job, Proof};
use berth_kube::informer::Object;
use berth_model::call::{CallError, Refusal, Reply};
use berth_model::child::{self, Mark};
use berth_model::key::Key;
use berth_model::kind::group_of;
use berth_model::protocol::Target;
use serde_json::{Value, json};

use super::address::{self, Address};
use crate::calls::invocation::{Invocation, Note};

impl Invocation {
    /// Adds to `body` the owner reference and the marks that `target` asks for, all but the
    /// [`Mark`], which it gives.
    pub(super) fn mark(
        &self,
        target: &Target,
        address: &Address,
        body: &mut Value,
        plugin: &str,
    ) -> Result<Option<Mark>, CallError> {
        if !target.child && !target.owner_reference {
            return Ok(None);
        }
        let job = self.job("a child or an owner reference")?;
        let metadata = &mut body["metadata"];
        let maps = ["labels", "annotations"].map(|field| &metadata[field]);
        let owners = &metadata["ownerReferences"];
        if !maps.iter().all(|map| map.is_object() || map.is_null())
            || !(owners.is_array() || owners.is_null())
        {
            return Err(CallError::bad_request(
                "labels and annotations are objects, and ownerReferences a list",
            ));
        }
        if !address.subresource.is_empty() {
            return Err(CallError::bad_request("a subresource cannot be a child or have an owner"));
        }
        if target.owner_reference {
            let mut owners = owners.as_array().cloned().unwrap_or_default();
            let owner = self.owner_reference(address)?;
            owners.retain(|other| other["uid"] != owner["uid"]);
            // The garbage collector would delete what it was told to leave.
            owners.extend((!self.state.lock().orphans.are_own()).then_some(owner));
            metadata["ownerReferences"] = owners.into();
        }
        if !target.child {
            return Ok(None);
        }
        // Those that were copied from another child would be taken for this one's.
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|name, _| !child::ANNOTATIONS.contains(&name.as_str()));
        }
        add_key(job, plugin, metadata);
        self.require_owning_watch(job, address, &metadata["labels"])?;
        Ok(Some(self.mark_for(job, address, target.owner_reference)))
    }

    pub(super) fn mark_for(&self, job: &Job, address: &Address, owner_reference: bool) -> Mark {
        let owner = self.set.primary(job.controller()).zip(self.state.lock().object.clone());
        Mark {
            resource: address.kind.qualified(),
            key: address.key.to_string(),
            member: address.cluster.member().map(str::to_owned),
            owner: owner.map(|(view, object)| view.selection(&object)),
            owner_reference,
        }
    }

    pub(super) fn owner_reference(&self, address: &Address) -> Result<Value, CallError> {
        let owner = self.primary_reference();
        let owner = owner
            .ok_or_else(|| CallError::bad_request("this call has no object to be the owner"))?;
        let namespace = owner.namespace.as_deref().unwrap_or_default();
        // The garbage collector deletes an object whose owner it cannot find beside it.
        if address.cluster.member().is_some() || !["", address.key.namespace()].contains(&namespace)
        {
            return Err(CallError::bad_request(format!(
                "an owner reference cannot reach {address} from the namespace {namespace:?}; use `child` alone"
            )));
        }
        Ok(json!({
            "apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid,
            "controller": true, "blockOwnerDeletion": true,
        }))
    }

    /// A child that no watch holds could be neither repaired nor pruned.
    fn require_owning_watch(
        &self,
        job: &Job,
        address: &Address,
        labels: &Value,
    ) -> Result<(), CallError> {
        let labels = labels.as_object().into_iter().flatten();
        let labels =
            labels.map(|(name, value)| (name, value.as_str().unwrap_or_default())).collect();
        let holds = |(position, _): &(usize, _)| {
            job.controller().declared.owns.contains(position)
                && self.set.views[*position].watch.labels.matches(&labels)
        };
        match self.covering(address).into_iter().find(holds) {
            Some((position, _)) => self.usable(position, address.cluster.member()).map(drop),
            None => Err(CallError::not_declared(format!(
                "to have {address} as a child, the controller must own a watch that selects it"
            ))),
        }
    }

    pub(in crate::calls) fn keep(
        &self,
        target: &Target,
        note: &mut Note,
    ) -> Result<Reply, CallError> {
        let (job, kind) = (self.job("keep")?, &target.kind);
        let key = key_of(target);
        note.subject = format!("{kind} {key}");
        // What names no child spares none, and the child that was meant would be pruned.
        let owned =
            job.controller().declared.owns.iter().map(|at| &self.set.views[*at].watch.reach);
        let mut owned = owned.filter(|reach| reach.members == target.member.is_some());
        let Some(reach) = owned.find(|reach| reach.kind.is(&target.api_version, kind)) else {
            let message = format!("to keep a {kind}, the controller must own a watch of that kind");
            return Err(CallError::not_declared(message));
        };
        match (key.name(), key.namespace(), reach.cluster_scoped) {
            ("", ..) => Err(CallError::bad_request(format!("the {kind} needs a name"))),
            (_, "", false) => Err(CallError::bad_request(format!("a {kind} needs a namespace"))),
            (_, "", true) | (_, _, false) => {
                self.keep_child(target);
                Ok(Reply::Nothing)
            }
            (_, _, true) => Err(CallError::bad_request(format!("a {kind} has no namespace"))),
        }
    }

    /// Spares the object that `target` names in this call's pruning.
    pub(super) fn keep_child(&self, target: &Target) {
        let group = group_of(&target.api_version);
        let id = address::id(target.member.as_deref(), group, &target.kind, &key_of(target));
        self.state.lock().children.insert(id);
    }

    /// Whether any change to `object` wakes this key, as its owner.
    pub(super) fn is_marked(&self, object: &Object) -> bool {
        self.job.as_ref().is_some_and(|job| {
            let name = &job.controller().declared.name;
            let owner = berth_engine::marked_owner(&self.set.plugin, name, object);
            owner.as_ref() == Some(&job.ticket.key) && job.ticket.deletion.is_none()
        })
    }

    /// What the marks of the object at `address` amount to, if they are this key's.
    pub(super) fn claim(&self, address: &Address, object: &Object) -> Option<Claim> {
        let job = self.job.as_ref()?;
        let parent = self.set.parent(job.controller(), object);
        let claim = parent.claim(&address.kind, address.cluster.member(), object);
        claim.filter(|claim| claim.key == job.ticket.key)
    }

    /// How well `object` is known to be this key's child. None for a stranger.
    pub(super) fn kinship(&self, address: &Address, object: &Object) -> Option<Kinship> {
        let primary = self.set.primary(self.job.as_ref()?.controller());
        let owner = self.state.lock().object.clone();
        let uid = owner.as_ref().map(|owner| &*owner.uid);
        let is_copy = || {
            let mark = object.metadata().annotations.mark.as_deref().and_then(Mark::decode);
            mark.is_some_and(|mark| !mark.fits(&address.kind.qualified(), &object.key))
        };
        match self.claim(address, object) {
            // An earlier object of this name has left it behind.
            Some(claim) if claim.owner_uid() != uid && self.is_orphan(&claim) => None,
            Some(claim) if claim.proof == Proof::Written && !claim.lost_reference => {
                Some(Kinship::Certain)
            }
            Some(_) => Some(Kinship::Doubtful),
            // A copy that has kept its owner reference.
            None if is_copy() => None,
            None => {
                let (_, owner) =
                    berth_engine::controlling_owner(&primary?.watch.reach.kind, object)?;
                (uid? == owner).then_some(Kinship::Certain)
            }
        }
    }

    fn is_orphan(&self, claim: &Claim) -> bool {
        let orphans = &self.state.lock().orphans;
        claim.proof == Proof::Written && !orphans.are_own() && orphans.include(claim)
    }

    /// Fails unless the key may write `existing` as its child.
    pub(super) async fn require_child(
        &self,
        address: &Address,
        existing: &Object,
    ) -> Result<(), Refusal> {
        match self.kinship(address, existing) {
            Some(Kinship::Certain) => Ok(()),
            Some(Kinship::Doubtful) => self.require_owner(address).await,
            None => {
                let message = format!("{address} exists and is not this key's child");
                Err(CallError::new(409, "NotOwned", message).into())
            }
        }
    }

    /// Fails if the owner reference that a write would add to `existing` could be a dead one, for
    /// which the garbage collector would delete it.
    pub(super) async fn require_owner_for(
        &self,
        address: &Address,
        existing: &Object,
    ) -> Result<(), Refusal> {
        let owner = self.state.lock().object.clone();
        let owners = existing.metadata().owner_references;
        match owner.is_some_and(|owner| owners.iter().any(|it| *it.uid == *owner.uid)) {
            true => Ok(()),
            false => self.require_owner(address).await,
        }
    }

    async fn require_owner(&self, address: &Address) -> Result<(), Refusal> {
        let message = || format!("{address} is left as it is, since its owner has been deleted");
        let current = self.owner_is_current().await?.then_some(());
        Ok(current.ok_or_else(|| CallError::new(409, "Conflict", message()))?)
    }

    /// The plugin as which to apply over `existing`: in a dry run, the one that has it as this
    /// key's child, so that a shadow's diff shows only what it would do otherwise.
    pub(super) fn shadowed(&self, address: &Address, existing: Option<&Object>) -> String {
        let existing =
            existing.filter(|it| self.set.settings.dry_run && self.kinship(address, it).is_some());
        let other = existing.and_then(|object| object.labels.get(child::PLUGIN_LABEL));
        other.unwrap_or(&self.set.plugin).to_owned()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kinship {
    Certain,
    /// It was restored, or has lost its owner reference. Either happens just after its owner is
    /// deleted, which the cache may not show yet.
    Doubtful,
}

/// Adds the labels and the annotation that name the key.
pub(super) fn add_key(job: &Job, plugin: &str, metadata: &mut Value) {
    let (controller, key) = (&job.controller().declared.name, &job.ticket.key);
    metadata["labels"][child::PLUGIN_LABEL] = plugin.into();
    metadata["labels"][child::OWNER_LABEL] = child::owner(plugin, controller, key).into();
    metadata["annotations"][child::KEY_ANNOTATION] = child::owner_key(controller, key).into();
}

fn key_of(target: &Target) -> Key {
    let [namespace, name] = [&target.namespace, &target.name].map(|it| it.as_deref().unwrap_or(""));
    Key::new(namespace, name)
}
