//! Makes instances wait for the slots and memory that the [`Ledger`] cannot grant yet.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::ledger::{Ask, Ledger, Verdict};

/// The host-wide cap on instances.
pub struct Admission {
    capacity: u64,
    ids: AtomicU64,
    state: Mutex<State>,
    /// Changed only under the lock of `state`.
    contention: watch::Sender<Contention>,
}

struct State {
    ledger: Ledger,
    /// Oldest first.
    waiting: Vec<Waiter>,
}

struct Waiter {
    id: u64,
    tenant: Tenant,
    ask: Ask,
    granted: oneshot::Sender<()>,
}

/// The instances that have one share between them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tenant(u64);

/// What instances are waiting for.
#[derive(Default, PartialEq)]
pub struct Contention {
    /// One waits for room that any tenant could make.
    crowded: bool,
    tenants: HashSet<Tenant>,
}

/// What one instance holds. Dropping it gives all back.
pub struct Claim {
    admission: Arc<Admission>,
    id: u64,
    tenant: Tenant,
}

impl Contention {
    /// Whether the tenant's idle instances must go, since another could wait for them for ever.
    pub fn presses(&self, tenant: Tenant) -> bool {
        self.crowded || self.tenants.contains(&tenant)
    }
}

impl Admission {
    pub fn new(capacity: u64, slots: u32) -> Arc<Self> {
        Arc::new(Self {
            capacity,
            ids: AtomicU64::new(0),
            state: Mutex::new(State { ledger: Ledger::new(capacity, slots), waiting: Vec::new() }),
            contention: watch::Sender::default(),
        })
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    pub fn in_use(&self) -> u64 {
        self.state.lock().ledger.in_use()
    }

    pub fn contention(&self) -> watch::Receiver<Contention> {
        self.contention.subscribe()
    }

    pub fn tenant(&self) -> Tenant {
        Tenant(self.ids.fetch_add(1, Relaxed))
    }

    /// An empty claim that may grow to `limit`, unless that can never fit.
    pub fn claim(self: &Arc<Self>, tenant: Tenant, limit: u64) -> Option<Claim> {
        (limit <= self.capacity).then(|| {
            let id = self.ids.fetch_add(1, Relaxed);
            self.state.lock().ledger.open(id, tenant.0, limit);
            Claim { admission: self.clone(), id, tenant }
        })
    }

    /// Grants what can be granted, oldest first. One that must wait holds up no other.
    fn settle(&self, State { ledger, waiting }: &mut State) {
        let mut crowded = false;
        let granted = waiting.extract_if(.., |waiter| {
            let verdict = ledger.ask(waiter.id, waiter.ask, crowded);
            crowded |= verdict == Verdict::Crowded;
            verdict == Verdict::Granted
        });
        for waiter in granted {
            // If nobody listens, the claim is about to be dropped.
            let _ = waiter.granted.send(());
        }
        let now =
            Contention { crowded, tenants: waiting.iter().map(|waiter| waiter.tenant).collect() };
        self.contention.send_if_modified(|known| std::mem::replace(known, now) != *known);
    }
}

impl Claim {
    /// Takes more. If that is not possible at once, gives a future that ends when it has been.
    #[must_use]
    pub fn ask(&self, ask: Ask) -> Option<impl Future<Output = ()> + use<>> {
        let mut state = self.admission.state.lock();
        if state.waiting.is_empty() && state.ledger.ask(self.id, ask, false) == Verdict::Granted {
            return None;
        }
        let (granted, mut wait) = oneshot::channel();
        state.waiting.push(Waiter { id: self.id, tenant: self.tenant, ask, granted });
        self.admission.settle(&mut state);
        wait.try_recv().is_err().then_some(async {
            // The sender goes unused only when the claim is dropped, and its instance with it.
            let _ = wait.await;
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut state = self.admission.state.lock();
        state.ledger.close(self.id);
        if !state.waiting.is_empty() {
            state.waiting.retain(|waiter| waiter.id != self.id);
            self.admission.settle(&mut state);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn started(admission: &Arc<Admission>) -> Claim {
        let claim = admission.claim(admission.tenant(), 100).unwrap();
        assert!(claim.ask(Ask::Start(1)).is_none());
        claim
    }

    #[test]
    fn waiters_are_served_in_order_and_may_give_up() {
        let admission = Admission::new(100, 16);
        let [holder, quitter, first, second] = [(); 4].map(|()| started(&admission));
        assert!(holder.ask(Ask::Grow(100)).is_none());
        let [_, mut first_wait, mut second_wait] =
            [&quitter, &first, &second].map(|claim| Box::pin(claim.ask(Ask::Grow(60)).unwrap()));
        assert!(admission.contention().borrow().presses(holder.tenant));

        drop((quitter, holder));
        assert!(first_wait.as_mut().now_or_never().is_some());
        assert!(second_wait.as_mut().now_or_never().is_none());
        drop(first);
        assert!(second_wait.now_or_never().is_some());
        assert!(!admission.contention().borrow().presses(second.tenant));
        assert_eq!(admission.in_use(), 60);
    }

    #[test]
    fn a_tenant_that_waits_for_its_own_share_presses_no_other() {
        let admission = Admission::new(100, 4);
        let first = started(&admission);
        let second = admission.claim(first.tenant, 100).unwrap();
        assert!(second.ask(Ask::Start(1)).is_some());
        let presses = |tenant| admission.contention().borrow().presses(tenant);
        assert!(presses(first.tenant) && !presses(admission.tenant()));
    }

    #[test]
    fn a_limit_over_the_cap_is_refused() {
        let admission = Admission::new(100, 16);
        assert!(admission.claim(admission.tenant(), 101).is_none());
    }
}
