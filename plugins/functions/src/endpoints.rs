//! Where a function can be reached.

use std::net::SocketAddr;

use berth_sdk::prelude::*;
use serde::Deserialize;

/// Only the fields that a look-up needs, since every request decodes them.
#[derive(Deserialize)]
pub struct EndpointSlice {
    endpoints: Option<Vec<Endpoint>>,
    ports: Option<Vec<Port>>,
}
resource!(EndpointSlice, "discovery.k8s.io/v1", "EndpointSlice");

#[derive(Deserialize)]
struct Endpoint {
    addresses: Vec<String>,
    #[serde(default)]
    conditions: Conditions,
}

#[derive(Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
}

#[derive(Deserialize)]
struct Port {
    name: Option<String>,
    port: Option<u16>,
}

/// The ready endpoints, each once and in order, at the port named `http` or else the first.
pub fn ready(slices: impl Iterator<Item = Result<EndpointSlice>>) -> Result<Vec<SocketAddr>> {
    let mut ready = Vec::new();
    for slice in slices {
        let EndpointSlice { endpoints, ports } = slice?;
        let ports = ports.unwrap_or_default();
        let named = ports.iter().find(|port| port.name.as_deref() == Some("http"));
        let Some(port) = named.or(ports.first()).and_then(|port| port.port) else { continue };
        // Kubernetes says to take unknown readiness as ready, and gives only the first address a meaning.
        let endpoints = endpoints.into_iter().flatten();
        let addresses = (endpoints.filter(|endpoint| endpoint.conditions.ready != Some(false)))
            .filter_map(|endpoint| endpoint.addresses.first()?.parse().ok());
        ready.extend(addresses.map(|address| SocketAddr::new(address, port)));
    }
    ready.sort();
    ready.dedup();
    Ok(ready)
}

/// One at random: no state outlives a call, so there are no turns to take.
pub fn any(endpoints: &[SocketAddr]) -> Option<SocketAddr> {
    let number =
        berth_sdk::random(3).iter().fold(0, |number, byte| number << 8 | usize::from(*byte));
    Some(endpoints[number.checked_rem(endpoints.len())?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_ip_addresses_are_listed_once() {
        let ports = json!([{"name": "metrics", "port": 9}, {"name": "http", "port": 80}]);
        let slices = [
            json!({"ports": ports, "endpoints": [
                {"addresses": ["10.0.0.2"], "conditions": {"ready": true}},
                {"addresses": ["10.0.0.3"], "conditions": {"ready": false}},
                {"addresses": ["10.0.0.1"]},
            ]}),
            json!({"ports": [{"port": 80}], "endpoints": [
                {"addresses": ["10.0.0.1"]}, {"addresses": ["fd00::1"]}, {"addresses": ["example.com"]},
            ]}),
            json!({"ports": null, "endpoints": null}),
        ];
        let found =
            ready(slices.into_iter().map(|slice| Ok(serde_json::from_value(slice)?))).unwrap();
        assert_eq!(json!(found), json!(["10.0.0.1:80", "10.0.0.2:80", "[fd00::1]:80"]));
        assert!(found.contains(&any(&found).unwrap()));
        assert_eq!(any(&[]), None);
    }
}
