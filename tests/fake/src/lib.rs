//! An API server in memory, for unit tests on tokio's paused clock.
//!
//! It serves discovery, lists and watches of [`KINDS`]. A test changes its objects with
//! [`ApiServer::put`] and [`ApiServer::remove`], and scripts any other answer with
//! [`ApiServer::react`]. What a real server does is for the end-to-end tests to show.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
pub use axum::response::Response;
use berth_model::field_selector::FieldSelector;
use berth_model::kind::Kind;
use berth_model::selector::Selector;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::request::Parts;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

/// All are namespaced.
pub const KINDS: [(&str, &str); 3] =
    [("v1", "ConfigMap"), ("v1", "Secret"), ("example.com/v1", "Foo")];

#[derive(Clone, Default)]
pub struct ApiServer {
    state: Arc<Mutex<State>>,
    /// Watches have more to send, or are to end.
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    /// By kind, namespace and name.
    objects: BTreeMap<[String; 3], Value>,
    /// Each change, as the object before and after it. Its resourceVersion follows from its place.
    history: Vec<(Option<Value>, Option<Value>)>,
    /// While events are held: how much of the history watches may send.
    held_at: Option<usize>,
    /// A watch ends when this has changed since it began.
    closings: u64,
    requests: Vec<Request>,
    reactor: Option<Reactor>,
}

type Reactor = Box<dyn FnMut(&Request) -> Option<Response> + Send>;

/// The resourceVersion of a server with no history.
const FIRST_VERSION: usize = 100;

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    pub method: Method,
    pub path: String,
    pub query: HashMap<String, String>,
    /// Null unless it is JSON.
    pub body: Value,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.query.contains_key("watch")
    }

    /// Empty if it is absent.
    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }
}

/// A failure, as the API server words it.
pub fn status(code: u16, reason: &str) -> Response {
    let status = json!({"kind": "Status", "code": code, "reason": reason, "message": reason});
    (StatusCode::from_u16(code).expect("a status code"), Json(status)).into_response()
}

pub fn ok(body: Value) -> Response {
    Json(body).into_response()
}

/// An answer that begins with `text`, and never ends.
pub fn stream(text: String) -> Response {
    let chunks = stream::iter([Ok::<_, Infallible>(text)]).chain(stream::pending());
    Body::from_stream(chunks).into_response()
}

/// Lets every task run until it waits for something else. The paused clock moves by 1 ms.
pub async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

impl ApiServer {
    pub fn client(&self) -> kube::Client {
        let server = self.clone();
        let answer = async move |head: Parts, body: Bytes| server.answer(head, &body);
        kube::Client::new(axum::Router::new().fallback(answer), "default")
    }

    /// Stores `object` under a new resourceVersion, and gives it as stored. Without a UID it takes
    /// that of the object that it replaces, or a new one.
    pub fn put(&self, mut object: Value) -> Value {
        self.change(|state| {
            let (version, old) = (state.version() + 1, state.objects.remove(&id(&object)));
            let metadata = &mut object["metadata"];
            metadata["resourceVersion"] = version.to_string().into();
            if metadata["uid"].is_null() {
                let kept = old.as_ref().map(|old| old["metadata"]["uid"].clone());
                metadata["uid"] = kept.unwrap_or_else(|| format!("uid-{version}").into());
            }
            state.objects.insert(id(&object), object.clone());
            state.history.push((old, Some(object.clone())));
        });
        object
    }

    /// Removes the object of that kind, namespace and name, whatever its finalizers.
    pub fn remove(&self, object: &Value) {
        self.change(|state| {
            let old = state.objects.remove(&id(object)).expect("the object is stored");
            state.history.push((Some(old), None));
        });
    }

    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<Value> {
        self.state.lock().objects.get(&[kind, namespace, name].map(String::from)).cloned()
    }

    /// Watches send no later change until [`Self::release_events`], so the caches fall behind.
    pub fn hold_events(&self) {
        self.change(|state| state.held_at = Some(state.history.len()));
    }

    pub fn release_events(&self) {
        self.change(|state| state.held_at = None);
    }

    /// Lets watches send the oldest change that is held.
    pub fn release_one_event(&self) {
        self.change(|state| {
            state.held_at = state.held_at.map(|at| state.history.len().min(at + 1))
        });
    }

    /// Restarts from a backup that lacks the last change, and so with an earlier resourceVersion.
    pub fn undo_last_change(&self) {
        self.change(|state| {
            let (old, new) = state.history.pop().expect("something has changed");
            new.and_then(|new| state.objects.remove(&id(&new)));
            state.objects.extend(old.map(|old| (id(&old), old)));
            state.closings += 1;
        });
    }

    /// Ends the open watches, as a server does that stops.
    pub fn close_watches(&self) {
        self.change(|state| state.closings += 1);
    }

    /// `reactor` sees each request first, in place of any earlier one. It must not use the server.
    pub fn react(&self, reactor: impl FnMut(&Request) -> Option<Response> + Send + 'static) {
        self.state.lock().reactor = Some(Box::new(reactor));
    }

    /// The requests since it was last asked.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().requests)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.send_replace(());
    }

    fn answer(&self, head: Parts, body: &[u8]) -> Response {
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let request = Request {
            at: Instant::now(),
            method: head.method,
            path: head.uri.path().to_owned(),
            query: query.into_owned().collect(),
            body: serde_json::from_slice(body).unwrap_or_default(),
        };
        let mut state = self.state.lock();
        state.requests.push(request.clone());
        if let Some(response) = state.reactor.as_mut().and_then(|react| react(&request)) {
            return response;
        }
        match Filter::of(&request) {
            _ if request.method != Method::GET => status(405, "MethodNotAllowed"),
            None => discovery(&request.path),
            Some(filter) if request.is_watch() => self.watch(&state, filter, &request),
            Some(filter) => {
                let items = Vec::from_iter(state.objects.values().filter(|it| filter.admits(it)));
                let metadata = json!({"resourceVersion": state.version().to_string()});
                ok(json!({"metadata": metadata, "items": items}))
            }
        }
    }

    fn watch(&self, state: &State, filter: Filter, request: &Request) -> Response {
        let after = request.parameter("resourceVersion").parse().unwrap_or(state.version());
        let timeout = request.parameter("timeoutSeconds").parse().expect("a watch has a timeout");
        let watch = Watch {
            state: self.state.clone(),
            changed: self.changed.subscribe(),
            filter,
            sent: after.saturating_sub(FIRST_VERSION),
            closings: state.closings,
        };
        let lines = stream::unfold(watch, async |mut watch| {
            Some((Ok::<_, Infallible>(format!("{}\n", watch.next().await?)), watch))
        });
        let end = tokio::time::sleep(Duration::from_secs(timeout));
        Body::from_stream(lines.take_until(end)).into_response()
    }
}

impl State {
    fn version(&self) -> usize {
        FIRST_VERSION + self.history.len()
    }
}

struct Watch {
    state: Arc<Mutex<State>>,
    changed: watch::Receiver<()>,
    filter: Filter,
    /// How much of the history is behind it.
    sent: usize,
    closings: u64,
}

impl Watch {
    async fn next(&mut self) -> Option<Value> {
        while self.state.lock().closings == self.closings {
            match self.take_event() {
                Some(event) => return Some(event),
                None => self.changed.changed().await.ok()?,
            }
        }
        None
    }

    fn take_event(&mut self) -> Option<Value> {
        let state = self.state.lock();
        while self.sent < state.held_at.unwrap_or(state.history.len()) {
            let (old, new) = state.history[self.sent].clone();
            self.sent += 1;
            let (kind, mut object) =
                match [old, new].map(|it| it.filter(|it| self.filter.admits(it))) {
                    [None, None] => continue,
                    [None, Some(new)] => ("ADDED", new),
                    [Some(_), Some(new)] => ("MODIFIED", new),
                    [Some(old), None] => ("DELETED", old),
                };
            object["metadata"]["resourceVersion"] = (FIRST_VERSION + self.sent).to_string().into();
            return Some(json!({"type": kind, "object": object}));
        }
        None
    }
}

/// The objects that a list or a watch asks for.
struct Filter {
    kind: Kind,
    /// Empty for all.
    namespace: String,
    labels: Selector,
    fields: FieldSelector,
}

impl Filter {
    fn of(request: &Request) -> Option<Self> {
        let within = request.path.split_once("/namespaces/").map_or("", |(_, rest)| rest);
        let namespace = within.split('/').next()?.to_owned();
        Some(Self {
            kind: kinds().find(|kind| kind.collection(&namespace) == request.path)?,
            namespace,
            labels: request.parameter("labelSelector").parse().expect("a label selector"),
            fields: request.parameter("fieldSelector").parse().expect("a field selector"),
        })
    }

    fn admits(&self, object: &Value) -> bool {
        let [kind, namespace, _] = id(object);
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
        let labels = labels.map(|(name, value)| (name, value.as_str().unwrap_or_default()));
        kind == self.kind.kind()
            && ["", &namespace].contains(&&*self.namespace)
            && self.labels.matches(&labels.collect())
            && self.fields.matches(&object.to_string())
    }
}

fn kinds() -> impl Iterator<Item = Kind> {
    let kind = |(api_version, kind)| Kind::new(api_version, kind, None).expect("a valid kind");
    KINDS.into_iter().map(kind)
}

fn discovery(path: &str) -> Response {
    let resource =
        |kind: Kind| json!({"name": kind.resource(), "kind": kind.kind(), "namespaced": true});
    match Vec::from_iter(kinds().filter(|kind| kind.root() == path).map(resource)) {
        resources if resources.is_empty() => status(404, "NotFound"),
        resources => ok(json!({"resources": resources})),
    }
}

fn id(object: &Value) -> [String; 3] {
    [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]]
        .map(|text| text.as_str().expect("an object has a kind, a namespace and a name").to_owned())
}
