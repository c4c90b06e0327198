//! One digest for each generation of a Plugin. The first replica to pull it writes it into the status.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_kube::cluster::{Cluster, Failure, Request};
use berth_model::key::Key;
use berth_model::objects;
use berth_model::objects::status::{Resolved, Status};
use http::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::fault::{Fault, Reason};
use crate::source::Blob;
use crate::source::pulled::Remote;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Each conflict is another's write, such as the leader's report.
const ATTEMPTS: usize = 20;

pub struct Pinned {
    pub remote: Remote,
    pub cluster: Arc<Cluster>,
    pub key: Key,
    pub uid: String,
    pub generation: i64,
    /// The manifest, if the status had it already.
    pub pin: Option<String>,
}

#[async_trait]
impl Blob for Pinned {
    fn place(&self) -> String {
        self.remote.place()
    }

    async fn fetch(&self) -> Result<Vec<u8>, Fault> {
        let pin = match &self.pin {
            Some(pin) => Some(pin.clone()),
            None => self.agree(None).await?,
        };
        // A digest in the spec says more than any status.
        let given = self.remote.pull.reference.digest.as_deref();
        let pulled = self.remote.pull(given.or(pin.as_deref())).await?;
        match self.agree(Some(&pulled.manifest_digest).filter(|_| pin.is_none())).await? {
            Some(theirs) if theirs != pulled.manifest_digest && given.is_none() => {
                Ok(self.remote.pull(Some(&theirs)).await?.wasm)
            }
            _ => Ok(pulled.wasm),
        }
    }
}

impl Pinned {
    /// Gives the manifest that is pinned, after pinning `proposed` if none was.
    async fn agree(&self, proposed: Option<&String>) -> Result<Option<String>, Fault> {
        if self.pin.is_some() {
            return Ok(self.pin.clone());
        }
        let failed = |failure| {
            Reason::PullFailed.at(
                self.place(),
                format!("cannot note its digest in the Plugin's status: {failure}"),
            )
        };
        for attempt in 1.. {
            let plugin: Value =
                self.cluster.fetch(&request(Method::GET, &self.key)).await.map_err(failed)?;
            let (metadata, mut status) = (&plugin["metadata"], Status::of(&plugin));
            if metadata["uid"] != self.uid || metadata["generation"] != self.generation {
                break;
            }
            let (None, Some(proposed)) = (status.pin(self.generation), proposed) else {
                return Ok(status.pin(self.generation).map(str::to_owned));
            };
            status.resolved =
                Some(Resolved { generation: self.generation, manifest_digest: proposed.clone() });
            match write_status(
                &self.cluster,
                &self.key,
                metadata["resourceVersion"].as_str().unwrap_or_default(),
                &status,
            )
            .await
            {
                Err(failure) if failure.code == Some(409) && attempt < ATTEMPTS => {}
                written => return written.map(|()| Some(proposed.clone())).map_err(failed),
            }
        }
        Err(Reason::Pending.because("the Plugin has changed"))
    }
}

fn request(method: Method, key: &Key) -> Request {
    Request::new(method, objects::kind("Plugin").collection(key.namespace()))
        .segment(key.name())
        .timeout(TIMEOUT)
}

/// Replaces the status of the Plugin as it is at `version`.
pub async fn write_status(
    cluster: &Cluster,
    key: &Key,
    version: &str,
    status: &Status,
) -> Result<(), Failure> {
    let patch = json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
        {"op": "add", "path": "/status", "value": status},
    ]);
    let request = request(Method::PATCH, key).segment("status");
    cluster
        .fetch(&request.body("application/json-patch+json", patch.to_string()))
        .await
        .map(|IgnoredAny| ())
}
