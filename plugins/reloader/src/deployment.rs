//! The parts of a Deployment that name ConfigMaps and Secrets.

use std::collections::BTreeSet;
use std::fmt;

use berth_sdk::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Deployment {
    pub metadata: Metadata,
    pub spec: Spec,
}
resource!(Deployment, "apps/v1", "Deployment");

#[derive(Deserialize)]
pub struct Spec {
    pub template: Template,
}

#[derive(Deserialize)]
pub struct Template {
    #[serde(default)]
    pub metadata: Metadata,
    spec: Pod,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pod {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    volumes: Vec<Use>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    env: Vec<Variable>,
    env_from: Vec<Use>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Variable {
    value_from: Option<Use>,
}

/// A volume, a part of a projected volume, or a source of variables: they differ only in spelling.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Use {
    #[serde(alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Named,
    #[serde(alias = "secretRef", alias = "secretKeyRef")]
    secret: Named,
    projected: Projected,
}

#[derive(Default, Deserialize)]
struct Projected {
    /// The API server writes an empty list here as `null`.
    sources: Option<Vec<Use>>,
}

#[derive(Default, Deserialize)]
struct Named {
    #[serde(alias = "secretName")]
    name: Option<String>,
}

/// An object that the Pods use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source<'a> {
    ConfigMap(&'a str),
    Secret(&'a str),
}

impl Deployment {
    pub fn sources(&self) -> BTreeSet<Source<'_>> {
        let pod = &self.spec.template.spec;
        let variables = pod.containers.iter().chain(&pod.init_containers).flat_map(|container| {
            let single = container.env.iter().filter_map(|variable| variable.value_from.as_ref());
            single.chain(&container.env_from)
        });
        let projected = pod.volumes.iter().flat_map(|volume| &volume.projected.sources).flatten();
        let uses = variables.chain(&pod.volumes).chain(projected);
        uses.flat_map(|Use { config_map, secret, .. }| {
            let config_map = config_map.name.as_deref().map(Source::ConfigMap);
            config_map.into_iter().chain(secret.name.as_deref().map(Source::Secret))
        })
        .collect()
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ConfigMap(name) => write!(f, "configmap/{name}"),
            Self::Secret(name) => write!(f, "secret/{name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_using_an_object_is_found_once() {
        let pod = json!({
            "initContainers": [{"envFrom": [{"configMapRef": {"name": "a"}}, {"secretRef": {"name": "a"}}]}],
            "containers": [{"env": [
                {"name": "PLAIN", "value": "x"},
                {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                {"valueFrom": {"configMapKeyRef": {"name": "b", "key": "k"}}},
                {"valueFrom": {"secretKeyRef": {"name": "b", "key": "k"}}},
            ]}],
            "volumes": [
                {"name": "scratch", "emptyDir": {}},
                {"configMap": {"name": "a"}},
                {"configMap": {"name": "c"}},
                {"secret": {"secretName": "c"}},
                {"projected": {"sources": [{"configMap": {"name": "d"}}, {"secret": {"name": "d"}}]}},
                {"projected": {"sources": null}},
            ],
        });
        let deployment = json!({"metadata": {}, "spec": {"template": {"spec": pod}}});
        let deployment = Deployment::deserialize(deployment).unwrap();
        let found: Vec<_> = deployment.sources().iter().map(Source::to_string).collect();
        assert_eq!(
            found.join(" "),
            "configmap/a configmap/b configmap/c configmap/d secret/a secret/b secret/c secret/d"
        );
    }
}
