//! The informers of one kind in one cluster: which can serve which, and whose turn it is to list.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::filter::Filter;
use super::handle::Informer;
use super::pool::Pool;

/// Lists under way. Each has a page in memory that the pool has not yet seen.
const LISTS: usize = 4;
/// Checkpoints under way, where each takes a socket.
const CHECKPOINTS: usize = 4;
/// How long after its start an informer's first list is waited for by those that it could serve.
const WORTH_A_WAIT: Duration = Duration::from_secs(3);

pub struct Family {
    pub pool: Arc<Pool>,
    /// By namespace, the oldest first.
    members: Mutex<HashMap<String, Vec<Arc<Informer>>>>,
    lists: Arc<Semaphore>,
    pub checkpoints: Arc<Semaphore>,
}

impl Family {
    pub fn new(pool: Pool) -> Self {
        let (lists, checkpoints) =
            (Semaphore::new(LISTS).into(), Semaphore::new(CHECKPOINTS).into());
        Self { pool: pool.into(), members: Mutex::default(), lists, checkpoints }
    }

    pub fn add(&self, informer: &Arc<Informer>) {
        self.members
            .lock()
            .entry(informer.spec.namespace.clone())
            .or_default()
            .push(informer.clone());
    }

    /// Says whether it was the last.
    pub fn remove(&self, informer: &Informer) -> bool {
        let (mut members, namespace) = (self.members.lock(), &informer.spec.namespace);
        if members.get_mut(namespace).is_some_and(|here| {
            here.retain(|other| other.serial != informer.serial);
            here.is_empty()
        }) {
            members.remove(namespace);
        }
        members.is_empty()
    }

    /// The informers of each namespace that has at least `count`.
    pub fn crowds(&self, count: usize) -> Vec<Vec<Arc<Informer>>> {
        self.members.lock().values().filter(|here| here.len() >= count).cloned().collect()
    }

    /// The informers that have all that `informer` watches, whatever their state.
    pub fn wider(&self, informer: &Informer) -> impl Iterator<Item = (Arc<Informer>, Filter)> {
        let (members, namespace) = (self.members.lock(), informer.spec.namespace.as_str());
        let namespaces = [""].into_iter().chain(Some(namespace).filter(|it| !it.is_empty()));
        let others = namespaces.filter_map(|it| members.get(it)).flatten();
        Vec::from_iter(
            others.filter_map(|other| filter(other, informer).map(|it| (other.clone(), it))),
        )
        .into_iter()
    }

    /// Tells those that `wider` could serve.
    pub fn offer(&self, wider: &Informer) {
        let members = self.members.lock();
        let within = |namespace: &str| ["", namespace].contains(&wider.spec.namespace.as_str());
        for informer in
            members.iter().filter(|(namespace, _)| within(namespace)).flat_map(|it| it.1)
        {
            if filter(wider, informer).is_some() {
                informer.offered.notify_one();
            }
        }
    }

    /// Until when `informer` should put off a list, as a wider one is about to be ready.
    pub fn worth_waiting(&self, informer: &Informer) -> Option<Instant> {
        let deadline = |(wider, _): (Arc<Informer>, _)| {
            let progress = wider.progress.lock();
            let is_coming = progress.first_sync.is_none() && progress.failure.is_none();
            is_coming.then(|| progress.started + WORTH_A_WAIT)
        };
        self.wider(informer).filter_map(deadline).max().filter(|until| *until > Instant::now())
    }

    /// A turn to list, until it is dropped. No tenant has all turns.
    pub async fn turn(&self, informer: &Informer) -> impl Send + use<> {
        let own = informer
            .subscribers()
            .iter()
            .map(|it| it.tenant.turns(&self.pool))
            .max_by_key(|it| it.available_permits());
        let own = match own {
            Some(turns) => turns.acquire_owned().await.ok(),
            None => None,
        };
        (own, self.lists.clone().acquire_owned().await)
    }
}

/// Of two that could serve each other, the older serves.
fn filter(wider: &Informer, informer: &Informer) -> Option<Filter> {
    let between =
        |a: &Informer, b: &Informer| Filter::between(&a.spec, &b.spec, wider.is_namespaced());
    between(wider, informer)
        .filter(|_| wider.serial < informer.serial || between(informer, wider).is_none())
}
