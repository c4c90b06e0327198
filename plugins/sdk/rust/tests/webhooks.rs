//! What the exports of admission and conversion answer, given the JSON that the host sends.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_sdk::__private as exports;
use berth_sdk::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Foo {
    size: u8,
    colour: String,
}
resource!(Foo, "example.com/v1", "Foo");

struct Pod;
resource!(Pod, "v1", "Pod");

fn check(request: &Admission<Foo>) -> Result<Decision> {
    let Admission { operation, namespace, name, object, old_object, user, dry_run, .. } = request;
    let old = old_object.as_ref().map(|old| old.size);
    Ok(match object.size {
        1 => Decision::deny("no").warn("w"),
        2 => Decision::invalid("a", "b").cause_with_reason("c", "d", "FieldValueRequired"),
        3 => return Err(Error::new("not \"now\"")),
        size => Decision::allow().warn(format!(
            "{operation:?} {namespace}/{name} {size} {old:?} {} {:?} {dry_run}",
            user.name, user.extra
        )),
    })
}

fn fill(request: &mut Admission<Foo>) -> Result<Decision> {
    request.object.colour = "red".into();
    Ok(if request.object.size == 1 { Decision::deny("no") } else { Decision::allow() })
}

type Entries = Option<BTreeMap<String, Option<String>>>;

#[derive(Default, Serialize, Deserialize)]
struct Head {
    labels: Entries,
    annotations: Entries,
}

/// A Bar of version `N`.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bar<const N: u8> {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Option<Head>,
    #[serde(default)]
    spec: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<String>,
}
resource!(Bar<1>, "example.com/v1", "Bar");
resource!(Bar<2>, "example.com/v2", "Bar", resource("barren"), cluster_scoped());
resource!(Bar<3>, "example.com/v3", "Bar");

/// Adds one annotation and removes another. It leaves out the status.
fn first_to_hub(from: Bar<1>) -> Result<Bar<2>> {
    let spec = from.spec.checked_sub(1).ok_or_else(|| Error::new("too small"))?;
    let annotations = [("added".into(), Some("a".into())), ("removed".into(), None)];
    let metadata = Some(Head { labels: None, annotations: Some(annotations.into()) });
    Ok(Bar { api_version: from.api_version, metadata, spec, ..Bar::default() })
}

/// Puts in the status what it was given.
fn hub_to_third(from: Bar<2>) -> Result<Bar<3>> {
    let annotations = from.metadata.and_then(|head| head.annotations);
    let status = Some(json!([from.api_version, from.status, annotations]).to_string());
    Ok(Bar { spec: from.spec - 1, status, ..Bar::default() })
}

fn plugin() -> Result<Plugin> {
    let fill = Webhook::mutating("fill", fill)
        .reads::<Pod>()
        .reads_watch(Watch::of::<Foo>().labels("a"))
        .operations(&[Operation::Update])
        .subresource("status")
        .namespace("a")
        .namespace("b")
        .namespace_selector("n")
        .object_selector("o")
        .match_condition("always", "true")
        .ignore_failures()
        .reinvoke_if_needed()
        .timeout(Duration::from_millis(1500));
    let conversion = Conversion::hub()
        .spoke(first_to_hub, |hub| Ok(Bar { spec: hub.spec + 1, ..Bar::default() }))
        .spoke(|third| Ok(Bar { spec: third.spec + 1, ..Bar::default() }), hub_to_third);
    Ok(Plugin::new()
        .webhook(Webhook::validating("check", check))
        .webhook(fill)
        .conversion(conversion.optional())
        .watch(Watch::of::<Foo>())
        .watch(Watch::of::<Pod>()))
}

fn admit(webhook: &str, object: Value) -> Value {
    let request = json!({"webhook": webhook, "operation": "CREATE", "object": object});
    exports::admit(plugin, &request.to_string()).parse().unwrap()
}

fn convert(to: &str, objects: Value) -> Value {
    let to = format!("example.com/{to}");
    let request = json!({"kind": "Bar", "apiVersion": to, "objects": objects});
    exports::convert(plugin, &request.to_string()).parse().unwrap()
}

#[test]
fn the_descriptor_has_the_options_that_were_set_and_the_watches_that_are_read() {
    let descriptor: Value = exports::describe(plugin, "{}".into()).unwrap().parse().unwrap();
    assert_eq!(
        descriptor["webhooks"],
        json!([
            {"name": "check", "type": "validating", "apiVersion": "example.com/v1", "kind": "Foo"},
            {"name": "fill", "type": "mutating", "apiVersion": "example.com/v1", "kind": "Foo",
             "reads": ["pod", "foo.example.com-2"], "operations": ["UPDATE"],
             "subresource": "status", "namespaces": ["a", "b"],
             "namespaceSelector": "n", "objectSelector": "o",
             "matchConditions": [{"name": "always", "expression": "true"}],
             "failurePolicy": "Ignore", "reinvocationPolicy": "IfNeeded", "timeoutSeconds": 2},
        ])
    );
    assert_eq!(descriptor["watches"][2]["labelSelector"], "a");
    let versions = ["example.com/v2", "example.com/v1", "example.com/v3"];
    assert_eq!(
        descriptor["conversions"],
        json!([{"apiVersions": versions, "kind": "Bar", "resource": "barren", "optional": true}])
    );
}

#[test]
fn a_validator_gets_the_whole_request_and_for_a_delete_the_old_object() {
    for (operation, object, expected) in [
        ("UPDATE", json!({"size": 9}), r#"Update a/b 9 Some(8) u {"x": ["y"]} true"#),
        ("DELETE", Value::Null, r#"Delete a/b 8 Some(8) u {"x": ["y"]} true"#),
    ] {
        let request = json!({
            "webhook": "check", "operation": operation, "namespace": "a", "name": "b", "moon": 1,
            "object": object, "oldObject": {"size": 8}, "dryRun": true,
            "user": {"name": "u", "extra": {"x": ["y"]}},
        });
        let answer: Value = exports::admit(plugin, &request.to_string()).parse().unwrap();
        assert_eq!(answer, json!({"result": "allow", "warnings": [expected]}));
    }
}

#[test]
fn denials_and_errors_are_told_apart() {
    let causes = json!([
        {"field": "a", "message": "b"},
        {"field": "c", "message": "d", "reason": "FieldValueRequired"},
    ]);
    for (webhook, size, expected) in [
        ("check", 1, json!({"result": "deny", "message": "no", "warnings": ["w"]})),
        ("check", 2, json!({"result": "deny", "causes": causes})),
        ("check", 3, json!({"result": "error", "message": "not \"now\""})),
        ("other", 0, json!({"result": "error", "message": "no webhook is named other"})),
    ] {
        assert_eq!(admit(webhook, json!({"size": size})), expected);
    }
}

#[test]
fn a_mutator_sends_its_type_s_encoding_from_before_and_after_a_change_that_it_allows() {
    assert_eq!(
        admit("fill", json!({"unknown": 1})),
        json!({"result": "allow", "unchanged": {"size": 0, "colour": ""},
               "object": {"size": 0, "colour": "red"}})
    );
    assert_eq!(admit("fill", json!({"colour": "red"})), json!({"result": "allow"}));
    assert_eq!(admit("fill", json!({"size": 1})), json!({"result": "deny", "message": "no"}));
}

#[test]
fn an_object_that_cannot_be_decoded_is_not_quoted() {
    let object = json!({"apiVersion": "example.com/v1", "kind": "X", "metadata": {"name": "b"},
                        "size": "hunter2", "spec": "hunter2"});
    assert_eq!(admit("check", object.clone())["message"], "cannot decode X b: size: expected u8");
    assert_eq!(convert("v2", json!([object]))["error"], "cannot decode X b: spec: expected u64");
}

#[test]
fn a_copied_version_and_empty_metadata_are_left_out_of_a_conversion() {
    let objects = json!([
        {"apiVersion": "example.com/v1", "spec": u64::MAX},
        {"apiVersion": "example.com/v3", "spec": 1},
    ]);
    let metadata = json!({"annotations": {"added": "a", "removed": null}});
    assert_eq!(
        convert("v2", objects),
        json!({"objects": [{"metadata": metadata, "spec": u64::MAX - 1}, {"spec": 2}]})
    );
}

#[test]
fn from_spoke_to_spoke_nothing_is_lost_that_two_conversions_would_keep() {
    let object = json!({"apiVersion": "example.com/v1", "spec": 5, "status": "s",
                        "metadata": {"annotations": {"kept": "k", "removed": "r"}}});
    let seen = r#"["example.com/v2","s",{"added":"a","kept":"k"}]"#;
    let metadata = json!({"annotations": {"added": "a", "removed": null}});
    assert_eq!(
        convert("v3", json!([object])),
        json!({"objects": [{"metadata": metadata, "spec": 3, "status": seen}]})
    );
}

#[test]
fn a_conversion_that_fails_says_why() {
    let object =
        |version| json!([{"apiVersion": version, "metadata": {"namespace": "a", "name": "b"}}]);
    assert_eq!(convert("v2", object("example.com/v1")), json!({"error": "a/b: too small"}));
    assert_eq!(convert("v2", object("v9"))["error"], "the conversion has no version v9");
    assert_eq!(convert("v9", json!([]))["error"], "no conversion gives that kind and version");
}
