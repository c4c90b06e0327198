//! The `OTEL_` variables as injectors set them, for programs with other exporters than Berth's.

use std::sync::Arc;

use berth_tests::*;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::observer::*;

/// A collector's URL, and the text of all that it has received.
async fn collector() -> (String, Arc<Mutex<String>>) {
    let received = Arc::new(Mutex::new(String::new()));
    let record = received.clone();
    let collect = async move |headers: http::HeaderMap, body: bytes::Bytes| {
        *record.lock() += &format!("{headers:?} {}", String::from_utf8_lossy(&body));
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(collect)).into_future());
    (endpoint, received)
}

/// Runs a host with these variables for one reconcile, and gives its log.
async fn log_of_a_run(cluster: &Cluster, variables: &[(&str, &str)]) -> String {
    cluster.apply(config_map("a", json!({}))).await;
    let builder = cluster.host().observing("watcher", observer(cluster, core("ConfigMap")));
    let builder = variables.iter().fold(builder, |it, (name, value)| it.env(name, value));
    let host = builder.start_ready().await;
    eventually_eq("a call", 1, async || host.reconciles("watcher").await).await;
    host.terminate().await.success();
    host.stderr()
}

#[tokio::test]
async fn variables_that_cannot_be_followed_are_warned_of_and_traces_still_arrive() {
    let (cluster, (endpoint, received)) = (Cluster::shared().await, collector().await);
    let ignored = [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_TRACES_EXPORTER", "console"),
        ("OTEL_TRACES_SAMPLER", "xray"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "2147483647"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "0"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=blue%20sky,Bearer hunter2"),
    ];
    let usual = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", ""),
        ("OTEL_EXPORTER_OTLP_INSECURE", "true"),
        ("OTEL_METRICS_EXPORTER", "prometheus"),
        ("OTEL_PROPAGATORS", "tracecontext,baggage,b3"),
        ("OTEL_SERVICE_NAME", "preferred"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=overruled,k8s.node.name=a%2Cb"),
    ];
    let log = log_of_a_run(&cluster, &[&ignored[..], &usual].concat()).await;

    for (name, _) in ignored {
        let is_warning = |line: &&str| line.contains("WARN") && line.contains(name);
        assert_eq!(log.lines().filter(is_warning).count(), 1, "{name} in {log}");
    }
    assert_eq!(log.matches("ignored").count(), ignored.len(), "{log}");
    assert!(!log.contains("hunter2"), "{log}");
    let received = received.lock();
    for part in ["blue sky", "preferred", "a,b", "reconcile watcher/"] {
        assert!(received.contains(part), "no {part:?} in {received:?}");
    }
    assert!(!received.contains("overruled"), "{received:?}");
}

#[tokio::test]
async fn an_endpoint_or_a_certificate_that_cannot_be_used_turns_off_tracing_and_not_the_host() {
    let (cluster, (endpoint, received)) = (Cluster::shared().await, collector().await);
    let with_password = endpoint.replace("://", "://user:hunter2@");
    for (bad, cause) in [
        (("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &endpoint["http://".len()..]), "must be a URL"),
        (("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &with_password), "free of credentials"),
        (("OTEL_EXPORTER_OTLP_CERTIFICATE", "absent.pem"), "absent.pem"),
    ] {
        let log = log_of_a_run(&cluster, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint), bad]).await;
        assert!(log.lines().any(|it| it.contains("tracing is off") && it.contains(cause)), "{log}");
        assert!(!log.contains("hunter2"), "{log}");
    }
    assert_eq!(*received.lock(), "");
}
