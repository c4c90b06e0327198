//! tests/operators/sites, an operator that is written for controller-runtime, as a plugin.

mod client;
mod moving;
mod webhooks;

use berth_tests::*;

const SITES: &str = "sites.web.example.com";

/// Its CRD has conversion, and its watches span the cluster, so each test has one of its own.
async fn cluster() -> Cluster {
    let cluster = Cluster::own().await;
    cluster.install_crds(file("config/crd/bases/web.example.com_sites.yaml")).await;
    cluster
}

fn file(path: &str) -> String {
    repository_file(format!("tests/operators/sites/{path}"))
}

fn rules() -> Vec<Value> {
    file("config/rbac/role.yaml").objects()[0]["rules"].as_array().unwrap().clone()
}

fn settings() -> Value {
    json!({"env": {"FOOTER": "ours"}, "allow": {"webhooks": true}})
}

fn host(cluster: &Cluster, settings: &Value) -> HostBuilder {
    cluster.host().webhooks().plugin("sites").settings("sites", settings)
}

/// Starts it as a process, with its role's rights.
async fn process(cluster: &Cluster) -> Process {
    let user = cluster.user(rules().into()).await;
    // The API server names a field manager after the program, which Kubebuilder calls so.
    let program = cluster.temp_dir().join("manager");
    std::os::unix::fs::symlink(repository().join("dist/operators/sites"), &program).unwrap();
    let kubeconfig = cluster.kubeconfig_for(user.access());
    Command::new(program).env("KUBECONFIG", kubeconfig).env("FOOTER", "ours").spawn()
}

fn site(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "web.example.com/v1", "kind": "Site", "metadata": {"name": name}, "spec": spec})
}

async fn wait_until_ready(api: &Api, name: &str) -> Value {
    let path = format!("/apis/web.example.com/v1/namespaces/{}/sites/{name}", api.namespace());
    eventually(&format!("{name} to be ready"), async || {
        let site = api.request(http::Method::GET, &path, None).await.json();
        let ready = json!({"phase": "Ready", "observedGeneration": site["metadata"]["generation"]});
        if site["status"] == ready { Ok(site) } else { Err(site.to_string()) }
    })
    .await
}

/// Has the operator run one of its checks.
async fn ask(api: &Api, check: &str, data: Value) -> Value {
    let mut subject = config_map(check, data);
    subject["metadata"]["labels"] = json!({"web.example.com/check": check});
    api.create(subject).await
}

async fn result(api: &Api, check: &str) -> String {
    let subject = api.wait_for("configmaps", check, |it| it["data"]["result"].is_string()).await;
    subject["data"]["result"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn it_reconciles_as_it_would_alone_and_is_reported_as_any_plugin() {
    let cluster = cluster().await;
    let mut settings = settings();
    settings["logLevel"] = "debug".into();
    settings["serviceAccount"] = cluster.user(rules().into()).await.service_account().into();
    // To convert a kind is to change its objects, whatever the ServiceAccount may do.
    let mut rules = rules();
    rules.push(
        json!({"apiGroups": ["web.example.com"], "resources": ["sites"], "verbs": ["patch"]}),
    );
    settings["allow"]["rules"] = rules.into();
    let host = host(&cluster, &settings).start_ready().await;

    // Each step is woken by the write of the one before.
    cluster
        .apply(site("home", json!({"pages": {"a": "1", "b": "2"}, "theme": "dark", "replicas": 2})))
        .await;
    let home = wait_until_ready(&cluster, "home").await;
    assert_eq!(home["metadata"]["finalizers"], json!(["web.example.com/pages"]));
    let page = cluster.get("configmaps", "home-a").await;
    assert_eq!(page["data"], json!({"page": "a", "text": "1", "colour": "", "footer": "ours"}));
    assert_eq!(page["metadata"]["managedFields"][0]["manager"], "manager");
    assert_eq!(page["metadata"]["annotations"], Value::Null);
    assert_eq!(cluster.wait_for_event(&home, "Published").await["message"], "2 pages");

    // Through a map function and its index; an owned object; and one watched as metadata.
    cluster.apply(config_map("dark", json!({"colour": "black"}))).await;
    cluster.wait_for("configmaps", "home-b", |it| it["data"]["colour"] == "black").await;
    cluster.delete("configmaps", "home-a").await;
    cluster.wait_exists("configmaps", "home-a").await;
    cluster.patch("deployments.apps", "home", json!({"spec": {"replicas": 7}})).await;
    cluster.wait_for("deployments.apps", "home", |it| it["spec"]["replicas"] == 2).await;
    let why = berth(["why", "sites", "default/home", "--url", &host.url("")]).run().await.success();
    assert!(why.contains("Deployment default/home"), "{why}");
    cluster.apply(site("home", json!({"pages": {"a": "1"}, "replicas": 2}))).await;
    cluster.wait_gone("configmaps", "home-b").await;
    wait_until_ready(&cluster, "home").await;

    let checked = ask(&cluster, "event", json!({})).await;
    cluster.wait_for_event(&checked, "Checked").await;
    let line = host.wait_for_log("checking").await;
    assert_eq!(line["level"], "DEBUG");
    assert!(line.to_string().contains("logged") && !host.stderr().contains("never in a log"));
    eventually_eq("its counter", Some(2.0), async || {
        host.metrics().await.sum("berth_custom_sites_published_total", &[("plugin", "sites")])
    })
    .await;
    let timed = "berth_observed_controller_runtime_reconcile_time_seconds_count";
    assert!(host.metrics().await.sum(timed, &[("controller", "site")]) > Some(4.0));

    cluster.delete(SITES, "home").await;
    cluster.wait_gone(SITES, "home").await;
    assert_eq!(cluster.find("configmaps", "home-a").await, None);
    assert!(!host.stderr().contains("cannot publish"), "{}", host.stderr());
}

#[tokio::test]
async fn what_cannot_work_is_named_and_a_lost_instance_is_like_a_restart() {
    let (cluster, origin) = (cluster().await, Origin::start().await);
    let host = host(&cluster, &settings()).start_ready().await;
    let url = origin.url("/");
    let data =
        json!({"url": url, "address": url.trim_start_matches("http://").trim_end_matches('/')});
    for (check, cause) in [
        ("unlisted", "403 Forbidden: its role lacks this right; add the rule"),
        ("file", "theme.css"),
        ("socket", "dial tcp"),
        ("http", "allow.http"),
    ] {
        ask(&cluster, check, data.clone()).await;
        let result = result(&cluster, check).await;
        assert!(result.contains(cause), "{check}: {result}");
    }
    assert!(origin.requests().is_empty());
    for (check, cause) in [
        ("late-watch", "a watch of Secret is added after Setup"),
        ("terminal", "it cannot be mended"),
        ("give-up", "the manager has stopped: told to give up"),
    ] {
        ask(&cluster, check, json!({})).await;
        eventually(cause, async || host.stderr().contains(cause)).await;
    }

    // The next instance has its indexes, and is called for what happened in between.
    cluster.apply(site("home", json!({"pages": {"a": "1"}, "theme": "dark"}))).await;
    wait_until_ready(&cluster, "home").await;
    cluster.apply(config_map("dark", json!({"colour": "black"}))).await;
    cluster.wait_for("configmaps", "home-a", |it| it["data"]["colour"] == "black").await;
    host.wait_for_log("its instance was lost, and starts anew").await;
}
