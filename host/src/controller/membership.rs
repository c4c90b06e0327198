//! A set's member watches, as members join, fail and leave.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::reads::{Read, Source};
use super::set::{ControllerSet, Member};

impl ControllerSet {
    pub fn members(&self) -> BTreeMap<String, Member> {
        self.members.lock().clone()
    }

    pub fn member(&self, name: &str) -> Option<Member> {
        self.members.lock().get(name).cloned()
    }

    /// Whether the informers in a member find that it does not answer.
    pub fn is_unreachable(&self, member: &str) -> bool {
        let informers =
            Vec::from_iter(self.views.iter().flat_map(|view| view.informers(Some(member))));
        !informers.is_empty() && informers.iter().all(|informer| informer.is_cut_off())
    }

    /// Brings the subscriptions in line with the members that there are now.
    pub(super) fn follow_members(self: &Arc<Self>) {
        if !self.settings.allow.members {
            return;
        }
        let (before, now) = (self.members(), self.environment.members.borrow().clone());
        for name in before.keys().filter(|name| !now.contains_key(*name)) {
            self.members.lock().remove(name);
            let ended =
                Vec::from_iter(self.views.iter().map(|v| v.subscriptions.write().remove(name)));
            drop(ended);
            self.wake_for(name);
        }
        for (name, cluster) in now.iter() {
            if before.get(name).is_none_or(|old| !Arc::ptr_eq(&old.cluster, cluster)) {
                self.subscribe(cluster);
                let member = Member { cluster: cluster.clone(), ready: Err("Syncing".into()) };
                self.members.lock().insert(name.clone(), member);
                self.review_member(name);
                self.wake_for(name);
            }
        }
    }

    fn wake_for(&self, member: &str) {
        for controller in &self.controllers {
            controller.update(|tracker, now| {
                tracker.wake_readers(Read::Members, now);
                for position in 0..self.views.len() {
                    tracker.wake_readers(Read::State(Source::new(position, Some(member))), now);
                }
            });
            // Informers that another plugin started may have synced long ago.
            let owned = controller.declared.owns.iter().map(|position| &self.views[*position]);
            for informer in owned.flat_map(|view| view.informers(Some(member))) {
                self.find_orphans(controller, &informer);
            }
        }
    }

    /// Judges a member's readiness anew, and wakes those who read it if it is another.
    pub(super) fn review_member(&self, name: &str) {
        let mut members = self.members.lock();
        let Some(member) = members.get_mut(name) else { return };
        let mut needed = self.views.iter().filter(|view| !view.watch.optional);
        let trouble = match member.cluster.error() {
            Some(_) => Some("InvalidKubeconfig".to_owned()),
            // Its stores may still be read, but whoever failed to write must hear of its return.
            None if self.is_unreachable(name) => Some("Unreachable".to_owned()),
            None => needed.find_map(|view| view.unsynced(Some(name))?.status().trouble()),
        };
        if member.ready.as_ref().err() == trouble.as_ref() {
            return;
        }
        member.ready = trouble.map_or_else(|| Ok(Instant::now()), Err);
        drop(members);
        for controller in &self.controllers {
            controller.update(|tracker, now| tracker.wake_readers(Read::Members, now));
        }
    }
}
