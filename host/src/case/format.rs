//! A case as it is written. docs/testing.md explains it.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_model::call::StatusCause;
use berth_model::quantity;
use berth_model::webhook::Operation;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Error;
use super::expect::Expect;
use super::outcome::Outcome;
use super::stubs::Stub;

/// Who sends a request that names no user.
pub const SOMEONE: &str = "someone";
const LONGEST_WAIT: Duration = Duration::from_hours(10 * 366 * 24);

/// One reconcile, or with `steps` a story.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    #[serde(default)]
    pub given: Given,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<Expect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<Step>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Given {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gone: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<GivenError>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub http: Vec<Stub>,
}

/// What happens, in the order of these fields, and what is to come of it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// These two replace those before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errors: Option<Vec<GivenError>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<Vec<Stub>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub apply: Vec<Value>,
    /// Each is `KIND KEY`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delete: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admit: Option<Admit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub convert: Option<Convert>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<Outcome>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Run {
    /// Until no key is due.
    Quiet,
    /// Each key that is due now.
    Once,
    /// The keys stay due.
    None,
}

/// To the plugin's handler.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// What follows `/PLUGIN`, with any query.
    pub path: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
}

/// To one of the plugin's admission webhooks.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Admit {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_object: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// These three are the user's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
}

/// To one of the plugin's conversions.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Convert {
    /// The one that is wanted.
    pub api_version: String,
    pub objects: Vec<Value>,
}

/// What the API server says to some requests.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GivenError {
    /// `KIND KEY`, or `KIND` for all of them.
    pub object: String,
    /// Default: every write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verb: Option<Verb>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    /// Default: always.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<u32>,
    pub code: u16,
    pub reason: String,
    #[serde(default)]
    pub message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<StatusCause>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Apply,
    Patch,
    Create,
    Update,
    Delete,
    Get,
    List,
}

/// Checks each item, and names the one that is wrong.
pub fn each<T>(
    field: &str,
    items: impl IntoIterator<Item = T>,
    mut check: impl FnMut(T) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut items = items.into_iter().enumerate();
    items.try_for_each(|(at, item)| check(item).map_err(|it| it.under(&format!("{field}[{at}]"))))
}

impl Case {
    /// All that it gives, applies and expects.
    pub fn objects(&self) -> Vec<&Value> {
        let in_steps = self.steps.iter().flatten().flat_map(|step| {
            step.apply.iter().chain(step.expect.iter().flat_map(|it| &it.objects))
        });
        self.given.objects.iter().chain(&self.given.children).chain(in_steps).collect()
    }

    /// Checks what needs no plugin, and writes what is expected in its usual form.
    pub fn check(&mut self) -> Result<(), Error> {
        let Self { given, expect, steps, .. } = self;
        each("given.errors", &given.errors, GivenError::check)?;
        each("given.http", &given.http, Stub::check)?;
        let Some(steps) = steps else {
            return expect.iter_mut().try_for_each(Expect::check).map_err(|it| it.under("expect"));
        };
        if expect.is_some() {
            return Err(Error::at(
                "expect",
                "a story has its `expect` in its steps; move it there",
            ));
        }
        if steps.is_empty() {
            return Err(Error::at("steps", "a story needs a step"));
        }
        let of_one_call = [
            ("causes", !given.causes.is_empty()),
            ("gone", given.gone),
            ("failures", given.failures.is_some()),
            ("previous", given.previous.is_some()),
        ];
        if let Some((field, _)) = of_one_call.iter().find(|(_, is_given)| *is_given) {
            let remedy = "this is for a case of one call; in a story, let a step bring it about";
            return Err(Error::at(format!("given.{field}"), remedy));
        }
        each("steps", steps, Step::check)
    }
}

impl Step {
    fn check(&mut self) -> Result<(), Error> {
        each("errors", self.errors.iter().flatten(), GivenError::check)?;
        each("http", self.http.iter().flatten(), Stub::check)?;
        self.duration()?;
        let Some(expect) = &mut self.expect else { return Ok(()) };
        for (field, is_stated, cause, is_sent) in [
            ("response", expect.response.is_some(), "request", self.request.is_some()),
            ("admission", expect.admission.is_some(), "admit", self.admit.is_some()),
            ("conversion", expect.conversion.is_some(), "convert", self.convert.is_some()),
        ] {
            if is_stated && !is_sent {
                let message = format!("this step has no `{cause}`");
                return Err(Error::at(format!("expect.{field}"), message));
            }
        }
        expect.check().map_err(|it| it.under("expect"))
    }

    pub fn duration(&self) -> Result<Duration, Error> {
        let time = self.wait.as_deref().map_or(Ok(Duration::ZERO), quantity::parse_duration);
        let time = Some(time.map_err(|error| Error::at("wait", error))?);
        time.filter(|time| *time <= LONGEST_WAIT).ok_or(Error::at("wait", "at most ten years"))
    }
}

impl GivenError {
    fn check(&self) -> Result<(), Error> {
        match self.code == 401 || !(400..600).contains(&self.code) {
            true => Err(Error::at("code", "expected 400 to 599, but not 401")),
            false => Ok(()),
        }
    }
}

/// Takes one of `times`, if any is left.
pub fn use_once(times: &mut Option<u32>) -> bool {
    let is_left = *times != Some(0);
    *times = times.map(|left| left.saturating_sub(1));
    is_left
}
