//! The namespaces that a set may work in, as `namespaces` or `namespaceSelector` has it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use berth_kube::informer::{Informer, Subscription};
use berth_model::settings::Settings;
use berth_model::status::PendingNamespace;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::time::Instant;

pub struct Confinement {
    /// Each with the time of its admission. Absent if all are open to the set.
    admitted: Option<RwLock<BTreeMap<String, Instant>>>,
    /// It is known which namespaces those are.
    resolved: AtomicBool,
    has_dismissed: AtomicBool,
    /// Those that the views have informers for, which come before an admission and go after it.
    /// Locked while the views subscribe.
    pub(crate) watched: Mutex<Vec<String>>,
    /// Of all Namespaces, if a selector chooses among them.
    pub(crate) namespaces: OnceLock<Subscription>,
    /// Those that match and are not admitted yet.
    pub(crate) pending: Mutex<Vec<PendingNamespace>>,
    /// A Namespace has changed, or the state of a pending one's informer.
    pub(crate) changed: Arc<Notify>,
}

impl Confinement {
    pub(crate) fn new(settings: &Settings) -> Arc<Self> {
        let named = settings.namespaces.iter().map(|name| (name.clone(), Instant::now()));
        Arc::new(Self {
            admitted: settings.is_confined().then(|| RwLock::new(named.collect())),
            resolved: AtomicBool::new(settings.namespace_selector.is_none()),
            has_dismissed: AtomicBool::new(false),
            watched: Mutex::new(settings.namespaces.clone()),
            namespaces: OnceLock::new(),
            pending: Mutex::default(),
            changed: Arc::default(),
        })
    }

    pub fn is_confined(&self) -> bool {
        self.admitted.is_some()
    }

    /// `namespace` is empty for a cluster-scoped object, which only the rules can forbid.
    pub fn admits(&self, namespace: &str) -> bool {
        namespace.is_empty()
            || self.admitted.as_ref().is_none_or(|it| it.read().contains_key(namespace))
    }

    /// Whether it has admitted `namespace` without a break since `time`.
    pub fn has_admitted_since(&self, namespace: &str, time: Instant) -> bool {
        let since = |it: &RwLock<BTreeMap<String, Instant>>| {
            it.read().get(namespace).is_some_and(|at| *at <= time)
        };
        namespace.is_empty() || self.admitted.as_ref().is_none_or(since)
    }

    /// Empty also if it is not confined.
    pub fn admitted(&self) -> Vec<String> {
        self.admitted.iter().flat_map(|it| Vec::from_iter(it.read().keys().cloned())).collect()
    }

    pub fn pending(&self) -> Vec<PendingNamespace> {
        self.pending.lock().clone()
    }

    /// Whether a namespace that the set has worked in, or is about to, may be out of its view.
    pub fn hides_some(&self) -> bool {
        self.has_dismissed.load(Acquire) || !self.pending.lock().is_empty()
    }

    pub fn is_resolved(&self) -> bool {
        self.resolved.load(Acquire)
    }

    pub fn informer(&self) -> Option<&Arc<Informer>> {
        self.namespaces.get().map(Subscription::informer)
    }

    pub(crate) fn admit(&self, namespaces: &[String]) {
        if let Some(admitted) = &self.admitted {
            admitted.write().extend(namespaces.iter().map(|name| (name.clone(), Instant::now())));
        }
        self.resolved.store(true, Release);
    }

    pub(crate) fn dismiss(&self, namespaces: &[String]) {
        self.has_dismissed.store(true, Release);
        self.admitted.iter().for_each(|it| it.write().retain(|name, _| !namespaces.contains(name)));
    }
}
