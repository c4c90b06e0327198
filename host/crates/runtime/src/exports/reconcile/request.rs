//! What a plugin is told of the key that it is to reconcile.

use berth_capabilities::Subject;
use berth_engine::Job;
use serde::Serialize;
use serde_json::Value;

pub fn encode(job: &Job, subject: &Subject, parameters: &Value) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Head<'a> {
        controller: &'a str,
        key: Name<'a>,
        causes: Vec<&'a str>,
        uid: Option<&'a str>,
        gone: bool,
        finalizing: bool,
        cache_behind: bool,
        failures: u32,
        parameters: &'a Value,
    }
    #[derive(Serialize)]
    struct Name<'a> {
        namespace: &'a str,
        name: &'a str,
    }
    let ticket = &job.ticket;
    let head = Head {
        controller: &job.controller().declared.name,
        key: Name { namespace: ticket.key.namespace(), name: ticket.key.name() },
        causes: ticket.causes.names(),
        uid: subject.object.as_ref().map(|object| &*object.uid),
        gone: subject.gone,
        finalizing: subject.finalizing,
        cache_behind: ticket.cache_behind,
        failures: ticket.failures,
        parameters,
    };
    // The objects are JSON already, and are joined on without being read.
    let mut request = serde_json::to_string(&head).expect("plain data serialises");
    request.pop();
    for (field, object) in [(",\"object\":", &subject.object), (",\"previous\":", &ticket.previous)]
    {
        let json = object.as_ref().map(|object| object.json());
        request.extend([field, json.as_deref().unwrap_or("null")]);
    }
    request + "}"
}
