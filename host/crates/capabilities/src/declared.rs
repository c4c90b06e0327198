//! Controllers that keys declare at run time, each set behind a gate of its own.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Closed, ControllerSet, Job, Reconciler, Workers};
use berth_model::call::CallError;
use berth_model::descriptor::{self, Declaration};
use berth_model::key::Key;
use berth_system::task::vital;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const MAX_DECLARATIONS: usize = 1024;
/// How long the sets of the version before wait for their keys to be called again.
const INHERITANCE_KEPT: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub struct Declared(Arc<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    entries: BTreeMap<String, Entry>,
    /// Stopped, and kept for their informers and their pending deletions.
    inherited: BTreeMap<String, Inherited>,
    /// Resolves when the last set of that name has finished its calls.
    ending: BTreeMap<String, CancellationToken>,
    tasks: JoinSet<()>,
}

struct Entry {
    owner: Owner,
    /// As the plugin gave it.
    json: String,
    set: Arc<ControllerSet>,
    reconciler: Arc<dyn Reconciler>,
    stop: CancellationToken,
}

struct Inherited {
    owner: Owner,
    set: Arc<ControllerSet>,
    since: Instant,
}

/// The name of one of the descriptor's controllers, which outlasts a reload, and a key.
type Owner = (String, Key);

fn owner_of(job: &Job) -> Owner {
    (job.controller().declared.name.clone(), job.ticket.key.clone())
}

/// Why a set's gate is closed, as its declaring key is told.
fn trouble(set: &ControllerSet) -> Option<String> {
    if let Err(Closed::Rights { account, message }) = set.gate.rights() {
        return Some(format!("Forbidden: serviceAccount {account}: {message}"));
    }
    set.gate.unsynced()?.status().explanation()
}

impl Declared {
    /// Each set, with the key that declares it.
    pub fn sets(&self) -> Vec<(Key, Arc<ControllerSet>)> {
        let inner = self.0.lock();
        inner.entries.values().map(|entry| (entry.owner.1.clone(), entry.set.clone())).collect()
    }

    /// Each set, with what calls the plugin for it.
    pub fn reconcilers(&self) -> Vec<(Arc<ControllerSet>, Arc<dyn Reconciler>)> {
        let inner = self.0.lock();
        inner.entries.values().map(|entry| (entry.set.clone(), entry.reconciler.clone())).collect()
    }

    /// Stops the sets of the job's key that its call did not declare.
    pub(crate) fn keep_only(&self, job: &Job, names: &HashSet<String>) {
        let mut inner = self.0.lock();
        if inner.entries.is_empty() && inner.inherited.is_empty() {
            return;
        }
        let owner = owner_of(job);
        inner.inherited.retain(|_, older| older.owner != owner);
        let left_out =
            |name: &String, entry: &mut Entry| entry.owner == owner && !names.contains(name);
        inner.entries.extract_if(.., left_out).for_each(|(_, entry)| entry.stop.cancel());
    }

    /// Starts no more calls, and waits for those in flight. The sets stay subscribed.
    pub async fn finish(&self) {
        let ending = {
            let inner = self.0.lock();
            inner.entries.values().for_each(|entry| entry.stop.cancel());
            Vec::from_iter(inner.ending.values().cloned())
        };
        for ended in ending {
            ended.cancelled().await;
        }
    }

    pub fn inherit(&self, older: &Self) {
        let Inner { entries, mut inherited, .. } = std::mem::take(&mut *older.0.lock());
        for (name, Entry { owner, set, .. }) in entries {
            inherited.insert(name, Inherited { owner, set, since: Instant::now() });
        }
        self.0.lock().inherited = inherited;
    }

    /// Drops what has had its time. Call it now and then, with the descriptor's set.
    pub fn tidy(&self, base: &ControllerSet) {
        // A cache that was dropped has told of no deletion. The key's turn stops its sets.
        let owners =
            Vec::from_iter(self.0.lock().entries.values().map(|entry| entry.owner.clone()));
        for (name, key) in owners {
            let controller = base.controllers.iter().find(|it| it.declared.name == name);
            controller.filter(|it| !base.exists(it, &key)).inspect(|it| it.wake(&key));
        }
        let mut inner = self.0.lock();
        inner.inherited.retain(|_, older| older.since.elapsed() < INHERITANCE_KEPT);
        inner.ending.retain(|_, ended| !ended.is_cancelled());
        while inner.tasks.try_join_next().is_some() {}
    }

    /// Cuts all calls short. Its tasks hold the plugin, which cannot be dropped before this.
    pub fn clear(&self) {
        let inner = std::mem::take(&mut *self.0.lock());
        drop(inner);
    }

    /// The name of the set that the job's key has declared with this very text, if that is synced.
    pub(crate) fn running(&self, job: &Job, json: &str) -> Option<String> {
        let (inner, owner) = (self.0.lock(), owner_of(job));
        let (name, entry) =
            inner.entries.iter().find(|(_, it)| it.owner == owner && it.json == json)?;
        entry.set.gate.synced().is_ok().then(|| name.clone())
    }

    /// Starts the set, unless it runs already. Gives the reason why its gate is closed.
    pub(crate) fn start(
        &self,
        job: &Job,
        reconciler: impl FnOnce(Value) -> Arc<dyn Reconciler>,
        declaration: Declaration,
        json: &str,
    ) -> Result<Option<String>, CallError> {
        let (base, Declaration { name, descriptor, parameters }) = (&job.set, declaration);
        let mut inner = self.0.lock();
        let conflict = |what: String| Err(CallError::new(409, "Conflict", what));
        match inner.entries.get(&name) {
            Some(entry) if entry.owner != owner_of(job) => {
                return conflict(format!(
                    "the key {} has declared {name:?} already",
                    entry.owner.1
                ));
            }
            Some(entry) if entry.json == json && entry.set.descriptor == descriptor => {
                return Ok(trouble(&entry.set));
            }
            None if inner.entries.len() >= MAX_DECLARATIONS => {
                return Err(CallError::too_large(format!(
                    "a plugin has at most {MAX_DECLARATIONS} declarations"
                )));
            }
            _ => {}
        }
        let others =
            inner.entries.iter().filter(|(other, _)| **other != name).map(|(_, entry)| &entry.set);
        let clashes = |c: &&descriptor::Controller| {
            descriptor.controllers.iter().any(|new| new.name == c.name)
        };
        if let Some(taken) =
            others.chain([base]).flat_map(|set| &set.descriptor.controllers).find(clashes)
        {
            return conflict(format!("a controller is named {:?} already", taken.name));
        }

        let set = base.beside(descriptor);
        let (stop, ended, reason) =
            (CancellationToken::new(), CancellationToken::new(), trouble(&set));
        let reconciler = reconciler(parameters);
        let entry = Entry {
            owner: owner_of(job),
            json: json.to_owned(),
            set: set.clone(),
            reconciler: reconciler.clone(),
            stop: stop.clone(),
        };
        let replaced = inner.entries.insert(name.clone(), entry).inspect(|old| old.stop.cancel());
        let older = replaced
            .map(|old| old.set)
            .or_else(|| inner.inherited.remove(&name).map(|older| older.set));
        if base.environment.clock.is_manual() {
            older.into_iter().for_each(|older| set.inherit(&older));
            return Ok(reason);
        }
        let older_ended = inner.ending.insert(name.clone(), ended.clone());
        let (declared, declaring, owner) = (self.clone(), base.clone(), owner_of(job));
        let (told, ended) = (reason.clone(), ended.drop_guard());
        let life = async move {
            let _ended = ended;
            if let Some(older_ended) = older_ended {
                older_ended.cancelled().await;
            }
            older.into_iter().for_each(|older| set.inherit(&older));
            let mut workers = Workers::start(&set, reconciler);
            if stop
                .run_until_cancelled(keep_informed(&declaring, &set, &owner, told))
                .await
                .is_some()
            {
                // The key may change while another replica leads; it declares anew in the next term.
                declared.0.lock().entries.retain(|_, entry| !Arc::ptr_eq(&entry.set, &set));
            }
            workers.finish().await;
        };
        inner.tasks.spawn_on(vital("declaration", life), &base.environment.io);
        Ok(reason)
    }
}

/// Wakes the declaring key when the set's gate is not as it was `told`. Ends with the leadership.
async fn keep_informed(
    declaring: &ControllerSet,
    set: &ControllerSet,
    owner: &Owner,
    mut told: Option<String>,
) {
    let mut changes = set.gate.changes();
    while !set.gate.is_standby() {
        let now = trouble(set);
        if std::mem::replace(&mut told, now.clone()) != now {
            let controllers = declaring.controllers.iter();
            controllers.filter(|c| c.declared.name == owner.0).for_each(|c| c.wake(&owner.1));
        }
        match now {
            // A server's message can change while the state does not.
            Some(_) => drop(tokio::time::timeout(Duration::from_secs(5), changes.next()).await),
            None => changes.next().await,
        }
    }
}
