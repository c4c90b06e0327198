//! The one instance that serves all calls of a runner, in turn.

use std::sync::Arc;

use berth_system::task::vital;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, MutexGuard, Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::admission::{Contention, Tenant};

/// A value that is kept until it is lost: its user fails, or others wait for its room.
pub struct Resident<T> {
    home: Arc<Home<T>>,
    _evictor: AbortOnDropHandle<()>,
}

struct Home<T> {
    tenancy: Mutex<Tenancy<T>>,
    filled: Notify,
}

#[derive(Default)]
pub enum Tenancy<T> {
    /// The next call makes one.
    Vacant,
    Occupied(T),
    /// No call makes another, as its caller may count on what this one knew.
    #[default]
    Lost,
}

impl<T: Send + 'static> Resident<T> {
    pub fn new(threads: &Handle, contention: watch::Receiver<Contention>, tenant: Tenant) -> Self {
        let home = Arc::new(Home { tenancy: Mutex::new(Tenancy::Vacant), filled: Notify::new() });
        let evictor = threads.spawn(vital("evictor", home.clone().evict(contention, tenant)));
        Self { home, _evictor: AbortOnDropHandle::new(evictor) }
    }

    /// Waits for the callers that came before.
    pub async fn turn(&self) -> MutexGuard<'_, Tenancy<T>> {
        let turn = self.home.tenancy.lock().await;
        if matches!(*turn, Tenancy::Vacant) {
            self.home.filled.notify_one();
        }
        turn
    }
}

impl<T> Home<T> {
    async fn evict(self: Arc<Self>, mut contention: watch::Receiver<Contention>, tenant: Tenant) {
        loop {
            self.filled.notified().await;
            while contention.wait_for(|it| it.presses(tenant)).await.is_ok() {
                let mut tenancy = self.tenancy.lock().await;
                if !matches!(*tenancy, Tenancy::Occupied(_)) {
                    break;
                }
                // It may have been its own call that waited.
                if contention.borrow().presses(tenant) {
                    *tenancy = Tenancy::Lost;
                    break;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::admission::Admission;
    use crate::ledger::Ask;

    #[tokio::test(start_paused = true)]
    async fn it_stays_until_another_waits_for_its_room() {
        let admission = Admission::new(10, 1);
        let tenant = admission.tenant();
        let resident = Resident::new(&Handle::current(), admission.contention(), tenant);
        let claim = admission.claim(tenant, 10).unwrap();
        assert!(claim.ask(Ask::Start(1)).is_none());
        *resident.turn().await = Tenancy::Occupied(claim);
        tokio::time::sleep(Duration::from_hours(1)).await;
        assert!(matches!(*resident.turn().await, Tenancy::Occupied(_)));

        let other = admission.claim(admission.tenant(), 10).unwrap();
        other.ask(Ask::Start(1)).expect("there is no room").await;
        assert!(matches!(*resident.turn().await, Tenancy::Lost));
    }
}
