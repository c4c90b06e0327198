//! The example in Go, among the controllers of a real cluster.

use berth_tests::*;

const TENANTS: &str = "tenants.examples.berth.dev";

#[tokio::test]
async fn a_tenant_is_provisioned_registered_and_removed_with_only_the_printed_rights() {
    let cluster =
        Cluster::own_with(Options { controller_manager: true, ..Options::default() }).await;
    let (registry, plugins) = (Origin::start().await, cluster.temp_dir());
    let settings = repository_file("plugins/tenant/settings.yaml")
        .replace("config: {}", &format!("config: {{registry: \"{}\"}}", registry.url("/v1")))
        .replace("registry.example.com:443", &registry.address.to_string());
    write_atomically(&plugins.join("tenant.wasm"), module("tenant"));
    write_atomically(&plugins.join("tenant.yaml"), settings);
    let rbac = berth(["rbac", "--no-lease", "--service-account", "default/default"]).arg(&plugins);
    let rbac = rbac.env("BERTH_CACHE_DIR", repository().join("target/compile-cache")).spawn();
    eventually_within(seconds(600), "the module to compile", async || rbac.exit_status().is_some())
        .await;
    cluster.apply(rbac.wait().await.success()).await;
    let account = cluster.service_account_access("default", "default").await;
    let host = cluster.host().user(&account).flag("--plugins", &plugins).start_ready().await;

    cluster.apply(repository_file("plugins/tenant/sample.yaml")).await;
    let is_ready = |it: &Value| it["status"]["conditions"][1]["reason"] == "Provisioned";
    cluster.wait_for(TENANTS, "shop", is_ready).await;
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
