//! Whether this replica may reconcile.

use tokio::sync::watch;
use tokio::time::Instant;

/// One unbroken time as the leader.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tenure {
    /// Differs from that of every earlier tenure.
    pub term: u64,
    pub since: Instant,
    /// When it ends unless the Lease is renewed. Absent without leader election.
    pub until: Option<Instant>,
}

#[derive(Clone)]
pub struct Leadership(watch::Receiver<Option<Tenure>>);

impl Tenure {
    pub fn is_current(&self) -> bool {
        self.until.is_none_or(|until| Instant::now() < until)
    }
}

impl Leadership {
    /// Follows what an elector publishes.
    pub fn new(tenure: watch::Receiver<Option<Tenure>>) -> Self {
        Self(tenure)
    }

    /// Without leader election.
    pub fn always() -> Self {
        Self::new(watch::channel(Some(Tenure { term: 0, since: Instant::now(), until: None })).1)
    }

    /// The term, if this replica leads. Judged by the clock at this moment, so it is right even
    /// if the elector has not run since the process was stopped.
    pub fn term(&self) -> Option<u64> {
        // The clock is read under the lock: a tenure that was seen to end is never extended.
        self.0.borrow().filter(Tenure::is_current).map(|tenure| tenure.term)
    }

    /// Whether it leads by holding a Lease, and so is the only host of that name.
    pub fn is_elected(&self) -> bool {
        self.0.borrow().is_some_and(|tenure| tenure.until.is_some())
    }

    /// When the last term began.
    pub fn since(&self) -> Option<Instant> {
        self.0.borrow().map(|tenure| tenure.since)
    }

    /// Resolves when the elector has published since this handle last waited.
    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}
