//! The example in Go, among the controllers of a real cluster.

use std::path::{Path, PathBuf};

use berth_tests::http::Method;
use berth_tests::*;

const TENANTS: &str = "tenants.examples.berth.dev";
const V2BETA1: &str = "/apis/examples.berth.dev/v2beta1/tenants";

/// The example's own settings, with this config.
fn settings(config: Value) -> String {
    repository_file("plugins/tenant/settings.yaml")
        .replace("config: {}", &format!("config: {config}"))
}

fn directory(cluster: &Cluster, settings: String) -> PathBuf {
    let plugins = cluster.temp_dir();
    write_atomically(&plugins.join("tenant.wasm"), module("tenant"));
    write_atomically(&plugins.join("tenant.yaml"), settings);
    plugins
}

async fn rbac(plugins: &Path) -> Output {
    let rbac = berth(["rbac", "--no-lease", "--service-account", "default/berth"]).arg(plugins);
    let rbac = rbac.env("BERTH_CACHE_DIR", repository().join("target/compile-cache")).spawn();
    eventually_within(seconds(600), "the module to compile", async || rbac.exit_status().is_some())
        .await;
    rbac.wait().await
}

/// A host with only the rights that `berth rbac` prints.
async fn host(cluster: &Cluster, plugins: &Path) -> HostBuilder {
    cluster.apply(rbac(plugins).await.success()).await;
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "berth"}});
    cluster.within("default").apply(account).await;
    let account = cluster.service_account_access("default", "berth").await;
    cluster.host().user(&account).flag("--plugins", plugins)
}

fn tenant(version: &str, name: &str, spec: Value) -> Value {
    let version = format!("examples.berth.dev/{version}");
    json!({"apiVersion": version, "kind": "Tenant", "metadata": {"name": name}, "spec": spec})
}

fn is_provisioned(tenant: &Value) -> bool {
    let conditions = tenant["status"]["conditions"].as_array();
    conditions.is_some_and(|all| all.iter().any(|it| it["reason"] == "Provisioned"))
}

#[tokio::test]
async fn a_tenant_is_provisioned_registered_and_removed_with_only_the_printed_rights() {
    let cluster =
        Cluster::own_with(Options { controller_manager: true, ..Options::default() }).await;
    let registry = Origin::start().await;
    let settings = settings(json!({"registry": registry.url("/v1")}))
        .replace("registry.example.com:443", &registry.address.to_string());
    let host = host(&cluster, &directory(&cluster, settings)).await.start_ready().await;

    cluster.apply(repository_file("plugins/tenant/sample.yaml")).await;
    cluster.wait_for(TENANTS, "shop", is_provisioned).await;
    let shop = cluster.within("shop");
    let password = shop.get("secrets", "password").await;
    let binding = shop.get("rolebindings.rbac.authorization.k8s.io", "admins").await;
    assert_eq!(binding["subjects"][0]["name"], "shop-admin");

    cluster.patch(TENANTS, "shop", json!({"spec": {"cpu": 8}})).await;
    shop.wait_for("resourcequotas", "tenant", |it| it["spec"]["hard"]["cpu"] == "8").await;
    registry.wait_for_requests(2).await;
    assert_eq!(shop.get("secrets", "password").await, password);
    let gauge =
        async || host.metrics().await.sum("berth_custom_tenant_cpu_cores", &[("tenant", "shop")]);
    eventually_eq("its gauge", Some(8.0), gauge).await;

    cluster.delete(TENANTS, "shop").await;
    cluster.wait_gone("namespaces", "shop").await;
    eventually_eq("its gauge to go", None, gauge).await;
    let last = registry.requests().pop().unwrap();
    assert_eq!((last.method().as_str(), last.uri().path()), ("DELETE", "/v1/tenants/shop"));
}

/// Waits until a dry run that gives a Tenant these cores is refused, with this in its one cause.
async fn wait_refused(cluster: &Cluster, name: &str, cpu: i64, words: &str) {
    let path = format!("/apis/examples.berth.dev/v1/tenants/{name}?dryRun=All");
    eventually(&format!("{name} to be refused {cpu} cores"), async || {
        let reply = match cluster.find(TENANTS, name).await {
            Some(mut found) => {
                found["spec"]["cpu"] = cpu.into();
                cluster.request(Method::PUT, &path, Some(&found)).await
            }
            None => {
                let new = tenant("v1", name, json!({"cpu": cpu}));
                cluster
                    .request(Method::POST, &path.replace(&format!("/{name}"), ""), Some(&new))
                    .await
            }
        };
        let cause = &reply.json()["details"]["causes"][0];
        let message = cause["message"].as_str().unwrap_or_default();
        let is_refused = reply.status == 422 && cause["field"] == "spec.cpu";
        if is_refused && message.contains("budget") && message.contains(words) {
            Ok(())
        } else {
            Err(reply)
        }
    })
    .await;
}

#[tokio::test]
async fn the_budget_refuses_only_what_would_take_the_sum_over_it() {
    let cluster = Cluster::own().await;
    let plugins = directory(&cluster, settings(json!({"budget": 10})));
    let host = host(&cluster, &plugins).await.webhooks().start_ready().await;
    let cores = |cpu: i64| json!({"spec": {"cpu": cpu}});

    wait_refused(&cluster, "shop", 11, "10 of 10").await;
    cluster.create(tenant("v1", "shop", json!({"cpu": 6}))).await;
    wait_refused(&cluster, "blog", 5, "4 of 10").await;
    wait_refused(&cluster, "blog", i64::MAX, "4 of 10").await;
    cluster.create(tenant("v1", "blog", json!({"cpu": 3}))).await;
    wait_refused(&cluster, "shop", 8, "7 of 10").await;
    cluster.patch(TENANTS, "shop", cores(7)).await;

    let other = tenant("v2beta1", "wiki", json!({"quota": {"cpu": 5}}));
    eventually("the budget to hold in v2beta1", async || {
        let reply =
            cluster.request(Method::POST, &format!("{V2BETA1}?dryRun=All"), Some(&other)).await;
        if reply.status == 422 && reply.body.contains("budget") { Ok(()) } else { Err(reply) }
    })
    .await;

    write_atomically(&plugins.join("tenant.yaml"), settings(json!({"budget": 0})));
    wait_refused(&cluster, "wiki", 1, "0 of 0").await;
    cluster.patch(TENANTS, "shop", cores(5)).await;
    cluster
        .within("shop")
        .wait_for("resourcequotas", "tenant", |it| it["spec"]["hard"]["cpu"] == "5")
        .await;
    cluster.wait_for(TENANTS, "blog", is_provisioned).await;
    cluster.delete(TENANTS, "blog").await;
    cluster
        .wait_for("namespaces", "blog", |it| it["metadata"]["deletionTimestamp"].is_string())
        .await;

    drop(host);
    cluster.patch(TENANTS, "shop", cores(4)).await;
    let raised = cluster.try_apply(tenant("v1", "wiki", json!({"cpu": 1}))).await.unwrap_err();
    assert!(raised.body.contains("failed calling webhook"), "{raised:?}");
}

#[tokio::test]
async fn a_budget_that_is_not_a_whole_number_of_cores_is_refused() {
    let cluster = Cluster::shared().await;
    for budget in [json!(-1), json!(1.5), json!("ten")] {
        let output = rbac(&directory(&cluster, settings(json!({"budget": budget})))).await;
        let says_why = output.stderr.contains("budget must be a whole number of cores, 0 or more");
        assert!(output.code != Some(0) && says_why, "{output:?}");
    }
}

#[tokio::test]
async fn a_tenant_is_the_same_in_both_versions() {
    let cluster = Cluster::own().await;
    let plugins = directory(&cluster, settings(json!({})));
    let _host = host(&cluster, &plugins).await.webhooks().start_ready().await;
    let old_spec = json!({"cpu": 4, "admins": ["ada"]});
    let new_spec = json!({"quota": {"cpu": 4}, "administrators": ["ada"]});
    let marked = |mut tenant: Value| {
        tenant["metadata"]["labels"] = json!({"team": "a"});
        tenant["metadata"]["annotations"] = json!({"note": "b"});
        tenant
    };

    let blog = marked(tenant("v2beta1", "blog", new_spec.clone()));
    eventually("v2beta1 to be served", async || {
        cluster.request(Method::POST, V2BETA1, Some(&blog)).await.ok()
    })
    .await;
    cluster.create(marked(tenant("v1", "shop", old_spec.clone()))).await;
    for name in ["blog", "shop"] {
        let old = cluster.wait_for(TENANTS, name, is_provisioned).await;
        assert_eq!(old["apiVersion"], "examples.berth.dev/v1", "it is the preferred version");
        let path = format!("{V2BETA1}/{name}");
        let mut new = cluster.request(Method::GET, &path, None).await.json();
        assert_eq!((&old["spec"], &new["spec"]), (&old_spec, &new_spec));
        assert_eq!(new["status"], old["status"]);

        new["spec"] = json!({"quota": {"cpu": 0}});
        let written = cluster.request(Method::PUT, &path, Some(&new)).await;
        assert_eq!(written.status, 200, "{written:?}");
        let stored = cluster.get(TENANTS, name).await;
        assert_eq!(stored["spec"], json!({"cpu": 0}));
        for it in [old, new, written.json(), stored] {
            assert_eq!(it["metadata"]["labels"]["team"], "a");
            assert_eq!(it["metadata"]["annotations"]["note"], "b");
            assert!(is_provisioned(&it), "{it}");
        }
    }

    // Each of two managers applies a part, in a version of its own.
    cluster.apply_as("one", tenant("v1", "wiki", json!({"cpu": 2}))).await;
    cluster.apply_as("two", tenant("v2beta1", "wiki", json!({"administrators": ["bo"]}))).await;
    assert_eq!(cluster.get(TENANTS, "wiki").await["spec"], json!({"cpu": 2, "admins": ["bo"]}));
    let validators = "validatingwebhookconfigurations.admissionregistration.k8s.io";
    assert_eq!(cluster.list(validators).await, Vec::<Value>::new());
}

#[tokio::test]
async fn settings_that_grant_no_webhooks_still_work_with_v1_alone() {
    let cluster = Cluster::own().await;
    let settings = settings(json!({})).replace("  webhooks: true\n", "");
    let _host = host(&cluster, &directory(&cluster, settings)).await.start_ready().await;

    cluster.apply(repository_file("plugins/tenant/sample.yaml")).await;
    cluster.wait_for(TENANTS, "shop", is_provisioned).await;
    assert_eq!(cluster.request(Method::GET, V2BETA1, None).await.status, 404);
}
