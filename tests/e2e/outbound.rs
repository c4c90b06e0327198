//! Plugins that call outside services. Every URL here leads to a server of the test's own.

use berth_tests::http::{Request, send};
use berth_tests::*;

/// A host whose plugin sends whatever request it is posted, and answers with the result.
fn relay(cluster: &Cluster, mut settings: Value) -> HostBuilder {
    settings["handler"] = json!({"public": true});
    settings["config"] = json!({"descriptor": {"handler": true}, "quiet": true, "handler": [
        {"do": "http.send", "args": "${body}", "body": "payload", "mayFail": true},
        {"do": "answer", "args": {"status": 200, "body": "${last}"}},
    ]});
    cluster.host().serve().confined("scripted", settings)
}

fn granting(grants: Value) -> Value {
    json!({"allow": {"http": grants}})
}

async fn relayed(host: &Host, head: Value) -> Value {
    let url = host.handler_url("/scripted/").await;
    send(Request::post(url).body(head.to_string()).unwrap()).await.json()
}

async fn fetched(host: &Host, url: String) -> Value {
    relayed(host, json!({"url": url, "timeoutMs": 25_000})).await
}

#[track_caller]
fn assert_refused(result: &Value, reason: &str, words: &str) {
    assert_eq!(result["error"]["reason"], reason, "{result}");
    assert!(result["error"]["message"].as_str().unwrap().contains(words), "{result}");
}

#[tokio::test]
async fn only_granted_hosts_are_reached_also_by_a_redirect_and_denials_are_counted() {
    let cluster = Cluster::shared().await;
    let (granted, other) = (Origin::start().await, Origin::start().await);
    let host = relay(&cluster, granting(json!([granted.address])));
    let host = ["HTTP_PROXY", "http_proxy", "ALL_PROXY"]
        .iter()
        .fold(host, |host, name| host.env(name, other.url("")));
    let host = host.start_ready().await;

    let headers = json!([["x-own", "1"], ["host", "elsewhere"], ["content-length", "1"]]);
    let head = json!({"method": "PUT", "url": granted.url("/a?b=c#d"), "headers": headers});
    let response = &relayed(&host, head).await["value"];
    assert_eq!((&response["status"], &response["body"]), (&json!(200), &json!("payload")));
    let seen = &granted.requests()[0];
    assert_eq!((seen.method().as_str(), seen.uri().to_string()), ("PUT", "/a?b=c".into()));
    assert_eq!(seen.headers()["host"], granted.address.to_string());
    assert_eq!(seen.headers()["x-own"], "1");

    let by_name = granted.url("/").replace("127.0.0.1", "localhost");
    for url in [other.url("/"), granted.url(&format!("/redirect/302?{}", other.url("/"))), by_name]
    {
        assert_refused(&fetched(&host, url).await, "NotGranted", "allow.http");
    }
    let split = json!({"url": granted.url("/"), "headers": [["x", "1\r\ny: 2"]]});
    assert_refused(&relayed(&host, split).await, "BadRequest", "line break");
    assert_eq!((granted.requests().len(), other.requests().len()), (2, 0));
    assert_eq!(host.plugin("scripted").await["usage"]["denials"], 3);
}

#[tokio::test]
async fn a_granted_name_reaches_loopback_only_with_a_grant_of_the_address() {
    let (cluster, origin) = (Cluster::shared().await, Origin::start().await);
    let url = origin.url("/").replace("127.0.0.1", "localhost");
    let host = relay(&cluster, granting(json!(["localhost"]))).start_ready().await;
    assert_refused(&fetched(&host, url.clone()).await, "NotGranted", "is local");
    assert!(origin.requests().is_empty());

    let host = relay(&cluster, granting(json!(["localhost", origin.address]))).start_ready().await;
    assert_eq!(fetched(&host, url).await["value"]["status"], 200);
}

#[tokio::test]
async fn credentials_follow_a_redirect_only_within_their_origin() {
    let cluster = Cluster::shared().await;
    let (first, second) = (Origin::start().await, Origin::start().await);
    let host =
        relay(&cluster, granting(json!([first.address, second.address]))).start_ready().await;
    let url = first.url(&format!("/redirect/307?/redirect/308?{}", second.url("/end")));
    let headers =
        json!([["authorization", "a"], ["cookie", "b"], ["x-api-key", "c"], ["accept", "d"]]);
    let result = relayed(&host, json!({"method": "POST", "url": url, "headers": headers})).await;
    assert_eq!(result["value"]["body"], "payload");
    let has = |request: &Request<_>| {
        ["authorization", "cookie", "x-api-key", "accept"]
            .map(|name| request.headers().contains_key(name))
    };
    assert_eq!(has(&first.requests()[1]), [true; 4]);
    assert_eq!(has(&second.requests()[0]), [false, false, false, true]);
    assert_refused(&fetched(&host, first.url("/loop")).await, "Unreachable", "over 10 redirects");
}

#[tokio::test]
async fn a_private_authority_is_trusted_for_its_own_grant_and_can_be_rotated() {
    let (cluster, identity) = (Cluster::shared().await, Identity::generate());
    let secure = async || Origin::start_at(([127, 0, 0, 1], 0).into(), Some(&identity)).await;
    let (trusted, untrusted, plain) = (secure().await, secure().await, Origin::start().await);
    let ca = cluster.temp_dir().join("ca.pem");
    write_atomically(&ca, &identity.certificate);
    let grants = json!([untrusted.address, plain.address, {"host": trusted.address, "ca": ca}]);
    let host = relay(&cluster, granting(grants)).start_ready().await;

    assert_eq!(fetched(&host, trusted.url("/")).await["value"]["status"], 200);
    assert_refused(&fetched(&host, untrusted.url("/")).await, "Unreachable", "TLS failed");
    let downgrade = trusted.url(&format!("/redirect/307?{}", plain.url("/")));
    assert_refused(&fetched(&host, downgrade).await, "NotGranted", "from https to http");
    assert!(untrusted.requests().is_empty() && plain.requests().is_empty());

    write_atomically(&ca, Identity::generate().certificate);
    assert_refused(&fetched(&host, trusted.url("/")).await, "Unreachable", "TLS failed");
}

#[tokio::test]
async fn a_late_or_oversized_response_is_an_error_that_the_plugin_can_handle() {
    let (cluster, origin) = (Cluster::shared().await, Origin::start().await);
    let host = relay(&cluster, granting(json!([origin.address]))).start_ready().await;
    let late = relayed(&host, json!({"url": origin.url("/hold"), "timeoutMs": 200})).await;
    assert_refused(&late, "Unreachable", "no answer within 200ms");
    let large = origin.url(&format!("/bytes/{}", (4 << 20) + 1));
    assert_refused(&fetched(&host, large).await, "TooLarge", "4 MiB");
    let whole = fetched(&host, origin.url("/bytes/300000")).await;
    assert_eq!(whole["value"]["body"].as_str().map(str::len), Some(300_000));
}

#[tokio::test]
async fn a_dry_run_sends_only_get_and_head() {
    let (cluster, origin) = (Cluster::shared().await, Origin::start().await);
    let settings = json!({"dryRun": true, "allow": {"http": [origin.address]}});
    let host = relay(&cluster, settings).start_ready().await;
    for (method, status) in [("GET", 200), ("HEAD", 200), ("POST", 204), ("delete", 204)] {
        let result = relayed(&host, json!({"method": method, "url": origin.url("/")})).await;
        assert_eq!(result["value"]["status"], status, "{method}: {result}");
    }
    let methods = Vec::from_iter(origin.requests().iter().map(|it| it.method().to_string()));
    assert_eq!(methods, ["GET", "HEAD"]);
    assert_eq!(host.logs_saying("HTTP request not sent").len(), 2);
}

#[tokio::test]
async fn logs_and_history_show_only_the_origin_of_a_url() {
    let cluster = Cluster::shared().await;
    let (origin, other) = (Origin::start().await, Origin::start().await);
    let path = "/hunter2?key=hunter2";
    let with_user = origin.url(path).replace("//", "//hunter2:hunter2@");
    let descriptor = json!({
        "watches": [{"name": "maps", "apiVersion": "v1", "kind": "ConfigMap"}],
        "controllers": [{"name": "main", "primary": "maps"}],
    });
    let mut settings = granting(json!([origin.address]));
    settings["logLevel"] = "trace".into();
    settings["config"] = json!({"descriptor": descriptor, "quiet": true, "steps": [
        {"do": "http.send", "args": {"url": origin.url(path)}},
        {"do": "http.send", "args": {"url": with_user}, "mayFail": true},
        {"do": "http.send", "args": {"url": origin.url(&format!("/redirect/302?{}", other.url(path)))}},
    ]});
    cluster.apply(config_map("a", json!({}))).await;
    let host =
        cluster.host().confined("scripted", settings).flag("--log-level", "trace").start().await;
    host.wait_for_plugin("scripted", |plugin| plugin["reconciles"]["error"].as_u64() > Some(0))
        .await;

    let key = format!("{}/a", cluster.namespace());
    let why = berth(["why", "--url", &host.url(""), "scripted", &key]).run().await.success();
    assert!(why.contains(&format!("GET {}: 200", origin.url(""))), "{why}");
    for shown in [why, host.plugin("scripted").await.to_string(), host.stderr()] {
        assert!(shown.contains(&other.url("")) && !shown.contains("hunter2"), "{shown}");
    }
}
