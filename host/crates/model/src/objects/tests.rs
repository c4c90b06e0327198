use super::manifests::Manifests;
use super::status::Status;
use super::*;

fn grant() -> Value {
    json!({"from": {"namespace": "a"}, "sources": ["oci://registry.example/a/"], "namespaces": ["a"], "limits": {"memory": "8Mi"}})
}

fn plugin(more: Value) -> Result<Spec, Invalid> {
    let mut spec = json!({"module": "oci://registry.example/a/backup:1"});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Spec::parse(&spec)
}

#[test]
fn the_settings_have_the_plugins_part_under_the_grants() {
    let spec = plugin(json!({"workers": 2, "config": {"on": "yes", "mode": "0644"}})).unwrap();
    let settings = spec.under(&granted(&grant()).unwrap());
    assert_eq!(
        (settings.workers, settings.limits.memory, &settings.namespaces[..]),
        (2, 8 << 20, &["a".to_owned()][..])
    );
    assert_eq!(json!(settings.config), json!({"on": "yes", "mode": "0644"}));
    assert!(settings.allow.rules == Some(Vec::new()) && settings.allows_source_of(&settings));
}

#[test]
fn a_plugin_has_no_way_to_a_right_a_file_or_another_namespace() {
    for field in OF_A_GRANT.into_iter().chain(["sources", "optional", "sha256"]) {
        assert_eq!(plugin(json!({field: {}})).unwrap_err().field, format!("spec.{field}"));
    }
    for (more, field) in [
        (json!({"module": "other.wasm"}), "spec.module"),
        (json!({"pullSecret": "b/theirs"}), "spec.pullSecret"),
        (json!({"configFrom": {"a": {"file": "/etc/passwd"}}}), "spec.configFrom.a"),
        (
            json!({"configFrom": {"a": {"secretKeyRef": {"name": "n", "key": "k", "namespace": "b"}}}}),
            "spec.configFrom.a",
        ),
        (json!({"workers": 0}), "spec.workers"),
    ] {
        assert_eq!(plugin(more).unwrap_err().field, field);
    }
}

#[test]
fn a_fault_in_a_file_is_named_by_its_line() {
    let text = "kind: ConfigMap\n---\napiVersion: berth.dev/v1\nkind: PluginGrant\nmetadata: {name: a}\nspec:\n  \
                from: {namespace: a}\n  sources: [r.example]\n  limits:\n    memory: 64MB\n";
    let error =
        Manifests::default().read(Path::new("a.yaml"), text.as_bytes()).unwrap_err().to_string();
    assert!(error.starts_with("a.yaml:10: spec.limits.memory: "), "{error}");
}

#[test]
fn a_status_loses_only_what_cannot_be_read() {
    let read = |status: &Value| Status::of(&json!({"metadata": {"uid": "u"}, "status": status}));
    let mut status = json!({
        "observedUID": "u",
        "conditions": [{"type": "Ready", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "2030-01-02T03:04:05Z"}],
        "resolved": {"generation": 2, "manifestDigest": "b"},
        "lastGood": {"generation": 1, "manifestDigest": "a", "spec": {}, "trappedKeys": ["k"]},
    });
    let whole = read(&status);
    assert!(whole.ready().is_some() && whole.last_good.is_some() && whole.pin(2) == Some("b"));

    status["conditions"].as_array_mut().unwrap().insert(0, json!({"type": "Audited"}));
    status["lastGood"]["trappedKeys"] = json!([{"key": "j"}, "k"]);
    let others = "observedGeneration state digest candidate informers failingKeys firstFailingKeys";
    others.split(' ').for_each(|field| status[field] = true.into());
    assert_eq!(read(&status), whole);

    status["resolved"] = json!({"generation": 2});
    assert_eq!(read(&status), Status { resolved: None, ..whole });
    status["observedUID"] = "another".into();
    assert_eq!(read(&status), read(&Value::Null));
}

#[test]
fn the_schemas_have_the_fields_that_are_read() {
    let crds = crate::crd::Crd::all_in(CRDS.into()).unwrap();
    let expected = [
        [&OF_A_GRANT[..], &["from", "group", "sources"]].concat(),
        [&OF_A_PLUGIN[..], &["pullSecret", "configFrom"]].concat(),
    ];
    for (crd, mut expected) in crds.iter().zip(expected) {
        let fields = crd
            .object
            .pointer("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties");
        let mut fields = Vec::from_iter(fields.unwrap().as_object().unwrap().keys());
        fields.sort();
        expected.sort_unstable();
        assert_eq!(fields, expected);
    }
}
