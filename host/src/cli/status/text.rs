//! A host's status as tables, and its findings below them.

use berth_model::history::FailingKey;
use berth_model::quantity::display_measured;
use berth_model::status::{
    InformerState, InformerStatus, PluginObject, PluginState, PluginStatus, WebhookStatus,
};
use berth_model::text::abridge;
use url::Url;

use super::{SHOWN, Status};
use crate::cli::screen::Tone::{self, Bad, Faint, Good, Plain, Strong, Warning};
use crate::cli::screen::{Cell, Screen, duration};
use crate::server::api::{Host, Member, NOT_CHECKED, scope};
use crate::server::findings::{Finding, Severity};

/// Bytes of a key's error. `berth why` has all of it.
const MAX_ERROR: usize = 120;

/// `url` is the host's, for the commands that remedies give.
pub fn render(mut screen: Screen, status: &Status, url: &Url) -> String {
    screen.line(headline(&status.host, &status.findings));
    screen.line([]);
    if status.plugins.is_empty() {
        screen.line([Plain.of("No plugins. Put NAME.wasm in a directory given to --plugins.")]);
    } else {
        let names = [
            "PLUGIN", "STATE", "SYNCED", "QUEUED", "FAILING", "OK", "ERRORS", "CACHE", "CPU",
            "REQUESTS", "REASON",
        ];
        section(&mut screen, names, status.plugins.iter().map(plugin_row));
    }
    if is_standby(&status.host) {
        screen.line([Warning.of("Only the leader knows which keys fail.")]);
    }
    if !status.failing_keys.is_empty() {
        screen.line([]);
        let names = ["FAILING KEY", "CONTROLLER", "FAILURES", "ERROR"];
        section(&mut screen, names, status.failing_keys.iter().map(key_row));
        let total: usize = status.plugins.iter().map(|it| it.failing_keys).sum();
        if status.failing_keys.len() == SHOWN && total > SHOWN {
            screen.line([Faint.of(format!("and {} more; --all-keys lists them", total - SHOWN))]);
        }
    }
    let unready = Vec::from_iter(status.plugin_objects.iter().filter(|it| it.ready != Some(true)));
    if !unready.is_empty() {
        screen.line([]);
        let names = ["PLUGIN OBJECT", "REASON", "MODULE"];
        section(&mut screen, names, unready.iter().take(SHOWN).map(|it| object_row(it)));
        omitted(&mut screen, unready.len());
    }
    let mut webhooks = Vec::from_iter(
        status.plugins.iter().flat_map(|it| it.webhooks.iter().map(move |webhook| (it, webhook))),
    );
    if !webhooks.is_empty() {
        webhooks.sort_by_key(|(_, it)| it.reason.is_none() && it.last_error.is_none());
        screen.line([]);
        let names =
            ["WEBHOOK", "TYPE", "RESOURCE", "POLICY", "ALLOWED", "DENIED", "FAILED", "STATE"];
        let rows = webhooks.iter().take(SHOWN).map(|(plugin, it)| webhook_row(plugin, it));
        section(&mut screen, names, rows);
        omitted(&mut screen, webhooks.len());
    }
    let unsynced = status.informers.iter().filter(|it| it.trouble().is_some());
    let at_risk = status.informers.iter().filter(|it| it.risk().is_some());
    let troubled = Vec::from_iter(unsynced.chain(at_risk));
    if !troubled.is_empty() {
        screen.line([]);
        let names = ["INFORMER", "STATE", "OBJECTS", "REASON", "SCOPE"];
        section(&mut screen, names, troubled.iter().take(SHOWN).map(|it| informer_row(it)));
        omitted(&mut screen, troubled.len());
    }
    if !status.members.is_empty() {
        screen.line([]);
        section(&mut screen, ["MEMBER", "SYNCED", "REASON"], status.members.iter().map(member_row));
    }
    for finding in status.findings.iter().take(SHOWN) {
        screen.line([]);
        add_finding(&mut screen, finding, url);
    }
    omitted(&mut screen, status.findings.len());
    screen.into_text()
}

fn section<const N: usize>(
    screen: &mut Screen,
    names: [&str; N],
    rows: impl Iterator<Item = [Cell; N]>,
) {
    screen.table(0, [names.map(|name| Strong.of(name))].into_iter().chain(rows).collect());
}

fn omitted(screen: &mut Screen, total: usize) {
    if total > SHOWN {
        screen.line([Faint.of(format!("and {} more; -o json has them all", total - SHOWN))]);
    }
}

fn is_standby(host: &Host) -> bool {
    host.leadership.as_ref().is_some_and(|it| !it.leader)
}

fn headline(host: &Host, findings: &[Finding]) -> [Cell; 4] {
    let state = match host {
        Host { shutting_down: true, .. } => Warning.of("shutting down"),
        Host { ready: true, .. } if findings.is_empty() && !is_standby(host) => Good.of("ready"),
        Host { ready: true, .. } => Plain.of("ready"),
        _ => Bad.of("not ready"),
    };
    let role = host.leadership.as_ref().map(|it| match &it.holder {
        _ if it.leader => format!(", and holds Lease {}", it.lease),
        Some(holder) => format!(", and stands by: {holder} holds Lease {}", it.lease),
        None => format!(", and stands by: nobody holds Lease {}", it.lease),
    });
    let errors = findings.iter().filter(|it| it.severity == Severity::Error).count();
    let counts = [(errors, "error"), (findings.len() - errors, "warning")];
    let counts = Vec::from_iter(counts.into_iter().filter_map(|(count, noun)| match count {
        0 => None,
        1 => Some(format!("1 {noun}")),
        _ => Some(format!("{count} {noun}s")),
    }));
    let counts =
        if counts.is_empty() { String::new() } else { format!(" ({})", counts.join(", ")) };
    [
        Plain.of(format!("Berth {} is ", host.version)),
        state,
        Plain.of(role.unwrap_or_default()),
        if errors > 0 { Bad } else { Warning }.of(counts),
    ]
}

fn plugin_row(plugin: &PluginStatus) -> [Cell; 11] {
    let risk = plugin.informers.iter().find_map(|it| Some(format!("{}: {}", it.check, it.risk()?)));
    let is_refused = plugin.candidate.as_ref().is_some_and(|it| it.error.is_some());
    let tone = match plugin.state {
        PluginState::Active if risk.is_some() || is_refused || plugin.failing_keys > 0 => Warning,
        PluginState::Active => Good,
        PluginState::Standby | PluginState::Paused | PluginState::Unknown => Plain,
        PluginState::Loading | PluginState::Waiting | PluginState::Draining => Warning,
        PluginState::Failed => Bad,
    };
    let update = plugin.candidate.as_ref().map(|it| match (&it.error, &it.reason) {
        (Some(_), _) => "update refused".into(),
        (None, reason) => format!("update {}", reason.as_deref().unwrap_or("loading")),
    });
    let notes = [
        plugin.reason.clone().or(risk),
        update.filter(|_| plugin.digest.is_some()),
        plugin.dry_run.then(|| "dry run".into()),
        plugin.optional.then(|| "optional".into()),
        plugin.finalizers_remaining.map(|count| format!("retiring, finalizers left: {count}")),
    ];
    let synced = plugin.informers.iter().filter(|it| it.trouble().is_none()).count();
    [
        Plain.of(&plugin.name),
        state_cell(tone, plugin.state),
        Plain.of(format!("{synced}/{}", plugin.informers.len())),
        Plain.of(plugin.queued),
        if plugin.failing_keys > 0 { Bad } else { Plain }.of(plugin.failing_keys),
        Plain.of(plugin.reconciles.success),
        Plain.of(plugin.reconciles.error),
        Plain.of(display_measured(plugin.cache_bytes)),
        Plain.of(format!("{:.1}s", plugin.usage.cpu_seconds)),
        Plain.of(plugin.usage.api_requests),
        Plain.of(notes.into_iter().flatten().collect::<Vec<_>>().join("; ")),
    ]
}

fn key_row(key: &FailingKey) -> [Cell; 4] {
    [
        Plain.of(key.name()),
        Plain.of(format!("{}/{}", key.plugin, key.controller)),
        Bad.of(format!("{}{}", key.failures, if key.terminal { ", terminal" } else { "" })),
        Plain.of(abridge(&key.last_error, MAX_ERROR)),
    ]
}

fn object_row(object: &PluginObject) -> [Cell; 3] {
    [
        Plain.of(format!("{}/{}", object.namespace, object.name)),
        if object.stalled { Bad } else { Warning }
            .of(object.reason.as_deref().unwrap_or("not reported yet")),
        Plain.of(&object.module),
    ]
}

fn webhook_row(plugin: &PluginStatus, webhook: &WebhookStatus) -> [Cell; 8] {
    [
        Plain.of(format!("{}/{}", plugin.name, webhook.name)),
        state_cell(Plain, webhook.purpose),
        Plain.of(&webhook.resource),
        Plain.of(webhook.failure_policy.map_or("-".into(), |policy| format!("{policy:?}"))),
        Plain.of(webhook.allowed),
        Plain.of(webhook.denied),
        if webhook.last_error.is_some() { Bad } else { Plain }.of(webhook.failed),
        match &webhook.reason {
            Some(reason) => Warning.of(reason),
            None if plugin.dry_run => Plain.of("dry run"),
            None if webhook.last_error.is_some() || webhook.allowed + webhook.denied == 0 => {
                Plain.of("ready")
            }
            None => Good.of("ready"),
        },
    ]
}

fn informer_row(informer: &InformerStatus) -> [Cell; 5] {
    let objects = match (informer.listed, informer.expected) {
        (Some(listed), Some(expected)) => format!("{listed}/{expected}"),
        (listed, _) => listed.unwrap_or(informer.objects).to_string(),
    };
    let mild = informer.optional
        || matches!(informer.state, InformerState::Syncing | InformerState::Synced);
    let state = match informer.stale_in_seconds {
        Some(left) => Warning.of(format!("stale in {}", duration(left as f64))),
        None => state_cell(if mild { Warning } else { Bad }, informer.state),
    };
    let reason = informer.reason.map(|reason| format!("{reason:?}")).or_else(|| informer.risk());
    [
        Plain.of(&informer.check),
        state,
        Plain.of(objects),
        Plain.of(reason.unwrap_or_default()),
        Plain.of(scope(informer)),
    ]
}

fn member_row(member: &Member) -> [Cell; 3] {
    let reason = member.reason.as_deref().unwrap_or_default();
    [
        Plain.of(&member.name),
        Plain.of(format!("{}/{}", member.synced, member.informers)),
        if [NOT_CHECKED, "Syncing"].contains(&reason) { Warning } else { Bad }.of(reason),
    ]
}

fn state_cell(tone: Tone, state: impl std::fmt::Debug) -> Cell {
    tone.of(format!("{state:?}").to_lowercase())
}

fn add_finding(screen: &mut Screen, finding: &Finding, url: &Url) {
    let mark = match finding.severity {
        Severity::Error => Bad.of("error: "),
        Severity::Warning => Warning.of("warning: "),
        Severity::Unknown => Plain.of("finding: "),
    };
    screen.line([mark, Strong.of(format!("{}: {}", finding.subject, finding.reason))]);
    if let Some(message) = &finding.message {
        screen.line([Plain.of(format!("  {message}"))]);
    }
    if !finding.plugins.is_empty() && !finding.subject.starts_with("plugin-") {
        let names: Vec<_> = finding.plugins.iter().map(String::as_str).collect();
        screen.line([Faint.of("  affects: "), Plain.of(names.join(", "))]);
    }
    screen.line([Faint.of("  remedy: "), Plain.of(with_url(&finding.remedy, url))]);
}

/// Has each `berth why` in a remedy ask the same host. A host cannot know how it is reached.
fn with_url(remedy: &str, url: &Url) -> String {
    let url = url.as_str().trim_end_matches('/');
    let is_plain = url.chars().all(|c| c.is_ascii_alphanumeric() || "-._:/".contains(c));
    let word = if is_plain { url.to_owned() } else { format!("'{}'", url.replace('\'', "%27")) };
    let complete = |part: &str| match part.starts_with("berth why ") {
        true => format!("{part} --url {word}"),
        false => part.to_owned(),
    };
    Vec::from_iter(remedy.split('`').map(complete)).join("`")
}
