//! Informers of the host's own, which serve watches that differ only in their projections.
//!
//! Such an informer keeps the union of the fields, so each object is sent, read and held once. One
//! never changes its fields: another takes its place, and so no store has a partial object.

use std::collections::HashMap;
use std::sync::Arc;

use berth_model::projection::Projection;

use super::widening::Unheard;
use super::{Informers, Registry, Subscription};
use crate::informer::family::Family;
use crate::informer::handle::Informer;
use crate::informer::spec::Spec;

#[derive(Default)]
pub struct Unions {
    /// By the cluster's address in memory, and the spec without its projection. The last is the
    /// one that is wanted, and those before it serve until it can.
    running: HashMap<(usize, Spec), Vec<Subscription>>,
    listener: Arc<Unheard>,
}

impl Unions {
    pub fn align(&mut self, registry: &Arc<Registry>, families: &[Arc<Family>]) {
        let mut groups = HashMap::<_, Vec<_>>::new();
        let informers = families.iter().flat_map(|family| family.crowds(2)).flatten();
        for informer in informers.filter(|it| self.is_asked_for(it)) {
            let spec = Spec { projection: Projection::default(), ..informer.spec.clone() };
            groups.entry((Arc::as_ptr(&informer.cluster).addr(), spec)).or_default().push(informer);
        }
        groups.retain(|_, group| group.len() > 1);
        self.running.retain(|id, _| groups.contains_key(id));
        for (id, group) in groups {
            let first = group[0].spec.projection.clone();
            let projection = group.iter().fold(first, |all, it| all.union(&it.spec.projection));
            let spec = Spec { projection, ..id.1.clone() };
            let running = self.running.entry(id).or_default();
            if running.last().is_none_or(|it| it.informer().spec != spec) {
                let (informers, listener) = (Informers::of(registry.clone(), None), &self.listener);
                let next =
                    informers.subscribe(&group[0].cluster, spec, Vec::new(), listener.clone());
                running.retain(|it| it.informer().has_synced());
                running.push(next);
            }
            if running.last().is_some_and(|it| it.informer().has_synced()) {
                running.drain(..running.len() - 1);
            }
        }
    }

    /// The fields of a tenant with a limit are held on its account alone.
    fn is_asked_for(&self, informer: &Informer) -> bool {
        let own = Arc::as_ptr(&self.listener);
        !informer.spec.projection.is_whole()
            && informer.owner.is_none()
            && informer
                .subscribers()
                .iter()
                .any(|it| !std::ptr::addr_eq(Arc::as_ptr(&it.listener), own))
    }
}
