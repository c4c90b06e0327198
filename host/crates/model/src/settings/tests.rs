use serde_json::json;

use super::http::HostPattern;
use super::*;

const FULL: &str = r#"module: other.wasm
sha256: 00000000000000000000000000000000000000000000000000000000000000AB
config: {greeting: hunter2, nested: {list: [1, true]}}
configFrom:
  token: {file: /run/token}
  key: {file: keys/a}
namespaces: [team-b, team-a, team-b, 123, no]
workers: 8
resync: 1m30s
logLevel: DEBUG
env: {PORT: 8080, DEBUG: true, EMPTY: }
envFromConfig: {TOKEN: token}
optional: true
paused: yes
retire: true
dryRun: true
failureEvents: true
serviceAccount: team-a/deployer
limits: {memory: 128M, cpu: 500ms, timeout: 1.5m, writesPerSecond: 0.5, cache: 2Mi}
handler: {public: true, serveStale: true}
allow:
  rules:
    - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  members: true
  crds: [foos.example.com]
  http:
    - "*.example.com"
    - {host: "192.0.2.0/24:443", ca: ca.pem}
"#;

fn parse(text: &str) -> Settings {
    Settings::parse(Path::new("plugins/sample.yaml"), text.as_bytes()).unwrap()
}

fn refusal(text: &str) -> String {
    Settings::parse(Path::new("sample.yaml"), text.as_bytes()).expect_err(text).to_string()
}

#[test]
fn every_field_is_read() {
    let source = |file: &str| ConfigSource { file: file.into() };
    let limits = Limits {
        memory: 128_000_000,
        cpu: Duration::from_millis(500),
        timeout: Duration::from_secs(90),
        writes_per_second: Some(0.5),
        cache: Some(2 << 20),
    };
    let text = |name: &str, text: &str| (name.into(), Variable::Text(text.into()));
    let token = ("TOKEN".into(), Variable::Config("token".into()));
    let expected = Settings {
        env: BTreeMap::from([
            text("PORT", "8080"),
            text("DEBUG", "true"),
            text("EMPTY", ""),
            token,
        ]),
        module: Some("other.wasm".into()),
        sha256: Some(format!("sha256:{}ab", "0".repeat(62))),
        config: Map::from_iter([
            ("greeting".into(), json!("hunter2")),
            ("nested".into(), json!({"list": [1, true]})),
        ]),
        config_from: BTreeMap::from([
            ("key".into(), source("plugins/keys/a")),
            ("token".into(), source("/run/token")),
        ]),
        namespaces: ["123", "no", "team-a", "team-b"].map(String::from).into(),
        namespace_selector: None,
        workers: 8,
        resync: Some(Duration::from_secs(90)),
        log_level: Level::Debug,
        optional: true,
        paused: true,
        retire: true,
        dry_run: true,
        failure_events: true,
        keys: Vec::new(),
        sources: None,
        service_account: Some(ServiceAccount {
            namespace: "team-a".into(),
            name: "deployer".into(),
        }),
        limits,
        large_limits: limits,
        handler: Handler { public: true, serve_stale: true },
        allow: Allow {
            webhooks: false,
            system_webhooks: false,
            rules: Some(vec![Rule {
                api_groups: vec!["apps".into()],
                resources: vec!["deployments".into()],
                verbs: vec!["get".into()],
                resource_names: Vec::new(),
            }]),
            members: true,
            crds: vec!["foos.example.com".into()],
            http: vec![
                HttpGrant {
                    host: HostPattern::Subdomains("example.com".into()),
                    port: None,
                    ca: None,
                },
                HttpGrant {
                    host: HostPattern::Network("192.0.2.0/24".parse().unwrap()),
                    port: Some(443),
                    ca: Some("plugins/ca.pem".into()),
                },
            ],
        },
    };
    assert_eq!(parse(FULL), expected);
    let saved = format!("\u{feff}# note\n---\n{FULL}---\n").replace('\n', "\r\n");
    assert_eq!(parse(&saved), expected);
}

#[test]
fn empty_files_and_null_sections_read_as_defaults() {
    let nulls = "config:\nconfigFrom:\nworkers:\npaused:\nlimits:\nhandler: ~\nallow: null\n";
    let inner = "limits: {memory: null, writesPerSecond: null}\nallow:\n  http:\n";
    for text in ["", "\n", "# nothing\n", "---\n", "{}", "null", nulls, inner] {
        assert_eq!(parse(text), Settings::default(), "{text}");
    }
}

#[test]
fn rules_that_are_present_but_empty_grant_nothing() {
    for text in ["allow: {rules: []}", "allow:\n  rules:\n  # - {}\n", "allow: {rules: null}"] {
        assert_eq!(parse(text).allow.rules, Some(Vec::new()), "{text}");
    }
    assert_eq!(parse("allow: {members: true}").allow.rules, None);
}

#[test]
fn an_empty_list_of_namespaces_does_not_mean_all() {
    for text in ["namespaces: []", "namespaces:\n# - team-a\nworkers: 1\n"] {
        let message = refusal(text);
        assert!(message.starts_with("sample.yaml:1: namespaces: the list is empty"), "{message}");
    }
}

#[test]
fn a_namespace_selector_reads_the_same_as_text_and_as_a_mapping() {
    let mapping = "namespaceSelector:\n  matchLabels: {team: a, live: true, tier: 1}\n  matchExpressions:\n  \
                   - {key: env, operator: NotIn, values: [dev, test]}\n  - {key: frozen, operator: DoesNotExist}";
    let text = "namespaceSelector: team=a, live=true, tier=1, env notin (test,dev), !frozen";
    assert!(parse(text).namespace_selector.is_some());
    assert_eq!(parse(mapping), parse(text));
}

#[test]
fn a_namespace_selector_that_is_empty_or_wrong_does_not_mean_all() {
    for (value, cause) in [
        ("", "it is empty"),
        ("{}", "it is empty"),
        ("\n  matchLabels:\n  # team: a", "it is empty"),
        ("{team: a}", "matchLabels"),
        ("[team=a]", "a selector such as team=a"),
        ("{matchLabels: {team: \"a,b\"}}", "a,b"),
        ("{matchExpressions: [{key: a, operator: In}]}", "needs values"),
        ("team=a\nnamespaces: [a]", "namespaces"),
    ] {
        let message = refusal(&format!("workers: 1\nnamespaceSelector: {value}\n"));
        assert!(message.starts_with("sample.yaml:") && message.contains(cause), "{message}");
    }
}

#[test]
fn the_examples_in_the_reference_are_valid() {
    let page = include_str!("../../../../../docs/settings.md");
    let examples: Vec<_> = page.split("```yaml\n").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        assert_ne!(parse(example.split("```").next().unwrap()), Settings::default());
    }
}

#[test]
fn a_resync_of_zero_means_never() {
    assert_eq!(parse("resync: 0").resync, None);
    assert_eq!(parse("resync: 0s").resync, None);
}

#[test]
fn an_unknown_field_names_the_nearest() {
    assert_eq!(
        refusal("# note\npaused: true\n\nworker: 2\n"),
        r#"sample.yaml:4: unknown field "worker"; did you mean "workers"?"#
    );
    assert_eq!(
        refusal("limits:\n  cpu: 1s\n  writes_per_second: 2\n"),
        r#"sample.yaml:3: limits: unknown field "writes_per_second"; did you mean "writesPerSecond"?"#
    );
}

#[test]
fn a_bad_value_names_its_line_and_field() {
    for (text, start) in [
        ("workers: 0", "2: workers: expected a whole number from 1 to 256"),
        ("workers: 257", "2: workers: expected a whole number from 1 to 256"),
        ("workers: [1]", "2: workers: expected a single value"),
        ("paused: maybe", "2: paused: expected true or false"),
        ("retire: false", "2: \"retire\" is set twice"),
        ("module: ../a.wasm", "2: module: expected a file name without a directory"),
        ("module: other", "2: module: expected a file name such as"),
        ("sha256: abc", "2: sha256: expected the 64"),
        ("resync: 30", "2: resync: expected a duration"),
        ("resync: 1ms", "2: resync: expected at least 100ms"),
        ("logLevel: loud", "2: logLevel: expected trace"),
        ("serviceAccount: deployer", "2: serviceAccount: expected namespace/name"),
        ("namespaces: team-a", "2: namespaces: expected a list"),
        ("namespaces:\n- a\n- A", "4: namespaces[1]: expected a namespace name"),
        ("limits:\n  cpu: 1s\n  memory: 64", "4: limits.memory: expected a size from 1Mi to 4Gi"),
        ("limits:\n  cpu: 0s", "3: limits.cpu: expected a duration from 1ms to 1h"),
        ("limits: {writesPerSecond: 0}", "2: limits.writesPerSecond: expected null or a number"),
        ("limits: {writesPerSecond: NaN}", "2: limits.writesPerSecond: expected null or a number"),
        ("config: {a: 1}\nconfigFrom:\n  a: {file: /a}", "4: configFrom.a: config has this key"),
        ("allow:\n  http:\n  - a\n  - https://a", "5: allow.http[1]: expected a host, not a URL"),
        ("allow:\n  http:\n  - host: a\n    cas: /a", "5: allow.http[0]: unknown field \"cas\""),
        ("allow:\n  rules:\n  - verbs: [get]", "4: allow.rules[0]: missing field \"apiGroups\""),
        (
            "allow:\n  rules:\n  - {apiGroups: [], resources: [pods], verbs: [get]}",
            "4: allow.rules[0]: apiGroups is empty",
        ),
        ("---\npaused: true", "3: a second document starts here"),
    ] {
        let message = refusal(&format!("retire: true\n{text}\n"));
        assert!(message.starts_with(&format!("sample.yaml:{start}")), "{text}: {message}");
    }
}

#[test]
fn config_values_reach_neither_errors_nor_debug_output() {
    for text in [
        "config: hunter2",
        "config: [hunter2]",
        "config: {a: *hunter2}",
        "config: {a: !!int hunter2}",
        "config: {a: \"hunter2}",
        "config:\n  a: hunter2\n  a: hunter2",
        "config:\n  a: hunter2: b",
        "config:\n  a: !hunter2",
        "configFrom: {token: hunter2}",
        "allow: {http: ['https://user:hunter2@example.com']}",
    ] {
        let message = refusal(text);
        assert!(!message.contains("hunter2"), "{message}");
    }
    assert!(!format!("{:?}", parse(FULL)).contains("hunter2"));
}

#[test]
fn a_large_module_has_wider_limits_where_none_is_set() {
    let limits = |text, bytes| parse(text).suited_to(bytes).limits;
    assert_eq!(limits("", LARGE_MODULE - 1), Limits::default());
    let Limits { memory, cpu, .. } = limits("limits: {memory: 64Mi}", LARGE_MODULE);
    assert_eq!((memory, cpu), (64 << 20, Duration::from_secs(10)));
    assert_eq!(limits("", LARGE_MODULE).memory, 256 << 20);
}

#[test]
fn a_bad_variable_is_named_and_its_value_is_not() {
    for (text, cause) in [
        ("env: {A=hunter2: }", "write NAME: value"),
        ("envFromConfig: {A: hunter2}", "envFromConfig.A: expected the name of a key"),
        ("config: {k: v}\nenv: {A: hunter2}\nenvFromConfig: {A: k}", "env has this variable too"),
        ("env: {A: \"hunter2\\0\"}", "env.A: a variable cannot hold NUL"),
        (&format!("env: {{A: {}}}", "hunter2".repeat(5000)), "over 32 KiB"),
    ] {
        let refusal = refusal(text);
        assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{refusal}");
    }
}
