//! A plugin's environment variables, and the metrics that it has counted itself.

use berth_tests::*;

use super::script::*;

#[tokio::test]
async fn variables_come_from_the_settings_alone_and_the_host_shows_no_value() {
    let stage = Stage::new().await;
    let file = stage.temp_dir().join("token");
    write_atomically(&file, "first-secret\n");
    stage.create(source("a")).await;
    let steps = json!([
        {"do": "env", "as": "env"},
        patch("a", json!({"env": "${env.value|text}"})),
        {"do": "answer", "args": {"result": "terminal", "message": "refused ${env.value.TOKEN}"}},
    ]);
    let script = Script::new(steps)
        .config("quiet", json!(true))
        .config("port", json!(8443))
        .setting("configFrom", json!({"token": {"file": file}}))
        .setting("env", json!({"REGION": "plain-value"}))
        .setting("envFromConfig", json!({"TOKEN": "token", "PORT": "port"}));
    let host = stage.host_with(&script).env("OF_THE_HOST", "1").start().await;
    let seen = async || -> Value {
        let text = stage.get(MAPS, "a").await["data"]["env"].take();
        text.as_str().unwrap_or("null").parse().unwrap()
    };

    let mut expected = json!({"PORT": "8443", "REGION": "plain-value", "TOKEN": "first-secret"});
    eventually_eq("the variables", expected.clone(), seen).await;
    write_atomically(&file, "second-secret");
    host.put_settings(MAIN, stage.settings(&script.setting("logLevel", json!("debug"))));
    (expected["TOKEN"], expected["BERTH_LOG_LEVEL"]) = ("second-secret".into(), "debug".into());
    eventually_eq("the variables", expected, seen).await;

    let report = super::wait_for_result(&host, MAIN, &stage.key("a"), "terminal").await;
    assert_eq!(report["lastError"], "refused (hidden)");
    let shown = format!("{report}{}{}", host.plugin(MAIN).await, host.stderr());
    assert!(!shown.contains("plain-value") && !shown.contains("-secret"), "{shown}");
}

#[tokio::test]
async fn a_histogram_has_the_plugins_own_buckets_and_a_series_can_be_removed() {
    let stage = Stage::new().await;
    stage.create(source("a")).await;
    let wait = |buckets| json!({"name": "wait_seconds", "type": "histogram", "value": 4.5, "buckets": buckets});
    let level = |of| json!({"name": "level", "type": "gauge", "value": 1, "labels": {"of": of}});
    let steps = json!([
        {"do": "metric", "each": 2, "args": wait(json!([[0.1, 7], [1, 2], [null, 1]]))},
        attempt("other", "metric", wait(json!([[5, 1], [null, 0]])), Value::Null),
        {"do": "metric", "args": level("kept")},
        {"do": "metric", "args": level("dropped")},
        {"do": "metric", "args": with(level("dropped"), json!({"remove": true}))},
    ]);
    let host = stage.start(&Script::new(steps)).await;
    assert_eq!(call(&host, "a", 1).await.reason("other"), "BadRequest");

    let metrics = host.metrics().await;
    let series = |ending: &str, label: &str| {
        let named = metrics.samples.iter().filter(|it| it.name.ends_with(ending));
        json!(Vec::from_iter(named.map(|it| (it.labels.get(label), it.value))))
    };
    assert_eq!(
        series("wait_seconds_bucket", "le"),
        json!([["0.1", 14.0], ["1", 18.0], ["+Inf", 20.0]])
    );
    assert_eq!(series("wait_seconds_count", "plugin"), json!([[MAIN, 20.0]]));
    assert_eq!(series("wait_seconds_sum", "plugin"), json!([[MAIN, 9.0]]));
    assert_eq!(series("_level", "of"), json!([["kept", 1.0]]));
}
