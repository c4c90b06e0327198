//! The JSON that a plugin gives with its calls and as its answer. docs/protocol.md explains it.
//!
//! A field that does not apply to a call is refused. If it were ignored, built plugins might send
//! it, and it could never be given a meaning.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::call::{Call, CallError};

#[derive(Debug, Deserialize)]
#[serde(try_from = "UncheckedAnswer")]
pub struct Answer {
    pub result: Verdict,
    pub after_ms: Option<u64>,
    pub message: Option<String>,
    pub prune: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct UncheckedAnswer {
    result: Verdict,
    after_ms: Option<u64>,
    message: Option<String>,
    #[serde(default)]
    prune: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Done,
    Requeue,
    Error,
    Terminal,
}

/// Asks the cache.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Query {
    pub watch: Option<String>,
    pub api_version: Option<String>,
    pub kind: Option<String>,
    pub start: Option<Start>,
    pub member: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub label_selector: Option<String>,
    pub index: Option<String>,
    pub value: Option<String>,
    pub limit: Option<usize>,
    #[serde(rename = "continue")]
    pub next: Option<String>,
}

/// Which objects of its kind a watch holds that a read starts.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Start {
    pub namespaces: Option<Vec<String>>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
    pub metadata_only: bool,
}

/// Says what a request to the API server is about.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub subresource: Option<String>,
    pub member: Option<String>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
    pub force: Option<bool>,
    #[serde(default)]
    pub child: bool,
    #[serde(default)]
    pub adopt: bool,
    #[serde(default)]
    pub owner_reference: bool,
    #[serde(default)]
    pub owner_reference_if_possible: bool,
    #[serde(default)]
    pub once: bool,
    #[serde(default)]
    pub replace: bool,
    #[serde(rename = "type")]
    pub patch_type: Option<PatchType>,
    pub propagation: Option<Propagation>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
    pub limit: Option<usize>,
    #[serde(rename = "continue")]
    pub next: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PatchType {
    Merge,
    Json,
    Strategic,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    #[serde(default, rename = "type")]
    pub severity: Severity,
    pub reason: String,
    #[serde(default)]
    pub message: String,
    pub regarding: Option<Reference>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Severity {
    #[default]
    Normal,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub uid: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    pub name: String,
    #[serde(rename = "type")]
    pub form: MetricType,
    pub value: f64,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub help: Option<String>,
    /// Observations that the plugin has sorted itself: for each upper bound how many are within it
    /// and above the bound before, and last, with no bound, how many are above all.
    pub buckets: Option<Vec<(Option<f64>, u64)>>,
    #[serde(default)]
    pub remove: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MetricType {
    Counter,
    Gauge,
    Histogram,
}

impl TryFrom<UncheckedAnswer> for Answer {
    type Error = &'static str;

    fn try_from(answer: UncheckedAnswer) -> Result<Self, Self::Error> {
        let UncheckedAnswer { result, after_ms, message, prune } = answer;
        if after_ms.is_some() && matches!(result, Verdict::Done | Verdict::Terminal) {
            Err("`afterMs` is only for the results requeue and error")
        } else if message.is_some() && matches!(result, Verdict::Done | Verdict::Requeue) {
            Err("`message` is only for the results error and terminal")
        } else {
            Ok(Self { result, after_ms, message, prune })
        }
    }
}

impl Query {
    /// Refuses the fields that `call` does not take.
    pub fn check(&self, call: &Call) -> Result<(), CallError> {
        if self.watch.is_some() && (self.api_version.is_some() || self.kind.is_some()) {
            let message = "a query has either `watch`, or `apiVersion` and `kind`";
            return Err(CallError::bad_request(message));
        }
        if self.start.is_some() && (self.watch.is_some() || self.member.is_some()) {
            return Err(CallError::bad_request("`start` goes with neither `watch` nor `member`"));
        }
        let get = matches!(call, Call::CacheGet { .. });
        let by_index = matches!(call, Call::CacheByIndex { .. });
        let fields = [
            ("name", self.name.is_some(), get),
            ("labelSelector", self.label_selector.is_some(), !get),
            ("index", self.index.is_some(), by_index),
            ("value", self.value.is_some(), by_index),
            ("limit", self.limit.is_some(), !get),
            ("continue", self.next.is_some(), !get),
        ];
        refuse_unexpected(call, &fields)
    }
}

impl Target {
    /// Refuses the fields that `call` does not take.
    pub fn check(&self, call: &Call) -> Result<(), CallError> {
        let apply = matches!(call, Call::Apply { .. });
        let patch = matches!(call, Call::Patch { .. });
        let create = matches!(call, Call::Create { .. });
        let delete = matches!(call, Call::Delete { .. });
        let list = matches!(call, Call::List { .. });
        let keep = matches!(call, Call::Keep { .. });
        let many = list || matches!(call, Call::DeleteCollection { .. });
        let fields = [
            ("name", self.name.as_ref().is_some_and(|name| !name.is_empty()), !many),
            ("subresource", self.subresource.is_some(), !many && !keep),
            ("uid", self.uid.is_some(), apply || patch || delete),
            ("resourceVersion", self.resource_version.is_some(), apply || patch || delete),
            ("force", self.force.is_some(), apply),
            ("child", self.child, apply || create),
            ("adopt", self.adopt, apply),
            ("replace", self.replace, apply),
            ("once", self.once, create),
            ("ownerReference", self.owner_reference, apply || create),
            ("ownerReferenceIfPossible", self.owner_reference_if_possible, apply || create),
            ("type", self.patch_type.is_some(), patch),
            ("propagation", self.propagation.is_some(), delete || (many && !list)),
            ("labelSelector", self.label_selector.is_some(), many),
            ("fieldSelector", self.field_selector.is_some(), many),
            ("limit", self.limit.is_some(), list),
            ("continue", self.next.is_some(), list),
        ];
        refuse_unexpected(call, &fields)?;
        let options = [("adopt", self.adopt), ("replace", self.replace), ("once", self.once)];
        match options.iter().find(|(_, given)| *given && !self.child) {
            Some((name, _)) => Err(CallError::bad_request(format!("`{name}` needs `child`"))),
            None => Ok(()),
        }
    }
}

/// Each of `fields` is a name, whether it was given, and whether `call` takes it.
fn refuse_unexpected(call: &Call, fields: &[(&str, bool, bool)]) -> Result<(), CallError> {
    match fields.iter().find(|(_, given, taken)| *given && !taken) {
        Some((name, ..)) => {
            Err(CallError::bad_request(format!("{} takes no `{name}`", call.name())))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json::decode;

    const MANUAL: &str = include_str!("../../../../docs/protocol.md");

    /// The manual's rows for a query or a target: each field, and the calls that take it.
    fn documented(table: &str) -> Vec<(&'static str, &'static str)> {
        let rows =
            MANUAL.lines().skip_while(|line| !line.starts_with(&format!("| {table} | In |")));
        let rows = rows.skip(2).take_while(|line| line.starts_with('|'));
        let fields = |row: &'static str| {
            let cells = Vec::from_iter(row.split('|').map(str::trim));
            let calls = cells[2];
            cells[1].split('`').skip(1).step_by(2).map(move |field| (field, calls))
        };
        rows.flat_map(fields).collect()
    }

    fn example(field: &str) -> Value {
        match field {
            "force" | "child" | "adopt" | "replace" | "once" => true.into(),
            "ownerReference" | "ownerReferenceIfPossible" => true.into(),
            "limit" => 1.into(),
            "start" => json!({}),
            "type" => "json".into(),
            "propagation" => "Orphan".into(),
            _ => "x".into(),
        }
    }

    #[test]
    fn a_call_takes_the_fields_that_the_manual_gives_it_and_refuses_others_by_name() {
        let none = String::new;
        let queries = [
            Call::CacheGet { query: none() },
            Call::CacheList { query: none() },
            Call::CacheByIndex { query: none() },
        ];
        let requests = [
            Call::Apply { target: none(), object: none() },
            Call::Patch { target: none(), patch: none() },
            Call::Create { target: none(), object: none() },
            Call::Update { target: none(), object: none() },
            Call::Delete { target: none() },
            Call::DeleteCollection { target: none() },
            Call::Get { target: none() },
            Call::List { target: none() },
            Call::Keep { target: none() },
        ];
        for (table, calls, count) in [("Query", &queries[..], 10), ("Target", &requests[..], 21)] {
            let rows = documented(table);
            assert_eq!(rows.len(), count);
            for ((field, takers), call) in
                rows.iter().flat_map(|row| calls.iter().map(move |call| (row, call)))
            {
                let mut given = json!({*field: example(field)});
                let checked = if table == "Query" {
                    Query::deserialize(given).unwrap().check(call)
                } else {
                    (given["apiVersion"], given["kind"]) = ("v1".into(), "Pod".into());
                    let needs_child =
                        [("adopt", "api.apply"), ("replace", "api.apply"), ("once", "api.create")];
                    if needs_child.contains(&(field, call.name())) {
                        given["child"] = true.into();
                    }
                    Target::deserialize(given).unwrap().check(call)
                };
                let verb = call.name().split_once('.').unwrap().1;
                let taken = *takers == "all" || takers.contains(&format!("`{verb}`"));
                let refusal = (!taken).then(|| format!("{} takes no `{field}`", call.name()));
                assert_eq!(checked.err(), refusal.map(CallError::bad_request));
            }
        }
    }

    #[test]
    fn a_field_that_depends_on_another_is_refused_without_it() {
        let apply = Call::Apply { target: String::new(), object: String::new() };
        let adopting = Target { adopt: true, ..Target::default() };
        assert_eq!(adopting.check(&apply).unwrap_err().message, "`adopt` needs `child`");
        let twice: Query = decode(r#"{"watch":"a","kind":"Pod"}"#).unwrap();
        assert!(twice.check(&Call::CacheList { query: String::new() }).is_err());
        for (answer, field) in [
            (r#"{"result":"terminal","afterMs":1}"#, "`afterMs`"),
            (r#"{"result":"done","message":"m"}"#, "`message`"),
        ] {
            assert!(decode::<Answer>(answer).unwrap_err().contains(field));
        }
    }
}
