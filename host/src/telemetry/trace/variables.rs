//! Reading variables as OpenTelemetry specifies: one that is empty counts as unset, and so does one
//! that is invalid, after a warning.

use std::ffi::OsString;
use std::time::Duration;

use percent_encoding::percent_decode_str;

/// The longest time that the specification asks for, which also stands for no limit.
const LONGEST: Duration = Duration::from_millis(i32::MAX as u64);

pub struct Variables<'a> {
    environment: &'a dyn Fn(&str) -> Option<OsString>,
    /// None quotes a value, which may hold a credential.
    pub warnings: Vec<String>,
}

impl<'a> Variables<'a> {
    pub fn new(environment: &'a dyn Fn(&str) -> Option<OsString>) -> Self {
        Self { environment, warnings: Vec::new() }
    }

    /// The name and value of the first of `names` that is set.
    pub fn first(&self, names: &[impl AsRef<str>]) -> Option<(String, String)> {
        names.iter().find_map(|name| {
            let value = (self.environment)(name.as_ref())?.to_string_lossy().trim().to_owned();
            (!value.is_empty()).then(|| (name.as_ref().to_owned(), value))
        })
    }

    /// The first valid value. `parse` gets it in lower case, and `wanted` says what it accepts.
    pub fn parse<T>(
        &mut self,
        names: &[impl AsRef<str>],
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        names.iter().find_map(|name| {
            let (name, value) = self.first(&[name])?;
            let parsed = parse(&value.to_ascii_lowercase());
            if parsed.is_none() {
                self.warnings.push(format!("{name} is ignored: it must be {wanted}"));
            }
            parsed
        })
    }

    pub fn duration(&mut self, names: &[impl AsRef<str>]) -> Option<Duration> {
        let milliseconds = self.parse(names, "a number of milliseconds", |it| it.parse().ok())?;
        Some(Duration::from_millis(milliseconds).min(LONGEST))
    }

    /// Zero means no limit.
    pub fn timeout(&mut self, names: &[impl AsRef<str>]) -> Option<Duration> {
        self.duration(names).map(|time| if time.is_zero() { LONGEST } else { time })
    }

    pub fn limit(&mut self, names: &[&str]) -> Option<u32> {
        self.parse(names, "a whole number, 0 or more", |it| it.parse().ok())
    }

    /// The entries of `name=value,...` that `parse` accepts. Values are percent-encoded.
    pub fn pairs<T>(
        &mut self,
        names: &[impl AsRef<str>],
        parse: impl Fn(&str, String) -> Option<T>,
    ) -> Vec<T> {
        let Some((name, list)) = self.first(names) else { return Vec::new() };
        let entries = list.split(',').zip(1..).filter(|(entry, _)| !entry.trim().is_empty());
        let parsed = entries.filter_map(|(entry, number)| {
            let pair = entry.split_once('=').filter(|(key, _)| !key.trim().is_empty());
            let parsed = pair.and_then(|(key, value)| {
                parse(key.trim(), percent_decode_str(value.trim()).decode_utf8_lossy().into())
            });
            if parsed.is_none() {
                let warning = format!("{name}: entry {number} is ignored: it must be NAME=VALUE");
                self.warnings.push(warning);
            }
            parsed
        });
        parsed.collect()
    }
}
