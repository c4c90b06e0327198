//! A set's member watches, as members join, fail and leave.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_kube::cluster::Cluster;
use tokio::time::Instant;

use super::ControllerSet;
use crate::reads::{Read, Source};

#[derive(Clone)]
pub struct Member {
    pub cluster: Arc<Cluster>,
    /// Since when its watches have been synced, or why they are not.
    pub ready: Result<Instant, String>,
    /// The cluster's count when those who wait for a turn were last woken.
    openings: u64,
}

impl ControllerSet {
    pub fn members(&self) -> BTreeMap<String, Member> {
        self.members.lock().clone()
    }

    pub fn member(&self, name: &str) -> Option<Member> {
        self.members.lock().get(name).cloned()
    }

    /// Brings the subscriptions in line with the members that there are now.
    pub(crate) fn follow_members(self: &Arc<Self>) {
        if !self.settings.allow.members {
            return;
        }
        let _alone = self.aligning.lock();
        let (before, now) = (self.members(), self.environment.members.borrow().clone());
        for name in before.keys().filter(|name| !now.contains_key(*name)) {
            self.members.lock().remove(name);
            self.views.iter().for_each(|view| view.leave(name));
            self.wake_for(name);
        }
        for (name, cluster) in now.iter() {
            if before.get(name).is_none_or(|old| !Arc::ptr_eq(&old.cluster, cluster)) {
                self.subscribe(cluster);
                let member =
                    Member { cluster: cluster.clone(), ready: Err("Syncing".into()), openings: 0 };
                self.members.lock().insert(name.clone(), member);
                self.review_member(name);
                self.wake_for(name);
            } else {
                self.review_member(name);
                self.offer_turn(name);
            }
        }
    }

    /// Wakes the keys that a slow member turned away, if it has been free since.
    fn offer_turn(&self, name: &str) {
        let opened = self.members.lock().get_mut(name).is_some_and(|member| {
            let openings = member.cluster.openings();
            std::mem::replace(&mut member.openings, openings) != openings
        });
        for controller in self.controllers.iter().filter(|_| opened) {
            controller.update(|tracker, now| tracker.wake_readers(Read::Turn(name), now));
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
        let answering = member.cluster.answering_since();
        let trouble = match (member.cluster.error(), &answering) {
            (Some(_), _) => Some("InvalidKubeconfig".to_owned()),
            (_, Some(Err(failure))) => Some(format!("{:?}", failure.class())),
            _ => needed.find_map(|view| view.unsynced(Some(name))?.status().trouble()),
        };
        // It may have left and returned since the last look: whoever was refused must hear of it.
        let returned =
            matches!((&member.ready, answering), (Ok(seen), Some(Ok(since))) if *seen < since);
        if member.ready.as_ref().err() == trouble.as_ref() && !returned {
            return;
        }
        member.ready = trouble.map_or_else(|| Ok(Instant::now()), Err);
        drop(members);
        for controller in &self.controllers {
            controller.update(|tracker, now| tracker.wake_readers(Read::Members, now));
        }
    }
}
