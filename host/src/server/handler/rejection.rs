//! The answers that the host gives in a plugin's place.

use axum::response::{IntoResponse, Response};
use berth_capabilities::MAX_BODY;
use berth_runtime::Unanswered;
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};

/// It displays as what the caller is told.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Rejection {
    #[error("the path has a . or .. segment")]
    DotSegment,
    #[error("the body is malformed")]
    BrokenBody,
    #[error("a valid Kubernetes bearer token is needed")]
    Unauthenticated,
    #[error("{user} may not {verb} this path; a ClusterRole grants it under nonResourceURLs")]
    Forbidden { user: String, verb: String },
    #[error("no plugin serves this path")]
    NoHandler,
    #[error("the body took too long to arrive")]
    SlowBody,
    #[error("the body is over {} MiB", MAX_BODY >> 20)]
    TooLarge,
    #[error("too many requests")]
    Overloaded,
    #[error("the plugin failed")]
    Failed(String),
    #[error("the plugin is not ready")]
    Closed,
    #[error("the token cannot be checked now")]
    Unreviewed(String),
}

impl Rejection {
    /// What only the operator is told.
    pub fn cause(&self) -> Option<String> {
        match self {
            Self::Failed(cause) => Some(cause.clone()),
            Self::Unreviewed(cause) => Some(format!("cannot check a caller's token: {cause}")),
            _ => None,
        }
    }

    fn status(&self) -> StatusCode {
        match self {
            Self::DotSegment | Self::BrokenBody => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden { .. } => StatusCode::FORBIDDEN,
            Self::NoHandler => StatusCode::NOT_FOUND,
            Self::SlowBody => StatusCode::REQUEST_TIMEOUT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            Self::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Closed | Self::Unreviewed(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl From<Unanswered> for Rejection {
    fn from(unanswered: Unanswered) -> Self {
        match unanswered {
            Unanswered::Closed => Self::Closed,
            Unanswered::Trapped(cause) | Unanswered::Failed(cause) => Self::Failed(cause),
        }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let mut response = (self.status(), format!("{self}\n")).into_response();
        let (name, value) = match response.status().as_u16() {
            401 => (WWW_AUTHENTICATE, "Bearer"),
            429 | 503 => (RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
