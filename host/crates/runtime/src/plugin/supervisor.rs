//! All plugins of the process, kept in line with the directories.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_engine::{Environment, Mode};
use berth_model::history::KeyReport;
use berth_model::status::{MemberStatus, PluginState, Snapshot};
use berth_sandbox::Sandbox;
use berth_system::task::vital;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::files::Files;
use super::life::{self, Candidate, Plugin, Stage, Standing};
use super::report::InformerTable;
use super::scanner::Scan;
use crate::calls::{Context, Tracer, Witness};

/// What every plugin is run with.
pub struct Shared {
    pub environment: Environment,
    pub sandbox: Sandbox,
    pub tracer: Option<Arc<dyn Tracer>>,
    pub recorder: Option<Arc<dyn Witness>>,
    pub require_grants: bool,
}

pub struct Supervisor {
    shared: Arc<Shared>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    plugins: BTreeMap<String, Entry>,
    /// Absent before the first scan.
    awaited: Option<BTreeSet<String>>,
    /// By where they come from.
    problems: BTreeMap<&'static str, Vec<String>>,
    shutting_down: bool,
}

struct Entry {
    plugin: Arc<Plugin>,
    /// Absent once the host shuts down.
    life: Option<(watch::Sender<Option<Files>>, AbortOnDropHandle<()>)>,
}

impl Supervisor {
    pub fn new(shared: Shared) -> Arc<Self> {
        Arc::new(Self { shared: Arc::new(shared), state: Mutex::default() })
    }

    /// Starts, replaces and stops plugins to match `scan`.
    pub(super) fn apply(&self, scan: &Scan) {
        self.report("plugins", scan.problems.clone());
        let mut state = self.state.lock();
        if state.shutting_down {
            return;
        }
        state.plugins.retain(|name, Entry { plugin, life }| {
            let files = scan.plugins.get(name);
            life.as_ref().is_some_and(|(wanted, _)| {
                let stopped = wanted.borrow().is_none() && plugin.standing.lock().running.is_none();
                if !stopped && wanted.borrow().as_ref() != files {
                    wanted.send_replace(files.cloned());
                }
                !stopped
            })
        });
        for (name, files) in &scan.plugins {
            state.plugins.entry(name.clone()).or_insert_with(|| self.start(name, files));
        }
        if state.awaited.is_none() && scan.plugins.is_empty() {
            tracing::warn!("no plugins found; each NAME.wasm put in a plugin directory is loaded");
        }
        state.awaited.get_or_insert_with(|| scan.plugins.keys().cloned().collect());
    }

    /// The files that each plugin was last given.
    pub(super) fn wanted(&self) -> BTreeMap<String, Files> {
        let state = self.state.lock();
        let files = |entry: &Entry| entry.life.as_ref()?.0.borrow().clone();
        state
            .plugins
            .iter()
            .filter_map(|(name, entry)| Some((name.clone(), files(entry)?)))
            .collect()
    }

    fn start(&self, name: &str, files: &Files) -> Entry {
        let standing = Mutex::new(Standing {
            candidate: Some(Candidate { digest: files.digest(), stage: Stage::Loading }),
            optional: files.settings.as_ref().is_ok_and(|settings| settings.optional),
            ..Standing::default()
        });
        let plugin = Arc::new(Plugin { name: name.to_owned(), account: Arc::default(), standing });
        let (wanted, receiver) = watch::channel(Some(files.clone()));
        let life = life::live(plugin.clone(), self.shared.clone(), receiver);
        let task = tokio::spawn(vital("life cycle", life));
        Entry { plugin, life: Some((wanted, AbortOnDropHandle::new(task))) }
    }

    /// Replaces the problems that `source` has, and logs the new ones.
    pub(super) fn report(&self, source: &'static str, problems: Vec<String>) {
        let known = self.state.lock().problems.insert(source, problems.clone()).unwrap_or_default();
        for problem in problems.iter().filter(|problem| !known.contains(problem)) {
            tracing::warn!("{problem}");
        }
    }

    fn plugin(&self, name: &str) -> Option<Arc<Plugin>> {
        self.state.lock().plugins.get(name).map(|entry| entry.plugin.clone())
    }

    /// None if there is surely no such plugin, and `Some(None)` if no version of it runs. Before
    /// the first scan and during shutdown, any name may be a plugin's.
    pub fn running(&self, name: &str) -> Option<Option<Arc<Context>>> {
        let state = self.state.lock();
        let unsure = state.awaited.is_none() || state.shutting_down;
        let known = state.plugins.get(name).and_then(|entry| {
            let standing = entry.plugin.standing.lock();
            (standing.running.is_some() || standing.candidate.is_some())
                .then(|| standing.running.clone())
        });
        known.or(unsure.then_some(None))
    }

    pub fn why(&self, plugin: &str, key: &str) -> Option<Vec<KeyReport>> {
        Some(self.plugin(plugin)?.why(key))
    }

    /// All but the leadership.
    pub fn snapshot(&self) -> Snapshot {
        let (mut informers, mut snapshot) = (InformerTable::default(), Snapshot::default());
        let plugins = {
            let state = self.state.lock();
            snapshot.scanned = state.awaited.is_some();
            snapshot.shutting_down = state.shutting_down;
            snapshot.problems = state.problems.values().flatten().cloned().collect();
            Vec::from_iter(state.plugins.values().map(|entry| entry.plugin.clone()))
        };
        snapshot.plugins =
            plugins.iter().filter_map(|plugin| plugin.status(&mut informers)).collect();
        snapshot.informers = informers.into_sorted();
        if let Some(awaited) = self.state.lock().awaited.as_mut().filter(|_| snapshot.scanned) {
            let unready = [PluginState::Loading, PluginState::Waiting, PluginState::Failed];
            let blocking = snapshot.plugins.iter().filter(|plugin| {
                !plugin.optional && plugin.sync_seconds.is_none() && unready.contains(&plugin.state)
            });
            *awaited = blocking.filter_map(|plugin| awaited.take(&plugin.name)).collect();
            snapshot.awaited = awaited.iter().cloned().collect();
        }

        let Shared { environment, sandbox, .. } = &*self.shared;
        let members = environment.members.borrow().clone();
        let clusters = [&environment.cluster].into_iter().chain(members.values());
        snapshot.requests = clusters.flat_map(|cluster| cluster.request_counts()).collect();
        snapshot.members = Vec::from_iter(members.iter().map(|(name, cluster)| MemberStatus {
            name: name.clone(),
            error: cluster.error().map(ToString::to_string),
        }));
        snapshot.plugin_memory = sandbox.memory_in_use();
        snapshot
    }

    /// Starts no more calls, and waits for those in flight. Dropping the future cuts them short.
    pub async fn drain(&self) {
        let mut lives = Vec::new();
        {
            let mut state = self.state.lock();
            state.shutting_down = true;
            for (wanted, task) in state.plugins.values_mut().filter_map(|entry| entry.life.take()) {
                wanted.send_replace(None);
                lives.push(task);
            }
        }
        futures_util::future::join_all(lives).await;
    }

    /// Closes every gate: from its return, no write begins.
    pub fn halt(&self) {
        for entry in self.state.lock().plugins.values() {
            let running = entry.plugin.standing.lock().running.clone();
            running.inspect(|context| context.set.gate.set_mode(Mode::Stopped));
        }
    }
}
