//! Reporting what a write would have changed.

use serde_json::{Value, json};

use super::address::Address;
use crate::calls::invocation::Invocation;
use crate::informer::Object;
use crate::model::call::Refusal;
use crate::model::child;
use crate::model::settings::Level;

impl Invocation {
    /// `after` is the server's reply, or absent for a deletion.
    pub(super) async fn report_dry_run(
        &self,
        address: &Address,
        after: Option<&Object>,
    ) -> Result<(), Refusal> {
        let before = match self.cached(address) {
            _ if !address.is_whole() || address.key.name().is_empty() => None,
            Some((object, true))
                if after.is_none_or(|a| a.resource_version == object.resource_version) =>
            {
                Some(object.value())
            }
            _ => match self.look_up(address).await {
                Ok(object) => object.map(|object| object.value()),
                // The plugin may write what it may not read. Then the whole reply is shown.
                Err(Refusal::Error(_)) => None,
                Err(abort) => return Err(abort),
            },
        };
        let action = match (&before, after) {
            (_, None) => "delete",
            (None, Some(after)) if after.resource_version.is_empty() => "create",
            _ => "change",
        };
        let secret = address.kind.is_secret() || address.subresource == "token";
        let diff = after.map(|after| diff(before.unwrap_or_default(), after.value(), secret));
        if diff.as_deref() != Some("") {
            self.context.account.usage().dry_run_changes += 1;
            let fields = diff.map(|diff| json!({"diff": diff}).to_string()).unwrap_or_default();
            let message = format!("dry run: would {action} {address}");
            self.context.log.write(Level::Info, self.origin(), &message, &fields);
        }
        Ok(())
    }
}

/// A unified diff of two objects, without what the server and the host stamp on them.
fn diff(mut before: Value, mut after: Value, secret: bool) -> String {
    for object in [&mut before, &mut after] {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            let stamps = ["uid", "resourceVersion", "generation", "creationTimestamp"];
            metadata.retain(|field, _| !stamps.contains(&field.as_str()));
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.remove(child::APPLIED_ANNOTATION);
            }
        }
    }
    // Annotations too: kubectl keeps a copy of the whole object in one.
    for place in ["/data", "/metadata/annotations", "/status"].into_iter().filter(|_| secret) {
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
    let text =
        |object: Value| if object.is_null() { String::new() } else { format!("{object:#}\n") };
    let (before, after) = (text(before), text(after));
    let mut config = similar::TextDiff::configure();
    let diff = config.timeout(std::time::Duration::from_millis(100)).diff_lines(&before, &after);
    diff.unified_diff().context_radius(2).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secrets_diff_says_which_values_change_and_shows_none() {
        let secret =
            |token| json!({"metadata": {"uid": token}, "data": {"same": "c2FtZQ", "token": token}});
        let diff = diff(secret("b2xk"), secret("bmV3"), true);
        assert!(diff.contains(r#"+    "token": "(hidden, new)""#), "{diff}");
        assert!(["b2xk", "bmV3", "c2FtZQ"].iter().all(|value| !diff.contains(value)), "{diff}");
    }

    #[test]
    fn the_servers_stamps_are_no_change() {
        let object =
            |version| json!({"metadata": {"resourceVersion": version}, "data": {"a": "b"}});
        assert_eq!(diff(object("1"), object("2"), false), "");
    }
}
