//! The key's object as an owner: whether it is still there, and which objects are its children.

use std::sync::{Arc, OnceLock};

use berth_engine::{Claim, Job, Orphans, Proof, controlling_owner, marked_owner};
use berth_kube::informer::Object;
use berth_model::call::{CallError, Refusal};
use berth_model::child::{self, Mark};
use berth_model::protocol::Target;
use serde_json::{Value, json};

use crate::address::Address;
use crate::reader::Reader;
use crate::scope::Scope;

pub struct Owner {
    scope: Arc<Scope>,
    reader: Reader,
    /// What the API server said of it, once asked.
    is_current: OnceLock<bool>,
    orphans: OnceLock<Orphans>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ownership {
    Certain,
    /// It was restored, or has lost its owner reference. Either happens just after its owner is
    /// deleted, which the cache may not show yet.
    Doubtful,
}

impl Owner {
    pub(crate) fn new(reader: Reader) -> Self {
        let (is_current, orphans) = Default::default();
        Self { scope: reader.scope.clone(), reader, is_current, orphans }
    }

    /// Call it once, before the plugin is called.
    pub(crate) fn set_orphans(&self, orphans: Orphans) {
        self.orphans.get_or_init(|| orphans);
    }

    pub(crate) fn orphans(&self) -> &Orphans {
        static NONE: Orphans = Orphans { of: Vec::new(), own: None, living: None };
        self.orphans.get().unwrap_or(&NONE)
    }

    /// Whether the server has the key's object as this call was given it: the same one, and no
    /// further on its way out.
    pub(crate) async fn is_current(&self) -> Result<bool, Refusal> {
        let job = self.scope.require_job("a child")?;
        let Some(given) = self.scope.object() else {
            return Ok(job.controller().declared.is_singleton());
        };
        if let Some(known) = self.is_current.get() {
            return Ok(*known);
        }
        let now = self.look_up(job).await?;
        let current = now.is_some_and(|now| now.uid == given.uid && now.deleting == given.deleting);
        Ok(*self.is_current.get_or_init(|| current))
    }

    /// What the marks of the object at `address` amount to, if they are this key's.
    pub(crate) fn claim(&self, address: &Address, object: &Object) -> Option<Claim> {
        let job = self.scope.job.as_ref()?;
        let parent = self.scope.set.parent(job.controller(), object);
        let claim = parent.claim(&address.kind, address.cluster.member(), object);
        claim.filter(|claim| claim.key == job.ticket.key)
    }

    pub(crate) fn address(&self, job: &Job) -> Address {
        let view =
            self.scope.set.primary(job.controller()).expect("only keys with objects come here");
        Address {
            cluster: self.scope.set.environment.cluster.clone(),
            kind: view.watch.reach.kind.clone(),
            key: job.ticket.key.clone(),
            subresource: String::new(),
        }
    }

    /// The key's object as the server has it now.
    pub async fn look_up(&self, job: &Job) -> Result<Option<Object>, Refusal> {
        self.reader.look_up(&self.address(job)).await
    }

    /// What an object that holds the finalizer should remember of the watch that admits it.
    pub fn selection(&self, job: &Job, object: &Object) -> Option<String> {
        let view = self.scope.set.primary(job.controller())?;
        let informer = view.informer(None, object.key.namespace())?;
        informer.spec.has_selectors().then(|| view.selection(object).encode())
    }

    /// An object that has gone from a watch with selectors may only have left them.
    pub(crate) async fn exists(&self) -> bool {
        let Some(job) = self.scope.job.as_ref().filter(|_| self.scope.is_gone()) else {
            return true;
        };
        let Some(gone) = self.scope.object() else { return false };
        self.selection(job, gone).is_some()
            && matches!(self.look_up(job).await, Ok(Some(now)) if now.uid == gone.uid)
    }

    /// Answers `ownerReferenceIfPossible`. The garbage collector looks for an owner only in the
    /// object's own cluster and namespace, and among cluster-scoped objects.
    pub(crate) fn decide_reference(&self, target: &mut Target) {
        let reaches = |owner: &Arc<Object>| match owner.key.namespace() {
            "" => true,
            namespace => target.namespace.as_deref() == Some(namespace),
        };
        let is_possible = target.member.is_none() && self.scope.live_object().is_some_and(reaches);
        target.owner_reference |= target.owner_reference_if_possible && is_possible;
    }

    pub(crate) fn reference(&self, address: &Address) -> Result<Value, CallError> {
        let owner = self.scope.primary_reference();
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

    pub(crate) fn mark_for(&self, job: &Job, address: &Address, owner_reference: bool) -> Mark {
        let owner = self.scope.set.primary(job.controller()).zip(self.scope.object());
        Mark {
            resource: address.kind.qualified(),
            key: address.key.to_string(),
            member: address.cluster.member().map(str::to_owned),
            owner: owner.map(|(view, object)| view.selection(object)),
            owner_reference,
        }
    }

    /// Whether any change to `object` wakes this key, as its owner.
    pub(crate) fn is_marked(&self, object: &Object) -> bool {
        self.scope.job.as_ref().is_some_and(|job| {
            let name = &job.controller().declared.name;
            let owner = marked_owner(&self.scope.set.plugin, name, object);
            owner.as_ref() == Some(&job.ticket.key) && job.ticket.deletion.is_none()
        })
    }

    /// How well `object` is known to be this key's child. None for a stranger.
    pub(crate) fn ownership(&self, address: &Address, object: &Object) -> Option<Ownership> {
        let primary = self.scope.set.primary(self.scope.job.as_ref()?.controller());
        let uid = self.scope.object().map(|owner| &*owner.uid);
        let is_copy = || {
            let mark = object.metadata().annotations.mark.as_deref().and_then(Mark::decode);
            mark.is_some_and(|mark| !mark.fits(&address.kind.qualified(), &object.key))
        };
        match self.claim(address, object) {
            // An earlier object of this name has left it behind.
            Some(claim) if claim.owner_uid() != uid && self.is_orphan(&claim) => None,
            Some(claim) if claim.proof == Proof::Written && !claim.lost_reference => {
                Some(Ownership::Certain)
            }
            Some(_) => Some(Ownership::Doubtful),
            // A copy that has kept its owner reference.
            None if is_copy() => None,
            None => {
                let (_, owner) = controlling_owner(&primary?.watch.reach.kind, object.metadata())?;
                (uid? == owner).then_some(Ownership::Certain)
            }
        }
    }

    fn is_orphan(&self, claim: &Claim) -> bool {
        let orphans = self.orphans();
        claim.proof == Proof::Written && !orphans.are_own() && orphans.include(claim)
    }

    /// Fails unless the key may write `existing` as its child. Says how well it is known as one.
    pub(crate) async fn require_child(
        &self,
        address: &Address,
        existing: &Object,
    ) -> Result<Ownership, Refusal> {
        match self.ownership(address, existing) {
            Some(Ownership::Certain) => Ok(Ownership::Certain),
            Some(Ownership::Doubtful) => {
                self.require_current(address).await.map(|()| Ownership::Doubtful)
            }
            None => {
                let message = format!("{address} exists and is not this key's child");
                Err(CallError::new(409, "NotOwned", message).into())
            }
        }
    }

    /// Fails if the owner reference that a write would add to `existing` could be a dead one, for
    /// which the garbage collector would delete it.
    pub(crate) async fn require_for(
        &self,
        address: &Address,
        existing: &Object,
    ) -> Result<(), Refusal> {
        let owner = self.scope.object();
        let owners = existing.metadata().owner_references;
        match owner.is_some_and(|owner| owners.iter().any(|it| *it.uid == *owner.uid)) {
            true => Ok(()),
            false => self.require_current(address).await,
        }
    }

    async fn require_current(&self, address: &Address) -> Result<(), Refusal> {
        let message = || format!("{address} is left as it is, since its owner has been deleted");
        let current = self.is_current().await?.then_some(());
        Ok(current.ok_or_else(|| CallError::new(409, "Conflict", message()))?)
    }

    /// The plugin as which to apply over `existing`: in a dry run, the one that has it as this
    /// key's child, so that a shadow's diff shows only what it would do otherwise.
    pub(crate) fn shadowed(&self, address: &Address, existing: Option<&Object>) -> String {
        let existing =
            existing.filter(|it| self.scope.is_dry_run() && self.ownership(address, it).is_some());
        let other = existing.and_then(|object| object.labels.get(child::PLUGIN_LABEL));
        other.unwrap_or(&self.scope.set.plugin).to_owned()
    }
}
