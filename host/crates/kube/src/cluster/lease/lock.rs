//! Reading and writing the Lease. Every write names the version that it replaces.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::json;

use super::LeaseName;
use super::observer::{LEASE_DURATION, holder};
use crate::cluster::{Cluster, Failure, Request};

/// Short enough for a second renewal, on a new connection, before the first one's deadline.
const TIMEOUT: Duration = Duration::from_secs(4);

pub struct Lock {
    cluster: Arc<Cluster>,
    pub namespace: String,
    pub name: String,
    pub identity: String,
}

impl Lock {
    pub fn new(cluster: Arc<Cluster>, LeaseName { namespace, name }: LeaseName) -> Self {
        let namespace = namespace.unwrap_or_else(|| cluster.namespace());
        // In a Pod this is its name. The suffix tells a restarted process from the one before.
        let machine = std::env::var("HOSTNAME").ok().filter(|name| !name.is_empty());
        let identity = format!("{}_{:016x}", machine.as_deref().unwrap_or("berth"), random());
        Self { cluster, namespace, name, identity }
    }

    pub fn is_ours(&self, lease: &Lease) -> bool {
        lease.spec.as_ref().and_then(holder) == Some(&self.identity)
    }

    pub async fn read(&self) -> Result<Option<Lease>, Failure> {
        match self.cluster.fetch(&self.request(Method::GET).segment(&self.name)).await {
            Err(failure) if failure.is_absent() => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Takes or renews `current`, or creates the Lease. Gives nothing if another write came first.
    pub async fn claim(&self, current: Option<Lease>) -> Result<Option<Lease>, Failure> {
        let (existed, now) = (current.is_some(), MicroTime(jiff::Timestamp::now()));
        let mut lease = current.unwrap_or_default();
        let renewal = self.is_ours(&lease);
        lease.metadata.name = Some(self.name.clone());
        let record = lease.spec.get_or_insert_default();
        if !renewal {
            let transitions = record.lease_transitions.unwrap_or(0);
            record.lease_transitions = Some(transitions.saturating_add(existed.into()));
            record.holder_identity = Some(self.identity.clone());
            record.acquire_time = Some(now.clone());
        }
        record.lease_duration_seconds = LEASE_DURATION.as_secs().try_into().ok();
        record.renew_time = Some(now);
        self.write(&lease, existed).await
    }

    /// Frees the Lease if it names us, and says whether it did.
    pub async fn release(&self) -> Result<bool, Failure> {
        // A renewal that was under way can still land between the read and the write.
        while let Some(mut lease) = self.read().await?.filter(|lease| self.is_ours(lease)) {
            lease.spec.get_or_insert_default().holder_identity = None;
            if self.write(&lease, true).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn write(&self, lease: &Lease, exists: bool) -> Result<Option<Lease>, Failure> {
        let request = match exists {
            true => self.request(Method::PUT).segment(&self.name),
            false => self.request(Method::POST),
        };
        match self.cluster.fetch(&request.json(&json!(lease))).await {
            Err(failure) if failure.code == Some(409) => Ok(None),
            answer => answer.map(Some),
        }
    }

    fn request(&self, method: Method) -> Request {
        let request = Request::new(method, "/apis/coordination.k8s.io/v1/namespaces".into());
        request.segment(&self.namespace).segment("leases").timeout(TIMEOUT)
    }
}

/// From the system: fastrand's own seed is the clock, which replicas may share.
fn random() -> u64 {
    getrandom::u64().unwrap_or_else(|_| fastrand::u64(..))
}
