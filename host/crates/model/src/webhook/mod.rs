//! Admission and conversion webhooks: what a plugin declares, and what the API server is told.

pub mod admission;
pub mod configuration;
pub mod conversion;
mod mutation;
pub mod system;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::descriptor::Reach;
use crate::kind::Kind;
use crate::name;
use crate::selector::Selector;

#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    pub name: String,
    /// Never `Conversion`.
    pub purpose: Purpose,
    pub reach: Reach,
    pub subresource: Option<String>,
    /// Sorted, and never empty.
    pub operations: Vec<Operation>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub match_conditions: Vec<MatchCondition>,
    pub failure_policy: FailurePolicy,
    pub reinvocation_policy: ReinvocationPolicy,
    pub timeout_seconds: u8,
    /// Positions in the descriptor's watches.
    pub reads: Arc<[usize]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Conversion {
    /// One resource, in two or more versions.
    pub kinds: Vec<Kind>,
    /// The plugin runs without it where it cannot be served.
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    #[default]
    Validating,
    Mutating,
    Conversion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ReinvocationPolicy {
    #[default]
    Never,
    IfNeeded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MatchCondition {
    pub name: String,
    pub expression: String,
}

/// Where a webhook is served: `/validate/PLUGIN/NAME`, `/mutate/PLUGIN/NAME` or `/convert/PLUGIN/CRD`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    pub purpose: Purpose,
    pub plugin: String,
    pub name: String,
}

impl Webhook {
    pub fn path(&self, plugin: &str) -> Path {
        Path { purpose: self.purpose, plugin: plugin.to_owned(), name: self.name.clone() }
    }

    /// As in a rule: `pods`, `pods/status`.
    pub fn resource(&self) -> String {
        let resource = self.reach.kind.resource();
        self.subresource.as_ref().map_or(resource.to_owned(), |it| format!("{resource}/{it}"))
    }
}

impl Conversion {
    /// The name of its CRD.
    pub fn crd(&self) -> String {
        self.kinds[0].qualified()
    }

    pub fn path(&self, plugin: &str) -> Path {
        Path::of_conversion(plugin, &self.crd())
    }

    pub fn has_version(&self, version: &str) -> bool {
        self.kinds.iter().any(|kind| kind.version() == version)
    }

    pub fn knows(&self, api_version: &str) -> bool {
        self.kinds.iter().any(|kind| kind.api_version() == api_version)
    }
}

impl Purpose {
    fn verb(self) -> &'static str {
        match self {
            Self::Validating => "validate",
            Self::Mutating => "mutate",
            Self::Conversion => "convert",
        }
    }
}

impl Path {
    pub fn of_conversion(plugin: &str, crd: &str) -> Self {
        Self { purpose: Purpose::Conversion, plugin: plugin.to_owned(), name: crd.to_owned() }
    }

    /// Its line in `/readyz`. A webhook's name has no dots, and a CRD's has.
    pub fn check(&self) -> String {
        format!("webhook-{}.{}", self.plugin, self.name)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{}/{}/{}", self.purpose.verb(), self.plugin, self.name)
    }
}

/// It reads the last three segments, so a whole URL will do.
impl FromStr for Path {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut segments = text.rsplit('/');
        let [name, plugin, verb] = [(); 3].map(|()| segments.next().unwrap_or_default());
        let all = [Purpose::Validating, Purpose::Mutating, Purpose::Conversion];
        let purpose = all.into_iter().find(|it| it.verb() == verb);
        let purpose =
            purpose.filter(|_| name::is_dns_label(plugin) && name::is_dns_subdomain(name));
        Ok(Self { purpose: purpose.ok_or(())?, plugin: plugin.to_owned(), name: name.to_owned() })
    }
}

#[cfg(test)]
mod tests;
