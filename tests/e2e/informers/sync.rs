//! No plugin is called before its caches are complete, and the host says what it waits for.

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_tests::*;

use super::{SEVERAL_PAGES, create_config_maps, wait_for_informer};
use crate::observer::*;

#[tokio::test]
async fn nothing_is_called_or_written_while_discovery_or_a_secondary_list_is_held() {
    let cluster = Cluster::shared().await;
    cluster.apply(repository_file("plugins/sample/sample.yaml")).await;
    let proxy = cluster.proxy();
    let (discovery, list) =
        (proxy.hold(Match::discovery()), proxy.hold(Match::list("deployments")));
    let host = cluster.host().through(&proxy).confined("sample", json!({})).start().await;

    for (hold, foos) in [(discovery, "[-]informer-foos"), (list, "[+]informer-foos")] {
        hold.wait_for_hits(1).await;
        host.wait_for_readyz(foos).await;
        consistently(seconds(10), "a closed gate", async || {
            let readyz = host.get("/readyz").await;
            assert_eq!((host.get("/livez").await.status, readyz.status), (200, 500));
            assert_says(
                &readyz.body.into(),
                &["[-]informer-deployments.apps failed", "[-]plugin-sample"],
            );
            host.reconciles("sample").await == 0 && proxy.count(Match::writes()) == 0
        })
        .await;
        hold.lift().await;
    }
    cluster.wait_exists("deployments.apps", "example-foo").await;
    host.wait_ready().await;
}

#[tokio::test]
async fn a_plugin_is_unready_until_the_last_page_is_stored_and_the_watch_accepted() {
    let cluster = Cluster::shared().await;
    create_config_maps(&cluster, SEVERAL_PAGES, json!({})).await;
    let proxy = cluster.proxy();
    let holds = [Match::list("configmaps").later_pages(), Match::watch("configmaps")];
    let holds = holds.map(|chosen| proxy.hold(chosen));
    let builder = cluster.host().through(&proxy);
    let host = builder.observing("counter", counter(&cluster, core("ConfigMap"))).start().await;

    for hold in holds {
        hold.wait_for_hits(1).await;
        let informer = wait_for_informer(&host, "configmaps", |it| it["state"] == "syncing").await;
        assert_eq!(informer["expected"].as_u64().unwrap_or(SEVERAL_PAGES), SEVERAL_PAGES);
        consistently(seconds(1), "unready and uncalled", async || {
            host.readyz().await.status == 500 && host.reconciles("counter").await == 0
        })
        .await;
        hold.lift().await;
    }
    host.wait_for_count("counter", SEVERAL_PAGES).await;
    assert_eq!(host.counts("counter"), [SEVERAL_PAGES]);
    host.wait_ready().await;
}

#[tokio::test]
async fn two_hundred_starts_are_all_ready() {
    let cluster = Cluster::shared().await;
    cluster.create(config_map("a", json!({}))).await;
    let builder = cluster.host().observing("watcher", observer(&cluster, core("ConfigMap")));
    let mut host = builder.start().await;
    for start in 1..=200 {
        host.wait_ready().await;
        host.wait_for_request("watcher", "a", |_| true).await;
        if start < 200 {
            host.restart().await;
        }
    }
}

#[tokio::test]
async fn a_denied_kind_stops_only_its_plugin_until_it_is_granted() {
    let cluster = Cluster::shared().await;
    let rule =
        |resource, verbs| json!({"apiGroups": [""], "resources": [resource], "verbs": verbs});
    let config_maps = rule("configmaps", json!(["list", "watch"]));
    let user = cluster.user(json!([config_maps])).await;
    let host = (cluster.host().user(user.access()).flag("--stale-after", "15s"))
        .observing("allowed", observer(&cluster, core("ConfigMap")))
        .observing("denied", observer(&cluster, core("Secret")));
    let host = host.start().await;
    cluster.create(json!([config_map("a", json!({})), secret("a")])).await;
    let refused = async |verb: &str| {
        let words = format!("cannot {verb} resource \"secrets\"");
        let says = |it: &Value| it["message"].as_str().is_some_and(|text| text.contains(&words));
        assert_eq!(wait_for_informer(&host, "secrets", says).await["reason"], "Forbidden");
        host.wait_for_readyz("[-]informer-secrets failed: Forbidden").await;
        assert_eq!(host.plugin("denied").await["state"], "waiting");
    };

    refused("list").await;
    host.wait_for_request("allowed", "a", |_| true).await;
    user.set_rules(json!([config_maps, rule("secrets", json!(["list"]))])).await;
    refused("watch").await;
    assert_eq!(host.reconciles("denied").await, 0);

    user.set_rules(json!([config_maps, rule("secrets", json!(["list", "watch"]))])).await;
    host.wait_for_request("denied", "a", |_| true).await;
    host.wait_ready().await;
    user.set_rules(json!([config_maps])).await;
    refused("watch").await;
}

#[tokio::test]
async fn a_crd_is_installed_late_deleted_and_made_again_with_another_scope() {
    let cluster = Cluster::shared().await;
    let crd = Crd::unique("Thing");
    let mut settings = observer(&cluster, custom(&crd));
    settings.as_object_mut().unwrap().remove("namespaces");
    let host = cluster.host().observing("watcher", settings).start().await;
    let not_served = format!("[-]informer-{} failed: KindNotServed", crd.resource());

    for (crd, namespace) in [(crd.clone(), cluster.namespace()), (crd.cluster_scoped(), "")] {
        host.wait_for_readyz(&not_served).await;
        // Long enough for the retries to reach their slowest.
        consistently(seconds(3), "waiting", async || {
            host.plugin("watcher").await["state"] == "waiting"
        })
        .await;
        cluster.install_crds(crd.definition()).await;
        eventually_within(seconds(5), "the plugin to be active", async || {
            host.plugin("watcher").await["state"] == "active"
        })
        .await;
        cluster.create(crd.object("a", json!({}))).await;
        host.wait_for_request("watcher", "a", |it| it["key"]["namespace"] == namespace).await;
        cluster.uninstall_crd(&crd.resource()).await;
    }
    host.wait_for_readyz(&not_served).await;
}

#[tokio::test]
async fn a_crd_that_changes_scope_unseen_is_read_in_its_new_scope() {
    let cluster = Cluster::shared().await;
    let (proxy, crd) = (cluster.proxy(), Crd::unique("Thing"));
    cluster.install_crds(crd.definition()).await;
    cluster.create(crd.object("a", json!({}))).await;
    let query = json!({"watch": "things", "namespace": "${key.namespace}", "name": "${key.name}"});
    let steps = json!([{"do": "cache.get", "as": "read", "args": query, "unless": "${gone}"}]);
    let mut settings = script(&cluster, keyed_by(custom(&crd)), steps);
    settings.as_object_mut().unwrap().remove("namespaces");
    let host = cluster.host().through(&proxy).observing("reader", settings).start_ready().await;

    let outage = proxy.refuse().await;
    cluster.uninstall_crd(&crd.resource()).await;
    cluster.install_crds(crd.cluster_scoped().definition()).await;
    cluster.create(crd.object("b", json!({}))).await;
    outage.lift().await;
    host.wait_for_newest("reader", "read", |it| it["value"]["metadata"]["name"] == "b").await;
}

/// A kind that is stored as `v1` and also served as `v2`, converted as `conversion` says.
fn with_two_versions(crd: &Crd, conversion: Value) -> Value {
    let mut definition = crd.definition();
    let versions = definition["spec"]["versions"].as_array_mut().unwrap();
    versions.push(versions[0].clone());
    (versions[1]["name"], versions[1]["storage"]) = ("v2".into(), false.into());
    definition["spec"]["conversion"] = conversion;
    definition
}

#[tokio::test]
async fn a_failing_conversion_webhook_stops_only_its_dependants_and_is_quoted() {
    // Its own, as a kind that cannot be listed troubles everyone who lists all kinds.
    let cluster = Cluster::own().await;
    let (webhook, crd) = (cluster.proxy(), Crd::unique("Thing"));
    webhook.fail(Match::any(), 500);
    let Access { server, certificate, .. } = webhook.admin();
    let client = json!({"url": format!("{server}/convert"), "caBundle": BASE64_STANDARD.encode(certificate)});
    let broken = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    cluster.install_crds(with_two_versions(&crd, broken)).await;
    let mut converted = custom(&crd);
    converted["apiVersion"] = format!("{}/v2", crd.group).into();
    let builder = (cluster.host().flag("--stale-after", "1h"))
        .observing("dependant", observer(&cluster, converted))
        .observing("bystander", observer(&cluster, core("Secret")));
    let waits = async |host: &Host| {
        let waiting =
            |it: &Value| it["informers"][0]["reason"] == "ListFailed" && it["state"] == "waiting";
        let plugin = host.wait_for_plugin("dependant", waiting).await;
        assert_says(&plugin["message"], &["conversion webhook", "injected by the test"]);
        let line = format!("[-]informer-{} failed: ListFailed\n", crd.resource());
        consistently(seconds(3), "a steady reason", async || {
            let readyz = host.readyz().await;
            if readyz.body.contains(&line) { Ok(()) } else { Err(readyz) }
        })
        .await;
        let name = unique("secret");
        cluster.create(secret(&name)).await;
        host.wait_for_request("bystander", &name, |_| true).await;
    };

    // With nothing to convert all is well. The first object then breaks the server's watch cache.
    let early = builder.start_ready().await;
    cluster.create(crd.object("a", json!({}))).await;
    waits(&early).await;
    let late = builder.start().await;
    waits(&late).await;

    cluster.apply(with_two_versions(&crd, json!({"strategy": "None"}))).await;
    for host in [early, late] {
        host.wait_for_request("dependant", "a", |_| true).await;
        host.wait_ready().await;
    }
}

#[tokio::test]
async fn reading_an_undeclared_kind_is_an_error_that_says_what_to_declare() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let all = json!({"apiVersion": "v1", "kind": "Secret", "namespace": cluster.namespace()});
    let mut one = all.clone();
    one["name"] = "a".into();
    let steps = [("cache.get", &one), ("cache.list", &all), ("api.get", &one)];
    let steps =
        steps.map(|(call, args)| json!({"do": call, "as": call, "args": args, "mayFail": true}));
    let settings = script(&cluster, keyed_by(core("ConfigMap")), json!(steps));
    cluster.create(json!([config_map("a", json!({})), secret("a")])).await;
    let host = cluster.host().through(&proxy).observing("reader", settings).start().await;

    for (call, remedy) in [
        ("cache.get", "declare a watch of v1 Secret"),
        ("cache.list", "declare a watch of v1 Secret"),
        ("api.get", "declare the verb get on v1 Secret"),
    ] {
        let result = host.wait_for_newest("reader", call, |_| true).await;
        assert_eq!(result["error"]["reason"], "NotDeclared");
        assert_says(&result["error"]["message"], &[remedy]);
    }
    assert_eq!(proxy.count(Match::any().resource("secrets")), 0);
}
