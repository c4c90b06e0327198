//! What a client shows a server.

use http::HeaderValue;
use jiff::Timestamp;

use crate::tls::Identity;

#[derive(Default)]
pub struct Credential {
    pub(crate) authorization: Option<HeaderValue>,
    /// A connection can show only the one that it was opened with.
    pub identity: Option<Identity>,
    pub(super) expires: Option<Timestamp>,
}

pub fn bearer(token: &str) -> Result<HeaderValue, &'static str> {
    let value = HeaderValue::from_bytes(format!("Bearer {token}").as_bytes());
    let mut value = value.map_err(|_| "a token must be one line of text")?;
    value.set_sensitive(true);
    Ok(value)
}
