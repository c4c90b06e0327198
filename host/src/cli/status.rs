//! `berth status`.

use std::process::ExitCode;
use std::time::Duration;

use berth_model::quantity::display_measured;
use berth_model::status::{
    InformerState, InformerStatus, PluginState, PluginStatus, WebhookStatus,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::remote::{self, Error, Format, Options, Remote};
use super::screen::Tone::{self, Bad, Faint, Good, Plain, Strong, Warning};
use super::screen::{self, Cell, Screen};
use crate::server::api::{Host, List, Member, scope};
use crate::server::findings::{Finding, Severity};

const REFRESH: Duration = Duration::from_secs(2);

/// The most webhooks, informers and findings that the text shows.
const SHOWN: usize = 20;

const EXAMPLES: &str = "\
Examples:
  berth status                        the host on this machine
  berth status --watch                keep the table up to date
  berth status -o json | jq '.plugins[] | {name, state}'

  kubectl -n berth port-forward deploy/berth 9000:8081 &
  berth status --url localhost:9000   a host in a cluster

The exit status is 0 if the host answers, whether or not it is ready.";

/// Show a running host's plugins, what holds them up, and what to do about it
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// Keep running, and show each change
    #[arg(short, long)]
    watch: bool,
}

#[derive(Serialize, Deserialize)]
struct Status {
    host: Host,
    plugins: Vec<PluginStatus>,
    informers: Vec<InformerStatus>,
    members: Vec<Member>,
    findings: Vec<Finding>,
}

pub fn run(Args { options, watch }: Args) -> ExitCode {
    remote::run(async {
        let remote = Remote::new(options.url.clone())?;
        let first = look(&remote, &options, watch).await?;
        if watch { follow(&remote, &options, first).await } else { remote::print(&first) }
    })
}

/// Once a host has answered, losing it is a change like any other: it may be restarting.
async fn follow(remote: &Remote, options: &Options, first: String) -> Result<(), Error> {
    let (before, after) = match options.output {
        Format::Text if screen::is_terminal() => ("\x1b[H\x1b[2J", ""),
        Format::Text => ("", "\n"),
        Format::Json => ("", ""),
    };
    let mut current = Ok(first);
    let mut shown = None;
    loop {
        let text = current.as_ref().map_or_else(Error::to_string, String::clone);
        if shown.as_ref() != Some(&text) {
            match &current {
                Ok(text) => remote::print(&format!("{before}{text}{after}"))?,
                Err(error) => remote::report(error),
            }
            shown = Some(text);
        }
        tokio::time::sleep(REFRESH).await;
        current = look(remote, options, true).await;
    }
}

async fn look(remote: &Remote, options: &Options, watch: bool) -> Result<String, Error> {
    let json = fetch(remote).await?;
    match options.output {
        Format::Json if watch => Ok(format!("{json}\n")),
        Format::Json => Ok(format!("{json:#}\n")),
        Format::Text => match serde_json::from_value(json) {
            Ok(status) => Ok(render(Screen::for_stdout(), &status)),
            Err(error) => {
                Err(Error::Foreign { url: options.url.clone(), cause: error.to_string() })
            }
        },
    }
}

/// As plain JSON, so that `-o json` keeps the fields that a newer host has added.
async fn fetch(remote: &Remote) -> Result<Value, Error> {
    let mut all = serde_json::Map::new();
    all.insert("host".into(), remote.get(&["host"], &[]).await?);
    for name in ["plugins", "informers", "members", "findings"] {
        let List::<Value> { items } = remote.get(&[name], &[]).await?;
        all.insert(name.into(), items.into());
    }
    Ok(all.into())
}

fn render(mut screen: Screen, status: &Status) -> String {
    screen.line(headline(&status.host));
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
    let unsynced: Vec<_> = status.informers.iter().filter(|it| it.trouble().is_some()).collect();
    if !unsynced.is_empty() {
        screen.line([]);
        let names = ["INFORMER", "STATE", "OBJECTS", "REASON", "SCOPE"];
        section(&mut screen, names, unsynced.iter().take(SHOWN).map(|it| informer_row(it)));
        omitted(&mut screen, unsynced.len());
    }
    if !status.members.is_empty() {
        screen.line([]);
        section(&mut screen, ["MEMBER", "SYNCED", "REASON"], status.members.iter().map(member_row));
    }
    for finding in status.findings.iter().take(SHOWN) {
        screen.line([]);
        add_finding(&mut screen, finding);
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

fn headline(host: &Host) -> [Cell; 3] {
    let state = match host {
        Host { shutting_down: true, .. } => Warning.of("shutting down"),
        Host { ready: true, .. } => Good.of("ready"),
        _ => Bad.of("not ready"),
    };
    let role = host.leadership.as_ref().map(|it| match &it.holder {
        _ if it.leader => format!(", and holds Lease {}", it.lease),
        Some(holder) => format!(", and stands by: {holder} holds Lease {}", it.lease),
        None => format!(", and stands by: nobody holds Lease {}", it.lease),
    });
    [Plain.of(format!("Berth {} is ", host.version)), state, Plain.of(role.unwrap_or_default())]
}

fn plugin_row(plugin: &PluginStatus) -> [Cell; 11] {
    let tone = match plugin.state {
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
        plugin.reason.clone(),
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
        Plain.of(plugin.usage.requests),
        Plain.of(notes.into_iter().flatten().collect::<Vec<_>>().join("; ")),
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
            None => Good.of("ready"),
        },
    ]
}

fn informer_row(informer: &InformerStatus) -> [Cell; 5] {
    let objects = match (informer.listed, informer.expected) {
        (Some(listed), Some(expected)) => format!("{listed}/{expected}"),
        (listed, _) => listed.unwrap_or(informer.objects).to_string(),
    };
    let mild = informer.optional || informer.state == InformerState::Syncing;
    [
        Plain.of(&informer.check),
        state_cell(if mild { Warning } else { Bad }, informer.state),
        Plain.of(objects),
        Plain.of(informer.reason.map(|reason| format!("{reason:?}")).unwrap_or_default()),
        Plain.of(scope(informer)),
    ]
}

fn member_row(member: &Member) -> [Cell; 3] {
    [
        Plain.of(&member.name),
        Plain.of(format!("{}/{}", member.synced, member.informers)),
        Bad.of(member.reason.as_deref().unwrap_or_default()),
    ]
}

fn state_cell(tone: Tone, state: impl std::fmt::Debug) -> Cell {
    tone.of(format!("{state:?}").to_lowercase())
}

fn add_finding(screen: &mut Screen, finding: &Finding) {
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
    screen.line([Faint.of("  remedy: "), Plain.of(&finding.remedy)]);
}

#[cfg(test)]
mod tests {
    use berth_model::status::{Reason, Snapshot};

    use super::*;
    use crate::server::examples::{Fixed, healthy, hooked, pending, start, troubled};

    async fn status_of(snapshot: Snapshot) -> String {
        let (address, _server) = start(Fixed(snapshot)).await;
        let remote = Remote::new(format!("http://{address}").parse().unwrap()).unwrap();
        let status = serde_json::from_value(fetch(&remote).await.unwrap()).unwrap();
        render(Screen::new(false), &status).replace(env!("CARGO_PKG_VERSION"), "X")
    }

    #[tokio::test]
    async fn a_healthy_host_takes_a_line_a_plugin() {
        let expected = "\
Berth X is ready

PLUGIN     STATE    SYNCED   QUEUED   FAILING   OK   ERRORS   CACHE   CPU    REQUESTS   REASON
reloader   active   1/1      0        0         42   3        0       0.0s   0
";
        assert_eq!(status_of(healthy()).await, expected);
    }

    #[tokio::test]
    async fn each_webhook_has_a_line_with_its_counts_and_state() {
        let expected = "
WEBHOOK          TYPE         RESOURCE     POLICY   ALLOWED   DENIED   FAILED   STATE
reloader/guard   validating   configmaps   Fail     7         2        1        ready
";
        let text = status_of(hooked()).await;
        assert!(text.ends_with(expected), "{text}");
    }

    #[tokio::test]
    async fn trouble_comes_with_its_cause_and_remedy() {
        let text = status_of(troubled()).await;
        for part in [
            "Berth X is not ready, and holds Lease berth/main\n",
            "sample     waiting   1/2      7        0         0    0        0       0.0s   0          waiting for informer-foos",
            "west     0/1      InvalidKubeconfig\n",
            "error: informer-foos.example.dev: KindNotServed\n  the server said no\n  \
             affects: sample\n  remedy: Install the CRD that serves foos in example.dev/v1.",
            "warning: plugin-reloader: 2 keys are failing\n  <b>no</b>\\u{1b}[2J\\nluck\n",
        ] {
            assert!(text.contains(part), "no {part:?} in\n{text}");
        }
    }

    #[tokio::test]
    async fn a_thousand_faults_do_not_scroll_the_plugins_away() {
        let informers = (0..1000).map(|n| pending(&format!("k{n}"), Reason::Unreachable)).collect();
        let text = status_of(Snapshot { informers, ..healthy() }).await;
        assert!(text.contains("and 980 more") && text.lines().count() < 40, "{text}");
    }

    #[test]
    fn a_newer_hosts_fields_and_words_do_not_hide_the_rest() {
        let status = serde_json::json!({
            "host": {"version": "9", "ready": true, "shuttingDown": false, "problems": [], "new": 1},
            "plugins": [{"name": "sample", "state": "asleep", "reason": "it is night"}],
            "informers": [{"check": "informer-pods", "state": "thawing", "reason": "Frozen"}],
            "members": [],
            "findings": [{"severity": "hint", "subject": "host", "reason": "Old", "remedy": "", "plugins": []}],
        });
        let text = render(Screen::new(false), &serde_json::from_value(status).unwrap());
        for part in
            ["sample   unknown", "it is night", "informer-pods   unknown", "finding: host: Old"]
        {
            assert!(text.contains(part), "no {part:?} in\n{text}");
        }
    }
}
