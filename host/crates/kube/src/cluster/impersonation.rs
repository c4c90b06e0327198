//! A kubeconfig's `as`, `as-uid`, `as-groups` and `as-user-extra`.
//!
//! kube adds them to every request. On one that impersonates a plugin's service account, the server
//! would take that account together with the kubeconfig's groups, and so with their rights.

use http::header::{HeaderMap, HeaderName};
use kube::config::AuthInfo;

const USER: &str = "impersonate-user";

#[derive(Clone)]
pub(super) struct Impersonation(HeaderMap);

impl Impersonation {
    /// Takes the fields out of `user`, so that kube does not see them.
    pub fn take(user: &mut AuthInfo) -> Result<Self, &'static str> {
        let mut headers = HeaderMap::new();
        let mut add = |name: &str, values: Vec<String>| {
            values
                .into_iter()
                .try_for_each(|value| {
                    headers
                        .try_append(HeaderName::try_from(name).ok()?, value.try_into().ok()?)
                        .ok()?;
                    Some(())
                })
                .ok_or("its as, as-uid, as-groups and as-user-extra must each be one line of text")
        };
        add(USER, Vec::from_iter(user.impersonate.take()))?;
        add("impersonate-uid", Vec::from_iter(user.impersonate_uid.take()))?;
        add("impersonate-group", user.impersonate_groups.take().unwrap_or_default())?;
        for (key, values) in user.impersonate_user_extra.take().unwrap_or_default() {
            add(&format!("impersonate-extra-{}", escaped(&key)), values)?;
        }
        Ok(Self(headers))
    }

    /// Leaves a request that impersonates someone itself as it is.
    pub fn apply<B>(&self, mut request: http::Request<B>) -> http::Request<B> {
        if !request.headers().contains_key(USER) {
            request.headers_mut().extend(self.0.clone());
        }
        request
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
        let mut user: AuthInfo = serde_json::from_value(user).unwrap();
        let impersonation = Impersonation::take(&mut user).unwrap();
        assert_eq!(serde_json::to_value(user).unwrap(), json!({}));
        let sent = |request: http::request::Builder| {
            let request = impersonation.apply(request.body(()).unwrap());
            let line = |(name, value)| format!("{name}: {value:?}");
            Vec::from_iter(request.headers().iter().map(line))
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
