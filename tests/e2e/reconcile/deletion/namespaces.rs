//! `namespaceSelector`: a namespace that stops matching is not the plugin's, and is not gone.

use super::*;

/// A label that no other test's namespaces have.
struct Team(String);

impl Team {
    fn new() -> Self {
        Self(unique("team"))
    }

    fn settings(&self, stage: &Stage, script: &Script) -> Value {
        let mut settings = stage.settings(script);
        settings.as_object_mut().unwrap().remove("namespaces");
        with(settings, json!({"namespaceSelector": {"matchLabels": {"team": self.0}}}))
    }

    fn host(&self, stage: &Stage, script: &Script) -> HostBuilder {
        stage.host_with(script).settings(MAIN, self.settings(stage, script))
    }

    async fn label(&self, api: &Api, is_ours: bool) {
        let labels = json!({"team": is_ours.then_some(&self.0)});
        api.patch("namespaces", api.namespace(), json!({"metadata": {"labels": labels}})).await;
    }
}

async fn wait_for_namespaces(host: &Host, apis: &[&Api]) {
    let mut names = Vec::from_iter(apis.iter().map(|api| api.namespace()));
    names.sort_unstable();
    host.wait_for_plugin(MAIN, |it| it["namespaces"] == json!(names) && it["state"] == "active")
        .await;
}

#[tokio::test]
async fn a_namespace_joins_leaves_with_all_kept_and_joins_again() {
    let (stage, team) = (Stage::new().await, Team::new());
    stage.apply(json!([source("a"), source("b")])).await;
    let host =
        team.host(&stage, &parent().controller("finalizer", json!("plugin"))).start_ready().await;
    wait_for_namespaces(&host, &[]).await;
    assert_eq!(stage.proxy.count(Match::any().resource(MAPS)), 0);
    team.label(&stage, true).await;
    wait_for_children(&stage, &["a-kid", "a-loose", "b-kid", "b-loose"]).await;

    team.label(&stage, false).await;
    host.wait_for_finding("OutOfScope", &stage.key("a")).await;
    stage.delete(MAPS, "a").await;
    host.wait_for_finding("DeletionBlocked", &stage.key("a")).await;
    stage.apply(source("c")).await;
    assert_nothing_is_deleted(&stage).await;
    assert!(calls(&host, "c").is_empty());
    assert!(calls_of(&host, MAIN).iter().all(|call| call.request["gone"] == false));

    team.label(&stage, true).await;
    stage.wait_gone(MAPS, "a").await;
    wait_for_children(&stage, &["b-kid", "b-loose", "c-kid", "c-loose"]).await;
    host.wait_for_no_findings().await;
}

/// Keeps a child `copy` in the namespace of `far`, unless its data has `none`.
fn copying_to(far: &Api) -> Script {
    let args = child("copy", json!({"namespace": far.namespace()}));
    let copy = json!({"do": "api.apply", "as": "copy", "unless": "${object.data.none}", "mayFail": true, "args": args, "body": {}});
    Script::new(json!([clean_up()[0], copy, prune()]))
}

#[tokio::test]
async fn a_write_outside_is_refused_and_children_on_either_side_of_the_border_are_kept() {
    let (stage, team) = (Stage::new().await, Team::new());
    let far = stage.new_namespace(json!({})).await;
    team.label(&stage, true).await;
    stage.apply(source("a")).await;
    let mut host = team.host(&stage, &copying_to(&far)).start_ready().await;
    assert_eq!(call(&host, "a", 1).await.results["copy"]["error"]["reason"], "NotGranted");
    team.label(&far, true).await;
    far.wait_exists(MAPS, "copy").await;

    // The child's namespace leaves, and the owner prunes.
    team.label(&far, false).await;
    call_where(&host, "a", |call| {
        call.results["copy"]["ok"] == false && call.causes()[0] == "dependency"
    })
    .await;
    team.label(&far, true).await;
    call_where(&host, "a", |call| call.results["copy"]["ok"] == true).await;
    // The owner's leaves.
    team.label(&stage, false).await;
    host.wait_for_finding("OutOfScope", "copy").await;
    host.restart().await;
    host.wait_for_finding("OutOfScope", "copy").await;
    assert_nothing_is_deleted(&stage).await;

    stage.set("a", "none", "true").await;
    team.label(&stage, true).await;
    far.wait_gone(MAPS, "copy").await;
}

#[tokio::test]
async fn the_objects_of_a_namespace_that_is_deleted_are_gone() {
    let (stage, team) = (Stage::on(Cluster::shared_with_controllers().await), Team::new());
    let doomed = stage.new_namespace(json!({"team": team.0})).await;
    team.label(&stage, true).await;
    doomed.apply(source("a")).await;
    let host = team.host(&stage, &copying_to(&stage)).start_ready().await;
    stage.wait_exists(MAPS, "copy").await;
    stage.delete("namespaces", doomed.namespace()).await;
    stage.wait_gone(MAPS, "copy").await;
    wait_for_namespaces(&host, &[&stage]).await;
    host.wait_for_no_findings().await;
}

#[tokio::test]
async fn a_list_has_the_objects_of_the_namespaces_that_are_ready_and_is_woken_as_they_change() {
    let (stage, team) = (Stage::new().await, Team::new());
    let slow = stage.new_namespace(json!({})).await;
    team.label(&stage, true).await;
    stage.apply(source("a")).await;
    slow.apply(config_map("theirs", json!({}))).await;
    let script =
        Script::new(json!([{"do": "cache.list", "as": "all", "args": {"watch": "others"}}]));
    let host = team.host(&stage, &script).start_ready().await;
    let refusal = stage.proxy.fail(Match::list(MAPS).namespace(slow.namespace()), 403);
    team.label(&slow, true).await;
    host.wait_for_finding("NamespacePending", "Forbidden").await;
    let pending = &host.plugin(MAIN).await["pendingNamespaces"][0];
    assert_eq!(json!([pending["name"], pending["reason"]]), json!([slow.namespace(), "Forbidden"]));
    stage.apply(source("b")).await;
    assert_eq!(call(&host, "b", 1).await.results["all"]["count"], 0);

    refusal.lift().await;
    call_where(&host, "a", |call| call.results["all"]["count"] == 1).await;
    team.label(&slow, false).await;
    call_where(&host, "a", |call| call.results["all"]["count"] == 0).await;
}

#[tokio::test]
async fn the_gate_waits_for_the_namespaces_and_for_the_caches_of_the_first_ones() {
    let (stage, team) = (Stage::new().await, Team::new());
    team.label(&stage, true).await;
    stage.apply(source("a")).await;
    let holds = [
        ("namespaces", stage.proxy.hold(Match::list("namespaces"))),
        (MAPS, stage.proxy.hold(Match::list(MAPS))),
    ];
    let host = team.host(&stage, &parent()).start().await;
    for (resource, hold) in holds {
        host.wait_for_plugin(MAIN, |it| it["reason"] == format!("waiting for informer-{resource}"))
            .await;
        assert!(calls_of(&host, MAIN).is_empty());
        hold.lift().await;
    }
    call(&host, "a", 1).await;
}

#[tokio::test]
async fn a_namespace_where_the_service_account_has_no_rights_stays_closed() {
    let (stage, team) = (Stage::new().await, Team::new());
    let (far, user) = (stage.new_namespace(json!({})).await, stage.user(json!([])).await);
    let rules = json!([{"apiGroups": [""], "resources": [MAPS], "verbs": ["list", "watch"]}]);
    user.set_rules_in(stage.namespace(), rules.clone()).await;
    team.label(&stage, true).await;
    far.apply(source("far")).await;
    let script = Script::new(json!([])).setting("serviceAccount", user.service_account().into());
    let mut host = team.host(&stage, &script).start_ready().await;
    team.label(&far, true).await;
    host.wait_for_finding("NamespacePending", "its serviceAccount is refused").await;
    host.restart().await;
    host.wait_for_finding("NamespacePending", "its serviceAccount is refused").await;
    stage.apply(source("near")).await;
    call(&host, "near", 1).await;
    assert!(calls(&host, "far").is_empty());
    user.set_rules_in(far.namespace(), rules).await;
    call(&host, "far", 1).await;
}

#[tokio::test]
async fn an_optional_watch_reads_nothing_of_a_new_namespace_without_the_rights_to_it() {
    let (stage, team) = (Stage::new().await, Team::new());
    let rules = json!([{"apiGroups": [""], "resources": [MAPS], "verbs": ["list", "watch"]}]);
    let user = stage.user(rules).await;
    stage.apply(source("a")).await;
    let read =
        json!({"do": "cache.list", "as": "read", "mayFail": true, "args": {"watch": SECRETS}});
    let watch = json!({"name": SECRETS, "apiVersion": "v1", "kind": "Secret", "optional": true});
    let script = Script::new(json!([read])).declare("watches", watch);
    let host = team
        .host(&stage, &script.setting("serviceAccount", user.service_account().into()))
        .start_ready()
        .await;
    team.label(&stage, true).await;
    call(&host, "a", 1).await;
    consistently(seconds(1), "no read", async || {
        calls(&host, "a").iter().all(|it| it.results["read"]["ok"] == false)
    })
    .await;
}

#[tokio::test]
async fn a_child_that_is_out_of_view_when_its_owner_is_deleted_without_dependants_stays() {
    let (stage, team) = (Stage::on(Cluster::shared_with_controllers().await), Team::new());
    let far = stage.new_namespace(json!({"team": team.0})).await;
    team.label(&stage, true).await;
    stage.apply(source("a")).await;
    let host = team.host(&stage, &copying_to(&far)).start_ready().await;
    far.wait_exists(MAPS, "copy").await;
    team.label(&far, false).await;
    wait_for_namespaces(&host, &[&stage]).await;
    let path = stage.path(MAPS, "a").await + "?propagationPolicy=Orphan";
    stage.request(::http::Method::DELETE, &path, None).await.ok().unwrap();
    call_where(&host, "a", |call| call.request["gone"] == true).await;
    team.label(&far, true).await;
    far.wait_for(MAPS, "copy", |it| it["metadata"]["labels"].is_null()).await;
}
