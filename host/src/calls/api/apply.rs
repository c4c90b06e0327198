//! Server-side apply: skipped when it is known to change nothing, and never over a stranger.

use std::sync::Arc;

use http::Method;
use serde_json::Value;

use super::address::{Address, agree};
use super::exchange::surface;
use super::send::Mutation;
use super::write::{ATTEMPTS, complete, object_body, reply};
use crate::calls::invocation::{Invocation, Note, Version};
use crate::cluster::Failure;
use crate::controller::{Causes, Effect, hash};
use crate::informer::Object;
use crate::model::call::{CallError, Refusal, Reply};
use crate::model::descriptor::Verb;
use crate::model::protocol::Target;
use crate::model::{child, json};

/// As a precondition, this lets an apply create an object and never change one: the server
/// ignores the version when it creates, and no object has this one.
pub(super) const NO_VERSION: &str = "1";

/// One apply, as it is for every attempt.
struct Apply<'a> {
    target: &'a Target,
    address: &'a Address,
    body: Arc<Value>,
    manager: &'a str,
}

impl Invocation {
    pub(in crate::calls) async fn apply(
        &self,
        mut target: Target,
        object: &str,
        note: &mut Note,
    ) -> Result<Reply, Refusal> {
        let mut body = object_body(object)?;
        agree(&mut target, &body)?;
        let uid =
            self.required_uid(&target).or_else(|| body["metadata"]["uid"].as_str().map(Into::into));
        let uid = uid.filter(|uid| !uid.is_empty());
        let may_create = uid.is_none() && target.subresource.is_none();
        let verbs: &[Verb] = if may_create { &[Verb::Patch, Verb::Create] } else { &[Verb::Patch] };
        if target.child {
            // Also if it fails from here on: what a call meant to keep is not pruned.
            self.keep_child(&target);
        }
        let address = &self.address(&target, verbs, note).await?;
        let mut cached = self.cached(address);
        // A child wakes its key anyway. Subscribing to thousands would pass the cap on reads, and
        // every object of their kind would then wake the key.
        if !(target.child && cached.as_ref().is_some_and(|(object, _)| self.is_marked(object))) {
            self.subscribe_to(address);
            cached = self.cached(address);
        }
        let manager = self.shadowed(cached.as_ref().map(|(object, _)| &**object));
        complete(&mut body, address);
        self.mark(&target, address, &mut body, &manager)?;
        if let Some(version) = &target.resource_version {
            body["metadata"]["resourceVersion"] = version.as_str().into();
        }
        let digest = child::short_hash(&body.to_string());
        // The hash of a Secret would let those who may read only metadata test guesses.
        let stamped = target.child && !address.kind.is_secret();
        if stamped {
            body["metadata"]["annotations"][child::APPLIED_ANNOTATION] = digest.as_str().into();
        }

        let memo = hash((address.id(), &address.subresource));
        let outcome = |version: Version| hash((&digest, version));
        if let Some((job, (object, true))) = self.job.as_ref().zip(cached.as_ref())
            && self.may_skip(address, object, uid.as_deref())
        {
            let remembered = job.recall(memo) == Some(outcome((&**object).into()));
            // The stamp shows that the last apply was this one, so that no field is to be removed.
            if remembered || (stamped && json::satisfies(&object.value(), &body)) {
                remembered.then(|| job.remember(memo, outcome((&**object).into())));
                self.context.account.usage().skipped_writes += 1;
                note.outcome = Some("skipped");
                return Ok(reply(object));
            }
        }

        let apply = Apply { target: &target, address, body: Arc::new(body), manager: &manager };
        let applied = match target.child && !target.adopt && may_create {
            true => self.apply_child(&apply, cached.map(|(object, _)| object)).await?,
            false => surface(self.send_apply(&apply, uid.as_deref(), false).await?)?,
        };
        self.job.iter().for_each(|job| job.remember(memo, outcome((&applied).into())));
        Ok(reply(&applied))
    }

    /// Whether `cached` is sure to show all of this key's writes to it, and may stand for a reply.
    fn may_skip(&self, address: &Address, cached: &Object, uid: Option<&str>) -> bool {
        self.job.as_ref().is_some_and(|job| {
            !job.ticket.cache_behind && !job.ticket.causes.has_any(Causes::RESYNC)
        }) && !self.set.settings.dry_run
            && address.is_whole()
            && uid.is_none_or(|uid| *cached.uid == *uid)
            && self.latest(address) == Some(cached.into())
    }

    /// The cache may be behind, so the request itself holds what the cache said as a precondition.
    async fn apply_child(
        &self,
        apply: &Apply<'_>,
        cached: Option<Arc<Object>>,
    ) -> Result<Object, Refusal> {
        let address = apply.address;
        let mut existing = cached;
        for attempt in 1.. {
            if existing.as_ref().is_some_and(|object| !self.is_child(object, apply.manager)) {
                let message = format!("{address} exists and is not this key's child");
                return Err(CallError::new(409, "NotOwned", message).into());
            }
            let uid = existing.as_ref().map(|object| &*object.uid);
            let answer = self.send_apply(apply, uid, uid.is_none()).await?;
            let outdated = |f: &Failure| f.code == Some(409) || f.message.contains("metadata.uid");
            if attempt == ATTEMPTS || !answer.as_ref().is_err_and(outdated) {
                return surface(answer);
            }
            let now = self.look_up(address).await?;
            if uid.is_some() && now.as_ref().map(|object| &*object.uid) == uid {
                return surface(answer);
            }
            existing = now.map(Arc::new);
        }
        unreachable!("the last attempt returns")
    }

    async fn send_apply(
        &self,
        apply: &Apply<'_>,
        uid: Option<&str>,
        only_create: bool,
    ) -> Result<Result<Object, Failure>, Refusal> {
        let Apply { target, address, manager, .. } = *apply;
        let request = address.request(Method::PATCH).query("force", target.force.unwrap_or(true));
        let mutation =
            Mutation { address, request, effect: Effect::Applied(apply.body.clone()), manager };
        let mut body = (*apply.body).clone();
        if only_create {
            body["metadata"]["resourceVersion"] = NO_VERSION.into();
        }
        self.send_guarded(mutation, "application/apply-patch+yaml", body, uid).await
    }
}
