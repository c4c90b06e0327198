//! Whether an object is one that is waited for, or is owned by one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use berth_kube::cluster::{Cluster, Request};
use berth_model::key::Key;
use berth_model::kind::Kind;
use berth_model::name::{is_dns_label, is_path_segment};
use serde::Deserialize;

/// The most objects looked at for one answer, since owners may form a circle.
const MAX_ANCESTORS: usize = 16;
const MAX_REMEMBERED: usize = 50_000;
const TIMEOUT: Duration = Duration::from_secs(5);

/// One object, in whichever version.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Subject {
    group: String,
    kind: String,
    key: Key,
}

/// An Event's object, or an owner.
#[derive(Clone, Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Reference {
    api_version: String,
    pub kind: String,
    namespace: String,
    pub name: String,
    uid: String,
}

pub(super) struct Family {
    cluster: Arc<Cluster>,
    awaited: HashSet<Subject>,
    /// The same without their namespaces, for kinds that turn out to have none.
    unscoped: HashSet<Subject>,
    owners: HashMap<Reference, Vec<Reference>>,
}

#[derive(Deserialize)]
struct Owned {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    #[serde(default)]
    owner_references: Vec<Reference>,
}

impl Subject {
    pub fn new(kind: &Kind, key: Key) -> Self {
        Self { group: kind.group().into(), kind: kind.kind().into(), key }
    }
}

impl Family {
    pub fn new(cluster: Arc<Cluster>, awaited: HashSet<Subject>) -> Self {
        let unscoped = |it: &Subject| Subject { key: Key::new("", it.key.name()), ..it.clone() };
        let unscoped = awaited.iter().map(unscoped).collect();
        Self { cluster, awaited, unscoped, owners: HashMap::new() }
    }

    /// Owners are read one by one, since any kind may be owned and few objects have Events.
    pub async fn includes(&mut self, object: Reference) -> bool {
        let mut pending = vec![object];
        for _ in 0..MAX_ANCESTORS {
            let Some(object) = pending.pop() else { break };
            let Some((kind, key)) = self.locate(&object).await else { continue };
            let known = if key.namespace().is_empty() { &self.unscoped } else { &self.awaited };
            if known.contains(&Subject::new(&kind, key.clone())) {
                return true;
            }
            pending.extend(self.owners_of(object, &kind, &key).await);
        }
        false
    }

    /// Anyone may write an Event, so its reference is checked before it stands in a URL.
    async fn locate(&self, object: &Reference) -> Option<(Kind, Key)> {
        // Some reporters leave the version of a core kind out.
        let api_version = if object.api_version.is_empty() { "v1" } else { &object.api_version };
        let kind = Kind::new(api_version, &object.kind, None).ok()?;
        let served = self.cluster.discover(&kind).await.ok()?;
        let kind = Kind::new(api_version, &object.kind, Some(&served.resource)).ok()?;
        let namespace = if served.namespaced { &object.namespace } else { "" };
        (is_path_segment(&object.name) && (!served.namespaced || is_dns_label(namespace)))
            .then(|| (kind, Key::new(namespace, &object.name)))
    }

    /// None if the object is gone or may not be read.
    async fn owners_of(&mut self, object: Reference, kind: &Kind, key: &Key) -> Vec<Reference> {
        if let Some(owners) = self.owners.get(&object) {
            return owners.clone();
        }
        let request = Request::get(kind.collection(key.namespace())).segment(key.name());
        let request = request.metadata_watch().timeout(TIMEOUT);
        let mut owners = match self.cluster.fetch::<Owned>(&request).await {
            Ok(owned) => owned.metadata.owner_references,
            Err(failure) if failure.code == Some(403) => Vec::new(),
            Err(_) => return Vec::new(),
        };
        owners.iter_mut().for_each(|owner| owner.namespace = key.namespace().into());
        if self.owners.len() >= MAX_REMEMBERED {
            self.owners.clear();
        }
        self.owners.insert(object, owners.clone());
        owners
    }
}
