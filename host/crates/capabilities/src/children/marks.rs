//! The labels, annotations and owner reference that make an object a key's child.

use berth_engine::Job;
use berth_model::call::CallError;
use berth_model::child::{self, Mark};
use berth_model::protocol::Target;
use serde_json::Value;

use super::Children;
use crate::address::Address;

impl Children {
    /// Adds to `body` the owner reference and the marks that `target` asks for, all but the
    /// [`Mark`], which it gives.
    pub(crate) fn mark(
        &self,
        target: &Target,
        address: &Address,
        body: &mut Value,
        plugin: &str,
    ) -> Result<Option<Mark>, CallError> {
        if !target.child && !target.owner_reference {
            return Ok(None);
        }
        let job = self.scope.require_job("a child or an owner reference")?;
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
            let owner = self.owner.reference(address)?;
            owners.retain(|other| other["uid"] != owner["uid"]);
            // The garbage collector would delete what it was told to leave.
            owners.extend((!self.owner.orphans().are_own()).then_some(owner));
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
        Ok(Some(self.owner.mark_for(job, address, target.owner_reference)))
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
                && self.scope.set.views[*position].watch.labels.matches(&labels)
        };
        match self.cache.covering(address).into_iter().find(holds) {
            Some((position, _)) => self.cache.require_usable(position, address.cluster.member()),
            None => Err(CallError::not_declared(format!(
                "to have {address} as a child, the controller must own a watch that selects it"
            ))),
        }
    }
}

/// Adds the labels and the annotation that name the key.
pub(super) fn add_key(job: &Job, plugin: &str, metadata: &mut Value) {
    let (controller, key) = (&job.controller().declared.name, &job.ticket.key);
    metadata["labels"][child::PLUGIN_LABEL] = plugin.into();
    metadata["labels"][child::OWNER_LABEL] = child::owner(plugin, controller, key).into();
    metadata["annotations"][child::KEY_ANNOTATION] = child::owner_key(controller, key).into();
}
