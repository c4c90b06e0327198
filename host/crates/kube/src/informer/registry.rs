//! Sharing informers: each runs while it has subscribers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use berth_model::descriptor::Index;
use berth_system::task::vital;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::handle::{Informer, Listener};
use super::reflector;
use super::spec::Spec;
use crate::cluster::Cluster;

/// All informers of the process.
#[derive(Clone)]
pub struct Informers {
    running: Arc<Mutex<HashMap<Identity, Running>>>,
    stale_after: Duration,
    io: Handle,
}

/// The cluster's address in memory, which the informer keeps taken, and the spec.
type Identity = (usize, Spec);

struct Running {
    informer: Arc<Informer>,
    _task: AbortOnDropHandle<()>,
}

/// Keeps an informer running, its indexes filled and a listener told.
pub struct Subscription {
    informers: Informers,
    informer: Arc<Informer>,
    indexes: Vec<Index>,
    listener: Arc<dyn Listener>,
}

impl Informers {
    /// Informers will run on the current runtime.
    pub fn new(stale_after: Duration) -> Self {
        Self { running: Arc::default(), stale_after, io: Handle::current() }
    }

    /// The listener hears of changes from now on. What is stored already, it must read.
    pub fn subscribe(
        &self,
        cluster: &Arc<Cluster>,
        spec: Spec,
        indexes: Vec<Index>,
        listener: Arc<dyn Listener>,
    ) -> Subscription {
        let mut running = self.running.lock();
        let informer = match running.get(&identity(cluster, &spec)) {
            Some(running) => running.informer.clone(),
            None => Arc::new(Informer::new(cluster.clone(), spec, self.stale_after)),
        };
        let mut listeners = informer.listeners.lock();
        *listeners = listeners.iter().chain([&listener]).cloned().collect();
        drop(listeners);
        // A new informer starts only now, so that its first listener misses nothing.
        running.entry(identity(cluster, &informer.spec)).or_insert_with(|| {
            let reflect = reflector::run(informer.clone(), self.stale_after);
            let task = self.io.spawn(vital("reflector", reflect));
            Running { informer: informer.clone(), _task: AbortOnDropHandle::new(task) }
        });
        drop(running);
        indexes.iter().for_each(|index| informer.store.write().add_index(index));
        Subscription { informers: self.clone(), informer, indexes, listener }
    }
}

fn identity(cluster: &Arc<Cluster>, spec: &Spec) -> Identity {
    (Arc::as_ptr(cluster).addr(), spec.clone())
}

impl Subscription {
    pub fn informer(&self) -> &Arc<Informer> {
        &self.informer
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let informer = &self.informer;
        self.indexes.iter().for_each(|index| informer.store.write().drop_index(index));
        let mut running = self.informers.running.lock();
        let mut listeners = informer.listeners.lock();
        let mut others = listeners.to_vec();
        if let Some(own) = others.iter().position(|other| Arc::ptr_eq(other, &self.listener)) {
            others.remove(own);
        }
        *listeners = others.into();
        if listeners.is_empty() {
            running.remove(&identity(&informer.cluster, &informer.spec));
            // Whoever still holds it must not take it for current.
            informer.progress.lock().stop();
        }
    }
}
