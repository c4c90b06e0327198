//! The Secrets that Plugins name, each watched for as long as one does.

use std::collections::HashMap;
use std::sync::Arc;

use berth_kube::cluster::Cluster;
use berth_kube::informer::{Informer, Informers, Listener, Spec, Subscription};
use berth_model::field_selector::FieldSelector;
use berth_model::key::Key;
use berth_model::kind::Kind;
use serde_json::Value;

pub struct Secrets {
    cluster: Arc<Cluster>,
    informers: Informers,
    listener: Arc<dyn Listener>,
    earlier: HashMap<Key, Subscription>,
    /// Each with its version when it was first asked for in this turn, which no read is older than.
    current: HashMap<Key, (Subscription, u64)>,
}

pub enum Secret {
    /// Its `data`.
    Data(Value),
    /// With the cause and the remedy.
    Unusable(String),
    Unknown,
}

impl Secrets {
    pub fn new(cluster: Arc<Cluster>, informers: Informers, listener: Arc<dyn Listener>) -> Self {
        Self { cluster, informers, listener, earlier: HashMap::new(), current: HashMap::new() }
    }

    fn watched(&mut self, namespace: &str, name: &str) -> (&Informer, u64) {
        let key = Key::new(namespace, name);
        let (subscription, version) = self.current.entry(key.clone()).or_insert_with(|| {
            let subscription = self.earlier.remove(&key).unwrap_or_else(|| {
                let kind = Kind::new("v1", "Secret", None).expect("it is a valid kind");
                let spec =
                    Spec { fields: FieldSelector::named(name), ..Spec::all(kind, namespace) };
                self.informers.subscribe(&self.cluster, spec, Vec::new(), self.listener.clone())
            });
            let (informer, status) = (subscription.informer(), subscription.informer().status());
            let stored = informer.store().get(&key).map(|it| it.resource_version.clone());
            (
                subscription,
                berth_engine::hash((
                    stored,
                    status.sync_seconds.is_some(),
                    status.reason.is_some(),
                )),
            )
        });
        (subscription.informer(), *version)
    }

    /// Differs whenever [`Self::read`] may.
    pub fn version(&mut self, namespace: &str, name: &str) -> u64 {
        self.watched(namespace, name).1
    }

    /// One that cannot be watched any more stays as it was last seen.
    pub fn read(&mut self, namespace: &str, name: &str) -> Secret {
        let (informer, _) = self.watched(namespace, name);
        let status = informer.status();
        let stored = informer.store().get(&Key::new(namespace, name)).cloned();
        match (stored, status.message) {
            (Some(secret), _) => Secret::Data(secret.value()["data"].take()),
            _ if status.sync_seconds.is_some() => Secret::Unusable(format!(
                "it does not exist; create it in the namespace {namespace}"
            )),
            (None, Some(message)) => Secret::Unusable(format!(
                "the host cannot watch it: {message}; `berth rbac` prints the rights that it needs"
            )),
            (None, None) => Secret::Unknown,
        }
    }

    /// Stops watching those that were not asked for since the last turn.
    pub fn turn(&mut self) {
        self.earlier =
            self.current.drain().map(|(key, (subscription, _))| (key, subscription)).collect();
    }
}
