//! Patch and delete, and the preconditions that all writes share.

use std::sync::Arc;

use berth_engine::Effect;
use berth_kube::cluster::Failure;
use berth_kube::informer::Object;
use berth_model::apply;
use berth_model::call::{CallError, Refusal, Reply};
use berth_model::descriptor::Verb;
use berth_model::kind::group_of;
use berth_model::protocol::{PatchType, Propagation, Reference, Target};
use http::Method;
use serde_json::{Value, json};

use super::{ATTEMPTS, Mutation, Writer};
use crate::access;
use crate::address::Address;
use crate::body::{agree, decode, object_body, reply};
use crate::steps::Note;
use crate::transport::surface;

impl Writer {
    pub async fn patch(
        &self,
        mut target: Target,
        patch: &str,
        note: &mut Note,
    ) -> Result<Reply, Refusal> {
        let form = target.patch_type.unwrap_or(PatchType::Merge);
        let mut operations: Vec<Value> = Vec::new();
        let mut body = match form {
            PatchType::Json => {
                operations = decode("patch", patch)?;
                stated_by(&operations)
            }
            _ => object_body(patch)?,
        };
        agree(&mut target, &body)?;
        let address = &access::address(&self.scope, &target, &[Verb::Patch], note).await?;
        self.cache.subscribe_to(address);
        let uid = self.required_uid(&target);
        let (request, effect) =
            (address.request(Method::PATCH), Effect::Patched(Arc::new(body.clone())));
        let mutation = Mutation { address, request, effect, manager: &self.scope.set.plugin };
        let content_type = match form {
            PatchType::Merge => "application/merge-patch+json",
            PatchType::Strategic => "application/strategic-merge-patch+json",
            PatchType::Json => {
                let tests = [("uid", uid), ("resourceVersion", target.resource_version)];
                let tests = tests.into_iter().filter_map(|(field, value)| {
                    Some(json!({"op": "test", "path": format!("/metadata/{field}"), "value": value?}))
                });
                let body = Value::from_iter(tests.chain(operations)).to_string();
                let request = mutation.request.clone().body("application/json-patch+json", body);
                let patched = surface(self.mutate(Mutation { request, ..mutation }, None).await?)?;
                return Ok(reply(&patched));
            }
        };
        if let Some(version) = target.resource_version {
            body["metadata"]["resourceVersion"] = version.into();
        }
        let patched = self.send_guarded(mutation, content_type, body, uid.as_deref()).await?;
        Ok(reply(&*surface(patched)?))
    }

    pub async fn delete(&self, target: Target, note: &mut Note) -> Result<Reply, Refusal> {
        let address = &access::address(&self.scope, &target, &[Verb::Delete], note).await?;
        self.cache.subscribe_to(address);
        let uid = self.required_uid(&target).or_else(|| Some(self.latest(address)?.uid.into()));
        let options = json!({
            "apiVersion": "v1", "kind": "DeleteOptions",
            "propagationPolicy": target.propagation.unwrap_or(Propagation::Background),
            "preconditions": {"uid": uid, "resourceVersion": target.resource_version},
            // With a body, the server takes no options from the URL.
            "dryRun": self.scope.is_dry_run().then_some(["All"]),
        });
        let request = address.request(Method::DELETE).json(&options);
        let mutation =
            Mutation { address, request, effect: Effect::Deleted, manager: &self.scope.set.plugin };
        match self.mutate(mutation, uid.as_deref()).await? {
            Err(failure) if failure.is_absent() => note.outcome = Some("absent"),
            answer => drop(surface(answer)?),
        }
        Ok(Reply::Nothing)
    }

    /// Deletes that version of the object, and no other.
    pub(crate) async fn delete_exactly(
        &self,
        address: &Address,
        object: &Object,
        note: &mut Note,
    ) -> Result<Reply, Refusal> {
        let uid = Some(object.uid.to_string());
        let resource_version = Some(object.resource_version.to_string());
        self.delete(Target { uid, resource_version, ..address.target() }, note).await
    }

    /// Sends a merge patch of the host's own.
    pub(crate) async fn merge(
        &self,
        address: &Address,
        uid: &str,
        version: Option<&str>,
        mut patch: Value,
    ) -> Result<Arc<Object>, Refusal> {
        let (request, effect) =
            (address.request(Method::PATCH), Effect::Patched(patch.clone().into()));
        let mutation = Mutation { address, request, effect, manager: &self.scope.set.plugin };
        if let Some(version) = version {
            patch["metadata"]["resourceVersion"] = version.into();
        }
        surface(
            self.send_guarded(mutation, "application/merge-patch+json", patch, Some(uid)).await?,
        )
    }

    /// The UID that a write to `target` must carry.
    pub(crate) fn required_uid(&self, target: &Target) -> Option<String> {
        let is_primary = |primary: &Reference| {
            target.member.is_none()
                && primary.kind == target.kind
                && group_of(&primary.api_version) == group_of(&target.api_version)
                && primary.namespace.as_deref()
                    == Some(target.namespace.as_deref().unwrap_or_default())
                && Some(&primary.name) == target.name.as_ref()
        };
        let primary = self.scope.primary_reference().filter(is_primary);
        primary.and_then(|primary| primary.uid).or_else(|| target.uid.clone())
    }

    /// Sends a merging write with the target's preconditions in its body.
    pub(crate) async fn send_guarded(
        &self,
        mutation: Mutation<'_>,
        content_type: &'static str,
        mut body: Value,
        uid: Option<&str>,
    ) -> Result<Result<Arc<Object>, Failure>, Refusal> {
        let address = mutation.address;
        if let Some(uid) = uid {
            body["metadata"]["uid"] = uid.into();
        }
        // The status of a custom kind ignores the UID in a patch, though not the resourceVersion.
        // So the write is pinned to a version that is known to have that UID.
        let custom_status = address.subresource == "status" && address.kind.group().contains('.');
        let pinned = uid.filter(|_| custom_status && body["metadata"]["resourceVersion"].is_null());
        let mut known = (self.latest(address))
            .filter(|known| Some(&*known.uid) == pinned && !known.resource_version.is_empty());
        for attempt in 1.. {
            if let Some(uid) = pinned {
                if known.is_none() {
                    known = self.reader.look_up(address).await?.as_ref().map(Into::into);
                }
                let Some(known) = known.take().filter(|known| *known.uid == *uid) else {
                    let message = format!("{address} no longer has the UID {uid}");
                    return Err(CallError::new(409, "Conflict", message).into());
                };
                body["metadata"]["resourceVersion"] = (*known.resource_version).into();
            }
            let as_yaml = matches!(mutation.effect, Effect::Applied(_))
                && !self.transport.is_verbatim(address);
            let text = if as_yaml { apply::encode(&body) } else { body.to_string() };
            let request = mutation.request.clone().body(content_type, text);
            match self
                .mutate(Mutation { request, effect: mutation.effect.clone(), ..mutation }, None)
                .await?
            {
                Err(failure)
                    if pinned.is_some() && failure.code == Some(409) && attempt < ATTEMPTS => {}
                answer => return Ok(answer),
            }
        }
        unreachable!("the last attempt returns")
    }
}

/// What a JSON patch states, in the object's shape. A change inside an array stands for the array.
fn stated_by(operations: &[Value]) -> Value {
    let mut stated = Value::Null;
    for operation in operations.iter().filter(|operation| operation["op"] != "test") {
        let path = operation["path"].as_str().unwrap_or_default().split('/').skip(1).take(64);
        let (mut place, mut value) = (&mut stated, operation["value"].clone());
        let mut exact = matches!(operation["op"].as_str(), Some("add" | "replace" | "remove"));
        for name in path {
            if name == "-" || name.parse::<usize>().is_ok() {
                exact = false;
                break;
            }
            if !place.is_object() {
                *place = json!({});
            }
            place = &mut place[name.replace("~1", "/").replace("~0", "~")];
        }
        if !exact {
            value = "(changed)".into();
        }
        *place = value;
    }
    stated
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_patch_states_its_values_and_that_arrays_change() {
        let operations = json!([
            {"op": "test", "path": "/metadata/name", "value": "other"},
            {"op": "add", "path": "/metadata/labels/a~1b", "value": "c"},
            {"op": "replace", "path": "/spec/ports/0/port", "value": 80},
            {"op": "remove", "path": "/spec/type"},
        ]);
        let expected = json!({"metadata": {"labels": {"a/b": "c"}}, "spec": {"ports": "(changed)", "type": null}});
        assert_eq!(stated_by(operations.as_array().unwrap()), expected);
    }
}
