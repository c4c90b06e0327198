//! The webhooks that controller-runtime's builder has made.

use berth_tests::http::Method;

use super::*;

#[tokio::test]
async fn the_builders_webhooks_default_validate_and_convert() {
    let cluster = cluster().await;
    let _host = host(&cluster, &settings()).start_ready().await;
    let sites = |version: &str| format!("/apis/web.example.com/{version}/namespaces/default/sites");
    let create = async |site: Value| cluster.request(Method::POST, &sites("v1"), Some(&site)).await;
    let offer = async |site: Value| {
        cluster.request(Method::POST, &(sites("v1") + "?dryRun=All"), Some(&site)).await
    };

    let denial = eventually("a denial", async || {
        Some(offer(site("big", json!({"replicas": 10}))).await).filter(|it| it.status == 422)
    });
    let denial = denial.await.json();
    let message =
        r#"Site.web.example.com "big" is invalid: spec.replicas: Invalid value: 10: at most 9"#;
    assert!(
        denial["message"].as_str().unwrap().ends_with(&format!("request: {message}")),
        "{denial}"
    );
    assert_eq!(denial["details"]["causes"][0]["field"], "spec.replicas");
    eventually_eq("the default", json!({"replicas": 1}), async || {
        offer(site("small", json!({}))).await.json()["spec"].take()
    })
    .await;

    // They read the caches, and an index.
    let mut kept = site("first", json!({"theme": "dark", "pages": {"a": "1"}}));
    kept["metadata"]["labels"] = json!({"keep": "yes"});
    let created = create(kept).await;
    assert!(created.header("warning").unwrap().contains("there is no such theme"));
    wait_until_ready(&cluster, "first").await;
    let offered = offer(site("second", json!({"theme": "dark"}))).await;
    assert!(offered.header("warning").unwrap().contains("first has this theme too"));

    let first = |version| sites(version) + "/first";
    let more = json!({"spec": {"replicas": 3}});
    let refusal = cluster.request(Method::PATCH, &first("v1"), Some(&more)).await;
    assert!(refusal.status == 403 && refusal.body.contains("at most double"), "{refusal:?}");
    let refusal = cluster.request(Method::DELETE, &first("v1"), None).await;
    assert!(refusal.status == 403 && refusal.body.contains("Site is kept from "), "{refusal:?}");

    eventually_eq("its v2", json!({"content": {"a": "1"}, "servers": 1}), async || {
        cluster.request(Method::GET, &first("v2"), None).await.json()["spec"].take()
    })
    .await;
    let change = json!({"metadata": {"annotations": {"web.example.com/theme": "light"}}, "spec": {"servers": 2}});
    cluster.request(Method::PATCH, &first("v2"), Some(&change)).await.ok().unwrap();
    let stored = wait_until_ready(&cluster, "first").await;
    assert_eq!(stored["spec"], json!({"theme": "light", "pages": {"a": "1"}, "replicas": 2}));
    assert_eq!(stored["metadata"]["annotations"], Value::Null);
}
