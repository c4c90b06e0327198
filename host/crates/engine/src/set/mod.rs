//! The watches and controllers of one descriptor, behind one gate.

mod children;
mod event_handler;
mod inherit;
mod members;
mod namespaces;
mod other_host;
mod report;
mod started;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_kube::cluster::{Cluster, Leadership, Members};
use berth_kube::informer::Informers;
use berth_model::descriptor::Descriptor;
use berth_model::key::Key;
use berth_model::settings::Settings;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::Instant;

pub use self::children::Child;
use self::event_handler::EventHandler;
use self::members::Member;
use self::other_host::OtherHost;
use crate::causes::Causes;
use crate::clock::Clock;
use crate::confinement::Confinement;
use crate::controller::Controller;
use crate::gate::Gate;
use crate::mapping::Mapping;
use crate::view::{View, Views};

/// The keys that are enqueued under one hold of a tracker's lock, which watches and probes need.
pub(crate) const KEYS_AT_ONCE: usize = 512;

/// What all plugins share.
#[derive(Clone)]
pub struct Environment {
    pub cluster: Arc<Cluster>,
    pub members: watch::Receiver<Members>,
    pub informers: Informers,
    pub leadership: Leadership,
    pub clock: Clock,
    /// Serves watches, probes and the lease. Nothing on it may be slow.
    pub io: Handle,
    /// Runs the plugins.
    pub guests: Handle,
}

pub struct ControllerSet {
    pub plugin: String,
    pub descriptor: Descriptor,
    pub settings: Arc<Settings>,
    pub views: Arc<Views>,
    /// In the descriptor's order.
    pub controllers: Vec<Controller>,
    pub mapping: Mapping,
    pub gate: Arc<Gate>,
    pub confinement: Arc<Confinement>,
    /// Its informers are on the account of this version of the plugin.
    pub environment: Environment,
    /// Held while its members, its namespaces or its views change.
    aligning: Mutex<()>,
    other_host: OtherHost,
    /// Since when nothing else in this process has acted for its controllers.
    took_over: Mutex<Instant>,
    /// Empty unless members are granted.
    members: Mutex<BTreeMap<String, Member>>,
}

impl ControllerSet {
    /// Subscribes to the informers. Events queue up from now on; [`crate::Workers`] does the
    /// calling. Its gate is a candidate's. `began`: when the plugin's loading did.
    pub fn new(
        plugin: &str,
        descriptor: Descriptor,
        settings: Arc<Settings>,
        mut environment: Environment,
        began: Instant,
    ) -> Arc<Self> {
        environment.informers = environment.informers.for_tenant(settings.limits.cache);
        Self::start(plugin, descriptor, settings, environment, began, None)
    }

    /// A further set of the same version of the plugin.
    pub fn beside(&self, descriptor: Descriptor) -> Arc<Self> {
        let (settings, environment) = (self.settings.clone(), self.environment.clone());
        Self::start(&self.plugin, descriptor, settings, environment, Instant::now(), Some(self))
    }

    fn start(
        plugin: &str,
        descriptor: Descriptor,
        settings: Arc<Settings>,
        environment: Environment,
        began: Instant,
        base: Option<&Self>,
    ) -> Arc<Self> {
        let confinement = Confinement::new(&settings);
        let views = View::all(&descriptor, &confinement);
        let gate = match base {
            Some(base) => base.gate.beside(views.clone(), confinement.clone()),
            None => Gate::new(
                views.clone(),
                confinement.clone(),
                settings.clone(),
                environment.leadership.clone(),
            ),
        };
        let controller = |declared| Controller::new(declared, environment.clock.clone());
        let set = Arc::new(Self {
            plugin: plugin.to_owned(),
            views,
            controllers: descriptor.controllers.iter().map(controller).collect(),
            mapping: Mapping::new(&descriptor),
            members: Mutex::default(),
            aligning: Mutex::default(),
            other_host: OtherHost::default(),
            took_over: Mutex::new(began),
            descriptor,
            settings,
            gate: Arc::new(gate),
            confinement,
            environment,
        });
        set.subscribe(&set.environment.cluster);
        set.watch_namespaces(base);
        set.follow_members();
        set
    }

    /// Starts the views that belong in `cluster`, in place of any there were under its name.
    fn subscribe(self: &Arc<Self>, cluster: &Arc<Cluster>) {
        let (member, namespaces) = (cluster.member(), self.confinement.watched.lock());
        let views = self.views.iter().enumerate();
        for (position, view) in views.filter(|(_, v)| v.watch.reach.members == member.is_some()) {
            let handler = Arc::new(EventHandler::new(self, position, member));
            let informers = &self.environment.informers;
            let subscribe =
                |spec| informers.subscribe(cluster, spec, view.indexes.clone(), handler.clone());
            view.align(cluster, view.specs(&namespaces), subscribe);
        }
    }

    /// Since when no other replica and no other version has acted for its controllers.
    pub(crate) fn sole_since(&self) -> Instant {
        let took_over = *self.took_over.lock();
        self.environment.leadership.since().map_or(took_over, |since| since.max(took_over))
    }

    /// How many calls each controller may have in flight.
    pub fn workers(&self) -> usize {
        if self.descriptor.single { 1 } else { self.settings.workers }
    }

    pub fn primary(&self, controller: &Controller) -> Option<&View> {
        controller.declared.primary.map(|position| &self.views[position])
    }

    /// Whether `key` has an object, or is the singleton's.
    pub fn exists(&self, controller: &Controller, key: &Key) -> bool {
        let is_the_singleton = controller.declared.is_singleton() && key.as_str().is_empty();
        self.primary(controller).map_or(is_the_singleton, |view| view.get(key).is_some())
    }

    /// As the gate opens. `first`: for the first time in this term, so that nothing is known of
    /// what others did before.
    pub fn enqueue_at_opening(&self, controller: &Controller, first: bool) {
        if first {
            self.enqueue_all(controller, Causes::INITIAL);
        }
        let owned = controller.declared.owns.iter().map(|position| &self.views[*position]);
        for informer in owned.flat_map(|view| view.all_informers()).filter(|i| i.is_synced()) {
            self.find_orphans(controller, &informer);
        }
    }

    pub(crate) fn enqueue_all(&self, controller: &Controller, causes: Causes) {
        let Some(keys) = self.all_keys(controller) else { return };
        // Only the status of a Plugin object tells of it.
        if causes == Causes::INITIAL && self.settings.sources.is_some() {
            let unvisited = keys.iter().cloned().collect();
            controller.tracker.lock().unvisited = Some(unvisited);
        }
        for keys in keys.chunks(KEYS_AT_ONCE) {
            controller
                .update(|tracker, now| keys.iter().for_each(|key| tracker.wake(key, causes, now)));
        }
    }

    /// Absent if only the mapper knows them.
    fn all_keys(&self, controller: &Controller) -> Option<Vec<Key>> {
        match self.primary(controller) {
            Some(view) => Some(view.objects().iter().map(|object| object.key.clone()).collect()),
            None => controller.declared.is_singleton().then(|| vec![Key::default()]),
        }
    }

    /// For an instance that replaces a lost one.
    pub(crate) fn enqueue_again(&self) {
        for controller in &self.controllers {
            for keys in self.all_keys(controller).unwrap_or_default().chunks(KEYS_AT_ONCE) {
                controller
                    .update(|tracker, now| keys.iter().for_each(|key| tracker.revisit(key, now)));
            }
        }
    }
}
