//! What a plugin declares: its watches, controllers, writes and webhooks.

mod checks;
mod fields;
mod mapping;
mod webhooks;
mod wire;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::fields::Fields;
use super::crd::Crd;
use super::field_selector::FieldSelector;
use super::kind::Kind;
use super::path::FieldPath;
use super::protocol::Start;
use super::rule::Rule;
use super::selector::Selector;
use super::webhook::{Conversion, Webhook};

/// The largest descriptor or declaration, in bytes, not counting CRDs.
pub const MAX_BYTES: usize = 256 << 10;

/// A checked descriptor.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Descriptor {
    pub version: Option<String>,
    pub description: Option<String>,
    pub watches: Vec<Watch>,
    pub controllers: Vec<Controller>,
    pub writes: Vec<Write>,
    pub rules: Vec<Rule>,
    /// What its requests, and the watches that its reads start, may reach.
    pub role: Vec<Rule>,
    pub handler: bool,
    pub mapper: bool,
    pub reuse: bool,
    /// One instance serves all its calls but those of webhooks. It implies `reuse`.
    pub single: bool,
    pub crds: Vec<Crd>,
    pub webhooks: Vec<Webhook>,
    pub conversions: Vec<Conversion>,
}

/// Controllers that a key declares at run time.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub name: String,
    /// The plugin's own watches and writes, and after them the declared ones.
    pub descriptor: Descriptor,
    pub parameters: Value,
}

/// Which objects a watch or a write reaches.
#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    pub kind: Kind,
    /// The plugin's word; the API server has the last.
    pub cluster_scoped: bool,
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub members: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Watch {
    pub name: String,
    pub reach: Reach,
    pub labels: Selector,
    pub fields: FieldSelector,
    pub metadata_only: bool,
    pub chosen: Fields,
    pub optional: bool,
    /// Absent if every change counts.
    pub changes: Option<Changes>,
    pub indexes: Vec<(String, Index)>,
    /// Its events go to the mapper.
    pub mapped: bool,
    /// The indexes whose values the mapper gives.
    pub mapped_indexes: Vec<String>,
}

/// The changes that wake keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Changes {
    pub generation: bool,
    pub labels: bool,
    pub fields: Vec<FieldPath>,
}

/// What an index files objects under. Equal definitions share one index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    Field(FieldPath),
    Label(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Controller {
    pub name: String,
    /// A position in `watches`, as `owns` holds too. Absent for a singleton, and if it is `mapped`.
    pub primary: Option<usize>,
    /// Its keys have no objects. They come from the mapper, and nothing else wakes them.
    pub mapped: bool,
    pub wake_on_own_writes: bool,
    pub owns: Vec<usize>,
    pub finalizer: Option<String>,
    pub previous: bool,
    pub debounce: Option<Debounce>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Debounce {
    pub quiet: Duration,
    pub longest: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub reach: Reach,
    pub subresource: Option<String>,
    pub verbs: Vec<Verb>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

/// Names the field and the fault.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Descriptor {
    /// Reads what the plugin called `plugin` gave.
    pub fn parse(plugin: &str, json: &str) -> Result<Self, Error> {
        wire::descriptor(plugin, json).map_err(Error)
    }

    /// Whether it has a webhook for admission or for conversion.
    pub fn has_webhooks(&self) -> bool {
        !self.webhooks.is_empty() || !self.conversions.is_empty()
    }
}

impl Declaration {
    pub fn parse(plugin: &str, base: &Descriptor, json: &str) -> Result<Self, Error> {
        wire::declaration(plugin, base, json).map_err(Error)
    }
}

impl Watch {
    /// The watch that a read of `kind` starts. `namespaces` count only if the kind has any.
    pub fn started(kind: Kind, namespaced: bool, start: &Start) -> Result<Self, Error> {
        wire::started(kind, namespaced, start).map_err(Error)
    }

    /// Whether the gate waits for it.
    pub fn is_required(&self) -> bool {
        !self.optional && !self.reach.members
    }
}

impl Controller {
    /// Whether it has one key, which is empty.
    pub fn is_singleton(&self) -> bool {
        self.primary.is_none() && !self.mapped
    }
}

impl Verb {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Create => "create",
            Self::Patch => "patch",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
        }
    }
}

/// Whether a finalizer is one that the plugin called `plugin` may have added.
pub fn is_finalizer_of(plugin: &str, finalizer: &str) -> bool {
    let name = finalizer.strip_prefix("berth.dev/");
    name.and_then(|name| name.split('.').next()) == Some(plugin)
}
