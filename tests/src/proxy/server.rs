//! Accepting connections and forwarding their requests.

use std::sync::Arc;

use bytes::Bytes;
use http::{Response, Version, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::body::{self, Body};
use super::state::{Effect, Shared, State};
use super::{Request, Verb};
use crate::http::BoxError;
use crate::{Access, ReservedPort};

/// Speaks TLS with HTTP/2 or HTTP/1.1, as the API server does.
pub(super) struct Server {
    shared: Arc<Shared>,
    acceptor: TlsAcceptor,
    upstream: String,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    pub(super) certificate: String,
}

impl Server {
    pub(super) fn new(
        shared: Arc<Shared>,
        upstream: &Access,
        protocols: &[&str],
    ) -> Result<Self, BoxError> {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der())?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut serving = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key)?;
        serving.alpn_protocols = protocols.iter().map(|it| it.as_bytes().into()).collect();

        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(upstream.certificate.as_bytes())?)?;
        let tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls.with_no_client_auth())
            .https_only()
            .enable_http1()
            .wrap_connector(tcp);
        Ok(Self {
            shared,
            acceptor: Arc::new(serving).into(),
            upstream: upstream.server.clone(),
            client: Client::builder(TokioExecutor::new()).build(connector),
            certificate: identity.cert.pem(),
        })
    }

    /// Serves until this future is dropped, which closes every connection.
    pub(super) async fn run(self: Arc<Self>, port: ReservedPort, mut listener: TcpListener) {
        let refusing = |state: &State| state.in_force(&Effect::Refuse);
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                () = self.shared.until(refusing) => {
                    drop(listener);
                    connections.shutdown().await;
                    self.shared.change(|state| state.listening = false);
                    self.shared.until(|state| !refusing(state)).await;
                    listener = port.listen().expect("the port is reserved");
                    self.shared.change(|state| state.listening = true);
                }
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => {
                    let (socket, _) = accepted.expect("the proxy can accept");
                    connections.spawn(self.clone().connection(socket));
                }
            }
        }
    }

    async fn connection(self: Arc<Self>, socket: TcpStream) -> Result<(), BoxError> {
        socket.set_nodelay(true)?;
        let mut serving = std::pin::pin!(async {
            let stream = TokioIo::new(self.acceptor.accept(socket).await?);
            let service = service_fn(|request| self.clone().answer(request));
            let mut builder = auto::Builder::new(TokioExecutor::new());
            builder.http2().max_concurrent_streams(1000);
            builder.serve_connection(stream, service).await
        });
        let cuts = self.shared.state.lock().cuts;
        let frozen = |state: &State| state.in_force(&Effect::Freeze);
        loop {
            // A connection that is not polled neither reads nor writes.
            self.shared.until(|state| state.cuts != cuts || !frozen(state)).await;
            tokio::select! {
                biased;
                () = self.shared.until(|state| state.cuts != cuts) => return Ok(()),
                () = self.shared.until(frozen) => {}
                result = &mut serving => return result,
            }
        }
    }

    /// An error closes the connection, or in HTTP/2 resets the stream.
    async fn answer(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> Result<Response<Body>, BoxError> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let request = Request::parse(&head, body.clone());
        head.uri = format!("{}{}", self.upstream, request.uri).parse()?;
        head.version = Version::HTTP_11;
        head.headers.remove(header::HOST);
        if request.verb == Verb::Watch {
            head.headers.remove(header::ACCEPT_ENCODING);
        }
        let id = {
            let mut state = self.shared.state.lock();
            state.requests.push(request);
            state.requests.len() - 1
        };

        self.pause(id, |e| matches!(e, Effect::Hold | Effect::Delay(_))).await;
        let instead = self.effects(id, |e| matches!(e, Effect::Answer { .. }));
        let response = match instead.into_iter().next() {
            Some((_, Effect::Answer { status, retry_after, body })) => {
                let mut response = Response::builder().status(status);
                if let Some(seconds) = retry_after {
                    response = response.header(header::RETRY_AFTER, seconds);
                }
                let body = Full::new(body).map_err(BoxError::from).boxed_unsync();
                response.header(header::CONTENT_TYPE, "application/json").body(body)?
            }
            _ => self.forward(id, http::Request::from_parts(head, Full::new(body))).await?,
        };
        self.shared.state.lock().requests[id].status = Some(response.status().as_u16());
        Ok(response)
    }

    async fn forward(
        &self,
        id: usize,
        request: http::Request<Full<Bytes>>,
    ) -> Result<Response<Body>, BoxError> {
        let mut response = self.client.request(request).await?;
        self.pause(id, |e| *e == Effect::HoldReply).await;
        if !self.effects(id, |e| *e == Effect::LoseReply).is_empty() {
            return Err("reply lost by the test".into());
        }
        response.headers_mut().remove(header::TRANSFER_ENCODING);
        response.headers_mut().remove(header::CONNECTION);
        Ok(response.map(|upstream| body::relay(self.shared.clone(), id, upstream)))
    }

    /// Sits out the delays and holds of the sort `wanted`. Lifting one ends it.
    async fn pause(&self, id: usize, wanted: fn(&Effect) -> bool) {
        for (rule, effect) in self.effects(id, wanted) {
            let lifted = self.shared.until(|state| state.rules[rule].lifted);
            match effect {
                Effect::Delay(delay) => drop(tokio::time::timeout(delay, lifted).await),
                _ => lifted.await,
            }
        }
    }

    fn effects(&self, id: usize, wanted: fn(&Effect) -> bool) -> Vec<(usize, Effect)> {
        self.shared.state.lock().effects(id, wanted)
    }
}
