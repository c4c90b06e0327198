//! Copying, backing up and restoring objects, as people's tools do.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use crate::Api;
use crate::objects::text;

/// Kubernetes' times have whole seconds, and a real backup is older than that.
const LEAST_AGE: Duration = Duration::from_secs(2);

/// One object of a backup. To copy it, change its name or namespace before restoring it.
#[derive(Clone, Debug)]
pub struct Saved {
    pub resource: String,
    /// With its labels, annotations and finalizers, and without its UID, owners and status.
    pub object: Value,
    managed_fields: Value,
    at: Instant,
}

/// How a tool restores.
#[derive(Clone, Copy, Debug, Default)]
pub struct Restore {
    /// Patches `managedFields` back after the creation, which discards them.
    pub managed_fields: bool,
    /// Patches an object that exists, instead of passing it over.
    pub overwrite: bool,
}

impl Saved {
    pub fn new(resource: &str, mut object: Value) -> Self {
        object.as_object_mut().expect("it is an object").remove("status");
        let metadata = object["metadata"].as_object_mut().expect("it has metadata");
        for field in
            ["uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences"]
        {
            metadata.remove(field);
        }
        let managed_fields = metadata.remove("managedFields").unwrap_or_default();
        Self { resource: resource.to_owned(), object, managed_fields, at: Instant::now() }
    }

    /// All objects of these resources in the client's namespace.
    pub async fn all(api: &Api, resources: &[&str]) -> Vec<Self> {
        let mut saved = Vec::new();
        for resource in resources {
            let objects = api.list(resource).await;
            saved.extend(objects.into_iter().map(|object| Self::new(resource, object)));
        }
        saved
    }

    /// Creates the object as Velero does, once the backup is two seconds old.
    pub async fn restore(&self, api: &Api, how: Restore) {
        sleep_until(self.at + LEAST_AGE).await;
        let metadata = &self.object["metadata"];
        let api = api.within(metadata["namespace"].as_str().unwrap_or_default());
        let collection = api.collection(&self.resource).await;
        let path = format!("{collection}/{}", text(&metadata["name"]));

        let created = api.request(Method::POST, &collection, Some(&self.object)).await;
        let patch = match created.status {
            201 if how.managed_fields => {
                json!({"metadata": {"managedFields": self.managed_fields}})
            }
            409 if how.overwrite => self.object.clone(),
            201 | 409 => return,
            _ => panic!("POST {collection}: {created:?}"),
        };
        let patched = api.request(Method::PATCH, &path, Some(&patch)).await;
        // A controller may have deleted it already, which is for the test to judge.
        assert!([200, 404].contains(&patched.status), "PATCH {path}: {patched:?}");
    }
}
