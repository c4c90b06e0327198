//! What a reconcile does, in the form in which cases state it.

use std::time::Duration;

use berth_model::protocol::Severity;
use berth_model::{diff, quantity};
use berth_sandbox::Cause;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<Write>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    /// A result alone, or a mapping from it to its message or its delay, or from `trap` to a cause.
    pub answer: Value,
}

/// Exactly one of the verbs is set, to `KIND KEY`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Write {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apply: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub create: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    #[serde(default, rename = "type")]
    pub severity: Severity,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// `KIND KEY`, if the plugin named an object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regarding: Option<String>,
}

const ANSWERS: &str = "expected done, requeue, error, terminal or skipped, \
    or a mapping such as {requeue: 30s}, {error: MESSAGE} or {trap: cpu}";

pub fn requeue(after: Duration) -> Value {
    json!({"requeue": quantity::display_duration(after)})
}

impl Write {
    fn verbs(&self) -> [&Option<String>; 4] {
        [&self.apply, &self.patch, &self.create, &self.delete]
    }
}

impl Expect {
    /// Checks what the types cannot, and writes a delay in its usual form. An error has the field.
    pub(super) fn check(&mut self) -> Result<(), (String, String)> {
        let odd = |write: &Write| write.verbs().into_iter().flatten().count() != 1;
        if let Some(at) = self.writes.iter().position(odd) {
            let message = "a write has one of apply, patch, create and delete";
            return Err((format!("writes[{at}]"), message.into()));
        }
        let wrong = |message: String| ("answer".to_owned(), message);
        let detail = self.answer.as_object().filter(|fields| fields.len() == 1);
        let detail = detail.and_then(|fields| fields.iter().next());
        match (self.answer.as_str(), detail.map(|(result, text)| (result.as_str(), text.as_str())))
        {
            (Some("done" | "requeue" | "error" | "terminal" | "skipped"), _)
            | (_, Some(("error" | "terminal", Some(_)))) => {}
            (_, Some(("trap", Some(cause)))) if Cause::ALL.map(Cause::as_str).contains(&cause) => {}
            (_, Some(("requeue", Some(after)))) => {
                let after = quantity::parse_duration(after);
                self.answer = requeue(after.map_err(|error| wrong(error.to_string()))?);
            }
            _ => return Err(wrong(ANSWERS.into())),
        }
        Ok(())
    }

    /// `actual`, without the bodies and messages that this leaves open.
    pub fn as_stated(&self, actual: &Self) -> Self {
        let mut actual = actual.clone();
        for (write, stated) in actual.writes.iter_mut().zip(&self.writes) {
            let is_open = stated.body.is_none() && stated.verbs() == write.verbs();
            write.body.take_if(|_| is_open);
        }
        for (event, stated) in actual.events.iter_mut().zip(&self.events) {
            event.message.take_if(|_| stated.message.is_none() && stated.reason == event.reason);
        }
        let is_trap = self.answer == "error" && actual.answer.get("trap").is_some();
        if is_trap || self.answer.as_str().is_some_and(|result| actual.answer.get(result).is_some())
        {
            actual.answer = self.answer.clone();
        }
        actual
    }

    /// From this to `actual`. `None` if `actual` meets it.
    pub fn diff(&self, actual: &Self) -> Option<String> {
        let actual = self.as_stated(actual);
        (*self != actual).then(|| diff::yaml(self, &actual))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expect(value: Value) -> Expect {
        let mut expect: Expect = serde_json::from_value(value).unwrap();
        expect.check().unwrap();
        expect
    }

    #[test]
    fn a_body_or_message_may_be_left_open_but_not_a_write() {
        let actual =
            expect(json!({"writes": [{"apply": "A b", "body": 1}], "answer": {"error": "x"}}));
        let open = expect(json!({"writes": [{"apply": "A b"}], "answer": "error"}));
        assert_eq!(open.diff(&actual), None);
        for wrong in [
            json!({"answer": "error"}),
            json!({"writes": [{"patch": "A b"}], "answer": "error"}),
            json!({"writes": [{"apply": "A b", "body": 2}], "answer": "error"}),
            json!({"writes": [{"apply": "A b"}], "answer": "terminal"}),
        ] {
            assert!(expect(wrong).diff(&actual).is_some());
        }
    }

    #[test]
    fn a_delay_is_compared_as_a_time() {
        for (stated, millis) in
            [("90s", 90_000), ("1500ms", 1500), ("0s", 0), ("960h", 3_456_000_000)]
        {
            let actual = requeue(Duration::from_millis(millis));
            assert_eq!(expect(json!({"answer": {"requeue": stated}})).answer, actual);
            assert_eq!(expect(json!({"answer": actual})).answer, actual);
        }
    }
}
