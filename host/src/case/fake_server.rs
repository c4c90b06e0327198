//! What a case has in place of an API server: the given objects in memory, and a list of writes.
//!
//! It knows no schema, so it neither validates nor defaults, and it merges where the server would
//! apply. Its watches stay silent, so the caches show the given objects throughout the call.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::DefaultBodyLimit;
use axum::response::{IntoResponse, Response};
use berth_kube::cluster::Cluster;
use berth_kube::informer::{Form, Object, Spec};
use berth_model::call::CallError;
use berth_model::key::Key;
use berth_model::kind::Kind;
use bytes::Bytes;
use http::request::Parts;
use http::{Method, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::expect::Write;
use super::file::GivenError;
use super::marks::{self, unmark};
use super::patch;

pub type Objects = BTreeMap<(Kind, Key), Value>;

#[derive(Clone)]
pub struct Served {
    pub kind: Kind,
    pub namespaced: bool,
}

pub struct FakeServer {
    pub kinds: Vec<Served>,
    pub objects: Objects,
    pub errors: Vec<GivenError>,
    pub time: Timestamp,
    /// The UID of the object that is reconciled.
    pub owner: Value,
    /// Those that succeeded.
    pub writes: Vec<Write>,
}

/// What a URL names.
struct Place {
    kind: Kind,
    key: Key,
    subresource: Option<String>,
}

pub fn connect(server: Arc<Mutex<FakeServer>>) -> Arc<Cluster> {
    let answer = async move |head: Parts, body: Bytes| server.lock().answer(&head, &body);
    let router = axum::Router::new().fallback(answer).layer(DefaultBodyLimit::disable());
    Cluster::in_memory(kube::Client::new(router, "default"))
}

fn invalid(message: impl ToString) -> CallError {
    CallError::new(422, "Invalid", message)
}

impl FakeServer {
    fn answer(&mut self, head: &Parts, body: &[u8]) -> Response {
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let query = HashMap::<String, String>::from_iter(query.into_owned());
        if query.contains_key("watch") {
            let silence = futures_util::stream::pending::<Result<Bytes, Infallible>>();
            return Body::from_stream(silence).into_response();
        }
        let answer = match (self.place(head.uri.path()), &head.method) {
            (None, _) => Ok(self.discovery(head.uri.path())),
            (Some(place), &Method::GET) if place.key.name().is_empty() => self.list(place, &query),
            (Some(place), &Method::GET) => self.existing(&place),
            (Some(place), _) => {
                self.write(place, head, serde_json::from_slice(body).unwrap_or_default())
            }
        };
        let error = match answer {
            Ok(answer) => return axum::Json(answer).into_response(),
            Err(error) => error,
        };
        let CallError { code, reason, message, causes } = error;
        // The details tell an absent object from an absent kind.
        let status = json!({"kind": "Status", "code": code, "reason": reason, "message": message,
            "details": {"name": head.uri.path().rsplit('/').next(), "causes": causes}});
        (StatusCode::from_u16(code).unwrap_or_default(), axum::Json(status)).into_response()
    }

    fn place(&self, path: &str) -> Option<Place> {
        self.kinds.iter().find_map(|Served { kind, namespaced }| {
            let rest = path.strip_prefix(&kind.root())?.strip_prefix('/')?;
            let decode = |part: &str| {
                String::from_iter(form_urlencoded::parse(part.as_bytes()).map(|(text, _)| text))
            };
            let parts = Vec::from_iter(rest.split('/').map(decode));
            let (namespace, parts) = match &parts[..] {
                [word, namespace, rest @ ..] if *namespaced && word == "namespaces" => {
                    (&**namespace, rest)
                }
                parts => ("", parts),
            };
            (parts.first()? == kind.resource()).then(|| Place {
                kind: kind.clone(),
                key: Key::new(namespace, parts.get(1).map_or("", String::as_str)),
                subresource: parts.get(2).cloned(),
            })
        })
    }

    fn discovery(&self, path: &str) -> Value {
        let kinds = self.kinds.iter().filter(|served| served.kind.root() == path);
        let resource = |Served { kind, namespaced }: &Served| json!({"name": kind.resource(), "kind": kind.kind(), "namespaced": namespaced});
        json!({"resources": Vec::from_iter(kinds.map(resource))})
    }

    fn list(&self, place: Place, query: &HashMap<String, String>) -> Result<Value, CallError> {
        let text = |name: &str| query.get(name).map_or("", String::as_str);
        let spec = Spec {
            labels: text("labelSelector").parse().map_err(CallError::bad_request)?,
            fields: text("fieldSelector").parse().map_err(CallError::bad_request)?,
            ..Spec::all(place.kind, place.key.namespace())
        };
        let form = Form { kind: None, metadata_only: false };
        let mut found = self.objects.iter().filter(|((kind, key), object)| {
            *kind == spec.kind
                && ["", key.namespace()].contains(&&*spec.namespace)
                && key.as_str() > text("continue")
                && Object::parse(object.to_string().as_bytes(), form)
                    .is_ok_and(|it| spec.selects(&it))
        });
        let page = Vec::from_iter(found.by_ref().take(text("limit").parse().unwrap_or(usize::MAX)));
        let next = found.next().and(page.last()).map_or("", |((_, key), _)| key.as_str());
        let items = Vec::from_iter(page.iter().map(|(_, object)| object));
        Ok(json!({"metadata": {"resourceVersion": "2", "continue": next}, "items": items}))
    }

    fn existing(&self, Place { kind, key, .. }: &Place) -> Result<Value, CallError> {
        let absent = || format!("{} {:?} not found", kind.qualified(), key.name());
        let object = self.objects.get(&(kind.clone(), key.clone())).cloned();
        object.ok_or_else(|| CallError::new(404, "NotFound", absent()))
    }

    fn write(&mut self, mut place: Place, head: &Parts, body: Value) -> Result<Value, CallError> {
        if place.key.name().is_empty() {
            let text =
                |field: &str| body["metadata"][field].as_str().filter(|text| !text.is_empty());
            let generated = |stem| format!("{stem}{:05}", self.writes.len() + 1);
            let name =
                text("name").map(String::from).or_else(|| text("generateName").map(generated));
            let name = name.ok_or_else(|| invalid("name or generateName is required"))?;
            place.key = Key::new(place.key.namespace(), &name);
        }
        let subject = format!("{} {}", place.kind.kind(), place.key);
        if let Some(error) = self.errors.iter().find(|error| error.object == subject) {
            let GivenError { code, reason, message, causes, .. } = error.clone();
            return Err(CallError { code, reason, message, causes });
        }

        let form = head.headers.get(http::header::CONTENT_TYPE).map_or(&[][..], |it| it.as_bytes());
        let is_apply = form.starts_with(b"application/apply-patch");
        let (before, is_post) = (self.existing(&place), head.method == Method::POST);
        let mut write = Write { subresource: place.subresource.clone(), ..Write::default() };
        *match head.method {
            Method::POST => &mut write.create,
            Method::DELETE => &mut write.delete,
            _ if is_apply => &mut write.apply,
            _ => &mut write.patch,
        } = Some(subject.clone());
        let is_the_hosts = marks::is_all_that_changes(&body);
        write.body = write.delete.is_none().then(|| self.as_stated(body.clone()));

        let creates = place.subresource.is_none() && (is_post || is_apply);
        let mut object = match before {
            Ok(_) if creates && is_post => {
                return Err(CallError::new(
                    409,
                    "AlreadyExists",
                    format!("{subject} already exists"),
                ));
            }
            Err(_) if creates && body["metadata"]["uid"].is_null() => json!({}),
            before => {
                let before = before?;
                let stated = body.get("preconditions").unwrap_or(&body["metadata"]);
                let differs =
                    |field| !stated[field].is_null() && stated[field] != before["metadata"][field];
                if differs("uid") || differs("resourceVersion") {
                    return Err(CallError::new(409, "Conflict", format!("{subject} has changed")));
                }
                before
            }
        };
        match (place.subresource.as_deref(), &body) {
            _ if write.delete.is_some() => {
                object["metadata"]["deletionTimestamp"] = format!("{:.0}", self.time).into();
            }
            (None | Some("status"), Value::Array(operations)) => {
                let done = operations.iter().try_for_each(|it| patch::operate(&mut object, it));
                done.filter(|()| object["metadata"].is_object())
                    .ok_or_else(|| invalid("the JSON patch does not fit the object"))?;
            }
            (Some("status"), _) => {
                json_patch::merge(&mut object, &json!({"status": body["status"]}))
            }
            (None, _) => json_patch::merge(&mut object, &body),
            // Scale, eviction and the like are noted, and change nothing.
            (Some(_), _) => {
                self.writes.push(write);
                return Ok(if body.is_object() { body } else { object });
            }
        }
        self.writes.extend((!is_the_hosts).then_some(write));
        Ok(self.store(place, object))
    }

    fn store(&mut self, Place { kind, key, .. }: Place, mut object: Value) -> Value {
        stamp(&mut object, kind.kind(), &key);
        let metadata = &mut object["metadata"];
        let version = metadata["resourceVersion"].as_str().and_then(|it| it.parse::<u64>().ok());
        metadata["resourceVersion"] = version.unwrap_or(1).saturating_add(1).to_string().into();
        if metadata["deletionTimestamp"].is_null() || !metadata["finalizers"][0].is_null() {
            self.objects.insert((kind, key), object.clone());
        } else {
            self.objects.remove(&(kind, key));
        }
        object
    }

    /// A body without what says where it goes, and without the host's marks and preconditions.
    fn as_stated(&self, mut body: Value) -> Value {
        if let Value::Array(operations) = &mut body {
            operations.retain(|operation| !marks::is_the_hosts(operation));
            return body;
        }
        unmark(&mut body);
        let placing = json!({"apiVersion": null, "kind": null,
            "metadata": {"name": null, "namespace": null, "uid": null, "resourceVersion": null}});
        json_patch::merge(&mut body, &placing);
        let metadata = &mut body["metadata"];
        if let Some(Value::Array(owners)) = metadata.get_mut("ownerReferences") {
            let count = owners.len();
            owners.retain(|owner| owner["uid"] != self.owner || owner["controller"] != true);
            if owners.is_empty() && count > 0 {
                json_patch::merge(metadata, &json!({"ownerReferences": null}));
            }
        }
        if *metadata == json!({}) {
            json_patch::merge(&mut body, &json!({"metadata": null}));
        }
        body
    }
}

/// Fills in the metadata that every stored object has.
pub fn stamp(object: &mut Value, kind: &str, key: &Key) {
    let metadata = &mut object["metadata"];
    metadata["name"] = key.name().into();
    if let Value::Object(fields) = metadata {
        // The server stores no empty field here.
        fields.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
    }
    if !key.namespace().is_empty() {
        metadata["namespace"] = key.namespace().into();
    }
    let uid = format!("uid-{}-{}", kind.to_lowercase(), key.as_str().replace('/', "-"));
    // The host takes the version 1 for one that no object has.
    for (field, value) in
        [("uid", json!(uid)), ("resourceVersion", json!("2")), ("generation", json!(1))]
    {
        if metadata[field].is_null() {
            metadata[field] = value;
        }
    }
    marks::vouch_for(metadata);
}
