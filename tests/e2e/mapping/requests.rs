//! Requests as a Kubernetes client makes them, and the role that bounds them.

use super::*;

const MERGE: &str = "application/merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

/// `line` is a method and a path, which may be relative to the key's namespace.
fn request(name: &str, line: &str, more: Value, body: Value) -> Value {
    let (method, path) = line.split_once(' ').unwrap();
    let base = if path.starts_with('/') { "" } else { "/api/v1/namespaces/${key.namespace}/" };
    let head = json!({"method": method, "path": format!("{base}{path}")});
    attempt(name, "api.request", with(head, more), body)
}

fn bare(name: &str, line: &str) -> Value {
    request(name, line, json!({}), Value::Null)
}

/// The server's status code, or the reason of the host's refusal.
fn outcome(call: &Call, step: &str) -> Value {
    match call.reason(step) {
        Value::Null => call.results[step]["value"]["status"].clone(),
        reason => reason.clone(),
    }
}

#[tokio::test]
async fn requests_are_held_to_the_role_the_namespaces_and_a_dry_run() {
    let stage = Stage::new().await;
    let elsewhere = stage.new_namespace(json!({})).await;
    let maps = ["x", "y", "z"].map(|name| config_map(name, json!({"k": "old"})));
    stage.create(json!([source("a"), maps[0], maps[1], maps[2], secret("s")])).await;
    let (new, data) = (config_map("new", json!({})), json!({"data": {"k": "v"}}));
    let only = |name: &str| json!({"query": {"fieldSelector": format!("metadata.name={name}")}});
    let outside = format!("GET /api/v1/namespaces/{}/configmaps/x", elsewhere.namespace());
    let apply = json!({"contentType": APPLY});
    let cases = [
        (bare("version", "GET /version"), json!(200)),
        (bare("discovery", "GET /apis/apps/v1"), json!(200)),
        (bare("absent", "GET configmaps/absent"), json!(404)),
        (request("list", "GET configmaps", only("x"), Value::Null), json!(200)),
        (
            request(
                "tried",
                "POST configmaps",
                json!({"query": {"dryRun": "All"}}),
                config_map("tried", json!({})),
            ),
            json!(201),
        ),
        (request("create", "POST configmaps", json!({}), new), json!(201)),
        (request("taken", "POST configmaps", json!({}), maps[0].clone()), json!(409)),
        (
            request(
                "patch",
                "PATCH configmaps/x",
                json!({"contentType": MERGE, "query": {"dryRun": ""}}),
                data,
            ),
            json!(200),
        ),
        (
            request(
                "delete",
                "DELETE configmaps/y",
                json!({}),
                json!({"propagationPolicy": "Background"}),
            ),
            json!(200),
        ),
        (request("sweep", "DELETE configmaps", only("z"), Value::Null), json!(200)),
        (request("apply", "PATCH secrets/s", apply.clone(), secret("s")), json!(200)),
        (request("creating", "PATCH secrets/t", apply, secret("t")), json!("NotDeclared")),
        (bare("verb", "DELETE secrets/s"), json!("NotDeclared")),
        (bare("resource", "GET pods"), json!("NotDeclared")),
        (bare("outside", &outside), json!("NotGranted")),
        (bare("everywhere", "GET /api/v1/configmaps"), json!("NotGranted")),
        (bare("global", "GET /api/v1/nodes"), json!("NotGranted")),
        (
            request("watch", "GET configmaps", json!({"query": {"watch": "true"}}), Value::Null),
            json!("BadRequest"),
        ),
    ];
    let mut steps = Vec::from_iter(cases.iter().map(|(step, _)| step.clone()));
    steps.push(get("x"));
    let role = json!([
        rule("", MAPS, &["*"]),
        rule("", "secrets", &["get", "patch"]),
        rule("", "nodes", &["list"])
    ]);
    let script = Script::new(steps.into()).describing("role", role);

    for (dry_run, left) in [(true, &["a", "x", "y", "z"][..]), (false, &["a", "new", "x"])] {
        let host = stage.start(&script.clone().setting("dryRun", json!(dry_run))).await;
        let call = call(&host, "a", 1).await;
        for (step, expected) in &cases {
            let name = step["as"].as_str().unwrap();
            assert_eq!(
                &outcome(&call, name),
                expected,
                "{name}, dry run {dry_run}: {}",
                call.results[name]
            );
        }
        assert_eq!(call.results["taken"]["value"]["body"]["reason"], "AlreadyExists");
        assert_eq!(call.results["list"]["value"]["body"]["items"][0]["metadata"]["name"], "x");
        assert_eq!(names(&stage.list(MAPS).await), left);
        let stored = stage.get(MAPS, "x").await;
        assert_eq!(stored["data"]["k"], if dry_run { "old" } else { "v" });
        assert_eq!(call.results["got"]["value"]["data"], stored["data"]);
    }
    let managers = stage.get(MAPS, "x").await["metadata"]["managedFields"].to_string();
    assert!(managers.contains("\"berth/main\""), "{managers}");
}

#[tokio::test]
async fn a_role_must_be_granted_and_the_printed_rbac_is_enough_for_it() {
    let stage = Stage::new().await;
    stage.create(source("a")).await;
    let steps = json!([
        request("made", "POST secrets", json!({}), secret("s")),
        attempt("cached", "cache.list", json!({"apiVersion": "v1", "kind": "Secret"}), Value::Null),
        bare("global", "GET /api/v1/nodes"),
    ]);
    let role = [rule("", "secrets", &["create", "list", "watch"]), rule("", "nodes", &["list"])];
    let script = Script::new(steps).describing("role", json!(role));
    let granting = |rules: Value| script.clone().setting("allow", json!({"rules": rules}));
    let user = stage.user(json!([])).await;
    let maps = rule("", MAPS, &["*"]);
    let host = stage.host_with(&granting(json!([maps]))).user(user.access()).start().await;
    let message = host.wait_for_state(MAIN, "failed").await["message"].to_string();
    assert!(message.contains("secrets") && message.contains("nodes"), "{message}");

    let directory = stage.temp_dir();
    let settings = stage.settings(&granting(json!([maps, role[0], role[1]])));
    write_atomically(&directory.join("main.yaml"), settings.to_string());
    write_atomically(&directory.join(settings["module"].as_str().unwrap()), module("scripted"));
    let rbac =
        berth(["rbac", "--no-lease", "--service-account", &user.service_account()]).arg(directory);
    let rbac = rbac.env("BERTH_CACHE_DIR", repository().join("target/compile-cache"));
    stage.apply(rbac.run().await.success()).await;
    // Only the server knows that a role's resource is cluster-scoped.
    user.set_rules(json!([role[1]])).await;
    host.put_settings(MAIN, settings);
    let call = call(&host, "a", 1).await;
    assert_eq!((outcome(&call, "made"), outcome(&call, "global")), (json!(201), json!(200)));
    assert_eq!(call.results["cached"]["names"], json!(["s"]));
}

#[tokio::test]
async fn a_keys_next_call_sees_its_requested_deletion_behind_a_late_watch() {
    let stage = Stage::new().await;
    stage.create(config_map("x", json!({}))).await;
    let script = Script::new(json!([
        {"do": "cache.list", "as": "seen", "args": {"watch": "others"}},
        {"do": "answer", "if": {"value": "${seen.count}", "equals": 0}, "args": {"result": "done"}},
        bare("delete", "DELETE configmaps/x"),
        {"do": "answer", "args": {"result": "requeue", "afterMs": 0}},
    ]));
    let role = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["delete"]}]);
    let host = stage.start(&script.describing("role", role)).await;
    stage.proxy.delay_events(watch_of("others"), seconds(2));
    stage.apply(source("a")).await;
    assert_eq!(outcome(&call(&host, "a", 1).await, "delete"), 200);
    assert_eq!(call(&host, "a", 2).await.results["seen"]["count"], 0);
}
