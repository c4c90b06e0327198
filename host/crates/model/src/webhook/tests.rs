use serde_json::{Value, json};

use super::configuration::{Endpoint, Identity};
use super::*;
use crate::descriptor::Descriptor;
use crate::grant;
use crate::settings::Settings;

fn describe(changes: Value) -> Result<Descriptor, String> {
    let mut hook = json!({"name": "h", "type": "mutating", "apiVersion": "v1", "kind": "Pod"});
    json_patch::merge(&mut hook, &changes);
    Descriptor::parse("p", &json!({"webhooks": [hook]}).to_string()).map_err(|it| it.to_string())
}

fn hook(changes: Value) -> Webhook {
    describe(changes).unwrap().webhooks.remove(0)
}

fn settings(yaml: &str) -> Settings {
    Settings::parse(std::path::Path::new("p.yaml"), yaml.as_bytes()).unwrap()
}

fn identity() -> Identity {
    Identity { namespace: "ops".into(), name: "berth".into(), homes: vec!["ops".into()] }
}

fn review(changes: Value) -> Result<admission::Request, String> {
    let mut review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "u", "resource": {"group": "", "version": "v1", "resource": "pods"}, "namespace": "a",
        "operation": "CREATE", "userInfo": {"username": "ann"},
        "object": {"kind": "Pod", "metadata": {"namespace": "a"}, "spec": {"new": 1}},
    }});
    json_patch::merge(&mut review, &changes);
    admission::Request::parse(&review.to_string())
}

#[test]
fn a_refusal_of_a_webhook_names_the_field() {
    for (changes, expected) in [
        (json!({"type": null}), "type must be"),
        (json!({"operations": ["DELETE"]}), "cannot be mutated"),
        (json!({"operations": ["CONNECT"]}), "operations[0]: unknown variant"),
        (json!({"operations": []}), "operations is empty"),
        (json!({"timeoutSeconds": 31}), "timeoutSeconds"),
        (json!({"subresource": "exec"}), "cannot use exec"),
        (json!({"resource": "*"}), "resource \"*\""),
        (json!({"objectSelector": "a>1"}), "objectSelector"),
        (json!({"reads": ["pods"]}), "reads[0]: no watch"),
        (json!({"type": "validating", "reinvocationPolicy": "Never"}), "only for mutating"),
    ] {
        let error = describe(changes).unwrap_err();
        assert!(error.contains("webhooks[0]") && error.contains(expected), "{error}");
    }
}

#[test]
fn a_webhook_stays_within_the_grant() {
    let rules = |verbs| {
        format!(
            "allow: {{webhooks: true, rules: [{{apiGroups: [''], resources: ['*'], verbs: [{verbs}]}}]}}"
        )
    };
    let node = json!({"kind": "Node", "clusterScoped": true});
    for (changes, yaml, expected) in [
        (json!({}), String::new(), Some("allow.webhooks")),
        (json!({}), "allow: {webhooks: true}".into(), None),
        (json!({}), "{allow: {webhooks: true}, serviceAccount: a/b}".into(), Some("allow.rules")),
        (json!({}), rules("list, watch"), Some("verbs: [patch]")),
        (json!({"type": "validating"}), rules("list, watch"), None),
        (
            json!({"namespaces": ["b"]}),
            "{allow: {webhooks: true}, namespaces: [a]}".into(),
            Some("\"b\""),
        ),
        (json!({"namespaces": ["kube-system"]}), rules("'*'"), Some("systemWebhooks")),
        (
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}),
            "allow: {webhooks: true}".into(),
            Some("systemWebhooks"),
        ),
        (node.clone(), rules("'*'"), Some("systemWebhooks")),
        (node, "allow: {webhooks: true, systemWebhooks: true}".into(), None),
    ] {
        let verdict = grant::authorise(&describe(changes).unwrap(), &settings(&yaml), false);
        let error = verdict.err().map(|it| it.to_string());
        assert_eq!(error.is_some(), expected.is_some(), "{yaml}: {error:?}");
        assert!(
            error.clone().unwrap_or_default().contains(expected.unwrap_or_default()),
            "{error:?}"
        );
    }
}

#[test]
fn a_confined_plugin_converts_only_its_own_crd() {
    let json = r#"{"conversions": [{"apiVersions": ["a.io/v1", "a.io/v2"], "kind": "Foo"}]}"#;
    let is_granted = |yaml| {
        grant::authorise(&Descriptor::parse("p", json).unwrap(), &settings(yaml), false).is_ok()
    };
    assert!(is_granted("allow: {webhooks: true}") && !is_granted("allow: {crds: [foos.a.io]}"));
    assert!(!is_granted("{allow: {webhooks: true}, namespaces: [a]}"));
    assert!(!is_granted("allow: {webhooks: true, rules: []}"));
    assert!(is_granted("{allow: {webhooks: true, crds: [foos.a.io]}, namespaces: [a]}"));
}

#[test]
fn an_entry_spares_the_system_unless_the_settings_name_it() {
    let selected = |yaml| {
        let entry = identity().entry("p", &hook(json!({})), &settings(yaml));
        let all = entry["namespaceSelector"]["matchExpressions"].as_array().cloned();
        Vec::from_iter(
            all.into_iter()
                .flatten()
                .map(|it| format!("{} {}", it["operator"], it["values"]).replace('"', "")),
        )
    };
    assert_eq!(selected(""), ["NotIn [kube-system,kube-node-lease,ops]"]);
    assert_eq!(selected("namespaces: [ops]"), ["In [ops]", "NotIn [kube-system,kube-node-lease]"]);
    assert_eq!(selected("{namespaceSelector: a=b, allow: {systemWebhooks: true}}"), ["In [b]"]);
}

#[test]
fn a_registered_entry_only_ever_narrows() {
    let wide = settings("allow: {webhooks: true}");
    let entry = identity().entry("p", &hook(json!({})), &wide);
    let under = |yaml| identity().restrict(entry.clone(), Purpose::Mutating, &settings(yaml));
    assert_eq!(under("allow: {webhooks: true}").as_ref(), Some(&entry));
    assert_eq!((under(""), under("allow: {webhooks: true, rules: []}")), (None, None));
    let narrow = under("{allow: {webhooks: true}, namespaces: [a], dryRun: true}").unwrap();
    assert_eq!(narrow["namespaceSelector"]["matchExpressions"][1]["values"], json!(["a"]));
    assert_eq!(narrow["failurePolicy"], "Ignore");
}

#[test]
fn a_host_knows_its_own_names_and_addresses() {
    assert_eq!(identity().plugin_of("p.berth.ops.berth.dev"), Some("p"));
    assert_eq!(identity().plugin_of("p.other.berth.ops.berth.dev"), None);
    let [own, other] = ["https://a:1/x", "https://a:2/x"].map(|it| Endpoint::Url(it.into()));
    let config = own.client_config(&hook(json!({})).path("p"), Some("pem"));
    assert!(own.is_target_of(&config) && !other.is_target_of(&config));
    assert_eq!(configuration::authorities_in(&config).as_deref(), Some("pem"));
}

#[test]
fn a_malformed_review_is_refused_with_the_field() {
    for (changes, expected) in [
        (json!({"apiVersion": "admission.k8s.io/v1beta1"}), "admission.k8s.io/v1"),
        (json!({"request": null}), "missing field `request`"),
        (json!({"request": {"uid": ""}}), "request.uid"),
        (json!({"request": {"object": 1}}), "request.object"),
        (json!({"request": {"operation": "X"}}), "request.operation"),
    ] {
        let error = review(changes).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_answer_is_checked_before_the_api_server_gets_it() {
    let judge = |changes, answer: Value| {
        review(json!({})).unwrap().judge(&hook(changes), &answer.to_string(), str::to_owned)
    };
    let changed =
        json!({"result": "allow", "unchanged": {"spec": {}}, "object": {"spec": {"a": 1}}});
    let verdict = judge(json!({}), changed.clone()).unwrap();
    assert_eq!(json!(verdict.patch), json!([{"op": "add", "path": "/spec/a", "value": 1}]));
    assert_eq!(verdict.in_words().unwrap(), "would change /spec/a");
    assert!(judge(json!({"type": "validating"}), changed).is_err());
    let moved =
        json!({"result": "allow", "unchanged": {}, "object": {"metadata": {"namespace": "b"}}});
    assert!(judge(json!({}), moved).unwrap_err().ends_with("metadata.namespace"));
    assert_eq!(judge(json!({}), json!({"result": "error", "message": "no"})).unwrap_err(), "no");
    assert!(judge(json!({}), json!({})).is_err());
}

fn convert(objects: Value, answer: Value) -> Result<Value, String> {
    let review = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview",
        "request": {"uid": "u", "desiredAPIVersion": "a.io/v2", "objects": objects}})
    .to_string();
    let request = conversion::Request::parse(&review)?;
    let converted = request.complete(&request.batches().concat(), &answer.to_string())?;
    let mut response: Value = serde_json::from_str(&request.response(&converted)).unwrap();
    Ok(response["response"]["convertedObjects"].take())
}

#[test]
fn a_conversion_keeps_what_the_answer_leaves_out() {
    let old = json!({"apiVersion": "a.io/v1", "kind": "Foo", "spec": {"a": 1}, "status": {"n": u64::MAX}, "gone": 1,
        "metadata": {"name": "x", "finalizers": ["f"], "labels": {"a": "b"}, "annotations": {"old": "1", "kept": "2"}}});
    let ready = json!({"apiVersion": "a.io/v2", "kind": "Foo"});
    let new = json!({"spec": {"b": 1}, "gone": null, "kind": "", "metadata": {"name": "", "annotations": {"old": null, "new": "3"}}});
    let whole = json!({"apiVersion": "a.io/v2", "kind": "Foo", "spec": {"b": 1}, "status": {"n": u64::MAX},
        "metadata": {"name": "x", "finalizers": ["f"], "labels": {"a": "b"}, "annotations": {"kept": "2", "new": "3"}}});
    assert_eq!(
        convert(json!([ready, old]), json!({"objects": [new]})).unwrap(),
        json!([ready, whole])
    );
}

#[test]
fn an_invalid_conversion_is_an_error() {
    let old =
        json!([{"apiVersion": "a.io/v1", "kind": "Foo", "metadata": {"name": "x"}, "spec": {}}]);
    for (answer, expected) in [
        (json!({"objects": []}), "0 objects for 1"),
        (json!({"objects": [1]}), "no object"),
        (json!({"objects": [{"kind": "Bar"}]}), "the kind"),
        (json!({"objects": [{"metadata": {"name": "y"}}]}), "the name"),
        (json!({"objects": [{"metadata": {"labels": {"a": 1}}}]}), "no text"),
        (json!({"objects": [{"Spec": {}}]}), "\"Spec\" for the field"),
        (json!({"error": "too old"}), "too old"),
    ] {
        let error = convert(old.clone(), answer).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
