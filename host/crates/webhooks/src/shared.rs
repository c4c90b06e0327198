//! What the certificate's keeper, the registrar and the rest of the host know of each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use berth_model::webhook::{FailurePolicy, Path};
use parking_lot::Mutex;
use rustls::sign::CertifiedKey;
use tokio::sync::watch;
use tokio::time::Instant;

/// How long an API server may be behind this host's view of a configuration.
const LAG: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Shared {
    pub served: watch::Sender<Option<Served>>,
    survey: Mutex<Survey>,
    /// When each left the configurations.
    withdrawn: Mutex<BTreeMap<Path, Instant>>,
    /// By where they come from.
    problems: Mutex<BTreeMap<&'static str, Vec<String>>>,
}

#[derive(Clone)]
pub struct Served {
    pub key: Arc<CertifiedKey>,
    /// In PEM. Absent if someone else sets each `caBundle`.
    pub authorities: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Registration {
    /// The API server has it as it is declared.
    Done,
    #[default]
    Pending,
    /// With the cause and the remedy.
    Failed(String),
}

/// A webhook as the API server has it.
#[derive(Clone)]
pub struct Registered {
    /// Such as `deployments.apps` or `pods/status`.
    pub resource: String,
    pub failure_policy: Option<FailurePolicy>,
}

/// What one pass of the registrar has found.
#[derive(Default)]
pub struct Survey {
    /// Of all that is declared.
    pub registrations: BTreeMap<Path, Registration>,
    /// All that is registered, declared or not.
    pub paths: BTreeMap<Path, Registered>,
    /// Each `caBundle` among those. Absent if some could not be seen.
    pub bundles: Option<BTreeSet<String>>,
}

impl Shared {
    pub fn publish(&self, survey: Survey) {
        let (mut known, mut withdrawn) = (self.survey.lock(), self.withdrawn.lock());
        withdrawn.retain(|_, since| since.elapsed() < LAG);
        let gone = known.paths.keys().filter(|it| !survey.paths.contains_key(it));
        withdrawn.extend(gone.map(|it| (it.clone(), Instant::now())));
        *known = survey;
    }

    pub fn registration(&self, path: &Path) -> Registration {
        self.survey.lock().registrations.get(path).cloned().unwrap_or_default()
    }

    pub fn registered(&self, plugin: &str) -> Vec<(Path, Registered)> {
        let survey = self.survey.lock();
        let own = survey.paths.iter().filter(|(path, _)| path.plugin == plugin);
        own.map(|(path, it)| (path.clone(), it.clone())).collect()
    }

    pub fn was_registered(&self, path: &Path) -> bool {
        let is_registered = self.survey.lock().paths.contains_key(path);
        is_registered || self.withdrawn.lock().contains_key(path)
    }

    /// Whether all that is registered trusts `authority`, which is in PEM.
    pub fn is_trusted(&self, authority: &str) -> bool {
        self.survey
            .lock()
            .bundles
            .as_ref()
            .is_some_and(|all| all.iter().all(|it| it.contains(authority)))
    }

    /// Replaces the problems that `source` has, and logs the new ones.
    pub fn report(&self, source: &'static str, problems: impl IntoIterator<Item = String>) {
        let problems = Vec::from_iter(problems);
        let known = self.problems.lock().insert(source, problems.clone()).unwrap_or_default();
        for problem in problems.iter().filter(|problem| !known.contains(problem)) {
            tracing::warn!("{problem}");
        }
    }

    pub fn problems(&self) -> Vec<String> {
        self.problems.lock().values().flatten().cloned().collect()
    }
}
