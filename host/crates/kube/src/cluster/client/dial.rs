//! Opening a connection as a kubeconfig says: through its proxy, and with its certificates.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use hyper_rustls::{
    FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream,
};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioIo;
use kube::Config;
use kube::client::ConfigExt;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

const TIMEOUT: Duration = Duration::from_secs(10);

/// To the server, or to a proxy that has been told where it leads.
type Path = MaybeHttpsStream<TokioIo<TcpStream>>;
pub type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<Path>, BoxError>;

pub struct Dialers {
    pub http1: Dialer,
    /// Offers HTTP/2 as well.
    pub either: Dialer,
}

/// A credential helper may be run, and waited for, here.
pub fn dialers(config: &Config) -> Result<Dialers, BoxError> {
    let tls = config.rustls_client_config()?;
    let name = config.tls_server_name.clone().map(TryInto::try_into).transpose();
    let name = name.map_err(|_| "its tls-server-name is neither a DNS name nor an IP address")?;
    let builder = || HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    let named = || match name.clone() {
        Some(name) => builder().with_server_name_resolver(FixedServerNameResolver::new(name)),
        None => builder(),
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let path = match &config.proxy_url {
        None => BoxCloneSyncService::new(tcp.map_response(Path::Http).map_err(BoxError::from)),
        Some(proxy) if matches!(proxy.scheme_str(), Some("http" | "https")) => {
            let mut tunnel =
                Tunnel::new(proxy.clone(), builder().enable_http1().wrap_connector(tcp));
            if let Some((user, _)) = proxy.authority().and_then(|it| it.as_str().rsplit_once('@')) {
                let user = Vec::from_iter(percent_encoding::percent_decode_str(user));
                let basic = format!("Basic {}", BASE64_STANDARD.encode(user));
                tunnel = tunnel.with_auth(HeaderValue::try_from(basic)?);
            }
            BoxCloneSyncService::new(tunnel.map_err(BoxError::from))
        }
        Some(_) => Err("its proxy-url must begin with http:// or https://")?,
    };
    Ok(Dialers {
        http1: timed(named().enable_http1().wrap_connector(path.clone())),
        either: timed(named().enable_all_versions().wrap_connector(path)),
    })
}

fn timed(connector: HttpsConnector<BoxCloneSyncService<Uri, Path, BoxError>>) -> Dialer {
    BoxCloneSyncService::new(connector.map_future(|connecting| async move {
        let late = |_| format!("no connection within {} s", TIMEOUT.as_secs());
        tokio::time::timeout(TIMEOUT, connecting).await.map_err(late)?
    }))
}
