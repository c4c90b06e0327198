//! What a mapper answers. docs/protocol.md explains it.

use std::time::Duration;

use serde::Deserialize;

use crate::descriptor::Descriptor;
use crate::key::Key;
use crate::{json, text};

/// Of a key's namespace and name together.
const MAX_KEY_BYTES: usize = 1024;
/// For one object, in all its mapped indexes.
const MAX_VALUES: usize = 256;
const LONGEST_DELAY: Duration = Duration::from_hours(366 * 24);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// A checked answer. Events are named by their positions in the request.
#[derive(Debug, Default, PartialEq)]
pub struct Mapped {
    pub keys: Vec<Wake>,
    /// For each event: the position of each of its watch's mapped indexes, with a value.
    pub values: Vec<Vec<(usize, String)>>,
    /// For each event.
    pub errors: Vec<Option<String>>,
    /// When to call again, though nothing has happened.
    pub again: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub struct Wake {
    /// A position in the descriptor's controllers.
    pub controller: usize,
    pub key: Key,
    pub event: Option<usize>,
    pub after: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Answer {
    keys: Vec<AnsweredKey>,
    indexes: Vec<Filing>,
    errors: Vec<Failure>,
    again_ms: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct AnsweredKey {
    controller: String,
    namespace: String,
    name: String,
    event: Option<usize>,
    after_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Filing {
    event: usize,
    index: String,
    values: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Failure {
    event: usize,
    message: String,
}

impl Mapped {
    /// `watches` has, for each event of the request, the position of its watch.
    pub fn parse(descriptor: &Descriptor, watches: &[usize], answer: &str) -> Result<Self, String> {
        let answer: Answer = json::decode(answer)?;
        let known = |event: usize| match event < watches.len() {
            true => Ok(event),
            false => Err(format!("the request has no event {event}")),
        };
        let delay = |millis| Duration::from_millis(millis).min(LONGEST_DELAY);
        let mut mapped = Self {
            keys: Vec::new(),
            values: vec![Vec::new(); watches.len()],
            errors: vec![None; watches.len()],
            again: answer.again_ms.map(|millis| delay(millis).max(SHORTEST_PAUSE)),
        };
        for Failure { event, message } in answer.errors {
            mapped.errors[known(event)?] = Some(message);
        }
        for Filing { event, index, values } in answer.indexes {
            let watch = &descriptor.watches[watches[known(event)?]];
            let position = watch.mapped_indexes.iter().position(|name| *name == index);
            let position = position.ok_or_else(|| {
                let index = text::clip(&index, 80);
                format!("declare the mapped index {index:?} on the watch {:?}", watch.name)
            })?;
            mapped.values[event].extend(values.into_iter().map(|value| (position, value)));
            if mapped.values[event].len() > MAX_VALUES {
                mapped.errors[event] = Some(format!("it has over {MAX_VALUES} index values"));
            }
        }
        for answered in answer.keys {
            let event = answered.event.map(known).transpose()?;
            match (answered.check(descriptor), event) {
                (Ok((controller, key)), _) => {
                    let after = answered.after_ms.filter(|millis| *millis > 0).map(delay);
                    mapped.keys.push(Wake { controller, key, event, after });
                }
                (Err(error), Some(event)) => mapped.errors[event] = Some(error),
                (Err(error), None) => return Err(error),
            }
        }
        Ok(mapped)
    }
}

impl AnsweredKey {
    fn check(&self, descriptor: &Descriptor) -> Result<(usize, Key), String> {
        let Self { controller, namespace, name, .. } = self;
        let position = descriptor.controllers.iter().position(|it| it.name == *controller);
        let position = position
            .ok_or_else(|| format!("no controller is named {:?}", text::clip(controller, 80)))?;
        if namespace.len() + name.len() > MAX_KEY_BYTES {
            Err(format!("a key of {controller} is over {MAX_KEY_BYTES} bytes"))
        } else if namespace.contains('/') || name.contains('/') {
            Err(format!("a key of {controller} has a slash in its namespace or its name"))
        } else if descriptor.controllers[position].is_singleton()
            && namespace.len() + name.len() > 0
        {
            Err(format!("{controller} is a singleton, whose key is empty; declare it mapped"))
        } else {
            Ok((position, Key::new(namespace, name)))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(answer: Value) -> Result<Mapped, String> {
        let descriptor = json!({
            "mapper": true,
            "watches": [{"name": "pods", "apiVersion": "v1", "kind": "Pod", "mapped": true,
                         "indexes": [{"name": "node", "mapped": true}]}],
            "controllers": [{"name": "one"}, {"name": "many", "mapped": true}],
        });
        let descriptor = Descriptor::parse("p", &descriptor.to_string()).unwrap();
        Mapped::parse(&descriptor, &[0, 0], &answer.to_string())
    }

    #[test]
    fn an_answer_gives_keys_and_values_by_event() {
        let mapped = parse(json!({
            "keys": [{"controller": "many", "namespace": "n", "name": "a", "event": 1, "afterMs": 5}],
            "indexes": [{"event": 1, "index": "node", "values": ["x"]}],
            "againMs": 0,
        }));
        let (key, after) = (Key::new("n", "a"), Some(Duration::from_millis(5)));
        let expected = Mapped {
            keys: vec![Wake { controller: 1, key, event: Some(1), after }],
            values: vec![vec![], vec![(0, "x".into())]],
            errors: vec![None, None],
            again: Some(SHORTEST_PAUSE),
        };
        assert_eq!(mapped, Ok(expected));
    }

    #[test]
    fn a_bad_key_fails_its_event_alone() {
        for (mut key, cause) in [
            (json!({"controller": "none"}), "no controller is named"),
            (json!({"controller": "one", "name": "a"}), "is a singleton"),
            (json!({"controller": "many", "name": "a/b"}), "has a slash"),
            (json!({"controller": "many", "name": "a".repeat(1025)}), "is over 1024 bytes"),
        ] {
            assert!(parse(json!({"keys": [key]})).unwrap_err().contains(cause));
            key["event"] = 1.into();
            let Mapped { keys, errors, .. } = parse(json!({"keys": [key]})).unwrap();
            assert!(keys.is_empty() && errors[0].is_none());
            assert!(errors[1].as_ref().unwrap().contains(cause));
        }
    }

    #[test]
    fn index_values_are_declared_and_few() {
        let filing = |event, index, count| {
            parse(
                json!({"indexes": [{"event": event, "index": index, "values": vec!["v"; count]}]}),
            )
        };
        assert!(filing(2, "node", 1).unwrap_err().contains("no event 2"));
        assert!(filing(0, "zone", 1).unwrap_err().contains("declare the mapped index \"zone\""));
        assert_eq!(filing(0, "node", MAX_VALUES).unwrap().errors, [None, None]);
        assert!(filing(0, "node", MAX_VALUES + 1).unwrap().errors[0].is_some());
    }
}
