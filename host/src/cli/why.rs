//! `berth why`.

use std::process::ExitCode;

use berth_model::history::{CallRecord, KeyReport, KeyState};
use berth_model::status::PluginStatus;
use jiff::Timestamp;
use serde_json::Value;

use super::remote::{self, Error, Format, Options, Remote};
use super::screen::Tone::{Bad, Faint, Good, Plain, Strong, Warning};
use super::screen::{Screen, duration};
use crate::server::api::List;

const EXAMPLES: &str = "\
Examples:
  berth why sample default/web     an object in a namespace
  berth why protector gold         a cluster-scoped object
  berth why ingress                a singleton, which has one key
  berth why sample default/web -o json

Ask the leader: a standby makes no calls. It shows only reconciles; for webhooks see `berth status`.";

/// Show what woke a key, what it read and wrote, how that ended, and when it runs next
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The plugin's name
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    plugin: String,

    /// NAMESPACE/NAME, or NAME for a cluster-scoped object; none for a singleton
    key: Option<String>,

    #[command(flatten)]
    options: Options,
}

pub fn run(Args { plugin, key, options }: Args) -> ExitCode {
    remote::run(async {
        let remote = Remote::new(options.url.clone())?;
        let json = fetch(&remote, &plugin, &key.unwrap_or_default()).await?;
        if options.output == Format::Json {
            return remote::print(&format!("{json:#}\n"));
        }
        let List { items } = serde_json::from_value(json)
            .map_err(|error| Error::Foreign { url: options.url, cause: error.to_string() })?;
        let text = render(Screen::for_stdout(), &plugin, &items, Timestamp::now());
        remote::print(&(text + &unmapped(&remote, &plugin, Screen::for_stdout()).await))
    })
}

async fn fetch(remote: &Remote, plugin: &str, key: &str) -> Result<Value, Error> {
    let json: Value = remote.get(&["plugins", plugin, "why"], &[("key", key)]).await?;
    if json["items"].as_array().is_none_or(|items| !items.is_empty()) {
        return Ok(json);
    }
    let hint = match key {
        "" => {
            return Err(Error::NotFound(format!("plugin {plugin:?} has no singleton; give a key")));
        }
        _ if key.contains('/') => {
            "check that the object exists, and that the plugin's watch selects it"
        }
        _ => "the key of an object in a namespace is NAMESPACE/NAME",
    };
    let unmapped = unmapped(remote, plugin, Screen::new(false)).await;
    let message = format!("plugin {plugin:?} knows no key {key:?}; {hint}\n{unmapped}");
    Err(Error::NotFound(message.trim_end().to_owned()))
}

/// The objects that the plugin's mapper fails on, any of which may be why a key was not woken.
async fn unmapped(remote: &Remote, plugin: &str, mut screen: Screen) -> String {
    let status: PluginStatus = remote.get(&["plugins", plugin], &[]).await.unwrap_or_default();
    if !status.unmapped.is_empty() {
        screen.line([]);
        screen.line([Warning.of("Its mapper fails on these, so their changes may wake no key:")]);
        let rows = status.unmapped.iter().map(|it| [Plain.of(&it.object), Plain.of(&it.message)]);
        screen.table(2, rows.collect());
    }
    screen.into_text()
}

fn render(mut screen: Screen, plugin: &str, reports: &[KeyReport], now: Timestamp) -> String {
    for (at, report) in reports.iter().enumerate() {
        if at > 0 {
            screen.line([]);
        }
        let key = if report.key.is_empty() { "The singleton" } else { &report.key };
        screen.line([Strong.of(key), Plain.of(format!(" in {plugin}/{}", report.controller))]);
        let mut facts = vec![[Faint.of("next:"), Plain.of(next(report))]];
        if let Some(reason) = &report.reason {
            facts.push([Faint.of("gate:"), Warning.of(format!("closed, {reason}"))]);
        }
        if report.failures > 0 {
            facts.push([Faint.of("failures:"), Bad.of(format!("{} in a row", report.failures))]);
        }
        if let Some(error) = &report.last_error {
            facts.push([Faint.of("error:"), Plain.of(error)]);
        }
        if report.slowed {
            facts.push([Faint.of("slowed:"), Warning.of("it keeps being woken after its writes")]);
        }
        if report.calls.is_empty() {
            facts.push([Faint.of("calls:"), Plain.of("none yet, or none still remembered")]);
        }
        screen.table(2, facts);
        for call in &report.calls {
            screen.line([]);
            add_call(&mut screen, call, now);
        }
    }
    screen.into_text()
}

fn next(report: &KeyReport) -> String {
    match (report.state, report.next_in_seconds.map(duration)) {
        (KeyState::Running, _) => "running now".into(),
        (KeyState::Queued, _) if report.reason.is_some() => "when the gate opens".into(),
        (KeyState::Queued, _) => "when a worker is free".into(),
        (KeyState::Parked, _) => "when the caches show its own writes".into(),
        (KeyState::Delayed, Some(time)) if report.failures > 0 => format!("a retry in {time}"),
        (KeyState::Delayed, Some(time)) => format!("in {time}"),
        (KeyState::Idle, Some(time)) => format!("on a change, or in {time}"),
        (KeyState::Idle | KeyState::Delayed, None) => "on a change".into(),
        (KeyState::Unknown, _) => "unknown to this berth; -o json has the host's word".into(),
    }
}

fn add_call(screen: &mut Screen, call: &CallRecord, now: Timestamp) {
    let tone = match call.result.as_str() {
        "done" | "requeue" => Good,
        "aborted" => Warning,
        _ => Bad,
    };
    let age = duration(now.duration_since(call.started).as_secs_f64());
    let (took, cpu) = (duration(call.seconds), duration(call.cpu_seconds));
    screen.line([
        Strong.of(format!("{:.0}", call.started)),
        Plain.of(format!(" ({age} ago): ")),
        tone.of(&call.result),
        Plain.of(format!(" after {took}, with {cpu} of CPU")),
    ]);
    let by = call.woken_by.as_ref().map(|object| format!(" ({object})")).unwrap_or_default();
    screen.line([Faint.of("  woken by: "), Plain.of(call.causes.join(", ") + &by)]);
    let steps = call.steps.iter().map(|step| {
        [
            Faint.of(format!("+{}", duration(step.at_seconds))),
            Plain.of(&step.call),
            Plain.of(&step.subject),
            if step.failed { Bad } else { Plain }.of(&step.outcome),
            Faint.of(duration(step.seconds)),
        ]
    });
    screen.table(2, steps.collect());
    if call.steps_omitted > 0 {
        screen.line([Faint.of(format!("  and {} more", call.steps_omitted))]);
    }
    for step in &call.steps {
        for warning in &step.warnings {
            let warning = format!("{}: {warning}", step.subject);
            screen.line([Faint.of("  warning: "), Warning.of(warning)]);
        }
    }
    if let Some(message) = &call.message {
        screen.line([Faint.of("  message: "), Plain.of(message)]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::examples::{Fixed, failing_key, start, troubled};

    #[test]
    fn a_failing_key_tells_its_story() {
        let now = "2030-01-02T03:04:17Z".parse().unwrap();
        let expected = r"default/web in reloader/deployments
  next:       a retry in 1m20s
  failures:   14 in a row
  error:      <b>no</b>\u{1b}[2J\nluck

2030-01-02T03:04:05Z (12s ago): error after 12ms, with 0.3ms of CPU
  woken by: modified, dependency (ConfigMap default/web)
  +1.0ms   cache.get   ConfigMap default/web    ok         4.0ms
  +6.0ms   api.patch   Deployment default/web   Conflict   4.0ms
  and 3 more
  message: <b>no</b>\u{1b}[2J\nluck
";
        assert_eq!(render(Screen::new(false), "reloader", &[failing_key()], now), expected);
    }

    #[tokio::test]
    async fn an_unknown_key_is_an_error_with_a_hint() {
        let (address, _server) = start(Fixed(troubled())).await;
        let remote = Remote::new(format!("http://{address}").parse().unwrap()).unwrap();
        assert!(fetch(&remote, "reloader", "default/web").await.is_ok());
        for (key, hint) in [("web", "NAMESPACE/NAME"), ("", "give a key"), ("a/b&c", "selects it")]
        {
            let error = fetch(&remote, "reloader", key).await.unwrap_err().to_string();
            assert!(error.ends_with(hint), "{error}");
        }
    }

    #[test]
    fn a_newer_hosts_state_does_not_hide_the_rest() {
        let report = serde_json::from_str(r#"{"state":"asleep","lastError":"no luck"}"#).unwrap();
        let text = render(Screen::new(false), "p", &[report], Timestamp::UNIX_EPOCH);
        assert!(text.contains("unknown to this berth") && text.contains("no luck"), "{text}");
    }
}
