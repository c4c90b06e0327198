//! Plugins as objects of the cluster: each Plugin that the PluginGrant of its name admits.

mod offline;
mod pin;
mod release;
mod secrets;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use berth_kube::cluster::Cluster;
use berth_kube::informer::{Informer, Informers, Object, Spec, Subscription};
use berth_model::key::Key;
use berth_model::objects::status::Status;
use berth_model::objects::{self, Grantee};
use berth_model::status::{PluginObject, PluginState};
use berth_registry::Registries;
use serde_json::Value;
use tokio::sync::{Notify, watch};

pub use self::offline::releases_of;
pub(crate) use self::pin::write_status;
use self::secrets::Secrets;
use super::{Listing, Release, Source};
use crate::fault::{Fault, Reason};

pub struct Objects {
    cluster: Arc<Cluster>,
    registries: Registries,
    group: String,
    plugins: Subscription,
    grants: Subscription,
    secrets: Secrets,
    changed: Arc<Notify>,
    known: HashMap<Key, Arc<Plugin>>,
    /// Those that are this host's to report on.
    published: watch::Sender<Vec<Arc<Plugin>>>,
}

/// A Plugin object, and what follows from it.
pub struct Plugin {
    pub(crate) object: Arc<Object>,
    pub(crate) status: Status,
    /// An error if no grant admits it.
    pub(crate) release: Result<Release, Fault>,
    /// As its spec has it.
    module: String,
    /// The names of the Secrets that it has read.
    secrets: Vec<String>,
    /// Stands for the object, its grant and those Secrets.
    inputs: u64,
}

impl Plugin {
    /// Every replica knows a refusal by the grants. The rest is as the leader has reported it.
    pub(crate) fn summary(&self, admitted: bool) -> PluginObject {
        let Object { key, generation, .. } = &*self.object;
        let current = self.status.ready().filter(|it| it.observed_generation == *generation);
        let (ready, reason, message, stalled) = match (&self.release, current) {
            (Err(Fault { reason: Reason::Pending, message }), _) => {
                (Some(false), Some("Waiting".into()), Some(message.clone()), false)
            }
            (Err(Fault { reason, message }), _) => {
                (Some(false), Some(format!("{reason:?}")), Some(message.clone()), true)
            }
            (Ok(_), Some(it)) => (
                Some(it.status == "True"),
                Some(it.reason.clone()),
                Some(it.message.clone()),
                self.status.is_stalled(),
            ),
            (Ok(_), None) => (None, None, None, false),
        };
        PluginObject {
            namespace: key.namespace().to_owned(),
            name: key.name().to_owned(),
            generation: *generation,
            module: self.module.clone(),
            admitted,
            ready,
            reason,
            message,
            stalled,
        }
    }
}

impl Objects {
    pub(crate) fn new(
        cluster: Arc<Cluster>,
        informers: Informers,
        registries: Registries,
        group: String,
    ) -> Self {
        let changed = Arc::new(Notify::new());
        let watch = |kind| {
            informers.subscribe(
                &cluster,
                Spec::all(objects::kind(kind), ""),
                Vec::new(),
                changed.clone(),
            )
        };
        let (plugins, grants) = (watch("Plugin"), watch("PluginGrant"));
        let secrets = Secrets::new(cluster.clone(), informers, changed.clone());
        let (known, published) = Default::default();
        Self { cluster, registries, group, plugins, grants, secrets, changed, known, published }
    }

    pub(crate) fn informers(&self) -> Vec<Arc<Informer>> {
        vec![self.plugins.informer().clone(), self.grants.informer().clone()]
    }

    /// For [`crate::report`].
    pub fn watch(&self) -> watch::Receiver<Vec<Arc<Plugin>>> {
        self.published.subscribe()
    }

    /// None if it is another host's.
    fn judge(&mut self, object: Arc<Object>, grant: Option<&Object>) -> Option<Arc<Plugin>> {
        let namespace = object.key.namespace();
        let inputs = |secrets: &mut Secrets, names: &[String]| {
            let versions =
                Vec::from_iter(names.iter().map(|name| secrets.version(namespace, name)));
            berth_engine::hash((
                &object.resource_version,
                grant.map(|it| &it.resource_version),
                versions,
            ))
        };
        if let Some(known) = self
            .known
            .get(&object.key)
            .filter(|it| it.inputs == inputs(&mut self.secrets, &it.secrets))
        {
            return Some(known.clone());
        }
        let grant = grant.map(|grant| grant.value()["spec"].take());
        let grant = grant.filter(|spec| Grantee::of(spec).namespace == namespace);
        let group =
            grant.as_ref().map(|spec| Grantee::of(spec).group).filter(|it| *it != self.group);
        let granted = match group {
            // One last report, unless the other host has been quicker, so that it does not stay ready.
            Some(group) => {
                self.known
                    .get(&object.key)
                    .filter(|it| it.object.resource_version == object.resource_version)?;
                Err(Reason::Pending.because(format!(
                    "waiting for a host of the group {group:?}, which its PluginGrant names"
                )))
            }
            None => granted(&object, grant.as_ref()),
        };
        let (value, mut secrets) = (object.value(), Vec::new());
        let status = Status::of(&value);
        let release = granted.map(|granted| {
            let mut read = |name: &str| {
                secrets.push(name.to_owned());
                self.secrets.read(namespace, name)
            };
            let maker = release::Maker {
                cluster: &self.cluster,
                registries: &self.registries,
                object: &object,
                granted,
            };
            maker.release(&value["spec"], &status, &mut read)
        });
        let inputs = inputs(&mut self.secrets, &secrets);
        let module = value["spec"]["module"].as_str().unwrap_or_default().to_owned();
        Some(Arc::new(Plugin { object, status, release, module, secrets, inputs }))
    }
}

fn granted(
    plugin: &Object,
    grant: Option<&Value>,
) -> Result<berth_model::settings::Settings, Fault> {
    let (name, namespace) = (plugin.key.name(), plugin.key.namespace());
    let grant = grant.ok_or_else(|| {
        Reason::NotGranted.because(format!(
            "no PluginGrant {name} admits a Plugin from the namespace {namespace}; ask the platform's \
             owners for one, which `berth inspect MODULE --grant {namespace}` prints"
        ))
    })?;
    objects::granted(grant)
        .map_err(|error| Reason::InvalidSettings.at(format!("PluginGrant {name}"), error))
}

#[async_trait]
impl Source for Objects {
    /// Nothing is stopped on a guess. While the watch of Plugins is not synced, which a team can
    /// bring about, the grants still hold for those that were known.
    async fn next(&mut self) -> Listing {
        let read = |watch: &Subscription| {
            let informer = watch.informer();
            informer
                .is_synced()
                .then(|| informer.select("", &Default::default()))
                .filter(|_| informer.is_synced())
        };
        let (objects, granted) = loop {
            self.changed.notified().await;
            let known = Vec::from_iter(self.known.values().map(|it| it.object.clone()));
            let objects = read(&self.plugins).or((!known.is_empty()).then_some(known));
            if let Some(both) = objects.zip(read(&self.grants)) {
                break both;
            }
        };
        let granted = HashMap::<_, _>::from_iter(granted.iter().map(|it| (it.key.name(), &**it)));
        let judged = Vec::from_iter(objects.into_iter().filter_map(|object| {
            let grant = granted.get(object.key.name()).copied();
            self.judge(object, grant)
        }));
        self.secrets.turn();
        self.known = judged.iter().map(|it| (it.object.key.clone(), it.clone())).collect();
        let mut listing = Listing::default();
        for Plugin { object, status, release, .. } in judged.iter().map(Arc::as_ref) {
            let (name, Ok(release)) = (object.key.name().to_owned(), release) else { continue };
            if matches!(
                status.state,
                Some(PluginState::Waiting | PluginState::Loading | PluginState::Failed)
            ) {
                listing.excused.insert(name.clone());
            }
            listing.plugins.insert(name, release.clone());
        }
        self.published.send_replace(judged);
        listing
    }
}
