//! The watches and controllers of one descriptor, behind one gate.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use berth_kube::cluster::{Cluster, Leadership, Members};
use berth_kube::informer::{Change, Informer, Informers, Listener, Object};
use berth_model::descriptor::{self, Descriptor};
use berth_model::key::Key;
use berth_model::settings::Settings;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::causes::Causes;
use super::gate::Gate;
use super::kept::KeptObjects;
use super::memory::Deletion;
use super::orphaning::Orphaning;
use super::reads::{Read, Source};
use super::tracker::Tracker;
use super::triggers::{self, Event};
use super::view::View;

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
    pub(super) members: Mutex<BTreeMap<String, Member>>,
}

pub struct Controller {
    pub declared: descriptor::Controller,
    pub kept: KeptObjects,
    pub orphaning: Orphaning,
    pub(super) tracker: Mutex<Tracker>,
    /// Its tracker may have a key that is due, or an earlier timer.
    pub(super) stirred: Notify,
}

#[derive(Clone)]
pub struct Member {
    pub cluster: Arc<Cluster>,
    /// Since when its watches have been synced, or why they are not.
    pub ready: Result<Instant, String>,
    /// The cluster's count when those who wait for a turn were last woken.
    pub(super) openings: u64,
}

impl Controller {
    /// Changes the tracker, and has the workers look at it.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Tracker, Instant) -> T) -> T {
        let result = change(&mut self.tracker.lock(), Instant::now());
        self.stirred.notify_one();
        result
    }

    pub fn wake(&self, key: &Key) {
        self.update(|tracker, now| tracker.wake(key, Causes::DEPENDENCY, now));
    }

    /// Whether `object` has its finalizer.
    pub fn holds(&self, object: &Object) -> bool {
        self.declared.finalizer.as_ref().is_some_and(|finalizer| object.has_finalizer(finalizer))
    }

    /// Gives a key that has no object a turn, which finds out what has become of it.
    pub(super) fn suspect_deletion(&self, key: &Key) {
        self.update(|it, now| it.add_deletion(key, Deletion { object: None, seen: now }, now));
    }
}

impl ControllerSet {
    /// Subscribes to the informers. Events queue up from now on; [`super::Workers`] does the calling.
    /// Its gate is a candidate's.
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
        let controller = |declared: &descriptor::Controller| Controller {
            declared: declared.clone(),
            kept: KeptObjects::default(),
            orphaning: Orphaning::default(),
            tracker: Mutex::new(Tracker::new(declared.debounce)),
            stirred: Notify::new(),
        };
        let set = Arc::new(Self {
            plugin: plugin.to_owned(),
            views,
            controllers: descriptor.controllers.iter().map(controller).collect(),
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
    pub(super) fn subscribe(self: &Arc<Self>, cluster: &Arc<Cluster>) {
        let member = cluster.member();
        let views = self.views.iter().enumerate();
        for (position, view) in views.filter(|(_, v)| v.watch.reach.members == member.is_some()) {
            let source = Source::new(position, member);
            let tap = Arc::new(Tap { set: Arc::downgrade(self), position, source });
            let informers = &self.environment.informers;
            let subscribe =
                |spec| informers.subscribe(cluster, spec, view.indexes.clone(), tap.clone());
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

    pub(super) fn enqueue_all(&self, controller: &Controller, causes: Causes) {
        let keys = match self.primary(controller) {
            Some(view) => view.objects().iter().map(|object| object.key.clone()).collect(),
            None => vec![Key::default()],
        };
        controller
            .update(|tracker, now| keys.iter().for_each(|key| tracker.wake(key, causes, now)));
    }

    /// The existing keys that `object` is a child of.
    fn owners(&self, controller: &Controller, object: &Object) -> impl Iterator<Item = Key> {
        let marked = triggers::marked_owner(&self.plugin, &controller.declared.name, object);
        let referenced = self.primary(controller).and_then(|primary| {
            let (name, _) = triggers::controlling_owner(&primary.watch.reach.kind, object)?;
            Some([Key::new(object.key.namespace(), &name), Key::new("", &name)])
        });
        let keys = marked.into_iter().chain(referenced.into_iter().flatten());
        keys.filter(move |key| self.exists(controller, key))
    }

    /// Takes over the pending deletions and the write barriers of the version before.
    pub fn inherit(&self, older: &Self) {
        for controller in &self.controllers {
            let kind =
                |set: &Self, c: &Controller| set.primary(c).map(|v| v.watch.reach.kind.clone());
            let same = |old: &&Controller| {
                old.declared.name == controller.declared.name
                    && kind(older, old) == kind(self, controller)
            };
            let Some(old) = older.controllers.iter().find(same) else { continue };
            let memories = std::mem::take(&mut old.tracker.lock().keys);
            controller.orphaning.inherit(&old.orphaning);
            self.inherit_scope(controller, older, old);
            let in_view = |key: &Key| self.primary(controller).is_none_or(|v| v.could_hold(key));
            controller.update(|tracker, now| {
                for (key, memory) in memories.into_iter().filter(|(key, _)| in_view(key)) {
                    for deletion in memory.deletions {
                        tracker.add_deletion(&key, deletion, now);
                    }
                    let pending = memory.writes.barriers.into_iter().filter(|b| !b.is_passed());
                    pending.for_each(|barrier| tracker.memory(&key).writes.barriers.push(barrier));
                }
            });
        }
    }
}

/// Carries one view's events in one cluster to the controllers.
struct Tap {
    set: Weak<ControllerSet>,
    position: usize,
    source: Source,
}

impl Listener for Tap {
    fn changed(&self, informer: &Informer, change: &Change) {
        let Some(set) = self.set.upgrade() else { return };
        let view = &set.views[self.position];
        if set.controllers.is_empty() || !view.covers(change.object().key.namespace()) {
            return;
        }
        let notable = triggers::is_notable(&view.watch, change);
        for controller in &set.controllers {
            let mut owners = Vec::new();
            if controller.declared.owns.contains(&self.position) {
                let sides = change.sides().filter(|_| notable);
                owners.extend(sides.flat_map(|side| set.owners(controller, side)));
                set.review_kept(controller, informer, change);
                if let Some(new) = change.new.as_ref().filter(|_| owners.is_empty())
                    && change.old.as_ref().is_none_or(|old| old.labels != new.labels)
                {
                    set.note_if_orphan(controller, informer, new);
                }
            }
            let primary = controller.declared.primary == Some(self.position);
            if primary && !controller.declared.owns.is_empty() {
                controller.orphaning.observe(change);
            }
            if primary && change.old.is_none() {
                controller.kept.clear(&change.object().key);
            }
            let notable =
                notable || (primary && triggers::moves_finalizer(&controller.declared, change));
            let (source, watch, kind) = (self.source, &view.watch, &view.kind_name);
            let event = Event { source, watch, kind, change, notable, primary, owners };
            let mut tracker = controller.tracker.lock();
            let adds = tracker.work.adds;
            tracker.observe(&event, Instant::now());
            if tracker.work.adds != adds {
                controller.stirred.notify_one();
            }
        }
    }

    fn state_changed(&self, informer: &Informer) {
        let Some(set) = self.set.upgrade() else { return };
        if let Some(member) = informer.cluster.member() {
            set.review_member(member);
        }
        // The gate's opening sees to the required watches.
        if !set.views[self.position].watch.is_required() {
            for controller in &set.controllers {
                controller
                    .update(|tracker, now| tracker.wake_readers(Read::State(self.source), now));
                if informer.is_synced() && controller.declared.owns.contains(&self.position) {
                    set.find_orphans(controller, informer);
                }
            }
        }
        set.gate.announce();
    }
}
