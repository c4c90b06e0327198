//! Which watches and informers answer for a query or an address.

use std::sync::Arc;

use berth_engine::{Read, Source, View};
use berth_kube::informer::{Informer, Object};
use berth_model::call::CallError;
use berth_model::protocol::Query;

use super::Cache;
use crate::address::Address;
use crate::steps::Note;

/// The stores behind a query.
pub(super) struct Stores<'a> {
    pub view: &'a View,
    pub position: usize,
    pub source: Source,
    pub informers: Vec<Arc<Informer>>,
    pub namespaced: bool,
    /// Empty for all, and for a cluster-scoped kind.
    pub namespace: &'a str,
}

impl Cache {
    pub(super) async fn stores<'a>(
        &'a self,
        query: &'a Query,
        note: &mut Note,
    ) -> Result<Stores<'a>, CallError> {
        let member = query.member.as_deref();
        let position = match self.find_watch(query)? {
            Some(position) => position,
            None => self.started_watch(query).await?,
        };
        self.scope.require_readable(position)?;
        let view = &self.scope.set.views[position];
        let place = member.map(|member| format!("{member}: ")).unwrap_or_default();
        note.subject = format!("{place}{} ", view.watch.reach.kind.kind());
        if !self.scope.is_gated(position) {
            Box::pin(self.wait_for(position)).await;
        }
        self.require_usable(position, member)?;
        let namespaced = view.is_namespaced(member);
        let namespace = query.namespace.as_deref().filter(|_| namespaced).unwrap_or_default();
        self.scope.require_namespace(namespace)?;
        let informers = match namespace {
            "" => view.informers(member),
            _ => vec![view.informer(member, namespace).ok_or_else(|| {
                let watch = &view.watch.name;
                CallError::not_declared(format!(
                    "add the namespace {namespace:?} to the watch {watch:?}"
                ))
            })?],
        };
        Ok(Stores {
            view,
            position,
            source: Source::new(position, member),
            informers,
            namespaced,
            namespace,
        })
    }

    /// Fails unless a watch's informers in one cluster may be read. A store can be dropped for want
    /// of memory, so what was read counts only if this holds afterwards too.
    pub(crate) fn require_usable(
        &self,
        position: usize,
        member: Option<&str>,
    ) -> Result<(), CallError> {
        let view = &self.scope.set.views[position];
        if member.is_some() {
            self.scope.require_members()?;
        }
        let is_gated = self.scope.is_gated(position);
        if !is_gated {
            self.scope.subscribe(Read::State(Source::new(position, member)));
            if let Some(denial) = view.denial() {
                return Err(CallError::not_synced(format!(
                    "its serviceAccount is refused: {denial}"
                )));
            }
        }
        let gate = &self.scope.set.gate;
        let unsynced = match (is_gated, view.watch.optional && member.is_none(), member) {
            (true, ..) => None,
            (false, false, None) => {
                gate.rights().map_err(CallError::not_synced)?;
                gate.unsynced_among(&[position])
            }
            // A webhook's gate may not have waited for the plugin's namespaces.
            (false, true, _) if self.scope.is_admission() => gate.unsynced_among(&[position]),
            (false, ..) => view.unsynced(member),
        };
        let waiting = |informer: &Informer| format!("waiting for {}", informer.check());
        let unsynced = unsynced.map(|it| it.status().explanation().unwrap_or_else(|| waiting(&it)));
        match unsynced {
            Some(message) => Err(CallError::not_synced(message)),
            None if !view.is_in(member) => Err(CallError::not_synced(format!(
                "there is no member {:?}",
                member.unwrap_or_default()
            ))),
            None => Ok(()),
        }
    }

    /// Absent if it is none of the descriptor's, but one that a read may start.
    fn find_watch(&self, query: &Query) -> Result<Option<usize>, CallError> {
        if query.start.is_some() {
            return Ok(None);
        }
        let in_members = query.member.is_some();
        let api_version = query.api_version.as_deref().unwrap_or_default();
        let kind = query.kind.as_deref().unwrap_or_default();
        let watches = self.scope.set.descriptor.watches.iter().enumerate();
        let mut found = watches.filter(|(_, watch)| match &query.watch {
            Some(name) => watch.name == *name,
            None => watch.reach.kind.is(api_version, kind) && watch.reach.members == in_members,
        });
        match (found.next(), found.next(), &query.watch) {
            (Some((position, watch)), None, _) if watch.reach.members == in_members => {
                Ok(Some(position))
            }
            (Some((_, watch)), None, _) => Err(CallError::bad_request(format!(
                "a query has `member` exactly if its watch, {:?}, is for members",
                watch.name
            ))),
            (Some((_, first)), Some((_, second)), _) => Err(CallError::bad_request(format!(
                "both {:?} and {:?} watch {kind}; name the watch to read",
                first.name, second.name
            ))),
            (None, _, Some(name)) => {
                Err(CallError::not_declared(format!("declare a watch {name:?}")))
            }
            (None, _, None) if !in_members && !self.scope.set.descriptor.role.is_empty() => {
                Ok(None)
            }
            (None, _, None) => Err(CallError::not_declared(format!(
                "{kind} is not watched; declare a watch of {api_version} {kind}{} in describe",
                if in_members { " for members" } else { "" }
            ))),
        }
    }

    /// The watches that would hold the object at `address`, each with its informer.
    pub(crate) fn covering(&self, address: &Address) -> Vec<(usize, Arc<Informer>)> {
        let (member, namespace) = (address.cluster.member(), address.key.namespace());
        let views = self.scope.set.views.iter().enumerate();
        let of_kind = views.filter(|(_, view)| view.watch.reach.kind.same_resource(&address.kind));
        of_kind.filter_map(|(at, view)| Some((at, view.informer(member, namespace)?))).collect()
    }

    /// The object at `address` in a synced store, whole if some store has it so, and whether it is.
    pub(crate) fn cached(&self, address: &Address) -> Option<(Arc<Object>, bool)> {
        let synced =
            self.covering(address).into_iter().filter(|(_, informer)| informer.is_synced());
        let found = synced.filter_map(|(_, informer)| {
            let whole = informer.spec.is_whole() && informer.spec.kind == address.kind;
            Some((informer.store().get(&address.key)?.clone(), whole))
        });
        found.max_by_key(|(_, whole)| *whole)
    }

    /// Call it before a look at the cache that decides about a write.
    pub(crate) fn subscribe_to(&self, address: &Address) {
        let primary = self.scope.job.as_ref().filter(|job| job.ticket.key == address.key);
        let primary = primary.and_then(|job| job.controller().declared.primary);
        for (position, _) in self.covering(address).iter().filter(|(at, _)| Some(*at) != primary) {
            self.scope.subscribe(Read::Get(
                Source::new(*position, address.cluster.member()),
                &address.key,
            ));
        }
    }
}
