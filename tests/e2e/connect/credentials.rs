//! Credentials over a host's life: helpers that are slow, fail or rotate, and refreshed tokens.

use std::fs;
use std::path::{Path, PathBuf};

use berth_kube::cluster::Source;
use berth_tests::*;

use super::issuer::{EXPIRED, Issuer};
use super::world::make_pki;
use crate::observer::*;

/// A kubeconfig whose helper notes each run, takes `pause` seconds, and prints the file `answer`.
struct Helper {
    directory: PathBuf,
}

impl Helper {
    fn new(cluster: &Cluster, access: &Access, pause: u32) -> Self {
        let directory = cluster.temp_dir();
        let script = format!("echo run >>\"$0/runs\"; sleep {pause}; cat \"$0/answer\"");
        let mut kubeconfig = access.kubeconfig();
        kubeconfig["users"][0]["user"] = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
            "command": "sh", "args": ["-c", script, directory],
        }});
        fs::write(directory.join("config"), kubeconfig.to_string()).unwrap();
        let helper = Self { directory };
        helper.answer(json!({"token": access.token}));
        helper
    }

    fn answer(&self, status: Value) {
        let version = "client.authentication.k8s.io/v1";
        let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
        write_atomically(&self.directory.join("answer"), answer.to_string());
    }

    fn kubeconfig(&self) -> PathBuf {
        self.directory.join("config")
    }

    fn runs(&self) -> usize {
        fs::read_to_string(self.directory.join("runs")).unwrap_or_default().lines().count()
    }
}

/// A host that leads, and so keeps sending requests, and watches ConfigMaps.
fn host(cluster: &Cluster, kubeconfig: &Path) -> HostBuilder {
    let builder = cluster.host().flag("--kubeconfig", kubeconfig).arg("--leader-elect");
    builder.observing("watcher", observer(cluster, core("ConfigMap")))
}

#[tokio::test]
async fn a_slow_helper_is_run_once_for_a_host_or_a_member_whatever_its_connections_do() {
    let cluster = Cluster::shared().await;
    let (proxy, members) = (cluster.proxy(), cluster.temp_dir());
    let helpers = [(); 2].map(|()| Helper::new(&cluster, proxy.admin(), 3));
    fs::copy(helpers[1].kubeconfig(), members.join("east")).unwrap();
    let host = host(&cluster, &helpers[0].kubeconfig()).flag("--members-dir", &members);
    let host = host.start_ready().await;
    host.wait_for_log("member joined").await;

    let outage = proxy.refuse().await;
    let reason = async || host.get("/v1/members").await.body.contains("Unreachable");
    host.wait_for_log("cannot read or write the lease").await;
    eventually("the member to be missed", reason).await;
    outage.lift().await;
    eventually("the member to be back", async || !reason().await).await;
    cluster.create(config_map("a", json!({}))).await;
    host.wait_for_log("scripted call").await;
    assert_eq!(helpers.each_ref().map(Helper::runs), [1, 1]);
}

#[tokio::test]
async fn a_refused_token_is_replaced_and_a_failing_helper_is_named_until_it_is_mended() {
    let cluster = Cluster::shared().await;
    let helper = Helper::new(&cluster, cluster.admin(), 0);
    helper.answer(json!({"token": "hunter2"}));
    let host = host(&cluster, &helper.kubeconfig()).start().await;
    host.wait_for_readyz("[-]informer-configmaps failed: Unauthorized").await;

    helper.answer(json!({"token": ["hunter2"]}));
    host.wait_for_readyz("[-]informer-configmaps failed: InvalidKubeconfig").await;
    let informers = host.get("/v1/informers").await.body;
    assert_says(&informers.clone().into(), &["credential helper sh printed no ExecCredential"]);

    helper.answer(json!({"token": cluster.admin().token}));
    host.wait_ready().await;
    assert!(!(informers + &host.stderr()).contains("hunter2"));
}

#[tokio::test]
async fn a_helpers_next_certificate_is_shown_by_new_connections() {
    let files = Scratch::new("berth-test-").unwrap();
    make_pki(files.path()).await;
    let api_server_flags = vec![format!("--client-ca-file={}/root.crt", files.path().display())];
    let options = Options { audit: true, api_server_flags, ..Options::default() };
    let cluster = Cluster::own_with(options).await;
    let helper = Helper::new(&cluster, cluster.admin(), 0);
    let give = |name: &str| {
        let read =
            |suffix| fs::read_to_string(files.path().join(format!("clients/{name}.{suffix}")));
        helper.answer(json!({
            "clientCertificateData": read("crt").unwrap(), "clientKeyData": read("key").unwrap(),
            "expirationTimestamp": jiff::Timestamp::now() + seconds(3),
        }));
    };
    give("p-256");
    let _host = host(&cluster, &helper.kubeconfig()).start().await;
    for (now, next) in [("p-256", "p-384"), ("p-384", "p-256")] {
        let is_by = |event: &Value| event["user"]["username"] == now;
        eventually(now, async || cluster.audit_events().await.iter().any(is_by)).await;
        give(next);
    }
}

#[tokio::test]
async fn refreshed_oidc_tokens_are_saved_for_kubectl_with_the_rest_of_the_file_as_it_was() {
    let cluster = Cluster::shared().await;
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]}]);
    let access = cluster.user(rules).await.access().clone();
    let issuer = Issuer::start(access.token.clone()).await;
    let mut kubeconfig = access.kubeconfig();
    kubeconfig["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": issuer.url, "client-id": "cli", "client-secret": "s&cret",
        "id-token": EXPIRED, "refresh-token": "refresh-a",
    }}});
    let (file, text) = (cluster.temp_dir().join("config"), format!("# Mine\n{kubeconfig:#}\n"));
    fs::write(&file, &text).unwrap();
    let marker = cluster.create(config_map("marker", json!({}))).await;

    for _ in 0..2 {
        let wait = berth(["wait", "-f", "-", "--kubeconfig"]).arg(&file);
        wait.stdin(marker.to_string()).run().await.success();
    }
    let expected = text.replace(EXPIRED, &access.token).replace("refresh-a", "refresh-a-next");
    assert_eq!(fs::read_to_string(&file).unwrap(), expected);
    assert_eq!(issuer.spent.lock().len(), 1);
}

#[tokio::test]
async fn an_id_token_that_is_only_in_memory_outlasts_readings_of_the_file() {
    let cluster = Cluster::shared().await;
    let (issuer, proxy) = (
        Issuer::start(cluster.user(json!([])).await.access().token.clone()).await,
        cluster.proxy(),
    );
    let mut kubeconfig = proxy.admin().kubeconfig();
    kubeconfig["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": issuer.url, "client-id": "cli", "client-secret": "s&cret", "refresh-token": "refresh-a",
    }}});
    let file = cluster.temp_dir().join("config");
    fs::write(&file, kubeconfig.to_string()).unwrap();
    let _outage = proxy.refuse().await;
    let host = host(&cluster, &file).start().await;
    host.wait_for_log("cannot read or write the lease").await;
    consistently(seconds(3), "one refresh", async || issuer.spent.lock().len() == 1).await;
}

#[tokio::test]
async fn requests_that_are_refused_together_all_get_the_rotated_token() {
    let cluster = Cluster::shared().await;
    let directory = cluster.temp_dir();
    let (file, token) = (directory.join("config"), directory.join("token"));
    let mut kubeconfig = cluster.admin().kubeconfig();
    kubeconfig["users"][0]["user"] = json!({"tokenFile": token});
    fs::write(&file, kubeconfig.to_string()).unwrap();
    fs::write(&token, "expired").unwrap();
    let client = berth_kube::cluster::Cluster::connect(Source::file(file)).await.unwrap();
    fs::write(&token, &cluster.admin().token).unwrap();
    // Files that have just been read are not read again.
    tokio::time::sleep(seconds(1)).await;

    let request = berth_kube::cluster::Request::get("/api".into());
    let answers = futures_util::future::join_all((0..20).map(|_| client.send(&request))).await;
    assert_eq!(Vec::from_iter(answers.into_iter().filter_map(Result::err)), []);
}

#[tokio::test]
async fn a_token_file_that_has_gone_is_named_once() {
    let cluster = Cluster::shared().await;
    let token = cluster.temp_dir().join("lost-token");
    fs::write(&token, "expired").unwrap();
    let builder = cluster.host().token_file(&token);
    let host = builder.observing("watcher", observer(&cluster, core("ConfigMap"))).start().await;
    fs::remove_file(token).unwrap();
    let warning = "the old credentials are kept";
    assert_says(&host.wait_for_log(warning).await["error"], &["tokenFile", "lost-token"]);
    consistently(seconds(3), "one warning", async || host.logs_saying(warning).len() == 1).await;
}

#[tokio::test]
async fn a_wait_ends_at_its_timeout_while_a_helper_hangs() {
    let cluster = Cluster::shared().await;
    let helper = Helper::new(&cluster, cluster.admin(), 600);
    let wait =
        berth(["wait", "--timeout", "1s", "-f", "-", "--kubeconfig"]).arg(helper.kubeconfig());
    let output = wait.stdin(config_map("a", json!({})).to_string()).run().await;
    assert_eq!(output.code, Some(2));
    assert_says(&output.stderr.into(), &["credential helper", "--timeout"]);
}

#[tokio::test]
async fn dev_and_status_go_past_the_proxies_of_the_environment() {
    let (cluster, proxy) = (Cluster::shared().await, Origin::start().await);
    let plugins = cluster.temp_dir();
    write_atomically(&plugins.join("watcher.wasm"), module("scripted"));
    write_atomically(
        &plugins.join("watcher.yaml"),
        observer(&cluster, core("ConfigMap")).to_string(),
    );
    let behind = |command: Command| {
        let command = command.env("HTTPS_PROXY", proxy.address.to_string());
        command.env("HTTP_PROXY", proxy.url("")).env("NO_PROXY", "").env("no_proxy", "")
    };
    let dev = berth(["dev", "--log-format", "json", "--listen", "127.0.0.1:0", "--plugins"]);
    let dev = dev.arg(plugins).arg("--cache-dir").arg(repository().join("target/compile-cache"));
    let dev = behind(dev).spawn();
    dev.wait_for_log("plugin synced").await;
    let url =
        format!("http://{}", dev.wait_for_log("listening").await["address"].as_str().unwrap());
    assert!(behind(berth(["status", "--url", &url])).run().await.success().contains("watcher"));
    assert!(proxy.requests().is_empty());
}
