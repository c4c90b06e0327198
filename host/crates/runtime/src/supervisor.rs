//! All plugins of the process, kept in line with their source.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_engine::Mode;
use berth_kube::cluster::MemberDirectory;
use berth_model::history::KeyReport;
use berth_model::status::{MemberStatus, PluginState, Snapshot};
use berth_system::task::vital;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::context::Context;
use crate::hints::{Hints, SETTLE};
use crate::host::Host;
use crate::lifecycle::{self, Candidate, InformerTable, Slot, Stage, State};
use crate::source::{Listing, Release, Source};

pub struct Supervisor {
    host: Arc<Host>,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    plugins: BTreeMap<String, Entry>,
    /// Absent before the first listing.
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

impl Supervisor {
    pub fn new(host: Host) -> Arc<Self> {
        Arc::new(Self { host: Arc::new(host), inner: Mutex::default() })
    }

    /// Keeps the plugins in line with `source`, and the members with their directory, for ever.
    pub async fn follow(self: Arc<Self>, source: impl Source, members: Option<MemberDirectory>) {
        let Some(mut members) = members else { return self.follow_plugins(source).await };
        // First, so that no plugin is ever told that there are no members.
        self.report("members", members.rescan().await);
        tokio::join!(self.follow_plugins(source), self.follow_members(members));
    }

    async fn follow_plugins(&self, mut source: impl Source) {
        loop {
            self.apply(&source.next().await);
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

    /// Starts, replaces and stops plugins to match `listing`.
    fn apply(&self, listing: &Listing) {
        self.report("plugins", listing.problems.clone());
        let mut inner = self.inner.lock();
        if inner.shutting_down {
            return;
        }
        for file in listing.unused.iter().filter(|file| !inner.unused.contains(file)) {
            tracing::warn!("{file}");
        }
        inner.unused.clone_from(&listing.unused);
        inner.plugins.retain(|name, Entry { slot, life }| {
            let release = listing.plugins.get(name);
            life.as_ref().is_some_and(|(wanted, _)| {
                let stopped = wanted.borrow().is_none() && slot.state.lock().running.is_none();
                if !stopped && wanted.borrow().as_ref() != release {
                    wanted.send_replace(release.cloned());
                }
                !stopped
            })
        });
        for (name, release) in &listing.plugins {
            inner.plugins.entry(name.clone()).or_insert_with(|| self.start(name, release));
        }
        inner.awaited.get_or_insert_with(|| listing.plugins.keys().cloned().collect());
    }

    fn start(&self, name: &str, release: &Release) -> Entry {
        let state = Mutex::new(State {
            candidate: Some(Candidate { digest: release.digest(), stage: Stage::Loading }),
            optional: release.settings.as_ref().is_ok_and(|settings| settings.optional),
            ..State::default()
        });
        let slot = Arc::new(Slot { name: name.to_owned(), account: Arc::default(), state });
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

    fn slot(&self, name: &str) -> Option<Arc<Slot>> {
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
        snapshot.informers = informers.into_sorted();
        if let Some(awaited) = self.inner.lock().awaited.as_mut().filter(|_| snapshot.scanned) {
            let unready = [PluginState::Loading, PluginState::Waiting, PluginState::Failed];
            let blocking = snapshot.plugins.iter().filter(|plugin| {
                !plugin.optional && plugin.sync_seconds.is_none() && unready.contains(&plugin.state)
            });
            *awaited = blocking.filter_map(|plugin| awaited.take(&plugin.name)).collect();
            snapshot.awaited = awaited.iter().cloned().collect();
        }

        let Host { environment, loader, .. } = &*self.host;
        let members = environment.members.borrow().clone();
        let clusters = [&environment.cluster].into_iter().chain(members.values());
        snapshot.requests = clusters.flat_map(|cluster| cluster.request_counts()).collect();
        snapshot.members = Vec::from_iter(members.iter().map(|(name, cluster)| MemberStatus {
            name: name.clone(),
            error: cluster.error().map(ToString::to_string),
        }));
        (snapshot.cache_memory, snapshot.max_cache_memory) = environment.informers.total_bytes();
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
            let running = entry.slot.state.lock().running.clone();
            running.inspect(|context| context.plugin.set.gate.set_mode(Mode::Stopped));
        }
    }
}
