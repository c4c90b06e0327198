//! A plugin's settings: the content of `NAME.yaml`.

mod env;
mod http;
mod level;
mod namespace_selector;
mod parse;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

pub use self::env::Variable;
pub use self::http::HttpGrant;
pub use self::level::Level;
use crate::file;
use crate::reference::Reference;
use crate::rule::Rule;
use crate::selector::Selector;

/// The size of the largest settings file, which is also that of the largest ConfigMap.
pub const MAX_BYTES: usize = 1 << 20;

/// A module of this size has a runtime and libraries that the usual limits are too small for.
pub const LARGE_MODULE: usize = 32 << 20;

/// What the operator decides about one plugin.
#[derive(Clone, PartialEq)]
pub struct Settings {
    /// A file name in the plugin directories, or a [`Reference`]. Default: `NAME.wasm`.
    pub module: Option<String>,
    /// Public keys in PEM. If there are any, one must have signed the module in its registry.
    pub keys: Vec<String>,
    /// Only of a Plugin object: the repositories that its module may come from.
    pub sources: Option<Vec<String>>,
    /// The only module to run, as `sha256:` and lower-case hex.
    pub sha256: Option<String>,
    /// Handed to the plugin. Never logged or served.
    pub config: Map<String, Value>,
    /// Further keys of the config, none of which is in `config`.
    pub config_from: BTreeMap<String, ConfigSource>,
    /// Its environment variables. Never logged or served.
    pub env: BTreeMap<String, Variable>,
    /// Sorted and without repeats. Empty means all namespaces.
    pub namespaces: Vec<String>,
    /// Confines it to the namespaces with such labels. Never empty, and never beside `namespaces`.
    pub namespace_selector: Option<Selector>,
    /// Calls at a time. Default: 4.
    pub workers: usize,
    /// How often every key is called without a change. Default: 10 hours.
    pub resync: Option<Duration>,
    /// Default: info.
    pub log_level: Level,
    /// Whether the plugin fails no readiness check.
    pub optional: bool,
    pub paused: bool,
    /// Whether the plugin adds no new finalizers.
    pub retire: bool,
    /// Whether writes go as server-side dry runs.
    pub dry_run: bool,
    /// Whether a key that keeps failing gets an Event on its object.
    pub failure_events: bool,
    /// Whom API calls impersonate.
    pub service_account: Option<ServiceAccount>,
    pub limits: Limits,
    /// What `limits` are for a module of [`LARGE_MODULE`] bytes or more.
    pub large_limits: Limits,
    pub handler: Handler,
    pub allow: Allow,
}

/// Where a config value is kept.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigSource {
    pub file: PathBuf,
}

/// Displays as `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

/// What a plugin may use. The first three are for each call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// In bytes. Default: 64Mi.
    pub memory: u64,
    /// Default: 2 seconds.
    pub cpu: Duration,
    /// Default: 30 seconds.
    pub timeout: Duration,
    /// Finite and above zero. Default: no limit.
    pub writes_per_second: Option<f64>,
    /// The memory of the objects that it watches, in bytes. Default: no limit.
    pub cache: Option<u64>,
}

/// How the plugin's HTTP handler is served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handler {
    /// Whether callers need no token.
    pub public: bool,
    /// Whether it answers from stale stores.
    pub serve_stale: bool,
}

/// The plugin's grants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allow {
    /// `None` only if the key is absent: an empty or null `rules` grants nothing.
    pub rules: Option<Vec<Rule>>,
    pub members: bool,
    pub http: Vec<HttpGrant>,
    /// The names of the CRDs that the host may apply, if the module carries them.
    pub crds: Vec<String>,
    pub webhooks: bool,
    /// Whether its webhooks may match what the cluster needs in order to start.
    pub system_webhooks: bool,
}

impl Settings {
    /// Parses the content of `file`. Relative paths in it start at the directory of `file`.
    pub fn parse(file: &Path, bytes: &[u8]) -> Result<Self, file::Error> {
        parse::settings(file, bytes)
    }

    /// With the limits for a module of that many bytes.
    pub fn suited_to(&self, module_bytes: usize) -> Self {
        let limits = if module_bytes < LARGE_MODULE { self.limits } else { self.large_limits };
        Self { limits, ..self.clone() }
    }

    /// Absent if the module is a file.
    pub fn reference(&self) -> Option<Reference> {
        self.module.as_ref()?.parse().ok()
    }

    /// Whether the module of `other` may run by these settings' sources.
    pub fn allows_source_of(&self, other: &Self) -> bool {
        let is_within = |sources: &Vec<String>| {
            other.reference().is_some_and(|it| sources.iter().any(|source| it.is_within(source)))
        };
        self.sources.as_ref().is_none_or(is_within)
    }

    /// Whether some namespaces are closed to the plugin.
    pub fn is_confined(&self) -> bool {
        !self.namespaces.is_empty() || self.namespace_selector.is_some()
    }
}

impl Limits {
    /// The defaults for a large module.
    fn large() -> Self {
        Self { memory: 256 << 20, cpu: Duration::from_secs(10), ..Self::default() }
    }
}

impl ServiceAccount {
    /// Its name as a user of the API.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            module: None,
            keys: Vec::new(),
            sources: None,
            sha256: None,
            config: Map::new(),
            config_from: BTreeMap::new(),
            env: BTreeMap::new(),
            namespaces: Vec::new(),
            namespace_selector: None,
            workers: 4,
            resync: Some(Duration::from_hours(10)),
            log_level: Level::Info,
            optional: false,
            paused: false,
            retire: false,
            dry_run: false,
            failure_events: false,
            service_account: None,
            limits: Limits::default(),
            large_limits: Limits::large(),
            handler: Handler::default(),
            allow: Allow::default(),
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("module", &self.module)
            .field("keys", &self.keys)
            .field("sources", &self.sources)
            .field("sha256", &self.sha256)
            .field("config", &format_args!("<hidden>"))
            .field("config_from", &self.config_from)
            .field("env", &self.env.keys())
            .field("namespaces", &self.namespaces)
            .field("namespace_selector", &self.namespace_selector)
            .field("workers", &self.workers)
            .field("resync", &self.resync)
            .field("log_level", &self.log_level)
            .field("optional", &self.optional)
            .field("paused", &self.paused)
            .field("retire", &self.retire)
            .field("dry_run", &self.dry_run)
            .field("failure_events", &self.failure_events)
            .field("service_account", &self.service_account)
            .field("limits", &self.limits)
            .field("handler", &self.handler)
            .field("allow", &self.allow)
            .finish()
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 64 << 20,
            cpu: Duration::from_secs(2),
            timeout: Duration::from_secs(30),
            writes_per_second: None,
            cache: None,
        }
    }
}

impl fmt::Display for ServiceAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
