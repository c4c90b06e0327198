//! Reporting what a write would have changed.

use berth_kube::informer::Object;
use berth_model::call::Refusal;
use berth_model::settings::Level;
use berth_model::{child, diff};
use http::Method;
use serde_json::{Value, json};

use super::{NO_VERSION, Writer};
use crate::address::Address;

/// Escaped, it still fits a log line's fields.
const MAX_DIFF: usize = 8 << 10;

impl Writer {
    /// `after` is the server's reply, or absent for a deletion.
    pub(super) async fn report_dry_run(
        &self,
        address: &Address,
        after: Option<&Object>,
    ) -> Result<(), Refusal> {
        let before = self.before(address, after).await?;
        let action = match (&before, after) {
            (_, None) => "delete",
            (None, Some(after)) if is_new(after) => "create",
            _ => "change",
        };
        let secret = address.kind.is_secret()
            || address.subresource == "token"
            || address.kind.resource() == "tokenreviews";
        let diff = after.map(|after| diff(before.unwrap_or_default(), after.value(), secret));
        if diff.as_deref() != Some("") {
            self.scope.usage().dry_run_changes += 1;
            // Hidden here, as a second round of escaping would disguise the values from files.
            let diff = diff.map(|diff| self.scope.plugin.config.shown(&diff, MAX_DIFF));
            let fields = diff.map(|diff| json!({"diff": diff}).to_string()).unwrap_or_default();
            let key = after.filter(|_| address.key.name().is_empty()).map(|after| &after.key);
            let address = Address { key: key.unwrap_or(&address.key).clone(), ..address.clone() };
            let message = format!("dry run: would {action} {address}");
            self.scope.log(Level::Info, &message, &fields);
        }
        Ok(())
    }

    /// What `after` would replace. Absent too if the plugin may write what it may not read.
    async fn before(
        &self,
        address: &Address,
        after: Option<&Object>,
    ) -> Result<Option<Value>, Refusal> {
        let Some(after) = after.filter(|after| !is_new(after)) else {
            return Ok(None);
        };
        if !address.is_whole() {
            let found = self.transport.send(address, address.request(Method::GET)).await?.ok();
            return Ok(found.and_then(|(_, body)| serde_json::from_slice(&body).ok()));
        }
        match self.cache.cached(address) {
            Some((object, true)) if after.resource_version == object.resource_version => {
                Ok(Some(object.value()))
            }
            _ => match self.reader.look_up(address).await {
                Ok(object) => Ok(object.map(|object| object.value())),
                Err(Refusal::Error(_)) => Ok(None),
                Err(abort) => Err(abort),
            },
        }
    }
}

/// A creation that is not stored gets no version, and keeps the one that it was sent with.
fn is_new(reply: &Object) -> bool {
    matches!(&*reply.resource_version, "" | NO_VERSION)
}

/// The fields in which two objects differ, a line each, without what the server and the host stamp on them.
fn diff(mut before: Value, mut after: Value, secret: bool) -> String {
    for object in [&mut before, &mut after] {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            let stamps =
                ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];
            metadata.retain(|field, _| !stamps.contains(&field.as_str()));
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.remove(child::APPLIED_ANNOTATION);
                annotations.remove(child::MARK_ANNOTATION);
            }
        }
    }
    // Annotations too: kubectl keeps a copy of the whole object in one.
    for place in
        ["/data", "/metadata/annotations", "/spec", "/status"].into_iter().filter(|_| secret)
    {
        let old = before.pointer(place).cloned().unwrap_or_default();
        for (object, is_after) in [(&mut before, false), (&mut after, true)] {
            for (name, value) in
                object.pointer_mut(place).and_then(Value::as_object_mut).into_iter().flatten()
            {
                let changed = is_after && old[name] != *value;
                *value = if changed { "(hidden, new)" } else { "(hidden)" }.into();
            }
        }
    }
    let [before, after] = [before, after].map(|object| {
        let mut lines = String::new();
        flatten("", &object, &mut lines);
        lines
    });
    diff::lines(&before, &after, 0)
}

/// Adds `PATH: VALUE` for each leaf, so that a line says by itself where it belongs.
fn flatten(path: &str, value: &Value, lines: &mut String) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (name, value) in fields {
                let path = match name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
                {
                    true if path.is_empty() => name.clone(),
                    true => format!("{path}.{name}"),
                    false => format!("{path}[{}]", json!(name)),
                };
                flatten(&path, value, lines);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            items
                .iter()
                .enumerate()
                .for_each(|(at, item)| flatten(&format!("{path}[{at}]"), item, lines));
        }
        _ if path.is_empty() => {}
        leaf => *lines += &format!("{path}: {leaf}\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secrets_diff_says_which_values_change_and_shows_none() {
        let secret =
            |token| json!({"metadata": {"uid": token}, "data": {"same": "c2FtZQ", "token": token}});
        let diff = diff(secret("b2xk"), secret("bmV3"), true);
        assert!(diff.contains(r#"+ data.token: "(hidden, new)""#), "{diff}");
        assert!(["b2xk", "bmV3", "c2FtZQ"].iter().all(|value| !diff.contains(value)), "{diff}");
    }

    #[test]
    fn the_servers_stamps_are_no_change() {
        let object =
            |version| json!({"metadata": {"resourceVersion": version}, "data": {"a": "b"}});
        assert_eq!(diff(object("1"), object("2"), false), "");
    }
}
