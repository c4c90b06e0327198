//! One OTLP trace for each reconcile, built from its record once it has ended.

mod settings;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use berth_model::history::CallRecord;
use berth_model::text::chain;
use bytes::Bytes;
use http::{Request, Response};
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, Key, KeyValue};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{ExporterBuildError, Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use tokio::runtime::Handle;

use self::settings::Settings;
use crate::fetch;

const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The value is left out, since it may hold a credential.
    #[error("{0} must be {1}")]
    Variable(String, &'static str),
    #[error("cannot use the certificates that the OTEL_EXPORTER_OTLP_ variables name")]
    Certificates(#[from] fetch::Error),
    #[error("cannot set up the export of traces")]
    Exporter(#[from] ExporterBuildError),
}

/// Queues spans for a thread that sends them in batches. A full queue drops spans.
pub struct Tracer {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Tracer {
    /// `None` unless the `OTEL_` variables ask for traces. Call it inside the runtime.
    pub fn from_env() -> Result<Option<Self>, Error> {
        Settings::read(|name| std::env::var(name).ok())?.map(Self::new).transpose()
    }

    fn new(settings: Settings) -> Result<Self, Error> {
        let collector = Collector {
            client: fetch::Client::new(&settings.trust, settings.timeout, MAX_ANSWER_BYTES)?,
            runtime: Handle::current(),
            failing: AtomicBool::new(false),
        };
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint(settings.endpoint)
            .with_timeout(settings.timeout)
            .with_http_client(collector)
            .build()?;
        let provider = SdkTracerProvider::builder()
            .with_resource(resource())
            .with_batch_exporter(exporter)
            .build();
        Ok(Self { tracer: provider.tracer("berth"), provider })
    }

    /// Sends what is queued, and gives up after `deadline`.
    pub async fn shutdown(&self, deadline: Duration) {
        let provider = self.provider.clone();
        let flush = tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(deadline));
        if let Ok(Err(error)) = flush.await {
            tracing::debug!(%error, "the last traces were not sent");
        }
    }
}

impl berth_runtime::Tracer for Tracer {
    /// Never blocks.
    fn export(&self, plugin: &str, call: &CallRecord) {
        let at = |seconds| {
            SystemTime::from(call.started)
                + Duration::try_from_secs_f64(seconds).unwrap_or_default()
        };
        let mut root = SpanBuilder::from_name(format!("reconcile {plugin}/{}", call.controller))
            .with_start_time(at(0.0))
            .start_with_context(&self.tracer, &Context::new());
        if !root.is_recording() {
            return;
        }
        root.set_attributes([
            KeyValue::new("berth.plugin", plugin.to_owned()),
            KeyValue::new("berth.controller", call.controller.clone()),
            KeyValue::new("berth.key", call.key.clone()),
            KeyValue::new("berth.causes", call.causes.join(",")),
            KeyValue::new("berth.result", call.result.clone()),
            KeyValue::new("berth.cpu_seconds", call.cpu_seconds),
            KeyValue::new("berth.steps_omitted", call.steps_omitted as i64),
        ]);
        root.set_attributes(call.woken_by.clone().map(|it| KeyValue::new("berth.woken_by", it)));
        if matches!(call.result.as_str(), "error" | "terminal") {
            root.set_status(Status::error(call.message.clone().unwrap_or_default()));
        }
        let parent = Context::new().with_span(root);
        // The root is queued first: a queue that fills up then drops steps, and leaves no orphans.
        parent.span().end_with_timestamp(at(call.seconds));

        for step in &call.steps {
            let remote = step.call.starts_with("api.") || step.call.starts_with("http.");
            let mut span = SpanBuilder::from_name(step.call.clone())
                .with_kind(if remote { SpanKind::Client } else { SpanKind::Internal })
                .with_start_time(at(step.at_seconds))
                .with_attributes([
                    KeyValue::new("berth.subject", step.subject.clone()),
                    KeyValue::new("berth.outcome", step.outcome.clone()),
                ])
                .start_with_context(&self.tracer, &parent);
            if step.failed {
                span.set_status(Status::error(step.outcome.clone()));
            }
            span.end_with_timestamp(at(step.at_seconds + step.seconds));
        }
    }
}

fn resource() -> Resource {
    let name = Resource::builder().build().get(&Key::new("service.name"));
    let named = name.is_some_and(|name| !name.as_str().starts_with("unknown_service"));
    let builder = Resource::builder()
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if named { builder.build() } else { builder.with_service_name("berth").build() }
}

/// Carries the exporter's requests from its thread, which has no runtime, to the host's.
#[derive(Debug)]
struct Collector {
    client: fetch::Client,
    runtime: Handle,
    /// So that an outage is logged once.
    failing: AtomicBool,
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.client.clone();
        let answer = self.runtime.spawn(async move { client.send(request).await }).await?;
        let error = match &answer {
            Ok(answer) if answer.status().is_success() => None,
            Ok(answer) => Some(format!("the collector answered {}", answer.status())),
            Err(error) => Some(chain(&**error)),
        };
        match (self.failing.swap(error.is_some(), Ordering::Relaxed), error) {
            (false, Some(error)) => {
                tracing::warn!(
                    error,
                    "traces are being lost; check the collector and its endpoint"
                );
            }
            (true, None) => tracing::info!("traces reach the collector again"),
            _ => {}
        }
        Ok(answer?)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use berth_model::history::Step;
    use berth_runtime::Tracer as _;
    use berth_system::tls;
    use hyper::body::Incoming;
    use hyper::server::conn::http1;
    use hyper::service::service_fn;
    use hyper_util::rt::TokioIo;
    use memchr::memmem;
    use tokio::io::{AsyncRead, AsyncWrite};
    use tokio::net::TcpListener;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn call() -> CallRecord {
        let step = Step {
            warnings: Vec::new(),
            call: "api.apply".into(),
            subject: "Deployment default/web".into(),
            outcome: "Conflict".into(),
            failed: true,
            at_seconds: 0.25,
            seconds: 0.5,
        };
        CallRecord {
            controller: "foos".into(),
            key: "default/foo".into(),
            started: jiff::Timestamp::from_second(2_000_000_000).unwrap(),
            seconds: 1.0,
            cpu_seconds: 0.0,
            causes: vec!["added".into()],
            woken_by: None,
            steps: vec![step],
            steps_omitted: 0,
            result: "error".into(),
            message: Some("no luck".into()),
        }
    }

    async fn collector(scheme: &str, trust: tls::Trust) -> (TcpListener, Tracer) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("{scheme}://{}/in", listener.local_addr().unwrap()).parse().unwrap();
        (listener, Tracer::new(Settings { endpoint, timeout: MINUTE, trust }).unwrap())
    }

    /// Answers one export, and gives its body.
    async fn receive(stream: impl AsyncRead + AsyncWrite + Unpin) -> Bytes {
        let received = parking_lot::Mutex::new(Bytes::new());
        let service = service_fn(async |request: Request<Incoming>| {
            assert_eq!(request.headers()["content-type"], "application/x-protobuf");
            let body = http_body_util::BodyExt::collect(request).await?.to_bytes();
            *received.lock() = body;
            Ok::<_, hyper::Error>(Response::new(String::new()))
        });
        let mut http = http1::Builder::new();
        http.keep_alive(false).serve_connection(TokioIo::new(stream), service).await.unwrap();
        received.into_inner()
    }

    #[tokio::test]
    async fn a_reconcile_becomes_one_trace_with_its_own_times() {
        let (listener, tracer) = collector("http", tls::Trust::default()).await;
        tracer.export("sample", &call());
        let receiving = async { receive(listener.accept().await.unwrap().0).await };
        let (body, ()) = tokio::join!(receiving, tracer.shutdown(MINUTE));

        let count = |part: &[u8]| memmem::find_iter(&body, part).count();
        for text in ["reconcile sample/foos", "api.apply", "default/foo", "no luck"] {
            assert_eq!(count(text.as_bytes()), 1, "{text}");
        }
        for millis in [0, 250, 750, 1000] {
            let nanos: u64 = (2_000_000_000_000 + millis) * 1_000_000;
            assert_eq!(count(&nanos.to_le_bytes()), 1, "{millis}");
        }
        // A span starts with field 1, the trace's 16 bytes, and field 2, its own 8.
        let root =
            body.windows(28).find(|it| it[..2] == [10, 16] && it[18..20] == [18, 8]).unwrap();
        assert_eq!((count(&root[2..18]), count(&root[20..])), (2, 2));
    }

    #[tokio::test]
    async fn https_trusts_the_given_authority() {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, own.cert.pem()).unwrap();
        let key = own.signing_key.serialize_der().try_into().unwrap();
        let tls = rustls::ServerConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![own.cert.into()], key);
        let tls = tokio_rustls::TlsAcceptor::from(Arc::new(tls.unwrap()));

        let trust = tls::Trust { authorities: Some(file.path().into()), identity: None };
        let (listener, tracer) = collector("https", trust).await;
        tracer.export("sample", &call());
        let receiving =
            async { receive(tls.accept(listener.accept().await.unwrap().0).await.unwrap()).await };
        let (body, ()) = tokio::join!(receiving, tracer.shutdown(MINUTE));
        assert!(memmem::find(&body, b"reconcile sample/foos").is_some());
    }

    #[tokio::test]
    async fn a_frozen_collector_holds_up_neither_calls_nor_shutdown() {
        let (_never_answers, tracer) = collector("http", tls::Trust::default()).await;
        // This runtime has one thread, so an export that waited for a send would never return.
        (0..5000).for_each(|_| tracer.export("sample", &call()));
        let stopping = tracer.shutdown(Duration::from_millis(10));
        assert!(tokio::time::timeout(MINUTE / 2, stopping).await.is_ok());
    }
}
