//! What a webhook is given, what its answers do, and when it may answer.

use super::*;

fn answer(answer: Value) -> Value {
    json!([{"do": "answer", "args": answer}])
}

#[tokio::test]
async fn a_validator_sees_the_request_and_its_causes_and_warnings_reach_the_user() {
    let cluster = Cluster::shared().await;
    let cause = json!({"field": "data.a", "message": "${oldObject.data.a} may not become ${object.data.a}"});
    let seen = "${operation} of ${name} by ${user.name}\nin a dry run: ${dryRun}";
    let steps = json!([
        {"do": "answer", "if": {"value": "${operation}", "equals": "UPDATE"}, "args": {"result": "deny", "causes": [cause]}},
        {"do": "answer", "args": {"result": "allow", "warnings": [seen]}},
    ]);
    let declared = json!({"name": "check", "operations": ["CREATE", "UPDATE", "DELETE"], "objectSelector": "!exempt",
        "matchConditions": [{"name": "not-skipped", "expression": "request.name != 'skipped'"}]});
    let _host = host(&cluster, &hooked(&cluster, [(declared, steps)])).start_ready().await;
    let reply = wait_for_reply(&cluster, "a", 201, "CREATE of a by admin").await;
    assert!(warnings(&reply).contains("in a dry run: true"), "{}", warnings(&reply));
    let exempt = with(&config_map("b", json!({})), json!({"metadata": {"labels": {"exempt": ""}}}));
    assert_eq!(warnings(&offer_object(&cluster, &exempt).await), "");
    assert_eq!(warnings(&offer(&cluster, "skipped").await), "");

    cluster.create(config_map("a", json!({"a": "1"}))).await;
    let refusal = cluster.try_apply(config_map("a", json!({"a": "2"}))).await.unwrap_err();
    let causes = json!([{"reason": "FieldValueInvalid", "field": "data.a", "message": "1 may not become 2"}]);
    assert_eq!((refusal.status, &refusal.json()["details"]["causes"]), (422, &causes));
    let deleted =
        cluster.request(Method::DELETE, &cluster.path("configmaps", "a").await, None).await;
    assert!(warnings(&deleted).contains("DELETE of a") && warnings(&deleted).contains("false"));
}

#[tokio::test]
async fn a_mutator_whose_type_lacks_fields_changes_only_what_it_meant_to() {
    let cluster = Cluster::shared().await;
    let typed =
        |data: Value| json!({"metadata": {"name": "${name}"}, "immutable": false, "data": data});
    let changed = json!({"result": "allow", "unchanged": typed(json!({"old": "1"})), "object": typed(json!({"new": "2"}))});
    let settings =
        hooked(&cluster, [(json!({"name": "default", "type": "mutating"}), answer(changed))]);
    let _host = host(&cluster, &settings).start_ready().await;
    wait_for_reply(&cluster, "a", 201, r#""new""#).await;

    let unknown = json!({"metadata": {"labels": {"a": "b"}}, "binaryData": {"b": "AA=="}});
    let created =
        cluster.create(with(&config_map("a", json!({"old": "1", "other": "3"})), unknown)).await;
    assert_eq!(created["data"], json!({"new": "2", "other": "3"}));
    assert_eq!(
        (&created["metadata"]["labels"]["a"], &created["binaryData"]["b"]),
        (&json!("b"), &json!("AA=="))
    );
    assert_eq!(created["immutable"], Value::Null);
}

#[tokio::test]
async fn nothing_is_admitted_while_the_list_is_held_back_and_other_webhooks_do_not_wait() {
    let cluster = Cluster::shared().await;
    guarded(&cluster).await;
    let other = json!({"name": "other", "kind": "ServiceAccount"});
    let settings =
        hooked(&cluster, [guard(), (other, answer(json!({"result": "deny", "message": "awake"})))]);
    let proxy = cluster.proxy();
    let bans = || Match::list("secrets").filter(|it| !it.query.contains_key("fieldSelector"));
    let held = proxy.hold(bans());
    let mut host = host(&cluster, &settings).through(&proxy).start().await;

    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a"}});
    wait_for_reply(&cluster, "banned", 500, "waiting for informer-secrets").await;
    assert!(cluster.try_apply(&account).await.unwrap_err().body.contains("awake"));
    host.wait_for_readyz("[-]webhook-scripted.guard failed: waiting for informer-secrets").await;
    held.lift().await;
    wait_until_guarded(&cluster).await;

    // As after a crash, with the configuration in force all the while.
    let held = proxy.hold(bans());
    let restart = async {
        host.restart().await;
        held.wait_for_hits(1).await;
        wait_for_reply(&cluster, "good", 500, "waiting for informer-secrets").await;
        held.lift().await;
        host.wait_ready().await;
    };
    let requests = async {
        loop {
            let reply = offer(&cluster, "banned").await;
            assert!(matches!(reply.status, 403 | 500), "{reply:?}");
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::select! { () = restart => {}, () = requests => {} }
    assert_eq!(offer(&cluster, "good").await.status, 201);
}

#[tokio::test]
async fn a_cache_that_goes_stale_leaves_requests_to_the_failure_policy() {
    let cluster = Cluster::shared().await;
    let (declared, steps) = guard();
    guarded(&cluster).await;
    let settings = hooked(&cluster, [(with(&declared, json!({"failurePolicy": "Ignore"})), steps)]);
    let proxy = cluster.proxy();
    let host =
        host(&cluster, &settings).through(&proxy).flag("--stale-after", "6s").start_ready().await;
    wait_until_guarded(&cluster).await;

    let silence = proxy.hold(Match::any().filter(|it| matches!(it.verb, Verb::List | Verb::Watch)));
    wait_for_reply(&cluster, "banned", 201, "").await;
    let status = host.plugin("scripted").await["webhooks"][0].take();
    assert!(status["lastError"].as_str().unwrap().contains("informer-secrets"), "{status}");
    silence.lift().await;
    wait_until_guarded(&cluster).await;
}

#[tokio::test]
async fn a_trap_a_timeout_or_a_bad_answer_fails_that_request_alone() {
    let cluster = Cluster::shared().await;
    let named = |name| json!({"value": "${name}", "equals": name});
    let steps = json!([
        {"do": "fail", "if": named("trap"), "args": "a private detail"},
        {"do": "sleep", "if": named("slow"), "args": 60_000},
        {"do": "answer", "if": named("garbled"), "args": "{"},
        {"do": "answer", "if": named("changing"), "args": {"result": "allow", "object": {}}},
    ]);
    let settings = hooked(&cluster, [(json!({"name": "moody", "timeoutSeconds": 5}), steps)]);
    let host = host(&cluster, &settings).start_ready().await;
    let trapped = wait_for_reply(&cluster, "trap", 500, "the plugin scripted failed").await;
    assert!(!trapped.body.contains("private"), "{trapped:?}");
    assert!(host.wait_for_log("webhook failed").await.to_string().contains("a private detail"));

    let others = async {
        for (name, status) in [("garbled", 500), ("changing", 500), ("good", 201)] {
            assert_eq!(offer(&cluster, name).await.status, status, "{name}");
        }
    };
    let (slow, ()) = tokio::join!(offer(&cluster, "slow"), others);
    assert_eq!(slow.status, 500, "{slow:?}");
    assert_eq!(offer(&cluster, "good").await.status, 201);
}

#[tokio::test]
async fn a_webhook_cannot_write_or_read_a_cache_that_it_has_not_waited_for() {
    let cluster = Cluster::shared().await;
    let target =
        json!({"apiVersion": "v1", "kind": "Secret", "namespace": "${namespace}", "name": "x"});
    let tries = |call: &str, args: &Value| json!({"do": call, "as": call.replace('.', "-"), "mayFail": true, "args": args, "body": {}});
    let said = ["api-create", "event", "http-send", "cache-list"]
        .map(|it| format!("${{{it}.error.message}}"));
    let steps = json!([
        tries("api.create", &target),
        tries("event", &json!({"reason": "Seen", "regarding": target})),
        tries("http.send", &json!({"method": "POST", "url": "http://127.0.0.1:1"})),
        tries("cache.list", &json!({"watch": "bans"})),
        {"do": "api.get", "args": target},
        {"do": "answer", "args": {"result": "deny", "message": said.join("|")}},
    ]);
    let writes = json!([{"apiVersion": "v1", "kind": "Secret", "verbs": ["create", "get"]}]);
    let settings = with(
        &hooked(&cluster, [(json!({"name": "eager"}), steps)]),
        json!({"config": {"descriptor": {"writes": writes}}}),
    );
    let _host = host(&cluster, &settings).start_ready().await;
    let reply = wait_for_reply(&cluster, "a", 403, "").await;
    for part in [
        "may not call api.create",
        "may not call runtime.event",
        "only GET and HEAD",
        "to what the webhook reads",
    ] {
        assert!(reply.body.contains(part), "{reply:?}");
    }
    assert_eq!(cluster.find("secrets", "x").await, None);
}

#[tokio::test]
async fn a_dry_run_warns_and_neither_denies_nor_mutates_nor_fails() {
    let cluster = Cluster::shared().await;
    guarded(&cluster).await;
    let changed = json!({"result": "allow", "unchanged": {}, "object": {"data": {"b": "hidden"}}});
    let webhooks = [
        guard(),
        (json!({"name": "default", "type": "mutating"}), answer(changed)),
        (json!({"name": "broken"}), json!([{"do": "fail", "args": "no"}])),
    ];
    let host = host(&cluster, &with(&hooked(&cluster, webhooks), json!({"dryRun": true})))
        .start_ready()
        .await;
    for part in ["would change /data/b", "would deny this: banned is banned", "would fail"] {
        let reply = wait_for_reply(&cluster, "banned", 201, part).await;
        assert_eq!(reply.json()["data"], json!({"a": "1"}));
    }
    host.kill().await;
    assert_eq!(offer(&cluster, "banned").await.status, 201);
}

#[tokio::test]
async fn a_webhook_on_a_subresource_gets_that_alone() {
    let cluster = Cluster::shared().await;
    let crd = Crd::unique("Gauge");
    cluster.install_crds(crd.definition()).await;
    let declared = json!({"name": "status", "apiVersion": crd.api_version(), "kind": crd.kind, "subresource": "status"});
    let steps = answer(json!({"result": "deny", "message": "not ${object.status.level}"}));
    let _host = host(&cluster, &hooked(&cluster, [(declared, steps)])).start_ready().await;
    cluster.create(crd.object("a", json!({}))).await;
    let path = cluster.path(&crd.resource(), "a").await + "/status?dryRun=All";
    let status = json!({"status": {"level": 3}});
    eventually("a denial", async || {
        cluster.request(Method::PATCH, &path, Some(&status)).await.body.contains("not 3")
    })
    .await;
    cluster.patch(&crd.resource(), "a", json!({"spec": {"level": 3}})).await;
}
