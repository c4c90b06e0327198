//! A connection to an address that was checked, and one exchange on it.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use berth_system::tls::{self, Trust};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use url::Host;

use super::MAX_BODY;
use super::reach::Destination;

/// How long one address is tried while the name has another.
const ATTEMPT: Duration = Duration::from_secs(2);
const MAX_HEAD: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot resolve the name")]
    Resolve(#[source] io::Error),
    #[error("its address {0} is local; add that to allow.http as well")]
    Local(SocketAddr),
    #[error("cannot connect")]
    Connect(#[source] io::Error),
    #[error(transparent)]
    Trust(#[from] tls::Error),
    #[error("TLS failed (a private authority goes in the grant's ca)")]
    Handshake(#[source] io::Error),
    #[error("the exchange failed")]
    Exchange(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("the response is over {} MiB", MAX_BODY >> 20)]
    TooLarge,
}

/// Never pooled: each request has its address checked, and a plugin holds no socket between calls.
pub struct Connection(Either<TcpStream, TlsStream<TcpStream>>);

impl Connection {
    pub async fn open(destination: &Destination<'_>, secure: bool) -> Result<Self, Error> {
        let stream = dial(&addresses(destination).await?).await.map_err(Error::Connect)?;
        // Without this the connection still works, only with more delay.
        let _ = stream.set_nodelay(true);
        if !secure {
            return Ok(Self(Either::Left(stream)));
        }
        let name = match destination.host {
            Host::Domain(name) => ServerName::try_from(name.trim_end_matches('.').to_owned())
                .map_err(|error| Error::Handshake(io::Error::other(error)))?,
            Host::Ipv4(address) => address.into(),
            Host::Ipv6(address) => address.into(),
        };
        let stream = TlsConnector::from(trusting(destination.ca).await?).connect(name, stream);
        Ok(Self(Either::Right(stream.await.map_err(Error::Handshake)?)))
    }

    pub async fn exchange(self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let failed = |error: hyper::Error| Error::Exchange(error.into());
        let handshake =
            http1::Builder::new().max_buf_size(MAX_HEAD).handshake(TokioIo::new(self.0));
        let (mut sender, connection) = handshake.await.map_err(failed)?;
        let response = async {
            let response = sender.send_request(request.map(Full::new)).await.map_err(failed)?;
            let (head, body) = response.into_parts();
            match Limited::new(body, MAX_BODY).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => Err(Error::TooLarge),
                Err(error) => Err(Error::Exchange(error)),
            }
        };
        tokio::select! {
            biased;
            response = response => response,
            Err(error) = connection => Err(failed(error)),
        }
    }
}

/// A name is resolved once, so its answer cannot change between the check and the connection.
async fn addresses(destination: &Destination<'_>) -> Result<Vec<SocketAddr>, Error> {
    let port = destination.port;
    let resolved = match destination.host {
        Host::Ipv4(address) => vec![(address, port).into()],
        Host::Ipv6(address) => vec![(address, port).into()],
        Host::Domain(name) => lookup_host((name, port)).await.map_err(Error::Resolve)?.collect(),
    };
    let (admitted, refused): (Vec<_>, _) =
        resolved.into_iter().partition(|address| destination.admits(*address));
    match refused.first() {
        Some(address) if admitted.is_empty() => Err(Error::Local(*address)),
        _ => Ok(admitted),
    }
}

async fn dial(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let (last, others) = addresses.split_last().ok_or(io::ErrorKind::AddrNotAvailable)?;
    for address in others {
        if let Ok(Ok(stream)) = tokio::time::timeout(ATTEMPT, TcpStream::connect(address)).await {
            return Ok(stream);
        }
    }
    TcpStream::connect(last).await
}

/// A grant's authorities are read for each request, so that they can be rotated.
async fn trusting(ca: Option<&Path>) -> Result<Arc<ClientConfig>, tls::Error> {
    static SYSTEM: OnceCell<Arc<ClientConfig>> = OnceCell::const_new();
    let trust = Trust { authorities: ca.map(Path::to_owned), identity: None };
    let load = async {
        let config = tokio::task::spawn_blocking(move || trust.config()).await;
        config.expect("reading certificates does not panic").map(Arc::new)
    };
    match ca {
        Some(_) => load.await,
        None => SYSTEM.get_or_try_init(|| load).await.cloned(),
    }
}
