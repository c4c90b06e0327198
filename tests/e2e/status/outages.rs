//! Clusters that go down and return.

use super::*;

#[tokio::test]
async fn a_member_is_green_only_while_it_answers_whether_or_not_a_plugin_watches_it() {
    let (cluster, member) = tokio::join!(Cluster::shared(), Cluster::own());
    let (directory, closed, silent) =
        (cluster.temp_dir(), ReservedPort::new().unwrap(), cluster.proxy());
    let join = |name: &str, access: &Access| {
        write_atomically(&directory.join(name), access.kubeconfig().to_string());
    };
    join("east", member.admin());
    join(
        "closed",
        &Access { server: format!("https://{}", closed.address()), ..member.admin().clone() },
    );
    join("expired", &Access { token: "expired".into(), ..member.admin().clone() });
    let host = host(&cluster).flag("--members-dir", &directory).start_ready().await;
    let browser = Browser::open(&host.url("/")).await;
    let shows = async |name: &str, tone: &str, text: &str| {
        browser.wait_for_text(&format!("{}.{tone}", node(&format!("member/{name}"))), text).await;
    };
    shows("east", "good", "no plugin watches it").await;
    shows("closed", "bad", "Unreachable").await;
    shows("expired", "bad", "Unauthorized").await;
    browser.wait_for("document.title", "2 warnings · Berth").await;

    let _freeze = silent.freeze();
    join("silent", silent.admin());
    let seen = eventually("the new member", async || {
        let members = host.get("/v1/members").await.json();
        Some(members["items"].get(3)?["reason"].clone())
    })
    .await;
    assert!(seen == "NotChecked" || seen == "Unreachable", "{seen}");

    member.stop_api_server().await;
    shows("east", "bad", "Unreachable").await;
    assert_eq!(host.metrics().await.sum("berth_member_ready", &[("member", "east")]), Some(0.0));
    browser.click(&node("member/east")).await;
    browser.wait_for_text("#detail", "refused").await;

    let mut settings = idle(&cluster);
    let copies = json!({"name": "copies", "apiVersion": "v1", "kind": "Secret", "members": true});
    settings["config"]["descriptor"]["watches"].as_array_mut().unwrap().push(copies);
    settings["allow"] = json!({"members": true});
    host.put_settings("scripted", settings);
    browser.wait_for_text("#detail .findings .bad", "Affects scripted").await;
    browser.wait_for_count("#detail .good", 0).await;
    member.start_api_server().await;
    browser.wait_for_text("#detail dl .good", "ready").await;
    browser.wait_for_text("#detail table .good", "synced").await;
}

#[tokio::test]
async fn an_api_server_that_refuses_connections_shows_long_before_the_caches_are_stale() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let host = host(&cluster).through(&proxy).flag("--stale-after", "1h").start_ready().await;
    let browser = Browser::open(&host.url("/")).await;
    browser.wait_for("document.title", "Ready · Berth").await;
    browser.wait_for_count(".node.good", 4).await;

    let outage = proxy.refuse().await;
    browser.wait_for_text("#findings", "cluster Unreachable").await;
    browser.wait_for_count(".good", 0).await;
    browser.wait_for_text(&node("kind/configmaps"), "stale in").await;
    browser.wait_for_text("#totals", "2 reconnecting").await;
    browser.wait_for("document.title", "1 warning · Berth").await;
    let Output { code, stdout, .. } = status(&host, &["--fail-on", "warning"]).await;
    assert!(code == Some(3) && stdout.contains("warning: cluster: Unreachable"), "{stdout}");
    assert_eq!(host.readyz().await.status, 200);

    outage.lift().await;
    browser.wait_for("document.title", "Ready · Berth").await;
}

#[tokio::test]
async fn an_api_server_that_falls_silent_shows_long_before_the_caches_are_stale() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let host = host(&cluster).through(&proxy).flag("--stale-after", "1h").start_ready().await;
    let silence = proxy.freeze();
    let finding = host.wait_for_finding("Unreachable", "").await;
    assert_eq!([&finding["subject"], &finding["severity"]], ["cluster", "warning"]);
    silence.lift().await;
    host.wait_for_no_findings().await;
}
