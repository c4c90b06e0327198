//! Plugins that serve HTTP.

use std::time::Duration;

use berth_tests::http::{Request, get, send, try_send};
use berth_tests::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const MAX_BODY: usize = 4 << 20;

/// The settings of a public handler that watches and may write ConfigMaps.
fn settings(cluster: &Cluster, steps: Value) -> Value {
    let kind =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["create", "patch", "delete"]});
    let watch = json!({"name": "maps", "apiVersion": "v1", "kind": "ConfigMap"});
    let descriptor = json!({"handler": true, "watches": [watch], "writes": [kind]});
    json!({
        "module": "scripted.wasm",
        "namespaces": [cluster.namespace()],
        "handler": {"public": true},
        "allow": {"http": ["127.0.0.1"]},
        "limits": {"timeout": "5m"},
        "config": {"descriptor": descriptor, "handler": steps, "quiet": true},
    })
}

/// A host with the handler `web`. The module's own name is taken by a plugin that serves nothing.
fn serving(cluster: &Cluster, settings: &Value) -> HostBuilder {
    let idle = json!({"config": {"descriptor": {"controllers": [{"name": "main"}]}}});
    cluster.host().serve().confined("scripted", idle).settings("web", settings)
}

fn answer(body: &str) -> Value {
    json!({"do": "answer", "args": {"status": 200, "body": body}})
}

fn private(mut settings: Value) -> Value {
    settings["handler"]["public"] = false.into();
    settings
}

/// Steps that stay in a call to `origin` if the path is `/hold`, and then answer `text`.
fn holding(origin: &Origin, text: &str) -> Value {
    let hold = json!({"url": origin.url("/hold"), "timeoutMs": 300_000});
    json!([{"do": "http.send", "if": {"value": "${path}", "equals": "/hold"}, "args": hold}, answer(text)])
}

async fn call(method: &str, url: &str, token: &str) -> Reply {
    let request = Request::builder().method(method).uri(url);
    send(request.header("authorization", format!("Bearer {token}")).body("").unwrap()).await
}

/// Writes `text` to a new connection.
async fn open(host: &Host, text: &str) -> TcpStream {
    let url = host.handler_url("").await;
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

async fn status_of(stream: &mut TcpStream) -> String {
    let mut line = [0; 12];
    tokio::time::timeout(seconds(90), stream.read_exact(&mut line)).await.unwrap().unwrap();
    String::from_utf8_lossy(&line[9..]).into()
}

#[track_caller]
fn assert_unready(reply: &Reply) {
    assert_eq!((reply.status, reply.header("retry-after")), (503, Some("1")), "{reply:?}");
}

#[tokio::test]
async fn a_caller_needs_a_token_that_may_use_the_path_and_verb() {
    let cluster = Cluster::shared().await;
    let user = cluster.user(json!([{"nonResourceURLs": ["/web/open/*"], "verbs": ["get"]}])).await;
    let token = &user.access().token;
    let settings = private(settings(&cluster, json!([answer("${request}")])));
    let host = serving(&cluster, &settings).start_ready().await;
    let url = host.handler_url("/web").await;

    let anonymous = get(&format!("{url}/open/a")).await;
    assert_eq!((anonymous.status, anonymous.header("www-authenticate")), (401, Some("Bearer")));
    assert_eq!(call("GET", &format!("{url}/open/a"), "made-up").await.status, 401);

    let reply = call("GET", &format!("{url}/open/a%20b?c=d"), token).await;
    let seen = reply.json();
    assert_eq!((&seen["path"], &seen["query"]), (&json!("/open/a%20b"), &json!("c=d")));
    assert_eq!(seen["user"]["name"], user.username());
    assert!(seen["user"]["groups"].as_array().unwrap().contains(&json!("system:serviceaccounts")));
    assert!(!reply.body.contains(token) && !reply.body.contains("authorization"));

    for (method, path, status) in [
        ("POST", "/open/a%20b", 403),
        ("GET", "/shut", 403),
        ("GET", "/open/../shut", 400),
        ("GET", "/open/%2e%2e/shut", 400),
    ] {
        assert_eq!(call(method, &format!("{url}{path}"), token).await.status, status, "{path}");
    }
    for unserved in ["/", "/nobody/", "/scripted/", "/webs/open/a"] {
        assert_eq!(call("GET", &host.handler_url(unserved).await, token).await.status, 404);
    }
    let labels = [("plugin", "web"), ("code", "403")];
    assert_eq!(host.metrics().await.sum("berth_plugin_responses_total", &labels), Some(2.0));
    assert!(!host.stderr().contains(token));
}

#[tokio::test]
async fn reviews_are_remembered_briefly_and_a_failed_one_lets_nobody_in() {
    let cluster = Cluster::shared().await;
    let user = cluster.user(json!([{"nonResourceURLs": ["/web/*"], "verbs": ["get"]}])).await;
    let (proxy, token) = (cluster.proxy(), &user.access().token);
    let settings = private(settings(&cluster, json!([answer("in")])));
    let host = serving(&cluster, &settings).through(&proxy).start_ready().await;
    let url = host.handler_url("/web/a").await;
    let reviews = |resource| Match::any().resource(resource);

    let denied = proxy.fail(reviews("tokenreviews"), 403);
    assert_unready(&call("GET", &url, token).await);
    let error = host.plugin("web").await["lastError"].to_string();
    assert!(error.contains("cannot check a caller's token"), "{error}");
    denied.lift().await;

    let began = std::time::Instant::now();
    let replies = futures_util::future::join_all((0..30).map(|_| call("GET", &url, token))).await;
    assert!(replies.iter().all(|reply| reply.body == "in"));
    let most = 1 + began.elapsed().as_secs() as usize / 10;
    assert!(proxy.count(reviews("tokenreviews")) <= most + 1);
    assert!(proxy.count(reviews("subjectaccessreviews")) <= most);

    user.set_rules(json!([])).await;
    eventually_eq("the status", 403, async || call("GET", &url, token).await.status).await;
}

#[tokio::test]
async fn a_stale_plugin_answers_503_unless_it_may_serve_stale() {
    let cluster = Cluster::shared().await;
    cluster.apply(config_map("a", json!({"k": "v"}))).await;
    let read = json!({"do": "cache.get", "args": {"watch": "maps", "namespace": cluster.namespace(), "name": "a"}});
    let strict = settings(&cluster, json!([read, answer("${last.value.data.k} ${stale}")]));
    let mut lenient = strict.clone();
    lenient["handler"]["serveStale"] = true.into();
    let proxy = cluster.proxy();
    let hold = proxy.hold(Match::list("configmaps"));
    let host = serving(&cluster, &strict).settings("lenient", lenient).through(&proxy);
    let host = host.flag("--stale-after", "5s").start().await;
    let urls = (host.handler_url("/web/").await, host.handler_url("/lenient/").await);

    host.wait_for_state("lenient", "waiting").await;
    assert_unready(&get(&urls.1).await);
    hold.lift().await;
    for url in [&urls.0, &urls.1] {
        eventually_eq("the answer", "v false", async || get(url).await.body).await;
    }

    let outage = proxy.refuse().await;
    host.wait_for_state("web", "waiting").await;
    assert_unready(&get(&urls.0).await);
    assert_eq!(get(&urls.1).await.body, "v true");
    outage.lift().await;
    eventually_eq("the answer", "v false", async || get(&urls.0).await.body).await;
}

#[tokio::test]
async fn a_standby_serves() {
    let cluster = Cluster::shared().await;
    let host = serving(&cluster, &settings(&cluster, json!([answer("here")])));
    let host = host.arg("--leader-elect").flag("--lease", format!("{}/berth", cluster.namespace()));
    let leader = host.start().await;
    leader.wait_for_state("web", "active").await;
    let standby = host.start().await;
    standby.wait_for_state("web", "standby").await;
    assert_eq!(get(&standby.handler_url("/web/").await).await.body, "here");
}

#[tokio::test]
async fn requests_survive_reloads() {
    let (cluster, origin) = (Cluster::shared().await, Origin::start().await);
    let host = serving(&cluster, &settings(&cluster, holding(&origin, "v0"))).start_ready().await;
    let (url, slow) = (host.handler_url("/web/").await, host.handler_url("/web/hold").await);
    let held = tokio::spawn(async move { get(&slow).await });
    origin.wait_for_requests(1).await;

    let reload = async |version: &str| {
        host.put_settings("web", settings(&cluster, holding(&origin, version)));
        eventually_eq("the version", version, async || {
            let replies = futures_util::future::join_all((0..8).map(|_| get(&url))).await;
            assert!(replies.iter().all(|reply| reply.status == 200), "{replies:?}");
            replies[0].body.clone()
        })
        .await;
    };
    reload("v1").await;
    assert!(!held.is_finished());
    origin.release();
    assert_eq!(held.await.unwrap().body, "v0");
    reload("v2").await;

    host.remove_file("web.yaml");
    eventually_eq("the status", 404, async || get(&url).await.status).await;
}

#[tokio::test]
async fn requests_in_flight_survive_a_drain_and_new_ones_get_503() {
    let (cluster, origin) = (Cluster::shared().await, Origin::start().await);
    let host = serving(&cluster, &settings(&cluster, holding(&origin, "done")));
    let host = host.flag("--shutdown-timeout", "5m").start_ready().await;
    let (url, slow) = (host.handler_url("/web/").await, host.handler_url("/web/hold").await);
    let held = tokio::spawn(async move { get(&slow).await });
    origin.wait_for_requests(1).await;
    let head =
        "POST /web/ HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 1\r\n\r\n";
    let mut uploading = open(&host, head).await;
    assert_eq!(status_of(&mut uploading).await, "100");
    let _idle = open(&host, "").await;

    host.signal(Signal::TERM);
    eventually_eq("a new request's status", 503, async || get(&url).await.status).await;
    assert_unready(&get(&host.handler_url("/unknown/").await).await);
    origin.release();
    assert_eq!(held.await.unwrap().body, "done");
    uploading.write_all(b"x").await.unwrap();
    let mut rest = String::new();
    uploading.read_to_string(&mut rest).await.unwrap();
    assert!(rest.contains("200 OK") && rest.ends_with("done"), "{rest}");
    assert_eq!(host.wait().await.code, Some(0));
    assert!(try_send(Request::get(&url).body("").unwrap()).await.is_err());
}

#[tokio::test]
async fn a_request_sees_the_writes_of_the_one_before_even_when_the_watch_is_late() {
    let cluster = Cluster::shared().await;
    let (namespace, when) =
        (cluster.namespace(), |method| json!({"value": "${method}", "equals": method}));
    let target =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": "a"});
    let steps = json!([
        {"do": "api.apply", "if": when("PUT"), "args": target, "body": config_map("a", json!({"k": "${query}"}))},
        {"do": "api.delete", "if": when("DELETE"), "args": target},
        {"do": "cache.get", "args": {"watch": "maps", "namespace": namespace, "name": "a"}},
        answer("k=${last.value.data.k}"),
    ]);
    let proxy = cluster.proxy();
    let host = serving(&cluster, &settings(&cluster, steps)).through(&proxy).start_ready().await;
    let _late = proxy.delay_events(Match::watch("configmaps"), Duration::from_millis(500));
    let url = host.handler_url("/web/").await;
    for (method, query, after) in
        [("PUT", "x", "k=x"), ("PUT", "y", "k=y"), ("DELETE", "", "k=null")]
    {
        assert_eq!(call(method, &format!("{url}?{query}"), "").await.status, 200);
        assert_eq!(get(&url).await.body, after);
    }
}

#[tokio::test]
async fn an_oversized_body_gets_413_and_overload_429_for_that_plugin_alone() {
    let cluster = Cluster::shared().await;
    let settings = settings(&cluster, json!([answer("taken")]));
    let host = serving(&cluster, &settings).settings("other", &settings).start_ready().await;
    let url = host.handler_url("/web/").await;
    let post = async |size| send(Request::post(&url).body(vec![b'x'; size]).unwrap()).await.status;
    assert_eq!((post(MAX_BODY).await, post(MAX_BODY + 1).await), (200, 413));
    let head = "POST /web/ HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n";
    let chunked = format!("{head}{:x}\r\n{}\r\n0\r\n\r\n", MAX_BODY + 1, "x".repeat(MAX_BODY + 1));
    assert_eq!(status_of(&mut open(&host, &chunked).await).await, "413");

    let mut uploads = Vec::new();
    for _ in 0..16 {
        let head = "POST /web/ HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length";
        let mut upload = open(&host, &format!("{head}: {MAX_BODY}\r\n\r\n")).await;
        assert_eq!(status_of(&mut upload).await, "100");
        uploads.push(upload);
    }
    let refused = get(&url).await;
    assert_eq!((refused.status, refused.header("retry-after")), (429, Some("1")));
    assert_eq!(get(&host.handler_url("/other/").await).await.status, 200);
    drop(uploads);
    eventually_eq("the status", 200, async || get(&url).await.status).await;
}

#[tokio::test]
async fn a_trap_or_a_malformed_response_gets_500_and_only_the_operator_learns_why() {
    let cluster = Cluster::shared().await;
    let at = |path| json!({"value": "${path}", "equals": path});
    let respond = |path, head: Value| json!({"do": "answer", "if": at(path), "args": head});
    let framed = json!([["content-length", "1"], ["transfer-encoding", "gzip"], ["x-own", "1"]]);
    let mut settings = settings(
        &cluster,
        json!([
            {"do": "fail", "if": at("/trap"), "args": "an inner detail"},
            {"do": "spin", "if": at("/spin"), "args": 600_000},
            respond("/value", json!({"status": 200, "headers": [["x-a", "1\r\nx-split: 1"]]})),
            respond("/name", json!({"status": 200, "headers": [["x-a: 1\r\nx-split", "1"]]})),
            respond("/status", json!({"status": 101})),
            respond("/framed", json!({"status": 201, "headers": framed, "body": "whole"})),
        ]),
    );
    settings["limits"]["cpu"] = "300ms".into();
    let host = serving(&cluster, &settings).start_ready().await;
    let url = host.handler_url("/web").await;
    for (path, cause) in [
        ("/trap", "an inner detail"),
        ("/spin", "limits.cpu"),
        ("/value", "x-a has a line break"),
        ("/name", "invalid name"),
        ("/status", "200 to 599"),
    ] {
        let reply = get(&format!("{url}{path}")).await;
        assert_eq!((reply.status, reply.body.as_str()), (500, "the plugin failed\n"), "{path}");
        assert_eq!(reply.header("x-split"), None);
        let error = host.plugin("web").await["lastError"].to_string();
        assert!(error.contains(cause), "{path}: {error}");
    }
    let reply = get(&format!("{url}/framed")).await;
    assert_eq!(
        (reply.status, reply.body.as_str(), reply.header("x-own")),
        (201, "whole", Some("1"))
    );
}

#[tokio::test]
async fn a_certificate_is_reloaded_once_its_key_matches() {
    let cluster = Cluster::shared().await;
    let (old, new, dir) = (Identity::generate(), Identity::generate(), cluster.temp_dir());
    let (chain, key) = (dir.join("tls.crt"), dir.join("tls.key"));
    write_atomically(&chain, format!("\u{feff}{}", old.certificate.replace('\n', "\r\n")));
    write_atomically(&key, &old.key);
    let host = serving(&cluster, &settings(&cluster, json!([answer("secure")])));
    let host =
        host.flag("--serve-tls-cert", &chain).flag("--serve-tls-key", &key).start_ready().await;
    let url = host.handler_url("/web/").await.replace("http:", "https:");
    let _silent = open(&host, "").await;
    assert_eq!(old.get(&url).await.unwrap().body, "secure");

    write_atomically(&chain, &new.certificate);
    host.wait_for_log("new certificate refused").await;
    assert_eq!(old.get(&url).await.unwrap().body, "secure");
    let start = berth(["run", "--listen", "127.0.0.1:0", "--serve", "127.0.0.1:0", "--plugins"]);
    let start = start.arg(&dir).arg("--kubeconfig").arg(cluster.kubeconfig());
    let refused =
        start.arg("--serve-tls-cert").arg(&chain).arg("--serve-tls-key").arg(&key).run().await;
    assert_eq!(refused.code, Some(2));
    assert!(refused.stderr.contains("tls.key is not a usable key"), "{}", refused.stderr);

    write_atomically(&key, &new.key);
    assert_eq!(
        eventually("the new certificate", async || new.get(&url).await).await.body,
        "secure"
    );
    assert!(old.get(&url).await.is_err());
}

#[tokio::test]
async fn a_plugin_that_failed_or_is_paused_answers_503() {
    let cluster = Cluster::shared().await;
    let mut paused = settings(&cluster, json!([]));
    paused["paused"] = true.into();
    let host = serving(&cluster, &paused).file("broken.wasm", "no module").start().await;
    for (name, state) in [("web", "paused"), ("broken", "failed")] {
        host.wait_for_state(name, state).await;
        assert_unready(&get(&host.handler_url(&format!("/{name}/")).await).await);
    }
}
