//! The flags of leader election, and its share of the shutdown deadline.

use std::time::Duration;

use berth_kube::cluster::LeaseName;

use super::options::switch;

/// The longest wait for the Lease to be released. A standby needs no more than its duration.
pub const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub struct ElectionOptions {
    /// Reconcile only while holding a Lease, so that several replicas can run
    #[arg(long, env = "BERTH_LEADER_ELECT", value_parser = switch())]
    leader_elect: bool,

    /// The Lease [default: berth, in the namespace of the context or the Pod]
    #[arg(long, env = "BERTH_LEASE", value_name = "[NAMESPACE/]NAME", requires = "leader_elect")]
    lease: Option<LeaseName>,
}

impl ElectionOptions {
    /// Absent without leader election.
    pub fn lease(&self) -> Option<LeaseName> {
        self.leader_elect.then(|| self.lease.clone().unwrap_or_default())
    }

    /// How much of `timeout` calls may use: the rest is kept for releasing the Lease.
    pub fn drain_time(&self, timeout: Duration) -> Duration {
        let kept = (timeout / 4).min(Duration::from_secs(2));
        if self.leader_elect { timeout - kept } else { timeout }
    }
}
