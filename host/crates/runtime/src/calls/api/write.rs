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

use super::address::{Address, agree};
use super::exchange::surface;
use super::send::Mutation;
use crate::calls::invocation::{Invocation, Note, decode};

/// How often a write is tried when only the host's own precondition made it fail.
pub const ATTEMPTS: usize = 4;

/// Decodes a body that must be an object, and gives it `metadata` if it has none.
pub fn object_body(text: &str) -> Result<Value, CallError> {
    let mut body: Value = decode("body", text)?;
    let metadata = body.as_object_mut().map(|fields| fields.entry("metadata").or_insert(json!({})));
    match metadata {
        Some(Value::Object(_)) => Ok(body),
        _ => Err(CallError::bad_request("the body and its metadata must be JSON objects")),
    }
}

/// Gives `body` its kind, namespace and name.
pub fn complete(body: &mut Value, address: &Address) {
    if address.is_whole() {
        body["apiVersion"] = address.kind.api_version().into();
        body["kind"] = address.kind.kind().into();
    }
    for (field, value) in [("namespace", address.key.namespace()), ("name", address.key.name())] {
        if !value.is_empty() {
            body["metadata"][field] = value.into();
        }
    }
}

pub fn reply(object: &Object) -> Reply {
    Reply::Json(object.json().into_owned())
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

impl Invocation {
    /// The UID that a write to `target` must carry.
    pub(super) fn required_uid(&self, target: &Target) -> Option<String> {
        let is_primary = |primary: &Reference| {
            target.member.is_none()
                && primary.kind == target.kind
                && group_of(&primary.api_version) == group_of(&target.api_version)
                && primary.namespace.as_deref()
                    == Some(target.namespace.as_deref().unwrap_or_default())
                && Some(&primary.name) == target.name.as_ref()
        };
        let primary = self.primary_reference().filter(is_primary);
        primary.and_then(|primary| primary.uid).or_else(|| target.uid.clone())
    }

    /// Sends a merging write with the target's preconditions in its body.
    pub(super) async fn send_guarded(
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
                    known = self.look_up(address).await?.as_ref().map(Into::into);
                }
                let Some(known) = known.take().filter(|known| *known.uid == *uid) else {
                    let message = format!("{address} no longer has the UID {uid}");
                    return Err(CallError::new(409, "Conflict", message).into());
                };
                body["metadata"]["resourceVersion"] = (*known.resource_version).into();
            }
            let as_yaml =
                matches!(mutation.effect, Effect::Applied(_)) && !address.cluster.is_in_memory();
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

    pub(in crate::calls) async fn patch(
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
        let address = &self.address(&target, &[Verb::Patch], note).await?;
        self.subscribe_to(address);
        let uid = self.required_uid(&target);
        let (request, effect) =
            (address.request(Method::PATCH), Effect::Patched(Arc::new(body.clone())));
        let mutation = Mutation { address, request, effect, manager: &self.set.plugin };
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

    pub(in crate::calls) async fn delete(
        &self,
        target: Target,
        note: &mut Note,
    ) -> Result<Reply, Refusal> {
        let address = &self.address(&target, &[Verb::Delete], note).await?;
        self.subscribe_to(address);
        let uid = self.required_uid(&target).or_else(|| Some(self.latest(address)?.uid.into()));
        let options = json!({
            "apiVersion": "v1", "kind": "DeleteOptions",
            "propagationPolicy": target.propagation.unwrap_or(Propagation::Background),
            "preconditions": {"uid": uid, "resourceVersion": target.resource_version},
            // With a body, the server takes no options from the URL.
            "dryRun": self.set.settings.dry_run.then_some(["All"]),
        });
        let request = address.request(Method::DELETE).json(&options);
        let mutation =
            Mutation { address, request, effect: Effect::Deleted, manager: &self.set.plugin };
        match self.mutate(mutation, uid.as_deref()).await? {
            Err(failure) if failure.is_absent() => note.outcome = Some("absent"),
            answer => drop(surface(answer)?),
        }
        Ok(Reply::Nothing)
    }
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
