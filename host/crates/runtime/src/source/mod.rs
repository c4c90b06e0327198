//! Where plugins come from. Nothing beyond this module knows how they are stored.

pub mod directory;
pub mod objects;
mod pulled;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use berth_capabilities::Config;
use berth_model::settings::Settings;

use crate::fault::Fault;

#[async_trait]
pub trait Source: Send {
    /// The plugins that are to run: at once the first time, and then when they may have changed.
    /// Await it to its end: a source that was cancelled must not be asked again.
    async fn next(&mut self) -> Listing;
}

#[derive(Clone, Default, PartialEq)]
pub struct Listing {
    /// By name.
    pub plugins: BTreeMap<String, Release>,
    /// Faults that belong to no plugin.
    pub problems: Vec<String>,
    /// For each file that nothing uses, a warning.
    pub unused: Vec<String>,
    /// The plugins that do not work on the leader either, so that this replica need not wait for them.
    pub excused: BTreeSet<String>,
}

/// One plugin as its source has it.
#[derive(Clone, PartialEq)]
pub struct Release {
    /// Where the settings are, or would be, for messages.
    pub settings_place: String,
    /// Kept apart from the rest: what good settings take away is taken at once.
    pub settings: Result<Arc<Settings>, Fault>,
    pub content: Result<Content, Fault>,
    /// Only of a Plugin object.
    pub origin: Option<Origin>,
}

#[derive(Clone, PartialEq)]
pub struct Origin {
    pub uid: String,
    pub generation: i64,
    /// Differs when it is worth pulling again, as with another password.
    pub attempt: u64,
    /// What to run while this is refused.
    pub last_good: Option<Arc<Release>>,
}

#[derive(Clone)]
pub struct Content {
    pub module: Arc<dyn Blob>,
    /// Absent if it is known only once the module has been fetched.
    pub digest: Option<String>,
    pub config: Arc<Config>,
}

/// A module's bytes, which are held only while they are compiled.
#[async_trait]
pub trait Blob: Send + Sync {
    /// Where they are, for messages.
    fn place(&self) -> String;

    /// It is awaited on the sandbox's threads.
    async fn fetch(&self) -> Result<Vec<u8>, Fault>;
}

/// The place to name for a module that has no settings. `settings` is where they would be.
fn without_settings(module: &Path, settings: &Path) -> String {
    format!("{} (it has no settings; they go in {})", module.display(), settings.display())
}

impl Release {
    pub fn digest(&self) -> Option<String> {
        self.content.as_ref().ok().and_then(|content| content.digest.clone())
    }

    pub fn uid(&self) -> Option<&str> {
        self.origin.as_ref().map(|origin| origin.uid.as_str())
    }

    pub fn last_good(&self) -> Option<&Self> {
        self.origin.as_ref()?.last_good.as_deref()
    }

    pub fn generation(&self) -> Option<i64> {
        self.origin.as_ref().map(|origin| origin.generation)
    }

    /// Whether running this is the same as running `other`.
    pub fn runs_as(&self, other: &Self) -> bool {
        (&self.settings_place, &self.settings, &self.content)
            == (&other.settings_place, &other.settings, &other.content)
            && (self.uid(), self.generation()) == (other.uid(), other.generation())
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        (&self.digest, &self.config) == (&other.digest, &other.config)
            && self.module.place() == other.module.place()
    }
}
