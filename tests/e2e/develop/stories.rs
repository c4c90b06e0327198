//! `berth test`: stories, stubs, and `--cluster`.

use berth_tests::*;

use super::{Cases, apply_child, assert_has, assert_refused, script, source, target};

/// A story of `scripted`, which begins with the source `default/a`. `steps` is YAML.
fn story(config: Value, steps: &str) -> Cases {
    let given = json!({"config": config, "objects": [source("a", json!({}))]});
    Cases::new(format!("name: it\ngiven: {given}\nsteps:\n{steps}"))
}

async fn passes_both_ways(cases: &Cases) {
    for flags in [&[][..], &["--cluster"]] {
        assert_has(&cases.run("scripted", flags).await.success(), &["0 failed"]);
    }
}

/// Asserts that it fails, and that `--update` fails too and saves nothing.
async fn is_a_fault(cases: &Cases, parts: &[&str]) {
    let text = cases.text();
    for flags in [&[][..], &["--update"]] {
        let output = cases.run("scripted", flags).await;
        assert_eq!((output.code, cases.text()), (Some(1), text.clone()), "{output:?}");
        assert_has(&output.stdout, parts);
    }
}

#[tokio::test]
async fn a_change_wakes_the_keys_that_read_it_and_time_those_that_asked() {
    let read = json!({"watch": "maps", "namespace": "default", "name": "${key.name}-input"});
    let config = script(json!([
        {"do": "answer", "if": "${gone}", "args": {"result": "done", "prune": true}},
        {"do": "cache.get", "as": "input", "args": read},
        apply_child("Secret", "${key.name}", json!({"value": "${input.value.data.value|text} ${now|text}"})),
        {"do": "answer", "args": {"result": "requeue", "afterMs": 60_000, "prune": true}},
    ]));
    let steps = "
- apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {role: source}}}]
  expect: {woken: [main default/b, main default/a], answers: {main default/a: requeue, main default/b: {requeue: 1m}}}
- wait: 30s
  apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a-input}, data: {value: x}}]
  expect:
    woken: [main default/a]
    writes: [{apply: Secret default/a, body: {stringData: {value: x 1735689630000}}}]
    answers: {main default/a: requeue}
    objects: [{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {value: eCAxNzM1Njg5NjMwMDAw}, stringData: null}]
- wait: 29s
  expect: {woken: []}
- wait: 1s
  expect: {woken: [main default/b], answers: {main default/b: requeue}}
- name: it leaves the selector
  apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {role: null}}}]
  expect: {writes: [{delete: Secret default/b}], absent: [Secret default/b]}
- name: a new object of its name has another UID
  delete: [ConfigMap default/a]
  run: none
- apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {role: source}}}]
  expect:
    answers: {main default/a: requeue}
    objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a, uid: uid-configmap-default-a-2}}]
";
    passes_both_ways(&story(config, steps)).await;
}

#[tokio::test]
async fn a_plugin_that_declares_namespaces_first_writes_what_is_in_them() {
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "namespace": "default", "name": "q", "child": true});
    let mut config = script(json!([{"do": "api.apply", "args": quota, "body": {"spec": {}}}]));
    let descriptor = &mut config["descriptor"];
    descriptor["watches"][1] =
        json!({"name": "maps", "apiVersion": "v1", "kind": "Namespace", "clusterScoped": true});
    descriptor["watches"][2]["kind"] = "ResourceQuota".into();
    descriptor["watches"].as_array_mut().unwrap().swap(0, 1);
    descriptor["writes"][1]["kind"] = "ResourceQuota".into();
    let expect = json!({"writes": [{"apply": "ResourceQuota default/q"}], "answer": "done"});
    let given = json!({"config": config, "objects": [source("a", json!({}))]});
    passes_both_ways(&Cases::new(json!({"name": "it", "given": given, "expect": expect}))).await;
}

#[tokio::test]
async fn an_error_fails_one_verb_so_many_times() {
    let mut apply = apply_child("ConfigMap", "c", json!({}));
    apply["mayFail"] = true.into();
    let config = script(json!([apply, {"do": "api.delete", "args": target("ConfigMap", "c")}]));
    let steps = "
- apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}]
  errors: [{object: ConfigMap default/c, verb: delete, times: 2, code: 500, reason: InternalError}]
  run: once
  expect: {writes: [], answers: {main default/a: error}}
- wait: 1s
  expect: {writes: [], answers: {main default/a: error}}
- wait: 1s
  run: once
  expect: {writes: [{delete: ConfigMap default/c}]}
";
    passes_both_ways(&story(config, steps)).await;
}

#[tokio::test]
async fn a_story_that_never_becomes_quiet_fails_and_is_not_updated() {
    let config = script(json!([{"do": "answer", "args": {"result": "requeue"}}]));
    let cases = story(config, "- name: first\n");
    let said = "cases.yaml:4: steps[0] (first): it never becomes quiet: main default/a was called 50 times";
    is_a_fault(&cases, &[said]).await;
}

#[tokio::test]
async fn a_request_that_no_stub_matches_is_named_and_never_leaves() {
    let origin = Origin::start().await;
    let send =
        json!({"do": "http.send", "args": {"method": "PUT", "url": origin.url("/${key.name}")}});
    let steps = format!(
        "- http: [{{request: PUT {}}}]\n- apply: [{}]\n",
        origin.url("/a"),
        source("b", json!({}))
    );
    let said = format!("cases.yaml:5: steps[1]: no stub matches PUT {}", origin.url("/b"));
    is_a_fault(&story(script(json!([send])), &steps), &[&said]).await;

    let given = json!({"config": script(json!([send])), "objects": [source("b", json!({}))],
        "http": [{"request": format!("PUT {}", origin.url("/a"))}]});
    let one_call = Cases::new(format!("name: it\ngiven: {given}\n"));
    is_a_fault(&one_call, &["cases.yaml:2: given.http: no stub matches PUT"]).await;
    is_a_fault(&story(script(json!([send])), "- name: no stubs\n"), &["no stub matches PUT"]).await;
    assert!(origin.requests().is_empty());

    // With settings, a stub grants nothing.
    one_call.put("own.yaml", "workers: 1");
    assert_has(
        &one_call.run("scripted", &["--settings", "own.yaml"]).await.stdout,
        &["add its host to allow.http"],
    );
}

#[tokio::test]
async fn update_fills_a_new_story_and_then_mends_only_what_a_step_states() {
    let config =
        script(json!([apply_child("ConfigMap", "copy", json!({"v": "${object.data.v|text}"}))]));
    let edit = "apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {v: one}}]";
    let cases = story(config, &format!("  # Mine.\n  - name: start\n\n  - {edit}\n"));
    assert_eq!(cases.run("scripted", &[]).await.code, Some(1));
    assert_has(&cases.run("scripted", &["--update"]).await.success(), &["1 updated"]);
    let filled = cases.text();
    assert_has(&filled, &["  # Mine.\n  - name: start\n    expect:\n      woken:", "    v: one\n"]);
    cases.run("scripted", &[]).await.success();

    cases.put("cases.yaml", filled.replace("{v: one}", "{v: two}"));
    assert_has(
        &cases.run("scripted", &[]).await.stdout,
        &["steps[1]: (- expected", "+         v: two"],
    );
    cases.run("scripted", &["--update"]).await.success();
    assert_eq!(cases.text(), filled.replace("v: one", "v: two"));
}

#[tokio::test]
async fn a_malformed_story_is_refused_with_its_step_and_left_as_it_is() {
    for (step, place, cause) in [
        ("wiat: 1s", ":5:", "did you mean \"wait\""),
        ("wait: soon", ":5: steps[1].wait", "30s"),
        ("wait: 900000h", ":5: steps[1].wait", "ten years"),
        ("run: twice", ":5:", "quiet"),
        ("apply: [{kind: Pod}]", ":5: steps[1].apply[0].apiVersion", "expected a string"),
        ("delete: [ConfigMap a]", ":5: steps[1].delete[0]", "NAMESPACE/NAME"),
        ("delete: [ConfigMap default/b]", ":5: steps[1].delete[0]", "not found"),
        (
            "errors: [{object: Moon a, code: 500, reason: R}]",
            ":5: steps[1].errors[0].object",
            "this kind",
        ),
        ("delete: [Moon a]", ":5: steps[1].delete[0]", "this kind"),
        ("http: [{request: example.com}]", ":5: steps[1].http[0].request", "a method and a URL"),
        ("http: [{request: GET http://a, status: 99}]", ":5: steps[1].http[0].status", "200"),
        ("errors: [{object: A, code: 200, reason: R}]", ":5: steps[1].errors[0].code", "400"),
        ("request: {path: /}", ":5: steps[1].request", "no handler"),
        ("expect: {response: {status: 200}}", ":5: steps[1].expect.response", "no `request`"),
        ("expect: {answers: {a: fine}}", ":5: steps[1].expect.answers.a", "expected done"),
        ("name: x\nexpect: {answer: done}", ":6: expect", "in its steps"),
    ] {
        let cases = story(script(json!([])), &format!("- expect: {{}}\n- {step}\n"));
        let text = cases.text();
        assert_refused(&cases.run("scripted", &["--update"]).await, &["cases.yaml", place, cause]);
        assert_eq!(cases.text(), text);
    }
}

#[tokio::test]
async fn on_a_cluster_schemas_defaults_and_managers_are_real_and_no_case_sees_another() {
    let service = json!({"apiVersion": "v1", "kind": "Service", "namespace": "default", "name": "s", "force": false});
    let apply =
        json!({"do": "api.apply", "args": service, "mayFail": true, "body": "${object.data.body}"});
    let say = json!({"result": "terminal", "message": "${last.value.spec.type|text} ${last.error.reason|text}"});
    let mut config = script(json!([apply, {"do": "answer", "args": say}]));
    config["descriptor"]["writes"][1]["kind"] = "Service".into();
    let case = |spec: Value, others: &[Value], said: &str| {
        let objects =
            [&[source("a", json!({"body": json!({"spec": spec}).to_string()}))], others].concat();
        let steps = [json!({"expect": {"answers": {"main default/a": {"terminal": said}}}})];
        json!({"name": "it", "given": {"config": config, "objects": objects}, "steps": steps})
            .to_string()
    };
    let ports = json!([{"port": 80}]);
    let theirs = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"},
        "spec": {"ports": ports, "type": "NodePort"}});
    let default = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": {"a": "b"}}});
    let cases = Cases::new(
        [
            case(json!({"type": "ClusterIP"}), &[theirs], "null Conflict"),
            case(json!({"ports": [{"port": 0}]}), &[default], "null Invalid"),
            case(json!({"ports": ports}), &[], "ClusterIP null"),
        ]
        .join("\n"),
    );
    assert_has(&cases.run("scripted", &["--cluster"]).await.success(), &["3 passed"]);
    assert_has(&cases.run("scripted", &[]).await.stdout, &["0 passed"]);

    let template = Cases::new(repository_file("plugins/templates/rust/tests/greeting.yaml"));
    assert_refused(
        &template.run("template", &["--cluster"]).await,
        &["given.objects[0]", "--crds"],
    );
    let crd = repository_file("plugins/templates/rust/crd.yaml");
    template.put("crd.yaml", &crd);
    template.run("template", &["--cluster", "--crds", "crd.yaml"]).await.success();
    template.put("crd.yaml", crd.replace("      subresources:\n        status: {}\n", ""));
    let output = template.run("template", &["--cluster", "--crds", "crd.yaml"]).await;
    assert_has(&output.stdout, &["FAILED", "greetings.example.com has no subresource status"]);
}

#[tokio::test]
async fn deletions_end_alike_offline_and_on_a_cluster() {
    let mut delete = target("ConfigMap", "${key.name}-owner");
    delete["propagation"] = "${object.data.policy}".into();
    let config =
        script(json!([{"do": "api.delete", "if": "${object.data.policy}", "args": delete}]));
    let family = |name: &str, policy: &str| {
        let (owner, mut dependant) =
            (format!("{name}-owner"), config_map(&format!("{name}-dependant"), json!({})));
        dependant["metadata"]["ownerReferences"] = json!([
            {"apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": format!("uid-configmap-default-{owner}")},
        ]);
        json!([config_map(&owner, json!({})), dependant, source(name, json!({"policy": policy}))])
    };
    let [orphan, foreground] = [family("o", "Orphan"), family("f", "Foreground")];
    let steps = format!(
        "
- apply: {orphan}
  expect:
    absent: [ConfigMap default/o-owner]
    objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: o-dependant, ownerReferences: null}}}}]
- apply: {foreground}
  expect: {{absent: [ConfigMap default/f-owner, ConfigMap default/f-dependant]}}
- apply:
    - {{apiVersion: v1, kind: Namespace, metadata: {{name: team}}}}
    - {{apiVersion: v1, kind: ConfigMap, metadata: {{namespace: team, name: b, labels: {{role: source}}}}}}
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {{namespace: team, name: c}}
      spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}
    - &held {{apiVersion: v1, kind: Secret, metadata: {{name: held, finalizers: [a/b], deletionTimestamp: '2020-01-01T00:00:00Z'}}}}
- delete: [Namespace team]
  expect: {{woken: [main team/b], absent: [Namespace team], objects: [*held]}}
"
    );
    passes_both_ways(&story(config, &steps)).await;
}
