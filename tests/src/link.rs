//! A slow network between a host and the API server.
//!
//! Unlike the proxy it does not read ahead, so the server itself has to wait for a slow client.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::{Access, HostBuilder};

const BUFFER: usize = 64 << 10;

/// A TCP relay. It runs on the test's runtime, so a test must not block its thread.
pub struct Link {
    access: Access,
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

struct State {
    bytes_per_second: watch::Sender<usize>,
    carried: AtomicUsize,
    cut: Notify,
    silenced: Notify,
}

impl Link {
    pub const UNLIMITED: usize = usize::MAX;

    /// Each connection carries at most `bytes_per_second` from the server.
    pub async fn start(upstream: &Access, bytes_per_second: usize) -> Self {
        let server = upstream.server.trim_start_matches("https://").parse().expect("an address");
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a loopback port is free");
        let address = listener.local_addr().expect("it is bound");
        let bytes_per_second = watch::Sender::new(bytes_per_second);
        let state = Arc::new(State {
            bytes_per_second,
            carried: 0.into(),
            cut: Notify::new(),
            silenced: Notify::new(),
        });
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    Ok((client, _)) = listener.accept() => {
                        connections.spawn(shared.clone().relay(client, server));
                    }
                    Some(_) = connections.join_next() => {}
                    () = shared.cut.notified() => connections.abort_all(),
                }
            }
        });
        let access = Access { server: format!("https://{address}"), ..upstream.clone() };
        Self { access, state, _task: AbortOnDropHandle::new(task) }
    }

    /// Prepares a host at the far end.
    pub fn host(&self) -> HostBuilder {
        HostBuilder::new(&self.access)
    }

    /// Changes the limit, of open connections too. At 0 the server goes silent, and none is closed.
    pub fn limit(&self, bytes_per_second: usize) {
        self.state.bytes_per_second.send_replace(bytes_per_second);
    }

    /// Bytes that have come from the server so far.
    pub fn carried(&self) -> usize {
        self.state.carried.load(Ordering::Relaxed)
    }

    /// They stay open and carry nothing more, as when a firewall has forgotten them. New ones work.
    pub fn silence_open_connections(&self) {
        self.state.silenced.notify_waiters();
    }

    /// Closes every connection, once.
    pub fn cut(&self) {
        self.state.cut.notify_one();
    }
}

impl State {
    async fn relay(self: Arc<Self>, mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
        let socket = TcpSocket::new_v4()?;
        socket.set_recv_buffer_size(BUFFER as u32)?;
        let mut server = socket.connect(server).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut from_client, mut to_client) = client.split();
        let (from_server, mut to_server) = server.split();
        let down = async {
            let (mut buffer, mut limits) = (vec![0; BUFFER], self.bytes_per_second.subscribe());
            loop {
                from_server.readable().await?;
                let limit = *limits.wait_for(|it| *it > 0).await.expect("self has the sender");
                let count = match from_server.try_read(&mut buffer[..BUFFER.min(limit / 10)]) {
                    Ok(0) => return Ok(()),
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                    read => read?,
                };
                to_client.write_all(&buffer[..count]).await?;
                self.carried.fetch_add(count, Ordering::Relaxed);
                if limit != Link::UNLIMITED {
                    tokio::time::sleep(Duration::from_secs_f64(count as f64 / limit as f64)).await;
                }
            }
        };
        tokio::select! {
            ended = tokio::io::copy(&mut from_client, &mut to_server) => ended.map(drop),
            ended = down => ended,
            () = self.silenced.notified() => std::future::pending().await,
        }
    }
}
