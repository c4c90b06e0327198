//! The example plugin `functions`.

use std::net::Ipv4Addr;

use berth_tests::http::{Method, Request, get, send};
use berth_tests::*;

#[tokio::test]
async fn from_the_moment_of_start_a_look_up_gets_503_or_the_right_answer_and_never_404() {
    let cluster = Cluster::shared().await;
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "echo"},
        "spec": {"clusterIP": "None", "ports": [{"port": 80}]}});
    let slice = json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": "echo-1", "labels": {"kubernetes.io/service-name": "echo"}},
        "addressType": "IPv4", "ports": [{"port": 8080}], "endpoints": [{"addresses": ["192.0.2.1"]}]});
    cluster.apply(json!([service, slice])).await;
    let proxy = cluster.proxy();
    let hold = proxy.hold(Match::list("endpointslices"));
    let settings =
        json!({"config": {"namespace": cluster.namespace()}, "handler": {"public": true}});
    let host = cluster.host().through(&proxy).serve().confined("functions", settings).start().await;
    let url = host.handler_url("/functions/echo").await;
    let unready = |reply: &Reply| reply.status == 503 && reply.header("retry-after").is_some();

    let refused =
        async || Some(get(&url).await).filter(|reply| !unready(reply)).map_or(Ok(()), Err);
    eventually("the list", async || refused().await.map(|()| hold.hits() > 0).unwrap()).await;
    consistently(seconds(1), "503", refused).await;
    hold.lift().await;
    let first = eventually("an answer", async || refused().await.err()).await;
    assert_eq!(first.json(), json!({"endpoints": ["192.0.2.1:8080"]}));
}

/// The plugin's own settings and sample, with the test in the place of scheduler and kubelet.
#[tokio::test]
async fn a_function_is_deployed_found_invoked_and_deleted() {
    const POD: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 7);
    let story = async {
        let cluster =
            Cluster::own_with(Options { controller_manager: true, ..Options::default() }).await;
        cluster.apply(repository_file("plugins/functions/sample.yaml")).await;
        let token = cluster.service_account_access("default", "function-caller").await.token;
        let settings = repository_file("plugins/functions/settings.yaml");
        let host = cluster.host().serve().plugin("functions").settings("functions", settings);
        let host = host.start_ready().await;
        let url = host.handler_url("/functions").await;
        let call = async |method: &str, path: &str, body: &'static str| {
            let request = Request::builder().method(method).uri(format!("{url}{path}"));
            send(request.header("authorization", format!("Bearer {token}")).body(body).unwrap())
                .await
        };
        assert_eq!(get(&format!("{url}/")).await.status, 401);
        assert_eq!(call("GET", "/echo", "").await.status, 404);

        let function = r#"{"image": "echo:1", "port": 9000}"#;
        assert_eq!(call("PUT", "/echo", function).await.status, 201);
        assert_eq!(call("GET", "/", "").await.json()["functions"][0]["image"], "echo:1");
        assert_eq!(call("GET", "/echo", "").await.json(), json!({"endpoints": []}));
        assert_eq!(call("POST", "/echo/invoke", "").await.status, 503);
        assert_eq!(call("PUT", "/echo", function).await.status, 200);
        assert_eq!(call("PUT", "/kubernetes", function).await.status, 409);
        assert_eq!(call("PUT", "/echo", "{").await.status, 400);

        let pod = eventually("a Pod", async || names(&cluster.list("pods").await).pop()).await;
        cluster
            .create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}}))
            .await;
        let binding = json!({"metadata": {"name": pod}, "target": {"name": "node"}});
        let path = cluster.path("pods", &pod).await + "/binding";
        cluster.request(Method::POST, &path, Some(&binding)).await.ok().unwrap();
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let status =
            json!({"phase": "Running", "podIP": POD, "podIPs": [{"ip": POD}], "conditions": ready});
        cluster.patch_status("pods", &pod, status).await;
        let found = json!({"endpoints": ["10.244.0.7:9000"]});
        eventually_eq("the endpoints", found, async || call("GET", "/echo", "").await.json()).await;
        assert_eq!(call("POST", "/echo/invoke", "").await.status, 502);

        let origin = Origin::start_at((POD, 9000).into(), None).await;
        let reply = call("POST", "/echo/invoke?loud=1", "hello").await;
        assert_eq!(
            (reply.status, reply.body.as_str(), reply.header("set-cookie")),
            (200, "hello", None)
        );
        let seen = &origin.requests()[0];
        assert_eq!(seen.uri(), "/?loud=1");
        assert!(!seen.headers().contains_key("authorization"));

        assert_eq!(call("DELETE", "/echo", "").await.status, 204);
        assert_eq!(call("GET", "/echo", "").await.status, 404);
        assert_eq!(call("GET", "/", "").await.json(), json!({"functions": []}));
        assert_eq!(cluster.find("deployments.apps", "echo").await, None);
    };
    in_own_network("functions::a_function_is_deployed_found_invoked_and_deleted", POD, story).await;
}
