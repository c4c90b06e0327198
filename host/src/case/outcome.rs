//! What a step of a story leads to, in the form in which stories state it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Error;
use super::expect::{self, Content, Event, Sent, Stated, Write};
use super::review::{Admission, Conversion};

/// What is left out is not checked, but for `answers`. A key is `CONTROLLER KEY`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outcome {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response: Option<Response>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission: Option<Admission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversion: Option<Conversion>,
    /// The keys that were called first, sorted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub woken: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<Vec<Write>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<Event>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<Vec<Sent>>,
    /// Each key's last, unless that is `done`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub answers: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Value>,
    /// Each is `KIND KEY`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<BTreeMap<String, f64>>,
}

/// Of the plugin's handler.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Response {
    pub status: u16,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
}

impl Outcome {
    pub fn check(&mut self) -> Result<(), Error> {
        self.woken.iter_mut().for_each(|keys| keys.sort());
        self.admission.iter().try_for_each(Admission::check).map_err(|it| it.under("admission"))?;
        self.conversion
            .iter()
            .try_for_each(Conversion::check)
            .map_err(|it| it.under("conversion"))?;
        expect::check_writes(self.writes.as_deref().unwrap_or_default())?;
        self.answers.iter_mut().try_for_each(|(key, answer)| {
            expect::check_answer(answer).map_err(|it| Error::at(format!("answers.{key}"), it))
        })
    }
}

/// A list that is stated stays. In a step that states nothing, so does one that is not empty.
fn narrow_list<T: Stated>(list: &mut Option<Vec<T>>, stated: Option<&Option<Vec<T>>>) {
    list.take_if(|list| stated.map_or(list.is_empty(), Option::is_none));
    list.iter_mut().for_each(|list| list.narrow(stated.and_then(Option::as_ref)));
}

impl Stated for Outcome {
    fn narrow(&mut self, stated: Option<&Self>) {
        let response = stated.map(|it| it.response.as_ref());
        // A failure is never passed over.
        self.response.take_if(|it| matches!(response, Some(None)) && it.status < 500);
        if let Some(Response { headers, body, .. }) = &mut self.response {
            Content::narrow((headers, body), response.flatten().map(|it| (&it.headers, &it.body)));
        }
        let admission = stated.map(|it| it.admission.as_ref());
        self.admission.take_if(|it| matches!(admission, Some(None)) && it.is_allowed());
        self.admission.iter_mut().for_each(|it| it.narrow(admission.flatten()));
        let conversion = stated.map(|it| it.conversion.as_ref());
        self.conversion.take_if(|it| matches!(conversion, Some(None)) && it.is_done());
        self.conversion.iter_mut().for_each(|it| it.narrow(conversion.flatten()));
        self.woken.take_if(|_| stated.is_some_and(|it| it.woken.is_none()));
        narrow_list(&mut self.writes, stated.map(|it| &it.writes));
        narrow_list(&mut self.events, stated.map(|it| &it.events));
        narrow_list(&mut self.http, stated.map(|it| &it.http));
        self.answers.retain(|key, answer| {
            let stated = stated.and_then(|it| it.answers.get(key));
            stated.inspect(|stated| expect::narrow_answer(answer, stated));
            stated.is_some() || answer != "done"
        });
        self.metrics.take_if(|_| stated.is_none_or(|it| it.metrics.is_none()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_that_leaves_them_out_still_hears_of_failures() {
        let mut actual = Outcome::deserialize(json!({
            "response": {"status": 500}, "woken": ["c a"], "writes": [{"apply": "A b"}],
            "answers": {"c a": {"error": "x"}, "c b": "done"},
        }))
        .unwrap();
        actual.narrow(Some(&Outcome::default()));
        assert_eq!(
            json!(actual),
            json!({"response": {"status": 500}, "answers": {"c a": {"error": "x"}}})
        );
    }
}
