//! One OTLP trace for each reconcile, built from its record once it has ended.

mod settings;
mod variables;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use berth_model::history::CallRecord;
use berth_model::text::chain;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{ExporterBuildError, Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::trace::{BatchSpanProcessor, SdkTracer, SdkTracerProvider};
use tokio::runtime::Handle;

use self::settings::Settings;
use self::variables::Variables;
use crate::fetch;

const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
enum Error {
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
    max_attribute_length: usize,
}

impl Tracer {
    /// `None` unless the `OTEL_` variables ask for traces. Call it inside the runtime.
    ///
    /// They are often injected into every Pod, so one that cannot be followed is only a warning.
    pub fn from_env() -> Option<Self> {
        let environment = |name: &str| std::env::var_os(name);
        let mut variables = Variables::new(&environment);
        let tracer = Settings::read(&mut variables).and_then(|it| it.map(Self::new).transpose());
        variables.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        tracer.unwrap_or_else(|error| {
            tracing::warn!(error = chain(&error), "tracing is off");
            None
        })
    }

    fn new(settings: Settings) -> Result<Self, Error> {
        let collector = Collector {
            client: fetch::Client::new(&settings.trust, settings.timeout, MAX_ANSWER_BYTES)?,
            headers: settings.headers.clone(),
            runtime: Handle::current(),
            failing: AtomicBool::new(false),
        };
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint(settings.endpoint.as_str())
            .with_timeout(settings.timeout)
            .with_http_client(collector)
            .build()?;
        let provider = SdkTracerProvider::builder()
            .with_sampler(settings.sampler())
            .with_max_attributes_per_span(settings.max_attributes)
            .with_resource(settings.resource)
            .with_span_processor(BatchSpanProcessor::new(exporter, settings.batch))
            .build();
        let max_attribute_length = settings.max_attribute_length;
        Ok(Self { tracer: provider.tracer("berth"), provider, max_attribute_length })
    }

    fn text(&self, name: &'static str, value: &str) -> KeyValue {
        KeyValue::new(name, String::from_iter(value.chars().take(self.max_attribute_length)))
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
            self.text("berth.plugin", plugin),
            self.text("berth.controller", &call.controller),
            self.text("berth.key", &call.key),
            self.text("berth.causes", &call.causes.join(",")),
            self.text("berth.result", &call.result),
            KeyValue::new("berth.cpu_seconds", call.cpu_seconds),
            KeyValue::new("berth.steps_omitted", call.steps_omitted as i64),
        ]);
        root.set_attributes(call.woken_by.as_ref().map(|it| self.text("berth.woken_by", it)));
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
                    self.text("berth.subject", &step.subject),
                    self.text("berth.outcome", &step.outcome),
                ])
                .start_with_context(&self.tracer, &parent);
            if step.failed {
                span.set_status(Status::error(step.outcome.clone()));
            }
            span.end_with_timestamp(at(step.at_seconds + step.seconds));
        }
    }
}

/// Carries the exporter's requests from its thread, which has no runtime, to the host's.
#[derive(Debug)]
struct Collector {
    client: fetch::Client,
    headers: HeaderMap,
    runtime: Handle,
    /// So that an outage is logged once.
    failing: AtomicBool,
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        request.headers_mut().extend(self.headers.clone());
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

    async fn collector(scheme: &str, set: &[(&str, &str)]) -> (TcpListener, Tracer) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("{scheme}://{}/in", listener.local_addr().unwrap());
        let own =
            [("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint), ("OTEL_EXPORTER_OTLP_TIMEOUT", "0")];
        let environment =
            |name: &str| own.iter().chain(set).find(|it| it.0 == name).map(|it| it.1.into());
        let settings = Settings::read(&mut Variables::new(&environment));
        (listener, Tracer::new(settings.unwrap().unwrap()).unwrap())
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
        let (listener, tracer) = collector("http", &[]).await;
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
    async fn attributes_are_held_to_their_limits() {
        let limits =
            [("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "9"), ("OTEL_ATTRIBUTE_COUNT_LIMIT", "3")];
        let (listener, tracer) = collector("http", &limits).await;
        tracer.export("sample", &call());
        let receiving = async { receive(listener.accept().await.unwrap().0).await };
        let (body, ()) = tokio::join!(receiving, tracer.shutdown(MINUTE));
        let has = |text: &str| memmem::find(&body, text.as_bytes()).is_some();
        assert_eq!(["default/f", "default/fo", "berth.causes"].map(has), [true, false, false]);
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

        let trust = ("OTEL_EXPORTER_OTLP_CERTIFICATE", file.path().to_str().unwrap());
        let (listener, tracer) = collector("https", &[trust]).await;
        tracer.export("sample", &call());
        let receiving =
            async { receive(tls.accept(listener.accept().await.unwrap().0).await.unwrap()).await };
        let (body, ()) = tokio::join!(receiving, tracer.shutdown(MINUTE));
        assert!(memmem::find(&body, b"reconcile sample/foos").is_some());
    }

    #[tokio::test]
    async fn a_frozen_collector_holds_up_neither_calls_nor_shutdown() {
        let (_never_answers, tracer) = collector("http", &[]).await;
        // This runtime has one thread, so an export that waited for a send would never return.
        (0..5000).for_each(|_| tracer.export("sample", &call()));
        let stopping = tracer.shutdown(Duration::from_millis(10));
        assert!(tokio::time::timeout(MINUTE / 2, stopping).await.is_ok());
    }
}
