//! The API server's URLs.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::DefaultBodyLimit;
use axum::response::{IntoResponse, Response};
use berth_kube::cluster::Cluster;
use berth_kube::informer::Spec;
use berth_model::call::CallError;
use berth_model::key::Key;
use berth_model::kind::Kind;
use bytes::Bytes;
use futures_util::FutureExt;
use http::request::Parts;
use http::{Method, StatusCode};
use serde_json::json;

use super::mutation::{APPLY, CONTENT_TYPES, MERGE, Mutation, Place};
use super::{Server, discovery};
use crate::case::format::Verb;

#[derive(Clone)]
pub struct Served {
    pub kind: Kind,
    pub namespaced: bool,
    /// Those that are known.
    pub subresources: BTreeSet<String>,
    /// Its CRD, or a real server, says that it has no status subresource.
    pub lacks_status: bool,
}

impl Served {
    pub fn new(kind: Kind, namespaced: bool) -> Self {
        Self { kind, namespaced, subresources: BTreeSet::new(), lacks_status: false }
    }
}

impl Server {
    pub fn connect(self: Arc<Self>) -> Arc<Cluster> {
        let answer = async move |head: Parts, body: Bytes| {
            let answer = AssertUnwindSafe(self.answer(&head, &body)).catch_unwind().await;
            answer
                .unwrap_or_else(|_| Err(self.cannot_answer(&head)))
                .unwrap_or_else(|it| status(&head, it))
        };
        let router = axum::Router::new().fallback(answer).layer(DefaultBodyLimit::disable());
        Cluster::in_memory(kube::Client::new(router, "default"))
    }

    async fn answer(&self, head: &Parts, body: &[u8]) -> Result<Response, CallError> {
        let Some(place) = place(&self.kinds, head.uri.path()) else {
            let found = discovery::answer(&self.kinds, head.uri.path());
            let found = found.filter(|_| head.method == Method::GET);
            return Ok(axum::Json(found.ok_or_else(|| self.cannot_answer(head))?).into_response());
        };
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let form = head.headers.get(http::header::CONTENT_TYPE);
        let form = CONTENT_TYPES.into_iter().find(|known| form.is_some_and(|form| form == known));
        let verb = match head.method {
            Method::GET if place.key.name().is_empty() => Verb::List,
            Method::GET => Verb::Get,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::DELETE => Verb::Delete,
            _ if form == Some(APPLY) => Verb::Apply,
            _ => Verb::Patch,
        };
        let (query, body) =
            (query.into_owned().collect(), serde_json::from_slice(body).unwrap_or(json!({})));
        let request = Mutation { place, verb, content_type: form.unwrap_or(MERGE), query, body };
        match verb {
            Verb::List => self.list_or_watch(&request),
            Verb::Get => Ok(axum::Json(self.get(&request.place).await?).into_response()),
            _ if request.place.is_status() && self.lacks_status(&request.place) => {
                Err(request.place.not_found())
            }
            Verb::Delete if request.place.key.name().is_empty() => {
                let deleted = self.delete_collection(&selected(&request)?, &request).await?;
                Ok(axum::Json(deleted).into_response())
            }
            _ => {
                let written = self.write_for_host(request).await?;
                let code = if written.created { StatusCode::CREATED } else { StatusCode::OK };
                Ok((code, axum::Json(written.reply)).into_response())
            }
        }
    }

    fn list_or_watch(&self, request: &Mutation) -> Result<Response, CallError> {
        let (place, text) = (&request.place, |name| request.parameter(name).unwrap_or_default());
        let spec = selected(request)?;
        if request.parameter("watch").is_some() {
            let since = text("resourceVersion").parse().unwrap_or(self.store.version());
            return Ok(Body::from_stream(self.store.watch(spec, since)).into_response());
        }
        self.fail_if_given(place, Verb::List)?;
        let limit = text("limit").parse().ok().filter(|it| *it > 0).unwrap_or(usize::MAX);
        Ok(axum::Json(self.store.list(&spec, text("continue"), limit)).into_response())
    }

    fn cannot_answer(&self, Parts { method, uri, .. }: &Parts) -> CallError {
        let fault =
            format!("the stand-in for the API server cannot answer {method} {}", uri.path());
        self.state.lock().faults.push(fault.clone());
        CallError::new(501, "NotImplemented", fault)
    }
}

fn selected(request: &Mutation) -> Result<Spec, CallError> {
    let (place, text) = (&request.place, |name| request.parameter(name).unwrap_or_default());
    Ok(Spec {
        labels: text("labelSelector").parse().map_err(CallError::bad_request)?,
        fields: text("fieldSelector").parse().map_err(CallError::bad_request)?,
        ..Spec::all(place.kind.clone(), place.key.namespace())
    })
}

fn status(head: &Parts, CallError { code, reason, message, causes }: CallError) -> Response {
    // The details tell an absent object from an absent kind.
    let status = json!({"kind": "Status", "code": code, "reason": reason, "message": message,
        "details": {"name": head.uri.path().rsplit('/').next(), "causes": causes}});
    (StatusCode::from_u16(code).unwrap_or_default(), axum::Json(status)).into_response()
}

fn place(kinds: &[Served], path: &str) -> Option<Place> {
    let places = kinds.iter().filter_map(|Served { kind, namespaced, .. }| {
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
        (parts.first()? == kind.resource() && parts.len() <= 3).then(|| Place {
            kind: kind.clone(),
            key: Key::new(namespace, parts.get(1).map_or("", String::as_str)),
            subresource: parts.get(2).cloned(),
        })
    });
    // What lies in a namespace also reads as a subresource of that Namespace.
    places.min_by_key(Place::is_namespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_lies_in_a_namespace_is_not_taken_for_a_part_of_it() {
        let mut kinds =
            [("Namespace", false), ("ResourceQuota", true)].map(|(kind, namespaced)| {
                Served::new(Kind::new("v1", kind, None).unwrap(), namespaced)
            });
        for _ in 0..2 {
            for (path, expected) in [
                ("namespaces/a", "Namespace a"),
                ("namespaces/a/status", "Namespace a"),
                ("namespaces/a/resourcequotas", "ResourceQuota a/"),
                ("namespaces/a/resourcequotas/b%3Ac/status", "ResourceQuota a/b:c"),
                ("namespaces/resourcequotas", "Namespace resourcequotas"),
            ] {
                assert_eq!(
                    place(&kinds, &format!("/api/v1/{path}")).unwrap().to_string(),
                    expected
                );
            }
            kinds.reverse();
        }
    }
}
