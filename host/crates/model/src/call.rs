//! The calls that a plugin makes to the host, and their answers, as plain values.

use serde::{Deserialize, Serialize};

/// The most that the arguments of one call, or its result, may hold, in either direction.
pub const MAX_VALUE_BYTES: usize = 8 << 20;

/// One call of an import. Fields hold the JSON text as the plugin gave it.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    CacheGet { query: String },
    CacheList { query: String },
    CacheByIndex { query: String },
    Members,
    Apply { target: String, object: String },
    Patch { target: String, patch: String },
    Create { target: String, object: String },
    Update { target: String, object: String },
    Delete { target: String },
    DeleteCollection { target: String },
    Get { target: String },
    List { target: String },
    Keep { target: String },
    SetStatus { update: String, unix_nanos: u64 },
    Request(Message),
    Log { level: String, message: String, fields: String },
    Event { event: String },
    Metric { sample: String },
    Config,
    Readiness { object: String },
    Declare { declaration: String },
    Http(Message),
}

impl Call {
    /// The import's name in the WIT.
    pub fn name(&self) -> &'static str {
        match self {
            Self::CacheGet { .. } => "cache.get",
            Self::CacheList { .. } => "cache.list",
            Self::CacheByIndex { .. } => "cache.by-index",
            Self::Members => "cache.members",
            Self::Apply { .. } => "api.apply",
            Self::Patch { .. } => "api.patch",
            Self::Create { .. } => "api.create",
            Self::Update { .. } => "api.update",
            Self::Delete { .. } => "api.delete",
            Self::DeleteCollection { .. } => "api.delete-collection",
            Self::Get { .. } => "api.get",
            Self::List { .. } => "api.list",
            Self::Keep { .. } => "api.keep",
            Self::SetStatus { .. } => "api.set-status",
            Self::Request(_) => "api.request",
            Self::Log { .. } => "runtime.log",
            Self::Event { .. } => "runtime.event",
            Self::Metric { .. } => "runtime.metric",
            Self::Config => "runtime.config",
            Self::Readiness { .. } => "runtime.readiness",
            Self::Declare { .. } => "runtime.declare",
            Self::Http(_) => "http.send",
        }
    }

    /// What a `log` call says, for people.
    pub fn log_line(&self) -> Option<String> {
        let Self::Log { level, message, fields } = self else { return None };
        let fields = if fields == "{}" { "" } else { fields };
        Some(format!("log {level}: {message} {fields}").trim_end().to_owned())
    }
}

/// What a successful [`Call`] gives.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// No value, or no such object.
    Nothing,
    Json(String),
    Page {
        items: Vec<String>,
        next: Option<String>,
    },
    Http(Message),
}

/// An HTTP request or response: a JSON head, and a body.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub head: String,
    pub body: Vec<u8>,
}

/// An error that the plugin sees and may handle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct CallError {
    pub code: u16,
    pub reason: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<StatusCause>,
}

/// One of the things that an API server found wrong with a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusCause {
    pub reason: String,
    pub message: String,
    pub field: String,
}

impl CallError {
    pub fn new(code: u16, reason: &str, message: impl ToString) -> Self {
        Self { code, reason: reason.to_owned(), message: message.to_string(), causes: Vec::new() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub fn not_declared(message: impl ToString) -> Self {
        Self::new(403, "NotDeclared", message)
    }

    pub fn not_granted(message: impl ToString) -> Self {
        Self::new(403, "NotGranted", message)
    }

    pub fn too_large(message: impl ToString) -> Self {
        Self::new(413, "TooLarge", message)
    }

    pub fn unreachable(message: impl ToString) -> Self {
        Self::new(502, "Unreachable", message)
    }

    pub fn not_synced(message: impl ToString) -> Self {
        Self::new(503, "NotSynced", message)
    }

    /// Whether the host, and not a server, refused the call for want of rights.
    pub fn is_denial(&self) -> bool {
        matches!(self.reason.as_str(), "NotDeclared" | "NotGranted")
    }
}

/// Why a [`Call`] gave no [`Reply`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// Handed to the plugin.
    #[error(transparent)]
    Error(#[from] CallError),
    /// Stops the plugin at once, for this reason.
    #[error("{0}")]
    Abort(String),
}
