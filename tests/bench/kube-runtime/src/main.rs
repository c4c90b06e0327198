//! The benchmark's controllers on kube-runtime. Takes a role (`pods` or `ring`) and a count.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::get;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, future};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::{Action, Config};
use kube::runtime::{Controller, WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Resource, ResourceExt};

type Error = Box<dyn std::error::Error>;

/// Reconciles that have succeeded.
static CALLS: AtomicU64 = AtomicU64::new(0);

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut args = std::env::args().skip(1);
    let (role, count) = args.next().zip(args.next()).ok_or("usage: ROLE COUNT")?;
    let (client, count) = (Client::try_default().await?, count.parse()?);
    let start = |n| match role.as_str() {
        "pods" => pods(client.clone()),
        _ => ring(client.clone(), n, count),
    };
    let synced = tokio::spawn(future::join_all((0..count).map(start))).abort_handle();

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    eprintln!(r#"{{"message":"listening","address":"{}"}}"#, listener.local_addr()?);
    let readyz = move || match synced.is_finished() {
        true => ready(StatusCode::OK),
        false => ready(StatusCode::INTERNAL_SERVER_ERROR),
    };
    let routes = axum::Router::new()
        .route("/readyz", get(readyz))
        .route("/calls", get(async || CALLS.load(Ordering::Relaxed).to_string()));
    Ok(axum::serve(listener, routes).await?)
}

/// Starts a controller, and resolves when its cache has synced.
fn control<K, F>(
    api: Api<K>,
    config: watcher::Config,
    work: impl Fn(Arc<K>) -> F + Send + Sync + 'static,
) -> BoxFuture<'static, ()>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Send + Sync + 'static,
    K: k8s_openapi::serde::de::DeserializeOwned,
    F: Future<Output = std::io::Result<()>> + Send + 'static,
{
    let (store, writer) = reflector::store();
    let lean =
        watcher(api, config).default_backoff().modify(|k| k.meta_mut().managed_fields = None);
    let reconcile = move |object, _| {
        work(object).map(|result| {
            result.map(|()| CALLS.fetch_add(1, Ordering::Relaxed)).map(|_| Action::await_change())
        })
    };
    let controller = Controller::for_stream(lean.reflect(writer).applied_objects(), store.clone())
        .with_config(Config::default().concurrency(4))
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_millis(5)), Arc::new(()));
    tokio::spawn(controller.for_each(|_| ready(())));
    async move { store.wait_until_ready().await.expect("the controller runs") }.boxed()
}

fn pods(client: Client) -> BoxFuture<'static, ()> {
    control(Api::<Pod>::all(client), watcher::Config::default(), async |pod| {
        let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        match containers.all(|container| container.image.is_some()) {
            true => Ok(()),
            false => Err(std::io::Error::other(format!("{} lacks an image", pod.name_any()))),
        }
    })
}

fn ring(client: Client, n: usize, count: usize) -> BoxFuture<'static, ()> {
    let api = |n| Api::<ConfigMap>::namespaced(client.clone(), &format!("ring-{n}"));
    let (next, name) = (api((n + 1) % count), if n + 1 == count { "result" } else { "token" });
    control(api(n), watcher::Config::default().fields("metadata.name=token"), move |token| {
        let (next, patch) = (next.clone(), Patch::Merge(serde_json::json!({"data": token.data})));
        async move {
            let patched = next.patch(name, &PatchParams::default(), &patch).await;
            patched.map(drop).map_err(std::io::Error::other)
        }
    })
}
