//! Leader election on one Lease.
//!
//! A leader stops at [`RENEW_DEADLINE`] after it *sent* its last accepted claim. Others wait the
//! Lease's longer duration from when they first *received* that claim, so the two cannot overlap
//! whatever the delays between them.

mod lock;
mod name;
mod observer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use berth_model::status;
use berth_system::pace;
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::lock::Lock;
pub use self::name::LeaseName;
use self::observer::Observer;
use super::leadership::{Leadership, Tenure};
use super::{Cluster, Failure};

const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_PERIOD: Duration = Duration::from_secs(2);
/// How often a standby reads the Lease, and so how soon it sees a release.
const READ_PERIOD: Duration = Duration::from_secs(1);

pub struct Elector {
    lock: Lock,
    tenure: watch::Sender<Option<Tenure>>,
    terms: AtomicU64,
    observer: Mutex<Observer>,
    error: Mutex<Option<String>>,
    /// A claim was sent, so the Lease may name us even if no answer said so.
    claimed: AtomicBool,
    withdrawn: AtomicBool,
    released: CancellationToken,
}

impl Elector {
    /// It uses connections of its own, so that no plugin's requests are ahead of a renewal.
    pub async fn new(
        cluster: &Cluster,
        lease: LeaseName,
    ) -> Result<Arc<Self>, berth_kubeconfig::Error> {
        Ok(Arc::new(Self {
            lock: Lock::new(cluster.separate().await?, lease),
            tenure: watch::Sender::new(None),
            terms: AtomicU64::new(1),
            observer: Mutex::default(),
            error: Mutex::default(),
            claimed: AtomicBool::new(false),
            withdrawn: AtomicBool::new(false),
            released: CancellationToken::new(),
        }))
    }

    pub fn leadership(&self) -> Leadership {
        Leadership::new(self.tenure.subscribe())
    }

    pub fn status(&self) -> status::Leadership {
        status::Leadership {
            lease: self.lease(),
            identity: self.lock.identity.clone(),
            leader: self.leads(),
            holder: self.observer.lock().holder().map(str::to_owned),
            error: self.error.lock().clone(),
        }
    }

    /// Campaigns and renews until [`Self::release`]. `is_warm`: whether the caches have synced.
    pub async fn run(self: Arc<Self>, is_warm: impl Fn() -> bool) {
        tracing::info!(lease = self.lease(), identity = self.lock.identity, "campaigning");
        tokio::select! {
            biased;
            () = self.released.cancelled() => {}
            () = self.announce_deadlines() => {}
            () = self.campaign(&is_warm) => {}
        }
    }

    /// From now on a leader renews, but a standby does not take over.
    pub fn withdraw(&self) {
        self.withdrawn.store(true, Ordering::Relaxed);
    }

    /// Lets a standby take over at once. No write may begin after this is called.
    pub async fn release(&self, timeout: Duration) {
        self.released.cancel();
        self.tenure.send_replace(None);
        if !self.claimed.load(Ordering::Relaxed) {
            return;
        }
        let late = |_| Err(Failure::unreachable("no answer in time"));
        match tokio::time::timeout(timeout, self.lock.release()).await.unwrap_or_else(late) {
            Ok(true) => tracing::info!(lease = self.lease(), "lease released"),
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "lease not released; a standby will wait it out"),
        }
    }

    fn lease(&self) -> String {
        format!("{}/{}", self.lock.namespace, self.lock.name)
    }

    fn leads(&self) -> bool {
        self.leadership().term().is_some()
    }

    async fn campaign(&self, is_warm: &impl Fn() -> bool) {
        let mut written = None;
        loop {
            let began = Instant::now();
            let result = self.attempt(written.take(), is_warm).await;
            let error = result.as_ref().err().map(ToString::to_string);
            if std::mem::replace(&mut *self.error.lock(), error.clone()) != error
                && let Some(error) = error
            {
                tracing::warn!(lease = self.lease(), error, "cannot read or write the lease");
            }
            written = result.ok().flatten();
            let period = if written.is_some() { RENEW_PERIOD } else { READ_PERIOD };
            tokio::time::sleep_until(began + pace::jitter(period)).await;
        }
    }

    /// Gives the Lease as it wrote it, if it did. With that, the next renewal needs no read.
    async fn attempt(
        &self,
        written: Option<Lease>,
        is_warm: &impl Fn() -> bool,
    ) -> Result<Option<Lease>, Failure> {
        if written.is_some()
            && let Some(renewed) = self.claim(written).await?
        {
            return Ok(Some(renewed));
        }
        let current = self.lock.read().await?;
        current.iter().for_each(|lease| self.see(lease));
        if !current.as_ref().is_some_and(|lease| self.lock.is_ours(lease)) {
            self.step_down("the Lease no longer names this replica", |_| true);
        }
        let observer = self.observer.lock().clone();
        let due = observer.may_claim(&self.lock.identity, Instant::now(), is_warm);
        if due { self.claim(current).await } else { Ok(None) }
    }

    async fn claim(&self, current: Option<Lease>) -> Result<Option<Lease>, Failure> {
        if self.withdrawn.load(Ordering::Relaxed) && !self.leads() {
            return Ok(None);
        }
        self.claimed.store(true, Ordering::Relaxed);
        let until = Instant::now() + RENEW_DEADLINE;
        let Some(lease) = self.lock.claim(current).await? else { return Ok(None) };
        self.see(&lease);
        let began = self.tenure.send_if_modified(|tenure| match tenure {
            // A plain renewal opens and closes no gate, so it wakes nobody.
            Some(tenure) if tenure.is_current() => {
                tenure.until = Some(until);
                false
            }
            _ => {
                let term = self.terms.fetch_add(1, Ordering::Relaxed);
                *tenure = Some(Tenure { term, since: Instant::now(), until: Some(until) });
                true
            }
        });
        if began {
            tracing::info!(lease = self.lease(), "became the leader");
        }
        Ok(Some(lease))
    }

    fn see(&self, lease: &Lease) {
        self.observer.lock().see(&lease.spec.clone().unwrap_or_default(), Instant::now());
    }

    /// Gates read the deadline themselves. This tells those that wait, even while a request hangs.
    async fn announce_deadlines(&self) {
        let mut tenure = self.tenure.subscribe();
        loop {
            let until = tenure.borrow_and_update().and_then(|tenure| tenure.until);
            match until {
                Some(until) => tokio::time::sleep_until(until).await,
                None => drop(tenure.changed().await),
            }
            self.step_down("the Lease was not renewed in time", |tenure| !tenure.is_current());
        }
    }

    fn step_down(&self, cause: &str, is_over: impl Fn(&Tenure) -> bool) {
        if self.tenure.send_if_modified(|tenure| tenure.take_if(|it| is_over(it)).is_some()) {
            tracing::warn!(lease = self.lease(), cause, "no longer the leader");
        }
    }
}
