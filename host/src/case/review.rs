//! What a webhook or a conversion answers, in the form in which stories state it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Error;
use super::expect::{Stated, check_answer, narrow_answer, part_of};

/// What is left out is not checked.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Admission {
    /// A result alone, or a mapping from it to its message, or from `trap` to a cause.
    pub answer: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub causes: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warnings: Option<Vec<String>>,
    /// With the webhook's changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Value>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conversion {
    #[serde(default = "done", skip_serializing_if = "is_done")]
    pub answer: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objects: Option<Vec<Value>>,
}

fn done() -> Value {
    "done".into()
}

fn is_done(answer: &Value) -> bool {
    answer == "done"
}

/// Whether it is `error`, with or without a message, or a trap with its cause.
fn is_failure(answer: &Value) -> bool {
    let is_named = answer == "error" || ["error", "trap"].iter().any(|it| answer[it].is_string());
    is_named && check_answer(&mut answer.clone()).is_ok()
}

/// Keeps of each item the fields that are stated.
fn narrow_items(items: &mut Option<Vec<Value>>, stated: Option<&Vec<Value>>) {
    let Some(stated) = stated else { return *items = None };
    for (item, stated) in items.iter_mut().flatten().zip(stated) {
        *item = part_of(item, stated);
    }
}

impl Admission {
    pub fn bare(answer: Value) -> Self {
        Self { answer, causes: Some(Vec::new()), warnings: Some(Vec::new()), object: None }
    }

    pub fn is_allowed(&self) -> bool {
        self.answer == "allow"
    }

    pub fn check(&self) -> Result<(), Error> {
        let answer = &self.answer;
        let has_message = answer["deny"].as_str().is_some_and(|it| *answer == json!({"deny": it}));
        let is_bare = matches!(answer.as_str(), Some("allow" | "deny" | "skipped"));
        if !(is_bare || has_message || is_failure(answer)) {
            let form = "expected allow, deny, error or skipped, \
                or a mapping such as {deny: MESSAGE}, {error: MESSAGE} or {trap: cpu}";
            return Err(Error::at("answer", form));
        }
        match self.object.is_some() && !self.is_allowed() {
            true => Err(Error::at("object", "only the answer `allow` has one; remove it")),
            false => Ok(()),
        }
    }
}

impl Conversion {
    pub fn of(objects: Vec<Value>) -> Self {
        Self { answer: done(), objects: Some(objects) }
    }

    pub fn is_done(&self) -> bool {
        is_done(&self.answer)
    }

    pub fn check(&self) -> Result<(), Error> {
        let form = "expected done or error, or a mapping such as {error: MESSAGE} or {trap: cpu}";
        match (self.is_done(), &self.objects) {
            (true, _) => Ok(()),
            _ if !is_failure(&self.answer) => Err(Error::at("answer", form)),
            (_, Some(_)) => Err(Error::at("objects", "a failure has none; remove them")),
            (_, None) => Ok(()),
        }
    }
}

/// An answer other than the stated one is shown with all that came with it.
impl Stated for Admission {
    fn narrow(&mut self, stated: Option<&Self>) {
        stated.inspect(|stated| narrow_answer(&mut self.answer, &stated.answer));
        let Some(stated) = stated.filter(|stated| stated.answer == self.answer) else {
            self.causes.take_if(|causes| causes.is_empty());
            self.warnings.take_if(|warnings| warnings.is_empty());
            return;
        };
        narrow_items(&mut self.causes, stated.causes.as_ref());
        self.warnings.take_if(|_| stated.warnings.is_none());
        let objects = self.object.as_ref().zip(stated.object.as_ref());
        self.object = objects.map(|(object, stated)| part_of(object, stated));
    }
}

impl Stated for Conversion {
    fn narrow(&mut self, stated: Option<&Self>) {
        stated.inspect(|stated| narrow_answer(&mut self.answer, &stated.answer));
        if let Some(stated) = stated.filter(|stated| stated.answer == self.answer) {
            narrow_items(&mut self.objects, stated.objects.as_ref());
        }
    }
}
