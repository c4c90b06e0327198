//! A function, and the objects that run it.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use berth_sdk::prelude::*;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{
    Container, ContainerPort, EnvVar, PodSpec, PodTemplateSpec, Service, ServicePort, ServiceSpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

/// Marks what the gateway made, and so may change and delete.
pub const LABEL: &str = "berth.dev/function";
const DEFAULT_PORT: u16 = 8080;

/// The body of a PUT.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Function {
    image: String,
    port: Option<NonZeroU16>,
    replicas: Option<u16>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

/// The part of a Deployment that the list shows.
#[derive(Deserialize)]
pub struct Deployed {
    metadata: Metadata,
    spec: Value,
    #[serde(default)]
    status: Value,
}

/// An entry of the list.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    name: String,
    image: Value,
    replicas: Value,
    available_replicas: u64,
}

/// Whether a Service can have this name.
pub fn is_name(name: &str) -> bool {
    name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

impl Function {
    /// Refuses what the API server would accept in a Deployment and then refuse in every Pod.
    pub fn checked(self) -> Result<Self> {
        if self.image.is_empty() || self.image.contains(char::is_whitespace) {
            return Err(Error::new("image must be the name of an image, without spaces"));
        }
        Ok(self)
    }

    pub fn deployment(&self, name: &str) -> Deployment {
        let env = self.env.iter().map(|(name, value)| EnvVar {
            name: name.clone(),
            value: Some(value.clone()),
            value_from: None,
        });
        let container = Container {
            name: "function".into(),
            image: Some(self.image.clone()),
            env: Some(env.collect()),
            ports: Some(vec![ContainerPort { container_port: self.port(), ..Default::default() }]),
            ..Default::default()
        };
        let pod = PodSpec {
            containers: vec![container],
            // Whoever may deploy a function does not thereby get the namespace's API token.
            automount_service_account_token: Some(false),
            ..Default::default()
        };
        let spec = DeploymentSpec {
            replicas: Some(self.replicas.unwrap_or(1).into()),
            selector: LabelSelector { match_labels: labels(name), match_expressions: None },
            template: PodTemplateSpec {
                metadata: Some(ObjectMeta { labels: labels(name), ..Default::default() }),
                spec: Some(pod),
            },
            ..Default::default()
        };
        Deployment { metadata: metadata(name), spec: Some(spec), status: None }
    }

    pub fn service(&self, name: &str) -> Service {
        let port = ServicePort {
            name: Some("http".into()),
            port: 80,
            target_port: Some(IntOrString::Int(self.port())),
            ..Default::default()
        };
        let spec =
            ServiceSpec { selector: labels(name), ports: Some(vec![port]), ..Default::default() };
        Service { metadata: metadata(name), spec: Some(spec), status: None }
    }

    fn port(&self) -> i32 {
        self.port.map_or(DEFAULT_PORT, NonZeroU16::get).into()
    }
}

fn labels(name: &str) -> Option<BTreeMap<String, String>> {
    Some([(LABEL.into(), name.into())].into())
}

fn metadata(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), labels: labels(name), ..Default::default() }
}

impl From<Deployed> for Summary {
    fn from(Deployed { metadata, spec, status }: Deployed) -> Self {
        Self {
            name: metadata.name,
            image: spec["template"]["spec"]["containers"][0]["image"].clone(),
            replicas: spec["replicas"].clone(),
            available_replicas: status["availableReplicas"].as_u64().unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(body: Value) -> Result<Function> {
        Function::deserialize(body)?.checked()
    }

    #[test]
    fn the_service_leads_to_the_deployment_s_port() {
        let function = function(json!({"image": "echo:1", "port": 9000})).unwrap();
        let (deployment, service) = (json!(function.deployment("a")), json!(function.service("a")));
        let template = &deployment["spec"]["template"];
        assert_eq!(service["spec"]["selector"], template["metadata"]["labels"]);
        assert_eq!(service["spec"]["ports"][0]["targetPort"], 9000);
        assert_eq!(
            json!(Summary::from(Deployed::deserialize(deployment).unwrap())),
            json!({"name": "a", "image": "echo:1", "replicas": 1, "availableReplicas": 0})
        );
    }

    #[test]
    fn a_function_that_could_never_run_is_refused() {
        for body in [
            json!({}),
            json!({"image": " a"}),
            json!({"image": "a", "port": 0}),
            json!({"image": "a", "replicas": -1}),
        ] {
            assert!(function(body.clone()).is_err(), "{body}");
        }
    }
}
