//! Addresses and credentials of a local control plane.

use std::net::{Ipv4Addr, SocketAddr};
use std::{fmt, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::Error;

/// All that a client needs to reach an API server as one user.
#[derive(Clone)]
pub struct Access {
    /// The server's URL.
    pub server: String,
    /// The certificate to trust, as PEM.
    pub certificate: String,
    /// The user's bearer token.
    pub token: String,
    /// The context's namespace.
    pub namespace: String,
}

/// A loopback port that stays ours while its server is not listening.
///
/// The socket is bound and never listens: connections are refused, and the system gives the port
/// to nobody else. A server joins it by setting `SO_REUSEPORT`.
#[derive(Debug)]
pub struct ReservedPort {
    address: SocketAddr,
    _socket: TcpSocket,
}

impl Access {
    /// A kubeconfig with one context. JSON is YAML, so its text is a valid file.
    pub fn kubeconfig(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "berth",
            "contexts": [{
                "name": "berth",
                "context": {"cluster": "berth", "user": "berth", "namespace": self.namespace},
            }],
            "clusters": [{
                "name": "berth",
                "cluster": {
                    "server": self.server,
                    "certificate-authority-data": BASE64_STANDARD.encode(&self.certificate),
                },
            }],
            "users": [{"name": "berth", "user": {"token": self.token}}],
        })
    }

    /// A client on the current runtime that never retries, and ignores proxy variables.
    pub async fn client(&self) -> Result<kube::Client, Error> {
        let mut kubeconfig = self.kubeconfig();
        // Without one, kube reads the variables, and fails on some. It is taken out below.
        kubeconfig["clusters"][0]["cluster"]["proxy-url"] = self.server.clone().into();
        let kubeconfig: Kubeconfig =
            serde_json::from_value(kubeconfig).map_err(|e| Error::Connect(e.into()))?;
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .map_err(|e| Error::Connect(e.into()))?;
        config.default_retry = false;
        config.proxy_url = None;
        config.try_into().map_err(|e: kube::Error| Error::Connect(e.into()))
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("server", &self.server).finish_non_exhaustive()
    }
}

impl ReservedPort {
    /// Takes any free port.
    pub fn new() -> io::Result<Self> {
        let socket = shareable((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self { address: socket.local_addr()?, _socket: socket })
    }

    /// The loopback address and the port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Listens on the port until the listener is dropped.
    pub fn listen(&self) -> io::Result<tokio::net::TcpListener> {
        shareable(self.address)?.listen(1024)
    }
}

fn shareable(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseport(true)?;
    socket.bind(address)?;
    Ok(socket)
}

pub(super) fn random_token() -> Result<String, Error> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|e| Error::Credentials(e.to_string()))?;
    Ok(hex::encode(bytes))
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    #[tokio::test]
    async fn a_reserved_port_refuses_connections_and_strangers_between_listeners() {
        let port = ReservedPort::new().unwrap();
        for _ in 0..2 {
            // A process that another test is starting holds a closed listener for a moment.
            let refused = async { while TcpStream::connect(port.address()).await.is_ok() {} };
            tokio::time::timeout(std::time::Duration::from_secs(30), refused).await.unwrap();
            assert!(TcpListener::bind(port.address()).await.is_err());
            let _listener = port.listen().unwrap();
            TcpStream::connect(port.address()).await.unwrap();
        }
    }
}
