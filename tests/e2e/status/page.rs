//! Working with the page, in a real browser.

use super::*;

const FOCUS: &str = "(document.activeElement.dataset.id ?? document.activeElement.id)";
const IS_OPEN: &str = "document.querySelector('dialog').open";
const FILTER: &str = "document.getElementById('filter').value";

/// The texts that reach past the sides of the window, or that their element cuts short.
const CUT_OFF: &str = "[...document.querySelectorAll('body *')]
    .filter((it) => it.checkVisibility() && it.innerText && !it.matches('.hidden'))
    .filter((it) => it.getBoundingClientRect().right > innerWidth
        || (it.clientWidth > 0 && it.scrollWidth > it.clientWidth + 1))
    .map((it) => it.innerText)";

#[tokio::test]
async fn a_failing_key_opens_its_last_calls_and_a_command_that_asks_this_host() {
    let cluster = Cluster::shared().await;
    cluster.create_all((0..12).map(|n| ending(&format!("k{n:02}"), "terminal"))).await;
    let host = host(&cluster).start_ready().await;
    let browser = Browser::open(&host.url("/")).await;
    let key = |name: &str| format!("{}/{name}", cluster.namespace());
    let url = host.url("");
    browser
        .wait_for_text("#findings", &format!("berth why sample {} --url {url}", key("k00")))
        .await;
    browser.wait_for_text("#failing", "10 of 12").await;

    browser.click("#failing [data-id=next]").await;
    browser.click(&format!("#failing a[data-id='key/sample/{}']", key("k11"))).await;
    for part in ["terminal", "Woken by initial", "cache.get", "k11 names a storage class"] {
        browser.wait_for_text("#detail", part).await;
    }
    let command = browser.run("document.querySelector('#detail code').innerText").await;
    let told = berth(command.as_str().unwrap().split(' ').skip(1)).run().await.success();
    assert!(told.starts_with(&key("k11")), "{told}");

    cluster.patch("configmaps", "k11", ending("k11", "done")).await;
    browser.wait_for_text("#detail .calls .good", "Woken by modified").await;
    browser.press(Browser::ESCAPE).await;
    browser.wait_for_text("#failing", "1 of 11").await;
    browser.wait_for("document.activeElement.closest('main') !== null", true).await;
}

#[tokio::test]
async fn the_view_survives_a_reload_sharing_and_going_back() {
    let cluster = Cluster::shared().await;
    cluster.create(ending("bad", "terminal")).await;
    let host = host(&cluster).start_ready().await;
    let browser = Browser::open(&host.url("/")).await;
    browser.type_into("#filter", "sample").await;
    browser.click(&node("plugin/sample")).await;
    browser.click("#detail td a[data-id^='key/']").await;
    let shows = async |subject: &str| {
        browser.wait_for_text("#subject", subject).await;
        browser.wait_for(IS_OPEN, true).await;
        browser.wait_for(FILTER, "sample").await;
        browser.wait_for_count(&node("plugin/scripted"), 0).await;
    };
    shows("/bad").await;
    let address = browser.run("location.href").await;

    browser.reload().await;
    shows("/bad").await;
    browser.back().await;
    shows("Plugin sample").await;
    browser.back().await;
    browser.wait_for(IS_OPEN, false).await;
    browser.back().await;
    browser.wait_for(FILTER, "").await;
    browser.wait_for_count(&node("plugin/scripted"), 1).await;

    browser.go(address.as_str().unwrap()).await;
    shows("/bad").await;
    browser.wait_for_text("#detail", "Last calls").await;
    browser.go(&host.url("/#plugin=..%2F<img src=x>&key=%ff&page=old")).await;
    browser.wait_for_text("#detail", "no such plugin").await;
    browser.wait_for_text("#failing", "First page").await;
    assert_eq!(browser.run("document.querySelectorAll('dialog img, .offline').length").await, 0);
}

#[tokio::test]
async fn among_many_plugins_details_open_in_sight_and_the_focus_stays_with_its_plugin() {
    let cluster = Cluster::shared().await;
    let add = |host: HostBuilder, n| host.settings(&format!("p{n:02}"), idle(&cluster));
    let host = (0..42).fold(host(&cluster), add).start_ready().await;
    let browser = Browser::open(&host.url("/")).await;
    browser.click("[data-id='all/plugins']").await;
    browser.wait_for_count(".plugins .node", 44).await;
    browser.click(&node("kind/secrets")).await;
    browser.wait_for_text("#detail", "p41").await;
    let in_sight = "document.querySelector('#detail table').getBoundingClientRect()";
    browser.wait_for(&format!("{in_sight}.top > 0 && {in_sight}.bottom < innerHeight"), true).await;
    browser.press(Browser::ESCAPE).await;
    browser.wait_for(FOCUS, "kind/secrets").await;

    // The last of those that are shown, reached by the keyboard alone.
    browser.go(&host.url("/")).await;
    browser.wait_for_count(".plugins .good", 12).await;
    eventually_eq("the focus", "plugin/p11", async || {
        browser.press(Browser::TAB).await;
        browser.run(FOCUS).await
    })
    .await;
    let first = "document.querySelector('.plugins .node').dataset.id";
    host.put_settings("p30", "workers: many");
    browser.wait_for(first, "plugin/p30").await;
    assert_eq!(browser.run(FOCUS).await, "plugin/p11");
    host.put_settings("p11", "workers: many");
    browser.wait_for(first, "plugin/p11").await;
    assert_eq!(browser.run(FOCUS).await, "plugin/p11");

    browser.press(Browser::ENTER).await;
    browser.wait_for_text("#subject", "Plugin p11").await;
    browser.press(Browser::ENTER).await;
    browser.wait_for(FOCUS, "plugin/p11").await;
    host.remove_plugin("p11");
    browser.wait_for(FOCUS, "graph").await;
    browser.press('/').await;
    browser.wait_for(FOCUS, "filter").await;
}

#[tokio::test]
async fn on_a_phone_no_error_or_name_is_cut_off() {
    let cluster = Cluster::shared().await;
    let directory = cluster.temp_dir();
    for name in ["production-eu-west-1-blue", "production-eu-west-1-green"] {
        write_atomically(&directory.join(name), cluster.admin().kubeconfig().to_string());
    }
    let (plugin, key) = ("p".repeat(63), "k".repeat(200));
    cluster.create(ending(&key, "terminal")).await;
    let host = host(&cluster).settings(&plugin, idle(&cluster)).flag("--members-dir", &directory);
    let host = host.start_ready().await;
    let browser = Browser::open(&host.url("/")).await;

    for width in [800, 390] {
        browser.open_window(width).await;
        browser.wait_for_text("#failing", "wider-than-a-phone").await;
        browser.wait_for_text("#members", "production-eu-west-1-green").await;
        assert_eq!(browser.run(CUT_OFF).await, json!([]), "at {width}");
        for (link, part) in [(&*node("plugin/sample"), "Informers"), ("#failing td a", "cache.get")]
        {
            browser.click(link).await;
            browser.wait_for_text("#detail", part).await;
            assert_eq!(browser.run(CUT_OFF).await, json!([]), "{link} at {width}");
            browser.click("#close").await;
        }
    }
}

#[tokio::test]
async fn the_filter_finds_checks_and_keys_and_a_refused_update_is_not_green() {
    let cluster = Cluster::shared().await;
    cluster.create_all([ending("bad", "terminal"), ending("good", "done")]).await;
    let host = host(&cluster).start_ready().await;
    let browser = Browser::open(&host.url("/")).await;
    browser.wait_for_text(&(node("plugin/scripted") + ".good"), "active").await;
    host.put_settings("scripted", "workers: many");
    browser.wait_for_text(&(node("plugin/scripted") + ".warn"), "update refused").await;

    let good = format!("{}/good", cluster.namespace());
    for (filter, plugin, finding) in [
        ("plugin-sample", "sample", "1 key is failing"),
        ("informer-secrets", "scripted", "UpdateRefused"),
        ("/BAD", "sample", "1 key is failing"),
        (&good, "sample", "1 key is failing"),
    ] {
        browser.go(&host.url("/")).await;
        browser.type_into("#filter", filter).await;
        let shown = "[...document.querySelectorAll('.plugins .name, #findings li .state')]";
        browser
            .wait_for(&format!("{shown}.map((it) => it.innerText)"), json!([finding, plugin]))
            .await;
        browser.wait_for_text("#findings", "The filter hides 1 finding").await;
    }
    browser.click("#found a").await;
    browser.wait_for_text("#detail .calls", "done").await;
}
