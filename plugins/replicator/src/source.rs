//! A ConfigMap or Secret, and what its copies hold.

use std::collections::BTreeMap;

use berth_sdk::prelude::*;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

pub const REPLICATE_TO: &str = "berth.dev/replicate-to";
const REPLICATED_FROM: &str = "berth.dev/replicated-from";

/// The data stays as JSON text: most objects are not replicated, and the rest are only passed on.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    api_version: String,
    kind: String,
    metadata: Metadata,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    secret_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    binary_data: Option<Box<RawValue>>,
}

/// The keys of an object's data, and whether they can change.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Keys {
    data: BTreeMap<String, IgnoredAny>,
    binary_data: BTreeMap<String, IgnoredAny>,
    pub immutable: bool,
}

impl Source {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The selector for namespaces, if the object is to be replicated.
    pub fn selector(&self) -> Result<Option<&str>> {
        match self.metadata.annotation(REPLICATE_TO).map(str::trim) {
            // An empty selector matches everything, and is more often a template's unset variable.
            Some("") => Err(Error::new(
                "the selector is empty; for all namespaces write kubernetes.io/metadata.name",
            )),
            Some(_)
                if self.secret_type.as_deref() == Some("kubernetes.io/service-account-token") =>
            {
                Err(Error::new("a service account's token cannot be replicated"))
            }
            selector => Ok(selector),
        }
    }

    /// The copy, encoded once for all namespaces. It takes no label or annotation from the source:
    /// those would make it a source too, or make a deployment tool claim it.
    pub fn copy(&self) -> Result<Box<RawValue>> {
        let Metadata { namespace, name, .. } = &self.metadata;
        let mut metadata = Metadata::named(name);
        metadata.annotations.insert(REPLICATED_FROM.into(), format!("{namespace}/{name}"));
        Ok(to_raw_value(&Self { metadata, ..self.clone() })?)
    }

    /// The copy, in a form that an immutable one can take only by being replaced.
    pub fn mutable_copy(&self) -> Result<Value> {
        let mut copy: Value = serde_json::from_str(self.copy()?.get())?;
        copy["immutable"] = false.into();
        Ok(copy)
    }

    pub fn keys(&self) -> Result<Keys> {
        let keys = |data: &Option<Box<RawValue>>| {
            serde_json::from_str(data.as_ref().map_or("{}", |data| data.get()))
        };
        Ok(Keys {
            data: keys(&self.data)?,
            binary_data: keys(&self.binary_data)?,
            immutable: false,
        })
    }
}

impl Keys {
    /// The merge patch that removes the keys that `wanted` lacks, if there are any.
    pub fn removal_of_all_but(&self, wanted: &Self) -> Option<Value> {
        let mut patch = Value::Null;
        for (field, has, wanted) in [
            ("data", &self.data, &wanted.data),
            ("binaryData", &self.binary_data, &wanted.binary_data),
        ] {
            for key in has.keys().filter(|key| !wanted.contains_key(*key)) {
                patch[field][key] = Value::Null;
            }
        }
        (!patch.is_null()).then_some(patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(selector: &str, secret_type: &str) -> Source {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": secret_type, "immutable": true,
            "metadata": {
                "namespace": "a", "name": "b", "uid": "u", "resourceVersion": "1",
                "labels": {"app": "x"}, "annotations": {REPLICATE_TO: selector},
            },
            "data": {"k": "dg=="},
        });
        serde_json::from_str(&secret.to_string()).unwrap()
    }

    #[test]
    fn a_copy_has_the_data_and_cannot_itself_be_a_source() {
        let copy = secret("team", "Opaque").copy().unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(copy.get()).unwrap(),
            json!({
                "apiVersion": "v1", "kind": "Secret", "type": "Opaque", "data": {"k": "dg=="},
                "metadata": {"name": "b", "annotations": {REPLICATED_FROM: "a/b"}},
            })
        );
    }

    #[test]
    fn an_empty_selector_and_a_token_are_refused() {
        assert_eq!(secret(" team=a\r\n", "Opaque").selector().unwrap(), Some("team=a"));
        assert!(secret(" ", "Opaque").selector().is_err());
        assert!(secret("team=a", "kubernetes.io/service-account-token").selector().is_err());
    }

    #[test]
    fn only_keys_that_the_source_lacks_are_removed_from_a_copy() {
        let wanted = secret("team", "Opaque").keys().unwrap();
        let removal = |copy| Keys::deserialize(copy).unwrap().removal_of_all_but(&wanted);
        assert_eq!(removal(json!({"data": {"k": "dg=="}})), None);
        assert_eq!(
            removal(json!({"data": {"k": "dg==", "x": ""}, "binaryData": {"k": ""}})),
            Some(json!({"data": {"x": null}, "binaryData": {"k": null}}))
        );
    }
}
