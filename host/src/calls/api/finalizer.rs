//! Adding and removing a controller's finalizer.

use std::sync::Arc;

use http::Method;
use serde_json::json;

use super::address::Address;
use super::exchange::surface;
use super::send::Mutation;
use super::write::ATTEMPTS;
use crate::calls::invocation::Invocation;
use crate::cluster::{Cluster, Failure, Request};
use crate::controller::{Effect, Job};
use crate::informer::{Object, Page, Spec};
use crate::model::call::{Refusal, Reply};

/// Makes `request` set the finalizers of `object`, unless they or its UID have changed since.
pub fn finalizers_patch(request: Request, object: &Object, finalizers: &[String]) -> Request {
    let before = Some(&object.finalizers).filter(|before| !before.is_empty());
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": object.uid},
        {"op": "test", "path": "/metadata/finalizers", "value": before},
        {"op": "add", "path": "/metadata/finalizers", "value": finalizers},
    ]);
    request.body("application/json-patch+json", patch.to_string())
}

/// The objects of `spec` that hold a finalizer that `wanted` accepts.
pub async fn holders(
    cluster: &Cluster,
    spec: &Spec,
    wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Object>, Failure> {
    let (mut holders, mut next) = (Vec::new(), String::new());
    loop {
        let body = cluster.send(&spec.list(500, &next)).await?.bytes().await?;
        let page = Page::parse(&body, spec.form())?;
        let holds = |object: &Object| object.finalizers.iter().any(|held| wanted(held));
        holders.extend(page.items.into_iter().filter(holds));
        next = page.metadata.next;
        if next.is_empty() {
            return Ok(holders);
        }
    }
}

impl Invocation {
    fn primary_address(&self, job: &Job) -> Address {
        let view = self.set.primary(job.controller()).expect("only keys with objects come here");
        Address {
            cluster: self.set.environment.cluster.clone(),
            kind: view.watch.reach.kind.clone(),
            key: job.ticket.key.clone(),
            subresource: String::new(),
        }
    }

    /// The key's object as the server has it now.
    pub(in crate::calls) async fn look_up_primary(
        &self,
        job: &Job,
    ) -> Result<Option<Object>, Refusal> {
        self.look_up(&self.primary_address(job)).await
    }

    /// Makes `object` hold `finalizer` or not. Gives it as it is then, unless it has gone, or
    /// has begun to go before it could take the finalizer.
    pub(in crate::calls) async fn set_finalizer(
        &self,
        job: &Job,
        object: Arc<Object>,
        finalizer: &str,
        held: bool,
    ) -> Result<Option<Arc<Object>>, Refusal> {
        let address = self.primary_address(job);
        let mut note = self.begin(if held { "finalizer.add" } else { "finalizer.remove" })?;
        note.subject = address.to_string();
        let after = self.patch_finalizers(&address, object, finalizer, held).await;
        self.end(note, after.clone().map(|_| Reply::Nothing))?;
        after
    }

    async fn patch_finalizers(
        &self,
        address: &Address,
        mut object: Arc<Object>,
        finalizer: &str,
        held: bool,
    ) -> Result<Option<Arc<Object>>, Refusal> {
        for attempt in 1.. {
            if object.has_finalizer(finalizer) == held {
                break;
            }
            let mut finalizers = object.finalizers.to_vec();
            finalizers.retain(|other| other != finalizer);
            finalizers.extend(held.then(|| finalizer.to_owned()));
            let request = finalizers_patch(address.request(Method::PATCH), &object, &finalizers);
            let effect = Effect::Patched(json!({"metadata": {"finalizers": finalizers}}).into());
            let mutation = Mutation { address, request, effect, manager: &self.set.plugin };
            match self.mutate(mutation, None).await? {
                Err(failure) if failure.is_absent() => return Ok(None),
                Err(failure) if failure.code == Some(422) && attempt < ATTEMPTS => {}
                answer => return Ok(Some(surface(answer)?.into())),
            }
            let now = self.look_up(address).await?;
            match now.filter(|now| now.uid == object.uid && !(held && now.deleting)) {
                Some(now) => object = now.into(),
                None => return Ok(None),
            }
        }
        Ok(Some(object))
    }
}
