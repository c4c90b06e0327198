//! `/livez`, `/healthz` and `/readyz`.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use berth_model::text::printable;
use http::{StatusCode, Uri};
use tokio::sync::Mutex;

use super::checks::Checks;
use super::{Source, not_found, parameters};

/// Lets requests that wait at the same time share one snapshot, so that a flood of them costs
/// little more than one. None gets a snapshot that is older than itself.
struct Readiness {
    source: Arc<dyn Source>,
    latest: Arc<Mutex<Option<Evaluation>>>,
}

struct Evaluation {
    begun: Instant,
    checks: Arc<Checks>,
}

impl Readiness {
    async fn checks(&self) -> Result<Arc<Checks>, StatusCode> {
        let asked = Instant::now();
        let mut latest = self.latest.clone().lock_owned().await;
        if let Some(fresh) = latest.as_ref().filter(|latest| latest.begun > asked) {
            return Ok(fresh.checks.clone());
        }
        let source = self.source.clone();
        let evaluating = tokio::task::spawn_blocking(move || {
            let begun = Instant::now();
            let checks = Arc::new(Checks::readiness(&source.snapshot()));
            *latest = Some(Evaluation { begun, checks: checks.clone() });
            checks
        });
        evaluating.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    }
}

pub fn routes(source: Arc<dyn Source>) -> Router {
    let mut routes = Router::new().route("/readyz", get(ready)).route("/readyz/{check}", get(part));
    for probe in ["livez", "healthz"] {
        let all = async move |uri: Uri| aggregate(probe, &Checks::liveness(), &uri);
        let one = async |Path(name): Path<String>| single(&Checks::liveness(), &name);
        routes = routes.route(&format!("/{probe}"), get(all));
        routes = routes.route(&format!("/{probe}/{{check}}"), get(one));
    }
    routes.with_state(Arc::new(Readiness { source, latest: Arc::default() }))
}

async fn ready(State(readiness): State<Arc<Readiness>>, uri: Uri) -> impl IntoResponse {
    readiness.checks().await.map(|checks| aggregate("readyz", &checks, &uri))
}

async fn part(State(readiness): State<Arc<Readiness>>, name: Path<String>) -> impl IntoResponse {
    readiness.checks().await.map(|checks| single(&checks, &name))
}

fn aggregate(probe: &str, checks: &Checks, uri: &Uri) -> Response {
    match checks.report(probe, &parameters(uri, "exclude").collect()) {
        (false, text) => (StatusCode::INTERNAL_SERVER_ERROR, text).into_response(),
        (true, text) if parameters(uri, "verbose").next().is_some() => text.into_response(),
        (true, _) => "ok".into_response(),
    }
}

fn single(checks: &Checks, name: &str) -> Response {
    let Some(check) = checks.get(name) else { return not_found().into_response() };
    let Some(failure) = check.failure() else { return "ok".into_response() };
    let cause = match &failure.message {
        Some(message) => format!("{}: {message}", failure.reason),
        None => failure.reason.clone(),
    };
    let text = format!("internal server error: {}\n", printable(&cause));
    (StatusCode::INTERNAL_SERVER_ERROR, text).into_response()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use berth_model::history::{FailingKey, KeyPosition, KeyReport};
    use berth_model::status::{PluginObject, Snapshot};
    use futures_util::future::join_all;

    use super::*;
    use crate::server::examples::{Fixed, get, healthy, start, troubled};

    #[tokio::test]
    async fn a_passing_probe_says_ok_unless_asked_for_more() {
        let (address, _server) = start(Fixed(healthy())).await;
        for path in ["/readyz", "/readyz?exclude=none", "/readyz/started?verbose", "/livez/ping"] {
            let answer = get(address, path).await;
            assert_eq!((answer.status().as_u16(), answer.body().as_str()), (200, "ok"), "{path}");
            assert_eq!(answer.headers()["content-type"], "text/plain; charset=utf-8");
            assert_eq!(answer.headers()["x-content-type-options"], "nosniff");
        }
        let answer = get(address, "/readyz?verbose=false&exclude=ping&exclude=plugin-%2A").await;
        assert!(answer.body().starts_with("[+]ping excluded: ok\n"));
        assert!(answer.body().contains("[+]plugin-reloader excluded: ok\n"));
    }

    #[tokio::test]
    async fn only_a_single_check_shows_the_servers_message() {
        let (address, _server) = start(Fixed(troubled())).await;
        let all = get(address, "/readyz").await;
        assert_eq!(all.status(), 500);
        assert!(all.body().starts_with("[+]ping ok\n") && !all.body().contains("server said"));
        let one = get(address, "/readyz/informer-foos.example.dev").await;
        assert_eq!(one.status(), 500);
        assert_eq!(one.body(), "internal server error: KindNotServed: the server said no\n");
    }

    #[tokio::test]
    async fn unknown_checks_are_not_found() {
        let (address, _server) = start(Fixed(healthy())).await;
        for path in ["/readyz/none", "/readyz/", "/readyz/ping/a", "/livez/started"] {
            let answer = get(address, path).await;
            assert_eq!(answer.status(), 404, "{path}");
            assert_eq!(answer.body(), "404 page not found\n");
        }
    }

    #[tokio::test]
    async fn liveness_ignores_the_clusters_trouble_and_shutdown() {
        let (address, _server) = start(Fixed(Snapshot { shutting_down: true, ..troubled() })).await;
        for probe in ["livez", "healthz"] {
            let answer = get(address, &format!("/{probe}?verbose")).await;
            assert_eq!(*answer.body(), format!("[+]ping ok\n{probe} check passed\n"));
        }
    }

    #[tokio::test]
    async fn waiting_requests_share_a_snapshot_and_later_ones_do_not() {
        struct Counting(AtomicUsize);
        impl Source for Counting {
            fn snapshot(&self) -> Snapshot {
                self.0.fetch_add(1, Ordering::SeqCst);
                healthy()
            }
            fn why(&self, _: &str, _: &str) -> Option<Vec<KeyReport>> {
                unreachable!("probes take only snapshots")
            }
            fn failing_keys(&self, _: KeyPosition) -> Box<dyn Iterator<Item = FailingKey>> {
                unreachable!("probes take only snapshots")
            }
            fn plugin_objects(&self) -> Vec<PluginObject> {
                unreachable!("probes take only snapshots")
            }
        }
        let source = Arc::new(Counting(AtomicUsize::new(0)));
        let readiness = Readiness { source: source.clone(), latest: Arc::default() };
        let held = readiness.latest.lock().await;
        tokio::join!(biased; join_all((0..20).map(|_| readiness.checks())), async { drop(held) });
        assert_eq!(source.0.load(Ordering::SeqCst), 1);
        readiness.checks().await.unwrap();
        assert_eq!(source.0.load(Ordering::SeqCst), 2);
    }
}
