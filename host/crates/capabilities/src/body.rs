//! The JSON that a plugin sends and gets.

use berth_kube::informer::Object;
use berth_model::call::{CallError, Reply};
use berth_model::protocol::Target;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::address::Address;

/// `what` names the text in the error.
pub fn decode<'a, T: Deserialize<'a>>(what: &str, text: &'a str) -> Result<T, CallError> {
    let decoded = berth_model::json::decode(text);
    decoded.map_err(|error| CallError::bad_request(format!("the {what}: {error}")))
}

/// Decodes a body that must be an object, and gives it `metadata` if it has none.
pub fn object_body(text: &str) -> Result<Value, CallError> {
    let mut body: Value = decode("body", text)?;
    let metadata = body.as_object_mut().map(|fields| fields.entry("metadata").or_insert(json!({})));
    match metadata {
        Some(Value::Object(_)) => Ok(body),
        _ => Err(CallError::bad_request("the body and its metadata must be JSON objects")),
    }
}

/// Fills in the target's namespace and name from the body, which may name no other object.
pub fn agree(target: &mut Target, body: &Value) -> Result<(), CallError> {
    let differs = |field: &str, stated: &Value, called: &str| {
        let message = format!("the body's {field} is {stated}, but the call is for {called:?}");
        Err(CallError::not_granted(message))
    };
    if target.subresource.as_deref().is_none_or(|subresource| subresource == "status") {
        for (field, called) in [("apiVersion", &target.api_version), ("kind", &target.kind)] {
            if !body[field].is_null() && body[field] != **called {
                return differs(field, &body[field], called);
            }
        }
    }
    for (field, called) in [("namespace", &mut target.namespace), ("name", &mut target.name)] {
        called.take_if(|called| called.is_empty());
        match (&body["metadata"][field], &*called) {
            (Value::Null, _) => {}
            (Value::String(stated), _) if stated.is_empty() => {}
            (Value::String(stated), None) => *called = Some(stated.clone()),
            (stated, Some(called)) if stated == called => {}
            (stated, called) => {
                return differs(field, stated, called.as_deref().unwrap_or_default());
            }
        }
    }
    Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_may_complete_the_target_but_not_contradict_it() {
        let agreed = |body: Value| {
            let (api_version, kind, name) = ("v1".into(), "Pod".into(), Some("a".into()));
            let mut target = Target { api_version, kind, name, ..Target::default() };
            agree(&mut target, &body).map(|()| target.namespace)
        };
        assert_eq!(agreed(json!({"metadata": {"namespace": "n"}})), Ok(Some("n".into())));
        for body in [
            json!({"kind": "Secret"}),
            json!({"metadata": {"name": "b"}}),
            json!({"metadata": {"namespace": 1}}),
        ] {
            assert!(agreed(body).unwrap_err().is_denial());
        }
    }
}
