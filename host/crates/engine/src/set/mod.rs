//! The watches and controllers of one descriptor, behind one gate.

mod children;
mod event_handler;
mod inherit;
mod members;
mod report;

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

pub use self::children::Child;
use self::event_handler::EventHandler;
use self::members::Member;
use crate::causes::Causes;
use crate::controller::Controller;
use crate::gate::Gate;
use crate::view::View;

/// What all plugins share.
#[derive(Clone)]
pub struct Environment {
    pub cluster: Arc<Cluster>,
    pub members: watch::Receiver<Members>,
    pub informers: Informers,
    pub leadership: Leadership,
    /// Serves watches, probes and the lease. Nothing on it may be slow.
    pub io: Handle,
    /// Runs the plugins.
    pub guests: Handle,
}

pub struct ControllerSet {
    pub plugin: String,
    pub descriptor: Descriptor,
    pub settings: Arc<Settings>,
    /// In the order of the descriptor's watches, and likewise its controllers.
    pub views: Arc<[View]>,
    pub controllers: Vec<Controller>,
    pub gate: Arc<Gate>,
    pub environment: Environment,
    /// Empty unless members are granted.
    members: Mutex<BTreeMap<String, Member>>,
}

impl ControllerSet {
    /// Subscribes to the informers. Events queue up from now on; [`crate::Workers`] does the
    /// calling. Its gate is a candidate's.
    pub fn new(
        plugin: &str,
        descriptor: Descriptor,
        settings: Arc<Settings>,
        environment: Environment,
    ) -> Arc<Self> {
        let views = View::all(&descriptor, &settings);
        let gate = Gate::new(views.clone(), settings.clone(), environment.leadership.clone());
        Self::start(plugin, descriptor, settings, views, gate, environment)
    }

    /// A further set of the same version of the plugin.
    pub fn beside(&self, descriptor: Descriptor) -> Arc<Self> {
        let views = View::all(&descriptor, &self.settings);
        let (gate, environment) = (self.gate.beside(views.clone()), self.environment.clone());
        Self::start(&self.plugin, descriptor, self.settings.clone(), views, gate, environment)
    }

    fn start(
        plugin: &str,
        descriptor: Descriptor,
        settings: Arc<Settings>,
        views: Arc<[View]>,
        gate: Gate,
        environment: Environment,
    ) -> Arc<Self> {
        let set = Arc::new(Self {
            plugin: plugin.to_owned(),
            views,
            controllers: descriptor.controllers.iter().map(Controller::new).collect(),
            members: Mutex::default(),
            descriptor,
            settings,
            gate: Arc::new(gate),
            environment,
        });
        set.subscribe(&set.environment.cluster);
        set.follow_members();
        set
    }

    /// Starts the views that belong in `cluster`, in place of any there were under its name.
    fn subscribe(self: &Arc<Self>, cluster: &Arc<Cluster>) {
        let member = cluster.member();
        let views = self.views.iter().enumerate();
        for (position, view) in views.filter(|(_, v)| v.watch.reach.members == member.is_some()) {
            let handler = Arc::new(EventHandler::new(self, position, member));
            let informers = &self.environment.informers;
            let subscribe =
                |spec| informers.subscribe(cluster, spec, view.indexes.clone(), handler.clone());
            let subscriptions = view.specs().map(subscribe).collect();
            let name = member.unwrap_or_default().to_owned();
            let replaced = view.subscriptions.write().insert(name, subscriptions);
            drop(replaced);
        }
    }

    pub fn primary(&self, controller: &Controller) -> Option<&View> {
        controller.declared.primary.map(|position| &self.views[position])
    }

    /// Whether `key` has an object, or is the singleton's.
    pub fn exists(&self, controller: &Controller, key: &Key) -> bool {
        self.primary(controller).map_or(key.as_str().is_empty(), |view| view.get(key).is_some())
    }

    pub(crate) fn enqueue_all(&self, controller: &Controller, causes: Causes) {
        let keys = match self.primary(controller) {
            Some(view) => view.objects().iter().map(|object| object.key.clone()).collect(),
            None => vec![Key::default()],
        };
        controller
            .update(|tracker, now| keys.iter().for_each(|key| tracker.wake(key, causes, now)));
    }
}
