//! Webhooks and conversions, in cases and in recordings.

use std::fs;
use std::path::{Path, PathBuf};

use berth_tests::http::Method;
use berth_tests::*;

use super::recordings::{first_recording, recordings, replay};
use super::{Cases, assert_has, assert_refused, offline};

/// The config of `scripted`. What `guard` does depends on the object's name.
fn admitting() -> Value {
    let named = |name| json!({"value": "${name}", "equals": name});
    let answer = |name, answer| json!({"do": "answer", "if": named(name), "args": answer});
    let denial = json!({
        "result": "deny", "message": "${name} is banned", "warnings": ["ask first"],
        "causes": [{"field": "metadata.name", "message": "${ban.value.data.why}"}],
    });
    let echo =
        "${operation} ${namespace} ${user.name} ${user.groups} ${dryRun} ${oldObject.data.a}";
    let guard = json!([
        {"do": "cache.get", "as": "ban", "args": {"watch": "bans", "namespace": "${namespace}", "name": "ban-${name}"}},
        {"do": "answer", "if": "${ban.value}", "args": denial},
        answer("echo", json!({"result": "deny", "message": echo})),
        answer("error", json!({"result": "error", "message": "no luck"})),
        answer("garbled", json!("{")),
        {"do": "fail", "if": named("trap"), "args": "on purpose"},
        {"do": "sleep", "if": named("slow"), "args": 20_000},
    ]);
    let stamp = json!([{"do": "answer", "args": {
        "result": "allow", "unchanged": {}, "object": {"metadata": {"labels": {"by": "${user.name}"}}},
    }}]);
    let maps = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    let with = |mut more: Value| {
        more.as_object_mut().unwrap().extend(maps.as_object().cloned().unwrap());
        more
    };
    json!({"quiet": true, "webhooks": {"guard": guard, "stamp": stamp}, "descriptor": {
        "watches": [with(json!({"name": "bans"}))],
        "webhooks": [
            with(json!({"name": "guard", "type": "validating", "reads": ["bans"], "timeoutSeconds": 3, "operations": ["CREATE", "UPDATE", "DELETE"]})),
            with(json!({"name": "stamp", "type": "mutating", "objectSelector": "stamp"})),
        ],
    }})
}

/// The config of `scripted` for Widgets, whose `spec.size` in v1 is `spec.length` in v2.
fn converting() -> Value {
    let version = |name: &str, field: &str| {
        let spec = json!({"type": "object", "properties": {field: {"type": "integer"}}});
        let schema = json!({"type": "object", "properties": {"spec": spec}});
        json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}})
    };
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": {
        "group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [version("v1", "size"), version("v2", "length")],
    }});
    let named = |name| json!({"value": "${object.metadata.name}", "equals": name});
    let conversion = json!({"apiVersions": ["example.com/v1", "example.com/v2"], "kind": "Widget", "optional": true});
    json!({"quiet": true, "descriptor": {"crds": [crd], "conversions": [conversion]}, "conversion": [
        {"do": "fail", "if": named("trap"), "args": "on purpose"},
        {"do": "answer", "if": named("renamed"), "args": {"metadata": {"name": "other"}}},
        {"do": "answer", "if": {"value": "${apiVersion}", "equals": "example.com/v2"}, "args": {"spec": {"length": "${object.spec.size}"}}},
        {"do": "answer", "args": {"spec": {"size": "${object.spec.length}"}}},
    ]})
}

fn widget(version: &str, name: &str, spec: Value) -> Value {
    let version = format!("example.com/{version}");
    json!({"apiVersion": version, "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

fn map(name: &str) -> Value {
    config_map(name, json!({"a": "new"}))
}

fn stamped(name: &str) -> Value {
    let mut object = map(name);
    object["metadata"]["labels"] = json!({"stamp": "yes"});
    object
}

fn ban(name: &str) -> Value {
    config_map(&format!("ban-{name}"), json!({"why": "it is rude"}))
}

fn guard(name: &str) -> Value {
    json!({"webhook": "guard", "object": map(name)})
}

fn to_v2(name: &str) -> Value {
    json!({"apiVersion": "example.com/v2", "objects": [widget("v1", name, json!({"size": 3}))]})
}

fn admit(request: Value, expected: Value) -> Value {
    json!({"admit": request, "expect": {"admission": expected}})
}

fn convert(request: Value, expected: Value) -> Value {
    json!({"convert": request, "expect": {"conversion": expected}})
}

/// A story with a line for each field of a step, so that it can be updated.
fn story(config: Value, steps: &[Value]) -> String {
    let step = |step: &Value| {
        let fields = step.as_object().unwrap().iter().map(|(name, it)| format!("{name}: {it}"));
        format!("  - {}\n", Vec::from_iter(fields).join("\n    "))
    };
    let mut given = json!({"config": config, "objects": [ban("rude")]});
    given["objects"][0]["metadata"]["namespace"] = "default".into();
    format!("name: it\ngiven: {given}\nsteps:\n{}", String::from_iter(steps.iter().map(step)))
}

#[tokio::test]
async fn a_story_states_every_answer_of_a_webhook_offline_and_on_a_real_api_server() {
    let echo = |text: &str| json!({"answer": {"deny": text}});
    let stored = json!({"apply": [config_map("echo", json!({"a": "stored"}))]});
    let old = config_map("echo", json!({"a": "old"}));
    let mut generated = stamped("");
    generated["metadata"] = json!({"generateName": "a-", "labels": {"stamp": "yes"}});
    let steps = [
        admit(guard("kind"), json!({"answer": "allow", "warnings": [], "object": map("kind")})),
        admit(guard("rude"), json!({"answer": "deny"})),
        admit(
            guard("rude"),
            json!({
                "answer": {"deny": "rude is banned"}, "warnings": ["ask first"],
                "causes": [{"field": "metadata.name", "message": "it is rude", "reason": "FieldValueInvalid"}],
            }),
        ),
        json!({"apply": [ban("kind")]}),
        admit(guard("kind"), json!({"answer": "deny"})),
        admit(guard("echo"), echo("CREATE default someone [] false null")),
        stored,
        admit(guard("echo"), echo("UPDATE default someone [] false stored")),
        admit(
            json!({"webhook": "guard", "operation": "CREATE", "object": map("echo")}),
            echo("CREATE default someone [] false null"),
        ),
        admit(
            json!({"webhook": "guard", "oldObject": old, "user": "ann", "groups": ["ops"], "dryRun": true}),
            echo(r#"DELETE default ann ["ops"] true old"#),
        ),
        admit(guard("error"), json!({"answer": {"error": "no luck"}})),
        admit(guard("trap"), json!({"answer": {"error": "on purpose"}})),
        admit(guard("garbled"), json!({"answer": "error"})),
        admit(
            json!({"webhook": "stamp", "object": generated}),
            json!({"answer": "allow", "object": {"metadata": {"labels": {"stamp": "yes", "by": "someone"}}, "data": {"a": "new"}}}),
        ),
        admit(json!({"webhook": "stamp", "object": map("a")}), json!({"answer": "skipped"})),
        admit(json!({"webhook": "stamp", "oldObject": stamped("a")}), json!({"answer": "skipped"})),
    ];
    let cases = Cases::new(story(admitting(), &steps));
    for flags in [&[][..], &["--cluster"]] {
        assert_has(&cases.run("scripted", flags).await.success(), &["1 passed"]);
    }
}

#[tokio::test]
async fn a_wrong_or_unstated_answer_fails_and_update_writes_what_happened() {
    let stamp = json!({"webhook": "stamp", "object": stamped("a")});
    let unstated = |field: &str, request| json!({field: request, "expect": {}});
    for (config, step, shown) in [
        (admitting(), admit(guard("rude"), json!({"answer": "allow"})), "message: it is rude"),
        (admitting(), admit(guard("rude"), json!({"answer": "deny", "causes": []})), "it is rude"),
        (admitting(), admit(guard("rude"), json!({"answer": "deny", "warnings": []})), "ask first"),
        (admitting(), unstated("admit", guard("rude")), "deny: rude is banned"),
        (admitting(), unstated("admit", guard("garbled")), "answer: error"),
        (admitting(), json!({"admit": stamp}), "by: someone"),
        (
            admitting(),
            admit(stamp, json!({"answer": "allow", "object": {"data": {"a": "old"}}})),
            "a: new",
        ),
        (converting(), json!({"convert": to_v2("a")}), "length: 3"),
        (
            converting(),
            convert(to_v2("a"), json!({"objects": [{"spec": {"length": 4}}]})),
            "length: 3",
        ),
        (converting(), convert(to_v2("a"), json!({"objects": []})), "length: 3"),
        (converting(), unstated("convert", to_v2("trap")), "error: on purpose"),
        (converting(), unstated("convert", to_v2("renamed")), "answer: error"),
    ] {
        let cases = Cases::new(story(config, &[step]));
        let output = cases.run("scripted", &[]).await;
        assert_eq!(output.code, Some(1), "{output:?}");
        assert_has(&output.stdout, &["cases.yaml:4: steps[0]", shown]);
        cases.run("scripted", &["--update"]).await.success();
        assert_has(&cases.text(), &[shown]);
        assert_has(&cases.run("scripted", &[]).await.success(), &["1 passed"]);
    }
}

#[tokio::test]
async fn a_malformed_review_is_refused_with_its_place_and_a_remedy() {
    let sent = |request: Value| json!({"admit": request});
    let guarded = |field: &str, value: Value| {
        let mut request = guard("a");
        request[field] = value;
        sent(request)
    };
    let converted =
        |version, objects| json!({"convert": {"apiVersion": version, "objects": objects}});
    let (v1, v3) = (widget("v1", "a", json!({})), widget("v3", "a", json!({})));
    for (config, step, said) in [
        (
            admitting(),
            sent(json!({"object": map("a")})),
            "admit.webhook: name one of the plugin's webhooks: guard, stamp",
        ),
        (converting(), sent(guard("a")), "admit.webhook: the plugin declares no webhooks"),
        (admitting(), sent(json!({"webhook": "guard"})), "admit.object: give the object"),
        (admitting(), guarded("object", v1.clone()), "admit.object.kind: expected ConfigMap"),
        (admitting(), guarded("object", json!([])), "admit.object.kind: expected ConfigMap"),
        (admitting(), guarded("oldObject", map("b")), "admit.oldObject: give it the name"),
        (admitting(), guarded("operation", json!("UPDATE")), "admit.operation: an UPDATE has"),
        (admitting(), guarded("operation", json!("DELETE")), "admit.operation: a DELETE has"),
        (
            admitting(),
            admit(guard("a"), json!({"answer": "done"})),
            "admission.answer: expected allow, deny",
        ),
        (
            admitting(),
            json!({"expect": {"admission": {"answer": "allow"}}}),
            "this step has no `admit`",
        ),
        (
            admitting(),
            json!({"convert": to_v2("a")}),
            "objects[0].kind: the plugin has no conversion",
        ),
        (
            converting(),
            converted("v2", json!([v1])),
            "convert.apiVersion: expected one of example.com/v1, example.com/v2",
        ),
        (
            converting(),
            converted("example.com/v2", json!([v1, v3])),
            "convert.objects[1].apiVersion: expected one of",
        ),
        (converting(), converted("example.com/v2", json!([])), "convert.objects: give an object"),
        (
            converting(),
            convert(to_v2("a"), json!({"answer": "allow"})),
            "conversion.answer: expected done",
        ),
    ] {
        let output = Cases::new(story(config, &[step])).run("scripted", &[]).await;
        assert_refused(&output, &["cases.yaml:", "steps[0].", said]);
    }
}

#[tokio::test]
async fn a_file_of_settings_must_grant_webhooks_but_for_an_optional_conversion() {
    let run = async |config, step, settings: &str| {
        let cases = Cases::new(story(config, &[step]));
        cases.put("settings.yaml", settings);
        cases.run("scripted", &["--settings", "settings.yaml"]).await
    };
    let skipped = admit(guard("rude"), json!({"answer": "skipped"}));
    assert_has(
        &run(admitting(), skipped.clone(), "{}").await.stdout,
        &["FAILED", "allow.webhooks"],
    );
    run(admitting(), skipped, "{namespaces: [other], allow: {webhooks: true}}").await.success();
    run(converting(), json!({"expect": {"woken": []}}), "{}").await.success();
    let refused = run(converting(), json!({"convert": to_v2("a")}), "{}").await;
    assert_refused(&refused, &["an optional one needs allow.webhooks"]);
}

#[tokio::test]
async fn a_real_api_server_keeps_the_fields_of_whichever_version_a_case_uses() {
    let keeps = |mut object: Value| {
        object["metadata"]["namespace"] = "default".into();
        story(converting(), &[json!({"apply": [object], "expect": {"objects": [object]}})])
    };
    let [v1, v2] = [("v1", "size"), ("v2", "length")]
        .map(|(version, field)| keeps(widget(version, "a", json!({field: 3}))));
    let cases = Cases::new([v2, v1].join("---\n"));
    assert_has(&cases.run("scripted", &["--cluster"]).await.success(), &["2 passed"]);

    let mut config = converting();
    let watch =
        |it| json!({"name": it, "apiVersion": format!("example.com/{it}"), "kind": "Widget"});
    config["descriptor"]["watches"] = json!([watch("v1"), watch("v2")]);
    let output =
        Cases::new(story(config, &[json!({"run": "none"})])).run("scripted", &["--cluster"]).await;
    assert_refused(&output, &["widgets.example.com in v1 and in v2"]);
}

/// Runs `berth`, which may first have to compile the module of `tenant`.
async fn patiently(command: Command) -> String {
    let process = command.spawn();
    eventually_within(seconds(600), "its end", async || process.exit_status().is_some()).await;
    process.wait().await.success()
}

#[tokio::test]
async fn tenant_s_cases_need_no_settings_and_the_manual_s_pass_among_them() {
    let manual = repository_file("docs/testing.md");
    let examples = manual.split("```").filter_map(|it| it.strip_prefix("yaml\n# For tenant"));
    let cases = Cases::new(String::from_iter(examples.map(|it| format!("---\n#{it}"))));
    let test = offline(["test", "--module"]).arg(module_path("tenant")).arg(cases.0.path());
    let output = patiently(test.arg(repository().join("plugins/tenant/tests"))).await;
    assert_has(&output, &["cases.yaml", "budget.yaml", "versions.yaml", " passed, 0 failed"]);
}

/// Creates the object in a dry run until that gives `status`, as webhooks take a moment to apply.
async fn offer(api: &Api, resource: &str, object: &Value, status: u16) {
    let path = api.collection(resource).await + "?dryRun=All";
    eventually(&format!("{status} for {object}"), async || {
        let reply = api.request(Method::POST, &path, Some(object)).await;
        if reply.status == status { Ok(()) } else { Err(reply) }
    })
    .await;
}

/// Replays a recording, and gives that and the case that it becomes, which passes.
async fn repeat(file: &Path, plugin: &str) -> String {
    let story = patiently(replay(file)).await;
    let case = replay(file).arg("--to-test").run().await.success();
    assert_has(&Cases::new(&case).run(plugin, &[]).await.success(), &["1 passed"]);
    story + &case
}

#[tokio::test]
async fn a_webhook_s_failures_are_recorded_and_a_denial_is_not() {
    let cluster = Cluster::shared().await;
    let directory = cluster.temp_dir();
    cluster.apply(ban("rude")).await;
    let settings = json!({"config": admitting(), "allow": {"webhooks": true}});
    let host = cluster.host().webhooks().confined("scripted", settings);
    let host = host.flag("--record", &directory).start_ready().await;
    offer(&cluster, "configmaps", &map("rude"), 422).await;
    offer(&cluster, "configmaps", &stamped("kind"), 201).await;
    let mut files = Vec::new();
    for name in ["error", "garbled", "trap", "slow"] {
        offer(&cluster, "configmaps", &map(name), 500).await;
        let next =
            async || recordings(&directory, "_scripted_admit_guard").get(files.len()).cloned();
        files.push(eventually("its recording", next).await);
    }
    host.terminate().await;
    assert_eq!(recordings(&directory, ""), files);

    let title = format!("webhook guard for CREATE {}/error", cluster.namespace());
    let parts = [&*title, "1. cache.get bans", "as recorded", "dryRun: true", "error: no luck"];
    assert_has(&repeat(&files[0], "scripted").await, &parts);
    assert_has(&repeat(&files[1], "scripted").await, &["as recorded", "answer: error"]);
    assert_has(&repeat(&files[2], "scripted").await, &["Backtrace:", "error: on purpose"]);
    assert_has(&replay(&files[3]).run().await.success(), &["trap: ", "as recorded"]);
    assert_has(&fs::read_to_string(&files[0]).unwrap(), &[r#""version":3"#, r#""export":"admit""#]);
}

#[tokio::test]
async fn a_mutation_is_recorded_on_request_and_a_review_of_a_secret_is_sensitive() {
    let cluster = Cluster::shared().await;
    let directory = cluster.temp_dir();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"k": "aHVudGVyMg=="}});
    cluster.apply(&secret).await;
    let settings = |config| json!({"module": "scripted.wasm", "namespaces": [cluster.namespace()], "config": config, "allow": {"webhooks": true}});
    let sealing = |operation| {
        let webhook = json!({"name": "seal", "type": "validating", "apiVersion": "v1", "kind": "Secret", "operations": [operation]});
        let steps = json!([{"do": "answer", "args": {"result": "deny"}}]);
        settings(json!({"descriptor": {"webhooks": [webhook]}, "webhooks": {"seal": steps}}))
    };
    let host =
        cluster.host().webhooks().plugin("scripted").settings("scripted", settings(admitting()));
    let host = host.settings("new", sealing("CREATE")).settings("old", sealing("DELETE"));
    let host = host.settings("named", sealing("UPDATE")).flag("--record-sensitive-for", "named");
    let host = host.flag("--record", &directory).flag("--record-all", "scripted,new,old,named");
    let host = host.start_ready().await;

    offer(&cluster, "secrets", &secret, 403).await;
    let path = cluster.collection("secrets").await + "/s?dryRun=All";
    for (method, body) in [(Method::DELETE, None), (Method::PUT, Some(&secret))] {
        let is_denied = async || cluster.request(method.clone(), &path, body).await.status == 403;
        eventually("a denial", is_denied).await;
    }
    for plugin in ["new", "old"] {
        let said =
            async || host.logs_saying("not recorded").into_iter().find(|it| it["plugin"] == plugin);
        assert_has(&eventually(plugin, said).await.to_string(), &["Secrets"]);
    }
    let named = first_recording(&directory, "_named_admit_seal").await;
    assert_eq!(recordings(&directory, "_seal"), recordings(&directory, "_named_"));
    assert_has(&repeat(&named, "scripted").await, &["oldObject:", "aHVudGVyMg==", "answer: deny"]);

    let file = eventually("a mutation", async || {
        offer(&cluster, "configmaps", &stamped("a"), 201).await;
        recordings(&directory, "_scripted_admit_stamp").pop()
    });
    assert_has(&repeat(&file.await, "scripted").await, &["as recorded", "answer: allow", "by: "]);
}

#[tokio::test]
async fn a_conversion_that_traps_or_is_invalid_is_recorded() {
    let cluster = Cluster::own().await;
    let directory = cluster.temp_dir();
    let allow = json!({"webhooks": true, "crds": ["widgets.example.com"]});
    let host = cluster.host().webhooks().plugin("scripted").flag("--record", &directory);
    let host = host.settings("scripted", json!({"config": converting(), "allow": allow}));
    let host = host.start_ready().await;
    let path = "/apis/example.com/v2/namespaces/default/widgets?dryRun=All";
    let create = async |name| {
        let object = widget("v2", name, json!({"length": 3}));
        cluster.request(Method::POST, path, Some(&object)).await.status
    };
    eventually("a conversion", async || create("good").await == 201).await;
    assert!(recordings(&directory, "").is_empty());
    assert_eq!([create("trap").await, create("renamed").await], [500, 500]);
    let both = async || {
        let files = recordings(&directory, "_scripted_convert_Widget");
        let of = |name| {
            files
                .iter()
                .find(|it| fs::read_to_string(it).unwrap_or_default().contains(name))
                .cloned()
        };
        of(r#""name":"trap""#).zip(of(r#""name":"renamed""#))
    };
    let (trap, renamed) = eventually("two recordings", both).await;
    host.terminate().await;

    let parts = ["conversion of Widget to example.com/v1", "as recorded", "error: on purpose"];
    assert_has(&repeat(&trap, "scripted").await, &parts);
    assert_has(&repeat(&renamed, "scripted").await, &["as recorded", "answer: error"]);
}

#[tokio::test]
async fn tenant_s_denial_and_its_conversion_replay_and_become_cases() {
    let cluster = Cluster::own().await;
    let directory = cluster.temp_dir();
    let allow = json!({"webhooks": true, "crds": ["tenants.examples.berth.dev"]});
    let host = cluster.host().webhooks().plugin("tenant");
    let host = host.settings("tenant", json!({"config": {"budget": 10}, "allow": allow}));
    // It leaves the module compiled, so that the host is ready in time.
    let cases = repository().join("plugins/tenant/tests/versions.yaml");
    patiently(offline(["test", "--module"]).arg(module_path("tenant")).arg(cases)).await;
    let host = host.flag("--record", &directory).flag("--record-all", "tenant").start_ready().await;
    let tenant = |name, version: &str, spec| json!({"apiVersion": format!("examples.berth.dev/{version}"), "kind": "Tenant", "metadata": {"name": name}, "spec": spec});
    cluster.create(tenant("shop", "v1", json!({"cpu": 6}))).await;
    let blog = tenant("blog", "v2beta1", json!({"quota": {"cpu": 5}}));
    let path = "/apis/examples.berth.dev/v2beta1/tenants?dryRun=All";
    let is_denied = async || cluster.request(Method::POST, path, Some(&blog)).await.status == 422;
    eventually("a denial", is_denied).await;
    let with = async |part, text: &str| {
        let holds = |file: &PathBuf| fs::read_to_string(file).unwrap().contains(text);
        eventually(part, async || recordings(&directory, part).into_iter().find(holds)).await
    };
    let denial = with("_admit_budget", "over the budget").await;
    let conversion = with("_convert_Tenant", r#""quota":{"cpu":5}"#).await;
    host.terminate().await;

    assert_has(&repeat(&denial, "tenant").await, &["as recorded", "name: shop", "leave 4 of 10"]);
    assert_has(&repeat(&conversion, "tenant").await, &["as recorded", "conversion:", "cpu: 5"]);
}
