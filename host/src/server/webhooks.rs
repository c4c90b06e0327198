//! The port on which API servers call the plugins' webhooks.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use berth_model::quantity::parse_duration;
use berth_model::webhook::{Path, Purpose, admission, conversion};
use berth_runtime::{Rejection, Supervisor};
use berth_sandbox::ReservedThreads;
use berth_webhooks::Webhooks;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::accept::{self, Limits, Port};
use super::parameters;

/// An API server lets go of an idle connection after 90 s. Closing one first could lose a request.
const IDLE: Duration = Duration::from_secs(120);
const LIMITS: Limits =
    Limits { connections: 1024, head_timeout: IDLE, answer_timeout: IDLE, ..Limits::STATUS };
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a host that is leaving asks its callers to go elsewhere, before it closes their connections.
const NOTICE: Duration = Duration::from_secs(1);
/// What even a small review takes of its plugin's room.
const LEAST_BYTES: usize = 256 << 10;

struct Server {
    supervisor: Arc<Supervisor>,
    threads: ReservedThreads,
    /// The room of reviews for plugins that the host does not have.
    spare: Arc<Semaphore>,
    leaving: CancellationToken,
    was_called: AtomicBool,
}

/// Serves until `leaving` is cancelled and the responses under way are written.
pub async fn serve_webhooks(
    listener: TcpListener,
    webhooks: Arc<Webhooks>,
    supervisor: Arc<Supervisor>,
    threads: ReservedThreads,
    leaving: CancellationToken,
) {
    let spare = Arc::new(Semaphore::new(conversion::MAX_BYTES));
    let server = Arc::new(Server { supervisor, threads, spare, leaving, was_called: false.into() });
    let (routes, closing) =
        (Router::new().fallback(answer).with_state(server.clone()), CancellationToken::new());
    let close = async {
        server.leaving.cancelled().await;
        if server.was_called.load(Relaxed) {
            tokio::time::sleep(NOTICE).await;
        }
        closing.cancel();
    };
    let port = Port {
        routes,
        limits: LIMITS,
        tls: Some(accept::tls(webhooks.clone())),
        closing: closing.clone(),
    };
    let serve = async {
        // Until then connections wait in the backlog, where a handshake would fail.
        if server.leaving.run_until_cancelled(webhooks.authorities()).await.is_some() {
            accept::serve_port(listener, port).await;
        }
    };
    tokio::join!(serve, close);
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> Response {
    server.was_called.store(true, Relaxed);
    let (status, body) = match server.review(request).await {
        Ok(review) => (StatusCode::OK, review),
        Err(Rejection { status, message }) => {
            // An API server passes on the message of a Status.
            let body = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status.as_u16(), "message": message});
            (status, body.to_string())
        }
    };
    let mut response = (status, [(CONTENT_TYPE, "application/json")], body).into_response();
    // A new connection may lead to a replica that can answer.
    if server.leaving.is_cancelled()
        || matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::NOT_FOUND)
    {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

impl Server {
    async fn review(&self, request: Request) -> Result<String, Rejection> {
        let (began, (head, body)) = (Instant::now(), request.into_parts());
        let path: Path = head.uri.path().parse().map_err(|()| {
            Rejection::new(
                StatusCode::NOT_FOUND,
                "expected /validate/PLUGIN/NAME, /mutate/PLUGIN/NAME or /convert/PLUGIN/CRD",
            )
        })?;
        if head.method != Method::POST {
            return Err(Rejection::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "expected a POST of a review",
            ));
        }
        // The answer must be there before the API server gives up, or its cause is lost.
        let timeout = parameters(&head.uri, "timeout").find_map(|it| parse_duration(&it).ok());
        let timeout = timeout.unwrap_or(LONGEST_TIMEOUT).min(LONGEST_TIMEOUT).mul_f64(0.9);

        let limit = if path.purpose == Purpose::Conversion {
            conversion::MAX_BYTES
        } else {
            admission::MAX_BYTES
        };
        let bytes =
            body.size_hint().exact().map_or(limit, |it| usize::try_from(it).unwrap_or(usize::MAX));
        if bytes > limit {
            return Err(too_large(limit));
        }
        let room = self.supervisor.room_for(&path).unwrap_or_else(|| self.spare.clone());
        let room =
            timeout_at(began + timeout, room.acquire_many_owned(bytes.max(LEAST_BYTES) as u32))
                .await;
        let room = room.map_err(|_| {
            Rejection::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the plugin has too many reviews in hand",
            )
        })?;
        let body = timeout_at(began + timeout, read(body, limit)).await;
        let body = body.map_err(|_| {
            Rejection::new(StatusCode::REQUEST_TIMEOUT, "the review came too slowly")
        })??;

        let supervisor = self.supervisor.clone();
        let call = self.threads.handle().spawn(async move {
            let _held = room;
            let text = str::from_utf8(&body).map_err(|_| {
                Rejection::new(StatusCode::BAD_REQUEST, "expected a review in JSON")
            })?;
            supervisor.review(&path, text, began, timeout).await
        });
        AbortOnDropHandle::new(call)
            .await
            .map_err(|_| Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, "the host failed"))?
    }
}

async fn read(body: Body, limit: usize) -> Result<bytes::Bytes, Rejection> {
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large(limit)),
        Err(_) => Err(Rejection::new(StatusCode::BAD_REQUEST, "the review broke off")),
    }
}

fn too_large(limit: usize) -> Rejection {
    Rejection::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the review is larger than {} MiB", limit >> 20),
    )
}
