//! One declared watch, and the informers behind it.

use std::collections::BTreeMap;
use std::sync::Arc;

use append_only_vec::AppendOnlyVec;
use berth_kube::cluster::Cluster;
use berth_kube::informer::{Informer, Object, Spec, Subscription};
use berth_model::child::{self, Selection};
use berth_model::descriptor::{Descriptor, Index, Watch};
use berth_model::key::Key;
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use crate::confinement::Confinement;

/// Those of a descriptor's watches, in their order, and then those that reads have started.
pub type Views = AppendOnlyVec<View>;

pub struct View {
    pub watch: Watch,
    pub(crate) kind_name: Arc<str>,
    /// Those that the watch itself names, sorted.
    declared: Vec<String>,
    confinement: Arc<Confinement>,
    pub(crate) indexes: Vec<Index>,
    pub(crate) denial: Mutex<Option<String>>,
    /// By member, where the host's cluster has the empty name, and by namespace, empty for all.
    subscriptions: RwLock<BTreeMap<String, BTreeMap<String, Subscription>>>,
    synced: Mutex<Synced>,
}

/// Spares each look at the gate a look at every informer of the host's cluster.
#[derive(Clone, Copy, Default)]
struct Synced {
    /// All are synced until then, unless one says otherwise.
    until: Option<Instant>,
    /// How often one has.
    changes: u64,
}

/// The index that finds a key's children.
pub(crate) fn children_index() -> Index {
    Index::Label(child::OWNER_LABEL.into())
}

impl View {
    /// One for each of the descriptor's watches, in their order.
    pub(crate) fn all(descriptor: &Descriptor, confinement: &Arc<Confinement>) -> Arc<Views> {
        let views = descriptor.watches.iter().enumerate().map(|(position, watch)| {
            let owned = descriptor.controllers.iter().any(|c| c.owns.contains(&position));
            Self::new(watch.clone(), owned, confinement.clone())
        });
        Arc::new(views.collect())
    }

    /// `owned`: it holds children.
    pub(crate) fn new(watch: Watch, owned: bool, confinement: Arc<Confinement>) -> Self {
        let mut declared = watch.reach.namespaces.clone();
        declared.sort();
        declared.dedup();
        let indexes = watch.indexes.iter().map(|(_, index)| index.clone());
        Self {
            kind_name: watch.reach.kind.kind().into(),
            declared,
            confinement,
            indexes: indexes.chain(owned.then(children_index)).collect(),
            denial: Mutex::default(),
            subscriptions: RwLock::default(),
            synced: Mutex::default(),
            watch,
        }
    }

    /// What it watches in each cluster, if its set is confined to `namespaces` or not at all.
    pub(crate) fn specs(&self, namespaces: &[String]) -> Vec<Spec> {
        let namespaces = match self.confinement.is_confined() && !self.watch.reach.cluster_scoped {
            true => namespaces.iter().filter(|it| self.declares(it)).cloned().collect(),
            false if self.declared.is_empty() => vec![String::new()],
            false => self.declared.clone(),
        };
        let spec = |namespace| Spec {
            kind: self.watch.reach.kind.clone(),
            namespace,
            labels: self.watch.labels.clone(),
            fields: self.watch.fields.clone(),
            metadata_only: self.watch.metadata_only,
            projection: self.watch.chosen.kept.clone(),
        };
        namespaces.into_iter().map(spec).collect()
    }

    /// Makes `specs` its subscriptions in `cluster`, in place of any under that cluster's name.
    pub(crate) fn align(
        &self,
        cluster: &Arc<Cluster>,
        specs: Vec<Spec>,
        subscribe: impl Fn(Spec) -> Subscription,
    ) {
        let member = cluster.member();
        let is_current = |spec: &Spec| {
            let subscriptions = self.subscriptions.read();
            let known = subscriptions
                .get(member.unwrap_or_default())
                .and_then(|it| it.get(&spec.namespace));
            known.is_some_and(|it| Arc::ptr_eq(&it.informer().cluster, cluster))
        };
        let fresh =
            Vec::from_iter(specs.into_iter().map(|spec| {
                (spec.namespace.clone(), (!is_current(&spec)).then(|| subscribe(spec)))
            }));
        let mut subscriptions = self.subscriptions.write();
        let in_cluster = subscriptions.entry(member.unwrap_or_default().to_owned()).or_default();
        let mut before = std::mem::take(in_cluster);
        for (namespace, fresh) in fresh {
            in_cluster
                .extend(fresh.or_else(|| before.remove(&namespace)).map(|it| (namespace, it)));
        }
        self.state_changed();
        drop(subscriptions);
    }

    pub(crate) fn leave(&self, member: &str) {
        let ended = self.subscriptions.write().remove(member);
        drop(ended);
    }

    fn declares(&self, namespace: &str) -> bool {
        self.declared.is_empty()
            || self.declared.binary_search_by(|it| it.as_str().cmp(namespace)).is_ok()
    }

    /// Whether objects of `namespace`, which is empty for cluster-scoped ones, are in view.
    pub fn covers(&self, namespace: &str) -> bool {
        // A kind that was declared cluster-scoped may not be.
        let is_everywhere = self.watch.reach.cluster_scoped || !self.confinement.is_confined();
        self.declares(namespace)
            && self.confinement.admits(namespace)
            && (is_everywhere || !namespace.is_empty())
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

    /// Whether it watches in that member, or without one in the host's cluster.
    pub fn is_in(&self, member: Option<&str>) -> bool {
        self.subscriptions.read().contains_key(member.unwrap_or_default())
    }

    /// Whether its kind is, by the server's word if an informer has that.
    pub fn is_namespaced(&self, member: Option<&str>) -> bool {
        let subscriptions = self.subscriptions.read();
        let first = subscriptions.get(member.unwrap_or_default()).and_then(|it| it.values().next());
        first.is_none_or(|it| it.informer().is_namespaced())
    }

    /// Its informers in one cluster. None if there is no such member, or no namespace is selected.
    pub fn informers(&self, member: Option<&str>) -> Vec<Arc<Informer>> {
        let subscriptions = self.subscriptions.read();
        let in_cluster =
            subscriptions.get(member.unwrap_or_default()).into_iter().flat_map(BTreeMap::values);
        in_cluster.map(|subscription| subscription.informer().clone()).collect()
    }

    /// For an optional watch, why the plugin's service account may not read it.
    pub fn denial(&self) -> Option<String> {
        self.denial.lock().clone()
    }

    /// Its informers in every cluster.
    pub fn all_informers(&self) -> Vec<Arc<Informer>> {
        self.subscriptions
            .read()
            .values()
            .flat_map(BTreeMap::values)
            .map(|s| s.informer().clone())
            .collect()
    }

    /// The informer that holds the objects of `namespace`.
    pub fn informer(&self, member: Option<&str>, namespace: &str) -> Option<Arc<Informer>> {
        let subscriptions = self.subscriptions.read();
        let in_cluster = subscriptions.get(member.unwrap_or_default())?;
        let found = in_cluster.get("").or_else(|| in_cluster.get(namespace))?;
        self.covers(namespace).then(|| found.informer().clone())
    }

    /// The first of its informers in one cluster that is not synced.
    pub fn unsynced(&self, member: Option<&str>) -> Option<Arc<Informer>> {
        let (known, now) = (*self.synced.lock(), Instant::now());
        if member.is_none() && known.until > Some(now) {
            return None;
        }
        let mut until = None;
        for subscription in self.subscriptions.read().get(member.unwrap_or_default())?.values() {
            match subscription.informer().synced_until().filter(|end| *end > now) {
                Some(end) => until = Some(end.min(until.unwrap_or(end))),
                None => return Some(subscription.informer().clone()),
            }
        }
        let mut synced = self.synced.lock();
        if member.is_none() && synced.changes == known.changes {
            synced.until = until;
        }
        None
    }

    /// Call it first when one of its informers is in another state.
    pub(crate) fn state_changed(&self) {
        let mut synced = self.synced.lock();
        *synced = Synced { until: None, changes: synced.changes + 1 };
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
