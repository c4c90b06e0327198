//! Adding and removing a controller's finalizer.

use std::sync::Arc;

use berth_engine::{Effect, Job};
use berth_kube::cluster::{Cluster, Failure, Request};
use berth_kube::informer::{Object, Page, Spec};
use berth_model::call::{Refusal, Reply};
use berth_model::child;
use http::Method;
use serde_json::{Value, json};

use super::address::Address;
use super::exchange::surface;
use super::send::Mutation;
use super::write::ATTEMPTS;
use crate::calls::invocation::Invocation;

/// Makes `request` set the finalizers of `object`, unless they or its UID have changed since. The
/// selections of those that go are removed, and `selection` sets or removes one more by its name.
pub fn finalizers_patch(
    request: Request,
    object: &Object,
    finalizers: &[String],
    selection: Option<(&str, Option<&str>)>,
) -> Request {
    let before = Some(&object.finalizers).filter(|before| !before.is_empty());
    let mut patch = vec![
        json!({"op": "test", "path": "/metadata/uid", "value": object.uid}),
        json!({"op": "test", "path": "/metadata/finalizers", "value": before}),
    ];
    if *object.finalizers != *finalizers {
        patch.push(json!({"op": "add", "path": "/metadata/finalizers", "value": finalizers}));
    }
    let going = object.finalizers.iter().filter(|it| !finalizers.contains(it));
    let going = going.map(|it| (child::selection_annotation(it), None));
    let annotations = object.annotations();
    for (name, value) in going.chain(selection.map(|(name, value)| (name.to_owned(), value))) {
        let path = format!("/metadata/annotations/{}", name.replace('/', "~1"));
        match value {
            None if annotations.contains_key(&name) => {
                patch.push(json!({"op": "remove", "path": path}))
            }
            None => {}
            Some(value) if annotations.is_empty() => patch.extend([
                json!({"op": "test", "path": "/metadata/annotations", "value": null}),
                json!({"op": "add", "path": "/metadata/annotations", "value": {name: value}}),
            ]),
            Some(value) => patch.push(json!({"op": "add", "path": path, "value": value})),
        }
    }
    request.body("application/json-patch+json", Value::from(patch).to_string())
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

    /// What an object that holds the finalizer should remember of the watch that admits it.
    pub(in crate::calls) fn selection(&self, job: &Job, object: &Object) -> Option<String> {
        let view = self.set.primary(job.controller())?;
        let informer = view.informer(None, object.key.namespace())?;
        informer.spec.has_selectors().then(|| view.selection(object).encode())
    }

    /// Makes `object` hold `finalizer`, with its selection, or neither. Gives it as it is then, unless it has gone, or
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
        let after = self.patch_finalizers(job, &address, object, finalizer, held).await;
        self.end(note, after.clone().map(|_| Reply::Nothing))?;
        after
    }

    async fn patch_finalizers(
        &self,
        job: &Job,
        address: &Address,
        mut object: Arc<Object>,
        finalizer: &str,
        held: bool,
    ) -> Result<Option<Arc<Object>>, Refusal> {
        let name = child::selection_annotation(finalizer);
        let selection = self.selection(job, &object).filter(|_| held);
        for attempt in 1.. {
            let mut finalizers = object.finalizers.to_vec();
            match (object.has_finalizer(finalizer), held) {
                (false, false) => break,
                (true, true) if object.annotations().get(&name) == selection.as_ref() => break,
                (true, true) => {}
                (true, false) => finalizers.retain(|other| other != finalizer),
                (false, true) => finalizers.push(finalizer.to_owned()),
            }
            let remembered = held.then_some((name.as_str(), selection.as_deref()));
            let request =
                finalizers_patch(address.request(Method::PATCH), &object, &finalizers, remembered);
            let stated = json!({"finalizers": finalizers, "annotations": {&name: selection}});
            let effect = Effect::Patched(json!({"metadata": stated}).into());
            let mutation = Mutation { address, request, effect, manager: &self.set.plugin };
            match self.mutate(mutation, None).await? {
                Err(failure) if failure.is_absent() => return Ok(None),
                Err(failure) if failure.code == Some(422) && attempt < ATTEMPTS => {}
                answer => return surface(answer).map(Some),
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
