use berth_model::status::{
    Candidate, Contact, InformerState, MemberStatus, PluginObject, PluginStatus, Reason,
    WebhookStatus,
};
use berth_model::webhook::FailurePolicy;

use super::*;
use crate::server::examples::{healthy, hooked, pending, troubled};

fn headlines(snapshot: &Snapshot) -> Vec<String> {
    let headline = |it: Finding| format!("{:?} {}: {}", it.severity, it.subject, it.reason);
    of(snapshot).into_iter().map(headline).collect()
}

#[test]
fn a_healthy_or_syncing_host_has_none() {
    let mut snapshot = healthy();
    assert_eq!(of(&snapshot), []);
    snapshot.informers[0].state = InformerState::Syncing;
    assert_eq!(of(&snapshot), []);
}

#[test]
fn causes_are_named_once_and_errors_come_first() {
    let expected = [
        "Error informer-foos.example.dev: KindNotServed",
        "Error member west: InvalidKubeconfig",
        "Error plugin-broken: InvalidSettings",
        "Warning plugin-reloader: 2 keys are failing",
    ];
    assert_eq!(headlines(&troubled()), expected);
    assert!(of(&troubled())[0].plugins.contains("sample"));
}

#[test]
fn a_cluster_that_is_down_is_one_finding() {
    let mut snapshot = healthy();
    snapshot.informers = (0..50).map(|n| pending(&format!("k{n}"), Reason::Unreachable)).collect();
    snapshot.informers[0].optional = true;
    snapshot.informers[1].state = InformerState::Stale;
    assert_eq!(headlines(&snapshot), ["Error cluster: Unreachable"]);
}

#[test]
fn an_active_plugin_that_never_succeeds_is_an_error() {
    let mut snapshot = troubled();
    snapshot.plugins.retain(|plugin| plugin.name == "reloader");
    snapshot.plugins[0].reconciles.success = 0;
    let last = of(&snapshot).pop().unwrap();
    assert_eq!((last.severity, &*last.reason), (Severity::Error, "every reconcile has failed"));
    assert!(last.remedy.contains("`berth why reloader default/web`"));

    snapshot.plugins[0].failing[0].key = "a;b".into();
    assert!(of(&snapshot).pop().unwrap().remedy.contains("`berth why reloader KEY`"));
}

#[test]
fn only_keys_that_fail_now_are_named() {
    let mut snapshot = troubled();
    let last = of(&snapshot).pop().unwrap();
    assert_eq!(last.keys, ["default/web", "default/www"]);
    assert!(last.remedy.contains("`berth why reloader default/web`"), "{last:?}");
    assert!(last.message.unwrap().starts_with("default/web: <b>no</b>"));

    snapshot.plugins[0].failing[0].key.clear();
    assert!(of(&snapshot).pop().unwrap().remedy.contains("`berth why reloader deployments`"));
}

#[test]
fn trouble_is_a_warning_while_the_caches_are_still_synced() {
    let mut snapshot = healthy();
    snapshot.informers[0].stale_in_seconds = Some(10);
    assert_eq!(headlines(&snapshot), ["Warning cluster: FallingBehind"]);
    snapshot.informers[0].reason = Some(Reason::ApiUnavailable);
    assert_eq!(headlines(&snapshot), ["Warning informer-deployments.apps: ApiUnavailable"]);
    snapshot.informers[0].reason = Some(Reason::Unreachable);
    assert_eq!(headlines(&snapshot), ["Warning cluster: Unreachable"]);
    assert!(of(&snapshot)[0].remedy.ends_with("until that is stale."));

    snapshot.informers.push(pending("pods", Reason::Unreachable));
    assert_eq!(headlines(&snapshot), ["Error cluster: Unreachable"]);
    assert!(of(&snapshot)[0].remedy.ends_with("network policies."));
}

#[test]
fn a_member_that_is_down_is_an_error_only_if_a_plugin_needs_it() {
    let mut snapshot = healthy();
    let contact = Contact::Fails(Reason::Unreachable, "refused".into());
    snapshot.members.push(MemberStatus { name: "east".into(), error: None, contact });
    assert_eq!(headlines(&snapshot), ["Warning member east: Unreachable"]);
    snapshot.informers.push(pending("pods", Reason::Unreachable));
    snapshot.informers[1].member = Some("east".into());
    assert_eq!(headlines(&snapshot), ["Error member east: Unreachable"]);
}

#[test]
fn plugin_objects_that_no_grant_admits_are_one_finding() {
    let object = |n: usize| PluginObject {
        namespace: "team".into(),
        name: format!("p{n}"),
        admitted: n == 0,
        stalled: n != 1,
        message: Some("no grant".into()),
        ..PluginObject::default()
    };
    let objects = Vec::from_iter((0..9).map(object));
    assert_eq!(plugins::of_objects(&objects[..2]), None);
    let message = "team/p2, team/p3, team/p4, team/p5, team/p6 and 2 more: no grant";
    assert_eq!(plugins::of_objects(&objects).unwrap().message.unwrap(), message);
}

#[test]
fn a_closed_webhook_says_what_becomes_of_writes_unless_it_opens_by_itself() {
    let mut snapshot = hooked();
    let plugin = &mut snapshot.plugins[0];
    plugin.webhooks[0].reason = Some(WebhookStatus::NOT_REGISTERED.into());
    assert_eq!(of(&snapshot), []);
    let plugin = &mut snapshot.plugins[0];
    plugin.webhooks[0].reason = Some("waiting for informer-deployments.apps".into());
    plugin.informers[0].state = InformerState::Syncing;
    assert_eq!(of(&snapshot), []);

    let plugin = &mut snapshot.plugins[0];
    (plugin.optional, plugin.informers[0].state) = (true, InformerState::Stale);
    plugin.webhooks[0].last_error = Some("not ready".into());
    assert_eq!(headlines(&snapshot), ["Error webhook-reloader.guard: Closed"]);
    let message = |snapshot: &Snapshot| of(snapshot).remove(0).message.unwrap();
    assert!(message(&snapshot).contains("now refuses the writes to configmaps"));
    snapshot.plugins[0].webhooks[0].failure_policy = Some(FailurePolicy::Ignore);
    assert_eq!(headlines(&snapshot), ["Warning webhook-reloader.guard: Closed"]);
    assert!(message(&snapshot).contains("pass unchecked"));
}

#[test]
fn failed_requests_are_an_error_if_none_has_succeeded() {
    let mut snapshot = hooked();
    snapshot.plugins[0].webhooks[0].last_error = Some("it panicked".into());
    assert_eq!(headlines(&snapshot), ["Warning webhook-reloader.guard: RequestsFailed"]);
    let webhook = &mut snapshot.plugins[0].webhooks[0];
    (webhook.allowed, webhook.denied) = (0, 0);
    assert_eq!(headlines(&snapshot), ["Error webhook-reloader.guard: RequestsFailed"]);
}

#[test]
fn registrations_that_fail_for_one_cause_are_one_finding() {
    let mut snapshot = hooked();
    let webhook = &mut snapshot.plugins[0].webhooks[0];
    webhook.reason = Some(WebhookStatus::REGISTRATION_FAILED.into());
    webhook.message = Some("no rights".into());
    assert_eq!(headlines(&snapshot), ["Error webhook-reloader.guard: RegistrationFailed"]);

    snapshot.plugins.push(PluginStatus { name: "b".into(), ..snapshot.plugins[0].clone() });
    snapshot.webhook_server.as_mut().unwrap().problems = vec!["no rights".into(), "x".into()];
    let expected = ["Error webhooks: Problem", "Error webhooks: RegistrationFailed"];
    assert_eq!(headlines(&snapshot), expected);
    assert_eq!(of(&snapshot)[1].plugins.len(), 2);
}

#[test]
fn a_refused_update_is_a_warning() {
    let mut snapshot = healthy();
    let error = Some("not a module".into());
    snapshot.plugins[0].candidate = Some(Candidate { error, ..Candidate::default() });
    assert_eq!(headlines(&snapshot), ["Warning plugin-reloader: UpdateRefused"]);
}
