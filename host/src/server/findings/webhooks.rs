//! The findings about webhooks.

use std::collections::BTreeMap;

use berth_model::status::{PluginState, PluginStatus, Snapshot, WebhookStatus};
use berth_model::webhook::FailurePolicy;

use super::informers::lasting_trouble;
use super::{Finding, Severity};
use crate::server::checks::WEBHOOKS;

/// Its problems, and one finding for all registrations that fail for one cause.
pub fn of_server(snapshot: &Snapshot) -> Vec<Finding> {
    let Some(server) = &snapshot.webhook_server else { return Vec::new() };
    let mut failures = BTreeMap::new();
    for plugin in &snapshot.plugins {
        let reason = WebhookStatus::REGISTRATION_FAILED;
        for webhook in plugin.webhooks.iter().filter(|it| it.reason.as_deref() == Some(reason)) {
            let remedy = "Mend what the message names. The host keeps trying. Until then the API \
                          server goes by the last registration, and with none it calls no webhook.";
            let finding = failures
                .entry(webhook.message.as_ref())
                .and_modify(|finding: &mut Finding| finding.subject = WEBHOOKS.into())
                .or_insert_with(|| {
                    Finding::new(&webhook.check, reason, webhook.message.as_ref(), remedy)
                        .only_a_warning(true)
                });
            if !plugin.optional && !plugin.dry_run {
                finding.severity = Severity::Error;
            }
            finding.plugins.insert(plugin.name.clone());
        }
    }
    let (reason, remedy) = match server.has_certificate {
        true => ("Problem", "Mend what the message names. The host keeps trying."),
        false => (
            "NoCertificate",
            "Mend what the message names. Until then this replica answers no webhook.",
        ),
    };
    let problems = server.problems.iter().filter(|it| !failures.contains_key(&Some(*it)));
    let mut findings =
        Vec::from_iter(problems.map(|it| Finding::new(WEBHOOKS, reason, Some(it), remedy)));
    findings.extend(failures.into_values());
    findings
}

pub fn of_one(plugin: &PluginStatus, webhook: &WebhookStatus) -> Option<Finding> {
    let WebhookStatus { check, resource, failure_policy, .. } = webhook;
    let is_ignored = *failure_policy == Some(FailurePolicy::Ignore);
    let finding = |reason: &str, message: &String, remedy: &str| Finding {
        plugins: [plugin.name.clone()].into(),
        ..Finding::new(check, reason, Some(message), remedy)
    };
    let is_lasting = |awaited: &&str| {
        let mut informers = plugin.informers.iter().filter(|it| it.check == *awaited);
        awaited.starts_with("rights ") || informers.any(|it| lasting_trouble(it).is_some())
    };
    let awaited = webhook.reason.as_ref().and_then(|it| it.strip_prefix("waiting for "));
    let failed = (plugin.state == PluginState::Failed).then_some("its plugin to load");
    if let Some(awaited) = awaited.filter(is_lasting).or(failed) {
        let effect = match failure_policy {
            Some(FailurePolicy::Ignore) => {
                format!("the writes to {resource} that it matches pass unchecked now")
            }
            Some(FailurePolicy::Fail) => {
                format!("the API server now refuses the writes to {resource} that it matches")
            }
            None => format!("{resource} cannot be converted now"),
        };
        let remedy = "Mend what it waits for, and it opens by itself. Pausing the plugin does not \
                      lift its webhooks.";
        let message = format!("{effect}, as it waits for {awaited}");
        return Some(finding("Closed", &message, remedy).only_a_warning(is_ignored));
    }
    let effect = match failure_policy {
        Some(FailurePolicy::Fail) => "The API server refused those writes.",
        Some(FailurePolicy::Ignore) => "Those writes passed unchecked.",
        None => "The reads and writes that needed those conversions failed.",
    };
    let remedy = format!(
        "{effect} Mend what the message names; the plugin's log has more. This is shown for five \
         minutes after the last failure."
    );
    let has_worked = webhook.allowed + webhook.denied > 0;
    let finding = finding("RequestsFailed", webhook.last_error.as_ref()?, &remedy);
    Some(finding.only_a_warning(is_ignored || has_worked))
}
