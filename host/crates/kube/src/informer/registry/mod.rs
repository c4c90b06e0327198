//! Sharing informers: each runs while it has subscribers.

#[cfg(test)]
mod tests;
mod unions;
mod widening;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use berth_model::descriptor::Index;
use berth_model::key::Key;
use berth_model::kind::Kind;
use berth_system::files::{self, Files};
use berth_system::task::vital;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::unions::Unions;
use self::widening::Widening;
use super::budget::Budget;
use super::family::Family;
use super::finalized::Searches;
use super::handle::{Informer, Listener, Subscriber};
use super::reflector;
use super::spec::Spec;
use super::tenant::Tenant;
use crate::cluster::{Cluster, Failure};

/// Between two looks at what the informers hold.
const UPKEEP: Duration = Duration::from_secs(2);
/// Watches that are declared together are looked at together.
const GATHERING: Duration = Duration::from_millis(20);

/// All informers of the process, as one tenant uses them.
#[derive(Clone)]
pub struct Informers {
    registry: Arc<Registry>,
    tenant: Arc<Tenant>,
}

struct Registry {
    tables: Mutex<Tables>,
    budget: Arc<Budget>,
    files: Files,
    searches: Searches,
    /// An informer with a label selector or a projection has started.
    started: Arc<Notify>,
    stale_after: Duration,
    io: Handle,
}

/// A cluster is known by its address in memory, which its informers keep taken.
#[derive(Default)]
struct Tables {
    running: HashMap<Identity, Running>,
    families: HashMap<(usize, Kind), Arc<Family>>,
}

/// The cluster, the spec, and the tenant if that has a limit: it cannot share what it may lose.
type Identity = (usize, Spec, Option<usize>);

struct Running {
    informer: Arc<Informer>,
    _task: AbortOnDropHandle<()>,
}

/// Keeps an informer running, its indexes filled and a listener told.
pub struct Subscription {
    registry: Arc<Registry>,
    informer: Arc<Informer>,
    indexes: Vec<Index>,
    subscriber: Subscriber,
}

impl Informers {
    /// Informers will run on the current runtime, and hold at most `max_bytes` between them.
    pub fn new(stale_after: Duration, max_bytes: Option<u64>) -> Self {
        let (tables, searches, started) = Default::default();
        let (budget, files, io) =
            (Budget::new(max_bytes).into(), Files::of_process(), Handle::current());
        let registry =
            Arc::new(Registry { tables, budget, files, searches, started, stale_after, io });
        tokio::spawn(vital(
            "informers",
            upkeep(Arc::downgrade(&registry), registry.started.clone()),
        ));
        Self::of(registry, None)
    }

    fn of(registry: Arc<Registry>, limit: Option<u64>) -> Self {
        Self { tenant: Tenant::new(limit, registry.files.account()), registry }
    }

    /// The same informers for another tenant, whose caches may take `limit` bytes.
    pub fn for_tenant(&self, limit: Option<u64>) -> Self {
        Self::of(self.registry.clone(), limit)
    }

    /// The memory of this tenant's caches, whoever else holds their objects.
    pub fn bytes(&self) -> u64 {
        self.tenant.bytes()
    }

    /// The memory of all caches, and its limit.
    pub fn total_bytes(&self) -> (u64, Option<u64>) {
        (self.registry.budget.held(), self.registry.budget.limit)
    }

    /// This tenant's share of the open files.
    pub fn files(&self) -> &files::Account {
        &self.tenant.files
    }

    /// The objects of `spec` that had `finalizer` at some moment after `since`.
    pub async fn finalized(
        &self,
        cluster: &Arc<Cluster>,
        spec: &Spec,
        finalizer: &str,
        since: Instant,
    ) -> Result<Vec<Key>, Failure> {
        self.registry.searches.find(cluster, spec, finalizer, since).await
    }

    /// The listener hears of changes from now on. What is stored already, it must read.
    pub fn subscribe(
        &self,
        cluster: &Arc<Cluster>,
        spec: Spec,
        indexes: Vec<Index>,
        listener: Arc<dyn Listener>,
    ) -> Subscription {
        let Registry { tables, budget, started, stale_after, io, .. } = &*self.registry;
        let (subscriber, mut tables) =
            (Subscriber { listener, tenant: self.tenant.clone() }, tables.lock());
        let family = tables.families.entry((Arc::as_ptr(cluster).addr(), spec.kind.clone()));
        let family = family.or_insert_with(|| Family::new(budget.pool()).into()).clone();
        let owner = self.tenant.limit.map(|_| self.tenant.clone());
        let identity = identity(cluster, &spec, owner.as_ref());
        let informer = match tables.running.get(&identity) {
            Some(running) => running.informer.clone(),
            None => Informer::new(cluster.clone(), spec, owner, family.pool.clone(), *stale_after)
                .into(),
        };
        let mut subscribers = informer.subscribers.lock();
        *subscribers = subscribers.iter().chain([&subscriber]).cloned().collect();
        drop(subscribers);
        self.tenant.add(&informer.holding);
        informer.holding.declare(&indexes);
        // A new informer starts only now, so that its first listener misses nothing.
        tables.running.entry(identity).or_insert_with(|| {
            family.add(&informer);
            budget.add(&informer);
            if !informer.spec.labels.is_empty() || !informer.spec.projection.is_whole() {
                started.notify_one();
            }
            let reflect = reflector::run(informer.clone(), family, budget.clone(), *stale_after);
            let task = AbortOnDropHandle::new(io.spawn(vital("reflector", reflect)));
            Running { informer: informer.clone(), _task: task }
        });
        Subscription { registry: self.registry.clone(), informer, indexes, subscriber }
    }
}

fn identity(cluster: &Arc<Cluster>, spec: &Spec, owner: Option<&Arc<Tenant>>) -> Identity {
    (Arc::as_ptr(cluster).addr(), spec.clone(), owner.map(|it| Arc::as_ptr(it).addr()))
}

async fn upkeep(registry: Weak<Registry>, started: Arc<Notify>) {
    let (mut widening, mut unions) = (Widening::default(), Unions::default());
    let mut due = Instant::now() + UPKEEP;
    loop {
        let is_due = tokio::time::timeout_at(due, started.notified()).await.is_err()
            || due <= Instant::now();
        if !is_due {
            tokio::time::sleep(GATHERING).await;
        }
        let Some(registry) = registry.upgrade() else { return };
        if is_due {
            due = Instant::now() + UPKEEP;
            registry.budget.settle();
            registry.searches.expire();
            registry.tenants().iter().for_each(|tenant| tenant.refresh());
            widening.prune();
        }
        let families = Vec::from_iter(registry.tables.lock().families.values().cloned());
        unions.align(&registry, &families);
        families.iter().for_each(|family| widening.extend(&registry, family, is_due));
    }
}

impl Registry {
    fn tenants(&self) -> Vec<Arc<Tenant>> {
        let (mut tenants, mut seen) = (Vec::new(), HashSet::new());
        for running in self.tables.lock().running.values() {
            let subscribers = running.informer.subscribers();
            let all = subscribers.iter().map(|it| &it.tenant);
            tenants.extend(all.filter(|it| seen.insert(Arc::as_ptr(it))).cloned());
        }
        tenants
    }
}

impl Subscription {
    pub fn informer(&self) -> &Arc<Informer> {
        &self.informer
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let (informer, own) = (&self.informer, &self.subscriber);
        informer.holding.renounce(&self.indexes);
        own.tenant.remove(&informer.holding);
        let (mut tables, mut subscribers) =
            (self.registry.tables.lock(), informer.subscribers.lock());
        let mut others = subscribers.to_vec();
        let is_own = |it: &Subscriber| {
            Arc::ptr_eq(&it.listener, &own.listener) && Arc::ptr_eq(&it.tenant, &own.tenant)
        };
        others.iter().position(is_own).map(|at| others.remove(at));
        *subscribers = others.into();
        if subscribers.is_empty() {
            drop(subscribers);
            let Informer { cluster, spec, owner, .. } = &**informer;
            // First, so that those that it has served do not wait for its return.
            let family = (Arc::as_ptr(cluster).addr(), spec.kind.clone());
            if tables.families[&family].remove(informer) {
                tables.families.remove(&family);
            }
            tables.running.remove(&identity(cluster, spec, owner.as_ref()));
            self.registry.budget.remove(informer);
            // Whoever still holds it must not take it for current.
            informer.progress.lock().stop();
        }
    }
}
