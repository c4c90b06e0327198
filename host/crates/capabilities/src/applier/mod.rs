//! Server-side apply: skipped when it is known to change nothing, and never over a stranger.

mod create;
mod replace;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use berth_engine::{Causes, Effect, hash};
use berth_kube::cluster::Failure;
use berth_kube::informer::Object;
use berth_model::call::{Refusal, Reply};
use berth_model::descriptor::Verb;
use berth_model::protocol::Target;
use berth_model::{apply, child, managed_fields};
use http::Method;
use serde_json::Value;

use crate::access;
use crate::address::Address;
use crate::body::{agree, complete, object_body, reply};
use crate::cache::Cache;
use crate::children::Children;
use crate::owner::{Owner, Ownership};
use crate::reader::Reader;
use crate::scope::Scope;
use crate::steps::Note;
use crate::transport::{Transport, surface};
use crate::writer::{ATTEMPTS, Mutation, NO_VERSION, Version, Writer};

/// The writes that can make an object, and so can make it a child.
pub struct Applier {
    pub(crate) scope: Arc<Scope>,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) cache: Arc<Cache>,
    pub(crate) reader: Reader,
    pub(crate) writer: Arc<Writer>,
    pub(crate) owner: Arc<Owner>,
    pub(crate) children: Arc<Children>,
}

/// One apply, as it is for every attempt.
struct Apply<'a> {
    target: &'a Target,
    address: &'a Address,
    body: Arc<Value>,
    manager: &'a str,
}

impl Applier {
    pub async fn apply(
        &self,
        mut target: Target,
        object: &str,
        note: &mut Note,
    ) -> Result<Reply, Refusal> {
        let mut body = object_body(object)?;
        self.owner.decide_reference(&mut target);
        agree(&mut target, &body)?;
        let uid = self
            .writer
            .required_uid(&target)
            .or_else(|| body["metadata"]["uid"].as_str().map(Into::into));
        let uid = uid.filter(|uid| !uid.is_empty());
        let may_create = uid.is_none() && target.subresource.is_none();
        let verbs: &[Verb] = match (may_create, target.replace) {
            (true, true) => &[Verb::Patch, Verb::Create, Verb::Delete],
            (true, false) => &[Verb::Patch, Verb::Create],
            (false, _) => &[Verb::Patch],
        };
        if target.child {
            // Also if it fails from here on: what a call meant to keep is not pruned.
            self.children.spare(&target);
        }
        let address = &access::address(&self.scope, &target, verbs, note).await?;
        let mut cached = self.cache.cached(address);
        // A child wakes its key anyway. Subscribing to thousands would pass the cap on reads, and
        // every object of their kind would then wake the key.
        if !(target.child
            && cached.as_ref().is_some_and(|(object, _)| self.owner.is_marked(object)))
        {
            self.cache.subscribe_to(address);
            cached = self.cache.cached(address);
        }
        let manager = self.owner.shadowed(address, cached.as_ref().map(|(object, _)| &**object));
        complete(&mut body, address);
        // A case is shown the body as the plugin gave it.
        if address.kind.is_secret() && !self.transport.is_verbatim(address) {
            apply::fold_string_data(&mut body);
        }
        let mark =
            self.children.mark(&target, address, &mut body, &manager)?.map(|mark| mark.encode());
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
        let outcome = |version: Version| hash((&digest, &mark, version));
        if let Some((job, (object, true))) = self.scope.job.as_ref().zip(cached.as_ref())
            && self.may_skip(address, object, uid.as_deref())
        {
            let remembered = job.recall(memo) == Some(outcome((&**object).into()));
            if remembered || (stamped && self.stands(address, object, &body, mark.as_deref())) {
                remembered.then(|| job.remember(memo, outcome((&**object).into())));
                self.scope.usage().skipped_writes += 1;
                note.outcome = Some("skipped");
                return Ok(reply(object));
            }
        }

        if let Some(mark) = &mark {
            body["metadata"]["annotations"][child::MARK_ANNOTATION] = mark.as_str().into();
        }
        if stamped {
            self.scope.set.note_stamp(&digest);
        }
        let apply = Apply { target: &target, address, body: Arc::new(body), manager: &manager };
        let cached = cached.map(|(object, _)| object);
        // An object that is in a cache can be looked up, should the cache be behind.
        let guarded = target.child || (target.owner_reference && cached.is_some());
        let answer = match guarded && may_create {
            true => self.apply_child(&apply, cached).await?,
            false => self.send_apply_to(&apply, uid.as_deref(), None).await?,
        };
        let mut applied = match answer {
            Err(failure) if target.replace && may_create && failure.is_immutable() => {
                self.replace(&apply, failure, note).await?
            }
            answer => surface(answer)?,
        };
        if target.child {
            applied = self.children.seal_if_unproven(address, applied).await?;
        }
        self.scope.job.iter().for_each(|job| job.remember(memo, outcome((&*applied).into())));
        Ok(reply(&applied))
    }

    /// Whether a child is as an apply of `body` left it. The stamp in the body shows that the last
    /// apply was the same, so that no field is to be removed.
    fn stands(&self, address: &Address, child: &Object, body: &Value, mark: Option<&str>) -> bool {
        let (object, fields) = (child.value(), child.managed_fields());
        // One with the first release's marks is not written just to get the newer one.
        let marked = object["metadata"]["annotations"][child::MARK_ANNOTATION].as_str();
        marked.is_none_or(|marked| Some(marked) == mark)
            && managed_fields::still_applied(&object, body, &fields, child.provenance)
            && self.owner.ownership(address, child) == Some(Ownership::Certain)
    }

    /// Whether `cached` may stand for a reply.
    fn may_skip(&self, address: &Address, cached: &Object, uid: Option<&str>) -> bool {
        self.scope.job.as_ref().is_some_and(|job| !job.ticket.causes.has_any(Causes::RESYNC))
            && !self.scope.is_dry_run()
            && address.is_whole()
            && uid.is_none_or(|uid| *cached.uid == *uid)
            && self.writer.is_latest(address, cached)
    }

    /// The cache may be behind, so the request itself holds what the cache said as a precondition.
    async fn apply_child(
        &self,
        apply: &Apply<'_>,
        cached: Option<Arc<Object>>,
    ) -> Result<Result<Arc<Object>, Failure>, Refusal> {
        let address = apply.address;
        let mut existing = cached;
        for attempt in 1.. {
            let answer = match &existing {
                None => self.apply_new(apply).await?,
                Some(existing) => self.apply_over(apply, existing, attempt > 1).await?,
            };
            let outdated = |f: &Failure| f.code == Some(409) || f.message.contains("metadata.uid");
            if attempt == ATTEMPTS || !answer.as_ref().is_err_and(outdated) {
                return Ok(answer);
            }
            let now = self.reader.look_up(address).await?;
            if existing.is_some()
                && now.as_ref().map(Version::from) == existing.as_deref().map(Version::from)
            {
                return Ok(answer);
            }
            existing = now.map(Arc::new);
        }
        unreachable!("the last attempt returns")
    }

    /// Creates the object, and changes none that exists.
    async fn apply_new(&self, apply: &Apply<'_>) -> Result<Result<Arc<Object>, Failure>, Refusal> {
        self.send_apply_to(apply, None, Some(NO_VERSION)).await
    }

    /// Applies over `existing` and no other object. `busy`: it has changed since an earlier attempt.
    async fn apply_over(
        &self,
        apply: &Apply<'_>,
        existing: &Object,
        busy: bool,
    ) -> Result<Result<Arc<Object>, Failure>, Refusal> {
        let Apply { target, address, .. } = *apply;
        if target.child && !target.adopt {
            self.owner.require_child(address, existing).await?;
        }
        let mut version = None;
        if target.owner_reference {
            self.owner.require_for(address, existing).await?;
            // The garbage collector may just have removed the reference, to save the child. It
            // has not if the owner is still there.
            let is_free = apply.body["metadata"]["resourceVersion"].is_null();
            if is_free && !(busy && self.owner.is_current().await?) {
                version = Some(&*existing.resource_version);
            }
        }
        self.send_apply_to(apply, Some(&existing.uid), version).await
    }

    async fn send_apply_to(
        &self,
        apply: &Apply<'_>,
        uid: Option<&str>,
        version: Option<&str>,
    ) -> Result<Result<Arc<Object>, Failure>, Refusal> {
        let Apply { target, address, manager, .. } = *apply;
        let request = address.request(Method::PATCH).query("force", target.force.unwrap_or(true));
        let mutation =
            Mutation { address, request, effect: Effect::Applied(apply.body.clone()), manager };
        let mut body = (*apply.body).clone();
        if let Some(version) = version {
            body["metadata"]["resourceVersion"] = version.into();
        }
        self.writer.send_guarded(mutation, "application/apply-patch+yaml", body, uid).await
    }
}
