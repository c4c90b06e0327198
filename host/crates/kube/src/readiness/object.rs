//! A lenient view of an object: a field of the wrong type counts as absent.

use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Object<'a>(pub &'a Value);

/// An entry of `status.conditions`.
#[derive(Clone, Copy)]
pub struct Condition<'a> {
    pub name: &'a str,
    /// `True`, `False` or `Unknown`, if the controller follows the conventions.
    pub status: &'a str,
    pub reason: &'a str,
    message: &'a str,
    /// Whether it says that it describes an earlier generation of the object.
    pub is_outdated: bool,
}

impl<'a> Object<'a> {
    /// The value at a path such as `spec.replicas`, or null.
    pub fn get(self, path: &str) -> &'a Value {
        path.split('.').fold(self.0, |value, key| &value[key])
    }

    /// The string at `path`, or an empty one.
    pub fn text(self, path: &str) -> &'a str {
        self.get(path).as_str().unwrap_or_default()
    }

    /// The integer at `path`. Some controllers write their observed generation as a string.
    pub fn number(self, path: &str) -> Option<i64> {
        let value = self.get(path);
        value.as_i64().or_else(|| value.as_str()?.parse().ok())
    }

    /// A counter in the status, where zero is left out.
    pub fn count(self, field: &str) -> i64 {
        Object(self.get("status")).number(field).unwrap_or(0)
    }

    pub fn items(self, path: &str) -> impl Iterator<Item = Object<'a>> + use<'a> {
        self.get(path).as_array().into_iter().flatten().map(Object)
    }

    /// Empty for the core group.
    pub fn group(self) -> &'a str {
        self.text("apiVersion").split_once('/').map_or("", |(group, _)| group)
    }

    /// In lower case: a hand-written `kind: deployment` must not pass as a kind that has no rule.
    pub(super) fn kind(self) -> String {
        self.text("kind").to_ascii_lowercase()
    }

    pub(super) fn is_deleting(self) -> bool {
        !self.text("metadata.deletionTimestamp").is_empty()
    }

    pub fn conditions(self) -> impl Iterator<Item = Condition<'a>> {
        self.conditions_in(self.get("status.conditions"))
    }

    /// The conditions in `list`, for those that are kept elsewhere than in `status.conditions`.
    pub(super) fn conditions_in(self, list: &'a Value) -> impl Iterator<Item = Condition<'a>> {
        let generation = self.number("metadata.generation");
        list.as_array().into_iter().flatten().map(Object).map(move |entry| Condition {
            name: entry.text("type"),
            status: match entry.get("status") {
                // An unquoted True in a YAML file.
                Value::Bool(true) => "True",
                Value::Bool(false) => "False",
                _ => entry.text("status"),
            },
            reason: entry.text("reason"),
            message: entry.text("message"),
            // Zero is how Go spells a field that was never set.
            is_outdated: (entry.number("observedGeneration").zip(generation))
                .is_some_and(|(observed, generation)| observed > 0 && observed < generation),
        })
    }

    /// The first condition with this type and status.
    pub fn condition(self, name: &str, status: &str) -> Option<Condition<'a>> {
        self.conditions().find(|it| it.name == name && it.status == status)
    }
}

impl Condition<'_> {
    /// `summary`, and after it the controller's own words if it gave any.
    pub fn explain(self, summary: &str) -> String {
        with_cause(summary, if self.message.is_empty() { self.reason } else { self.message })
    }
}

/// `summary`, and after it `cause` unless that is empty.
pub(super) fn with_cause(summary: &str, cause: &str) -> String {
    if cause.is_empty() { summary.into() } else { format!("{summary}: {cause}") }
}
