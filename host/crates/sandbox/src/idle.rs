//! Instances that wait to be used again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use berth_system::task::vital;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::admission::{Contention, Tenant};

/// How many are kept.
const KEPT: usize = 4;
/// How long one is kept unused.
const EXPIRY: Duration = Duration::from_secs(30);

/// A few idle values, which are dropped when they expire or when others wait for their room.
pub struct Idle<T> {
    pool: Arc<Pool<T>>,
    _reaper: AbortOnDropHandle<()>,
}

struct Pool<T> {
    /// Each with its time of expiry, earliest first.
    items: Mutex<VecDeque<(Instant, T)>>,
    filled: Notify,
}

impl<T: Send + 'static> Idle<T> {
    pub fn new(threads: &Handle, contention: watch::Receiver<Contention>, tenant: Tenant) -> Self {
        let pool = Arc::new(Pool { items: Mutex::default(), filled: Notify::new() });
        let reaper = threads.spawn(vital("reaper", pool.clone().reap(contention, tenant)));
        Self { pool, _reaper: AbortOnDropHandle::new(reaper) }
    }

    /// The most recently used, so that those which only a burst needed expire.
    pub fn take(&self) -> Option<T> {
        self.pool.items.lock().pop_back().map(|(_, item)| item)
    }

    pub fn put(&self, item: T) {
        let mut items = self.pool.items.lock();
        if items.len() < KEPT {
            items.push_back((Instant::now() + EXPIRY, item));
            self.pool.filled.notify_one();
        }
    }
}

impl<T> Pool<T> {
    async fn reap(self: Arc<Self>, mut contention: watch::Receiver<Contention>, tenant: Tenant) {
        loop {
            let earliest = self.items.lock().front().map(|(expiry, _)| *expiry);
            let Some(earliest) = earliest else {
                self.filled.notified().await;
                continue;
            };
            let pressed = contention.wait_for(|contention| contention.presses(tenant));
            let wanted = timeout_at(earliest, pressed).await.is_ok();
            let now = Instant::now();
            let mut items = self.items.lock();
            let over = items.iter().take_while(|(expiry, _)| wanted || *expiry <= now).count();
            let over = Vec::from_iter(items.drain(..over));
            drop(items);
            drop(over);
        }
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::admission::Admission;
    use crate::ledger::Ask;

    #[tokio::test]
    async fn the_latest_of_a_few_is_used_first() {
        let admission = Admission::new(1, 1);
        let idle = Idle::new(&Handle::current(), admission.contention(), admission.tenant());
        (0..10).for_each(|item| idle.put(item));
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| idle.take())), [3, 2, 1, 0]);
    }

    #[tokio::test]
    async fn what_is_put_back_while_others_wait_is_dropped() {
        let admission = Admission::new(1, 1);
        let (ours, theirs) = (admission.tenant(), admission.tenant());
        let idle = Idle::new(&Handle::current(), admission.contention(), ours);
        let [held, wanted] = [ours, theirs].map(|tenant| admission.claim(tenant, 1).unwrap());
        assert!(held.ask(Ask::Start(1)).is_none());
        let admitted = wanted.ask(Ask::Start(1)).unwrap();
        idle.put(held);
        assert!(tokio::time::timeout(EXPIRY / 2, admitted).await.is_ok());
        assert!(idle.take().is_none());
    }
}
