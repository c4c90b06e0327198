//! Owners that a change of selectors or of scope has left behind. Their metadata is watched for as
//! long as there are any, so that none hangs unnoticed when it is deleted.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use berth_kube::informer::{Change, Informer, Listener, Object};
use berth_model::key::Key;
use berth_model::status::KeptReason;

use crate::controller::Controller;
use crate::kept::fingerprint;
use crate::set::ControllerSet;

/// Between two looks at all of a controller's excluded owners.
const PAUSE: Duration = Duration::from_secs(1);

/// Never resolves.
pub(crate) async fn follow(set: Arc<ControllerSet>, position: usize) {
    let (controller, environment) = (&set.controllers[position], &set.environment);
    let listener = Arc::new(EventHandler { set: Arc::downgrade(&set), position });
    let mut subscriptions = HashMap::new();
    loop {
        controller.kept.changed.notified().await;
        let mut before = std::mem::take(&mut subscriptions);
        for (key, uid, entry) in controller.kept.excluded() {
            let Some(excluded) = &entry.excluded else { continue };
            let subscription = subscriptions.entry(excluded.spec.clone()).or_insert_with(|| {
                before.remove(&excluded.spec).unwrap_or_else(|| {
                    let (cluster, spec) = (&environment.cluster, (*excluded.spec).clone());
                    environment.informers.subscribe(cluster, spec, Vec::new(), listener.clone())
                })
            });
            let informer = subscription.informer();
            let synced = informer.is_synced();
            let now = informer.store().get(&key).cloned();
            if synced && now.as_deref().map(fingerprint) != Some(excluded.fingerprint) {
                controller.kept.remove(&key, &uid);
                judge_again(&set, controller, informer, &key, now.as_deref());
                // It may have been the last.
                controller.kept.changed.notify_one();
            }
        }
        drop(before);
        tokio::time::sleep(PAUSE).await;
    }
}

fn judge_again(
    set: &ControllerSet,
    controller: &Controller,
    informer: &Informer,
    key: &Key,
    now: Option<&Object>,
) {
    if set.primary(controller).is_some_and(|view| view.could_hold(key)) {
        controller.suspect_deletion(key);
    } else if let Some(object) = now.filter(|object| controller.holds(object)) {
        // The plugin may not be called for it, so only a person can release it.
        controller.kept.add_out_of_scope(informer, object);
    }
}

struct EventHandler {
    set: Weak<ControllerSet>,
    position: usize,
}

impl Listener for EventHandler {
    fn changed(&self, _: &Informer, change: &Change) {
        let Some(set) = self.set.upgrade() else { return };
        let (controller, object) = (&set.controllers[self.position], change.object());
        if controller.kept.reason(&object.key, &object.uid) == Some(KeptReason::NotSelected) {
            controller.orphaning.observe(change);
        }
        controller.kept.changed.notify_one();
    }

    fn state_changed(&self, _: &Informer) {
        self.set.upgrade().inspect(|set| set.controllers[self.position].kept.changed.notify_one());
    }
}
