//! What is wrong, and what to do about it. `berth status` and the page both show this.

mod informers;
mod plugins;
mod webhooks;

use std::collections::BTreeSet;

use berth_model::status::Snapshot;
use serde::{Deserialize, Serialize};

use super::Source;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    /// A check's name, `member NAME`, `cluster`, `lease`, `Plugin objects` or `host`.
    pub subject: String,
    pub reason: String,
    pub message: Option<String>,
    pub remedy: String,
    /// The plugins that it touches.
    pub plugins: BTreeSet<String>,
    /// If it is about a plugin's failing keys, the first few.
    #[serde(default)]
    pub keys: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Work that should be done is not.
    Error,
    Warning,
    /// A newer host's word, as a client reads it. No host gives it.
    #[serde(other)]
    Unknown,
}

impl Finding {
    fn new(subject: &str, reason: &str, message: Option<&String>, remedy: &str) -> Self {
        Self {
            severity: Severity::Error,
            subject: subject.into(),
            reason: reason.into(),
            message: message.cloned(),
            remedy: remedy.into(),
            plugins: BTreeSet::new(),
            keys: Vec::new(),
        }
    }

    fn only_a_warning(self, mild: bool) -> Self {
        Self { severity: if mild { Severity::Warning } else { self.severity }, ..self }
    }
}

/// Errors first, and causes before their effects. What passes by itself, such as a list under way,
/// is no finding.
pub fn all(source: &dyn Source) -> Vec<Finding> {
    let mut findings = of(&source.snapshot());
    findings.extend(plugins::of_objects(&source.plugin_objects()));
    findings
}

fn of(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    for problem in &snapshot.problems {
        let remedy = "Mend what the message names. The host keeps trying, and needs no restart.";
        findings.push(Finding::new("host", "Problem", Some(problem), remedy));
    }
    for file in &snapshot.unused {
        let remedy = "Remove the file, or name it as `module` in a plugin's settings.";
        findings.push(Finding::new("host", "UnusedFile", Some(file), remedy).only_a_warning(true));
    }
    if let Some(error) = snapshot.leadership.as_ref().and_then(|it| it.error.as_ref()) {
        let remedy = "Check that the API server answers, and that the host may get, create and \
                      update its Lease.";
        findings.push(Finding::new("lease", "LeaseFailed", Some(error), remedy));
    }
    findings.extend(informers::of_all(snapshot));
    let mut sorted: Vec<_> = snapshot.plugins.iter().collect();
    sorted.sort_by_key(|plugin| &plugin.name);
    findings.extend(webhooks::of_server(snapshot));
    for plugin in sorted {
        findings.extend(plugins::of_one(plugin));
        findings
            .extend(plugin.webhooks.iter().filter_map(|webhook| webhooks::of_one(plugin, webhook)));
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}

#[cfg(test)]
mod tests;
