//! What an API server says reaches the plugin and the operator, and is heeded.

use berth_tests::*;

use super::script::*;
use super::{labelled, wait_for_result};

#[tokio::test]
async fn a_long_error_reaches_the_plugin_whole_with_its_causes_and_the_status_with_its_end() {
    let stage = Stage::new().await;
    let kind = json!({"apiVersion": "batch/v1", "kind": "Job"});
    let container = json!({"name": "c", "image": "${object.data.image}"});
    let body = json!({"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}});
    let apply = json!({"do": "api.apply", "args": with(target("job"), kind.clone()), "body": body});
    let steps = json!([with(apply.clone(), json!({"as": "job", "mayFail": true})), apply]);
    let script =
        Script::new(steps).declare("writes", with(kind, json!({"verbs": ["create", "patch"]})));
    stage.apply(with(source("a"), json!({"data": {"image": "short"}}))).await;
    let host = stage.start(&script).await;
    call(&host, "a", 1).await;

    let image = "long".repeat(700);
    stage.set("a", "image", &image).await;
    let error = call(&host, "a", 2).await.results["job"]["error"].take();
    let message = error["message"].as_str().unwrap();
    assert!(message.contains(&image) && message.ends_with("field is immutable"), "{message}");
    let cause = &error["causes"][0];
    assert_eq!([&cause["field"], &cause["reason"]], ["spec.template", "FieldValueInvalid"]);
    let shown =
        host.wait_for_plugin(MAIN, |it| it["lastError"].is_string()).await["lastError"].take();
    assert!(shown.as_str().is_some_and(|it| it.len() < 2100 && it.ends_with("field is immutable")));
}

#[tokio::test]
async fn a_warning_is_logged_once_and_shown_with_each_call() {
    let stage = Stage::new().await;
    let misspelt = json!({"do": "api.patch", "args": target("out"), "body": {"daat": {}}});
    stage.apply(json!([source("a"), config_map("out", json!({}))])).await;
    let host = stage.start(&Script::new(json!([misspelt]))).await;
    call(&host, "a", 1).await;
    stage.set("a", "round", 2).await;
    call(&host, "a", 2).await;

    let warning = r#"unknown field "daat""#;
    let report = wait_for_result(&host, MAIN, &stage.key("a"), "done").await;
    assert_eq!(report["calls"][0]["steps"][0]["warnings"], json!([warning]));
    let lines = host.logs_saying("the API server warns");
    assert_eq!((lines.len(), &lines[0]["fields"]["warning"]), (1, &json!(warning)));
    let why = berth(["why", MAIN, &stage.key("a"), "--url", &host.url("")]).run().await.success();
    assert!(why.contains(warning), "{why}");
}

#[tokio::test]
async fn a_warning_about_a_watched_kind_is_logged_once() {
    let stage = Stage::new().await;
    let crd = Crd::unique("Thing");
    let mut definition = crd.definition();
    definition["spec"]["versions"][0]["deprecated"] = true.into();
    stage.install_crds(definition).await;
    let things = json!({"name": "things", "apiVersion": crd.api_version(), "kind": crd.kind});
    let host = stage.start(&Script::new(json!([])).declare("watches", things)).await;
    host.wait_for_log("gate opened").await;
    let lines = host.logs_saying("the API server warns");
    assert!(lines.len() == 1 && lines[0]["warning"].to_string().contains("is deprecated"));
}

#[tokio::test]
async fn retry_after_is_waited_out_within_the_call_or_else_before_the_next() {
    // The second timeout leaves no room for the wait.
    for (timeout, failures) in [("1m", 0), ("5s", 1)] {
        let stage = Stage::new().await;
        let out = Match::writes().name("out");
        stage.proxy.throttle(out.clone().times(1), 3);
        stage.apply(source("a")).await;
        let script = Script::new(json!([apply("out", json!({}))]));
        let host = stage.start(&script.setting("limits", json!({"timeout": timeout}))).await;
        wait_for_result(&host, MAIN, &stage.key("a"), "done").await;
        let requests = stage.proxy.requests(out);
        assert!(requests.len() == 2 && requests[1].at - requests[0].at >= seconds(3));
        assert_eq!(host.plugin(MAIN).await["reconciles"]["error"], failures);
    }
}

#[tokio::test]
async fn a_request_that_priority_and_fairness_rejects_waits_as_it_is_told() {
    let api_server_flags = vec!["--enable-priority-and-fairness=true".into()];
    let stage =
        Stage::on(Cluster::own_with(Options { api_server_flags, ..Options::default() }).await);
    let user = stage.user(json!([{"apiGroups": [""], "resources": [MAPS], "verbs": ["*"]}])).await;
    let rule =
        json!({"verbs": ["patch"], "apiGroups": [""], "resources": [MAPS], "namespaces": ["*"]});
    let flow = |kind, spec| json!({"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": kind, "metadata": {"name": "jail"}, "spec": spec});
    let no_seats = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let subjects = json!([{"kind": "User", "user": {"name": user.username()}}]);
    stage
        .apply(flow("PriorityLevelConfiguration", json!({"type": "Limited", "limited": no_seats})))
        .await;
    stage
        .apply(flow(
            "FlowSchema",
            json!({
                "matchingPrecedence": 100, "priorityLevelConfiguration": {"name": "jail"},
                "rules": [{"subjects": subjects, "resourceRules": [rule]}],
            }),
        ))
        .await;
    let script = Script::new(json!([apply("out", json!({}))]));
    let host = stage.host_with(&script).user(user.access()).start_ready().await;

    // Even such a level has one seat. A patch takes it, and waits for a webhook that never answers.
    stage.apply(labelled(config_map("slow", json!({})), json!({"slow": "yes"}))).await;
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hook = json!({
        "name": "silent.tests.berth.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://{}", silent.local_addr().unwrap())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": [MAPS], "operations": ["UPDATE"]}],
        "objectSelector": {"matchLabels": {"slow": "yes"}}, "timeoutSeconds": 30,
    });
    stage.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "silent"}, "webhooks": [hook],
    })).await;
    let (api, path) = (user.api().await, stage.path(MAPS, "slow").await);
    let occupy = async {
        loop {
            api.request(http::Method::PATCH, &path, Some(&json!({}))).await;
        }
    };
    let rejected = async {
        silent.set_nonblocking(true).unwrap();
        let _held = eventually("a call of the webhook", async || silent.accept().ok()).await;
        stage.apply(source("a")).await;
        stage.proxy.wait_for_requests(Match::writes().name("out"), 2).await
    };
    let requests =
        tokio::select! { requests = rejected => requests, () = occupy => unreachable!() };
    assert_eq!(requests[0].status, Some(429));
    assert!(requests[1].at - requests[0].at >= seconds(1));
    drop(silent);
    stage.wait_exists(MAPS, "out").await;
    assert_eq!(host.plugin(MAIN).await["reconciles"]["error"], 0);
}

#[tokio::test]
async fn a_status_write_to_a_kind_without_that_subresource_says_so_and_works_once_it_has_one() {
    let stage = Stage::new().await;
    let crd = Crd::unique("Thing");
    let mut without = crd.definition();
    without["spec"]["versions"][0]["subresources"] = json!({});
    stage.install_crds(without).await;
    stage.apply(crd.object("it", json!({}))).await;
    let status =
        json!({"apiVersion": crd.api_version(), "kind": crd.kind, "subresource": "status"});
    let patch = |name: &str| {
        let args = with(target(name), status.clone());
        json!({"do": "api.patch", "as": name, "mayFail": true, "args": args, "body": {"status": {"a": 1}}})
    };
    let script = Script::new(json!([patch("it"), patch("absent")]));
    let script = script.declare("writes", with(status.clone(), json!({"verbs": ["patch"]})));
    stage.apply(source("a")).await;
    let host = stage.start(&script).await;
    let error = call(&host, "a", 1).await.results["it"]["error"].take();
    assert_eq!(error["reason"], "KindNotServed");
    assert!(error["message"].as_str().unwrap().contains("has no subresource status"), "{error}");

    stage.install_crds(crd.definition()).await;
    let round = std::cell::Cell::new(1);
    eventually("the subresource to be served", async || {
        round.set(round.get() + 1);
        stage.set("a", "round", round.get()).await;
        let results = call(&host, "a", round.get()).await.results;
        results["it"]["ok"] == true && results["absent"]["error"]["reason"] == "NotFound"
    })
    .await;
}
