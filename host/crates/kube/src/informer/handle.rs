//! One informer, as its readers and its own loop see it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use berth_model::descriptor::Index;
use berth_model::selector::Selector;
use berth_model::status::{InformerState, InformerStatus};
use parking_lot::{Mutex, RwLockReadGuard};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::feed::Feed;
use super::holding::Holding;
use super::object::Object;
use super::pool::Pool;
use super::progress::Progress;
use super::spec::Spec;
use super::store::{Change, Store};
use super::tenant::Tenant;
use crate::cluster::{Cluster, Failure};

/// Hears of an informer's changes, on the informer's task: it must be quick and must not wait.
pub trait Listener: Send + Sync {
    /// The store already shows `change`.
    fn changed(&self, informer: &Informer, change: &Change);
    /// The informer's state, or its reason, is another now, or was for a moment.
    fn state_changed(&self, informer: &Informer);
    /// Its objects were dropped for want of memory, with no change told. It will start afresh.
    fn emptied(&self) {}
    /// Whether the listener has no use for the objects yet. They are then the first to be dropped.
    fn is_waiting(&self) -> bool {
        false
    }
}

/// For a reader that looks at all objects again after any change.
impl Listener for Notify {
    fn changed(&self, _: &Informer, _: &Change) {
        self.notify_one();
    }

    fn state_changed(&self, _: &Informer) {
        self.notify_one();
    }
}

#[derive(Clone)]
pub(super) struct Subscriber {
    pub listener: Arc<dyn Listener>,
    pub tenant: Arc<Tenant>,
}

pub struct Informer {
    pub spec: Spec,
    pub cluster: Arc<Cluster>,
    /// Later informers have higher ones.
    pub(super) serial: u64,
    /// The one tenant that may subscribe to it, if that has a limit.
    pub(super) owner: Option<Arc<Tenant>>,
    pub(super) holding: Arc<Holding>,
    /// Locked before the store is changed, and until its followers have been told.
    pub(super) feed: Mutex<Feed>,
    /// A wider informer may be ready to serve it.
    pub(super) offered: Notify,
    /// The wider informer whose objects it has, with fields beyond its own projection.
    pub(super) lender: Mutex<Weak<Informer>>,
    /// Why it must drop its objects, and their size, until it has.
    pub(super) eviction: watch::Sender<Option<(Failure, u64)>>,
    pub(super) progress: Mutex<Progress>,
    /// Replaced whole, so that listeners are called with no lock held.
    pub(super) subscribers: Mutex<Arc<[Subscriber]>>,
    /// What discovery said before the last list.
    pub(super) namespaced: AtomicBool,
    /// The resourceVersion up to which changes are stored **and** dispatched.
    cursor: AtomicU64,
    rewinds: AtomicU64,
    advanced: Notify,
}

impl Informer {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        spec: Spec,
        owner: Option<Arc<Tenant>>,
        pool: Arc<Pool>,
        stale_after: Duration,
    ) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        Self {
            holding: Holding::new(pool, spec.namespace.clone()).into(),
            spec,
            cluster,
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            owner,
            feed: Mutex::default(),
            offered: Notify::new(),
            lender: Mutex::default(),
            eviction: watch::Sender::new(None),
            progress: Mutex::new(Progress::new(stale_after, Instant::now())),
            subscribers: Mutex::default(),
            namespaced: AtomicBool::new(true),
            cursor: AtomicU64::new(0),
            rewinds: AtomicU64::new(0),
            advanced: Notify::new(),
        }
    }

    /// Judged by the clock at this moment, so it is right even after the process was stopped.
    pub fn is_synced(&self) -> bool {
        self.progress.lock().state(Instant::now()) == InformerState::Synced
    }

    /// Whether it has ever been synced.
    pub fn has_synced(&self) -> bool {
        self.progress.lock().first_sync.is_some()
    }

    pub fn is_namespaced(&self) -> bool {
        self.namespaced.load(Ordering::Relaxed)
    }

    /// The objects, which mean something only while [`Self::is_synced`].
    pub fn store(&self) -> RwLockReadGuard<'_, Store> {
        self.holding.store.read()
    }

    /// Makes [`Self::by_index`] quick, or without an index [`Self::select`].
    pub async fn prepare(&self, index: Option<&Index>, selector: &Selector) {
        self.holding.prepare(index, selector).await;
    }

    /// The objects that `index` files under `value`, in one namespace or all, by their keys.
    pub fn by_index(&self, index: &Index, namespace: &str, value: &str) -> Vec<Arc<Object>> {
        self.holding.by_index(index, namespace, value)
    }

    /// The objects that `selector` admits, in one namespace or all, by their keys.
    pub fn select(&self, namespace: &str, selector: &Selector) -> Vec<Arc<Object>> {
        self.store().select(namespace, selector)
    }

    /// Until when it stays synced if nothing more is heard, and nothing goes wrong.
    pub fn synced_until(&self) -> Option<Instant> {
        self.progress.lock().stale_at()
    }

    /// A moment before which the store has all that happened.
    pub fn proven_as_of(&self) -> Option<Instant> {
        self.progress.lock().as_of()
    }

    pub(super) fn subscribers(&self) -> Arc<[Subscriber]> {
        self.subscribers.lock().clone()
    }

    /// Whether the listeners have heard of all changes up to `resource_version`.
    pub fn has_passed(&self, resource_version: u64) -> bool {
        self.cursor() >= resource_version
    }

    pub(super) fn cursor(&self) -> u64 {
        self.cursor.load(Ordering::Acquire)
    }

    /// How often the cursor has gone back, as after a restore of etcd. Versions from before a
    /// rewind mean nothing after it.
    pub fn rewinds(&self) -> u64 {
        self.rewinds.load(Ordering::Acquire)
    }

    /// Resolves at the next move of the cursor after this call.
    pub fn advanced(&self) -> impl Future<Output = ()> {
        self.advanced.notified()
    }

    /// Tells the listeners of `changes`, and only then moves the cursor.
    pub(super) fn dispatch(&self, changes: &[Change], cursor: u64) {
        let subscribers = self.subscribers();
        for change in changes {
            subscribers.iter().for_each(|it| it.listener.changed(self, change));
        }
        if self.cursor.swap(cursor, Ordering::AcqRel) > cursor {
            self.rewinds.fetch_add(1, Ordering::Release);
        }
        self.advanced.notify_waiters();
    }

    /// Its line in `/readyz`.
    pub fn check(&self) -> String {
        match self.cluster.member() {
            Some(member) => format!("federatedinformer-{member}-{}", self.spec.kind.qualified()),
            None => format!("informer-{}", self.spec.kind.qualified()),
        }
    }

    /// Without subscribers, whom it does not know.
    pub fn status(&self) -> InformerStatus {
        let text = |text: String| Some(text).filter(|text| !text.is_empty());
        let (objects, bytes) = {
            let store = self.store();
            (store.len(), store.bytes() as u64)
        };
        let (progress, now) = (self.progress.lock(), Instant::now());
        InformerStatus {
            check: self.check(),
            state: progress.state(now),
            stale_in_seconds: progress.stale_in(now).map(|left| left.as_secs()),
            reason: progress.failure.as_ref().map(|failure| failure.class()),
            message: progress.failure.as_ref().map(|failure| failure.message.clone()),
            member: self.cluster.member().map(str::to_owned),
            api_version: self.spec.kind.api_version().to_owned(),
            resource: self.spec.kind.resource().to_owned(),
            namespace: text(self.spec.namespace.clone()),
            label_selector: text(self.spec.labels.to_string()),
            field_selector: text(self.spec.fields.to_string()),
            metadata_only: self.spec.metadata_only,
            projection: self.spec.projection.listed(),
            objects,
            bytes,
            listed: progress.listing.map(|(listed, _)| listed),
            expected: progress.listing.and_then(|(_, expected)| expected),
            sync_seconds: progress.first_sync.map(|time| time.as_secs_f64()),
            lists: progress.lists,
            events: progress.events,
            derived: progress.derived,
            ..Default::default()
        }
    }
}
