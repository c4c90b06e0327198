//! An aggregated API that keeps no history, behind a real APIService.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::http::BoxError;
use crate::{Cluster, Identity, eventually, seconds, unique};

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// Serves the kind `Widget`, whose watches ignore `resourceVersion` and begin by repeating every
/// object as ADDED, and `Gauge`, which has no `watch`. It needs [`Cluster::own`]: once it is gone,
/// discovery fails for everyone.
pub struct AggregatedApi {
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    api_version: String,
    list_version: String,
    widgets: BTreeMap<String, Value>,
    /// Those that are deleted as the next watch begins.
    doomed: Vec<String>,
    lists: usize,
    watches: Vec<mpsc::UnboundedSender<Value>>,
}

impl AggregatedApi {
    /// Every list has `list_version` as its resourceVersion.
    pub async fn start(cluster: &Cluster, list_version: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a loopback port is free");
        let port = listener.local_addr().expect("it is bound").port();
        let tls = Identity::generate().acceptor().expect("the identity is valid");
        let name = unique("aggregated");
        let group = format!("{name}.tests.berth.dev");
        let (api_version, list_version) = (format!("{group}/v1"), list_version.to_owned());
        let state = Arc::new(Mutex::new(State { api_version, list_version, ..State::default() }));
        let shared = state.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut connections = JoinSet::<Result<(), BoxError>>::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, state) = (tls.clone(), shared.clone());
                connections.spawn(async move {
                    let stream = TokioIo::new(tls.accept(stream).await?);
                    let answer = |request| std::future::ready(state.lock().answer(&request));
                    Ok(http1::Builder::new().serve_connection(stream, service_fn(answer)).await?)
                });
            }
        }));

        let service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
            "spec": {"type": "ExternalName", "externalName": "127.0.0.1"},
        });
        let api_service = json!({
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": format!("v1.{group}")},
            "spec": {
                "group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
                "service": {"namespace": cluster.namespace(), "name": name, "port": port},
                "insecureSkipTLSVerify": true,
            },
        });
        cluster.create(json!([service, api_service])).await;
        let root = format!("/apis/{group}/v1");
        let served = async || cluster.request(http::Method::GET, &root, None).await.ok();
        eventually("the APIService to be available", served).await;
        Self { state, _task: task }
    }

    pub fn api_version(&self) -> String {
        self.state.lock().api_version.clone()
    }

    /// Creates or changes a Widget in the namespace `default`.
    pub fn put(&self, name: &str, spec: Value) {
        let mut state = self.state.lock();
        let metadata = json!({"namespace": "default", "name": name, "uid": name});
        let widget = json!({
            "apiVersion": state.api_version, "kind": "Widget", "metadata": metadata, "spec": spec,
        });
        let old = state.widgets.insert(name.to_owned(), widget.clone());
        state.tell(if old.is_some() { "MODIFIED" } else { "ADDED" }, &widget);
    }

    pub fn delete(&self, name: &str) {
        let mut state = self.state.lock();
        let widget = state.widgets.remove(name).expect("the Widget exists");
        state.tell("DELETED", &widget);
    }

    /// No watch hears of it.
    pub fn delete_between_watches(&self, name: &str) {
        self.state.lock().doomed.push(name.to_owned());
    }

    /// How often Widgets have been listed.
    pub fn lists(&self) -> usize {
        self.state.lock().lists
    }

    /// How many watches have begun.
    pub fn watches(&self) -> usize {
        self.state.lock().watches.len()
    }
}

impl State {
    fn tell(&self, change: &str, widget: &Value) {
        for watch in &self.watches {
            watch.send(json!({"type": change, "object": widget})).ok();
        }
    }

    fn answer(&mut self, request: &Request<Incoming>) -> Result<Response<Body>, http::Error> {
        let query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let query = BTreeMap::from_iter(query.into_owned());
        let resource = |name, kind, verbs: &[&str]| json!({"name": name, "singularName": "", "kind": kind, "namespaced": true, "verbs": verbs});
        let whole = |body: Value| Full::from(body.to_string()).boxed_unsync();
        let (code, body) = match (request.uri().path().rsplit('/').next(), query.get("watch")) {
            (Some("v1"), _) => {
                let resources = [
                    resource("widgets", "Widget", &["list", "watch"]),
                    resource("gauges", "Gauge", &["get", "list"]),
                ];
                let list = json!({
                    "apiVersion": "v1", "kind": "APIResourceList",
                    "groupVersion": self.api_version, "resources": resources,
                });
                (200, whole(list))
            }
            (Some("widgets"), None) => {
                self.lists += 1;
                let (items, version) = (Vec::from_iter(self.widgets.values()), &self.list_version);
                (200, whole(json!({"metadata": {"resourceVersion": version}, "items": items})))
            }
            (Some("widgets"), Some(_)) => {
                (200, self.watch(query["timeoutSeconds"].parse().expect("a number")))
            }
            (Some("gauges"), None) => (200, whole(json!({"metadata": {}, "items": []}))),
            (Some("gauges"), Some(_)) => (405, whole(json!({}))),
            _ => (404, whole(json!({}))),
        };
        Response::builder().status(code).header("content-type", "application/json").body(body)
    }

    fn watch(&mut self, timeout: u64) -> Body {
        for name in std::mem::take(&mut self.doomed) {
            self.widgets.remove(&name);
        }
        let (sender, mut events) = mpsc::unbounded_channel();
        for widget in self.widgets.values() {
            sender.send(json!({"type": "ADDED", "object": widget})).ok();
        }
        self.watches.push(sender);
        let events = stream::poll_fn(move |cx| events.poll_recv(cx));
        let lines = events.map(|event| Ok(Frame::data(format!("{event}\n").into())));
        StreamBody::new(lines.take_until(tokio::time::sleep(seconds(timeout)))).boxed_unsync()
    }
}
