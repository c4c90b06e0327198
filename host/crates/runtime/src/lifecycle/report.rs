//! Plugins and their informers, as the status shows them.

use std::cmp::Ordering;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use berth_engine::{ControllerSet, Obstacle};
use berth_kube::informer::{Informer, Spec};
use berth_model::history::{FailingKey, KeyPosition, KeyReport};
use berth_model::key::Key;
use berth_model::status::{
    Candidate, InformerState, InformerStatus, OtherHost, PluginState, PluginStatus,
};
use berth_model::text::EXAMPLES;

use super::slot::{Slot, Stage, State};
use crate::context::Context;

/// What plugins watch, by the cluster's address in memory and the spec.
#[derive(Default)]
pub struct InformerTable(HashMap<(usize, Spec), InformerStatus>);

impl InformerTable {
    /// Notes that `context` uses its informers, and gives their statuses as it sees them.
    fn add(&mut self, context: &Context, optional: bool) -> Vec<InformerStatus> {
        let mut own = Self::default();
        for (_, set) in sets(context) {
            let viewed = set.views.iter().flat_map(|view| {
                view.all_informers().into_iter().map(|informer| (informer, view.watch.optional))
            });
            let namespaces = set.confinement.informer().map(|informer| (informer.clone(), false));
            for (informer, is_optional) in viewed.chain(namespaces) {
                let status =
                    InformerStatus { optional: optional || is_optional, ..informer.status() };
                own.note(&informer, status.clone());
                let subscribers = &mut self.note(&informer, status).subscribers;
                // One plugin's are noted together.
                if subscribers.last() != Some(&set.plugin) {
                    subscribers.push(set.plugin.clone());
                }
            }
        }
        own.into_sorted()
    }

    /// A plugin with `limits.cache` has informers of its own. Of two with one spec, the table shows
    /// the one that is required, and of those the one that is not synced.
    pub fn note(&mut self, informer: &Informer, status: InformerStatus) -> &mut InformerStatus {
        let rank =
            |it: &InformerStatus| (!it.optional, it.state != InformerState::Synced, !it.derived);
        match self.0.entry((Arc::as_ptr(&informer.cluster).addr(), informer.spec.clone())) {
            Entry::Vacant(entry) => entry.insert(status),
            Entry::Occupied(entry) => {
                let known = entry.into_mut();
                if rank(&status) > rank(known) {
                    *known = InformerStatus {
                        subscribers: std::mem::take(&mut known.subscribers),
                        ..status
                    };
                }
                known
            }
        }
    }

    pub fn into_sorted(self) -> Vec<InformerStatus> {
        fn order(status: &InformerStatus) -> impl Ord {
            let InformerStatus { member, check, api_version, namespace, .. } = status;
            let selectors = (&status.label_selector, &status.field_selector);
            (
                member,
                check,
                api_version,
                namespace,
                selectors,
                status.metadata_only,
                &status.projection,
            )
        }
        let mut statuses = Vec::from_iter(self.0.into_values());
        statuses.sort_by(|a, b| order(a).cmp(&order(b)));
        statuses
    }
}

/// The descriptor's set, and each run-time one with the key that declares it.
fn sets(context: &Context) -> impl Iterator<Item = (Option<Key>, Arc<ControllerSet>)> {
    let declared = context.plugin.declared.sets().into_iter().map(|(key, set)| (Some(key), set));
    [(None, context.plugin.set.clone())].into_iter().chain(declared)
}

/// In order, from behind `after`. They are read as the iterator advances.
fn failing_keys(
    context: &Context,
    after: &KeyPosition,
) -> impl Iterator<Item = FailingKey> + use<> {
    let mut controllers = BTreeMap::new();
    for (_, set) in sets(context) {
        for (position, controller) in set.controllers.iter().enumerate() {
            let name = &controller.declared.name;
            let behind = match (&set.plugin, name).cmp(&(&after.plugin, &after.controller)) {
                Ordering::Less => continue,
                Ordering::Equal => Some(after.key.clone()),
                Ordering::Greater => None,
            };
            controllers.insert(name.clone(), set.clone().failing_keys(position, behind));
        }
    }
    controllers.into_values().flatten()
}

impl Slot {
    /// None once it has been removed and has stopped.
    pub fn status(&self, informers: &mut InformerTable) -> Option<PluginStatus> {
        let State { running, candidate, optional, sync_time, is_falling_back, .. } =
            self.state.lock().clone();
        let sync_seconds = sync_time.map(|time| time.as_secs_f64());
        let mut status = PluginStatus {
            name: self.name.clone(),
            optional,
            sync_seconds,
            ..self.account.status()
        };
        if let Some(Stage::Syncing(context)) = candidate.as_ref().map(|candidate| &candidate.stage)
        {
            informers.add(context, true);
        }
        let Some(context) = running else {
            status.webhooks = self.tallies.left_registered(&self.name);
            if let Stage::Refused(fault) = candidate?.stage
                && !is_falling_back
            {
                status.state = PluginState::Failed;
                status.reason = Some(format!("{:?}", fault.reason));
                status.last_error = Some(fault.message.clone());
                status.message = Some(fault.message);
            }
            return Some(status);
        };
        status.candidate = candidate.map(|candidate| {
            let (error, reason) = match candidate.stage {
                Stage::Loading => (None, Some("loading".to_owned())),
                Stage::Syncing(context) => {
                    (None, context.plugin.set.gate.obstacle().map(|it| it.reason))
                }
                Stage::Refused(fault) => (Some(fault.message), None),
            };
            Candidate { digest: candidate.digest, error, reason }
        });
        status.webhooks = self.tallies.statuses(&context);
        describe_running(&mut status, &context, informers);
        Some(status)
    }

    pub fn failing_keys(&self, after: &KeyPosition) -> impl Iterator<Item = FailingKey> + use<> {
        let running = self.state.lock().running.clone();
        running.map(|context| failing_keys(&context, after)).into_iter().flatten()
    }

    pub fn why(&self, key: &str) -> Vec<KeyReport> {
        let Some(context) = self.state.lock().running.clone() else { return Vec::new() };
        let reports = sets(&context).flat_map(|(_, set)| set.reports(key));
        let with_calls = reports.filter_map(|(report, known)| {
            let calls = self.account.calls(&report.controller, &report.key);
            (known || !calls.is_empty()).then_some(KeyReport { calls, ..report })
        });
        with_calls.collect()
    }
}

fn describe_running(status: &mut PluginStatus, context: &Context, informers: &mut InformerTable) {
    let (set, settings) = (&context.plugin.set, context.plugin.settings());
    let (state, obstacle) = set.gate.state();
    status.state = state;
    if let Some(Obstacle { reason, cause }) = obstacle {
        (status.reason, status.message) = (Some(reason), cause);
    }
    status.digest = Some(context.guest.digest().to_owned());
    status.version.clone_from(&set.descriptor.version);
    status.dry_run = settings.dry_run;
    status.metrics = context.plugin.metrics.lock().all();
    status.informers =
        informers.add(context, status.optional || status.state == PluginState::Paused);
    status.finalizers_remaining =
        settings.retire.then(|| sets(context).map(|(_, set)| set.finalizers_held()).sum());
    status.unmapped = set.mapping.failures(&set.descriptor);
    status.cache_bytes = set.environment.informers.bytes();
    status.namespaces = settings.namespace_selector.as_ref().map(|_| set.confinement.admitted());
    for (declared_by, set) in sets(context) {
        status.pending_namespaces.extend(set.confinement.pending());
        status.other_host =
            status.other_host.take().or_else(|| Some(OtherHost { child: set.other_host()? }));
        set.controllers.iter().for_each(|it| it.kept.summarise(&mut status.kept));
        for mut controller in set.statuses() {
            controller.declared_by = declared_by.as_ref().map(Key::to_string);
            status.queued += controller.queued;
            status.failing_keys += controller.failing_keys;
            status.slowed_keys += controller.slowed_keys;
            status.controllers.push(controller);
        }
    }
    // Several sets may wait for one namespace. Trouble says more than that it is syncing.
    status.pending_namespaces.sort_by_key(|it| (it.name.clone(), it.is_syncing()));
    status.pending_namespaces.dedup_by(|a, b| a.name == b.name);
    if status.failing_keys > 0 {
        status.failing = failing_keys(context, &KeyPosition::default()).take(EXAMPLES).collect();
    }
}
