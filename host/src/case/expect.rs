//! What a reconcile does, in the form in which cases state it.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_model::key::Key;
use berth_model::protocol::Severity;
use berth_model::quantity;
use berth_sandbox::Cause;
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Error;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<Write>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub http: Vec<Sent>,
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
    pub update: Option<String>,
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

/// An outbound request.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sent {
    /// `METHOD URL`.
    pub request: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
}

/// What a request or a response holds. A body is JSON if it is an object or a list, and else text.
pub struct Content {
    pub headers: BTreeMap<String, String>,
    pub body: Option<Value>,
}

/// Something that a case may state in part.
pub trait Stated {
    /// Takes out what `stated` leaves open. With none, that is what is seldom worth stating.
    fn narrow(&mut self, stated: Option<&Self>);
}

const ANSWERS: &str = "expected done, requeue, error, terminal or skipped, \
    or a mapping such as {requeue: 30s}, {error: MESSAGE} or {trap: cpu}";

pub fn requeue(after: Duration) -> Value {
    json!({"requeue": quantity::display_duration(after)})
}

/// Also writes a delay in its usual form.
pub fn check_answer(answer: &mut Value) -> Result<(), String> {
    let detail = answer.as_object().filter(|fields| fields.len() == 1);
    let detail = detail.and_then(|fields| fields.iter().next());
    match (answer.as_str(), detail.map(|(result, text)| (result.as_str(), text.as_str()))) {
        (Some("done" | "requeue" | "error" | "terminal" | "skipped"), _)
        | (_, Some(("error" | "terminal", Some(_)))) => {}
        (_, Some(("trap", Some(cause)))) if Cause::ALL.map(Cause::as_str).contains(&cause) => {}
        (_, Some(("requeue", Some(after)))) => {
            *answer = requeue(quantity::parse_duration(after).map_err(|error| error.to_string())?);
        }
        _ => return Err(ANSWERS.into()),
    }
    Ok(())
}

/// A bare result stands for any detail, and `error` for any trap too.
pub fn narrow_answer(answer: &mut Value, stated: &Value) {
    let is_trap = stated == "error" && answer.get("trap").is_some();
    if is_trap || stated.as_str().is_some_and(|result| answer.get(result).is_some()) {
        *answer = stated.clone();
    }
}

/// The fields of `actual` that `stated` has. An absent one is `null`.
pub fn part_of(actual: &Value, stated: &Value) -> Value {
    match (actual, stated) {
        (Value::Object(_) | Value::Null, Value::Object(fields)) if !fields.is_empty() => {
            let part =
                |(name, stated): (&String, _)| (name.clone(), part_of(&actual[name], stated));
            Value::Object(fields.iter().map(part).collect())
        }
        (Value::Array(items), Value::Array(stated)) if items.len() == stated.len() => {
            items.iter().zip(stated).map(|(item, stated)| part_of(item, stated)).collect()
        }
        // The server drops what is empty.
        (Value::Null, Value::Array(items)) if items.is_empty() => stated.clone(),
        (Value::Null, Value::Object(_)) => stated.clone(),
        _ => actual.clone(),
    }
}

pub fn check_writes(writes: &[Write]) -> Result<(), Error> {
    let odd = writes.iter().position(|write| write.verbs().into_iter().flatten().count() != 1);
    let message = "a write has one of apply, patch, create, update and delete";
    odd.map_or(Ok(()), |at| Err(Error::at(format!("writes[{at}]"), message)))
}

impl Write {
    fn verbs(&self) -> [&Option<String>; 5] {
        [&self.apply, &self.patch, &self.create, &self.update, &self.delete]
    }
}

impl Event {
    /// From an Event object of the core group, or of events.k8s.io.
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let either = |new: &str, old: &str| object.get(new).unwrap_or(&object[old]);
        let about = either("regarding", "involvedObject");
        let key = Key::new(&text(&about["namespace"]), &text(&about["name"]));
        Self {
            severity: Severity::deserialize(&object["type"]).unwrap_or_default(),
            reason: text(&object["reason"]),
            message: Some(text(either("note", "message"))),
            regarding: Some(format!("{} {key}", text(&about["kind"]))),
        }
    }
}

impl Content {
    pub fn of(headers: &HeaderMap, body: &[u8]) -> Self {
        let joined = |name| {
            let values = headers.get_all(name).iter();
            Vec::from_iter(values.map(|it| String::from_utf8_lossy(it.as_bytes()))).join(", ")
        };
        let json =
            serde_json::from_slice(body).ok().filter(|it: &Value| it.is_object() || it.is_array());
        Self {
            headers: headers.keys().map(|name| (name.to_string(), joined(name))).collect(),
            body: json.or_else(|| (!body.is_empty()).then(|| String::from_utf8_lossy(body).into())),
        }
    }

    /// Keeps the headers that are stated, as they are spelt there, and the body unless it is open.
    pub fn narrow(
        (headers, body): (&mut BTreeMap<String, String>, &mut Option<Value>),
        stated: Option<(&BTreeMap<String, String>, &Option<Value>)>,
    ) {
        let names = stated.into_iter().flat_map(|(headers, _)| headers.keys());
        let value =
            |name: &String| Some((name.clone(), headers.get(&name.to_lowercase())?.clone()));
        *headers = names.filter_map(value).collect();
        match stated.map(|(_, body)| body) {
            Some(None) => *body = None,
            // Text that says the same, and an empty text for no body.
            Some(Some(Value::String(text)))
                if Self::of(&HeaderMap::new(), text.as_bytes()).body == *body =>
            {
                *body = Some(text.as_str().into());
            }
            _ => {}
        }
    }
}

impl Stated for Write {
    fn narrow(&mut self, stated: Option<&Self>) {
        let is_open = stated.is_some_and(|it| it.body.is_none() && it.verbs() == self.verbs());
        self.body.take_if(|_| is_open);
    }
}

impl Stated for Event {
    fn narrow(&mut self, stated: Option<&Self>) {
        let Some(stated) = stated.filter(|it| it.reason == self.reason) else { return };
        self.message.take_if(|_| stated.message.is_none());
        self.regarding.take_if(|_| stated.regarding.is_none());
    }
}

impl Stated for Sent {
    fn narrow(&mut self, stated: Option<&Self>) {
        let stated = stated.map(|it| (&it.headers, &it.body));
        Content::narrow((&mut self.headers, &mut self.body), stated);
    }
}

impl<T: Stated> Stated for Vec<T> {
    fn narrow(&mut self, stated: Option<&Self>) {
        for (at, item) in self.iter_mut().enumerate() {
            item.narrow(stated.and_then(|stated| stated.get(at)));
        }
    }
}

impl Stated for Expect {
    fn narrow(&mut self, stated: Option<&Self>) {
        self.writes.narrow(stated.map(|it| &it.writes));
        self.events.narrow(stated.map(|it| &it.events));
        self.http.narrow(stated.map(|it| &it.http));
        stated.inspect(|stated| narrow_answer(&mut self.answer, &stated.answer));
    }
}

impl Expect {
    /// Checks what the types cannot, and writes a delay in its usual form.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        check_writes(&self.writes)?;
        check_answer(&mut self.answer).map_err(|message| Error::at("answer", message))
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
        let meets = |stated: Expect| {
            let mut actual = actual.clone();
            actual.narrow(Some(&stated));
            actual == stated
        };
        assert!(meets(open));
        for wrong in [
            json!({"answer": "error"}),
            json!({"writes": [{"patch": "A b"}], "answer": "error"}),
            json!({"writes": [{"apply": "A b", "body": 2}], "answer": "error"}),
            json!({"writes": [{"apply": "A b"}], "answer": "terminal"}),
        ] {
            assert!(!meets(expect(wrong)));
        }
    }

    #[test]
    fn a_part_has_the_stated_fields_and_all_the_items() {
        let actual = json!({"a": [{"b": 1, "c": 2}], "d": {"e": 3}, "f": 4});
        for stated in [json!({"a": [{"b": 1}], "g": null}), json!({"d": {"x": null}, "g": []})] {
            assert_eq!(part_of(&actual, &stated), stated);
        }
        for stated in
            [json!({"a": []}), json!({"d": {}}), json!({"f": null}), json!({"g": {"h": 1}})]
        {
            assert_ne!(part_of(&actual, &stated), stated);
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
