//! Whether a plugin may be called. Every such decision is made here.

use std::sync::Arc;

use berth_kube::cluster::Leadership;
use berth_kube::informer::Informer;
use berth_model::settings::Settings;
use berth_model::status::{InformerState, PluginState};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::confinement::Confinement;
use crate::view::{View, Views};

/// The gate of one set of controllers. It is judged anew at each look, by the clock.
pub struct Gate {
    version: Arc<Version>,
    views: Arc<Views>,
    confinement: Arc<Confinement>,
    settings: Arc<Settings>,
    /// Why the plugin's service account may not read the required watches.
    denial: Mutex<Option<String>>,
}

/// What the gates of one version of a plugin share, those of run-time sets included.
struct Version {
    mode: Mutex<Mode>,
    /// Present while its single instance has not been told of all objects.
    starting: Mutex<Option<Starting>>,
    leadership: Leadership,
    changed: watch::Sender<()>,
}

/// A single instance that is not ready for reconciles.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Starting {
    /// It replaces one that was ready.
    pub is_again: bool,
    /// Why its last start failed.
    pub failure: Option<String>,
}

/// Where a version is in its life cycle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Its caches sync while the version before it runs.
    Candidate,
    Paused,
    Running,
    /// Calls in flight go on, and no more reconciles begin.
    Draining,
    Stopped,
}

/// What a call is for. Each has its own rule in [`Gate::check`].
#[derive(Clone, Debug, PartialEq)]
pub enum Export {
    /// With the leader's term in which it began.
    Reconcile {
        term: u64,
    },
    Handle,
    /// With the positions of the watches that the webhook reads.
    Admit {
        reads: Arc<[usize]>,
    },
    Convert,
    /// With the leader's term, if it is asked for keys too.
    Map {
        term: Option<u64>,
    },
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Closed {
    #[error("waiting for {0}")]
    Informer(String),
    #[error("waiting for rights of serviceAccount {account}")]
    Rights { account: String, message: String },
    #[error("waiting for its instance to start")]
    Starting,
    #[error("another replica is the leader")]
    Standby,
    #[error("paused by its settings")]
    Paused,
    #[error("not the running version")]
    Replaced,
}

/// What the caches wait for.
#[derive(Debug, PartialEq)]
pub struct Obstacle {
    pub reason: String,
    /// In the server's words.
    pub cause: Option<String>,
}

/// Tells of anything that may have opened or closed a gate.
pub struct Changes {
    gate: watch::Receiver<()>,
    leadership: Leadership,
}

impl Gate {
    /// The first gate of a version, which is a candidate.
    pub(crate) fn new(
        views: Arc<Views>,
        confinement: Arc<Confinement>,
        settings: Arc<Settings>,
        leadership: Leadership,
    ) -> Self {
        let (mode, changed) = (Mutex::new(Mode::Candidate), watch::Sender::new(()));
        let version = Version { mode, starting: Mutex::default(), leadership, changed };
        Self::of(Arc::new(version), views, confinement, settings)
    }

    /// A gate of the same version, for other views.
    pub(crate) fn beside(&self, views: Arc<Views>, confinement: Arc<Confinement>) -> Self {
        Self::of(self.version.clone(), views, confinement, self.settings.clone())
    }

    fn of(
        version: Arc<Version>,
        views: Arc<Views>,
        confinement: Arc<Confinement>,
        settings: Arc<Settings>,
    ) -> Self {
        let denial = settings.service_account.as_ref().map(|_| "not checked yet".to_owned());
        Self { version, views, confinement, settings, denial: Mutex::new(denial) }
    }

    /// Whether a call may go on.
    pub fn check(&self, export: &Export) -> Result<(), Closed> {
        match export {
            // The lease may have been lost and won again since it began.
            Export::Reconcile { term } => {
                (self.term()? == *term).then_some(()).ok_or(Closed::Standby)
            }
            Export::Map { term: Some(term) } => {
                (self.leading()? == *term).then_some(()).ok_or(Closed::Standby)
            }
            Export::Map { term: None } if self.mode() == Mode::Stopped => Err(Closed::Replaced),
            Export::Map { term: None } => self.synced(),
            // It needs no lease.
            Export::Handle => {
                self.serving()?;
                match self.synced() {
                    Err(Closed::Informer(_))
                        if self.settings.handler.serve_stale && self.is_complete() =>
                    {
                        self.rights()
                    }
                    verdict => verdict,
                }
            }
            // A pause stops no webhook: they write nothing, and requests would fail without them.
            // A candidate is asked for those that another replica has registered already.
            Export::Admit { reads } => match (self.mode(), self.unsynced_among(reads)) {
                (Mode::Stopped, _) => Err(Closed::Replaced),
                (_, Some(informer)) => Err(Closed::Informer(informer.check())),
                (_, None) if reads.is_empty() => Ok(()),
                (_, None) => self.rights(),
            },
            // Caches wait for it, a candidate's too.
            Export::Convert => (self.mode() != Mode::Stopped).then_some(()).ok_or(Closed::Replaced),
        }
    }

    /// The leader's term, if the plugin may be asked to reconcile.
    pub fn term(&self) -> Result<u64, Closed> {
        let term = self.leading()?;
        self.version.starting.lock().is_none().then_some(term).ok_or(Closed::Starting)
    }

    /// The leader's term, if the plugin may act on the cluster.
    pub(crate) fn leading(&self) -> Result<u64, Closed> {
        self.synced()?;
        self.serving()?;
        self.version.leadership.term().ok_or(Closed::Standby)
    }

    /// The leader's term, if a reconcile may begin.
    pub fn admit(&self) -> Option<u64> {
        self.term().ok().filter(|_| self.mode() == Mode::Running)
    }

    /// Whether the caches may be read.
    pub fn synced(&self) -> Result<(), Closed> {
        match self.unsynced() {
            Some(informer) => Err(Closed::Informer(informer.check())),
            None => self.rights(),
        }
    }

    /// A required informer that is not synced: one that is in trouble, if any is.
    pub fn unsynced(&self) -> Option<Arc<Informer>> {
        self.unsynced_of(self.required())
    }

    /// Likewise, of the watches at these positions.
    pub fn unsynced_among(&self, positions: &[usize]) -> Option<Arc<Informer>> {
        self.unsynced_of(positions.iter().map(|position| &self.views[*position]))
    }

    fn unsynced_of<'a>(&self, views: impl Iterator<Item = &'a View>) -> Option<Arc<Informer>> {
        let Self { confinement, .. } = self;
        let namespaces =
            confinement.informer().filter(|it| !confinement.is_resolved() || !it.is_synced());
        let views = views.filter_map(|view| view.unsynced(None));
        let unsynced = namespaces.cloned().into_iter().chain(views);
        unsynced.min_by_key(|informer| informer.status().reason.is_none())
    }

    /// Whether the service account that the plugin impersonates may read the required watches.
    pub fn rights(&self) -> Result<(), Closed> {
        match self.settings.service_account.as_ref().zip(self.denial.lock().clone()) {
            Some((account, message)) => {
                Err(Closed::Rights { account: account.to_string(), message })
            }
            None => Ok(()),
        }
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        let closed = self.synced().err()?;
        let cause = match &closed {
            Closed::Rights { message, .. } => Some(message.clone()),
            _ => self.unsynced().and_then(|informer| informer.status().explanation()),
        };
        Some(Obstacle { reason: closed.to_string(), cause })
    }

    /// As the status shows it. There is an obstacle exactly if the plugin is waiting.
    pub fn state(&self) -> (PluginState, Option<Obstacle>) {
        match (self.mode(), self.obstacle()) {
            (Mode::Paused, _) => (PluginState::Paused, None),
            (Mode::Candidate | Mode::Stopped, _) => (PluginState::Loading, None),
            (_, Some(obstacle)) => (PluginState::Waiting, Some(obstacle)),
            (Mode::Draining, None) => (PluginState::Draining, None),
            (Mode::Running, None) if self.is_standby() => (PluginState::Standby, None),
            // A restart that goes well is no news to a probe.
            (Mode::Running, None) => match self.version.starting.lock().clone() {
                None | Some(Starting { is_again: true, failure: None }) => {
                    (PluginState::Active, None)
                }
                Some(Starting { failure: cause, .. }) => {
                    let reason = Closed::Starting.to_string();
                    (PluginState::Waiting, Some(Obstacle { reason, cause }))
                }
            },
        }
    }

    pub fn is_standby(&self) -> bool {
        self.version.leadership.term().is_none()
    }

    pub fn mode(&self) -> Mode {
        *self.version.mode.lock()
    }

    /// For all gates of the version.
    pub fn set_mode(&self, mode: Mode) {
        *self.version.mode.lock() = mode;
        self.announce();
    }

    pub(crate) fn set_denial(&self, denial: Option<String>) {
        if std::mem::replace(&mut *self.denial.lock(), denial.clone()) != denial {
            self.announce();
        }
    }

    /// For all gates of the version.
    pub(crate) fn set_starting(&self, change: impl FnOnce(Option<Starting>) -> Option<Starting>) {
        let mut starting = self.version.starting.lock();
        let after = change(starting.clone());
        if std::mem::replace(&mut *starting, after.clone()) != after {
            self.announce();
        }
    }

    pub(crate) fn announce(&self) {
        self.version.changed.send_replace(());
    }

    /// Take it before looking at the gate, so that no change falls in between.
    pub fn changes(&self) -> Changes {
        let Version { changed, leadership, .. } = &*self.version;
        Changes { gate: changed.subscribe(), leadership: leadership.clone() }
    }

    fn serving(&self) -> Result<(), Closed> {
        match self.mode() {
            Mode::Running | Mode::Draining => Ok(()),
            Mode::Paused => Err(Closed::Paused),
            Mode::Candidate | Mode::Stopped => Err(Closed::Replaced),
        }
    }

    /// Whether every required store was synced and has at worst gone stale since.
    fn is_complete(&self) -> bool {
        let informers = self.required().flat_map(|view| view.informers(None));
        let mut states =
            informers.chain(self.confinement.informer().cloned()).map(|it| it.status().state);
        self.confinement.is_resolved()
            && states.all(|state| matches!(state, InformerState::Synced | InformerState::Stale))
    }

    fn required(&self) -> impl Iterator<Item = &View> {
        self.views.iter().filter(|view| view.watch.is_required())
    }
}

impl Changes {
    pub async fn next(&mut self) {
        tokio::select! {
            Ok(()) = self.gate.changed() => {}
            () = self.leadership.changed() => {}
        }
    }
}

#[cfg(test)]
mod tests;
