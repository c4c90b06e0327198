//! What is wrong, and what to do about it. `berth status` and the page both show this.

mod webhooks;

use std::collections::{BTreeMap, BTreeSet};

use berth_model::status::{
    InformerState, InformerStatus, KeptReason, PluginState, PluginStatus, Reason, Snapshot,
};
use berth_model::text;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    /// A check's name, `member NAME`, `cluster`, `lease` or `host`.
    pub subject: String,
    pub reason: String,
    pub message: Option<String>,
    pub remedy: String,
    /// The plugins that it touches.
    pub plugins: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Work that should be done is not.
    Error,
    Warning,
    /// A newer host's word, as a client reads it. No host gives it.
    #[serde(other)]
    Unknown,
}

impl Finding {
    fn new(subject: &str, reason: &str, message: Option<&String>, remedy: &str) -> Self {
        Self {
            severity: Severity::Error,
            subject: subject.into(),
            reason: reason.into(),
            message: message.cloned(),
            remedy: remedy.into(),
            plugins: BTreeSet::new(),
        }
    }

    fn only_a_warning(self, mild: bool) -> Self {
        Self { severity: if mild { Severity::Warning } else { self.severity }, ..self }
    }
}

/// Errors first, and causes before their effects. What passes by itself, such as a list under way,
/// is no finding.
pub fn of(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    for problem in &snapshot.problems {
        let remedy = "Mend what the message names. The host keeps trying, and needs no restart.";
        findings.push(Finding::new("host", "Problem", Some(problem), remedy));
    }
    for file in &snapshot.unused {
        let remedy = "Remove the file, or name it as `module` in a plugin's settings.";
        findings.push(Finding::new("host", "UnusedFile", Some(file), remedy).only_a_warning(true));
    }
    if let Some(error) = snapshot.leadership.as_ref().and_then(|it| it.error.as_ref()) {
        let remedy = "Check that the API server answers, and that the host may get, create and \
                      update its Lease.";
        findings.push(Finding::new("lease", "LeaseFailed", Some(error), remedy));
    }
    findings.extend(of_informers(snapshot));
    let mut plugins: Vec<_> = snapshot.plugins.iter().collect();
    plugins.sort_by_key(|plugin| &plugin.name);
    findings.extend(webhooks::of_server(snapshot));
    for plugin in plugins {
        findings.extend(of_plugin(plugin));
        findings
            .extend(plugin.webhooks.iter().filter_map(|webhook| webhooks::of_one(plugin, webhook)));
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// One finding for all informers that share a cause: a cluster that is down is one, not hundreds.
fn of_informers(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    let mut causes = BTreeMap::new();
    for member in snapshot.members.iter().filter(|member| member.error.is_some()) {
        let (subject, reason) = (format!("member {}", member.name), "InvalidKubeconfig");
        let finding = Finding::new(&subject, reason, member.error.as_ref(), KUBECONFIG_REMEDY);
        causes.insert((true, subject, reason.to_owned()), finding);
    }
    for informer in &snapshot.informers {
        let Some(reason) = lasting_trouble(informer) else { continue };
        let whole_cluster = matches!(
            informer.reason,
            None | Some(Reason::Unreachable | Reason::Unauthorized | Reason::InvalidKubeconfig)
        );
        let subject = match &informer.member {
            _ if !whole_cluster => informer.check.clone(),
            Some(member) => format!("member {member}"),
            None => "cluster".into(),
        };
        let cause = (informer.member.is_some(), subject.clone(), reason.clone());
        let finding = causes.entry(cause).or_insert_with(|| {
            Finding::new(&subject, &reason, informer.message.as_ref(), &informer_remedy(informer))
                .only_a_warning(true)
        });
        if !informer.optional {
            finding.severity = Severity::Error;
        }
        finding.plugins.extend(informer.subscribers.iter().cloned());
    }
    causes.into_values()
}

fn lasting_trouble(informer: &InformerStatus) -> Option<String> {
    match (informer.state, informer.reason) {
        (InformerState::Pending | InformerState::Stale, Some(reason)) => {
            Some(format!("{reason:?}"))
        }
        (InformerState::Stale, None) => Some("Stale".into()),
        _ => None,
    }
}

const KUBECONFIG_REMEDY: &str = "Mend the member's kubeconfig file. It is read again on change.";

fn informer_remedy(informer: &InformerStatus) -> String {
    let InformerStatus { resource, api_version, .. } = informer;
    match informer.reason {
        Some(Reason::KindNotServed) => {
            format!(
                "Install the CRD that serves {resource} in {api_version}. No restart is needed."
            )
        }
        Some(Reason::Forbidden) => {
            let place = informer.namespace.as_ref().map(|name| format!("namespace {name}"));
            let place = place.unwrap_or_else(|| "the whole cluster".into());
            format!(
                "Grant list and watch on {resource} ({api_version}) in {place}. \
                 `berth rbac DIR` prints the rules."
            )
        }
        Some(Reason::Unauthorized) => {
            "The API server refuses the credentials: renew the token or the certificate.".into()
        }
        Some(Reason::Unreachable) => {
            "Check that the API server is up, then its address, its CA and network policies.".into()
        }
        Some(Reason::ApiUnavailable) => format!(
            "The server for {api_version} is down or overloaded: see `kubectl get apiservices`."
        ),
        Some(Reason::ListFailed) => {
            "Check the kind's conversion webhook, and that it supports the watch's selectors."
                .into()
        }
        Some(Reason::WatchNotSupported) => format!(
            "{resource} cannot be cached: have the plugin read it live, with `get` or `list` \
             among its writes, and not watch it."
        ),
        Some(Reason::InvalidKubeconfig) => KUBECONFIG_REMEDY.into(),
        Some(Reason::CacheTooLarge) => {
            "Raise the limit that the message names, or have the plugin watch less. It tries again \
             by itself."
                .into()
        }
        Some(Reason::TooManyWatches) => {
            "Raise the host's hard limit on open files, or let it reach the API server over \
             HTTP/2, where watches share connections."
                .into()
        }
        Some(Reason::Unknown) => "Mend what the message names.".into(),
        None => "Watches have gone silent: check the API server and any proxy before it.".into(),
    }
}

fn of_plugin(plugin: &PluginStatus) -> Vec<Finding> {
    let name = &plugin.name;
    let finding = |reason: &str, message: Option<&String>, remedy: &str| Finding {
        plugins: [name.clone()].into(),
        ..Finding::new(&format!("plugin-{name}"), reason, message, remedy)
            .only_a_warning(plugin.optional)
    };
    let reason = plugin.reason.as_deref().unwrap_or_default();
    let mut findings = Vec::new();
    if plugin.state == PluginState::Failed {
        findings.push(finding(reason, plugin.message.as_ref(), failure_remedy(reason)));
    } else if plugin.state == PluginState::Waiting && reason.starts_with("waiting for rights") {
        let remedy = "Grant that ServiceAccount list and watch on what the plugin watches, and let \
                      the host impersonate it.";
        findings.push(finding(reason, plugin.message.as_ref(), remedy));
    } else if reason.starts_with("waiting for its instance") && plugin.message.is_some() {
        let remedy = "Its single instance fails as it starts: mend what the message names, or raise \
                      that limit in its settings. It tries again by itself.";
        findings.push(finding(reason, plugin.message.as_ref(), remedy));
    }
    if let Some(error) = plugin.candidate.as_ref().and_then(|it| it.error.as_ref())
        && plugin.state != PluginState::Failed
    {
        let remedy = "The old version still runs, but only until a restart: mend the new files or \
                      put the old ones back.";
        findings.push(finding("UpdateRefused", Some(error), remedy).only_a_warning(true));
    }
    if plugin.failing_keys > 0 {
        // `berth why` knows nothing of a webhook's requests.
        let error = plugin.recent_errors.iter().find(|it| !it.controller.starts_with("webhook "));
        let key = error.map_or("KEY", |error| error.key.as_str());
        let command = format!("berth why {name} {}", shell_word(key));
        let remedy = format!("`{}` shows the failed calls.", command.trim_end());
        let never_works = plugin.reconciles.success == 0;
        let reason = match (plugin.failing_keys, never_works) {
            (_, true) => "every reconcile has failed".into(),
            (1, false) => "1 key is failing".into(),
            (keys, false) => format!("{keys} keys are failing"),
        };
        findings.push(
            finding(&reason, error.map(|it| &it.message), &remedy).only_a_warning(!never_works),
        );
    }
    if plugin.slowed_keys > 0 {
        let message =
            format!("keys that keep being woken after their writes: {}", plugin.slowed_keys);
        let remedy = "Another controller may be undoing its writes: compare the managers in \
                      `kubectl get --show-managed-fields -o yaml`.";
        findings.push(finding("Slowed", Some(&message), remedy).only_a_warning(true));
    }
    if let Some((object, error)) = plugin.unmapped.first_key_value() {
        let others = if plugin.unmapped.len() > 1 { " and others" } else { "" };
        let message = format!("its mapper fails on {object}{others}: {error}");
        let remedy = "Until it succeeds, changes to them may wake no key. Mend the objects or the \
                      plugin; it tries again by itself.";
        findings.push(finding("Unmapped", Some(&message), remedy).only_a_warning(true));
    }
    if let Some(child) = &plugin.other_host {
        let message = format!("another host has written {child} under this plugin's name");
        let remedy = "Stop one of the two hosts, give both one Lease with `--leader-elect`, or \
                      rename one of the plugins.";
        findings.push(finding("OtherHost", Some(&message), remedy).only_a_warning(true));
    }
    let mut refused =
        plugin.pending_namespaces.iter().filter(|(_, cause)| !cause.ends_with(": Syncing"));
    if let Some((namespace, cause)) = refused.next() {
        let message = match refused.count() {
            0 => format!("{namespace}: {cause}"),
            more => format!("{namespace} and {more} more: {cause}"),
        };
        let remedy = "It works on without them. Mend what the message names, or take the label off \
                      the namespace.";
        findings.push(finding("NamespacePending", Some(&message), remedy));
    }
    for kept in &plugin.kept {
        let (cause, remedy) = why_kept(kept.reason, name);
        let message = format!("{cause}: {}", text::some_of(&kept.objects, kept.count));
        let finding = finding(&format!("{:?}", kept.reason), Some(&message), &remedy);
        findings.push(finding.only_a_warning(kept.reason != KeptReason::DeletionBlocked));
    }
    findings
}

/// The cause and the remedy.
fn why_kept(reason: KeptReason, plugin: &str) -> (&'static str, String) {
    let release = "remove its finalizer from them with `kubectl edit`, which skips their clean-up";
    match reason {
        KeptReason::OwnerAbsent => (
            "restored children are kept, as their owners are absent or not selected",
            "Restore the owners, which then take their children back. Delete the children that \
             are no longer needed."
                .into(),
        ),
        KeptReason::Unproven => (
            "objects with a child's marks are kept, as they may be copies",
            "Delete those that are not needed. To keep one as your own, run \
             `kubectl label KIND NAME berth.dev/owner-`."
                .into(),
        ),
        KeptReason::NotSelected => (
            "the selector no longer admits objects, which keep their children and finalizers",
            format!(
                "If that is a mistake, mend the selector of {plugin}. If not, delete the objects, \
                 or else delete their children and {release}."
            ),
        ),
        KeptReason::OutOfScope => (
            "owners are outside what is watched now, and keep their children and finalizers",
            format!(
                "If that is a mistake, give {plugin} their namespaces again. If not, delete the \
                 children that are not needed, and {release}. Those without a \
                 finalizer are reported until its next reload."
            ),
        ),
        KeptReason::DeletionBlocked => (
            "deleted objects wait for its finalizer, outside what is watched now",
            format!("Give {plugin} their namespaces again, or {release}."),
        ),
        KeptReason::Unknown => ("objects are kept", "Mend what the message names.".into()),
    }
}

/// `key` if it is safe to paste into a shell, as nearly all are, and else a placeholder.
fn shell_word(key: &str) -> &str {
    let plain = key.chars().all(|c| c.is_ascii_alphanumeric() || "-._:/".contains(c));
    if plain && !key.starts_with('-') { key } else { "KEY" }
}

fn failure_remedy(reason: &str) -> &'static str {
    match reason {
        "InvalidName" => "Rename its files. The message says what is wrong with the name.",
        "InvalidSettings" => "Mend its settings file. It is read again on change.",
        "InvalidModule" => "Replace the module with a whole build of a Berth plugin.",
        "InvalidDescriptor" => "Check `config` in its settings; if that is right, mend the plugin.",
        "PullFailed" | "Unverified" | "InvalidCrd" => {
            "Mend what the message names. The host keeps trying."
        }
        "NotGranted" => {
            "If you trust it, give it what the message names, such as `allow.rules` or \
             `allow.webhooks` in its settings or its PluginGrant, or `--webhooks` on the host."
        }
        _ => "Mend what the message names. The plugin loads again when its files change.",
    }
}

#[cfg(test)]
mod tests {
    use berth_model::status::Candidate;

    use berth_model::status::WebhookStatus;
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
        snapshot.informers =
            (0..50).map(|n| pending(&format!("k{n}"), Reason::Unreachable)).collect();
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

        snapshot.plugins[0].recent_errors[0].key = "a;b".into();
        assert!(of(&snapshot).pop().unwrap().remedy.contains("`berth why reloader KEY`"));
    }

    #[test]
    fn a_webhooks_error_is_not_taken_for_that_of_a_key() {
        let mut snapshot = troubled();
        let errors = &mut snapshot.plugins[0].recent_errors;
        errors.insert(0, errors[0].clone());
        (errors[0].controller, errors[0].key) = ("webhook guard".into(), "a/b".into());
        errors[0].message = "its own".into();
        let last = of(&snapshot).pop().unwrap();
        assert!(last.remedy.contains("`berth why reloader default/web`"), "{last:?}");
        assert!(last.message.unwrap().ends_with("luck"));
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
}
