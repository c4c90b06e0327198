//! What a plugin is told of the key that it is to reconcile.

use berth_capabilities::Subject;
use berth_engine::Job;
use berth_model::descriptor::Controller;
use serde::Serialize;
use serde_json::Value;

pub fn encode(job: &Job, subject: &Subject, parameters: &Value) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Head<'a> {
        controller: &'a str,
        key: Name<'a>,
        function: &'a str,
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
        function: function(&job.controller().declared, subject),
        causes: ticket.causes.names(),
        uid: subject.object.as_ref().map(|object| &*object.uid),
        gone: subject.gone,
        finalizing: subject.finalizing,
        cache_behind: ticket.cache_behind,
        failures: ticket.failures,
        parameters,
    };
    let mut request = Vec::with_capacity(512 + subject.object.as_ref().map_or(0, |it| it.size()));
    serde_json::to_writer(&mut request, &head).expect("plain data serialises");
    let mut request = String::from_utf8(request).expect("JSON is text");
    request.pop();
    // The objects are JSON already, and are joined on without being read. Built plugins rely on
    // `parameters`, `object` and `previous` being the last fields, to find the object unread.
    let shown = job.set.primary(job.controller()).map(|view| &view.watch.chosen.shown);
    for (field, object) in [(",\"object\":", &subject.object), (",\"previous\":", &ticket.previous)]
    {
        let json = object.as_ref().zip(shown).map(|(object, shown)| object.json_of(shown));
        request.extend([field, json.as_deref().unwrap_or("null")]);
    }
    request + "}"
}

/// Which of the author's functions the call is for.
fn function(controller: &Controller, subject: &Subject) -> &'static str {
    let cleans_up = !controller.owns.is_empty() || controller.finalizer.is_some();
    match subject.live_object() {
        _ if controller.primary.is_none() => "reconcile",
        None => "gone",
        Some(_) if subject.finalizing => "finalize",
        // Work done now would only be undone.
        Some(object) if object.deleting && cleans_up => "none",
        Some(_) => "reconcile",
    }
}

#[cfg(test)]
mod tests {
    use berth_kube::informer::Object;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_state_of_the_object_chooses_the_function() {
        let observer = Controller { primary: Some(0), ..Controller::default() };
        let parent = Controller { owns: vec![1], ..observer.clone() };
        let singleton = Controller { primary: None, ..parent.clone() };
        let live = Some(Object::example(json!({"name": "a"})));
        let deleting = Some(Object::example(json!({"name": "a", "deletionTimestamp": "t"})));
        for (controller, object, gone, finalizing, expected) in [
            (&parent, &live, false, false, "reconcile"),
            (&parent, &deleting, false, false, "none"),
            (&observer, &deleting, false, false, "reconcile"),
            (&parent, &deleting, false, true, "finalize"),
            (&parent, &live, true, true, "finalize"),
            (&parent, &live, true, false, "gone"),
            (&parent, &None, true, false, "gone"),
            (&singleton, &None, false, false, "reconcile"),
        ] {
            let subject = Subject { object: object.clone(), gone, finalizing };
            assert_eq!(function(controller, &subject), expected);
        }
    }
}
