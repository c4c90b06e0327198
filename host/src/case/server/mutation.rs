//! One write, and its answer.

use std::fmt;

use berth_model::call::CallError;
use berth_model::key::Key;
use berth_model::kind::Kind;
use serde_json::{Value, json};

use crate::case::format::Verb;

pub const MERGE: &str = "application/merge-patch+json";
pub const APPLY: &str = "application/apply-patch+yaml";
pub const CONTENT_TYPES: [&str; 4] =
    [MERGE, APPLY, "application/json-patch+json", "application/strategic-merge-patch+json"];

/// The garbage collector's finalizers.
pub const ORPHAN: &str = "orphan";
pub const FOREGROUND: &str = "foregroundDeletion";

/// What a URL names.
#[derive(Clone, PartialEq)]
pub struct Place {
    pub kind: Kind,
    pub key: Key,
    pub subresource: Option<String>,
}

#[derive(Clone)]
pub struct Mutation {
    pub place: Place,
    pub verb: Verb,
    /// Of a patch.
    pub content_type: &'static str,
    pub query: Vec<(String, String)>,
    pub body: Value,
}

pub struct Written {
    pub reply: Value,
    pub created: bool,
    /// It is not known to have changed nothing.
    pub changed: bool,
}

impl Place {
    pub fn of(kind: Kind, key: Key) -> Self {
        Self { kind, key, subresource: None }
    }

    pub fn is_namespace(&self) -> bool {
        self.kind.is("v1", "Namespace")
    }

    pub fn is_event(&self) -> bool {
        self.kind.is("v1", "Event") || self.kind.is("events.k8s.io/v1", "Event")
    }

    pub fn is_status(&self) -> bool {
        self.subresource.as_deref() == Some("status")
    }

    /// Whether a write there changes the object as its body says.
    pub fn is_whole(&self) -> bool {
        matches!(self.subresource.as_deref(), None | Some("status" | "finalize"))
    }

    /// The least object that belongs there.
    pub fn identity(&self) -> Value {
        let mut metadata = json!({"name": self.key.name()});
        if !self.key.namespace().is_empty() {
            metadata["namespace"] = self.key.namespace().into();
        }
        json!({"apiVersion": self.kind.api_version(), "kind": self.kind.kind(), "metadata": metadata})
    }

    pub fn not_found(&self) -> CallError {
        let message = format!("{} {:?} not found", self.kind.qualified(), self.key.name());
        CallError::new(404, "NotFound", message)
    }
}

/// `KIND KEY`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind(), self.key)
    }
}

impl Mutation {
    pub fn merge(place: Place, body: Value) -> Self {
        Self { place, verb: Verb::Patch, content_type: MERGE, query: Vec::new(), body }
    }

    pub fn delete(place: Place) -> Self {
        // No kubelet would end a grace period.
        let options = json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0});
        Self { verb: Verb::Delete, ..Self::merge(place, options) }
    }

    /// What the namespace controller sends once a deleted Namespace is empty.
    pub fn finalize(namespace: Place) -> Self {
        let place = Place { subresource: Some("finalize".into()), ..namespace };
        Self::merge(place, json!({"spec": {"finalizers": null}}))
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn is_dry_run(&self) -> bool {
        self.parameter("dryRun").is_some()
            || (self.verb == Verb::Delete && self.body["dryRun"][0].is_string())
    }
}

/// Takes out of an object the metadata that only a server sets.
pub fn strip_the_servers(object: &mut Value) {
    let fields = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|name, _| !fields.contains(&name.as_str()));
    }
}
