//! Asking an API server about the kinds that are needed, one group and version at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use berth_model::kind::Kind;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use super::Cluster;
use crate::cluster::{Failure, Request, RequestKind};

pub(super) const DEADLINE: Duration = Duration::from_secs(15);
/// How long an answer is believed if it has the kind, and if it lacks it.
const HIT_AGE: Duration = Duration::from_secs(600);
const MISS_AGE: Duration = Duration::from_millis(500);
/// Run-time controllers can name any number of groups.
const MAX_GROUPS: usize = 4096;

/// What the server says of a kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Served {
    pub resource: String,
    pub namespaced: bool,
    pub has_status: bool,
    /// `list` or `watch`, if the server names the kind's verbs and that is not among them.
    pub missing_verb: Option<&'static str>,
}

#[derive(Default)]
pub(super) struct Discovery {
    /// By apiVersion. The inner lock makes concurrent callers share one request.
    groups: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Answer>>>>>,
}

struct Answer {
    at: Instant,
    resources: Result<Vec<Resource>, Failure>,
}

#[derive(Deserialize)]
pub(super) struct ResourceList {
    pub resources: Option<Vec<Resource>>,
}

#[derive(Deserialize)]
pub(super) struct Resource {
    pub name: String,
    pub kind: String,
    pub verbs: Option<Vec<String>>,
    namespaced: bool,
}

impl Cluster {
    /// Confirms that the server has `kind`, under the resource that it names. Grants are by
    /// resource, so another plural is never taken in its place.
    pub async fn resolve(&self, kind: &Kind) -> Result<Served, Failure> {
        let served = self.discover(kind).await?;
        if served.resource == kind.resource() {
            return Ok(served);
        }
        self.forget(kind);
        Err(Failure::not_served(format!(
            "{} is served as {:?}, not {:?}; declare that as its resource",
            kind.kind(),
            served.resource,
            kind.resource()
        )))
    }

    /// [`Self::resolve`] for a plugin's call, which a member must not hold up.
    pub async fn resolve_in_turn(self: &Arc<Self>, kind: &Kind) -> Result<Served, Failure> {
        let slot = self.discovery.groups.lock().get(kind.api_version()).cloned();
        let known = slot.and_then(|slot| slot.try_lock().ok()?.as_ref()?.recall(kind)?.ok());
        match known.filter(|served| served.resource == kind.resource()) {
            Some(served) => Ok(served),
            None => self.turn(RequestKind::ReadOnly).await?.run(self.resolve(kind)).await,
        }
    }

    /// Finds `kind` by its name, whatever its plural.
    pub async fn discover(&self, kind: &Kind) -> Result<Served, Failure> {
        self.ask(kind, |answer| answer.recall(kind).is_some(), |answer| answer.find(kind)).await
    }

    /// The kind that is served as the resource of `given`, and whether it is namespaced.
    pub async fn kind_of(&self, given: &Kind) -> Result<(Kind, bool), Failure> {
        let find = |answer: &Answer| {
            let resources = answer.resources.as_ref().map_err(Failure::clone)?;
            let found = resources.iter().find(|it| it.name == given.resource()).and_then(|it| {
                Some((
                    Kind::new(given.api_version(), &it.kind, Some(&it.name)).ok()?,
                    it.namespaced,
                ))
            });
            found.ok_or_else(|| {
                let (resource, api_version) = (given.resource(), given.api_version());
                Failure::not_served(format!(
                    "the server has no resource {resource} in {api_version}"
                ))
            })
        };
        let believed =
            |it: &Answer| it.at.elapsed() < if find(it).is_ok() { HIT_AGE } else { MISS_AGE };
        self.ask(given, believed, find).await
    }

    /// Whether the server says, as of now, that it has `kind` but not this subresource of it.
    pub async fn lacks_subresource(&self, kind: &Kind, subresource: &str) -> bool {
        let name = format!("{}/{subresource}", kind.resource());
        self.ask(
            kind,
            |answer| answer.at.elapsed() < MISS_AGE,
            |answer| {
                let mut resources = answer.resources.iter().flatten();
                answer.find(kind).is_ok() && resources.all(|resource| resource.name != name)
            },
        )
        .await
    }

    /// Reads what the server says of the group of `kind`: its last answer, if that is `believed`.
    async fn ask<T>(
        &self,
        kind: &Kind,
        believed: impl Fn(&Answer) -> bool,
        read: impl Fn(&Answer) -> T,
    ) -> T {
        let slot = {
            let mut groups = self.discovery.groups.lock();
            if groups.len() >= MAX_GROUPS {
                groups.clear();
            }
            groups.entry(kind.api_version().to_owned()).or_default().clone()
        };
        let mut slot = slot.lock().await;
        if let Some(answer) = slot.as_ref().filter(|answer| believed(answer)) {
            return read(answer);
        }
        let resources = match self.fetch(&Request::get(kind.root()).timeout(DEADLINE)).await {
            Ok(ResourceList { resources }) => Ok(resources.unwrap_or_default()),
            Err(failure) if failure.code == Some(404) => Ok(Vec::new()),
            Err(failure) => Err(failure),
        };
        read(slot.insert(Answer { at: Instant::now(), resources }))
    }

    /// Makes the next look-up of `kind` ask the server.
    pub fn forget(&self, kind: &Kind) {
        self.discovery.groups.lock().remove(kind.api_version());
    }
}

impl Answer {
    /// What it says of `kind`, unless it is too old to be believed.
    fn recall(&self, kind: &Kind) -> Option<Result<Served, Failure>> {
        let found = self.find(kind);
        (self.at.elapsed() < if found.is_ok() { HIT_AGE } else { MISS_AGE }).then_some(found)
    }

    fn find(&self, kind: &Kind) -> Result<Served, Failure> {
        let resources = self.resources.as_ref().map_err(Failure::clone)?;
        let named = resources.iter().filter(|r| r.kind == kind.kind() && !r.name.contains('/'));
        let resource = named.min_by_key(|r| r.name != kind.resource()).ok_or_else(|| {
            let (name, api_version) = (kind.kind(), kind.api_version());
            Failure::not_served(format!("the server has no kind {name} in {api_version}"))
        })?;
        let is_status = |r: &Resource| r.name.strip_suffix("/status") == Some(&resource.name);
        let verbs = resource.verbs.as_deref().unwrap_or_default();
        let is_missing = |verb: &&str| !verbs.is_empty() && !verbs.iter().any(|it| it == verb);
        Ok(Served {
            resource: resource.name.clone(),
            namespaced: resource.namespaced,
            has_status: resources.iter().any(is_status),
            missing_verb: ["list", "watch"].into_iter().find(is_missing),
        })
    }
}
