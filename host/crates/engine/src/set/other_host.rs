//! Noticing another host that runs a plugin of the same name, by the children that it applies.

use std::collections::HashSet;
use std::time::Duration;

use berth_kube::informer::{Change, Informer, Origin};
use berth_model::child;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::ControllerSet;
use crate::controller::Controller;
use crate::ownership::Proof;
use crate::reads::hash;

/// The least time for which a stamp that was sent is remembered.
const REMEMBERED: Duration = Duration::from_secs(300);
/// How long a sighting is shown.
const SHOWN: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct OtherHost {
    sent: Mutex<Sent>,
    /// The last child that it was seen to write, and when.
    seen: Mutex<Option<(String, Instant)>>,
}

/// Hashes of the stamps that this set has sent.
#[derive(Default)]
struct Sent {
    newer: HashSet<u64>,
    older: HashSet<u64>,
    /// When `newer` was begun.
    begun: Option<Instant>,
    /// When the last of those that are forgotten had been sent.
    forgotten: Option<Instant>,
}

impl ControllerSet {
    /// Call it before a child is applied with this stamp.
    pub fn note_stamp(&self, stamp: &str) {
        let (sent, now) = (&mut *self.other_host.sent.lock(), Instant::now());
        if sent.begun.is_none_or(|begun| now > begun + REMEMBERED) {
            sent.older = std::mem::take(&mut sent.newer);
            sent.forgotten = sent.begun.replace(now);
        }
        sent.newer.insert(hash(stamp));
    }

    /// The child that another host has lately written under the plugin's name.
    pub fn other_host(&self) -> Option<String> {
        self.other_host
            .seen
            .lock()
            .clone()
            .filter(|(_, at)| at.elapsed() < SHOWN)
            .map(|(child, _)| child)
    }

    pub(super) fn look_for_other_host(
        &self,
        controller: &Controller,
        informer: &Informer,
        change: &Change,
    ) {
        let Change { old, new: Some(new), origin: Origin::Watch } = change else { return };
        if self.settings.dry_run || new.labels.get(child::PLUGIN_LABEL) != Some(&self.plugin) {
            return;
        }
        let Some(stamp) = new.metadata().annotations.applied else { return };
        let (id, sent) = (hash(&stamp), self.other_host.sent.lock());
        if sent.newer.contains(&id) || sent.older.contains(&id) {
            return;
        }
        let forgotten = sent.forgotten;
        drop(sent);
        let is_foreign = old.as_ref().is_none_or(|old| old.metadata().annotations.applied != Some(stamp))
            // It is no late event of the leader or the version before.
            && self.gate.admit().is_some()
            && informer.proven_as_of() > Some(self.sole_since()).max(forgotten)
            // Nor is it a copy, or a person's edit.
            && new.managed_fields().contains(child::APPLIED_ANNOTATION)
            && self.claim(controller, informer, new).is_some_and(|it| it.proof == Proof::Written);
        if !is_foreign {
            return;
        }
        let place = informer.cluster.member().map(|it| format!("{it}: ")).unwrap_or_default();
        let child = format!("{place}{} {}", informer.spec.kind.kind(), new.key);
        if self.other_host().is_none() {
            tracing::warn!(
                plugin = self.plugin,
                child,
                "another host is writing children under this plugin's name; stop one of the two, \
                 give both one Lease, or rename one plugin"
            );
        }
        *self.other_host.seen.lock() = Some((child, Instant::now()));
    }
}
