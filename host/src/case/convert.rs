//! Making a case of a recording.

use berth_model::call::CallError;
use berth_model::child;
use berth_model::descriptor::Descriptor;
use berth_model::diff::to_yaml;
use berth_model::key::Key;
use serde::Deserialize;
use serde_json::{Value, json};

use super::file::Update;
use super::format::{Admit, Case, Convert, Given, GivenError, Request, Run, Step, Verb};
use super::harness::Harness;
use super::marks::{is_copy, unmark};
use super::requests::{self, Told};
use super::stubs::Stub;
use crate::record::{self, Export, Recording, Returned};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a case cannot repeat {0}; `berth replay` without --to-test can")]
    NotEmulated(&'static str),
    #[error("the module does what the recording cannot answer: {0}")]
    Fault(String),
    #[error(transparent)]
    Run(#[from] super::Error),
}

/// The text of a case that gives what the recorded call saw, and expects what `harness` does with it.
pub async fn from_recording(harness: &mut Harness, recording: &Recording) -> Result<String, Error> {
    let name = format!("{} as recorded at {:.0}", recording.title(), recording.time);
    let steps = step(recording)?.map(|step| vec![step]);
    let config = recording.config.value().as_object().filter(|it| !it.is_empty()).cloned();
    let mut env = recording.env.clone();
    env.remove("BERTH_LOG_LEVEL");
    let given = Given { config, env: Some(env).filter(|it| !it.is_empty()), ..Given::default() };
    let mut case = Case { name, given, expect: None, steps };
    let descriptor = harness.describe(&case).await?;
    case.given = complete(case.given, recording, &descriptor)?;
    let report = harness.run(&case).await?;
    if let Some(fault) = report.fault {
        return Err(Error::Fault(fault.text));
    }
    for mismatch in report.mismatches {
        match mismatch.update {
            Update::Call(expect) => case.expect = Some(expect),
            Update::Step(_, outcome) => {
                case.steps.iter_mut().flatten().for_each(|it| it.expect = Some(*outcome.clone()));
            }
        }
    }
    Ok(to_yaml(&case))
}

/// The step that makes the call. A reconcile needs none.
fn step(recording: &Recording) -> Result<Option<Step>, Error> {
    let (given, step) =
        (recording.request.value(), Step { run: Some(Run::None), ..Step::default() });
    Ok(match (recording.export, &recording.body) {
        (Some(Export::Admit), _) => Some(Step { admit: Some(admit(&given)), ..step }),
        (Some(Export::Convert), _) => {
            let api_version = given["apiVersion"].as_str().unwrap_or_default().into();
            let objects = given["objects"].as_array().cloned().unwrap_or_default();
            Some(Step { convert: Some(Convert { api_version, objects }), ..step })
        }
        (None, Some(body)) => Some(Step { request: Some(request(&given, &body.0)?), ..step }),
        (None, None) => None,
    })
}

fn admit(given: &Value) -> Admit {
    let text = |value: &Value| value.as_str().filter(|it| !it.is_empty()).map(String::from);
    let (object, user) =
        (|name| Some(given[name].clone()).filter(Value::is_object), &given["user"]);
    Admit {
        webhook: text(&given["webhook"]),
        operation: Deserialize::deserialize(&given["operation"]).ok(),
        object: object("object"),
        old_object: object("oldObject"),
        user: text(&user["name"]),
        groups: Vec::deserialize(&user["groups"]).unwrap_or_default(),
        uid: text(&user["uid"]),
        extra: Deserialize::deserialize(&user["extra"]).unwrap_or_default(),
        dry_run: given["dryRun"] == true,
    }
}

fn text_of(body: &[u8]) -> Result<Option<Value>, Error> {
    let text =
        str::from_utf8(body).map_err(|_| Error::NotEmulated("an HTTP body that is not text"))?;
    Ok((!text.is_empty()).then(|| text.into()))
}

fn headers_of<T: FromIterator<(String, String)>>(head: &Value) -> T {
    Vec::deserialize(&head["headers"]).unwrap_or_default().into_iter().collect()
}

fn request(head: &Value, body: &[u8]) -> Result<Request, Error> {
    let text = |value: &Value| value.as_str().map(String::from);
    let path = text(&head["path"]).filter(|path| !path.is_empty()).unwrap_or("/".into());
    Ok(Request {
        method: text(&head["method"]),
        path: path + &text(&head["query"]).map(|query| format!("?{query}")).unwrap_or_default(),
        headers: headers_of(head),
        body: text_of(body)?,
        user: text(&head["user"]["name"]),
        groups: Vec::deserialize(&head["user"]["groups"]).unwrap_or_default(),
    })
}

/// None for a request that the host refused.
fn stub(head: &Value, result: Option<&Returned>) -> Result<Option<Stub>, Error> {
    let [method, url] = ["method", "url"].map(|field| head[field].as_str());
    let request = format!("{} {}", method.unwrap_or("GET"), url.unwrap_or_default());
    let stub = Stub { request, times: Some(1), ..Stub::default() };
    Ok(match result {
        Some(Returned::Http { head, body }) => {
            let head = head.value();
            let status = u16::deserialize(&head["status"]).ok();
            Some(Stub { status, headers: headers_of(&head), body: text_of(&body.0)?, ..stub })
        }
        Some(Returned::Error(error)) if error.code != 502 => None,
        _ => Some(Stub { unreachable: true, ..stub }),
    })
}

/// What makes the API server fail that request once, as it did. `primary` is the call's object.
fn error(step: &record::Step, error: &CallError, primary: &Value) -> Option<GivenError> {
    let [target, body] =
        [0, 1].map(|at| step.args.get(at).map(|it| it.value()).unwrap_or_default());
    let (verb, target, body) = match step.call.strip_prefix("api.")? {
        "set-status" => (
            Verb::Patch,
            json!({"kind": primary["kind"], "subresource": "status"}),
            primary.clone(),
        ),
        "delete-collection" => (Verb::Delete, target, body),
        verb => (Verb::deserialize(Value::from(verb)).ok()?, target, body),
    };
    let field = |name: &str| target[name].as_str().or(body["metadata"][name].as_str());
    let kind = target["kind"].as_str()?;
    let object = match field("name").filter(|name| !name.is_empty()) {
        Some(name) => format!("{kind} {}", Key::new(field("namespace").unwrap_or(""), name)),
        None => kind.to_owned(),
    };
    let CallError { code, reason, message, causes } = error.clone();
    // The host will refuse again by itself what it refused for want of a declaration.
    (reason != "NotDeclared" && reason != "InvalidStatus" && code != 401).then(|| GivenError {
        object,
        verb: Some(verb),
        subresource: target["subresource"].as_str().map(String::from),
        // The host itself tries again after a conflict.
        times: (code != 409 || reason == "AlreadyExists").then_some(1),
        code,
        reason,
        message,
        causes,
    })
}

/// Adds to the config and the variables all else that the call met.
fn complete(given: Given, recording: &Recording, descriptor: &Descriptor) -> Result<Given, Error> {
    let (request, (controller, key)) = (recording.request.value(), recording.subject());
    if !request["parameters"].is_null() {
        return Err(Error::NotEmulated("the call of a run-time controller"));
    }
    let (mut objects, mut errors, mut http) = (Vec::new(), Vec::new(), Vec::new());
    let is_mapped = recording.is_reconcile()
        && descriptor.controllers.iter().any(|it| it.name == controller && it.mapped);
    match &request["object"] {
        _ if !recording.is_reconcile() || is_mapped => {}
        Value::Null if key.as_str().is_empty() => {}
        Value::Null => return Err(Error::NotEmulated("a call for a key that has no object")),
        object => objects.push(object.clone()),
    }
    let first = objects.len();
    // The objects that the call made itself were not there before it.
    let (mut written, mut created) = (Vec::new(), Vec::new());
    for step in &recording.steps {
        let target = step.args.first().map(|it| it.value()).unwrap_or_default();
        let replies = step.result.iter().flat_map(Returned::texts).map(|text| text.value());
        let mut found = Vec::new();
        match (step.call.as_str(), &step.result) {
            ("api.request", _) => {
                let unknown = Error::NotEmulated(
                    "a failed request for a kind of which the call saw no object",
                );
                let Told { found: its, made, applied, error } =
                    requests::told(recording, descriptor, step, &objects).ok_or(unknown)?;
                created.extend(made.as_ref().map(identity));
                written.extend(applied.as_ref().map(identity));
                errors.extend(error);
                found = its;
            }
            ("http.send", result) => http.extend(stub(&target, result.as_ref())?),
            (call, _) if call == "cache.members" || !target["member"].is_null() => {
                return Err(Error::NotEmulated("a call that used member clusters"));
            }
            (_, Some(Returned::Error(refusal))) => {
                errors.extend(error(step, refusal, &request["object"]))
            }
            ("api.apply" | "api.create", _) => written.extend(replies.map(|it| identity(&it))),
            // The reply to a patch is all that is known of an object that was not read.
            (
                "cache.get" | "cache.list" | "cache.by-index" | "api.get" | "api.list"
                | "api.patch",
                _,
            ) => found.extend(replies.filter(|it| it["metadata"]["name"].is_string())),
            _ => {}
        }
        for object in found {
            let id = identity(&object);
            let is_own =
                (step.call.starts_with("api.") && written.contains(&id)) || created.contains(&id);
            if !is_own && objects.iter().all(|known| identity(known) != id) {
                objects.push(object);
            }
        }
    }

    let owner = child::owner(&recording.plugin, &controller, &key);
    let is_child = |object: &mut Value| {
        recording.is_reconcile()
            && object["metadata"]["labels"][child::OWNER_LABEL] == *owner
            && !is_copy(object)
    };
    let mut children = Vec::from_iter(objects.extract_if(first.., is_child));
    children.iter_mut().for_each(unmark);
    let offset = recording.clock.first().copied().unwrap_or(0);
    let time = recording.time.checked_add(jiff::SignedDuration::from_nanos(offset));
    Ok(Given {
        controller: recording.is_reconcile().then_some(controller),
        key: is_mapped.then(|| key.to_string()),
        causes: serde_json::from_value(request["causes"].clone()).unwrap_or_default(),
        gone: request["gone"] == true,
        failures: request["failures"].as_u64().and_then(|n| n.try_into().ok()).filter(|n| *n > 0),
        time: Some(time.unwrap_or(recording.time).to_string()),
        seed: recording.seed.map(|seed| hex::encode(seed.0)),
        previous: Some(request["previous"].clone()).filter(Value::is_object),
        objects,
        children,
        errors,
        http,
        ..given
    })
}

fn identity(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!([object["apiVersion"], object["kind"], metadata["namespace"], metadata["name"]])
}
