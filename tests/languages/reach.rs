//! The calls that reach beyond a key's own objects.

use berth_tests::http::{Request, send};
use berth_tests::*;

use crate::language::{Language, PLUGIN};
use crate::probes::{PROBES, prepared, probe, wait_for_status};

async fn start(language: &Language) -> (Cluster, Host) {
    let cluster = prepared().await;
    let host = language.reach(&cluster, json!({})).await.serve().start_ready().await;
    (cluster, host)
}

pub async fn a_handler_gets_the_request_and_its_caller_and_hides_its_failure(language: &Language) {
    let (cluster, host) = start(language).await;
    cluster.apply(config_map("a", json!({"note": "noted"}))).await;
    let user = cluster
        .user(json!([{"nonResourceURLs": [format!("/{PLUGIN}/*")], "verbs": ["put"]}]))
        .await;
    let put = async |path: &str, body: &str| {
        let request = Request::put(host.handler_url(&format!("/{PLUGIN}{path}")).await);
        let request = request.header("authorization", format!("Bearer {}", user.access().token));
        send(request.header("x-sent", "yes").body(body.to_owned()).unwrap()).await
    };
    eventually("the cache to show it", async || put("/maps/a?q=1", "").await.status == 201).await;

    let large = "\0🦀".repeat(600_000);
    let reply = put("/maps/a?q=1", &large).await;
    assert_eq!(reply.header("x-seen"), Some(&*format!("noted q=1 yes {}", user.username())));
    assert!(reply.body == large, "{} bytes came back", reply.body.len());

    let failed = put("/other", "").await;
    assert_eq!((failed.status, failed.body.contains("secret")), (500, false));
    eventually("the cause in the log", async || host.stderr().contains("a secret")).await;
}

pub async fn the_language_s_own_client_reaches_granted_hosts_and_no_other(language: &Language) {
    let (cluster, granted, other) =
        (prepared().await, Origin::start().await, Origin::start().await);
    let host = language.reach(&cluster, json!({"http": [granted.address]})).await;
    let _host = host.start_ready().await;
    probe(&cluster, "p", "call", &granted.url("/echo?a=b")).await;
    wait_for_status(&cluster, "p", &json!({"called": "200 9 sent 🦀"})).await;
    let seen = &granted.requests()[0];
    assert_eq!((seen.method().as_str(), seen.uri().to_string()), ("POST", "/echo?a=b".into()));
    assert_eq!(seen.headers()["x-sent"], "yes");

    probe(&cluster, "p", "call", &format!("https://{}/", other.address)).await;
    wait_for_status(&cluster, "p", &json!({"called": "NotGranted"})).await;
    assert!(other.requests().is_empty());
}

pub async fn conditions_metrics_readiness_and_an_event_about_another_object(language: &Language) {
    let (cluster, host) = start(language).await;
    probe(&cluster, "p", "report", "map").await;
    let conditions = async |count: usize| {
        let has_them =
            |it: &Value| it["status"]["conditions"].as_array().is_some_and(|it| it.len() == count);
        let mut status = cluster.wait_for(PROBES, "p", has_them).await["status"].take();
        for condition in status["conditions"].as_array_mut().unwrap() {
            let time = condition.as_object_mut().unwrap().remove("lastTransitionTime").unwrap();
            assert!(time.as_str().unwrap().ends_with('Z'));
        }
        status
    };
    let condition = |type_, status, reason, message| json!({"type": type_, "status": status, "reason": reason, "message": message, "observedGeneration": 1});
    let waiting =
        [condition("Found", "False", "Missing", "map"), condition("Waiting", "Unknown", "", "")];
    assert_eq!(conditions(2).await, json!({"conditions": waiting}));

    let map = cluster.apply(config_map("map", json!({"a": "b"}))).await;
    let found =
        json!({"verdict": "Current", "conditions": [condition("Found", "True", "Seen", "map")]});
    assert_eq!(conditions(1).await, found);
    let event = cluster.wait_for_event(&map, "Seen").await;
    assert_eq!((&event["type"], &event["message"]), (&json!("Warning"), &json!("p")));

    let sum = async |name: &str, labels| host.metrics().await.sum(&format!("berth_{name}"), labels);
    eventually_eq("the gauge", Some(3.0), async || sum("custom_level", &[("probe", "p")]).await)
        .await;
    assert!(
        sum("custom_reports_total", &[]).await >= Some(2.0)
            && sum("observed_delay_seconds_sum", &[]).await >= Some(0.5)
    );
    cluster.delete(PROBES, "p").await;
    eventually_eq("the gauge to go", None, async || sum("custom_level", &[]).await).await;
    assert!(sum("custom_reports_total", &[]).await.is_some());
}

pub async fn children_go_to_members_and_get_no_owner_reference_on_request(language: &Language) {
    let cluster = prepared().await;
    let members = cluster.temp_dir();
    write_atomically(&members.join("east.yaml"), cluster.admin().kubeconfig().to_string());
    let host = language.reach(&cluster, json!({})).await.flag("--members-dir", &members);
    let _host = host.start_ready().await;
    probe(&cluster, "p", "spread", "Zmlyc3Q=").await;
    wait_for_status(&cluster, "p", &json!({"members": {"east": "Zmlyc3Q="}})).await;
    for (name, is_in_member) in [("lone", false), ("east", true)] {
        let metadata = &cluster.get("secrets", name).await["metadata"];
        let mark = metadata["annotations"]["berth.dev/child"].as_str().unwrap();
        assert_eq!(
            (&metadata["ownerReferences"], mark.contains("\"member\"")),
            (&Value::Null, is_in_member)
        );
    }
}

pub async fn a_declared_controller_runs_with_its_parameters(language: &Language) {
    let (cluster, _host) = start(language).await;
    let mut map = config_map("map", json!({}));
    map["metadata"]["labels"] = json!({"stamp": ""});
    cluster.apply(map).await;
    for stamp in ["one", "two"] {
        probe(&cluster, "p", "declare", stamp).await;
        cluster.wait_for("configmaps", "map", |it| it["data"]["stamp"] == stamp).await;
        wait_for_status(&cluster, "p", &json!({"ready": true})).await;
    }
}

pub async fn an_extra_rule_needs_its_grant(language: &Language) {
    let cluster = prepared().await;
    let verbs = ["get", "list", "watch", "create", "patch", "delete"];
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]);
    let host = language.reach(&cluster, json!({"rules": rules})).await.start().await;
    let plugin = host.wait_for_state(PLUGIN, "failed").await.to_string();
    assert!(
        ["serviceaccounts", "impersonate", "one"].iter().all(|it| plugin.contains(it)),
        "{plugin}"
    );
}

pub async fn an_absent_object_and_what_the_sandbox_lacks_are_told_as_such(language: &Language) {
    let (cluster, host) = start(language).await;
    probe(&cluster, "p", "absent", "nothing").await;
    wait_for_status(&cluster, "p", &json!({"absent": true})).await;
    probe(&cluster, "p", "lack", "/nothing").await;
    let says_so = |it: &Value| it["lastError"].as_str().is_some_and(|it| it.contains("a plugin "));
    host.wait_for_plugin(PLUGIN, says_so).await;
}
