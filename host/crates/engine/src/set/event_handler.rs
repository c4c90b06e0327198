//! What a set does when one of its informers has news.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use berth_kube::informer::{Change, Informer, Listener, Object};
use berth_model::key::Key;

use super::ControllerSet;
use crate::controller::Controller;
use crate::gate::Mode;
use crate::reads::{Read, Source};
use crate::triggers::{self, Event};

/// Carries one view's events in one cluster to the controllers.
pub(super) struct EventHandler {
    set: Weak<ControllerSet>,
    position: usize,
    source: Source,
}

/// Why an object is in a view, or is not any more.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Change,
    /// Its namespace is no longer the plugin's. It is not gone.
    OutOfScope,
}

impl EventHandler {
    pub fn new(set: &Arc<ControllerSet>, position: usize, member: Option<&str>) -> Self {
        Self { set: Arc::downgrade(set), position, source: Source::new(position, member) }
    }

    pub fn deliver(&self, set: &ControllerSet, informer: &Informer, change: &Change, cause: Cause) {
        let view = &set.views[self.position];
        let notable = triggers::is_notable(&view.watch, change);
        if view.watch.mapped && cause == Cause::Change && notable {
            set.mapping.observe(self.position, change);
        }
        for controller in set.controllers.iter().filter(|it| !it.declared.mapped) {
            let mut owners = Vec::new();
            if controller.declared.owns.contains(&self.position) {
                let sides = change.sides().filter(|_| notable);
                owners.extend(sides.flat_map(|side| set.owners(controller, side)));
                set.review_kept(controller, informer, change);
                set.look_for_other_host(controller, informer, change);
                if let Some(new) = change.new.as_ref().filter(|_| owners.is_empty())
                    && change.old.as_ref().is_none_or(|old| old.labels != new.labels)
                {
                    set.note_if_orphan(controller, informer, new);
                }
            }
            let mut primary = controller.declared.primary == Some(self.position);
            if primary && cause == Cause::OutOfScope {
                // Its turn finds nothing to call the plugin for, and forgets the key.
                owners.push(change.object().key.clone());
                primary = false;
            }
            if primary && !controller.declared.owns.is_empty() {
                controller.orphaning.observe(change);
            }
            if primary && change.old.is_none() {
                controller.kept.clear(&change.object().key);
            }
            let notable =
                notable || (primary && triggers::moves_finalizer(&controller.declared, change));
            let (source, watch, kind) = (self.source, &view.watch, &view.kind_name);
            let event = Event { source, watch, kind, change, notable, primary, owners };
            let mut tracker = controller.tracker.lock();
            let adds = tracker.work.adds;
            tracker.observe(&event, controller.clock.now());
            if tracker.work.adds != adds {
                controller.wakeup.notify_one();
            }
        }
    }
}

impl Listener for EventHandler {
    fn changed(&self, informer: &Informer, change: &Change) {
        let Some(set) = self.set.upgrade() else { return };
        let view = &set.views[self.position];
        if (!set.controllers.is_empty() || view.watch.mapped)
            && view.covers(change.object().key.namespace())
        {
            self.deliver(&set, informer, change, Cause::Change);
        }
    }

    fn state_changed(&self, informer: &Informer) {
        let Some(set) = self.set.upgrade() else { return };
        set.views[self.position].state_changed();
        if let Some(member) = informer.cluster.member() {
            set.review_member(member);
        }
        // The gate's opening sees to the required watches.
        if !set.views[self.position].watch.is_required() {
            for controller in &set.controllers {
                controller
                    .update(|tracker, now| tracker.wake_readers(Read::State(self.source), now));
                if informer.is_synced() && controller.declared.owns.contains(&self.position) {
                    set.find_orphans(controller, informer);
                }
            }
        }
        set.gate.announce();
    }

    fn emptied(&self) {
        let Some(set) = self.set.upgrade() else { return };
        if set.views[self.position].watch.is_required() {
            set.controllers.iter().for_each(|it| it.has_missed_events.store(true, Relaxed));
        }
        if set.views[self.position].watch.mapped {
            set.mapping.start_over();
        }
    }

    fn is_waiting(&self) -> bool {
        let is_candidate = |set: &ControllerSet| set.gate.mode() == Mode::Candidate;
        self.set.upgrade().is_none_or(|set| is_candidate(&set) || set.gate.synced().is_err())
    }
}

impl ControllerSet {
    /// The existing keys that `object` is a child of.
    fn owners(&self, controller: &Controller, object: &Object) -> impl Iterator<Item = Key> {
        let metadata = object.metadata();
        let marked =
            triggers::marked_in(&self.plugin, &controller.declared.name, object, &metadata);
        let referenced = self.primary(controller).and_then(|primary| {
            let (name, _) = triggers::controlling_owner(&primary.watch.reach.kind, metadata)?;
            Some([Key::new(object.key.namespace(), &name), Key::new("", &name)])
        });
        let keys = marked.into_iter().chain(referenced.into_iter().flatten());
        keys.filter(move |key| self.exists(controller, key))
    }
}
