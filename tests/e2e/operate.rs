//! What an operator sees: probes, metrics, the commands, the page and traces.

use std::sync::Arc;

use berth_tests::http::Method;
use berth_tests::*;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// An error with markup, a terminal's control sequence and a line of its own.
const UNRULY: &str = "<img src=x onerror=alert(1)>\u{1b}[2J\nup 0";

/// Settings for a plugin that reads the ConfigMap `other` for each one labelled `role=source`,
/// records metrics, and fails with [`UNRULY`] if the source has `data.fail`.
fn reader() -> Value {
    let metric = |name, kind| {
        let labels = json!({"note": UNRULY});
        json!({"do": "metric", "args": {"name": name, "type": kind, "value": 1, "labels": labels}})
    };
    json!({"module": "scripted.wasm", "config": {
        "descriptor": {
            "watches": [
                {"name": "sources", "apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "role=source"},
                {"name": "all", "apiVersion": "v1", "kind": "ConfigMap"},
            ],
            "controllers": [{"name": "main", "primary": "sources"}],
        },
        "steps": [
            {"do": "cache.get", "args": {"watch": "all", "namespace": "${key.namespace}", "name": "other"}},
            metric("reads", "counter"),
            metric("depth", "gauge"),
            metric("wait_seconds", "histogram"),
            {"do": "fail", "if": "${object.data.fail}", "args": UNRULY},
        ],
    }})
}

/// Settings for a plugin that only watches `crd`.
fn watcher(crd: &Crd) -> Value {
    let watch = json!({"name": "things", "apiVersion": crd.api_version(), "kind": crd.kind, "resource": crd.plural});
    let controller = json!({"name": "main", "primary": "things"});
    let descriptor = json!({"watches": [watch], "controllers": [controller]});
    json!({"module": "scripted.wasm", "config": {"descriptor": descriptor, "steps": []}})
}

fn source(name: &str, data: Value) -> Value {
    let mut source = config_map(name, data);
    source["metadata"]["labels"] = json!({"role": "source"});
    source
}

/// A host whose plugin `scripted` is a [`reader`].
fn reading_host(cluster: &Cluster) -> HostBuilder {
    cluster.host().confined("scripted", reader())
}

/// A host where `scripted` fails for the key `bad`, and `late` waits for the CRD.
async fn troubled_host(cluster: &Cluster) -> (Host, Crd) {
    let crd = Crd::unique("Thing");
    cluster.apply(source("bad", json!({"fail": "yes"}))).await;
    let host = reading_host(cluster).settings("late", watcher(&crd)).start().await;
    host.wait_for_plugin("scripted", |plugin| plugin["failingKeys"] == 1).await;
    host.wait_for_readyz("failed: KindNotServed").await;
    (host, crd)
}

#[tokio::test]
async fn probes_answer_as_the_api_servers_own_do() {
    let cluster = Cluster::shared().await;
    let host = reading_host(&cluster).start_ready().await;

    // The checks that only one side has are left out, provided that they pass.
    let shared = |reply: Reply| {
        let own = |line: &str| {
            let name = line.strip_prefix("[+]").and_then(|rest| rest.strip_suffix(" ok\n"));
            name.is_some_and(|name| !name.contains(' ') && !["ping", "shutdown"].contains(&name))
        };
        let body: String = reply.body.split_inclusive('\n').filter(|line| !own(line)).collect();
        let headers = ["content-type", "cache-control"].map(|name| reply.headers[name].clone());
        (reply.status, headers, body)
    };
    for path in [
        "/readyz",
        "/readyz?verbose",
        "/readyz?verbose=false",
        "/readyz?exclude=none",
        "/readyz?verbose&exclude=ping&exclude=shutdown",
        "/readyz?verbose&exclude=z&exclude=a%22b%0A&exclude=&exclude=z&exclude=ping,shutdown",
        "/readyz/ping",
        "/readyz/shutdown?verbose",
        "/readyz/none",
        "/readyz/",
        "/livez?verbose",
        "/livez/ping",
        "/healthz?verbose",
    ] {
        let theirs = cluster.request(Method::GET, path, None).await;
        assert_eq!(shared(host.get(path).await), shared(theirs), "{path}");
    }
}

#[tokio::test]
async fn metrics_pass_promtool_and_end_with_their_plugin() {
    let cluster = Cluster::shared().await;
    let (host, crd) = troubled_host(&cluster).await;

    let metrics = host.metrics().await;
    let promtool = Command::new("promtool").args(["check", "metrics"]);
    promtool.stdin(metrics.text.clone()).run().await.success();
    let errors = [("controller", "scripted/main"), ("result", "error")];
    assert!(metrics.sum("controller_runtime_reconcile_total", &errors) >= Some(1.0));
    assert!(metrics.sum("rest_client_requests_total", &[("code", "200")]) >= Some(1.0));
    assert!(metrics.sum("process_resident_memory_bytes", &[]) > Some(1e6));
    for own in ["berth_custom_reads_total", "berth_custom_depth", "berth_observed_wait_seconds_sum"]
    {
        assert!(metrics.sum(own, &[("plugin", "scripted")]) >= Some(1.0), "{own}");
    }
    assert!(metrics.sum("up", &[]).is_none() && !metrics.text.contains('\u{1b}'));

    let traces = |text: &str| [r#"plugin="late""#, &crd.resource()].map(|it| text.contains(it));
    assert_eq!(traces(&metrics.text), [true, true]);
    host.remove_file("late.yaml");
    let scrape = async || traces(&host.metrics().await.text);
    eventually_eq("the series are gone", [false, false], scrape).await;
}

#[tokio::test]
async fn status_names_each_fault_with_its_remedy_and_follows_the_recovery() {
    let cluster = Cluster::shared().await;
    let (host, crd) = troubled_host(&cluster).await;
    let status = || berth(["status", "--url", &host.url("")]);

    let text = status().run().await.success();
    let why = format!("`berth why scripted {}/bad --url {}`", cluster.namespace(), host.url(""));
    for part in
        ["is not ready", "KindNotServed", "remedy: Install the CRD", "\\u{1b}[2J up 0", &why]
    {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
    let json = status().args(["-o", "json"]).run().await.success();
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["plugins"][0]["state"], "waiting");

    let watch = status().arg("--watch").spawn();
    eventually("the first table", async || watch.stdout().contains("is not ready")).await;
    cluster.install_crds(crd.definition()).await;
    eventually("the recovery", async || watch.stdout().contains("is ready")).await;
    host.terminate().await;
    eventually("the loss", async || watch.stderr().contains("no host answers")).await;
    assert!(watch.exit_status().is_none() && !watch.stdout().contains('\u{1b}'));
}

#[tokio::test]
async fn status_says_what_to_try_when_nothing_answers() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let status = berth(["status", "--url", &address]).spawn();
    drop(listener.accept().await.unwrap());

    let Output { code, stdout, stderr } = status.wait().await;
    assert_eq!((code, stdout.as_str(), stderr.lines().count()), (Some(1), "", 1));
    assert!(stderr.contains(&address) && stderr.contains("port-forward"), "{stderr}");
}

#[tokio::test]
async fn why_tells_which_object_woke_a_key_and_what_it_read() {
    let cluster = Cluster::shared().await;
    cluster.apply(source("good", json!({}))).await;
    let host = reading_host(&cluster).start_ready().await;
    eventually_eq("the first call", 1, async || host.reconciles("scripted").await).await;
    cluster.apply(config_map("other", json!({}))).await;
    eventually_eq("the second call", 2, async || host.reconciles("scripted").await).await;

    let namespace = cluster.namespace();
    let why = |plugin, key: &str| berth(["why", plugin, key]).env("BERTH_URL", host.url(""));
    let text = why("scripted", &format!("{namespace}/good")).run().await.success();
    let woken = format!("woken by: dependency (ConfigMap {namespace}/other)");
    for part in ["on a change", &woken, "woken by: initial", "cache.get", "absent", "done after"] {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
    for (plugin, hint) in [("scripted", "NAMESPACE/NAME"), ("scirpted", "did you mean")] {
        let refused = why(plugin, "good").run().await;
        assert!(refused.code == Some(1) && refused.stderr.contains(hint), "{}", refused.stderr);
    }
}

#[tokio::test]
async fn the_page_draws_the_wait_keeps_errors_as_text_and_stays_live() {
    let cluster = Cluster::shared().await;
    let (host, crd) = troubled_host(&cluster).await;
    let browser = Browser::open(&host.url("/")).await;
    let count = async |selector: &str| {
        browser.run(&format!("document.querySelectorAll('{selector}').length")).await
    };

    browser.wait_for_text("#failing", "<img src=x onerror=alert(1)>\\u{1b}[2J").await;
    browser.wait_for_text("#findings", "Install the CRD").await;
    assert_eq!(count("main img").await, 0);
    assert_eq!((count(".edges .bad").await, count(".edges .good").await), (json!(1), json!(1)));
    let picture = repository().join("target/status-page.png");
    std::fs::create_dir_all(repository().join("target")).unwrap();
    write_atomically(&picture, browser.screenshot().await);

    browser.type_into("#filter", "scrip").await;
    assert_eq!(count(".edges .bad").await, 0);
    browser.click(r#".node[data-id="plugin/scripted"]"#).await;
    browser.wait_for_text("#detail", "role=source").await;

    cluster.install_crds(crd.definition()).await;
    browser.wait_for_text("#host", "Ready").await;
    host.terminate().await;
    browser.wait_for_text("dialog", "does not answer").await;
    browser.wait_for_text("#offline", "does not answer").await;
    assert_eq!(browser.run("document.title").await, "No answer · Berth");
}

#[tokio::test]
async fn a_reconcile_and_its_host_calls_reach_the_collector_by_shutdown() {
    let received = Arc::new(Mutex::new(String::new()));
    let record = received.clone();
    let collect = axum::routing::post(async move |headers: http::HeaderMap, body: bytes::Bytes| {
        *record.lock() += &format!("{headers:?} {}", String::from_utf8_lossy(&body));
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let routes = axum::Router::new().route("/v1/traces", collect);
    tokio::spawn(axum::serve(listener, routes).into_future());

    let cluster = Cluster::shared().await;
    cluster.apply(source("good", json!({}))).await;
    let host = reading_host(&cluster)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=blue")
        .env("OTEL_SERVICE_NAME", "berth-under-test")
        .env("OTEL_BSP_SCHEDULE_DELAY", "3600000")
        .start_ready()
        .await;
    eventually_eq("a call", 1, async || host.reconciles("scripted").await).await;
    host.terminate().await.success();

    let received = received.lock();
    for part in ["blue", "berth-under-test", "reconcile scripted/main", "/good", "cache.get"] {
        assert!(received.contains(part), "no {part:?} in {received:?}");
    }
}

#[tokio::test]
async fn a_broken_collector_is_logged_and_stops_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let cluster = Cluster::shared().await;
    cluster.apply(source("first", json!({}))).await;
    let host = reading_host(&cluster)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_BSP_SCHEDULE_DELAY", "50")
        .start_ready()
        .await;

    host.wait_for_log("traces are being lost").await;
    cluster.apply(source("second", json!({}))).await;
    eventually_eq("both calls", 2, async || host.reconciles("scripted").await).await;
    host.terminate().await.success();
    assert_eq!(host.logs_saying("traces are being lost").len(), 1);
}

#[tokio::test]
async fn idle_slow_and_greedy_clients_leave_room_for_probes() {
    let cluster = Cluster::shared().await;
    let host = reading_host(&cluster).start_ready().await;
    let address = host.url("").replace("http://", "");
    let before = host.usage().files;

    let unread = "GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n".repeat(3);
    let upload = "POST /readyz HTTP/1.1\r\nHost: a\r\nContent-Length: 9999999999\r\n\r\n";
    let mut clients = Vec::new();
    for text in ["", "GET /readyz HT", &unread, upload].repeat(125) {
        let mut client = TcpStream::connect(&address).await.unwrap();
        client.write_all(text.as_bytes()).await.unwrap();
        clients.push(client);
        if clients.len() % 50 == 0 {
            for probe in ["/livez", "/readyz", "/readyz/started"] {
                assert_eq!(host.get(probe).await.body, "ok", "{probe}");
            }
        }
    }
    assert!(host.usage().files < before + 300, "connections are not bounded");
    assert_eq!(clients[0].read(&mut [0]).await.unwrap(), 0, "the idlest one is closed");
    assert_eq!(host.get(&format!("/readyz?{}", "a".repeat(33_000))).await.status, 431);
}
