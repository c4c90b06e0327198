//! How a webhook answers.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::decode::encode;

/// What a [`Webhook`](crate::Webhook) says of a request.
///
/// ```
/// # use berth_sdk::prelude::*;
/// let allowed = Decision::allow().warn("spec.colour is deprecated");
/// let forbidden = Decision::deny("only the platform's team may do that");
/// let invalid = Decision::invalid("spec.min", "is above spec.max").cause("spec.name", "is taken");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Decision {
    denied: bool,
    message: String,
    causes: Vec<Cause>,
    warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
struct Cause {
    field: String,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    reason: String,
}

impl Decision {
    /// Lets the request pass, with a mutating webhook's changes.
    pub fn allow() -> Self {
        Self { denied: false, message: String::new(), causes: Vec::new(), warnings: Vec::new() }
    }

    /// Refuses the request. The user gets the message with a 403, or with a 422 if there are causes.
    pub fn deny(message: impl Into<String>) -> Self {
        Self { denied: true, message: message.into(), ..Self::allow() }
    }

    /// Refuses the request for one [`cause`](Self::cause).
    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::allow().cause(field, message)
    }

    /// Adds what is wrong with a field, such as `spec.ports[0].name`. A decision with a cause refuses
    /// the request, even one that began as [`allow`](Self::allow).
    pub fn cause(self, field: impl Into<String>, message: impl Into<String>) -> Self {
        self.cause_with_reason(field, message, "")
    }

    /// As [`cause`](Self::cause), with a reason other than `FieldValueInvalid`, such as
    /// `FieldValueRequired`.
    pub fn cause_with_reason(
        mut self,
        field: impl Into<String>,
        message: impl Into<String>,
        reason: impl Into<String>,
    ) -> Self {
        let (field, message, reason) = (field.into(), message.into(), reason.into());
        self.causes.push(Cause { field, message, reason });
        Self { denied: true, ..self }
    }

    /// Adds a warning, which the user sees whether or not the request passes.
    pub fn warn(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// The answer that the host expects. `change` is the object before and after a mutator.
    pub(crate) fn answer(&self, change: Option<(&RawValue, &RawValue)>) -> String {
        #[derive(Serialize)]
        struct Answer<'a> {
            result: &'static str,
            #[serde(skip_serializing_if = "str::is_empty")]
            message: &'a str,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            causes: &'a [Cause],
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            warnings: &'a [String],
            #[serde(skip_serializing_if = "Option::is_none")]
            unchanged: Option<&'a RawValue>,
            #[serde(skip_serializing_if = "Option::is_none")]
            object: Option<&'a RawValue>,
        }

        let change = change.filter(|(before, after)| !self.denied && before.get() != after.get());
        let (unchanged, object) = change.unzip();
        encode(&Answer {
            result: if self.denied { "deny" } else { "allow" },
            message: &self.message,
            causes: &self.causes,
            warnings: &self.warnings,
            unchanged,
            object,
        })
    }
}
