//! JSON in and out, with errors that say where and keep secrets.
//!
//! The path of a bad field is worked out from the error's position, after the failure. A
//! deserializer that tracks paths would slow every success, or double the code for every type.

use std::fmt::{self, Write};

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::{Error, Result};

/// Decodes a Kubernetes object.
pub(crate) fn object<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| bad_object(json, &error, false))
}

/// Decodes an object for a webhook. Whoever reads the error may have no right to its values.
pub(crate) fn private_object<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| bad_object(json, &error, true))
}

/// Decodes anything else. It may hold secrets.
pub(crate) fn value<T: DeserializeOwned>(what: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| explain(what, json, &error, true))
}

/// Encodes one of the SDK's own messages.
pub(crate) fn encode(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("the SDK's messages have only strings as map keys")
}

/// The JSON of the field at this path, unless it is absent or `null`. One function serves for all
/// such look-ups, since each derived `Deserialize` adds kilobytes to every plugin.
pub(crate) fn field<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    struct Find<'name>(&'name str);

    impl<'de> Visitor<'de> for Find<'_> {
        type Value = Option<&'de RawValue>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            let mut found = None;
            while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
                found = found.or((name == self.0).then_some(value));
            }
            Ok(found)
        }
    }

    path.iter().try_fold(json, |json, name| {
        let found = serde_json::Deserializer::from_str(json).deserialize_map(Find(name)).ok()??;
        Some(found.get()).filter(|json| *json != "null")
    })
}

/// As [`field`], for a string that needs no escapes, such as a name.
pub(crate) fn word<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    field(json, path)?.strip_prefix('"')?.strip_suffix('"')
}

fn bad_object(json: &str, error: &serde_json::Error, private: bool) -> Error {
    let text = |path| field(json, path).and_then(|raw| serde_json::from_str::<String>(raw).ok());
    let kind = text(&["kind"][..]).unwrap_or_default();
    let namespace = text(&["metadata", "namespace"]).unwrap_or_default();
    let name = text(&["metadata", "name"]).unwrap_or_default();
    let secret = private || kind == "Secret" || kind.is_empty();
    let kind = if kind.is_empty() { "object" } else { &kind };
    let slash = if namespace.is_empty() { "" } else { "/" };
    explain(&format!("{kind} {namespace}{slash}{name}"), json, error, secret)
}

fn explain(what: &str, json: &str, error: &serde_json::Error, secret: bool) -> Error {
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    let mut cause = text.strip_suffix(&position).unwrap_or(&text);
    if secret && error.is_data() {
        cause = without_values(cause);
    }
    let lines = json.split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset = lines.map(str::len).sum::<usize>() + error.column();
    let path = path_at(json.as_bytes(), offset);
    let colon = if path.is_empty() { "" } else { ": " };
    Error::new(format_args!("cannot decode {what}: {path}{colon}{cause}"))
}

/// Keeps the part of serde's message that comes from the type and not from the data.
fn without_values(cause: &str) -> &str {
    let starts = |starts: &[&str]| starts.iter().any(|start| cause.starts_with(start));
    if starts(&["missing field `", "unknown field `", "duplicate field `"]) {
        return cause;
    }
    let standard =
        starts(&["invalid type: ", "invalid value: ", "invalid length ", "unknown variant"]);
    match cause.rfind(", expected ") {
        Some(comma) if standard => &cause[comma + 2..],
        _ => "the value is not valid",
    }
}

/// The path of the value that a parser is at, or has just left, after `offset` bytes.
fn path_at(json: &[u8], offset: usize) -> String {
    enum Step<'a> {
        /// `None` until the member's name has been read.
        Field(Option<&'a [u8]>),
        Index(usize),
    }

    let mut steps = Vec::new();
    let mut at = 0;
    while at < offset.min(json.len()) {
        match (json[at], steps.last_mut()) {
            (b'{', _) => steps.push(Step::Field(None)),
            (b'[', _) => steps.push(Step::Index(0)),
            (b'}' | b']', _) => drop(steps.pop()),
            (b',', Some(Step::Field(name))) => *name = None,
            (b',', Some(Step::Index(index))) => *index += 1,
            (b'"', step) => {
                let start = at + 1;
                at = start;
                while at < json.len() && json[at] != b'"' {
                    at += if json[at] == b'\\' { 2 } else { 1 };
                }
                if let Some(Step::Field(name @ None)) = step {
                    *name = json.get(start..at);
                }
            }
            _ => {}
        }
        at += 1;
    }

    let mut path = String::new();
    for step in steps {
        let dot = if path.is_empty() { "" } else { "." };
        let _ = match step {
            Step::Index(index) => write!(path, "[{index}]"),
            Step::Field(None) => Ok(()),
            Step::Field(Some(name)) => match String::from_utf8_lossy(name) {
                name if name.contains('.') => write!(path, "[\"{name}\"]"),
                name => write!(path, "{dot}{name}"),
            },
        };
    }
    path
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "only decoding is tested")]
    struct Pod {
        spec: BTreeMap<String, Vec<Port>>,
    }

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "only decoding is tested")]
    struct Port {
        port: u16,
    }

    fn failure(kind: &str, spec: Value) -> String {
        let pod = json!({"kind": kind, "metadata": {"namespace": "a", "name": "b"}, "spec": spec});
        object::<Pod>(&pod.to_string()).unwrap_err().to_string()
    }

    #[test]
    fn an_error_names_the_object_and_the_field() {
        assert_eq!(
            failure("Pod", json!({"ports": [{"port": 1}, {"port": "http"}]})),
            r#"cannot decode Pod a/b: spec.ports[1].port: invalid type: string "http", expected u16"#
        );
        assert_eq!(
            failure("Pod", json!({"a.b/c": [{}]})),
            r#"cannot decode Pod a/b: spec["a.b/c"][0]: missing field `port`"#
        );
    }

    #[test]
    fn a_secret_s_value_is_never_quoted() {
        assert_eq!(
            failure("Secret", json!({"x": [{"port": "hunter2, expected hunter2"}]})),
            "cannot decode Secret a/b: spec.x[0].port: expected u16"
        );
        assert_eq!(without_values("bad token hunter2, expected hunter3"), "the value is not valid");
    }

    #[test]
    fn a_config_value_is_never_quoted() {
        let error = value::<Port>("the config", r#"{"port": "hunter2"}"#).unwrap_err();
        assert_eq!(error.to_string(), "cannot decode the config: port: expected u16");
    }

    #[test]
    fn the_path_is_right_wherever_the_bad_value_is() {
        let mut rng = fastrand::Rng::with_seed(1);
        let bad =
            [json!("x\"}],"), json!(-1), json!(1.5), json!(null), json!([1]), json!({"a": 1})];
        for _ in 0..500 {
            let port = json!({"a": "\\\"{[,é", "port": 80, "z": [{"port": []}]});
            let ports = vec![port; rng.usize(1..4)];
            let mut pod = json!({"spec": {"a": ports, "b": ports, "c": ports}});
            let (name, index) = (["a", "b", "c"][rng.usize(..3)], rng.usize(..ports.len()));
            pod["spec"][name][index]["port"] = bad[rng.usize(..bad.len())].clone();
            let text = if rng.bool() { format!("{pod}") } else { format!("{pod:#}") };
            let error = object::<Pod>(&text).unwrap_err().to_string();
            assert!(error.contains(&format!(": spec.{name}[{index}].port: ")), "{error} in {text}");
        }
    }
}
