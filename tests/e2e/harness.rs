//! The harness does to a real API server what the other tests rely on.

use std::path::Path;
use std::time::Instant;

use berth_tests::http::{Method, Request};
use berth_tests::*;
use http_body_util::BodyExt;
use kube::client::Body;

/// A response that is read a line at a time.
struct Lines {
    body: Body,
    unread: Vec<u8>,
}

impl Lines {
    async fn open(api: &Api, path: &str) -> Result<Self, kube::Error> {
        let response = api.kube().send(Request::get(path).body(Body::empty()).unwrap()).await?;
        Ok(Self { body: response.into_body(), unread: Vec::new() })
    }

    async fn watch(api: &Api) -> Self {
        let path = api.collection("configmaps").await + "?watch=true&resourceVersion=0";
        Self::open(api, &path).await.unwrap()
    }

    /// The next line, or `null` at a clean end.
    async fn next(&mut self) -> Result<Value, kube::Error> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                return Ok(serde_json::from_slice(&line).unwrap());
            }
            let frame = tokio::time::timeout(seconds(90), self.body.frame()).await.unwrap();
            let Some(frame) = frame else { return Ok(Value::Null) };
            self.unread.extend(frame?.into_data().unwrap());
        }
    }
}

async fn stalls(work: impl Future) -> bool {
    tokio::time::timeout(seconds(1) / 2, work).await.is_err()
}

async fn proxied() -> (Cluster, Proxy, Api) {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let api = Api::connect(proxy.admin()).await;
    (cluster, proxy, api)
}

fn revision(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_custom_kind_is_installed_written_and_given_another_scope() {
    let cluster = Cluster::shared().await;
    let crd = Crd::unique("Widget");
    let widgets = &crd.resource();
    cluster.install_crds(crd.definition()).await;
    cluster.create_all(["a", "b"].map(|name| crd.object(name, json!({"size": 1})))).await;
    cluster.patch(widgets, "a", json!({"metadata": {"labels": {"big": "yes"}}})).await;
    cluster.patch_status(widgets, "a", json!({"done": true})).await;
    assert_eq!(names(&cluster.list_by(widgets, "big in (yes)", "").await), ["a"]);
    assert_eq!(cluster.get(widgets, "a").await["status"]["done"], true);
    cluster.delete(widgets, "a").await;
    assert_eq!(cluster.find(widgets, "a").await, None);

    cluster.uninstall_crd(widgets).await;
    cluster.install_crds(crd.cluster_scoped().definition()).await;
    let widget = cluster.apply(crd.object("c", json!({}))).await;
    assert_eq!(widget["metadata"]["namespace"], Value::Null);
}

#[tokio::test]
async fn a_user_has_exactly_the_rules_last_given() {
    let cluster = Cluster::shared().await;
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]);
    let user = cluster.user(rules.clone()).await;
    let api = user.api().await;
    let path = api.collection("configmaps").await;
    assert_eq!(api.request(Method::GET, &path, None).await.status, 200);
    user.set_rules(json!([])).await;
    assert_eq!(api.request(Method::GET, &path, None).await.status, 403);
    user.set_rules_in(cluster.namespace(), rules).await;
    assert_eq!(api.request(Method::GET, &path, None).await.status, 200);
    assert_eq!(api.request(Method::GET, "/api/v1/configmaps", None).await.status, 403);
}

#[tokio::test]
async fn the_controller_manager_rolls_out_and_collects_garbage() {
    let cluster = Cluster::shared_with_controllers().await;
    let yaml = "
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec: {containers: [{name: web, image: web}]}";
    let deployment = cluster.apply(yaml).await;
    cluster.wait_for_event(&deployment, "ScalingReplicaSet").await;
    eventually_eq("the Pods", 1, async || cluster.list("pods").await.len()).await;
    cluster.delete("deployments.apps", "web").await;
    eventually_eq("the Pods", 0, async || cluster.list("pods").await.len()).await;
}

#[tokio::test]
async fn a_restore_takes_the_cluster_back_to_an_older_revision() {
    let options = Options { audit: true, ..Options::default() };
    let cluster = Cluster::own_with(options).await;
    let user = cluster.user(json!([])).await;
    let guest = user.api().await;
    assert_eq!(guest.try_apply(config_map("x", json!({}))).await.unwrap_err().status, 403);
    eventually("the guest in the audit log", async || {
        cluster
            .audit_events()
            .await
            .iter()
            .any(|event| event["user"]["username"] == user.username())
    })
    .await;

    cluster.apply(config_map("old", json!({}))).await;
    let snapshot = cluster.snapshot().await;
    cluster.create_all((0..200).map(|n| config_map(&format!("new-{n}"), json!({})))).await;
    let before = cluster.apply(config_map("last", json!({}))).await;

    cluster.stop_api_server().await;
    assert!(Lines::open(&cluster, "/version").await.is_err());
    cluster.restore(&snapshot).await;
    assert_eq!(names(&cluster.list("configmaps").await), ["old"]);
    assert!(revision(&cluster.apply(config_map("last", json!({}))).await) < revision(&before));
}

#[tokio::test]
async fn the_proxy_holds_and_answers_only_the_chosen_requests() {
    let (cluster, proxy, api) = proxied().await;
    cluster.create_all(["a", "b"].map(|name| config_map(name, json!({})))).await;
    let path = api.collection("configmaps").await;
    assert_eq!(proxy.count(Match::discovery()), 1);

    let hold = proxy.hold(Match::list("configmaps").later_pages());
    let first = api.request(Method::GET, &format!("{path}?limit=1"), None).await.json();
    let next = format!("{path}?continue={}", first["metadata"]["continue"].as_str().unwrap());
    let mut second = Box::pin(api.request(Method::GET, &next, None));
    assert!(stalls(&mut second).await);
    hold.wait_for_hits(1).await;
    hold.lift().await;
    assert_eq!(second.await.json()["items"][0]["metadata"]["name"], "b");

    proxy.throttle(Match::list("configmaps").times(1), 7);
    proxy.fail(Match::list("configmaps").times(2), 500);
    assert_eq!(api.request(Method::GET, &path, None).await.header("retry-after"), Some("7"));
    for status in [500, 500, 200] {
        assert_eq!(api.request(Method::GET, &path, None).await.status, status);
    }

    let hold = proxy.hold_reply(Match::writes());
    tokio::join!(api.apply(config_map("c", json!({"k": "v"}))), async {
        cluster.wait_exists("configmaps", "c").await;
        assert_eq!(proxy.requests(Match::writes())[0].status, None);
        hold.lift().await;
    });
    assert_eq!(proxy.requests(Match::writes().name("c"))[0].json()["data"]["k"], "v");
}

#[tokio::test]
async fn the_proxy_delays_fails_and_cuts_open_watches() {
    let (cluster, proxy, api) = proxied().await;
    let watches = || Match::watch("configmaps");
    let mut watch = Lines::watch(&api).await;
    assert_eq!(proxy.open_watches("configmaps"), 1);

    let late = proxy.delay_events(watches(), seconds(1));
    let start = Instant::now();
    cluster.apply(config_map("a", json!({}))).await;
    assert_eq!(watch.next().await.unwrap()["type"], "ADDED");
    assert!(start.elapsed() >= seconds(1));
    late.lift().await;

    proxy.inject_error(watches(), 410).await;
    assert_eq!(watch.next().await.unwrap()["object"]["code"], 410);
    assert_eq!(watch.next().await.unwrap(), Value::Null);

    let mut watch = Lines::watch(&api).await;
    assert_eq!(watch.next().await.unwrap()["type"], "ADDED");
    proxy.cut(watches()).await;
    assert!(watch.next().await.is_err());

    drop(Lines::watch(&api).await);
    proxy.wait_for_watches("configmaps", 0).await;
}

#[tokio::test]
async fn the_proxy_freezes_and_refuses_until_lifted() {
    let (cluster, proxy, api) = proxied().await;
    let mut watch = Lines::watch(&api).await;
    let frozen = proxy.freeze();
    cluster.apply(config_map("a", json!({}))).await;
    assert!(stalls(watch.next()).await);
    assert!(stalls(Lines::open(&api, "/version")).await);
    frozen.lift().await;
    assert_eq!(watch.next().await.unwrap()["type"], "ADDED");

    let frozen = proxy.freeze_body(Match::list("configmaps"), 10);
    let mut list = Lines::open(&api, &api.collection("configmaps").await).await.unwrap();
    eventually_eq("the bytes read", 10, async || {
        assert!(stalls(list.next()).await);
        list.unread.len()
    })
    .await;
    frozen.lift().await;
    assert_eq!(list.next().await.unwrap()["kind"], "ConfigMapList");

    let refused = proxy.refuse().await;
    assert!(watch.next().await.is_err());
    assert!(Lines::open(&api, "/version").await.is_err());
    refused.lift().await;
    let mut watch = Lines::watch(&api).await;
    assert_eq!(watch.next().await.unwrap()["type"], "ADDED");
    proxy.cut_connections();
    assert!(watch.next().await.is_err());
}

#[tokio::test]
async fn kubectl_works_through_the_proxy() {
    let (cluster, proxy, _) = proxied().await;
    let kubectl = Command::new("kubectl").env("KUBECONFIG", cluster.kubeconfig_for(proxy.admin()));
    let input = config_map("a", json!({})).to_string();
    kubectl.args(["create", "--validate=false", "-f", "-"]).stdin(input).run().await.success();
    assert_eq!(names(&cluster.list("configmaps").await), ["a"]);
    assert_eq!(proxy.count(Match::writes()), 1);
}

#[tokio::test]
async fn the_control_plane_streams_lists_and_client_go_needs_no_other() {
    let cluster = Cluster::shared().await;
    cluster.create_all(["a", "b"].map(|name| config_map(name, json!({"state": "new"})))).await;
    let query = "?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan\
                 &allowWatchBookmarks=true";
    let mut stream =
        Lines::open(&cluster, &(cluster.collection("configmaps").await + query)).await.unwrap();
    for _ in ["a", "b"] {
        let event = stream.next().await.unwrap();
        assert_eq!(event["type"], "ADDED", "{event}");
    }
    let end = stream.next().await.unwrap();
    assert_eq!(end["object"]["metadata"]["annotations"]["k8s.io/initial-events-end"], "true");

    // Its reflector falls back to a list if the stream fails.
    let proxy = cluster.proxy();
    let kubectl = Command::new("kubectl")
        .env("KUBECONFIG", cluster.kubeconfig_for(proxy.admin()))
        .env("KUBE_FEATURE_WatchListClient", "true");
    kubectl.args(["wait", "configmap/a", "--for=jsonpath={.data.state}=new"]).run().await.success();
    let streams =
        Match::watch("configmaps").filter(|it| it.query.contains_key("sendInitialEvents"));
    assert_eq!(proxy.count(streams), 1);
    assert_eq!(proxy.count(Match::list("configmaps")), 0);
}

#[test]
fn the_oldest_kubernetes_that_is_tested_is_the_one_that_the_chart_claims() {
    let chart = repository_file("deploy/chart/Chart.yaml").objects().remove(0);
    let claimed = chart["kubeVersion"].as_str().unwrap().trim_start_matches(">=");
    let (minor, _) = claimed.rsplit_once('.').unwrap();
    let pinned = repository_file("hack/oldest.txt");
    assert!(pinned.contains(&format!("\nkubernetes-server={minor}.")), "{claimed}: {pinned}");
}

#[tokio::test]
async fn a_process_is_measured_and_leaves_nothing_behind() {
    let script =
        r#"sleep 600 & echo "{\"message\": \"up\", \"home\": \"$HOME\", \"child\": $!}" >&2; wait"#;
    let process = Command::new("sh").args(["-c", script]).spawn();
    let line = process.wait_for_log("up").await;
    process.reset_peak_rss();
    let usage = process.usage();
    assert!(usage.pss > 0 && usage.files >= 3 && usage.mappings > 0, "{usage:?}");
    assert_eq!(process.kill().await.code, None);

    drop(process);
    assert!(!Path::new(line["home"].as_str().unwrap()).exists());
    eventually("the grandchild to die", async || {
        // A zombie has no command line.
        std::fs::read(format!("/proc/{}/cmdline", line["child"])).unwrap_or_default().is_empty()
    })
    .await;
}
