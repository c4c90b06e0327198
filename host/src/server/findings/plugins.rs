//! The findings about plugins, and the objects that they come from.

use berth_model::status::{KeptReason, PluginObject, PluginState, PluginStatus};
use berth_model::text;

use super::Finding;

/// One finding for all that are refused before they become a plugin, as any team can make more.
pub fn of_objects(objects: &[PluginObject]) -> Option<Finding> {
    let refused = Vec::from_iter(objects.iter().filter(|it| it.stalled && !it.admitted));
    let first = refused.first()?;
    let names =
        refused.iter().take(text::EXAMPLES).map(|it| format!("{}/{}", it.namespace, it.name));
    let message = format!(
        "{}: {}",
        text::some_of(&Vec::from_iter(names), refused.len()),
        first.message.as_deref().unwrap_or_default()
    );
    let remedy = "The message is about the first. `kubectl get plugins.berth.dev -A` gives the \
                  reason of each.";
    Some(Finding::new("Plugin objects", "NotAdmitted", Some(&message), remedy).only_a_warning(true))
}

pub fn of_one(plugin: &PluginStatus) -> Vec<Finding> {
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
    if let Some(first) = plugin.failing.first() {
        let remedy =
            format!("`berth why {name} {}` shows the failed calls.", shell_word(first.name()));
        let never_works = plugin.reconciles.success == 0;
        let reason = match (plugin.failing_keys, never_works) {
            (_, true) => "every reconcile has failed".into(),
            (1, false) => "1 key is failing".into(),
            (keys, false) => format!("{keys} keys are failing"),
        };
        let message = format!("{}: {}", first.name(), first.last_error);
        findings.push(Finding {
            keys: plugin.failing.iter().map(|it| it.name().to_owned()).collect(),
            ..finding(&reason, Some(&message), &remedy).only_a_warning(!never_works)
        });
    }
    if plugin.slowed_keys > 0 {
        let message =
            format!("keys that keep being woken after their writes: {}", plugin.slowed_keys);
        let remedy = "Another controller may be undoing its writes: compare the managers in \
                      `kubectl get --show-managed-fields -o yaml`.";
        findings.push(finding("Slowed", Some(&message), remedy).only_a_warning(true));
    }
    if let Some(first) = plugin.unmapped.first() {
        let others = if plugin.unmapped.len() > 1 { " and others" } else { "" };
        let message = format!("its mapper fails on {}{others}: {}", first.object, first.message);
        let remedy = "Until it succeeds, changes to them may wake no key. Mend the objects or the \
                      plugin; it tries again by itself.";
        findings.push(finding("Unmapped", Some(&message), remedy).only_a_warning(true));
    }
    if let Some(other) = &plugin.other_host {
        let message = format!("another host has written {} under this plugin's name", other.child);
        let remedy = "Stop one of the two hosts, give both one Lease with `--leader-elect`, or \
                      rename one of the plugins.";
        findings.push(finding("OtherHost", Some(&message), remedy).only_a_warning(true));
    }
    let mut refused = plugin.pending_namespaces.iter().filter(|it| !it.is_syncing());
    if let Some(first) = refused.next() {
        let (namespace, cause) = (&first.name, &first.message);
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
