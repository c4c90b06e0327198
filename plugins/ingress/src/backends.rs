//! The Services and Secrets that routes name.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use berth_sdk::prelude::*;
use k8s_openapi::api::core::v1::{Secret, Service};
pub use k8s_openapi::api::discovery::v1::EndpointSlice;

use crate::claim::Port;
use crate::word::Word;

/// The most endpoints that one port of a Service gets.
const MOST_ENDPOINTS: usize = 1000;

/// What routing needs from the cluster.
pub trait Cluster {
    /// A Service's ports. There are none if there is no such Service.
    fn ports(&mut self, namespace: &Word, service: &Word) -> Result<&[ServicePort]>;

    /// The resourceVersion of a TLS Secret, if there is one.
    fn secret_version(&self, namespace: &Word, secret: &Word) -> Result<Option<String>>;
}

pub struct ServicePort {
    pub name: String,
    pub number: i32,
    pub endpoints: BTreeSet<SocketAddr>,
}

/// Reads Berth's caches, and each Service only once.
#[derive(Default)]
pub struct Cached(BTreeMap<(Word, Word), Vec<ServicePort>>);

impl Cluster for Cached {
    fn ports(&mut self, namespace: &Word, service: &Word) -> Result<&[ServicePort]> {
        let key = (namespace.clone(), service.clone());
        if !self.0.contains_key(&key) {
            self.0.insert(key.clone(), read_ports(namespace.as_str(), service.as_str())?);
        }
        Ok(&self.0[&key])
    }

    fn secret_version(&self, namespace: &Word, secret: &Word) -> Result<Option<String>> {
        let secret = cache::<Meta<Secret>>().namespace(namespace.as_str()).get(secret.as_str())?;
        Ok(secret.map(|secret| secret.resource_version.clone()))
    }
}

fn read_ports(namespace: &str, name: &str) -> Result<Vec<ServicePort>> {
    let service = cache::<Service>().namespace(namespace).get_raw(name)?;
    let service = service.and_then(|raw| raw.decode().inspect_err(|error| warn!("{error}")).ok());
    let mut ports = service.map(tcp_ports).unwrap_or_default();
    let slices = cache::<EndpointSlice>().namespace(namespace).by_index("service", name);
    for slice in slices.skip_undecodable() {
        add_endpoints(&mut ports, &slice?);
    }
    Ok(ports)
}

fn tcp_ports(service: Service) -> Vec<ServicePort> {
    let ports = service.spec.and_then(|spec| spec.ports).unwrap_or_default().into_iter();
    (ports.filter(|port| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP")))
        .map(|port| ServicePort {
            name: port.name.unwrap_or_default(),
            number: port.port,
            endpoints: BTreeSet::new(),
        })
        .collect()
}

fn add_endpoints(ports: &mut [ServicePort], slice: &EndpointSlice) {
    // Kubernetes says to take unknown readiness as ready, and gives only the first address a meaning.
    let ready: Vec<_> = (slice.endpoints.iter())
        .filter(|endpoint| endpoint.conditions.as_ref().and_then(|is| is.ready) != Some(false))
        .filter_map(|endpoint| endpoint.addresses.first()?.parse().ok())
        .collect();
    for offered in slice.ports.iter().flatten() {
        let name = offered.name.as_deref().unwrap_or_default();
        let number =
            offered.port.and_then(|port| u16::try_from(port).ok()).filter(|port| *port > 0);
        if let Some((port, number)) = ports.iter_mut().find(|port| port.name == name).zip(number) {
            let room = MOST_ENDPOINTS - port.endpoints.len();
            port.endpoints.extend(ready.iter().take(room).map(|ip| SocketAddr::new(*ip, number)));
        }
    }
}

impl ServicePort {
    pub fn is(&self, port: &Port) -> bool {
        match port {
            Port::Number(number) => self.number == *number,
            Port::Name(name) => self.name == *name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_gets_the_ready_addresses_of_the_slice_port_with_its_name() {
        let service = json!({"spec": {"ports": [
            {"name": "dns", "port": 80, "protocol": "UDP"}, {"name": "web", "port": 80},
        ]}});
        let slice = json!({
            "addressType": "IPv4",
            "ports": [{"name": "dns", "port": 53}, {"name": "web", "port": 8080}],
            "endpoints": [
                {"addresses": ["10.0.0.1"]},
                {"addresses": ["10.0.0.2"], "conditions": {"ready": false}},
                {"addresses": ["evil.example; daemon off"]},
            ],
        });
        let mut ports = tcp_ports(serde_json::from_value(service).unwrap());
        add_endpoints(&mut ports, &serde_json::from_value(slice).unwrap());
        let [port] = ports.as_slice() else { panic!("one port is TCP") };
        assert!(port.is(&Port::Number(80)) && port.is(&Port::Name("web".into())));
        assert_eq!(json!(port.endpoints), json!(["10.0.0.1:8080"]));
    }
}
