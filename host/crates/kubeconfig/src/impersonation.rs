//! A kubeconfig's `as`, `as-uid`, `as-groups` and `as-user-extra`.
//!
//! They must not be on a request that impersonates a plugin's service account: the server would
//! take that account together with the kubeconfig's groups, and so with their rights.

use http::header::{HeaderMap, HeaderName};

use crate::Error;
use crate::file::Entry;
use crate::schema::User;

const USER: &str = "impersonate-user";

pub struct Impersonation(HeaderMap);

impl Impersonation {
    pub fn of(user: &Entry<User>) -> Result<Self, Error> {
        let mut headers = HeaderMap::new();
        let mut add = |field: &str, name: &str, value: &String| {
            if user.r#as.is_empty() {
                return Err(user.fault(field, "it needs `as`, the user to impersonate"));
            }
            let header = HeaderName::try_from(name).ok().zip(value.as_bytes().try_into().ok());
            let added = header.and_then(|(name, value)| headers.try_append(name, value).ok());
            added.map(drop).ok_or_else(|| user.fault(field, "expected one line of text"))
        };
        for (field, name, value) in
            [("as", USER, &user.r#as), ("as-uid", "impersonate-uid", &user.as_uid)]
        {
            if !value.is_empty() {
                add(field, name, value)?;
            }
        }
        for group in &user.as_groups {
            add("as-groups", "impersonate-group", group)?;
        }
        for (key, values) in &user.as_user_extra {
            let name = format!("impersonate-extra-{}", escaped(key));
            values.iter().try_for_each(|value| add("as-user-extra", &name, value))?;
        }
        Ok(Self(headers))
    }

    /// Leaves a request that impersonates someone itself as it is.
    pub fn apply(&self, headers: &mut HeaderMap) {
        if !self.0.is_empty() && !headers.contains_key(USER) {
            headers.extend(self.0.clone());
        }
    }
}

/// The server percent-decodes the key of an extra.
fn escaped(key: &str) -> String {
    let escape = |byte: u8| match byte {
        b'-' | b'.' | b'_' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02x}"),
    };
    key.bytes().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_carries_the_kubeconfigs_identity_or_its_own_and_never_a_mix() {
        let user = json!({
            "as": "host", "as-uid": "1", "as-groups": ["a", "b"], "as-user-extra": {"x.io/y": ["z"]},
        });
        let user: User = serde_json::from_value(user).unwrap();
        let impersonation = Impersonation::of(&Entry::implied(&user)).unwrap();
        let sent = |mut request: http::request::Builder| {
            let headers = request.headers_mut().unwrap();
            impersonation.apply(headers);
            Vec::from_iter(headers.iter().map(|(name, value)| format!("{name}: {value:?}")))
        };
        let own = [
            r#"impersonate-user: "host""#,
            r#"impersonate-uid: "1""#,
            r#"impersonate-group: "a""#,
            r#"impersonate-group: "b""#,
            r#"impersonate-extra-x.io%2fy: "z""#,
        ];
        assert_eq!(sent(http::Request::builder()), own);
        let account = http::Request::builder().header("Impersonate-User", "account");
        assert_eq!(sent(account), [r#"impersonate-user: "account""#]);
    }
}
