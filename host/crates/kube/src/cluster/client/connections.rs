//! Which connection a request goes over.
//!
//! Watches are many and mostly idle, so they share HTTP/2 connections. Other requests are cheaper
//! over HTTP/1.1, where a large answer also holds up no event, and share only when many are open.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use berth_kubeconfig::{Dialer, Dialers};
use berth_system::files::STREAMS;
use bytes::Bytes;
use http::{Method, Request, Response, Uri};
use http_body_util::BodyExt;
use http_body_util::combinators::BoxBody;
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::client::legacy::connect::Connection;
use hyper_util::client::legacy::{Builder, Client};
use hyper_util::rt::TokioTimer;
use kube::client::Body;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tower::{BoxError, ServiceExt};

use crate::cluster::request::Shared;

/// The requests that have a connection each.
const DEDICATED: usize = 32;
/// A connection that is silent for this long is sent a ping, and has as long again to answer.
const PING: Duration = Duration::from_secs(10);
/// What a server may send ahead on one stream. All of them fit the connection's window, so one
/// that is not read stalls no other.
const WINDOW: u32 = 512 << 10;

/// Runs connections where busy plugins cannot delay them.
#[derive(Clone)]
pub struct Io(pub Handle);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Io {
    fn execute(&self, task: F) {
        self.0.spawn(task);
    }
}

/// What outlasts a renewal of the connections, so that many renewals do not open many of them.
#[derive(Clone)]
pub struct Lasting {
    dedicated: Arc<Semaphore>,
    /// Locked while one is opened, so that a crowd of watches opens only one.
    multiplexed: Arc<Mutex<Vec<Multiplexed>>>,
    /// When those were begun anew.
    since: Instant,
}

impl Lasting {
    pub fn new() -> Self {
        Self {
            dedicated: Semaphore::new(DEDICATED).into(),
            multiplexed: Arc::default(),
            since: Instant::now(),
        }
    }

    /// Shared connections are given up if they may have a refused certificate, and otherwise at
    /// most as often as pings would find them dead.
    pub fn renewed(&self, was_refused: bool) -> Self {
        match was_refused || self.since.elapsed() > 2 * PING {
            true => Self { dedicated: self.dedicated.clone(), ..Self::new() },
            false => self.clone(),
        }
    }
}

pub struct Connections {
    http1: Client<Dialer, Body>,
    lasting: Lasting,
    /// The server, or something before it, has turned HTTP/2 down.
    refused: AtomicBool,
    dialer: Dialer,
    io: Io,
}

#[derive(Clone)]
struct Multiplexed {
    sender: http2::SendRequest<Body>,
    /// Closed once a request has failed, as all do after the server's GOAWAY.
    streams: Arc<Semaphore>,
}

type Answer = Response<BoxBody<Bytes, hyper::Error>>;

impl Connections {
    pub fn new(Dialers { http1, either }: Dialers, lasting: Lasting, io: Io) -> Self {
        Self {
            http1: Builder::new(io.clone())
                .pool_timer(TokioTimer::new())
                .pool_max_idle_per_host(DEDICATED)
                .build(http1),
            lasting,
            refused: AtomicBool::new(false),
            dialer: either,
            io,
        }
    }

    pub async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Answer, BoxError> {
        let shares = request.extensions().get::<Shared>().is_some();
        let own =
            (!shares).then(|| self.lasting.dedicated.clone().try_acquire_owned().ok()).flatten();
        let mut may_repeat = request.method() == Method::GET;
        while own.is_none()
            && let Some((mut connection, stream)) = self.stream(request.uri()).await?
        {
            let (head, body) = request.into_parts();
            let again = std::mem::take(&mut may_repeat).then(|| head.clone());
            match connection.sender.send_request(Request::from_parts(head, body)).await {
                Ok(response) => return Ok(holding(response, Some(stream))),
                Err(error) => {
                    connection.streams.close();
                    request = Request::from_parts(again.ok_or(error)?, Body::empty());
                }
            }
        }
        Ok(holding(self.http1.request(request).await?, own))
    }

    /// A place on a shared connection, unless the server has only HTTP/1.1.
    async fn stream(
        &self,
        uri: &Uri,
    ) -> Result<Option<(Multiplexed, OwnedSemaphorePermit)>, BoxError> {
        let mut open = self.lasting.multiplexed.lock().await;
        if self.refused.load(Relaxed) || uri.scheme_str() != Some("https") {
            return Ok(None);
        }
        open.retain(|it| !it.sender.is_closed() && !it.streams.is_closed());
        let place =
            |it: &Multiplexed| Some((it.clone(), it.streams.clone().try_acquire_owned().ok()?));
        if let Some(found) = open.iter().find_map(place) {
            return Ok(Some(found));
        }
        // The socket belongs to the runtime that opens it.
        let socket = self.io.0.spawn(self.dialer.clone().oneshot(uri.clone())).await??;
        if !socket.connected().is_negotiated_h2() {
            self.refused.store(true, Relaxed);
            return Ok(None);
        }
        let (sender, connection) = http2::Builder::new(self.io.clone())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING)
            .keep_alive_timeout(PING)
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW * STREAMS as u32)
            .handshake(socket)
            .await?;
        self.io.0.spawn(connection);
        open.push(Multiplexed { sender, streams: Arc::new(Semaphore::new(STREAMS as usize)) });
        Ok(open.last().and_then(place))
    }
}

/// Keeps `place` until the body is dropped.
fn holding(response: Response<Incoming>, place: Option<OwnedSemaphorePermit>) -> Answer {
    let keep = move |error| {
        let _ = &place;
        error
    };
    response.map(|body| body.map_err(keep).boxed())
}
