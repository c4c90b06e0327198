//! Marking objects as a key's children, and pruning those that it no longer wants.

use std::sync::Arc;

use serde_json::{Value, json};

use super::address::{self, Address};
use super::write::ATTEMPTS;
use crate::calls::invocation::{Invocation, Note};
use crate::controller::{self, Job, Read, View};
use crate::informer::Object;
use crate::model::call::{CallError, Refusal, Reply};
use crate::model::child;
use crate::model::descriptor::Verb;
use crate::model::key::Key;
use crate::model::kind::group_of;
use crate::model::protocol::Target;

impl Invocation {
    /// Adds to `body` the marks and the owner reference that `target` asks for.
    pub(super) fn mark(
        &self,
        target: &Target,
        address: &Address,
        body: &mut Value,
        plugin: &str,
    ) -> Result<(), CallError> {
        if !target.child && !target.owner_reference {
            return Ok(());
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
            metadata["ownerReferences"] = Value::from_iter(owners.into_iter().chain([owner]));
        }
        if target.child {
            let (controller, key) = (&job.controller().declared.name, &job.ticket.key);
            metadata["labels"][child::PLUGIN_LABEL] = plugin.into();
            metadata["labels"][child::OWNER_LABEL] = child::owner(plugin, controller, key).into();
            metadata["annotations"][child::KEY_ANNOTATION] =
                child::owner_key(controller, key).into();
            // One that was copied from another child would be taken for this one's.
            metadata["annotations"]
                .as_object_mut()
                .map(|all| all.remove(child::APPLIED_ANNOTATION));
            self.require_owning_watch(job, address, &metadata["labels"])?;
        }
        Ok(())
    }

    fn owner_reference(&self, address: &Address) -> Result<Value, CallError> {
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

    pub(in crate::calls) fn keep(&self, target: &Target, _: &mut Note) -> Result<Reply, CallError> {
        self.keep_child(target);
        Ok(Reply::Nothing)
    }

    /// Spares the object that `target` names in this call's pruning.
    pub(super) fn keep_child(&self, target: &Target) {
        let key = Key::new(
            target.namespace.as_deref().unwrap_or_default(),
            target.name.as_deref().unwrap_or_default(),
        );
        let group = group_of(&target.api_version);
        let id = address::id(target.member.as_deref(), group, &target.kind, &key);
        self.state.lock().children.insert(id);
    }

    /// Whether any change to `object` wakes this key, as its owner.
    pub(super) fn is_marked(&self, object: &Object) -> bool {
        self.job.as_ref().is_some_and(|job| {
            let name = &job.controller().declared.name;
            let owner = controller::marked_owner(&self.set.plugin, name, object);
            owner.as_ref() == Some(&job.ticket.key) && job.ticket.deletion.is_none()
        })
    }

    /// Whether `object` has this key's marks, or the primary object as its controlling owner.
    pub(super) fn is_child(&self, object: &Object, plugin: &str) -> bool {
        let Some(job) = &self.job else { return false };
        let controller = job.controller();
        let marked = controller::marked_owner(plugin, &controller.declared.name, object);
        let referenced = || {
            let (_, uid) = controller::controlling_owner(
                &self.set.primary(controller)?.watch.reach.kind,
                object,
            )?;
            Some(*self.state.lock().object.as_ref()?.uid == *uid)
        };
        marked.as_ref() == Some(&job.ticket.key) || referenced() == Some(true)
    }

    /// The plugin as which to apply over `existing`: in a dry run, the one that has it as this
    /// key's child, so that a shadow's diff shows only what it would do otherwise.
    pub(super) fn shadowed(&self, existing: Option<&Object>) -> String {
        let existing = existing.filter(|_| self.set.settings.dry_run);
        let other = existing.and_then(|object| {
            object.labels.get(child::PLUGIN_LABEL).filter(|plugin| self.is_child(object, plugin))
        });
        other.unwrap_or(&self.set.plugin).to_owned()
    }

    /// Deletes the key's children that this call did not apply. One failure does not spare the rest.
    pub(in crate::calls) async fn prune(&self, job: &Job) -> Result<(), Refusal> {
        let mut result = Ok(());
        for position in &job.controller().declared.owns {
            for member in self.prunable(job, &self.set.views[*position]) {
                for target in self.unwanted(job, *position, member) {
                    let mut note = self.begin("prune")?;
                    let deleted = self.delete_child(target, &mut note).await;
                    match self.end(note, deleted) {
                        Err(Refusal::Error(error)) => result = result.and(Err(error.into())),
                        other => drop(other?),
                    }
                }
            }
        }
        result
    }

    /// Deletes the child as it was cached. If it has changed, it may no longer be this key's.
    async fn delete_child(&self, mut target: Target, note: &mut Note) -> Result<Reply, Refusal> {
        for _ in 1..ATTEMPTS {
            match self.delete(target.clone(), note).await {
                Err(Refusal::Error(error)) if error.code == 409 => {}
                ended => return ended,
            }
            let now = self.look_up(&self.address(&target, &[Verb::Delete], note).await?).await?;
            let is_ours = |now: &Object| self.is_child(now, &self.shadowed(Some(now)));
            let marked =
                |now: &Object| now.labels.get(child::OWNER_LABEL).is_some() && is_ours(now);
            let Some(now) =
                now.filter(|now| target.uid.as_deref() == Some(&now.uid) && marked(now))
            else {
                note.outcome = Some("spared");
                return Ok(Reply::Nothing);
            };
            target.resource_version = Some(now.resource_version.into());
        }
        self.delete(target, note).await
    }

    /// The clusters in which the call has had its chance to apply. It may have passed over a
    /// member that was down at any moment since it began.
    fn prunable(&self, job: &Job, view: &View) -> Vec<Option<String>> {
        if !view.watch.reach.members {
            return vec![None];
        }
        job.subscribe(Read::Members);
        let members = self.set.members().into_iter();
        let steady =
            members.filter(|(_, m)| m.ready.as_ref().is_ok_and(|since| *since < job.started));
        steady.map(|(name, _)| Some(name)).collect()
    }

    fn unwanted(&self, job: &Job, position: usize, member: Option<String>) -> Vec<Target> {
        let (view, plugin) = (&self.set.views[position], &self.set.plugin);
        let (kind, controller) = (&view.watch.reach.kind, &job.controller().declared.name);
        let label = child::owner(plugin, controller, &job.ticket.key);
        let mut children = Vec::new();
        for informer in self.usable(position, member.as_deref()).unwrap_or_default() {
            if self.set.settings.dry_run {
                children.extend(self.shadowed_children(&informer));
                continue;
            }
            let store = informer.store();
            children
                .extend(store.by_index(&controller::children_index(), &label).into_iter().cloned());
        }
        let state = self.state.lock();
        children.retain(|child| {
            let id = address::id(member.as_deref(), kind.group(), kind.kind(), &child.key);
            let plugin =
                child.labels.get(child::PLUGIN_LABEL).filter(|_| self.set.settings.dry_run);
            let plugin = plugin.unwrap_or(&self.set.plugin);
            !child.deleting
                && !state.children.contains(&id)
                && view.covers(child.key.namespace())
                && controller::marked_owner(plugin, controller, child).is_some()
        });
        let target = |child: &Arc<Object>| Target {
            api_version: kind.api_version().to_owned(),
            kind: kind.kind().to_owned(),
            namespace: Some(child.key.namespace().to_owned()),
            name: Some(child.key.name().to_owned()),
            member: member.clone(),
            uid: Some(child.uid.to_string()),
            resource_version: Some(child.resource_version.to_string()),
            ..Target::default()
        };
        children.iter().map(target).collect()
    }
}
