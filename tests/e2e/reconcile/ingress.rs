//! The ingress plugin, and what nginx makes of its output.

use berth_tests::*;

use super::script::MAPS;
use super::{example_host, example_settings, wait_for_result};

const NAME: &str = "ingress";

fn ingress(name: &str, host: &str, path: &str) -> Value {
    let backend = json!({"service": {"name": "shop", "port": {"number": 80}}});
    let paths = json!([{"path": path, "pathType": "ImplementationSpecific", "backend": backend}]);
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name},
        "spec": {"rules": [{"host": host, "http": {"paths": paths}}]},
    })
}

fn redirect(name: &str, host: &str, to: &str) -> Value {
    json!({
        "apiVersion": "examples.berth.dev/v1", "kind": "Redirect", "metadata": {"name": name},
        "spec": {"host": host, "to": to},
    })
}

fn endpoints(address: &str) -> Value {
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"name": "shop-1", "labels": {"kubernetes.io/service-name": "shop"}},
        "ports": [{"name": "http", "port": 8080}], "endpoints": [{"addresses": [address]}],
    })
}

/// Waits until the file has `part`, and has nginx check it.
async fn wait_for_file(cluster: &Cluster, part: &str) -> String {
    let has =
        |output: &Value| output["data"]["nginx.conf"].as_str().is_some_and(|t| t.contains(part));
    let output = cluster.wait_for(MAPS, "nginx-conf", has).await;
    let text = output["data"]["nginx.conf"].as_str().unwrap();
    // nginx makes its temporary files even for a check.
    let dir = cluster.temp_dir();
    let file = dir.join("nginx.conf");
    write_atomically(&file, text.replace("/tmp/", &format!("{}/", dir.display())));
    Command::new("nginx").args(["-t", "-e", "stderr", "-c"]).arg(file).run().await.success();
    text.to_owned()
}

#[tokio::test]
async fn the_file_is_rendered_once_from_whole_caches_and_no_object_can_add_a_directive() {
    let cluster = Cluster::own().await;
    cluster.apply(repository_file("plugins/ingress/sample.yaml")).await;
    cluster.apply(endpoints("192.0.2.1")).await;
    // A check binds the ports too, so they are this test's own.
    let ports = [0; 2].map(|_| ReservedPort::new().unwrap());
    let [http, https] = ports.each_ref().map(|port| port.address().port().to_string());
    cluster
        .patch(MAPS, "nginx-settings", json!({"data": {"http-port": http, "https-port": https}}))
        .await;

    let mut settings = example_settings(NAME);
    let proxy = cluster.proxy();
    let held = proxy.hold(Match::list("endpointslices"));
    let host = example_host(&cluster, NAME, &settings).await.through(&proxy).start().await;
    host.wait_for_plugin(NAME, |plugin| {
        let informers = plugin["informers"].as_array().into_iter().flatten();
        informers.filter(|informer| informer["state"] == "synced").count() == 5
    })
    .await;
    consistently(seconds(1), "no write", async || proxy.count(Match::writes()) == 0).await;
    held.lift().await;
    let text = wait_for_file(&cluster, "server_name shop.example.com;").await;
    assert!(text.contains("server 192.0.2.1:8080;") && text.contains("client_max_body_size 8m;"));
    wait_for_result(&host, NAME, "render", "done").await;
    consistently(seconds(1), "one call", async || host.reconciles(NAME).await == 1).await;
    assert_eq!(proxy.count(Match::writes()), 1);

    // Each kind that it read, and its own output, calls it again.
    cluster.apply(endpoints("192.0.2.2")).await;
    wait_for_file(&cluster, "server 192.0.2.2:8080;").await;
    cluster.patch(MAPS, "nginx-settings", json!({"data": {"max-body-mib": "9"}})).await;
    wait_for_file(&cluster, "client_max_body_size 9m;").await;
    cluster.patch(MAPS, "nginx-conf", json!({"data": {"nginx.conf": "edited"}})).await;
    wait_for_file(&cluster, "client_max_body_size 9m;").await;
    let mut secure = ingress("secure", "*.secure.example.com", "/a");
    secure["spec"]["tls"] = json!([{"secretName": "cert"}]);
    cluster.wait_for_event(&cluster.apply(secure).await, "Rejected").await;
    let data = json!({"tls.crt": "Q0VSVElGSUNBVEU=", "tls.key": "UFJJVkFURQ=="});
    cluster.apply(json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": {"name": "cert"}, "data": data})).await;
    let text = wait_for_file(&cluster, "default/cert/tls.key;").await;
    assert!(!text.contains("PRIVATE") && !text.contains("UFJJVkFURQ"));
    drop(host);

    // Config switches a CRD on, and the plugin then waits for it.
    settings["config"]["redirects"] = true.into();
    let rule = json!({"apiGroups": ["examples.berth.dev"], "resources": ["redirects"], "verbs": ["get", "list", "watch"]});
    settings["allow"]["rules"].as_array_mut().unwrap().push(rule);
    let host = example_host(&cluster, NAME, &settings).await.start().await;
    host.wait_for_readyz("informer-redirects.examples.berth.dev failed: KindNotServed").await;
    cluster.install_crds(repository_file("plugins/ingress/crd.yaml")).await;

    let mut rejected = Vec::new();
    for object in [
        ingress("brace", "a.example.com", "/x\" { return 200 smuggled; } location \"/y"),
        ingress("line", "b.example.com", "/x\nsmuggled on;"),
        ingress("variable", "c.example.com", "/$smuggled\\"),
        redirect("host", "d.example.com; smuggled on", "https://example.com/"),
        redirect("pattern", "~^smuggled", "https://example.com/"),
        redirect("url", "e.example.com", "https://example.com/\"; smuggled \"on"),
    ] {
        rejected.push(cluster.apply(object).await);
    }
    rejected.push(
        cluster
            .patch(MAPS, "nginx-settings", json!({"data": {"max-body-mib": "1; smuggled on"}}))
            .await,
    );
    for object in &rejected {
        assert_eq!(cluster.wait_for_event(object, "Rejected").await["type"], "Warning");
    }
    cluster.apply(redirect("fine", "old.example.com", "https://example.com/new")).await;
    let text = wait_for_file(&cluster, "return 307 \"https://example.com/new\";").await;
    assert!(!text.contains("smuggled") && text.contains("shop.example.com"), "{text}");
}
