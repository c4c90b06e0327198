//! Creating objects, and making a child once.

use std::sync::Arc;

use berth_engine::Effect;
use berth_kube::cluster::Failure;
use berth_kube::informer::Object;
use berth_model::call::{CallError, Refusal, Reply};
use berth_model::child::{self, Mark};
use berth_model::descriptor::Verb;
use berth_model::protocol::Target;
use http::Method;
use serde_json::Value;

use super::Applier;
use crate::access;
use crate::address::Address;
use crate::body::{agree, complete, object_body, reply};
use crate::owner::Ownership;
use crate::steps::Note;
use crate::transport::surface;
use crate::writer::{ATTEMPTS, Mutation};

impl Applier {
    pub async fn create(
        &self,
        mut target: Target,
        object: &str,
        note: &mut Note,
    ) -> Result<Reply, Refusal> {
        let mut body = object_body(object)?;
        self.owner.decide_reference(&mut target);
        agree(&mut target, &body)?;
        if target.child {
            // It may exist already, and must not be pruned for that.
            self.children.spare(&target);
        }
        let address = &access::address(&self.scope, &target, &[Verb::Create], note).await?;
        complete(&mut body, address);
        let mark = self.children.mark(&target, address, &mut body, &self.scope.set.plugin)?;
        if let Some(mark) = &mark {
            body["metadata"]["annotations"][child::MARK_ANNOTATION] = mark.encode().into();
        }
        if !address.key.name().is_empty() {
            self.cache.subscribe_to(address);
        }
        let created = match mark.filter(|_| target.once) {
            Some(mark) => self.create_once(address, &body, &mark, note).await?,
            None => surface(self.post(address, &body).await?)?,
        };
        if !target.child {
            return Ok(reply(&created));
        }
        let named = Address { key: created.key.clone(), ..address.clone() };
        note.subject = named.to_string();
        self.children.spare(&named.target());
        Ok(reply(&*self.children.seal_if_unproven(&named, created).await?))
    }

    async fn post(
        &self,
        address: &Address,
        body: &Value,
    ) -> Result<Result<Arc<Object>, Failure>, Refusal> {
        let request = match address.subresource.as_str() {
            "" => address.collection(Method::POST),
            _ => address.request(Method::POST),
        };
        let (request, effect) = (request.json(body), Effect::Created);
        self.writer
            .mutate(Mutation { address, request, effect, manager: &self.scope.set.plugin }, None)
            .await
    }

    /// Gives the child that exists, with nothing written to it but its marks, or else creates it.
    async fn create_once(
        &self,
        address: &Address,
        body: &Value,
        mark: &Mark,
        note: &mut Note,
    ) -> Result<Arc<Object>, Refusal> {
        if address.key.name().is_empty() {
            Err(CallError::bad_request("a child that is made once needs a name"))?;
        }
        let cached = self
            .cache
            .cached(address)
            .filter(|(it, whole)| *whole && self.writer.is_latest(address, it));
        let mut existing = cached.map(|(object, _)| object);
        for attempt in 1.. {
            let answer = match &existing {
                Some(existing) => self.take_existing(address, existing, mark).await,
                None => surface(self.post(address, body).await?),
            };
            let is_race = |error: &CallError| error.code == 409 && error.reason != "NotOwned";
            match answer {
                Err(Refusal::Error(error)) if attempt < ATTEMPTS && is_race(&error) => {}
                answer => {
                    note.outcome = existing.map(|_| "exists");
                    return answer;
                }
            }
            existing = self.reader.look_up(address).await?.map(Arc::new);
        }
        unreachable!("the last attempt returns")
    }

    async fn take_existing(
        &self,
        address: &Address,
        existing: &Arc<Object>,
        mark: &Mark,
    ) -> Result<Arc<Object>, Refusal> {
        let is_current = self.owner.require_child(address, existing).await? == Ownership::Certain
            && self.owner.claim(address, existing).is_some_and(|it| it.mark.as_ref() == Some(mark));
        match is_current || existing.deleting || !self.children.may_seal(address) {
            true => Ok(existing.clone()),
            false => self.children.take_back(address, existing, mark).await,
        }
    }
}
