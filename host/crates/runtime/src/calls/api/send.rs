//! Sending a plugin's requests, and telling its controller what the caches will show of them.

use std::sync::Arc;

use berth_engine::{Effect, Read, Source, Written};
use berth_kube::cluster::{Failure, Request};
use berth_kube::informer::{Form, Informer, Object};
use berth_model::call::Refusal;
use berth_model::child;

use super::address::Address;
use crate::calls::invocation::{Invocation, Version};
use crate::calls::overlay::Write;

/// One write, ready to go.
pub struct Mutation<'a> {
    pub address: &'a Address,
    pub request: Request,
    pub effect: Effect,
    /// The plugin whose field manager it is sent as.
    pub manager: &'a str,
}

impl Invocation {
    /// The watches that would hold the object at `address`, each with its informer.
    pub(super) fn covering(&self, address: &Address) -> Vec<(usize, Arc<Informer>)> {
        let (member, namespace) = (address.cluster.member(), address.key.namespace());
        let views = self.set.views.iter().enumerate();
        let of_kind = views.filter(|(_, view)| view.watch.reach.kind.same_resource(&address.kind));
        of_kind.filter_map(|(at, view)| Some((at, view.informer(member, namespace)?))).collect()
    }

    /// The object at `address` in a synced store, whole if some store has it so, and whether it is.
    pub(super) fn cached(&self, address: &Address) -> Option<(Arc<Object>, bool)> {
        let synced =
            self.covering(address).into_iter().filter(|(_, informer)| informer.is_synced());
        let found = synced.filter_map(|(_, informer)| {
            let whole = !informer.spec.metadata_only && informer.spec.kind == address.kind;
            Some((informer.store().get(&address.key)?.clone(), whole))
        });
        found.max_by_key(|(_, whole)| *whole)
    }

    /// The newest that is known of the object: from this call's writes, or else from a store.
    pub(super) fn latest(&self, address: &Address) -> Option<Version> {
        let written = self.state.lock().written.get(&address.id()).cloned();
        written.or_else(|| self.cached(address).map(|(object, _)| Version::from(&*object)))
    }

    /// Whether `cached` is sure to show all of this key's writes to it.
    pub(super) fn is_latest(&self, address: &Address, cached: &Object) -> bool {
        self.job.as_ref().is_some_and(|job| !job.ticket.cache_behind)
            // An aggregated API may give its objects no version.
            && !cached.resource_version.is_empty()
            && self.latest(address) == Some(cached.into())
    }

    /// Call it before a look at the cache that decides about a write.
    pub(super) fn subscribe_to(&self, address: &Address) {
        let primary = self.job.as_ref().filter(|job| job.ticket.key == address.key);
        let primary = primary.and_then(|job| job.controller().declared.primary);
        for (position, _) in self.covering(address).iter().filter(|(at, _)| Some(*at) != primary) {
            self.subscribe(Read::Get(
                Source::new(*position, address.cluster.member()),
                &address.key,
            ));
        }
    }

    /// Gives the reply: the object, or a Status. `uid` is of an object that is being deleted.
    pub(super) async fn mutate(
        &self,
        mutation: Mutation<'_>,
        uid: Option<&str>,
    ) -> Result<Result<Arc<Object>, Failure>, Refusal> {
        let Mutation { address, mut request, effect, manager } = mutation;
        if !matches!(effect, Effect::Deleted) {
            request = request.query("fieldManager", child::field_manager(manager));
        }
        self.wait_for_rate().await;
        let before = self.latest(address);
        let job = self.job.as_ref().filter(|_| !self.set.settings.dry_run);
        if self.set.settings.dry_run {
            request = request.query("dryRun", "All");
        }
        let generated = address.key.name().is_empty();
        // Any other write is safe to repeat.
        let unanswered = || if generated { self.unanswered(address) } else { Vec::new() };
        job.inspect(|job| job.begin_write(unanswered()));
        let reply = self.exchange(address, request).await?.and_then(|(code, body)| {
            let reply = Object::parse(&body, Form { kind: None, metadata_only: false });
            Ok((code, Arc::new(reply.map_err(|error| Failure::garbled("object", &error))?)))
        });
        let (code, reply) = match reply {
            Ok(reply) => reply,
            Err(failure) => {
                let in_doubt = failure.code.is_none_or(|code| code >= 500);
                let written = if in_doubt { unanswered() } else { Vec::new() };
                job.inspect(|job| job.end_write(written, false));
                return Ok(Err(failure));
            }
        };
        if self.set.settings.dry_run {
            self.report_dry_run(address, (!matches!(effect, Effect::Deleted)).then_some(&*reply))
                .await?;
            return Ok(Ok(reply));
        }
        self.context.account.usage().writes += 1;

        let address = &Address {
            key: if generated { reply.key.clone() } else { address.key.clone() },
            ..address.clone()
        };
        let version = Version::from(&*reply);
        let changed = before.as_ref() != Some(&version);
        // A Status, as for a deletion, tells only that the cached version is not the latest.
        let outdated = || before.map(|old| Version { resource_version: "".into(), ..old });
        let told = Some(version).filter(|new| reply.key == address.key && !new.uid.is_empty());
        self.state.lock().written.extend(told.or_else(outdated).map(|new| (address.id(), new)));
        self.overlay(address, &reply, uid, &effect);
        if let Some(job) = job {
            let effect = if code == 201 && address.subresource.is_empty() {
                Effect::Created
            } else {
                effect
            };
            job.end_write(self.written(address, &reply, uid, &effect), changed);
            if generated {
                self.subscribe_late(address, &reply);
            }
        } else {
            let written = self.written(address, &reply, uid, &effect);
            self.state.lock().unseen.end(written);
        }
        Ok(Ok(reply))
    }

    /// A generated name is known only from the reply, by when the object may have changed.
    fn subscribe_late(&self, address: &Address, created: &Object) {
        self.subscribe_to(address);
        let version = created.resource_version.parse().unwrap_or(0);
        let moved_on = |informer: &Informer| {
            let passed = informer.has_passed(version) && informer.spec.selects(created);
            let stored = informer.store().get(&address.key).map(|object| Version::from(&**object));
            stored.map_or(passed, |stored| stored != Version::from(created))
        };
        if let Some(job) = &self.job
            && self.covering(address).iter().any(|(_, informer)| moved_on(informer))
        {
            job.controller().wake(&job.ticket.key);
        }
    }

    /// Lets the rest of this call read the write, whether or not the caches show it yet.
    fn overlay(&self, address: &Address, reply: &Arc<Object>, uid: Option<&str>, effect: &Effect) {
        let (member, removed) = (address.cluster.member(), is_removed(address, reply, effect));
        for (position, informer) in self.covering(address) {
            let write = match (removed, address.is_whole() && informer.spec.kind == address.kind) {
                (true, _) => Write::Removed(uid.or(Some(&*reply.uid)).filter(|it| !it.is_empty())),
                (false, true) if reply.key == address.key => Write::Stored(reply),
                (false, _) => Write::Opaque(&reply.resource_version),
            };
            let source = Source::new(position, member);
            self.state.lock().overlay.add(source, &informer, &address.key, write);
        }
    }

    fn written(
        &self,
        address: &Address,
        reply: &Object,
        uid: Option<&str>,
        effect: &Effect,
    ) -> Vec<Written> {
        let removed = is_removed(address, reply, effect);
        let version =
            reply.resource_version.parse::<u64>().ok().filter(|_| reply.key == address.key);
        let uid = uid.unwrap_or(&reply.uid);
        let seen_by = |(position, informer): (usize, Arc<Informer>)| {
            let stays = match address.is_whole() {
                true => !removed && informer.spec.selects(reply),
                false => informer.store().get(&address.key).is_some(),
            };
            Some(Written {
                source: Source::new(position, address.cluster.member()),
                resource_version: if stays { Some(version?) } else { None },
                leaves_at: version.filter(|_| !removed),
                key: address.key.clone(),
                uid: uid.into(),
                effect: effect.clone(),
                informer,
            })
        };
        self.covering(address).into_iter().filter_map(seen_by).collect()
    }

    /// A creation that may have happened, under a name that nobody knows.
    fn unanswered(&self, address: &Address) -> Vec<Written> {
        let seen_by = |(position, informer)| Written {
            source: Source::new(position, address.cluster.member()),
            resource_version: Some(Written::UNANSWERED),
            leaves_at: None,
            key: address.key.clone(),
            uid: "".into(),
            effect: Effect::Created,
            informer,
        };
        self.covering(address).into_iter().map(seen_by).collect()
    }
}

/// Whether the object has gone with this reply.
fn is_removed(address: &Address, reply: &Object, effect: &Effect) -> bool {
    let lingers = || {
        !reply.finalizers.is_empty()
            || reply.metadata().deletion_grace_period_seconds > Some(0)
            // A Namespace has more finalizers in its spec.
            || (address.kind.is("v1", "Namespace")
                && !reply.value()["spec"]["finalizers"][0].is_null())
    };
    if reply.deleting { !lingers() } else { matches!(effect, Effect::Deleted) }
}
