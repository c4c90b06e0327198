//! Reading a cluster's configuration again: tokens and certificates are replaced on disk.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;

use super::Cluster;
use super::link::Link;

/// As client-go. The kubelet may replace a token only two minutes before it expires.
const READ_EVERY: Duration = Duration::from_secs(60);
const RECONNECT_EVERY: Duration = Duration::from_secs(600);
/// The least time between readings, and the most that a healthy request waits for one.
const GAP: Duration = Duration::from_secs(1);

impl Cluster {
    pub(super) async fn keep_fresh(&self, link: &Mutex<Link>) {
        if link.lock().claim_reading(READ_EVERY) {
            timeout(GAP, self.reload(RECONNECT_EVERY)).await.ok();
        }
    }

    /// Requests that fail together wait for one renewal. A file system may hang.
    pub(super) async fn recover(&self, link: &Mutex<Link>, patience: Duration) {
        let renewal = async {
            let _turn = self.recovering.lock().await;
            if link.lock().claim_reading(GAP) {
                self.reload(Duration::ZERO).await;
            }
        };
        timeout(patience, renewal).await.ok();
    }

    async fn reload(&self, age: Duration) {
        let error = match self.renew(age).await {
            Ok(true) => return,
            // The next scan of the directory takes a member there.
            Ok(false) if self.member.is_some() => return,
            Ok(false) => self.source.unusable("it now names another server; restart to go there"),
            Err(error) => error,
        };
        if self.warned.is_new(&error.to_string()) {
            tracing::warn!(member = self.member(), %error, "the old credentials are kept");
        }
    }

    /// Reads the credentials again and opens new connections. Open watches go on. Says whether
    /// the configuration is still usable and still names the same server.
    pub(in crate::cluster) async fn reconnect(&self) -> bool {
        self.renew(Duration::ZERO).await.unwrap_or(false)
    }

    async fn renew(&self, age: Duration) -> Result<bool, berth_kubeconfig::Error> {
        let link = self.link.as_ref().map_err(Clone::clone)?;
        let config = self.source.clone().load(self.io()).await?;
        Ok(link.lock().renew(config, age, &self.io))
    }
}
