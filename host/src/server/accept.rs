//! An accept loop that no client can fill up.
//!
//! A full port never makes a new connection wait, since that one may be a probe: it closes the
//! connection that is least likely to be missed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::server::ResolvesServerCert;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

/// How long a new connection is spared while it sends its first request.
const GRACE: Duration = Duration::from_secs(1);

/// The pause after a failed accept, which most often means that file descriptors ran out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// How long a client may go on sending after its last answer. Closing a socket with unread bytes
/// resets it, and the client would lose the answer that refused its body.
const LINGER: Duration = Duration::from_secs(2);

/// What one port serves, and how.
pub struct Port {
    pub routes: Router,
    pub limits: Limits,
    pub tls: Option<TlsAcceptor>,
    /// Once cancelled, each connection ends after the answer that it is owed.
    pub closing: CancellationToken,
}

/// What one port puts up with.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    /// The request line and the headers together.
    pub head_bytes: usize,
    /// For sending a request's head, counted from the connection's start or its last answer.
    pub head_timeout: Duration,
    /// For reading an answer.
    pub answer_timeout: Duration,
}

impl Limits {
    pub const STATUS: Self = Self {
        connections: 256,
        head_bytes: 32 * 1024,
        head_timeout: Duration::from_secs(10),
        answer_timeout: Duration::from_secs(30),
    };
}

pub fn tls(certificate: Arc<dyn ResolvesServerCert>) -> TlsAcceptor {
    let mut config = ServerConfig::builder_with_provider(berth_system::tls::provider())
        .with_safe_default_protocol_versions()
        .expect("the provider has the default versions")
        .with_no_client_auth()
        .with_cert_resolver(certificate);
    config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
    Arc::new(config).into()
}

/// What a connection last did.
#[derive(Clone, Copy)]
enum Phase {
    Opened(Instant),
    /// The routes are working on its request, under deadlines of their own.
    Handling(Instant),
    Answered(Instant),
}

impl Phase {
    /// The connection with the lowest worth is closed first.
    fn worth(self, now: Instant) -> (bool, Instant) {
        match self {
            Self::Opened(since) => (now - since < GRACE, since),
            Self::Handling(since) => (true, since),
            Self::Answered(since) => (false, since),
        }
    }
}

type Open = HashMap<Id, (AbortHandle, Arc<Mutex<Phase>>)>;

/// Serves HTTP/1 until dropped, which closes every connection.
pub async fn serve(listener: TcpListener, routes: Router, limits: Limits) {
    serve_port(listener, Port { routes, limits, tls: None, closing: CancellationToken::new() })
        .await;
}

/// [`serve`], which also ends when the port is closing and has no connection left.
pub async fn serve_port(listener: TcpListener, port: Port) {
    let port = Arc::new(port);
    let mut tasks = JoinSet::new();
    let mut open = Open::new();
    loop {
        tokio::select! {
            biased;
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            () = port.closing.cancelled() => break,
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    if open.len() >= port.limits.connections {
                        evict(&mut open);
                    }
                    let phase = Arc::new(Mutex::new(Phase::Opened(Instant::now())));
                    let task = tasks.spawn(greet(stream, port.clone(), phase.clone()));
                    open.insert(task.id(), (task, phase));
                    // In a flood, a connection must get its turn before newer ones push it out.
                    tokio::task::yield_now().await;
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot accept a connection");
                    evict(&mut open);
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
    drop(listener);
    while tasks.join_next().await.is_some() {}
}

fn evict(open: &mut Open) {
    let now = Instant::now();
    let least = open.iter().min_by_key(|(_, (_, phase))| phase.lock().worth(now));
    if let Some((task, _)) = least.map(|(id, _)| *id).and_then(|id| open.remove(&id)) {
        task.abort();
    }
}

async fn greet(stream: TcpStream, port: Arc<Port>, phase: Arc<Mutex<Phase>>) {
    // Without this the connection still works, only with more delay.
    let _ = stream.set_nodelay(true);
    let Some(tls) = &port.tls else { return converse(stream, &port, phase).await };
    let handshake = tokio::time::timeout(port.limits.head_timeout, tls.accept(stream));
    if let Some(Ok(Ok(stream))) = port.closing.run_until_cancelled(handshake).await {
        converse(stream, &port, phase).await;
    }
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    Port { routes, limits, closing, .. }: &Port,
    phase: Arc<Mutex<Phase>>,
) {
    let service = service_fn(|request| {
        *phase.lock() = Phase::Handling(Instant::now());
        let (answer, phase) = (routes.clone().call(request), phase.clone());
        async move {
            let answer = answer.await;
            *phase.lock() = Phase::Answered(Instant::now());
            answer
        }
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.head_timeout)
        .max_header_size(limits.head_bytes)
        .max_buf_size(2 * limits.head_bytes)
        .serve_connection(TokioIo::new(&mut stream), service);
    let talk = async move {
        // A connection's error is its client's business.
        if closing.run_until_cancelled(&mut connection).await.is_none() {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            let _ = connection.await;
        }
    };
    tokio::select! {
        () = talk => {}
        () = stalled(&phase, limits.answer_timeout) => return,
    }
    let discard = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = closing.run_until_cancelled(tokio::time::timeout(LINGER, discard)).await;
}

/// Resolves once `timeout` has passed since an answer, with no new request.
async fn stalled(phase: &Mutex<Phase>, timeout: Duration) {
    loop {
        let waited = match *phase.lock() {
            Phase::Answered(since) => since.elapsed(),
            Phase::Opened(_) | Phase::Handling(_) => Duration::ZERO,
        };
        match timeout.checked_sub(waited) {
            Some(left) => tokio::time::sleep(left).await,
            None => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::routing::get;
    use tokio::io::AsyncReadExt;
    use tokio::sync::{Notify, mpsc};
    use tokio_util::task::AbortOnDropHandle;

    use super::*;
    use crate::server::examples::{get as fetch, in_time};

    const HOUR: Duration = Duration::from_secs(3600);
    const GENEROUS: Limits =
        Limits { connections: 4, head_timeout: HOUR, answer_timeout: HOUR, ..Limits::STATUS };

    async fn start(routes: Router, limits: Limits) -> (SocketAddr, AbortOnDropHandle<()>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let routes = routes.route("/", get(async || "ok"));
        (address, AbortOnDropHandle::new(tokio::spawn(serve(listener, routes, limits))))
    }

    async fn send(address: SocketAddr, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    /// All that arrives until the server closes or resets the connection.
    async fn rest(mut stream: TcpStream) -> String {
        let mut bytes = Vec::new();
        let _ = in_time(stream.read_to_end(&mut bytes)).await;
        String::from_utf8(bytes).unwrap()
    }

    #[tokio::test]
    async fn a_full_port_closes_its_oldest_connection_for_a_new_one() {
        let (address, _server) = start(Router::new(), GENEROUS).await;
        let mut idle = Vec::new();
        for _ in 0..20 {
            idle.push(send(address, "GET / HT").await);
        }
        assert_eq!(fetch(address, "/").await.body(), "ok");
        assert_eq!(rest(idle.remove(0)).await, "");
    }

    #[test]
    fn idle_connections_go_before_new_and_busy_ones() {
        let start = Instant::now();
        let now = start + 10 * GRACE;
        let order = [
            Phase::Opened(start),
            Phase::Answered(now),
            Phase::Handling(start),
            Phase::Opened(now),
        ];
        assert!(order.is_sorted_by(|a, b| a.worth(now) < b.worth(now)));
    }

    #[tokio::test]
    async fn a_request_in_progress_outlives_many_idle_connections() {
        let (entered, release) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let signals = (entered.clone(), release.clone());
        let slow = get(async move || {
            signals.0.notify_one();
            signals.1.notified().await;
            "late"
        });
        let (address, _server) = start(Router::new().route("/slow", slow), GENEROUS).await;
        let waiting = send(address, "GET /slow HTTP/1.0\r\n\r\n").await;
        in_time(entered.notified()).await;
        let mut idle = Vec::new();
        for _ in 0..20 {
            let mut stream = send(address, "GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
            in_time(stream.read_u8()).await.unwrap();
            idle.push(stream);
        }
        release.notify_one();
        assert!(rest(waiting).await.ends_with("late"));
    }

    #[tokio::test]
    async fn a_head_that_never_ends_is_cut_off() {
        let limits = Limits { head_timeout: Duration::from_millis(20), ..GENEROUS };
        let (address, _server) = start(Router::new(), limits).await;
        assert!(!rest(send(address, "GET / HTTP/1.1\r\nA: ").await).await.contains("200"));
    }

    #[tokio::test]
    async fn an_oversized_head_is_refused() {
        let (address, _server) = start(Router::new(), GENEROUS).await;
        let head = format!("GET / HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(GENEROUS.head_bytes));
        assert!(rest(send(address, &head).await).await.starts_with("HTTP/1.1 431"));
    }

    #[tokio::test]
    async fn an_answer_that_nobody_reads_is_let_go() {
        struct Large(Vec<u8>, mpsc::UnboundedSender<()>);
        impl AsRef<[u8]> for Large {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        impl Drop for Large {
            fn drop(&mut self) {
                let _ = self.1.send(());
            }
        }
        let (sender, mut dropped) = mpsc::unbounded_channel();
        let large = get(async move || bytes::Bytes::from_owner(Large(vec![0; 64 << 20], sender)));
        let limits = Limits { answer_timeout: Duration::from_millis(20), ..GENEROUS };
        let (address, _server) = start(Router::new().route("/large", large), limits).await;
        let _unread = send(address, "GET /large HTTP/1.1\r\nHost: a\r\n\r\n").await;
        assert_eq!(in_time(dropped.recv()).await, Some(()));
    }

    #[tokio::test]
    async fn dropping_the_server_closes_its_connections() {
        let (address, server) = start(Router::new(), GENEROUS).await;
        let mut stream = send(address, "GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
        in_time(stream.read_u8()).await.unwrap();
        drop(server);
        assert!(rest(stream).await.starts_with("TTP/1.1 200"));
    }
}
