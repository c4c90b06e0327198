//! Opening a connection to a server: through its proxy, and with TLS.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use berth_model::text;
use http::header::PROXY_AUTHORIZATION;
use http::{HeaderMap, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};

use crate::address::Address;
use crate::tls::{self, Identity, Trust};
use crate::variable;

const TIMEOUT: Duration = Duration::from_secs(10);
/// It is shared out among a name's addresses, so that a silent one leaves time for the next.
const TCP_TIMEOUT: Duration = Duration::from_secs(6);
const KEEPALIVE: Duration = Duration::from_secs(30);

type Tcp = TokioIo<TcpStream>;
pub type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<Path>, BoxError>;

pub struct Dialers {
    pub http1: Dialer,
    /// Offers HTTP/2 as well.
    pub either: Dialer,
}

pub struct Route {
    pub server: Address,
    pub proxy: Option<Address>,
    /// As in Go, this and the name hold for an HTTPS proxy too.
    pub trust: Trust,
    pub server_name: Option<ServerName<'static>>,
}

impl Route {
    /// A proxy is handed plain requests themselves, and opens a tunnel for the others.
    fn forwarder(&self) -> Option<&Address> {
        self.proxy.as_ref().filter(|proxy| !self.server.is_https() && !is_socks(proxy))
    }

    /// What each request must carry.
    pub fn headers(&self) -> HeaderMap {
        let authorization = self.forwarder().and_then(Address::authorization);
        HeaderMap::from_iter(authorization.map(|value| (PROXY_AUTHORIZATION, value)))
    }

    pub fn dialers(&self, identity: Option<&Identity>) -> Dialers {
        let tls = tls::client_config(self.trust.clone(), identity);
        let builder = || {
            let builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
            match self.server_name.clone() {
                Some(name) => builder.with_server_name_resolver(FixedServerNameResolver::new(name)),
                None => builder,
            }
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(TCP_TIMEOUT));
        tcp.set_keepalive(Some(KEEPALIVE));
        let hop = builder().enable_http1().wrap_connector(tcp.clone());
        let (proxy, forwards) = (self.proxy.clone(), self.forwarder().is_some());
        let path = service_fn(move |server: Uri| {
            let (tcp, hop, proxy) = (tcp.clone(), hop.clone(), proxy.clone());
            async move {
                let stream = match &proxy {
                    None => MaybeHttpsStream::Http(tcp.oneshot(server).await?),
                    Some(proxy) if forwards => hop.oneshot(uri(proxy)?).await?,
                    Some(proxy) if is_socks(proxy) => socks(tcp, proxy, server).await?.into(),
                    Some(proxy) => {
                        let headers = proxy.authorization().map(|it| (PROXY_AUTHORIZATION, it));
                        let tunnel = Tunnel::new(uri(proxy)?, hop);
                        tunnel.with_headers(HeaderMap::from_iter(headers)).oneshot(server).await?
                    }
                };
                Ok::<_, BoxError>(Path { stream, forwards })
            }
        });
        let http1 = self.finish(builder().enable_http1().wrap_connector(path.clone()));
        let either = match variable("DISABLE_HTTP2") {
            Some(_) => http1.clone(),
            None => self.finish(builder().enable_all_versions().wrap_connector(path)),
        };
        Dialers { http1, either }
    }

    /// Sets a deadline, and words the failures.
    fn finish<S>(&self, dialer: S) -> Dialer
    where
        S: tower::Service<Uri, Response = MaybeHttpsStream<Path>, Error = BoxError>,
        S: Clone + Send + Sync + 'static,
        S::Future: Send,
    {
        let way = self.proxy.as_ref().map(|it| format!("through the proxy {}: ", it.authority));
        let timed = dialer.map_future(|connecting| async move {
            let late = |_| format!("no connection within {} s", TIMEOUT.as_secs());
            tokio::time::timeout(TIMEOUT, connecting).await.map_err(late)?
        });
        Dialer::new(timed.map_err(move |error: BoxError| {
            let cause = tls::refusal(&*error).unwrap_or_else(|| text::chain(&*error));
            format!("{}{cause}", way.as_deref().unwrap_or_default()).into()
        }))
    }
}

fn is_socks(proxy: &Address) -> bool {
    ["socks5", "socks5h"].contains(&proxy.scheme())
}

/// Go speaks HTTP to a proxy whose scheme it does not know.
fn uri(proxy: &Address) -> Result<Uri, BoxError> {
    let scheme = if proxy.is_https() { "https" } else { "http" };
    Ok(format!("{scheme}://{}:{}", proxy.host(), proxy.port()).parse()?)
}

/// The proxy resolves the name.
async fn socks(tcp: HttpConnector, proxy: &Address, server: Uri) -> Result<Tcp, BoxError> {
    let anonymous = SocksV5::new(uri(proxy)?, tcp);
    let Some((user, password)) = proxy.user_and_password() else {
        return Ok(anonymous.oneshot(server).await?);
    };
    let named = anonymous.clone().with_auth(user.try_into()?, password.try_into()?);
    // Go offers both ways at once, and so gets through a proxy that wants no password.
    match named.oneshot(server.clone()).await {
        Ok(stream) => Ok(stream),
        Err(error) => Ok(anonymous.oneshot(server).await.map_err(|_| error)?),
    }
}

/// To the server, or to its proxy.
pub struct Path {
    stream: MaybeHttpsStream<Tcp>,
    forwards: bool,
}

impl Connection for Path {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.forwards)
    }
}

impl Read for Path {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: ReadBufCursor,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Write for Path {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
