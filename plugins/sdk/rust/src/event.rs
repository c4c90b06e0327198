//! Kubernetes events.

use std::fmt::Display;

use serde::Serialize;

use crate::decode::encode;
use crate::kind::TypeMeta;
use crate::{Kind, Metadata, host};

/// A Kubernetes event, as `kubectl describe` shows. Berth merges repeats and limits the rate.
///
/// ```
/// # use berth_sdk::prelude::*;
/// Event::warning("NoSuchProfile", "the Profile small does not exist").record();
/// ```
#[derive(Clone, Debug, Serialize)]
#[must_use = "an event does nothing until it is recorded"]
pub struct Event {
    #[serde(rename = "type")]
    type_: &'static str,
    reason: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    regarding: Option<Regarding>,
}

#[derive(Clone, Debug, Serialize)]
struct Regarding {
    #[serde(flatten)]
    kind: TypeMeta,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    uid: String,
}

impl Event {
    /// Something that went as it should. The reason is one word in UpperCamelCase.
    pub fn normal(reason: impl Into<String>, message: impl Display) -> Self {
        Self {
            type_: "Normal",
            reason: reason.into(),
            message: message.to_string(),
            regarding: None,
        }
    }

    /// Something that needs attention. The reason is one word in UpperCamelCase.
    pub fn warning(reason: impl Into<String>, message: impl Display) -> Self {
        Self { type_: "Warning", ..Self::normal(reason, message) }
    }

    /// Puts the event on this object, and not on the one being reconciled. Singletons and handlers
    /// must do so.
    pub fn regarding(mut self, kind: &Kind, object: &Metadata) -> Self {
        self.regarding = Some(Regarding {
            kind: kind.type_meta(),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            uid: object.uid.clone(),
        });
        self
    }

    /// Hands the event to Berth. An event is never worth failing for, so a refusal is only logged.
    pub fn record(self) {
        if let Err(error) = host::event(&encode(&self)) {
            crate::warn!("cannot record the event {}: {error}", self.reason);
        }
    }
}
