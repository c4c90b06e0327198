//! What a new version of a plugin takes over from the one before.

use berth_model::key::Key;
use berth_model::status::KeptReason;
use tokio::time::Instant;

use super::ControllerSet;
use crate::controller::Controller;
use crate::kept::Entry;

impl ControllerSet {
    /// Takes over the pending deletions and the write barriers of the version before.
    pub fn inherit(&self, older: &Self) {
        *self.took_over.lock() = Instant::now();
        let is_resolved = self.confinement.is_resolved();
        for controller in &self.controllers {
            let kind =
                |set: &Self, c: &Controller| set.primary(c).map(|v| v.watch.reach.kind.clone());
            let same = |old: &&Controller| {
                old.declared.name == controller.declared.name
                    && kind(older, old) == kind(self, controller)
            };
            let Some(old) = older.controllers.iter().find(same) else { continue };
            let memories = old.tracker.lock().take_memories();
            controller.orphaning.inherit(&old.orphaning);
            if is_resolved {
                self.inherit_scope(controller, older, old);
            }
            let in_view = |key: &Key| {
                !is_resolved || self.primary(controller).is_none_or(|v| v.could_hold(key))
            };
            controller.update(|tracker, now| {
                for (key, memory) in memories.into_iter().filter(|(key, _)| in_view(key)) {
                    for deletion in memory.deletions {
                        tracker.add_deletion(&key, deletion, now);
                    }
                    let pending = memory.writes.barriers.into_iter().filter(|b| !b.is_passed());
                    pending.for_each(|barrier| tracker.memory(&key).writes.barriers.push(barrier));
                }
            });
        }
    }

    /// Reports the owners that `older`, the version before, had in scope and this one has not.
    fn inherit_scope(&self, controller: &Controller, older: &Self, old: &Controller) {
        let Some((view, old_view)) = self.primary(controller).zip(older.primary(old)) else {
            return;
        };
        for (key, uid, entry) in
            old.kept.excluded().into_iter().filter(|it| !view.could_hold(&it.0))
        {
            let reason = entry.reason.max(KeptReason::OutOfScope);
            controller.kept.put(&key, &uid, Entry { reason, ..entry });
        }
        for object in old_view.objects().into_iter().filter(|it| !view.could_hold(&it.key)) {
            let Some(informer) = old_view.informer(None, object.key.namespace()) else { continue };
            if controller.holds(&object) || older.has_work_left(old, &object) {
                controller.report_out_of_scope(&informer, &object);
            }
        }
    }
}
