//! All plugins of the process, kept in line with their source.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_kube::cluster::MemberDirectory;
use berth_kube::informer::Informer;
use berth_model::history::{FailingKey, KeyPosition, KeyReport};
use berth_model::status::{MemberStatus, PluginObject, PluginState, PluginStatus, Snapshot};
use berth_system::task::vital;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::context::Context;
use crate::hints::{Hints, SETTLE};
use crate::host::Host;
use crate::lifecycle::{self, Candidate, InformerTable, Slot, Stage, State};
use crate::source::objects::{Objects, Plugin};
use crate::source::{Listing, Release, Source};
use crate::webhooks::Tallies;

pub struct Supervisor {
    pub(crate) host: Arc<Host>,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    plugins: BTreeMap<String, Entry>,
    /// The last of the directories, and of the Plugin objects. Each is absent before its first.
    listings: [Option<Listing>; 2],
    /// Those of the Plugin objects.
    informers: Vec<Arc<Informer>>,
    objects: Option<watch::Receiver<Vec<Arc<Plugin>>>>,
    /// Absent until both have listed.
    awaited: Option<BTreeSet<String>>,
    /// By where they come from.
    problems: BTreeMap<&'static str, Vec<String>>,
    unused: Vec<String>,
    shutting_down: bool,
}

struct Entry {
    slot: Arc<Slot>,
    /// Absent once the host shuts down.
    life: Option<(watch::Sender<Option<Release>>, AbortOnDropHandle<()>)>,
}

impl Inner {
    /// Those of the first listings that have yet to sync. A Plugin object that fails, or that waits
    /// on the leader too, is a tenant's trouble and is not waited for.
    fn awaited(&mut self, statuses: &[PluginStatus]) -> Vec<String> {
        let Self { awaited: Some(awaited), plugins, listings: [_, Some(objects)], .. } = self
        else {
            return Vec::new();
        };
        let is_blocking = |plugin: &&PluginStatus| {
            let is_object = plugins.get(&plugin.name).is_some_and(|entry| entry.slot.uid.is_some());
            plugin.sync_seconds.is_none()
                && match plugin.state {
                    PluginState::Loading | PluginState::Waiting if is_object => {
                        !objects.excused.contains(&plugin.name)
                    }
                    PluginState::Loading | PluginState::Waiting | PluginState::Failed => {
                        !plugin.optional
                    }
                    _ => false,
                }
        };
        *awaited = statuses
            .iter()
            .filter(is_blocking)
            .filter_map(|plugin| awaited.take(&plugin.name))
            .collect();
        awaited.iter().cloned().collect()
    }
}

impl Supervisor {
    pub fn new(host: Host) -> Arc<Self> {
        Arc::new(Self { host: Arc::new(host), inner: Mutex::default() })
    }

    /// Keeps the plugins in line with their sources, and the members with their directory, for
    /// ever. A name that both sources have is that of `files`.
    pub async fn follow(
        self: Arc<Self>,
        files: impl Source,
        objects: Option<Objects>,
        mut members: Option<MemberDirectory>,
    ) {
        match &objects {
            Some(objects) => {
                let mut inner = self.inner.lock();
                (inner.informers, inner.objects) = (objects.informers(), Some(objects.watch()));
            }
            None => self.inner.lock().listings[1] = Some(Listing::default()),
        }
        // First, so that no plugin is ever told that there are no members.
        if let Some(members) = &mut members {
            self.report("members", members.rescan().await);
        }
        let objects = OptionFuture::from(objects.map(|objects| self.follow_plugins(1, objects)));
        let members = OptionFuture::from(members.map(|members| self.follow_members(members)));
        tokio::join!(self.follow_plugins(0, files), objects, members);
    }

    async fn follow_plugins(&self, position: usize, mut source: impl Source) {
        loop {
            let listing = source.next().await;
            self.inner.lock().listings[position] = Some(listing);
            self.apply();
            self.host.changed.notify_one();
        }
    }

    async fn follow_members(&self, mut directory: MemberDirectory) {
        let hints = Hints::new(&[directory.path().to_owned()]);
        loop {
            hints.next().await;
            tokio::time::sleep(SETTLE).await;
            self.report("members", directory.rescan().await);
        }
    }

    /// Starts, replaces and stops plugins to match the listings.
    fn apply(&self) {
        let problems = self
            .inner
            .lock()
            .listings
            .iter()
            .flatten()
            .flat_map(|it| it.problems.clone())
            .collect();
        self.report("plugins", problems);
        let Inner { plugins, listings, awaited, unused, shutting_down, .. } =
            &mut *self.inner.lock();
        let ([Some(files), objects], false) = (&*listings, *shutting_down) else { return };
        for file in files.unused.iter().filter(|file| !unused.contains(file)) {
            tracing::warn!("{file}");
        }
        unused.clone_from(&files.unused);
        let releases =
            BTreeMap::from_iter(objects.iter().chain([files]).flat_map(|it| &it.plugins));
        plugins.retain(|name, Entry { slot, life }| {
            // Nothing passes from one owner of a name to the next.
            let release = releases.get(name).copied().filter(|it| it.uid() == slot.uid.as_deref());
            life.as_ref().is_some_and(|(wanted, _)| {
                let stopped = wanted.borrow().is_none() && slot.state.lock().running.is_none();
                if !stopped && wanted.borrow().as_ref() != release {
                    wanted.send_replace(release.cloned());
                }
                // Its grant may have gone, so its calls are not waited for.
                if release.is_none() && slot.uid.is_some() {
                    slot.halt();
                }
                !stopped
            })
        });
        for (name, release) in &releases {
            plugins.entry((*name).clone()).or_insert_with(|| self.start(name, release));
        }
        if objects.is_some() {
            awaited.get_or_insert_with(|| releases.into_keys().cloned().collect());
        }
    }

    fn start(&self, name: &str, release: &Release) -> Entry {
        let state = Mutex::new(State {
            candidate: Some(Candidate::of(release, Stage::Loading)),
            optional: release.settings.as_ref().is_ok_and(|settings| settings.optional),
            ..State::default()
        });
        let uid = release.uid().map(str::to_owned);
        let slot = Arc::new(Slot {
            name: name.to_owned(),
            uid,
            account: Arc::default(),
            tallies: Tallies::new(self.host.webhooks.clone()),
            state,
        });
        let (wanted, receiver) = watch::channel(Some(release.clone()));
        let life = lifecycle::live(slot.clone(), self.host.clone(), receiver);
        let task = tokio::spawn(vital("life cycle", life));
        Entry { slot, life: Some((wanted, AbortOnDropHandle::new(task))) }
    }

    /// Replaces the problems that `source` has, and logs the new ones.
    fn report(&self, source: &'static str, problems: Vec<String>) {
        let known = self.inner.lock().problems.insert(source, problems.clone()).unwrap_or_default();
        for problem in problems.iter().filter(|problem| !known.contains(problem)) {
            tracing::warn!("{problem}");
        }
    }

    pub(crate) fn is_shutting_down(&self) -> bool {
        self.inner.lock().shutting_down
    }

    /// Whether a plugin that it does not have surely does not exist.
    pub(crate) fn is_settled(&self) -> bool {
        let inner = self.inner.lock();
        inner.awaited.is_some() && !inner.shutting_down
    }

    pub(crate) fn slots(&self) -> Vec<Arc<Slot>> {
        self.inner.lock().plugins.values().map(|entry| entry.slot.clone()).collect()
    }

    pub(crate) fn slot(&self, name: &str) -> Option<Arc<Slot>> {
        self.inner.lock().plugins.get(name).map(|entry| entry.slot.clone())
    }

    /// None if there is surely no such plugin, and `Some(None)` if no version of it runs. Before
    /// the first listing and during shutdown, any name may be a plugin's.
    pub fn running(&self, name: &str) -> Option<Option<Arc<Context>>> {
        let inner = self.inner.lock();
        let unsure = inner.awaited.is_none() || inner.shutting_down;
        let known = inner.plugins.get(name).and_then(|entry| {
            let state = entry.slot.state.lock();
            (state.running.is_some() || state.candidate.is_some()).then(|| state.running.clone())
        });
        known.or(unsure.then_some(None))
    }

    pub fn why(&self, plugin: &str, key: &str) -> Option<Vec<KeyReport>> {
        Some(self.slot(plugin)?.why(key))
    }

    /// In order, from behind `after`. They are read a few at a time, as the iterator advances.
    pub fn failing_keys(&self, after: KeyPosition) -> impl Iterator<Item = FailingKey> + use<> {
        self.slots().into_iter().flat_map(move |slot| slot.failing_keys(&after))
    }

    /// By namespace and name.
    pub fn plugin_objects(&self) -> Vec<PluginObject> {
        let watched = self.inner.lock().objects.clone();
        let all = watched.map(|it| it.borrow().clone()).unwrap_or_default();
        let summary = |plugin: &Arc<Plugin>| {
            let slot = self.slot(plugin.object.key.name());
            plugin.summary(slot.is_some_and(|it| it.uid.as_deref() == Some(&*plugin.object.uid)))
        };
        all.iter().map(summary).collect()
    }

    /// All but the leadership.
    pub fn snapshot(&self) -> Snapshot {
        let (mut informers, mut snapshot) = (InformerTable::default(), Snapshot::default());
        let plugins = {
            let inner = self.inner.lock();
            snapshot.scanned = inner.awaited.is_some();
            snapshot.shutting_down = inner.shutting_down;
            snapshot.problems = inner.problems.values().flatten().cloned().collect();
            snapshot.unused.clone_from(&inner.unused);
            Vec::from_iter(inner.plugins.values().map(|entry| entry.slot.clone()))
        };
        snapshot.plugins =
            plugins.iter().filter_map(|plugin| plugin.status(&mut informers)).collect();
        for informer in &self.inner.lock().informers {
            informers.note(informer, informer.status());
        }
        snapshot.informers = informers.into_sorted();
        if snapshot.scanned {
            snapshot.awaited = self.inner.lock().awaited(&snapshot.plugins);
        }

        let Host { environment, loader, .. } = &*self.host;
        let members = environment.members.borrow().clone();
        let clusters = [&environment.cluster].into_iter().chain(members.values());
        snapshot.requests = clusters.flat_map(|cluster| cluster.request_counts()).collect();
        snapshot.members = Vec::from_iter(members.iter().map(|(name, cluster)| MemberStatus {
            name: name.clone(),
            error: cluster.error().map(ToString::to_string),
            contact: cluster.contact(),
        }));
        (snapshot.cache_memory, snapshot.max_cache_memory) = environment.informers.total_bytes();
        snapshot.webhook_server = self.host.webhooks.as_ref().map(|it| it.status());
        snapshot.plugin_memory = loader.memory_in_use();
        snapshot
    }

    /// Starts no more calls, and waits for those in flight. Dropping the future cuts them short.
    pub async fn drain(&self) {
        let mut lives = Vec::new();
        {
            let mut inner = self.inner.lock();
            inner.shutting_down = true;
            for (wanted, task) in inner.plugins.values_mut().filter_map(|entry| entry.life.take()) {
                wanted.send_replace(None);
                lives.push(task);
            }
        }
        futures_util::future::join_all(lives).await;
    }

    /// Closes every gate: from its return, no write begins.
    pub fn halt(&self) {
        for entry in self.inner.lock().plugins.values() {
            entry.slot.halt();
        }
    }
}
