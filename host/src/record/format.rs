//! A recording as it is on disk. docs/recordings.md explains it.
//!
//! Unknown fields are ignored, so that a release can add one without a new [`VERSION`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_model::call::{Call, CallError, Message, Reply};
use berth_model::key::Key;
use berth_model::protocol::{Answer, Verdict};
use berth_model::settings::Limits;
use berth_model::{file, json};
use berth_sandbox::Trap;
use berth_system::read;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use serde_json::value::RawValue;

pub const FORMAT: &str = "berth.dev/recording";
/// A reconcile is written as version 1. Version 2 adds the calls of handlers, and 3 of webhooks.
pub const VERSION: u64 = 3;

/// The largest recording that is written.
pub const MAX_BYTES: usize = 16 << 20;
/// The largest that is read: it may have been indented since.
const MAX_READ: usize = 4 * MAX_BYTES;

/// All that one call learnt from the outside, and how it ended. It has no `Debug`.
#[derive(Serialize, Deserialize)]
pub struct Recording {
    pub format: String,
    pub version: u64,
    pub plugin: String,
    /// The module's digest.
    pub module: String,
    pub time: jiff::Timestamp,
    /// The instance may have served other calls before.
    pub reused: bool,
    /// It was the plugin's single one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub single: bool,
    pub limits: Bounds,
    pub config: Text,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Only of a webhook or a conversion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub export: Option<Export>,
    pub request: Text,
    /// Only of a request to the handler, whose head is `request`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Base64>,
    pub seed: Option<Seed>,
    /// Each reading, in nanoseconds after `time`.
    pub clock: Vec<i64>,
    pub steps: Vec<Step>,
    pub end: End,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Export {
    Admit,
    Convert,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bounds {
    memory_bytes: u64,
    cpu_ms: u32,
    timeout_ms: u32,
}

/// One call of an import, other than `log` and `config`.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub call: String,
    pub args: Vec<Text>,
    /// Absent if the guest was stopped while it waited.
    pub result: Option<Returned>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Returned {
    Nothing,
    Json(Text),
    Page { items: Vec<Text>, next: Option<String> },
    Http { head: Text, body: Base64 },
    Error(CallError),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum End {
    Answer(Text),
    Response {
        head: Text,
        body: Base64,
    },
    Trap {
        cause: String,
        message: String,
        /// The message is the plugin's own.
        own: bool,
    },
}

/// What should be JSON. An object or a list is written as it is, and all else as a string.
#[derive(Clone)]
pub struct Text(pub String);

#[derive(Clone)]
pub struct Base64(pub Vec<u8>);

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Seed(pub [u8; 32]);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] file::Error),
    #[error("{}:{line}:{column}: {message}", file.display())]
    Invalid { file: PathBuf, line: usize, column: usize, message: String },
}

impl Recording {
    pub fn read(file: &Path) -> Result<Self, Error> {
        Self::parse(file, &file::decode(file, &read::file(file, MAX_READ)?)?)
    }

    fn parse(file: &Path, text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Head {
            #[serde(default)]
            format: Value,
            #[serde(default)]
            version: Value,
        }
        let at = |line: usize, column: usize, message: String| Error::Invalid {
            file: file.into(),
            line: line.max(1),
            column: column.max(1),
            message,
        };
        let foreign = "this is not a recording; `berth run --record DIR` makes them";
        let head: Head = serde_json::from_str(text).map_err(|error| {
            // A cut within a number is reported as a bad number.
            let end = text.lines().enumerate().last().map(|(at, line)| (at + 1, line.len()));
            let in_number = end == Some((error.line(), error.column())) && !text.ends_with('}');
            let is_ours = text.contains(FORMAT);
            let message = match (error.is_eof() || (is_ours && in_number), is_ours) {
                (true, _) => "the recording is cut off here; copy it again",
                (_, true) => "the recording is not valid JSON here; copy it again",
                (_, false) => foreign,
            };
            at(error.line(), error.column(), message.into())
        })?;
        if head.format != FORMAT {
            return Err(at(1, 1, foreign.into()));
        }
        if !head.version.as_u64().is_some_and(|version| (1..=VERSION).contains(&version)) {
            let theirs = head.version.as_u64().map_or("unknown".into(), |it| it.to_string());
            let message = format!(
                "the recording has version {theirs}, and this berth reads up to version {VERSION}; \
                 use the berth that made it"
            );
            return Err(at(1, 1, message));
        }
        serde_json::from_str(text).map_err(|error| {
            let cause = json::decode::<Self>(text).err().unwrap_or_default();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            at(error.line(), error.column(), cause.into())
        })
    }

    pub fn is_reconcile(&self) -> bool {
        self.export.is_none() && self.body.is_none()
    }

    /// The controller and the key that were called, `handler` and the method, `admit` and the
    /// webhook, or `convert` and the kind.
    pub fn subject(&self) -> (String, Key) {
        let request = self.request.value();
        let text = |pointer| request.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        match (self.export, &self.body) {
            (Some(Export::Admit), _) => ("admit".into(), text("/webhook").into()),
            (Some(Export::Convert), _) => ("convert".into(), text("/kind").into()),
            (None, Some(_)) => ("handler".into(), text("/method").into()),
            (None, None) => {
                (text("/controller").into(), Key::new(text("/key/namespace"), text("/key/name")))
            }
        }
    }

    /// What was called, for people.
    pub fn title(&self) -> String {
        let ((called, key), request) = (self.subject(), self.request.value());
        let text = |field: &str| request[field].as_str().unwrap_or_default();
        match (self.export, &self.body) {
            (Some(Export::Admit), _) => {
                let object = Key::new(text("namespace"), text("name"));
                format!("webhook {key} for {} {object}", text("operation")).trim_end().to_owned()
            }
            (Some(Export::Convert), _) => format!("conversion of {key} to {}", text("apiVersion")),
            (None, Some(_)) => format!("{key} {}", text("path")),
            (None, None) => format!("{called} {key}"),
        }
    }

    /// `time`, as a guest's clock gives it.
    pub fn start(&self) -> u64 {
        u64::try_from(self.time.as_nanosecond()).unwrap_or_default()
    }
}

impl From<Limits> for Bounds {
    fn from(Limits { memory, cpu, timeout, .. }: Limits) -> Self {
        let millis = |time: Duration| time.as_millis().try_into().unwrap_or(u32::MAX);
        Self { memory_bytes: memory, cpu_ms: millis(cpu), timeout_ms: millis(timeout) }
    }
}

impl From<Bounds> for Limits {
    fn from(Bounds { memory_bytes, cpu_ms, timeout_ms }: Bounds) -> Self {
        let [cpu, timeout] = [cpu_ms, timeout_ms].map(|ms| Duration::from_millis(ms.into()));
        Self { memory: memory_bytes, cpu, timeout, ..Self::default() }
    }
}

impl Step {
    /// The step that `call` begins. Logs and the config have none.
    pub fn of(call: &Call) -> Option<Self> {
        let args = match call {
            Call::Log { .. } | Call::Config => return None,
            Call::Members => vec![],
            Call::CacheGet { query: text }
            | Call::CacheList { query: text }
            | Call::CacheByIndex { query: text }
            | Call::Delete { target: text }
            | Call::DeleteCollection { target: text }
            | Call::Get { target: text }
            | Call::List { target: text }
            | Call::Keep { target: text }
            | Call::SetStatus { update: text, .. }
            | Call::Event { event: text }
            | Call::Metric { sample: text }
            | Call::Readiness { object: text }
            | Call::Declare { declaration: text } => vec![text.clone()],
            Call::Apply { target, object: body }
            | Call::Create { target, object: body }
            | Call::Update { target, object: body }
            | Call::Patch { target, patch: body } => vec![target.clone(), body.clone()],
            Call::Http(Message { head, body }) | Call::Request(Message { head, body }) => {
                vec![head.clone(), BASE64_STANDARD.encode(body)]
            }
        };
        let args = args.into_iter().map(Text).collect();
        Some(Self { call: call.name().into(), args, result: None })
    }

    /// The JSON that an `api.request` has sent.
    pub fn body(&self) -> Option<Value> {
        let Text(body) = self.args.get(1).filter(|_| self.call == "api.request")?;
        serde_json::from_slice(&BASE64_STANDARD.decode(body).ok()?).ok()
    }
}

impl Returned {
    /// The objects in it.
    pub fn texts(&self) -> &[Text] {
        match self {
            Self::Json(text) => std::slice::from_ref(text),
            Self::Page { items, .. } => items,
            _ => &[],
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Http { head, body } => head.0.len() + body.0.len(),
            other => other.texts().iter().map(|text| text.0.len()).sum(),
        }
    }
}

impl From<Result<Reply, CallError>> for Returned {
    fn from(result: Result<Reply, CallError>) -> Self {
        match result {
            Ok(Reply::Nothing) => Self::Nothing,
            Ok(Reply::Json(json)) => Self::Json(Text(json)),
            Ok(Reply::Page { items, next }) => {
                Self::Page { items: items.into_iter().map(Text).collect(), next }
            }
            Ok(Reply::Http(Message { head, body })) => {
                Self::Http { head: Text(head), body: Base64(body) }
            }
            Err(error) => Self::Error(error),
        }
    }
}

impl From<Returned> for Result<Reply, CallError> {
    fn from(returned: Returned) -> Self {
        Ok(match returned {
            Returned::Nothing => Reply::Nothing,
            Returned::Json(text) => Reply::Json(text.0),
            Returned::Page { items, next } => {
                Reply::Page { items: items.into_iter().map(|text| text.0).collect(), next }
            }
            Returned::Http { head, body } => Reply::Http(Message { head: head.0, body: body.0 }),
            Returned::Error(error) => return Err(error),
        })
    }
}

impl End {
    pub fn of_answer(result: &Result<String, Trap>) -> Self {
        result.as_ref().map_or_else(Self::of_trap, |answer| Self::Answer(Text(answer.clone())))
    }

    pub fn of_response(result: &Result<Message, Trap>) -> Self {
        let response =
            |Message { head, body }| Self::Response { head: Text(head), body: Base64(body) };
        result.as_ref().cloned().map_or_else(Self::of_trap, response)
    }

    fn of_trap(trap: &Trap) -> Self {
        Self::Trap { cause: trap.cause.as_str().into(), message: trap.to_string(), own: trap.own }
    }

    /// Of a reconcile, or of a request to the handler.
    pub fn is_success(&self) -> bool {
        let good = |answer: Answer| matches!(answer.result, Verdict::Done | Verdict::Requeue);
        match self {
            Self::Answer(text) => serde_json::from_str(&text.0).is_ok_and(good),
            Self::Response { head, .. } => {
                head.value()["status"].as_u64().is_some_and(|it| (200..500).contains(&it))
            }
            Self::Trap { .. } => false,
        }
    }
}

impl Text {
    /// The JSON, or else the text as a string.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_else(|_| self.0.as_str().into())
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match serde_json::from_str::<&RawValue>(&self.0) {
            Ok(raw) if raw.get().starts_with(['{', '[']) => raw.serialize(out),
            _ => self.0.serialize(out),
        }
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(input)?;
        Ok(Self(serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned())))
    }
}

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        BASE64_STANDARD.encode(&self.0).serialize(out)
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(input)?);
        bytes.map(Self).map_err(|_| de::Error::custom("expected base64"))
    }
}

impl Seed {
    pub const FORM: &str = "expected 64 hexadecimal digits";

    pub fn parse(text: &str) -> Option<Self> {
        hex::decode(text).ok()?.try_into().ok().map(Self)
    }
}

impl Serialize for Seed {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        hex::encode(self.0).serialize(out)
    }
}

impl<'de> Deserialize<'de> for Seed {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(input)?).ok_or_else(|| de::Error::custom(Self::FORM))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 wrote it. It must stay readable.
    const FIRST: &str = r#"{"format":"berth.dev/recording","version":1,"plugin":"p","module":"sha256:00","time":"2025-01-01T00:00:00Z","reused":false,"limits":{"memoryBytes":67108864,"cpuMs":2000,"timeoutMs":30000},"config":{},"request":{"controller":"c","key":{"namespace":"n","name":"a"}},"seed":null,"clock":[5,-1],"steps":[{"call":"cache.get","args":["{not json"],"result":{"error":{"code":400,"reason":"BadRequest","message":"m"}}},{"call":"http.send","args":[{"url": "u"},""],"result":{"http":{"head":{"status":200},"body":"AP8="}}},{"call":"api.get","args":[{}],"result":null}],"end":{"trap":{"cause":"timeout","message":"m","own":false}}}"#;

    #[test]
    fn a_recording_is_written_as_it_was_read() {
        let recording = Recording::parse(Path::new("r"), FIRST).unwrap();
        assert_eq!(recording.steps[0].args[0].0, "{not json");
        assert_eq!(recording.subject(), ("c".into(), Key::new("n", "a")));
        assert_eq!(serde_json::to_string(&recording).unwrap(), FIRST);
    }

    #[test]
    fn a_recording_that_is_cut_anywhere_is_refused_as_cut_off() {
        for length in 0..FIRST.len() {
            let error = Recording::parse(Path::new("r"), &FIRST[..length]).err().unwrap();
            let place = format!("r:1:{}: the recording is cut off", length.max(1));
            assert!(error.to_string().starts_with(&place), "{length}: {error}");
        }
    }

    #[test]
    fn fields_of_a_later_release_are_ignored() {
        let mut later = FIRST.to_owned();
        for before in ["plugin", "cpuMs", "call", "code", "head", "cause"] {
            later = later.replace(&format!("\"{before}\":"), &format!("\"new\":1,\"{before}\":"));
        }
        let recording = Recording::parse(Path::new("r"), &later).unwrap();
        assert_eq!(serde_json::to_string(&recording).unwrap(), FIRST);
    }
}
