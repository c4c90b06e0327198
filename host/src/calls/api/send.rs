//! Sending a plugin's requests, and telling its controller what the caches will show of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::address::Address;
use crate::calls::invocation::{Invocation, Version};
use crate::cluster::{Failure, Request};
use crate::controller::{Effect, Read, Source, Written};
use crate::informer::{Form, Informer, Object};
use crate::model::call::{CallError, Refusal};

/// Twice what a plugin can be handed, as `managedFields` are still in it. The host's memory for
/// it counts against no plugin's limit.
const MAX_REPLY: usize = 2 * crate::sandbox::MAX_VALUE_BYTES;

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

    /// Sends a request as the plugin, with the gate open, and reads the answer.
    pub(super) async fn exchange(
        &self,
        address: &Address,
        request: Request,
    ) -> Result<Result<(u16, Vec<u8>), Failure>, Refusal> {
        let settings = &self.set.settings;
        let request = match address.cluster.member() {
            Some(_) => request,
            None => (request.user(settings.service_account.as_ref().map(|account| account.user())))
                .patience(settings.limits.timeout + Duration::from_secs(1)),
        };
        let _share = self.context.requests.acquire().await;
        let openings = address.cluster.openings();
        let turn = address.cluster.turn(request.lane()).await;
        if let (Err(_), Some(job), Some(member)) = (&turn, &self.job, address.cluster.member()) {
            job.subscribe(Read::Turn(member));
            if address.cluster.openings() != openings {
                job.controller().wake(&job.ticket.key);
            }
        }
        self.check()?;
        let exchange = address.cluster.relay(request, MAX_REPLY, self.gate());
        let answer = async { turn?.run(exchange).await };
        Ok(answer.await.map_err(|failure: Failure| {
            if failure.reason == "KindNotServed" {
                address.cluster.forget(&address.kind);
            }
            if address.kind.is_secret() { failure.without_values() } else { failure }
        }))
    }

    /// Gives the reply: the object, or a Status. `uid` is of an object that is being deleted.
    pub(super) async fn mutate(
        &self,
        mutation: Mutation<'_>,
        uid: Option<&str>,
    ) -> Result<Result<Object, Failure>, Refusal> {
        let Mutation { address, mut request, effect, manager } = mutation;
        if !matches!(effect, Effect::Deleted) {
            request = request.query("fieldManager", format!("berth/{manager}"));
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
            Ok((code, reply.map_err(|error| Failure::garbled("object", &error))?))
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
            self.report_dry_run(address, (!matches!(effect, Effect::Deleted)).then_some(&reply))
                .await?;
            return Ok(Ok(reply));
        }
        self.context.account.usage().writes += 1;

        let address = &Address {
            key: if generated { reply.key.clone() } else { address.key.clone() },
            ..address.clone()
        };
        let version = Version::from(&reply);
        let changed = before.as_ref() != Some(&version);
        // A Status, as for a deletion, tells only that the cached version is not the latest.
        let outdated = || before.map(|old| Version { resource_version: "".into(), ..old });
        let told = Some(version).filter(|new| reply.key == address.key && !new.uid.is_empty());
        self.state.lock().written.extend(told.or_else(outdated).map(|new| (address.id(), new)));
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

    fn written(
        &self,
        address: &Address,
        reply: &Object,
        uid: Option<&str>,
        effect: &Effect,
    ) -> Vec<Written> {
        let lingers = || {
            !reply.finalizers.is_empty()
                || reply.metadata().deletion_grace_period_seconds > Some(0)
                // A Namespace has more finalizers in its spec.
                || (address.kind.is("v1", "Namespace")
                    && !reply.value()["spec"]["finalizers"][0].is_null())
        };
        let removed = if reply.deleting { !lingers() } else { matches!(effect, Effect::Deleted) };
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

    async fn wait_for_rate(&self) {
        let Some(rate) = &self.context.write_rate else { return };
        let now = Instant::now();
        let wait = rate.lock().reserve(now);
        self.state.lock().excused.1 = Some(now);
        let mut changes = self.set.gate.changes();
        let closed = async {
            while self.check().is_ok() {
                changes.next().await;
            }
        };
        // Whichever comes first: the request looks at the gate again before it leaves.
        tokio::time::timeout(wait, closed).await.ok();
        let excused = &mut self.state.lock().excused;
        *excused = (excused.0 + now.elapsed(), None);
    }
}

/// Hands a server's failure to the plugin.
pub fn surface<T>(answer: Result<T, Failure>) -> Result<T, Refusal> {
    Ok(answer.map_err(CallError::from)?)
}
