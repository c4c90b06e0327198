//! The tools, for a plugin with a mapper, a single instance and a role.

use std::fs;

use berth_tests::*;

use super::recordings::{first_recording, recordings, replay};
use super::{Cases, assert_has, assert_refused, offline, source};

const MAPS: &str = "/api/v1/namespaces/${key.namespace}/configmaps";

/// The config of `scripted`. A source wakes the key in its `data.to`, and is indexed by that.
fn operator(steps: Value) -> Value {
    let to = "${object.data.to}";
    let key =
        json!({"controller": "main", "namespace": "${object.metadata.namespace}", "name": to});
    let role = json!([
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]},
        {"apiGroups": ["", "events.k8s.io"], "resources": ["events"], "verbs": ["create"]},
        {"apiGroups": ["apps"], "resources": ["deployments", "deployments/status", "deployments/scale"], "verbs": ["*"]},
    ]);
    json!({
        "quiet": true,
        "steps": steps,
        "mapper": [
            {"do": "leak", "if": "${object.data.trap}", "args": 1_u64 << 30},
            {"do": "cache.get", "if": "${object.data.fail}", "args": {"watch": "none", "name": "a"}},
            {"do": "answer", "args": {"keys": [key], "indexes": [{"index": "to", "values": [to]}]}},
        ],
        "descriptor": {
            "mapper": true, "single": true, "role": role,
            "watches": [{
                "name": "sources", "apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "role=source",
                "mapped": true, "indexes": [{"name": "to", "mapped": true}],
            }],
            "controllers": [{"name": "main", "mapped": true}],
        },
    })
}

fn request(method: &str, path: &str, body: Value) -> Value {
    json!({"do": "api.request", "args": {"method": method, "path": path}, "body": body})
}

/// It begins with the source `default/a`, which wakes `default/x`. `rest` is YAML.
fn case(config: Value, more: &[Value], rest: &str) -> Cases {
    let objects = [&[source("a", json!({"to": "x"}))], more].concat();
    Cases::new(format!(
        "name: it\ngiven: {}\n{rest}",
        json!({"config": config, "objects": objects})
    ))
}

async fn passes_both_ways(cases: &Cases) {
    for flags in [&[][..], &["--cluster"]] {
        assert_has(&cases.run("scripted", flags).await.success(), &["1 passed"]);
    }
}

#[tokio::test]
async fn a_mapper_finds_a_storys_keys_and_a_role_lets_them_read_update_and_delete() {
    let index =
        json!({"watch": "sources", "namespace": "default", "index": "to", "value": "${key.name}"});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": "web"});
    let status = "/apis/apps/v1/namespaces/default/deployments/web/status";
    let mut clear = request("DELETE", MAPS, Value::Null);
    clear["args"]["query"] = json!({"labelSelector": "old"});
    let event = json!({
        "metadata": {"name": "same"}, "reason": "Counted", "note": "${found.names|text}",
        "regarding": {"kind": "Deployment", "namespace": "default", "name": "web"},
    });
    let config = operator(json!([
        {"do": "cache.by-index", "as": "found", "args": index},
        {"do": "cache.get", "as": "web", "args": deployment},
        request("PUT", status, json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": "${web.value.metadata}",
            "status": {"replicas": "${found.count}"},
        })),
        clear,
        request("GET", &status.replace("status", "scale"), Value::Null),
        {"do": "answer", "unless": {"value": "${last.value.body.kind}", "equals": "Scale"}, "args": {"result": "error"}},
        request("POST", "/apis/events.k8s.io/v1/namespaces/default/events", event),
    ]));
    let labels = json!({"app": "web"});
    let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {
        "replicas": 3, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i"}]}},
    }, "status": {"unavailableReplicas": 1}});
    let steps = r#"steps:
- apply:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: p, labels: {old: ""}}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: q, labels: {old: ""}, finalizers: [a.io/b]}}
  expect:
    woken: [main default/x]
    writes:
      - {update: Deployment default/web, subresource: status, body: {status: {replicas: 1}}}
      - delete: ConfigMap default/p
      - delete: ConfigMap default/q
    events: [{reason: Counted, message: '["a"]', regarding: Deployment default/web}]
    objects:
      - {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, generation: 1}, spec: {replicas: 3}, status: {unavailableReplicas: null}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: q, deletionTimestamp: "2025-01-01T00:00:00Z"}}
    absent: [ConfigMap default/p]
- name: neither a read nor time wakes a mapped key
  wait: 100h
  apply: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 4}}]
  expect: {woken: []}
- apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {role: source}}, data: {to: x}}]
  expect:
    writes: [{update: Deployment default/web, subresource: status, body: {status: {replicas: 2}}}]
    events: [{reason: Counted, message: '["a","b"]'}]
"#;
    passes_both_ways(&case(config, &[web], steps)).await;
}

#[tokio::test]
async fn an_update_replaces_an_object_and_can_be_stale_or_release_a_finalizer() {
    let target =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "x"});
    let body = json!({"data": {"new": "1"}, "metadata": {
        "uid": "${got.value.metadata.uid}", "resourceVersion": "${got.value.metadata.resourceVersion}",
    }});
    let update = json!({"do": "api.update", "args": target, "body": body});
    let mut again = update.clone();
    again["mayFail"] = true.into();
    let mut config = operator(json!([
        {"do": "api.get", "as": "got", "args": target},
        update,
        again,
        {"do": "answer", "args": {"result": "terminal", "message": "${last.error.reason}"}},
    ]));
    config["descriptor"]["writes"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["get", "update"]}]);
    let expect = |reason: &str, rest: &str| {
        format!(
            "steps:\n- expect:\n    writes: [{{update: ConfigMap default/x, body: {{data: {{new: '1'}}}}}}]\n    answers: {{main default/x: {{terminal: {reason}}}}}\n    {rest}"
        )
    };
    let mut old = config_map("x", json!({"old": "1"}));
    let replaced = "objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {old: null, new: '1'}}]";
    passes_both_ways(&case(config.clone(), &[old.clone()], &expect("Conflict", replaced))).await;
    old["metadata"] =
        json!({"name": "x", "finalizers": ["a.io/b"], "deletionTimestamp": "2025-01-01T00:00:00Z"});
    passes_both_ways(&case(config, &[old], &expect("NotFound", "absent: [ConfigMap default/x]")))
        .await;
}

#[tokio::test]
async fn a_mapper_that_fails_or_traps_fails_the_step_and_a_lost_instance_comes_back() {
    let config = operator(json!([]));
    let break_it = |how| {
        format!(
            "steps:\n- name: it starts\n- apply: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: b, labels: {{role: source}}}}, data: {{to: z, {how}: '1'}}}}]\n"
        )
    };
    let unstated = case(config.clone(), &[], &(break_it("fail") + "  expect: {woken: []}"));
    let output = unstated.run("scripted", &[]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_has(
        &output.stdout,
        &["mapper ConfigMap default/b: error", "the mapper fails on", "NotDeclared"],
    );

    let mended = "  expect: {woken: [main default/x], answers: {mapper ConfigMap default/b: error}}
- apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {trap: null}}]
  run: once
  expect: {woken: [], answers: {mapper ConfigMap default/b: error}}
- wait: 5s
  expect: {woken: [main default/z]}
";
    assert_has(
        &case(config, &[], &(break_it("trap") + mended)).run("scripted", &[]).await.success(),
        &["1 passed"],
    );
}

#[tokio::test]
async fn a_mapper_that_hears_of_its_own_writes_for_ever_never_becomes_quiet() {
    let mut config = operator(json!([]));
    let mut touch = request(
        "PATCH",
        "/api/v1/namespaces/default/configmaps/a",
        json!({"data": {"was": "${object.metadata.resourceVersion}"}}),
    );
    touch["args"]["contentType"] = "application/merge-patch+json".into();
    config["mapper"] = json!([touch]);
    let output = case(config, &[], "steps: [{expect: {}}]").run("scripted", &[]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_has(&output.stdout, &["never becomes quiet: the mapper"]);
}

#[tokio::test]
async fn one_call_of_a_mapped_controller_has_any_key_its_variables_and_discovery() {
    let found = |path| {
        [
            request("GET", path, Value::Null),
            json!({"do": "event", "args": {
                "reason": "Found", "message": "${last.value.body|text}",
                "regarding": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "a"},
            }}),
        ]
    };
    let mut steps = [found("/api"), found("/apis/apps"), found("/apis/node.k8s.io/v1")].concat();
    steps.push(json!({"do": "env"}));
    steps.push(json!({"do": "answer", "args": {"result": "error", "message": "${key.name} ${last.value.A}"}}));
    let given =
        json!({"config": operator(steps.into()), "key": "default/absent", "env": {"A": "b"}});
    let cases = Cases::new(format!("name: it\ngiven: {given}\n"));
    cases.run("scripted", &["--update"]).await.success();
    assert_has(
        &cases.text(),
        &["APIVersions", "preferredVersion", "runtimeclasses", "error: absent b"],
    );
    passes_both_ways(&cases).await;

    let cases =
        Cases::new(format!("name: it\ngiven: {}\n", json!({"config": operator(json!([]))})));
    assert_refused(&cases.run("scripted", &[]).await, &["given.key", "give the key"]);
}

#[tokio::test]
async fn inspect_shows_the_role_the_mapper_and_the_single_instance() {
    let directory = Cases::new(json!({"config": operator(json!([]))}));
    let inspect = || {
        let inspect = offline(["inspect", "--settings", "cases.yaml"]).arg(module_path("scripted"));
        inspect.current_dir(directory.0.path())
    };
    let text = inspect().run().await.success();
    let parts = [
        "keys from the mapper",
        "mapped indexes to",
        "Role,",
        "has a mapper",
        "has a single instance",
    ];
    assert_has(&text, &parts);
    assert!(!text.contains("singleton"), "{text}");
    let report: Value = inspect().args(["-o", "json"]).run().await.success().parse().unwrap();
    let shown = [
        "/mapper",
        "/single",
        "/controllers/0/mapped",
        "/watches/0/mappedIndexes",
        "/role/0/verbs",
    ];
    assert_eq!(json!(shown.map(|it| report.pointer(it))), json!([true, true, true, ["to"], ["*"]]));
}

#[tokio::test]
async fn a_mapped_keys_requests_replay_and_become_a_case_and_secrets_stay_out() {
    let (scratch, cluster) = (Scratch::new("berth-test-").unwrap(), Cluster::shared().await);
    cluster.apply(config_map("x", json!({"colour": "red"}))).await;
    cluster.apply(source("a", json!({"to": "x"}))).await;
    let path = format!("{MAPS}/x");
    let (mut read, mut refused) =
        (request("GET", &path, Value::Null), request("POST", MAPS, config_map("Odd", json!({}))));
    (read["as"], refused["as"]) = ("read".into(), "refused".into());
    let changed = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": "${read.value.body.metadata}", "data": {"colour": "blue"}});
    let message = "${read.value.body.data.colour} ${refused.value.status} ${last.value.A}";
    let config = operator(json!([
        read, request("PUT", &path, changed), refused, {"do": "env"},
        {"do": "answer", "args": {"result": "terminal", "message": message}},
    ]));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "b"}});
    let mut secretive = operator(json!([
        request("POST", "/api/v1/namespaces/${key.namespace}/secrets", secret),
        {"do": "answer", "args": {"result": "terminal"}},
    ]));
    secretive["descriptor"]["single"] = false.into();
    secretive["descriptor"]["role"][0]["resources"] = json!(["secrets"]);
    let mut from_file = config.clone();
    from_file["steps"] = json!([{"do": "answer", "args": {"result": "terminal"}}]);
    let token = scratch.path().join("token");
    fs::write(&token, "hunter2").unwrap();
    let other = |config: Value| json!({"module": "scripted.wasm", "namespaces": [cluster.namespace()], "config": config});
    let mut from_file = other(from_file);
    (from_file["configFrom"], from_file["envFromConfig"]) =
        (json!({"token": {"file": token}}), json!({"TOKEN": "token"}));
    let host = cluster.host().confined("scripted", json!({"config": config, "env": {"A": "b"}}));
    let host = host.settings("secretive", other(secretive)).settings("variable", from_file);
    let directory = scratch.path().join("recordings");
    let host = host.flag("--record", &directory).start_ready().await;

    let file = first_recording(&directory, "scripted_main").await;
    eventually("both to be left out", async || host.logs_saying("call not recorded").len() == 2)
        .await;
    assert_eq!(recordings(&directory, "_main_"), std::slice::from_ref(&file));
    let story = replay(&file).run().await.success();
    assert_has(
        &story,
        &["2. api.request PUT /api/v1/", "configmaps: 422", "red 422 b", "as recorded"],
    );

    let cases = Cases::new(replay(&file).arg("--to-test").run().await.success());
    assert_has(&cases.text(), &["- update: ConfigMap ", "verb: create", "terminal: red 422 b"]);
    assert_has(&cases.run("scripted", &[]).await.success(), &["1 passed"]);

    let mut recording: Value = fs::read_to_string(&file).unwrap().parse().unwrap();
    recording["steps"].as_array_mut().unwrap().remove(0);
    fs::write(&file, recording.to_string()).unwrap();
    let output = replay(&file).run().await;
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_has(&output.stdout, &["colour: blue", "single instance, whose memory and goroutines"]);
}
