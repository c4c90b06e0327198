//! The log: one line an entry on standard error, as text or JSON.

use std::fmt;
use std::io::IsTerminal;

use berth_capabilities::log;
use berth_model::text::printable;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use super::stderr;

#[derive(Debug, clap::Args)]
pub struct LogOptions {
    /// The form of log lines
    #[arg(long, env = "BERTH_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,

    /// The least level of the host's lines; each plugin has its own logLevel
    #[arg(long, env = "BERTH_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogOptions {
    pub fn install(&self) {
        let colour = std::io::stderr().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|v| v.is_empty());
        // Libraries stay silent: kube logs whole responses, which may hold Secrets.
        let targets = [("berth", self.log_level), (log::TARGET, LevelFilter::TRACE)];
        let lines = Lines { format: self.log_format, colour };
        stderr::install(move |dropped| lines.gap(dropped));
        let layer = tracing_subscriber::fmt::layer()
            .event_format(lines)
            .with_writer(|| stderr::Writer)
            .log_internal_errors(false);
        tracing_subscriber::registry()
            .with(layer)
            .with(Targets::new().with_targets(targets))
            .init();
    }
}

#[derive(Clone, Copy)]
struct Lines {
    format: Format,
    colour: bool,
}

#[derive(Default)]
struct Entry {
    message: String,
    fields: Vec<(&'static str, Value)>,
}

impl Visit for Entry {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        // A plugin's own fields come as JSON, and stay under this one name.
        let own = || serde_json::from_str::<Map<_, _>>(value).map(Value::Object);
        match field.name() {
            "message" => value.clone_into(&mut self.message),
            "fields" => self.fields.push(("fields", own().unwrap_or_else(|_| value.into()))),
            name => self.fields.push((name, value.into())),
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.fields.push((field.name(), ((value * 1e3).round() / 1e3).into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.fields.push((field.name(), value.into()));
    }
}

impl<S, N> FormatEvent<S, N> for Lines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut entry = Entry::default();
        event.record(&mut entry);
        self.write(&mut out, *event.metadata().level(), entry)
    }
}

impl Lines {
    /// Stands in for `dropped` lines, at any `--log-level`.
    fn gap(&self, dropped: u64) -> String {
        let message = "log lines dropped: standard error was not read in time".into();
        let (entry, mut line) =
            (Entry { message, fields: vec![("dropped", dropped.into())] }, String::new());
        self.write(&mut line, tracing::Level::WARN, entry).expect("a string takes any text");
        line
    }

    fn write(&self, out: &mut impl fmt::Write, level: tracing::Level, entry: Entry) -> fmt::Result {
        let time = jiff::Timestamp::now();
        if self.format == Format::Json {
            let message = Value::from(entry.message);
            write!(out, r#"{{"timestamp":"{time:.6}","level":"{level}","message":{message}"#)?;
            entry
                .fields
                .iter()
                .try_for_each(|(name, value)| write!(out, r#","{name}":{value}"#))?;
            return writeln!(out, "}}");
        }
        let (on, off) = match level {
            tracing::Level::ERROR if self.colour => ("\x1b[31m", "\x1b[0m"),
            tracing::Level::WARN if self.colour => ("\x1b[33m", "\x1b[0m"),
            _ => ("", ""),
        };
        write!(out, "{time:.3} {on}{level:5}{off} {}", printable(&entry.message))?;
        for (name, value) in &entry.fields {
            match value {
                Value::Object(own) => {
                    own.iter().try_for_each(|(name, value)| pair(out, name, value))?
                }
                value => pair(out, name, value)?,
            }
        }
        writeln!(out)
    }
}

fn pair(out: &mut impl fmt::Write, name: &str, value: &Value) -> fmt::Result {
    let is_plain = |text: &&str| !text.is_empty() && !text.contains([' ', '"', '=']);
    let value = value.as_str().filter(is_plain).map_or_else(|| value.to_string(), Into::into);
    write!(out, " {}={}", printable(name), printable(&value))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn line(format: Format) -> String {
        let fields = vec![("key", json!("a/b")), ("fields", json!({"le\nvel": "x y\u{1b}"}))];
        let (entry, mut line) = (Entry { message: "one\ntwo".into(), fields }, String::new());
        Lines { format, colour: false }.write(&mut line, tracing::Level::INFO, entry).unwrap();
        line
    }

    #[test]
    fn no_text_can_forge_a_second_line() {
        let expected = "INFO  one\\ntwo key=a/b le\\nvel=\"x y\\u001b\"\n";
        assert!(line(Format::Text).ends_with(expected), "{}", line(Format::Text));
        let parsed: Value = serde_json::from_str(&line(Format::Json)).unwrap();
        assert_eq!(parsed["fields"]["le\nvel"], "x y\u{1b}");
    }
}
