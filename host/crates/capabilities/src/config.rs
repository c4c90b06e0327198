//! A plugin's config, with the values that are kept in files.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use berth_model::settings::{self, ConfigSource, Level, Settings, Variable};
use berth_model::{file, text};
use berth_system::read;
use serde_json::{Map, Value};

/// Shorter values would be found all over ordinary text.
const SHORTEST_HIDDEN: usize = 4;
/// Printed output and panics arrive in lines, so this many of a value's lines are hidden singly.
const LINES_HIDDEN: usize = 256;
const SHORTEST_HIDDEN_LINE: usize = 8;
/// How many texts of the versions before stay hidden.
const FORMER_HIDDEN: usize = 512;

/// It has no `Debug`: it is never logged.
#[derive(Clone, Default, PartialEq)]
pub struct Config {
    json: String,
    env: Arc<[(String, String)]>,
    /// The values from files, also as they look inside JSON strings. The newest come first.
    hidden: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("configFrom.{key}: {source}")]
    Read { key: String, source: file::Error },
    #[error("configFrom.{0}: the value is not UTF-8 text; encode it, with base64 say")]
    NotText(String),
}

impl Config {
    /// Reads the files that `settings` name.
    pub fn load(settings: &Settings) -> Result<Self, Error> {
        let read = |(key, source): (&String, &ConfigSource)| match read::file(
            &source.file,
            settings::MAX_BYTES,
        ) {
            Ok(bytes) => Ok((key.clone(), bytes)),
            Err(source) => Err(Error::Read { key: key.clone(), source }),
        };
        Self::with_secrets(
            settings,
            settings.config_from.iter().map(read).collect::<Result<_, _>>()?,
        )
    }

    /// With further values, which are hidden. One line ending at the end of each is dropped.
    pub fn with_secrets(
        settings: &Settings,
        secrets: Vec<(String, Vec<u8>)>,
    ) -> Result<Self, Error> {
        let (mut config, mut hidden) = (settings.config.clone(), Vec::new());
        for (key, bytes) in secrets {
            let text = String::from_utf8(bytes).map_err(|_| Error::NotText(key.clone()))?;
            let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
            let text = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);
            if text.len() >= SHORTEST_HIDDEN {
                let quoted = Value::from(text).to_string();
                hidden.extend([text.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
            }
            let lines = text.lines().map(str::trim).filter(|it| it.len() >= SHORTEST_HIDDEN_LINE);
            hidden.extend(lines.take(LINES_HIDDEN).map(str::to_owned));
            config.insert(key, text.into());
        }
        hidden.dedup();
        Ok(Self::new(settings, config, hidden))
    }

    /// For checking settings where their files are not at hand.
    pub fn with_placeholders(settings: &Settings) -> Self {
        let mut config = settings.config.clone();
        config.extend(settings.config_from.keys().map(|key| (key.clone(), "placeholder".into())));
        Self::new(settings, config, Vec::new())
    }

    fn new(settings: &Settings, config: Map<String, Value>, hidden: Vec<String>) -> Self {
        let text = |variable: &Variable| match variable {
            Variable::Text(text) => text.clone(),
            Variable::Config(key) => match config.get(key) {
                Some(Value::String(text)) => text.clone(),
                None | Some(Value::Null) => String::new(),
                Some(other) => other.to_string(),
            },
        };
        let env = settings.env.iter().map(|(name, it)| (name.clone(), text(it)));
        // So a plugin need not compose lines that the host would drop.
        let level = Some(settings.log_level).filter(|level| *level < Level::Info);
        let env = env.chain(level.map(|it| ("BERTH_LOG_LEVEL".into(), it.to_string()))).collect();
        Self { json: Value::Object(config).to_string(), env, hidden }
    }

    /// Also hides what `former` does: a value that was rotated away may still be valid.
    pub fn succeeding(&self, former: &Self) -> Self {
        let mut next = self.clone();
        let dropped = former.hidden.iter().filter(|value| !self.hidden.contains(value));
        next.hidden.extend(dropped.take(FORMER_HIDDEN).cloned());
        next
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// The names and values of its environment variables.
    pub fn env(&self) -> Arc<[(String, String)]> {
        self.env.clone()
    }

    /// Text from the plugin, without the values from files, and cut to `max` bytes.
    pub fn shown(&self, text: &str, max: usize) -> String {
        text::clip(&self.hide(text), max).into_owned()
    }

    /// [`Self::shown`] for an error, whose end matters too.
    pub fn shown_error(&self, text: &str, max: usize) -> String {
        text::abridge(&self.hide(text), max).into_owned()
    }

    fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = Vec::from_iter(self.hidden.iter().filter(|value| text.contains(*value)));
        // Hiding a part of a value first would let the rest of it show.
        found.sort_by_key(|value| Reverse(value.len()));
        let mut text = Cow::Borrowed(text);
        for value in found {
            text = text.replace(value, "(hidden)").into();
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_hidden_whole_by_the_line_and_when_one_holds_another() {
        let directory = tempfile::tempdir().unwrap();
        for (name, value) in [("a", "user\n"), ("b", "user:pass"), ("c", "first line\nlast line")] {
            std::fs::write(directory.path().join(name), value).unwrap();
        }
        let yaml = b"configFrom: {a: {file: a}, b: {file: b}, c: {file: c}}";
        let settings = Settings::parse(&directory.path().join("demo.yaml"), yaml).unwrap();
        let config = Config::load(&settings).unwrap();
        let shown = config.shown(r"user:pass, first line\nlast line, last line", 99);
        assert_eq!(shown, "(hidden), (hidden), (hidden)");
    }
}
