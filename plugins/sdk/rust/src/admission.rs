//! Admission webhooks: functions that judge or change an object before it is stored.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::decode::{self, encode};
use crate::descriptor::Needs;
use crate::http::User;
use crate::{Decision, Error, Kind, Resource, Result, ResultExt, Value, Watch, json};

/// A function that the API server asks before it stores or deletes an object of one kind.
///
/// ```
/// # use berth_sdk::prelude::*;
/// # use serde::{Deserialize, Serialize};
/// #[derive(Serialize, Deserialize)]
/// struct Widget {
///     spec: Spec,
/// }
/// #[derive(Serialize, Deserialize)]
/// struct Spec {
///     size: Option<u32>,
/// }
/// resource!(Widget, "example.com/v1", "Widget");
///
/// fn default(request: &mut Admission<Widget>) -> Result<Decision> {
///     request.object.spec.size.get_or_insert(1);
///     Ok(Decision::allow())
/// }
///
/// fn check(request: &Admission<Widget>) -> Result<Decision> {
///     Ok(match request.object.spec.size {
///         Some(11..) => Decision::invalid("spec.size", "must be at most 10"),
///         _ => Decision::allow(),
///     })
/// }
///
/// let plugin = Plugin::new()
///     .webhook(Webhook::mutating("default", default))
///     .webhook(Webhook::validating("check", check));
/// ```
///
/// The function may not write. It can read the caches that its webhook [`reads`](Self::reads), and
/// the live objects that [`Plugin::access`](crate::Plugin::access) allows. If it returns an error,
/// or an object cannot be decoded, the request is refused, unless the webhook
/// [ignores failures](Self::ignore_failures).
#[must_use]
pub struct Webhook {
    entry: Entry,
    reads: Vec<Watch>,
    run: Run,
}

/// From a request to its answer.
type Run = Box<dyn Fn(&str) -> Result<String>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    r#type: &'static str,
    #[serde(flatten)]
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    subresource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operations: Option<Vec<Operation>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace_selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object_selector: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    match_conditions: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_policy: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reinvocation_policy: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_seconds: Option<u64>,
}

/// What a request does to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Operation {
    /// Creates it.
    Create,
    /// Replaces or patches it.
    Update,
    /// Deletes it. Only a validating webhook can ask for these.
    Delete,
}

/// A request to the API server, as a [`Webhook`] gets it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Admission<T> {
    /// What is asked for.
    pub operation: Operation,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    /// Empty if it is yet to be generated.
    pub name: String,
    /// The object as it would be stored. For a delete, it is the same as the old one.
    pub object: T,
    /// The object as it is stored now. A create has none.
    pub old_object: Option<T>,
    /// Who asks.
    pub user: User,
    /// Whether the request will not be stored, as with `kubectl apply --dry-run=server`.
    pub dry_run: bool,
}

impl<T> Admission<T> {
    /// A request with only these fields set, for a plugin's unit tests.
    pub fn new(operation: Operation, object: T) -> Self {
        Self {
            operation,
            namespace: String::new(),
            name: String::new(),
            object,
            old_object: None,
            user: User::default(),
            dry_run: false,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    operation: Operation,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    name: String,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
    #[serde(default)]
    user: User,
    #[serde(default)]
    dry_run: bool,
}

fn decode_request<T: DeserializeOwned>(json: &str) -> Result<Admission<T>> {
    let Request { operation, namespace, name, object, old_object, user, dry_run } =
        decode::value("the request", json)?;
    let object = object.as_ref().or(old_object.as_ref());
    let object = object.ok_or_else(|| Error::new("the request has no object"))?;
    let object = decode::private_object(object.get())?;
    let old_object = old_object.map(|old| decode::private_object(old.get()));
    let old_object = old_object.transpose().context("the old object")?;
    Ok(Admission { operation, namespace, name, object, old_object, user, dry_run })
}

impl Webhook {
    /// Allows or denies requests for `T`'s kind. The name is a DNS label.
    pub fn validating<T: Resource + DeserializeOwned>(
        name: impl Into<String>,
        validate: impl Fn(&Admission<T>) -> Result<Decision> + 'static,
    ) -> Self {
        Self::validating_kind(name, &T::kind(), validate)
    }

    /// As [`validating`](Self::validating), for a kind that is known only at run time.
    pub fn validating_kind<T: DeserializeOwned>(
        name: impl Into<String>,
        kind: &Kind,
        validate: impl Fn(&Admission<T>) -> Result<Decision> + 'static,
    ) -> Self {
        let run = move |json: &str| Ok(validate(&decode_request(json)?)?.answer(None));
        Self::from_parts(name.into(), "validating", kind, Box::new(run))
    }

    /// As [`validating`](Self::validating), and it may change [`Admission::object`]. Only what it
    /// changes is changed, so the fields that `T` lacks are kept.
    pub fn mutating<T: Resource + DeserializeOwned + Serialize>(
        name: impl Into<String>,
        mutate: impl Fn(&mut Admission<T>) -> Result<Decision> + 'static,
    ) -> Self {
        Self::mutating_kind(name, &T::kind(), mutate)
    }

    /// As [`mutating`](Self::mutating), for a kind that is known only at run time.
    pub fn mutating_kind<T: DeserializeOwned + Serialize>(
        name: impl Into<String>,
        kind: &Kind,
        mutate: impl Fn(&mut Admission<T>) -> Result<Decision> + 'static,
    ) -> Self {
        let run = move |json: &str| {
            let encoded = |object: &T| to_raw_value(object).context("cannot encode the object");
            let mut request = decode_request(json)?;
            let unchanged = encoded(&request.object)?;
            let decision = mutate(&mut request)?;
            Ok(decision.answer(Some((&unchanged, &encoded(&request.object)?))))
        };
        Self::from_parts(name.into(), "mutating", kind, Box::new(run))
    }

    fn from_parts(name: String, r#type: &'static str, kind: &Kind, run: Run) -> Self {
        let entry = Entry {
            name,
            r#type,
            kind: kind.clone(),
            subresource: None,
            operations: None,
            namespaces: Vec::new(),
            namespace_selector: None,
            object_selector: None,
            match_conditions: Vec::new(),
            failure_policy: None,
            reinvocation_policy: None,
            timeout_seconds: None,
        };
        Self { entry, reads: Vec::new(), run }
    }

    /// Watches `Other`'s kind, for [`cache`](crate::cache). The webhook is called only while the
    /// watch is synced. A cache lags, so two simultaneous requests can both pass a check of it.
    pub fn reads<Other: Resource>(self) -> Self {
        self.reads_watch(Watch::of::<Other>())
    }

    /// As [`reads`](Self::reads), for a watch with selectors or indexes.
    pub fn reads_watch(mut self, watch: Watch) -> Self {
        self.reads.push(watch);
        self
    }

    /// Gets these operations, in place of creates and updates.
    pub fn operations(mut self, operations: &[Operation]) -> Self {
        self.entry.operations = Some(operations.into());
        self
    }

    /// Gets the requests for this subresource alone, such as `status`.
    pub fn subresource(mut self, subresource: impl Into<String>) -> Self {
        self.entry.subresource = Some(subresource.into());
        self
    }

    /// Gets requests only in this namespace, and those of further calls.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.entry.namespaces.push(namespace.into());
        self
    }

    /// Gets requests only in namespaces that match a label selector, as kubectl takes it.
    pub fn namespace_selector(mut self, selector: impl Into<String>) -> Self {
        self.entry.namespace_selector = Some(selector.into());
        self
    }

    /// Gets only requests whose object, or old object, matches a label selector.
    pub fn object_selector(mut self, selector: impl Into<String>) -> Self {
        self.entry.object_selector = Some(selector.into());
        self
    }

    /// Gets only requests for which this CEL expression is true, and those of further calls.
    pub fn match_condition(
        mut self,
        name: impl Into<String>,
        expression: impl Into<String>,
    ) -> Self {
        let (name, expression) = (name.into(), expression.into());
        self.entry.match_conditions.push(json!({"name": name, "expression": expression}));
        self
    }

    /// Lets a request pass if the webhook fails or cannot be reached: the failure policy `Ignore`.
    pub fn ignore_failures(mut self) -> Self {
        self.entry.failure_policy = Some("Ignore");
        self
    }

    /// Has a mutating webhook called again if a later one changes the object.
    pub fn reinvoke_if_needed(mut self) -> Self {
        self.entry.reinvocation_policy = Some("IfNeeded");
        self
    }

    /// Sets how long the API server waits, rounded up to seconds: 1 to 30. The default is 10.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.entry.timeout_seconds = Some(crate::action::milliseconds(timeout).div_ceil(1000));
        self
    }
}

/// A [`Webhook`] behind a vtable, so that a plugin without one has none of its code.
pub(crate) trait AnyWebhook {
    fn name(&self) -> &str;
    /// Adds its watches, and gives its entry in the descriptor.
    fn declare(&self, needs: &mut Needs) -> Value;
    fn admit(&self, request: &str) -> Result<String>;
}

impl AnyWebhook for Webhook {
    fn name(&self) -> &str {
        &self.entry.name
    }

    fn declare(&self, needs: &mut Needs) -> Value {
        let mut entry = json!(self.entry);
        if !self.reads.is_empty() {
            entry["reads"] = self.reads.iter().map(|watch| needs.add_watch(watch)).collect();
        }
        entry
    }

    fn admit(&self, request: &str) -> Result<String> {
        (self.run)(request)
    }
}

/// The answer for a call that failed.
pub(crate) fn failure(error: Error) -> String {
    format!(r#"{{"result":"error","message":{}}}"#, encode(&error.to_string()))
}
