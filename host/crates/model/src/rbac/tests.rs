use std::path::Path;

use serde_json::{Value, json};

use super::*;

fn plan(descriptor: Value, settings: &str, declares: bool) -> Plan {
    let descriptor = Descriptor::parse("demo", &descriptor.to_string()).unwrap();
    let settings = Settings::parse(Path::new("demo.yaml"), settings.as_bytes()).unwrap();
    let mut plan = Plan::default();
    plan.add_plugin(&descriptor, &settings, declares);
    plan
}

fn pods() -> Value {
    json!({
        "watches": [{"name": "pods", "apiVersion": "v1", "kind": "Pod"}],
        "controllers": [{"name": "main", "primary": "pods"}],
        "writes": [{"apiVersion": "v1", "kind": "Pod", "verbs": ["delete"]}],
    })
}

/// Where `rights` allow the verb: `*` for the whole cluster.
fn places<'a>(rights: &'a Rights, verb: &str, resource: &str) -> Vec<&'a str> {
    let allows = |rule: &Rule| {
        let name = rule.resource_names.first().map(String::as_str);
        rule.api_groups.iter().any(|group| rule.allows(group, resource, verb, name))
    };
    let roles = rights.roles().into_iter().filter(|(_, rules)| rules.iter().any(allows));
    roles.map(|(namespace, _)| namespace.unwrap_or("*")).collect()
}

#[test]
fn a_confined_plugin_gets_roles_and_nothing_across_the_cluster() {
    let plan = plan(pods(), "namespaces: [a, b]", false);
    assert_eq!(places(&plan.host, "delete", "pods"), ["a", "b"]);
    assert_eq!(places(&plan.host, "patch", "events"), ["a", "b"]);
    assert!(plan.host.roles().iter().all(|(namespace, _)| namespace.is_some()));
}

#[test]
fn a_cluster_scoped_kind_needs_a_cluster_role_and_events_in_default() {
    let mut descriptor = pods();
    descriptor["watches"][0] =
        json!({"name": "pods", "apiVersion": "v1", "kind": "Node", "clusterScoped": true});
    let plan = plan(descriptor, "namespaces: [a]", false);
    assert_eq!(places(&plan.host, "watch", "nodes"), ["*"]);
    assert_eq!(places(&plan.host, "create", "events"), ["a", "default"]);
}

#[test]
fn a_role_does_not_repeat_the_cluster_role() {
    let mut rights = Rights::default();
    rights.add(&["a".into()], Rule::new("", "pods", &["get"]));
    rights.add(&[], Rule::new("", "pods", &["get", "list"]));
    assert_eq!(rights.roles(), [(None, vec![Rule::new("", "pods", &["get", "list"])])]);
}

#[test]
fn with_a_service_account_the_host_only_watches_and_impersonates() {
    let plan = plan(pods(), "serviceAccount: team/robot", false);
    let account = &plan.accounts[&("team".to_owned(), "robot".to_owned())];
    assert_eq!([places(account, "delete", "pods"), places(account, "watch", "pods")], [["*"]; 2]);
    assert_eq!(places(&plan.host, "watch", "pods"), ["*"]);
    assert!(places(&plan.host, "delete", "pods").is_empty());
    assert_eq!(places(&plan.host, "impersonate", "serviceaccounts"), ["team"]);
}

#[test]
fn only_a_handler_that_asks_for_tokens_needs_reviews() {
    let reviews = |descriptor, settings| {
        !places(&plan(descriptor, settings, false).host, "create", "tokenreviews").is_empty()
    };
    assert!(reviews(json!({"handler": true}), ""));
    assert!(!reviews(json!({"handler": true}), "handler: {public: true}") && !reviews(pods(), ""));
}

#[test]
fn a_grant_beyond_the_descriptor_counts_only_for_run_time_controllers() {
    let settings = r#"allow: {members: true, rules: [{apiGroups: [""], resources: [secrets], verbs: [list]}]}"#;
    assert!(places(&plan(pods(), settings, false).host, "list", "secrets").is_empty());
    let plan = plan(pods(), settings, true);
    assert_eq!([&plan.host, &plan.members].map(|it| places(it, "list", "secrets")), [["*"]; 2]);
}

#[test]
fn rights_in_members_are_kept_apart_and_need_the_grant() {
    let mut descriptor = pods();
    descriptor["writes"][0]["members"] = json!(true);
    assert_eq!(plan(descriptor.clone(), "", false).members, Rights::default());
    let plan = plan(descriptor, "allow: {members: true}", false);
    assert_eq!(places(&plan.members, "delete", "pods"), ["*"]);
    assert!(places(&plan.host, "delete", "pods").is_empty());
}

#[test]
fn names_that_look_like_other_types_are_printed_as_strings() {
    let plan = plan(pods(), r#"{namespaces: ["no"], serviceAccount: "1/2"}"#, false);
    let values: Value = serde_saphyr::from_str(&plan.values(Some("3"))).unwrap();
    let last = values["groups"]["3"]["rbac"]["roles"].as_array().unwrap().last().unwrap().clone();
    assert_eq!([&last["namespace"], &last["serviceAccount"]], ["no", "1/2"]);

    let host = ServiceAccount { namespace: "null".into(), name: "4".into() };
    let objects: Vec<Value> = serde_saphyr::from_multiple(&plan.manifests(&host)).unwrap();
    let subject = json!({"kind": "ServiceAccount", "namespace": "null", "name": "4"});
    assert_eq!(objects[1]["subjects"], json!([subject]));
}
