//! Sending a call's writes, and remembering what they have made of each object.

mod announce;
mod collection;
mod dry_run;
mod patch;
mod throttle;
mod update;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Effect, OwnWrites};
use berth_kube::cluster::{Failure, Request};
use berth_kube::informer::{Form, Object};
use berth_model::call::Refusal;
use berth_model::child;
use futures_util::future::join_all;
use parking_lot::Mutex;

use self::announce::is_removed;
use self::throttle::Throttle;
use crate::address::Address;
use crate::cache::Cache;
use crate::reader::Reader;
use crate::scope::Scope;
use crate::transport::Transport;

/// How often a write is tried when only the host's own precondition made it fail.
pub(crate) const ATTEMPTS: usize = 4;

/// As a precondition, this lets an apply create an object and never change one: the server
/// ignores the version when it creates, and no object has this one.
pub(crate) const NO_VERSION: &str = "1";

pub struct Writer {
    scope: Arc<Scope>,
    cache: Arc<Cache>,
    reader: Reader,
    transport: Arc<dyn Transport>,
    throttle: Throttle,
    /// Of each object that this call has written, by its address.
    versions: Mutex<HashMap<u64, Version>>,
    /// In a handler: the writes that the caches must show before it answers.
    unseen: Mutex<OwnWrites>,
}

#[derive(Clone, PartialEq, Hash)]
pub(crate) struct Version {
    pub uid: Box<str>,
    /// Empty after a write whose reply does not tell it.
    pub resource_version: Box<str>,
}

impl From<&Object> for Version {
    fn from(object: &Object) -> Self {
        Self { uid: object.uid.clone(), resource_version: object.resource_version.clone() }
    }
}

/// One write, ready to go.
pub(crate) struct Mutation<'a> {
    pub address: &'a Address,
    pub request: Request,
    pub effect: Effect,
    /// The plugin whose field manager it is sent as.
    pub manager: &'a str,
}

/// A server's answer to a write.
pub(crate) struct Sent {
    pub code: u16,
    pub body: Vec<u8>,
    pub reply: Arc<Object>,
}

impl Writer {
    pub(crate) fn new(cache: Arc<Cache>, reader: Reader) -> Self {
        let (scope, transport) = (reader.scope.clone(), reader.transport.clone());
        let (throttle, versions, unseen) = Default::default();
        Self { scope, cache, reader, transport, throttle, versions, unseen }
    }

    /// The time that the call has waited on the write rate, a wait in progress included.
    pub fn throttled(&self) -> Duration {
        self.throttle.waited()
    }

    /// Waits until the caches show a handler's writes, or for `timeout`.
    pub async fn wait_until_seen(&self, timeout: Duration) {
        let barriers = std::mem::take(&mut self.unseen.lock().barriers);
        if !barriers.is_empty() {
            let seen = join_all(barriers.iter().map(|barrier| barrier.passed()));
            tokio::time::timeout(timeout, seen).await.ok();
        }
    }

    pub(crate) fn has_written(&self, address: &Address) -> bool {
        self.versions.lock().contains_key(&address.id())
    }

    /// The newest that is known of the object: from this call's writes, or else from a store.
    pub(crate) fn latest(&self, address: &Address) -> Option<Version> {
        let written = self.versions.lock().get(&address.id()).cloned();
        written.or_else(|| self.cache.cached(address).map(|(object, _)| Version::from(&*object)))
    }

    /// Whether `cached` is sure to show all of this key's writes to it.
    pub(crate) fn is_latest(&self, address: &Address, cached: &Object) -> bool {
        self.scope.job.as_ref().is_some_and(|job| !job.ticket.cache_behind)
            // An aggregated API may give its objects no version.
            && !cached.resource_version.is_empty()
            && self.latest(address) == Some(cached.into())
    }

    /// Gives the reply: the object, or a Status. `uid` is of an object that is being deleted.
    pub(crate) async fn mutate(
        &self,
        mutation: Mutation<'_>,
        uid: Option<&str>,
    ) -> Result<Result<Arc<Object>, Failure>, Refusal> {
        let Mutation { address, mut request, effect, manager } = mutation;
        if !matches!(effect, Effect::Deleted) {
            request = request.query("fieldManager", child::field_manager(manager));
        }
        Ok(self.exchange(address, request, effect, uid).await?.map(|sent| sent.reply))
    }

    /// [`Self::mutate`] for a request that is complete.
    pub(crate) async fn exchange(
        &self,
        address: &Address,
        mut request: Request,
        effect: Effect,
        uid: Option<&str>,
    ) -> Result<Result<Sent, Failure>, Refusal> {
        self.throttle.wait(&self.scope).await;
        let before = self.latest(address);
        let job = self.scope.job.as_ref().filter(|_| !self.scope.is_dry_run());
        if self.scope.is_dry_run() {
            request = request.query("dryRun", "All");
        }
        let generated = address.key.name().is_empty();
        // Any other write is safe to repeat.
        let unanswered = || if generated { self.unanswered(address) } else { Vec::new() };
        job.inspect(|job| job.begin_write(unanswered()));
        let reply = self.transport.send(address, request).await?.and_then(|(code, body)| {
            let reply = Object::parse(&body, Form::whole(None));
            let reply = Arc::new(reply.map_err(|error| Failure::garbled("object", error))?);
            Ok(Sent { code, body, reply })
        });
        let Sent { code, body, reply } = match reply {
            Ok(reply) => reply,
            Err(failure) => {
                let in_doubt = failure.code.is_none_or(|code| code >= 500);
                let written = if in_doubt { unanswered() } else { Vec::new() };
                job.inspect(|job| job.end_write(written, false));
                return Ok(Err(failure));
            }
        };
        if self.scope.is_dry_run() {
            self.report_dry_run(address, (!matches!(effect, Effect::Deleted)).then_some(&*reply))
                .await?;
            return Ok(Ok(Sent { code, body, reply }));
        }
        self.scope.usage().writes += 1;

        let address = &Address {
            key: if generated { reply.key.clone() } else { address.key.clone() },
            ..address.clone()
        };
        let removed = is_removed(address, &reply, &effect);
        let version = Version::from(&*reply);
        let changed = before.as_ref() != Some(&version);
        // A Status, as for a deletion, tells only that the cached version is not the latest.
        let outdated = || before.map(|old| Version { resource_version: "".into(), ..old });
        let told = Some(version).filter(|new| reply.key == address.key && !new.uid.is_empty());
        self.versions.lock().extend(told.or_else(outdated).map(|new| (address.id(), new)));
        let effect = match code == 201 && address.subresource.is_empty() && self.scope.job.is_some()
        {
            true => Effect::Created,
            false => effect,
        };
        let named = (uid.is_none() && reply.uid.is_empty()).then(|| reply.value());
        let uid = uid.or(named.as_ref().and_then(|status| status["details"]["uid"].as_str()));
        let written = self.announce(address, &reply, uid, effect, removed);
        if let Some(job) = job {
            job.end_write(written, changed);
            if generated && self.scope.has_subscriptions() {
                self.subscribe_late(address, &reply);
            }
        } else {
            self.unseen.lock().end(written);
        }
        Ok(Ok(Sent { code, body, reply }))
    }
}
