//! The port on which plugins answer requests, each under `/NAME/`.

mod access;
mod memo;
mod rejection;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use berth_capabilities::MAX_BODY;
use berth_kube::cluster::Cluster;
use berth_runtime::{Context, Supervisor};
use http::HeaderValue;
use http::header::X_CONTENT_TYPE_OPTIONS;
use http_body_util::BodyExt;
use tokio::net::TcpListener;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use self::access::Access;
use self::rejection::Rejection;
pub use self::tls::Certificate;
use super::accept::{self, Limits, Port};

const LIMITS: Limits =
    Limits { connections: 512, head_timeout: Duration::from_secs(30), ..Limits::STATUS };
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

struct Handlers {
    supervisor: Arc<Supervisor>,
    access: Access,
}

/// Serves until `closing` is cancelled and the responses under way are written.
pub async fn serve_handlers(
    listener: TcpListener,
    certificate: Option<Arc<Certificate>>,
    supervisor: Arc<Supervisor>,
    cluster: Arc<Cluster>,
    closing: CancellationToken,
) {
    let handlers = Arc::new(Handlers { supervisor, access: Access::new(cluster) });
    let routes = Router::new().fallback(answer).with_state(handlers);
    let tls = certificate.clone().map(|it| accept::tls(it));
    let reload = async {
        match certificate {
            Some(certificate) => certificate.follow().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        () = accept::serve_port(listener, Port { routes, limits: LIMITS, tls, closing }) => {}
        () = reload => {}
    }
}

async fn answer(State(handlers): State<Arc<Handlers>>, request: Request) -> Response {
    let name = request.uri().path().split('/').nth(1).unwrap_or_default();
    let mut response = match handlers.enter(name) {
        Err(rejection) => rejection.into_response(),
        Ok((context, in_flight)) => {
            let answer = handlers.call(&context, in_flight, request).await;
            if let Some(cause) = answer.as_ref().err().and_then(Rejection::cause) {
                context.report_failed_request(&cause);
            }
            let response = answer.into_response();
            *context
                .plugin
                .account
                .usage()
                .responses
                .entry(response.status().as_u16())
                .or_default() += 1;
            response
        }
    };
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

impl Handlers {
    /// The version that serves `name`, which is not retired while the token lives.
    fn enter(&self, name: &str) -> Result<(Arc<Context>, TaskTrackerToken), Rejection> {
        // A version may be retired between the look-up and the token, and then has a successor,
        // unless the plugin is stopping. With the token taken first, either it is waited for or
        // the closing is seen.
        for _ in 0..2 {
            let running = self.supervisor.running(name).ok_or(Rejection::NoHandler)?;
            let context = running.ok_or(Rejection::Closed)?;
            if !context.plugin.set.descriptor.handler {
                return Err(Rejection::NoHandler);
            }
            let token = context.serving.token();
            if !context.serving.is_closed() {
                return Ok((context, token));
            }
        }
        Err(Rejection::Closed)
    }

    async fn call(
        &self,
        context: &Arc<Context>,
        in_flight: TaskTrackerToken,
        request: Request,
    ) -> Result<Response, Rejection> {
        context.may_serve().map_err(|_| Rejection::Closed)?;
        let (head, body) = request.into_parts();
        if has_dot_segment(head.uri.path()) {
            return Err(Rejection::DotSegment);
        }
        let identity = match context.plugin.settings().handler.public {
            true => None,
            false => Some(self.access.check(&head).await?),
        };
        // Only now, so that strangers take no room from those who may call.
        let room = reserve(context, &body)?;
        let body = tokio::time::timeout(BODY_TIMEOUT, read(body)).await;
        let request = http::Request::from_parts(head, body.map_err(|_| Rejection::SlowBody)??);

        // The call goes on if its caller leaves, so that no series of writes is cut in half.
        let called = context.clone();
        let call = context.plugin.set.environment.guests.spawn(async move {
            let _held = (in_flight, room);
            called.handle(request, identity.as_ref().map(|identity| &identity.user)).await
        });
        let response = call.await.map_err(|error| Rejection::Failed(error.to_string()))??;
        Ok(response.map(Body::from))
    }
}

/// Takes one of the plugin's places for each 256 KiB that the body may have, and at least one.
fn reserve(context: &Context, body: &Body) -> Result<OwnedSemaphorePermit, Rejection> {
    let bytes = body.size_hint().exact().unwrap_or(MAX_BODY as u64);
    if bytes > MAX_BODY as u64 {
        return Err(Rejection::TooLarge);
    }
    let places = (bytes as u32).div_ceil(256 << 10).max(1);
    context.places.clone().try_acquire_many_owned(places).map_err(|_| Rejection::Overloaded)
}

async fn read(mut body: Body) -> Result<Vec<u8>, Rejection> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(|_| Rejection::BrokenBody)?.into_data().unwrap_or_default();
        if bytes.len() + data.len() > MAX_BODY {
            return Err(Rejection::TooLarge);
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

/// Rights go by a path's prefix, which such a segment would leave once something resolves it.
fn has_dot_segment(path: &str) -> bool {
    let escapes = [("%2e", "."), ("%2f", "/"), ("%5c", "/")];
    let has = |path: &str| path.split(['/', '\\']).any(|segment| matches!(segment, "." | ".."));
    match path.contains('%') {
        true => has(&escapes.iter().fold(path.to_lowercase(), |it, (a, b)| it.replace(a, b))),
        false => has(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_segment_is_found_in_any_spelling() {
        for path in ["/a/..", "/a/./b", "/a/%2E%2e/b", "/a/..%2Fb", "/a/b%5c..", "/a/..\\b"] {
            assert!(has_dot_segment(path), "{path}");
        }
        for path in ["/a/", "/a/.well-known", "/a/b..c", "/a/...", "/a/b%2Fc"] {
            assert!(!has_dot_segment(path), "{path}");
        }
    }
}
