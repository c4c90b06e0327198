//! Making a case of a recording.

use berth_model::call::CallError;
use berth_model::child;
use berth_model::diff::to_yaml;
use berth_model::key::Key;
use serde_json::{Value, json};

use super::file::{Case, Given, GivenError};
use super::marks::{is_copy, unmark};
use super::run::Harness;
use crate::record::{Recording, Returned};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a case cannot repeat {0}; `berth replay` without --to-test can")]
    NotEmulated(&'static str),
    #[error(transparent)]
    Run(#[from] super::Error),
}

/// The text of a case that gives what the recorded call saw, and expects what `harness` does with it.
pub async fn from_recording(harness: &Harness, recording: &Recording) -> Result<String, Error> {
    let given = given(recording)?;
    let expect = Some(harness.run(&given).await?.actual);
    let (controller, key) = recording.subject();
    let name = format!("{controller} {key} as recorded at {:.0}", recording.time);
    Ok(to_yaml(&Case { name, given, expect }))
}

fn given(recording: &Recording) -> Result<Given, Error> {
    let (request, (controller, key)) = (recording.request.value(), recording.subject());
    if !request["parameters"].is_null() {
        return Err(Error::NotEmulated("the call of a run-time controller"));
    }
    let (mut objects, mut errors) = (Vec::new(), Vec::new());
    match (&request["object"], key.as_str()) {
        (Value::Null, "") => {}
        (Value::Null, _) => return Err(Error::NotEmulated("a call for a key that has no object")),
        (object, _) => objects.push(object.clone()),
    }
    // The objects that the call made itself were not there before it.
    let mut written = Vec::new();
    for step in &recording.steps {
        let [target, body] =
            [0, 1].map(|at| step.args.get(at).map(|it| it.value()).unwrap_or_default());
        let replies = step.result.iter().flat_map(Returned::texts).map(|text| text.value());
        match (step.call.as_str(), &step.result) {
            ("http.send", _) => return Err(Error::NotEmulated("outbound HTTP")),
            (call, _) if call == "cache.members" || !target["member"].is_null() => {
                return Err(Error::NotEmulated("a call that used member clusters"));
            }
            (
                "api.apply" | "api.patch" | "api.create" | "api.delete",
                Some(Returned::Error(error)),
            ) => {
                let field = |name: &str| target[name].as_str().or(body["metadata"][name].as_str());
                let key = Key::new(field("namespace").unwrap_or(""), field("name").unwrap_or(""));
                let object = format!("{} {key}", field("kind").unwrap_or(""));
                // The host will refuse again by itself what it refused for want of a declaration.
                if error.reason != "NotDeclared" && error.code != 401 {
                    let CallError { code, reason, message, causes } = error.clone();
                    errors.push(GivenError { object, code, reason, message, causes });
                }
            }
            ("api.apply" | "api.create", _) => written.extend(replies.map(|it| identity(&it))),
            // The reply to a patch is all that is known of an object that was not read.
            (
                "cache.get" | "cache.list" | "cache.by-index" | "api.get" | "api.list"
                | "api.patch",
                _,
            ) => {
                for object in replies.filter(|it| it["metadata"]["name"].is_string()) {
                    let id = identity(&object);
                    let is_own = step.call.starts_with("api.") && written.contains(&id);
                    if !is_own && objects.iter().all(|known| identity(known) != id) {
                        objects.push(object);
                    }
                }
            }
            _ => {}
        }
    }

    let owner = child::owner(&recording.plugin, &controller, &key);
    let is_child = |object: &mut Value| {
        object["metadata"]["labels"][child::OWNER_LABEL] == *owner && !is_copy(object)
    };
    let first = usize::from(!request["object"].is_null());
    let mut children = Vec::from_iter(objects.extract_if(first.., is_child));
    children.iter_mut().for_each(unmark);
    let offset = recording.clock.first().copied().unwrap_or(0);
    let time = recording.time.checked_add(jiff::SignedDuration::from_nanos(offset));
    Ok(Given {
        controller: Some(controller),
        key: None,
        causes: serde_json::from_value(request["causes"].clone()).unwrap_or_default(),
        gone: request["gone"] == true,
        failures: request["failures"].as_u64().and_then(|n| n.try_into().ok()).filter(|n| *n > 0),
        time: Some(time.unwrap_or(recording.time).to_string()),
        seed: recording.seed.map(|seed| hex::encode(seed.0)),
        config: recording.config.value().as_object().filter(|it| !it.is_empty()).cloned(),
        previous: Some(request["previous"].clone()).filter(Value::is_object),
        objects,
        children,
        errors,
    })
}

fn identity(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!([object["apiVersion"], object["kind"], metadata["namespace"], metadata["name"]])
}
