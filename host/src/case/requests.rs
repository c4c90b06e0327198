//! What a recorded `api.request` tells of the cluster.

use berth_model::call::CallError;
use berth_model::descriptor::{self, Descriptor};
use berth_model::key::Key;
use berth_model::request::{APPLY, Asked, Attributes, Head};
use serde::Deserialize;
use serde_json::{Value, json};

use super::format::{GivenError, Verb};
use super::{fixture, kinds};
use crate::record::{Base64, Recording, Returned, Step};

#[derive(Default)]
pub struct Told {
    /// As they were before it, as far as that is known.
    pub found: Vec<Value>,
    pub made: Option<Value>,
    /// It may have been there before.
    pub applied: Option<Value>,
    pub error: Option<GivenError>,
}

/// `None` if it failed, and the kind that it was for is not known. `seen` are the objects so far.
pub fn told(
    recording: &Recording,
    descriptor: &Descriptor,
    step: &Step,
    seen: &[Value],
) -> Option<Told> {
    let head = step.args.first().and_then(|it| Head::deserialize(it.value()).ok());
    let head = head.unwrap_or_default();
    let Ok(Asked::Resource(asked)) = head.asked(&recording.plugin) else {
        return Some(Told::default());
    };
    let (verb, sent) = (verb_of(&asked), step.body().unwrap_or_default());
    let error = match &step.result {
        Some(Returned::Http { head, body: Base64(body) }) => {
            let reply: Value = serde_json::from_slice(body).unwrap_or_default();
            match u16::deserialize(&head.value()["status"]).unwrap_or_default() {
                ..400 => return Some(of_success(&asked, sent, reply)),
                code => error_in(code, &reply),
            }
        }
        Some(Returned::Error(error)) => error.clone(),
        _ => return Some(Told::default()),
    };
    let CallError { code, reason, message, causes } = error;
    // These come about again by themselves.
    if reason == "NotDeclared" || code == 401 || (code == 404 && verb != Verb::Create) {
        return Some(Told::default());
    }
    let objects = Vec::from_iter(seen.iter().chain([&sent]));
    let mut kinds = kinds::of(descriptor, &objects);
    for object in objects {
        fixture::locate(&mut kinds, object).ok();
    }
    let kind = kinds.iter().find(|it| it.kind.same_resource(&asked.resource))?.kind.kind();
    let name = Some(asked.name).filter(|it| !it.is_empty()).or(sent["metadata"]["name"].as_str());
    let error = GivenError {
        object: name.map_or(kind.into(), |it| format!("{kind} {}", Key::new(asked.namespace, it))),
        verb: Some(verb),
        subresource: Some(asked.subresource.to_owned()).filter(|it| !it.is_empty()),
        times: Some(1),
        code,
        reason,
        message,
        causes,
    };
    Some(Told { error: Some(error), ..Told::default() })
}

fn verb_of(asked: &Attributes<'_>) -> Verb {
    match asked.verb {
        descriptor::Verb::Get => Verb::Get,
        descriptor::Verb::List => Verb::List,
        descriptor::Verb::Create => Verb::Create,
        descriptor::Verb::Update => Verb::Update,
        descriptor::Verb::Patch if asked.content_type == APPLY => Verb::Apply,
        descriptor::Verb::Patch => Verb::Patch,
        descriptor::Verb::Delete | descriptor::Verb::DeleteCollection => Verb::Delete,
    }
}

fn error_in(code: u16, status: &Value) -> CallError {
    let text = |field: &str| status[field].as_str().unwrap_or_default().to_owned();
    let causes = Vec::deserialize(&status["details"]["causes"]).unwrap_or_default();
    CallError { code, reason: text("reason"), message: text("message"), causes }
}

fn of_success(asked: &Attributes<'_>, sent: Value, mut reply: Value) -> Told {
    let mut found = match verb_of(asked) {
        _ if !matches!(asked.subresource, "" | "status") => Vec::new(),
        Verb::Create => return Told { made: Some(reply), ..Told::default() },
        Verb::Apply => return Told { applied: Some(reply), ..Told::default() },
        // Only what was sent has the version that the update needs.
        Verb::Update if reply.is_object() => {
            reply["metadata"] = sent["metadata"].clone();
            vec![reply]
        }
        _ if asked.name.is_empty() => items_of(reply),
        Verb::Delete => Vec::new(),
        _ => vec![reply],
    };
    found.retain(|object| object["metadata"]["name"].is_string());
    Told { found, ..Told::default() }
}

/// Those of Kubernetes' own kinds do not name their kind.
fn items_of(list: Value) -> Vec<Value> {
    let kind = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
    let typed = |item: &Value| {
        let mut typed = json!({"apiVersion": list["apiVersion"], "kind": kind});
        json_patch::merge(&mut typed, item);
        typed
    };
    list["items"].as_array().into_iter().flatten().map(typed).collect()
}
