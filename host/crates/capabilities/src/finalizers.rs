//! Adding and removing a controller's finalizer.

use std::sync::Arc;

use berth_engine::{Effect, Job};
use berth_kube::cluster::{Cluster, Failure, Request};
use berth_kube::informer::{Object, Page, Spec};
use berth_model::call::{Refusal, Reply};
use berth_model::child;
use http::Method;
use serde_json::{Value, json};

use crate::address::Address;
use crate::owner::Owner;
use crate::reader::Reader;
use crate::scope::Scope;
use crate::transport::surface;
use crate::writer::{ATTEMPTS, Mutation, Writer};

pub struct Finalizers {
    pub(crate) scope: Arc<Scope>,
    pub(crate) reader: Reader,
    pub(crate) writer: Arc<Writer>,
    pub(crate) owner: Arc<Owner>,
}

impl Finalizers {
    /// Makes `object` hold `finalizer`, with its selection, or neither. Gives it as it is then,
    /// unless it has gone, or has begun to go before it could take the finalizer.
    pub async fn set(
        &self,
        job: &Job,
        object: Arc<Object>,
        finalizer: &str,
        held: bool,
    ) -> Result<Option<Arc<Object>>, Refusal> {
        let address = self.owner.address(job);
        let mut note = self.scope.begin(if held { "finalizer.add" } else { "finalizer.remove" })?;
        note.subject = address.to_string();
        let after = self.patch_finalizers(job, &address, object, finalizer, held).await;
        self.scope.end(note, after.clone().map(|_| Reply::Nothing))?;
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
        let selection = self.owner.selection(job, &object).filter(|_| held);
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
            let request = patch(address.request(Method::PATCH), &object, &finalizers, remembered);
            let stated = json!({"finalizers": finalizers, "annotations": {&name: selection}});
            let effect = Effect::Patched(json!({"metadata": stated}).into());
            let mutation = Mutation { address, request, effect, manager: &self.scope.set.plugin };
            match self.writer.mutate(mutation, None).await? {
                Err(failure) if failure.is_absent() => return Ok(None),
                Err(failure) if failure.code == Some(422) && attempt < ATTEMPTS => {}
                answer => return surface(answer).map(Some),
            }
            let now = self.reader.look_up(address).await?;
            match now.filter(|now| now.uid == object.uid && !(held && now.deleting)) {
                Some(now) => object = now.into(),
                None => return Ok(None),
            }
        }
        Ok(Some(object))
    }
}

/// Makes `request` set the finalizers of `object`, unless they or its UID have changed since. The
/// selections of those that go are removed, and `selection` sets or removes one more by its name.
pub fn patch(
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
pub async fn list_objects(
    cluster: &Cluster,
    spec: &Spec,
    wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Object>, Failure> {
    let (mut found, mut next) = (Vec::new(), String::new());
    loop {
        let body = cluster.send(&spec.list(500, &next)).await?.bytes().await?;
        let page = Page::parse(&body, spec.form())?;
        let holds = |object: &Object| object.finalizers.iter().any(|held| wanted(held));
        found.extend(page.items.into_iter().filter(holds));
        next = page.metadata.next;
        if next.is_empty() {
            return Ok(found);
        }
    }
}
