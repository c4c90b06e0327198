//! Every kind that an API server has, for work that cannot know its kinds beforehand.

use berth_model::kind::Kind;
use futures_util::StreamExt;
use serde::Deserialize;

use super::Cluster;
use super::discovery::{DEADLINE, ResourceList};
use crate::cluster::{Failure, Request};

const AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Catalog {
    /// Each resource once, in the most preferred version that serves it.
    pub kinds: Vec<Kind>,
    /// The apiVersions whose kinds are not all known, each with the cause.
    pub unknown: Vec<(String, String)>,
}

#[derive(Deserialize)]
struct GroupList {
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    /// The most preferred first.
    versions: Vec<Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    group_version: String,
}

impl Cluster {
    /// The kinds that support all of `verbs`. It fails only if the groups cannot be listed.
    pub async fn catalog(&self, verbs: &[&str]) -> Result<Catalog, Failure> {
        let list: GroupList = self.fetch(&Request::get("/apis".into()).timeout(DEADLINE)).await?;
        let versions = list.groups.into_iter().flat_map(|group| group.versions);
        let versions = ["v1".to_owned()].into_iter().chain(versions.map(|it| it.group_version));
        let answers = futures_util::stream::iter(versions)
            .map(|version| async move { (self.kinds_in(&version, verbs).await, version) });
        let (mut answers, mut catalog) = (answers.buffered(AT_ONCE), Catalog::default());
        while let Some((answer, version)) = answers.next().await {
            for kind in answer.unwrap_or_else(|cause| vec![Err(cause)]) {
                match kind {
                    Ok(kind) if catalog.kinds.iter().any(|known| known.same_resource(&kind)) => {}
                    Ok(kind) => catalog.kinds.push(kind),
                    Err(cause) => catalog.unknown.push((version.clone(), cause)),
                }
            }
        }
        Ok(catalog)
    }

    async fn kinds_in(
        &self,
        api_version: &str,
        verbs: &[&str],
    ) -> Result<Vec<Result<Kind, String>>, String> {
        let kind = |name, resource| {
            Kind::new(api_version, name, resource).map_err(|error| error.to_string())
        };
        let request = Request::get(kind("Any", None)?.root()).timeout(DEADLINE);
        let resources = match self.fetch(&request).await {
            Ok(ResourceList { resources }) => resources.unwrap_or_default(),
            // Its last CRD has gone since the groups were listed.
            Err(failure) if failure.code == Some(404) => Vec::new(),
            Err(failure) => return Err(failure.to_string()),
        };
        let wanted = resources.iter().filter(|resource| {
            let supports = |verb: &&str| resource.verbs.iter().flatten().any(|it| it == verb);
            !resource.name.contains('/') && verbs.iter().all(supports)
        });
        Ok(wanted.map(|resource| kind(&resource.kind, Some(&resource.name))).collect())
    }
}
