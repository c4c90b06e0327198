//! Finding a key's children in the caches, and the children that have no owner.

use std::collections::HashMap;
use std::sync::Arc;

use berth_kube::informer::{Change, Informer, Object};
use berth_model::child;
use berth_model::key::Key;
use berth_model::status::KeptReason;

use super::ControllerSet;
use crate::controller::Controller;
use crate::ownership::{Claim, Parent, Proof};
use crate::view::{View, children_index};

#[derive(Clone)]
pub struct Child {
    pub object: Arc<Object>,
    pub informer: Arc<Informer>,
    pub claim: Claim,
}

impl ControllerSet {
    /// What `object` is to `controller`. In a dry run that is judged as for the plugin that marked
    /// it, so that a shadow shows what it would do in that one's place.
    pub fn parent<'a>(&'a self, controller: &'a Controller, object: &'a Object) -> Parent<'a> {
        let shadowed = object.labels.get(child::PLUGIN_LABEL).filter(|_| self.settings.dry_run);
        Parent {
            plugin: shadowed.unwrap_or(&self.plugin),
            controller: &controller.declared.name,
            primary: self.primary(controller).map(|view| &view.watch.reach.kind),
        }
    }

    pub fn claim(
        &self,
        controller: &Controller,
        informer: &Informer,
        object: &Object,
    ) -> Option<Claim> {
        let parent = self.parent(controller, object);
        let mut claim = parent.claim(&informer.spec.kind, informer.cluster.member(), object)?;
        // Times have whole seconds, so a quick restore can pass for the original once it has its
        // managedFields back. It was seen without them.
        if controller.kept.reason(&claim.key, &object.uid) == Some(KeptReason::OwnerAbsent) {
            (claim.proof, claim.lost_reference) = (Proof::Restored, false);
        }
        Some(claim)
    }

    /// Those of the key's children that pass `test`, in all synced caches. Those that are being
    /// deleted are left out.
    pub fn children(
        &self,
        controller: &Controller,
        key: &Key,
        test: impl Fn(&Object) -> bool,
    ) -> Vec<Child> {
        let mut children = Vec::new();
        for view in controller.declared.owns.iter().map(|position| &self.views[*position]) {
            for informer in view.all_informers().iter().filter(|informer| informer.is_synced()) {
                children.extend(self.children_in(controller, key, view, informer, &test));
            }
        }
        children
    }

    /// Whether `owner` has the controller's finalizer, or children.
    pub(super) fn has_work_left(&self, controller: &Controller, owner: &Object) -> bool {
        controller.holds(owner) || !self.children(controller, &owner.key, |_| true).is_empty()
    }

    /// [`Self::children`] in one of the informers of `view`.
    pub fn children_in(
        &self,
        controller: &Controller,
        key: &Key,
        view: &View,
        informer: &Arc<Informer>,
        mut test: impl FnMut(&Object) -> bool,
    ) -> Vec<Child> {
        let mut marked = self.marked(controller, key, informer);
        marked.retain(|it| !it.deleting && view.covers(it.key.namespace()) && test(it));
        let child = |object: Arc<Object>| {
            let claim = self.claim(controller, informer, &object)?;
            Some(Child { object, informer: informer.clone(), claim })
        };
        marked.into_iter().filter_map(child).collect()
    }

    fn marked(&self, controller: &Controller, key: &Key, informer: &Informer) -> Vec<Arc<Object>> {
        let label_as = |plugin: &str| child::owner(plugin, &controller.declared.name, key);
        if !self.settings.dry_run {
            return informer.by_index(&children_index(), "", &label_as(&self.plugin));
        }
        let mut labels = HashMap::new();
        let is_the_keys = |object: &&Arc<Object>| {
            object.labels.get(child::PLUGIN_LABEL).is_some_and(|plugin| {
                let label = labels.entry(plugin.to_owned()).or_insert_with(|| label_as(plugin));
                object.labels.get(child::OWNER_LABEL) == Some(label)
            })
        };
        informer.store().list("").filter(is_the_keys).cloned().collect()
    }

    /// Looks at each child in `informer` whose key has no object.
    pub(crate) fn find_orphans(&self, controller: &Controller, informer: &Informer) {
        let ours =
            |child: &&Arc<Object>| child.labels.get(child::PLUGIN_LABEL) == Some(&self.plugin);
        let children = Vec::from_iter(informer.store().list("").filter(ours).cloned());
        children.iter().for_each(|child| self.note_if_orphan(controller, informer, child));
        // Their turns may have been waiting for this informer.
        for key in controller.orphaning.keys().iter().filter(|key| !self.exists(controller, key)) {
            controller.suspect_deletion(key);
        }
    }

    /// Enqueues the key as gone if Berth made the child, and otherwise reports the child.
    pub(super) fn note_if_orphan(
        &self,
        controller: &Controller,
        informer: &Informer,
        object: &Object,
    ) {
        let Some(primary) = self.primary(controller) else { return };
        // The gate's first opening looks at all children.
        if !self.confinement.is_resolved() {
            return;
        }
        let ours = !object.deleting && self.parent(controller, object).plugin == self.plugin;
        let Some(claim) = self.claim(controller, informer, object).filter(|_| ours) else { return };
        let owners = primary.informer(None, claim.key.namespace());
        match owners.filter(|_| primary.could_hold(&claim.key)) {
            // The gate's first opening looks at all children. A stale store will do, as the key's
            // turn asks the server.
            Some(owners) if !owners.has_synced() || primary.get(&claim.key).is_some() => {}
            Some(_) if claim.proof == Proof::Written => controller.suspect_deletion(&claim.key),
            _ => self.report_child(controller, informer, object, &claim),
        }
    }

    /// Shows a child among the objects that are kept, until it or its owner changes that.
    pub fn report_child(
        &self,
        controller: &Controller,
        informer: &Informer,
        object: &Object,
        claim: &Claim,
    ) {
        let reason = match claim.proof {
            _ if self.primary(controller).is_some_and(|view| !view.could_hold(&claim.key)) => {
                KeptReason::OutOfScope
            }
            Proof::Restored => KeptReason::OwnerAbsent,
            Proof::Written | Proof::Unproven => KeptReason::Unproven,
        };
        controller.kept.add(&claim.key, informer, object, reason, None);
        // The event that ends it may have come just before.
        let stays = informer.store().get(&object.key).is_some_and(|now| now.uid == object.uid);
        if !stays || (reason == KeptReason::OwnerAbsent && self.exists(controller, &claim.key)) {
            controller.kept.remove(&claim.key, &object.uid);
        }
    }

    /// Stops reporting a child that has gone, become a stranger, or been taken back.
    pub(super) fn review_kept(
        &self,
        controller: &Controller,
        informer: &Informer,
        change: &Change,
    ) {
        let Some(old) = change.old.as_ref().filter(|_| !controller.kept.is_empty()) else { return };
        let Some(Claim { key, .. }) = self.claim(controller, informer, old) else { return };
        let claim = change.new.as_ref().and_then(|new| self.claim(controller, informer, new));
        let claim = claim.filter(|claim| claim.key == key);
        let out_of_scope = controller.kept.reason(&key, &old.uid) == Some(KeptReason::OutOfScope);
        if !claim.as_ref().is_some_and(|claim| claim.proof != Proof::Written || out_of_scope) {
            controller.kept.remove(&key, &old.uid);
        }
        // Its owner may have been reported for its sake alone.
        if let Some(uid) = controller.kept.unselected(&key).filter(|_| claim.is_none()) {
            controller.kept.remove(&key, &uid);
            controller.kept.changed.notify_one();
            controller.suspect_deletion(&key);
        }
    }
}
