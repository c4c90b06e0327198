//! Where plugins come from. Nothing beyond this module knows how they are stored.

pub mod directory;

use std::collections::BTreeMap;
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
}

/// One plugin as its source has it. Two are equal if running one is the same as running the other.
#[derive(Clone, PartialEq)]
pub struct Release {
    /// Where the settings are, or would be, for messages.
    pub settings_place: String,
    /// Kept apart from the rest: what good settings take away is taken at once.
    pub settings: Result<Arc<Settings>, Fault>,
    pub content: Result<Content, Fault>,
}

#[derive(Clone)]
pub struct Content {
    pub module: Arc<dyn Blob>,
    pub digest: String,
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

impl Release {
    pub fn digest(&self) -> Option<String> {
        self.content.as_ref().ok().map(|content| content.digest.clone())
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        (&self.digest, &self.config) == (&other.digest, &other.config)
            && self.module.place() == other.module.place()
    }
}
