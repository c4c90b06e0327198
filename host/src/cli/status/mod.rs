//! `berth status`.

#[cfg(test)]
mod tests;
mod text;

use std::process::ExitCode;
use std::time::Duration;

use berth_model::history::FailingKey;
use berth_model::status::{InformerStatus, PluginObject, PluginStatus};
use serde::Deserialize;
use serde_json::Value;

use super::remote::{self, Error, Format, Options, Remote};
use super::screen::{self, Screen};
use crate::server::api::{Host, List, Member};
use crate::server::findings::{Finding, Severity};
use crate::server::{MAX_LIMIT, Page};

const REFRESH: Duration = Duration::from_secs(2);
/// The most failing keys without `--all-keys`, and the most lines of the text's other long lists.
const SHOWN: usize = 20;
/// The exit status that `--fail-on` asks for.
const UNWELL: u8 = 3;

const EXAMPLES: &str = "\
Examples:
  berth status                        the host on this machine
  berth status --watch                keep the table up to date
  berth status --fail-on error        for a script
  berth status --all-keys -o json | jq -r '.failingKeys[].key'

  kubectl -n berth port-forward deploy/berth 9000:8081 &
  berth status --url localhost:9000   a host in a cluster

The exit status is 0 if the host answers, 1 if it does not, and 3 if --fail-on applies.
Only the leader knows which keys fail, so a standby passes --fail-on whatever they do.";

/// Show a running host's plugins, what holds them up, and what to do about it
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// Keep running, and show each change
    #[arg(short, long)]
    watch: bool,

    /// List every failing key, and not only the first 20
    #[arg(long)]
    all_keys: bool,

    /// Exit with 3 if the host is not ready, or has a finding that is at least this severe
    #[arg(long, value_enum, value_name = "SEVERITY", conflicts_with = "watch")]
    fail_on: Option<Threshold>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Threshold {
    Error,
    Warning,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    host: Host,
    plugins: Vec<PluginStatus>,
    informers: Vec<InformerStatus>,
    members: Vec<Member>,
    findings: Vec<Finding>,
    /// An older host gives neither of these.
    #[serde(default)]
    failing_keys: Vec<FailingKey>,
    #[serde(default)]
    plugin_objects: Vec<PluginObject>,
}

impl Status {
    fn of(json: &Value, options: &Options) -> Result<Self, Error> {
        Self::deserialize(json)
            .map_err(|error| Error::Foreign { url: options.url.clone(), cause: error.to_string() })
    }

    fn reaches(&self, threshold: Threshold) -> bool {
        let counts =
            |it: &Finding| threshold == Threshold::Warning || it.severity == Severity::Error;
        !self.host.ready || self.findings.iter().any(counts)
    }
}

pub fn run(args: Args) -> ExitCode {
    let mut is_unwell = false;
    let code = remote::run(async {
        let remote = Remote::new(args.options.url.clone())?;
        let json = fetch(&remote, args.all_keys).await?;
        if let Some(threshold) = args.fail_on {
            is_unwell = Status::of(&json, &args.options)?.reaches(threshold);
        }
        let first = show(&json, &args)?;
        if args.watch { follow(&remote, &args, first).await } else { remote::print(&first) }
    });
    if is_unwell { ExitCode::from(UNWELL) } else { code }
}

/// Once a host has answered, losing it is a change like any other: it may be restarting.
async fn follow(remote: &Remote, args: &Args, first: String) -> Result<(), Error> {
    let (before, after) = match args.options.output {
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
        current = fetch(remote, args.all_keys).await.and_then(|json| show(&json, args));
    }
}

fn show(json: &Value, Args { options, watch, .. }: &Args) -> Result<String, Error> {
    Ok(match options.output {
        Format::Json if *watch => format!("{json}\n"),
        Format::Json => format!("{json:#}\n"),
        Format::Text => {
            text::render(Screen::for_stdout(), &Status::of(json, options)?, &options.url)
        }
    })
}

/// As plain JSON, so that `-o json` keeps the fields that a newer host has added.
async fn fetch(remote: &Remote, all_keys: bool) -> Result<Value, Error> {
    let mut all = serde_json::Map::new();
    all.insert("host".into(), remote.get(&["host"], &[]).await?);
    for name in ["plugins", "informers", "members", "findings"] {
        let List::<Value> { items } = remote.get(&[name], &[]).await?;
        all.insert(name.into(), items.into());
    }
    if let Some(List::<Value> { items }) = remote.find(&["plugin-objects"], &[]).await? {
        all.insert("pluginObjects".into(), items.into());
    }
    if let Some(keys) = failing_keys(remote, all_keys).await? {
        all.insert("failingKeys".into(), keys.into());
    }
    Ok(all.into())
}

async fn failing_keys(remote: &Remote, all: bool) -> Result<Option<Vec<Value>>, Error> {
    let limit = if all { MAX_LIMIT } else { SHOWN }.to_string();
    let (mut keys, mut token) = (Vec::new(), String::new());
    loop {
        let query = [("limit", limit.as_str()), ("continue", &token)];
        let Some(Page::<Value> { items, next }) = remote.find(&["failing-keys"], &query).await?
        else {
            return Ok(None);
        };
        keys.extend(items);
        match next.filter(|_| all) {
            Some(next) => token = next,
            None => return Ok(Some(keys)),
        }
    }
}
