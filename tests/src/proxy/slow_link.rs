//! A limit on bandwidth. It relays TCP and hardly reads ahead, so the API server feels it too.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::{Access, ReservedPort};

const PIECE: usize = 64 * 1024;

/// A link to the API server, at full speed until it is limited. It runs on the test's runtime.
pub struct SlowLink {
    access: Access,
    wire: Arc<Wire>,
    _relay: AbortOnDropHandle<()>,
}

/// What all connections share, in both directions.
#[derive(Default)]
struct Wire {
    bytes_per_second: watch::Sender<Option<usize>>,
    turn: Mutex<()>,
}

impl SlowLink {
    pub fn start(user: &Access) -> Self {
        let server = user.server.trim_start_matches("https://").parse().expect("it is an address");
        let port = ReservedPort::new().expect("a loopback port is free");
        let listener = port.listen().expect("the port is reserved");
        let access = Access { server: format!("https://{}", port.address()), ..user.clone() };
        let wire = Arc::<Wire>::default();
        let shared = wire.clone();
        let relay = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (client, _) = listener.accept().await.expect("the link can accept");
                while connections.try_join_next().is_some() {}
                connections.spawn(shared.clone().connect(client, server));
            }
        });
        Self { access, wire, _relay: AbortOnDropHandle::new(relay) }
    }

    /// The same user, over the link.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// Limits all connections together, open ones too. At 0 they go silent, and none is closed.
    pub fn limit(&self, bytes_per_second: usize) {
        self.wire.bytes_per_second.send_replace(Some(bytes_per_second));
    }

    pub fn lift(&self) {
        self.wire.bytes_per_second.send_replace(None);
    }
}

impl Wire {
    async fn connect(self: Arc<Self>, mut client: TcpStream, to: SocketAddr) -> io::Result<()> {
        let socket = TcpSocket::new_v4()?;
        // Left to itself, the kernel would take in megabytes.
        socket.set_recv_buffer_size(2 * PIECE as u32)?;
        let mut server = socket.connect(to).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let (up, down) = (self.carry(from_client, to_server), self.carry(from_server, to_client));
        tokio::try_join!(up, down).map(drop)
    }

    async fn carry(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
        let mut piece = vec![0; PIECE];
        loop {
            let length = from.read(&mut piece).await?;
            self.occupy(length).await;
            if length == 0 {
                return to.shutdown().await;
            }
            to.write_all(&piece[..length]).await?;
        }
    }

    /// Takes as long as that many bytes need.
    async fn occupy(&self, bytes: usize) {
        let mut limits = self.bytes_per_second.subscribe();
        let limit = *limits.wait_for(|limit| *limit != Some(0)).await.expect("self has the sender");
        if let Some(limit) = limit {
            let _turn = self.turn.lock().await;
            tokio::time::sleep(Duration::from_secs_f64(bytes as f64 / limit as f64)).await;
        }
    }
}
