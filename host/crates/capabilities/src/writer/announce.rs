//! Telling the rest of the call, and its controller, what the caches will show of a write.

use std::sync::Arc;

use berth_engine::{Effect, Source, Written};
use berth_kube::informer::{Informer, Object};

use super::{Version, Writer};
use crate::address::Address;
use crate::cache::Write;

impl Writer {
    /// Lays `reply` over the call's reads, and gives what each watch is to see of it.
    pub(super) fn announce(
        &self,
        address: &Address,
        reply: &Arc<Object>,
        uid: Option<&str>,
        effect: Effect,
        removed: bool,
    ) -> Vec<Written> {
        let (uid, is_the_object) = (uid.unwrap_or(&reply.uid), reply.key == address.key);
        let version = reply.resource_version.parse::<u64>().ok().filter(|_| is_the_object);
        let seen_by = |(position, informer): (usize, Arc<Informer>)| {
            let source = Source::new(position, address.cluster.member());
            let write = match (removed, address.is_whole() && informer.spec.kind == address.kind) {
                (true, _) => Write::Removed(Some(uid).filter(|uid| !uid.is_empty())),
                (false, true) if is_the_object => Write::Stored(reply),
                (false, _) => Write::Opaque(&reply.resource_version),
            };
            self.cache.show(source, &informer, &address.key, write);
            let stays = match address.is_whole() {
                true => !removed && informer.spec.selects(reply),
                false => informer.store().get(&address.key).is_some(),
            };
            Some(Written {
                source,
                resource_version: if stays { Some(version?) } else { None },
                leaves_at: version.filter(|_| !removed),
                key: address.key.clone(),
                uid: uid.into(),
                effect: effect.clone(),
                informer,
            })
        };
        self.cache.covering(address).into_iter().filter_map(seen_by).collect()
    }

    /// A creation that may have happened, under a name that nobody knows.
    pub(super) fn unanswered(&self, address: &Address) -> Vec<Written> {
        let seen_by = |(position, informer)| Written {
            source: Source::new(position, address.cluster.member()),
            resource_version: Some(Written::UNANSWERED),
            leaves_at: None,
            key: address.key.clone(),
            uid: "".into(),
            effect: Effect::Created,
            informer,
        };
        self.cache.covering(address).into_iter().map(seen_by).collect()
    }

    /// A generated name is known only from the reply, by when the object may have changed.
    pub(super) fn subscribe_late(&self, address: &Address, created: &Object) {
        self.cache.subscribe_to(address);
        let version = created.resource_version.parse().unwrap_or(0);
        let moved_on = |informer: &Informer| {
            let passed = informer.has_passed(version) && informer.spec.selects(created);
            let stored = informer.store().get(&address.key).map(|object| Version::from(&**object));
            stored.map_or(passed, |stored| stored != Version::from(created))
        };
        if let Some(job) = &self.scope.job
            && self.cache.covering(address).iter().any(|(_, informer)| moved_on(informer))
        {
            job.controller().wake(&job.ticket.key);
        }
    }
}

/// Whether the object has gone with this reply.
pub(super) fn is_removed(address: &Address, reply: &Object, effect: &Effect) -> bool {
    let lingers = || {
        !reply.finalizers.is_empty()
            || reply.metadata().deletion_grace_period_seconds > Some(0)
            // A Namespace has more finalizers in its spec.
            || (address.kind.is("v1", "Namespace")
                && !reply.value()["spec"]["finalizers"][0].is_null())
    };
    if reply.deleting { !lingers() } else { matches!(effect, Effect::Deleted) }
}
