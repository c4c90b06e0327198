//! One declared watch, and the informers behind it.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_kube::informer::{Informer, Object, Spec, Subscription};
use berth_model::child::Selection;
use berth_model::descriptor::{Descriptor, Index, Watch};
use berth_model::key::Key;
use berth_model::settings::Settings;
use berth_model::{child, grant};
use parking_lot::{Mutex, RwLock};

pub struct View {
    pub watch: Watch,
    pub(crate) kind_name: Arc<str>,
    /// One informer for each, in each cluster. A single empty one stands for all.
    namespaces: Vec<String>,
    /// The settings' namespaces: a kind that was declared cluster-scoped may not be.
    confinement: Vec<String>,
    pub(crate) indexes: Vec<Index>,
    pub(crate) denial: Mutex<Option<String>>,
    /// By member; the host's cluster has the empty name.
    pub(crate) subscriptions: RwLock<BTreeMap<String, Vec<Subscription>>>,
}

/// The index that finds a key's children.
pub(crate) fn children_index() -> Index {
    Index::Label(child::OWNER_LABEL.into())
}

impl View {
    /// One for each of the descriptor's watches, in their order.
    pub(crate) fn all(descriptor: &Descriptor, settings: &Settings) -> Arc<[Self]> {
        (0..descriptor.watches.len()).map(|at| Self::new(descriptor, at, settings)).collect()
    }

    fn new(descriptor: &Descriptor, position: usize, settings: &Settings) -> Self {
        let watch = descriptor.watches[position].clone();
        let mut namespaces = grant::namespaces(&watch.reach, settings).to_vec();
        namespaces.sort();
        namespaces.dedup();
        namespaces.extend(namespaces.is_empty().then(String::new));
        let owned = descriptor.controllers.iter().any(|c| c.owns.contains(&position));
        let declared = watch.indexes.iter().map(|(_, index)| index.clone());
        Self {
            kind_name: watch.reach.kind.kind().into(),
            namespaces,
            confinement: settings.namespaces.clone(),
            indexes: declared.chain(owned.then(children_index)).collect(),
            denial: Mutex::default(),
            subscriptions: RwLock::default(),
            watch,
        }
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = Spec> {
        self.namespaces.iter().map(|namespace| Spec {
            kind: self.watch.reach.kind.clone(),
            namespace: namespace.clone(),
            labels: self.watch.labels.clone(),
            fields: self.watch.fields.clone(),
            metadata_only: self.watch.metadata_only,
        })
    }

    /// Whether objects of `namespace`, which is empty for cluster-scoped ones, are in view.
    pub fn covers(&self, namespace: &str) -> bool {
        let has = |list: &[String]| list.iter().any(|listed| listed == namespace);
        (self.namespaces[0].is_empty() || has(&self.namespaces))
            && (self.confinement.is_empty() || namespace.is_empty() || has(&self.confinement))
    }

    /// Whether the object with that key is in view, if its labels and fields are selected.
    pub fn could_hold(&self, key: &Key) -> bool {
        self.covers(key.namespace())
            && !key.name().is_empty()
            && self.watch.fields.name().is_none_or(|only| only == key.name())
    }

    /// What is remembered with the marks of an object that is in view, and of its children.
    pub fn selection(&self, object: &Object) -> Selection {
        Selection {
            resource: self.watch.reach.kind.qualified(),
            uid: object.uid.to_string(),
            label_selector: self.watch.labels.to_string(),
            field_selector: self.watch.fields.to_string(),
        }
    }

    /// Its informers in one cluster. None if there is no such member.
    pub fn informers(&self, member: Option<&str>) -> Vec<Arc<Informer>> {
        let subscriptions = self.subscriptions.read();
        let in_cluster = subscriptions.get(member.unwrap_or_default()).into_iter().flatten();
        in_cluster.map(|subscription| subscription.informer().clone()).collect()
    }

    /// For an optional watch, why the plugin's service account may not read it.
    pub fn denial(&self) -> Option<String> {
        self.denial.lock().clone()
    }

    /// Its informers in every cluster.
    pub fn all_informers(&self) -> Vec<Arc<Informer>> {
        self.subscriptions.read().values().flatten().map(|s| s.informer().clone()).collect()
    }

    /// The informer that holds the objects of `namespace`.
    pub fn informer(&self, member: Option<&str>, namespace: &str) -> Option<Arc<Informer>> {
        let subscriptions = self.subscriptions.read();
        let in_cluster = subscriptions.get(member.unwrap_or_default())?;
        let mut informers = in_cluster.iter().map(Subscription::informer);
        let found = informers.find(|informer| ["", namespace].contains(&&*informer.spec.namespace));
        found.filter(|_| self.covers(namespace)).cloned()
    }

    /// The first of its informers in one cluster that is not synced.
    pub fn unsynced(&self, member: Option<&str>) -> Option<Arc<Informer>> {
        let subscriptions = self.subscriptions.read();
        let in_cluster = subscriptions.get(member.unwrap_or_default())?;
        in_cluster
            .iter()
            .map(Subscription::informer)
            .find(|informer| !informer.is_synced())
            .cloned()
    }

    /// From the host's cluster, synced or not.
    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.informer(None, key.namespace())?.store().get(key).cloned()
    }

    /// All objects in the host's cluster, synced or not.
    pub fn objects(&self) -> Vec<Arc<Object>> {
        let mut objects = Vec::new();
        for informer in self.informers(None) {
            let store = informer.store();
            objects.extend(store.list("").filter(|o| self.covers(o.key.namespace())).cloned());
        }
        objects
    }
}
