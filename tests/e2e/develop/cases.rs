//! `berth test`.

use berth_tests::*;

use super::{Cases, apply_child, assert_has, assert_refused, offline, script, source, target};

/// A case of `scripted`, for the source `default/a`.
fn scripted(steps: Value, others: &[Value], expect: Value) -> Value {
    let objects = [&[source("a", json!({}))], others].concat();
    json!({"name": "it", "given": {"config": script(steps), "objects": objects}, "expect": expect})
}

fn answer(message: &str) -> Value {
    json!({"do": "answer", "args": {"result": "terminal", "message": message}})
}

#[tokio::test]
async fn the_template_passes_its_cases_and_so_does_the_manual() {
    let template = Cases::new(repository_file("plugins/templates/rust/tests/greeting.yaml"));
    assert_has(&template.run("template", &[]).await.success(), &["1 passed"]);

    let manual = repository_file("docs/testing.md");
    let examples = manual.split("```").filter_map(|block| block.strip_prefix("yaml\n"));
    let examples = Vec::from_iter(examples.filter(|block| block.starts_with("name: ")));
    let output = Cases::new(examples.join("---\n")).run("sample", &[]).await;
    assert_has(&output.success(), &["2 passed"]);
}

#[tokio::test]
async fn a_failing_case_shows_a_diff_and_update_mends_only_that_case() {
    let good = repository_file("plugins/sample/tests/foo.yaml");
    let (first, rest) = good.split_once("---\n").unwrap();
    let wrong = format!("# Mine.\n{}---\n{rest}", first.replace("  replicas: 2", "  replicas: 7"));
    let cases = Cases::new(&wrong);

    let failed = cases.run("sample", &[]).await;
    assert_eq!((failed.code, cases.text()), (Some(1), wrong));
    let title = "FAILED  a new Foo gets a Deployment (cases.yaml:2)";
    let changed = ["-         replicas: 7", "+         replicas: 2"];
    assert_has(&failed.stdout, &[title, changed[0], changed[1], "5 passed, 1 failed"]);

    assert_has(&cases.run("sample", &["--update"]).await.success(), &["1 updated"]);
    assert!(cases.text().starts_with("# Mine.\n") && cases.text().ends_with(rest));
    assert_has(&cases.run("sample", &[]).await.success(), &["6 passed"]);
}

#[tokio::test]
async fn a_case_refuses_what_the_host_would_refuse() {
    let mut elsewhere = target("ConfigMap", "x");
    elsewhere["namespace"] = "other".into();
    let attempts = [
        ("cache.get", target("Pod", "x"), "NotDeclared"),
        ("cache.by-index", json!({"watch": "maps", "index": "no", "value": "x"}), "NotDeclared"),
        ("api.apply", target("Pod", "x"), "NotDeclared"),
        ("api.apply", elsewhere, "NotGranted"),
        ("api.apply", target("ConfigMap", "../x"), "NotGranted"),
        ("api.patch", target("ConfigMap", "absent"), "NotFound"),
        ("api.create", target("ConfigMap", "a"), "AlreadyExists"),
        ("http.send", json!({"url": "http://127.0.0.1:1/"}), "NotGranted"),
    ];
    let cases = attempts.map(|(call, args, reason)| {
        let attempt = json!({"do": call, "args": args, "body": {}, "mayFail": true});
        let steps = json!([attempt, answer("${last.error.reason}")]);
        scripted(steps, &[], json!({"answer": {"terminal": reason}})).to_string()
    });
    let cases = Cases::new(cases.join("\n"));
    cases.put("own.yaml", "namespaces: [default]\nallow: {http: ['127.0.0.1:1']}");
    assert_has(&cases.run("scripted", &["--settings", "own.yaml"]).await.success(), &["8 passed"]);

    cases.put("own.yaml", "allow: {rules: []}");
    let ungranted = cases.run("scripted", &["--settings", "own.yaml", "--update"]).await;
    assert_eq!(ungranted.code, Some(1));
    assert_has(&ungranted.stdout, &["the host would not run the plugin", "configmaps", "8 failed"]);
}

#[tokio::test]
async fn caches_keep_to_selectors_indexes_and_pages_and_only_live_reads_see_a_write() {
    let others = Vec::from_iter((0..600).map(|number| {
        let mut map = config_map(&format!("m{number}"), json!({}));
        map["metadata"]["labels"] = json!({"team": if number < 2 { "red" } else { "blue" }});
        map
    }));
    let new = json!({"watch": "maps", "namespace": "default", "name": "new"});
    let steps = json!([
        {"do": "cache.list", "as": "sources", "args": {"watch": "sources"}},
        {"do": "cache.list", "as": "all", "args": {"watch": "maps"}},
        {"do": "cache.by-index", "as": "red", "args": {"watch": "maps", "index": "team", "value": "red"}},
        apply_child("ConfigMap", "new", json!({"k": "v"})),
        {"do": "cache.get", "as": "cached", "args": new},
        {"do": "api.get", "as": "live", "args": target("ConfigMap", "new")},
        answer("${sources.names} ${all.count}/${all.pages} ${red.names} ${cached.value} ${live.value.data.k}"),
    ]);
    let expect = json!({
        "writes": [{"apply": "ConfigMap default/new", "body": {"data": {"k": "v"}}}],
        "answer": {"terminal": r#"["a"] 601/2 ["m0","m1"] null v"#},
    });
    Cases::new(scripted(steps, &others, expect)).run("scripted", &[]).await.success();
}

#[tokio::test]
async fn time_and_chance_are_given_and_finalizers_come_and_go() {
    let steps = json!([{"do": "random", "args": 4}, answer("${now} ${last.value}")]);
    let mut chance = scripted(steps, &[], Value::Null);
    chance["given"]["time"] = "2001-09-09T03:46:40+02:00".into();
    let cases = Cases::new(format!("name: it\ngiven: {}\n", chance["given"]));
    assert_eq!(cases.run("scripted", &[]).await.code, Some(1));
    cases.run("scripted", &["--update"]).await.success();
    assert_has(&cases.text(), &["terminal: 1000000000000 "]);
    cases.run("scripted", &[]).await.success();
    let seeded = format!("given: {{\"seed\": \"{}\", ", "ab".repeat(32));
    cases.put("cases.yaml", cases.text().replace("given: {", &seeded));
    assert_eq!(cases.run("scripted", &[]).await.code, Some(1));

    let lives = [
        (json!([]), Value::Null, Some(json!(["berth.dev/scripted"]))),
        (json!(["berth.dev/scripted"]), json!("2025-01-01T00:00:00Z"), Some(json!([]))),
        (json!(["other"]), json!("2025-01-01T00:00:00Z"), None),
    ];
    let lives = lives.map(|(held, deleted, after)| {
        let expect = after.map_or(json!({"answer": "skipped"}), |after| {
            let body = json!([{"op": "add", "path": "/metadata/finalizers", "value": after}]);
            json!({"writes": [{"patch": "ConfigMap default/a", "body": body}], "answer": "done"})
        });
        let mut case = scripted(json!([]), &[], expect);
        case["given"]["config"]["descriptor"]["controllers"][0]["finalizer"] = "plugin".into();
        let metadata = &mut case["given"]["objects"][0]["metadata"];
        (metadata["finalizers"], metadata["deletionTimestamp"]) = (held, deleted);
        case.to_string()
    });
    assert_has(&Cases::new(lives.join("\n")).run("scripted", &[]).await.success(), &["3 passed"]);
}

#[tokio::test]
async fn a_panic_fails_its_case_with_a_backtrace_and_logs_stay_text() {
    let mut object = config_map("a", json!({}));
    object["metadata"]["labels"] = json!({"berth.dev/misbehave": "panic"});
    let case = json!({"name": "it", "given": {"objects": [object]}, "expect": {"answer": "done"}});
    let output = Cases::new(case).run("misbehave", &[]).await;
    assert_has(&output.stdout, &["asked to panic by a", "backtrace: ", "berth_sdk::controller::"]);

    let steps = json!([{"do": "log", "args": "a\u{1b}[2J\nok"}, answer("\u{1b}[2J")]);
    let case = scripted(steps, &[], json!({"answer": "done"}));
    let output = Cases::new(case).run("scripted", &[]).await;
    assert_has(&output.stdout, &[r"log info: a\u{1b}[2J\nok"]);
    assert!(!output.stdout.contains('\u{1b}'));
}

#[tokio::test]
async fn a_malformed_case_is_refused_with_its_place_and_left_as_it_is() {
    let good = repository_file("plugins/templates/rust/tests/greeting.yaml");
    for (old, new, place, cause) in [
        ("given:", "gvien:", ":2:", "did you mean \"given\""),
        ("      kind: Greeting\n", "", ":4: given.objects[0].kind", "expected a string"),
        ("kind: Greeting", "kind: Other", ":4: given.objects", "add the example.com/v1 Greeting"),
        ("default}", "default, labels: {a: 1}}", ":6:", "in quotes"),
        ("given:", "given:\n  time: noon", ":3: given.time", "such as 2025"),
        ("given:", "given:\n  controller: other", ":3: given.controller", "greeting"),
        ("given:", "given:\n  key: world", ":3: given.key", "NAMESPACE/NAME"),
        ("- patch:", "- delete: A b\n      patch:", ":14: expect.writes[1]", "one of apply"),
        ("answer: done", "answer: fine", ":19: expect.answer", "expected done"),
        ("answer: done", "answer: {requeue: soon}", ":19: expect.answer", "30s"),
        ("World}", "World", "cases.yaml:", "invalid YAML"),
        (&good, "# Nothing yet.\n", "cases.yaml", "no cases found"),
    ] {
        let text = good.replace(old, new);
        let cases = Cases::new(&text);
        assert_refused(&cases.run("template", &["--update"]).await, &["cases.yaml", place, cause]);
        assert_eq!(cases.text(), text);
    }
}

#[tokio::test]
async fn a_plugin_built_against_a_newer_interface_is_refused_with_both_versions_named() {
    let mut newer = module("template");
    for at in 0..newer.len() {
        if newer[at..].starts_with(b"@1.4.0") {
            newer[at + 3] = b'7';
        }
    }
    let cases = Cases::new(repository_file("plugins/templates/rust/tests/greeting.yaml"));
    cases.put("newer.wasm", &newer);
    let test = offline(["test", "cases.yaml", "--module", "newer.wasm"]);
    let output = test.current_dir(cases.0.path()).run().await;
    assert_refused(&output, &["newer.wasm", "1.7.0", "1.4.0"]);

    let cluster = Cluster::shared().await;
    let host = cluster.host().file("newer.wasm", newer).start().await;
    assert_has(&host.wait_for_state("newer", "failed").await.to_string(), &["1.7.0", "1.4.0"]);
}

#[tokio::test]
async fn a_case_keeps_the_cause_of_a_trap_and_not_the_hosts_words_for_it() {
    let mut object = config_map("a", json!({}));
    object["metadata"]["labels"] = json!({"berth.dev/misbehave": "stack"});
    let case = |answer: &str| {
        format!("name: it\ngiven: {}\nexpect:\n  answer: {answer}\n", json!({"objects": [object]}))
    };
    Cases::new(case("error")).run("misbehave", &[]).await.success();
    let cases = Cases::new(case("{trap: cpu}"));
    assert_has(&cases.run("misbehave", &[]).await.stdout, &["FAILED", "stack overflow"]);
    cases.run("misbehave", &["--update"]).await.success();
    assert!(cases.text().contains("trap: stack") && !cases.text().contains("overflow"));
    assert_has(&cases.run("misbehave", &[]).await.success(), &["1 passed"]);
}
