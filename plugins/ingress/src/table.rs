//! All claims, merged into what nginx will serve.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use berth_sdk::Result;

use crate::backends::Cluster;
use crate::claim::{Claim, Matcher, Route, Target};
use crate::render;
use crate::word::Word;

/// A ConfigMap holds 1 MiB. One that would hold more would be refused, and no route could change.
const FILE_BYTES: usize = 1000 << 10;
/// So that no one object can use up the file.
const CLAIM_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Table {
    /// By host. `None` serves requests that match no host.
    pub servers: BTreeMap<Option<Word>, Server>,
    pub upstreams: BTreeMap<String, BTreeSet<SocketAddr>>,
    /// At least as many as the claims so far take in the file.
    bytes: usize,
}

#[derive(Default)]
pub struct Server {
    pub locations: BTreeMap<Matcher, Handling>,
    pub certificate: Option<Certificate>,
}

pub enum Handling {
    Proxy { upstream: String },
    Redirect { to: Word, permanent: bool },
    Unavailable,
}

pub struct Certificate {
    pub namespace: Word,
    pub secret: Word,
    pub version: u64,
}

impl Table {
    /// Adds what earlier claims have left free, or nothing if that is too large. Gives the claim's
    /// problems.
    pub fn add(
        &mut self,
        namespace: &str,
        claim: Claim,
        cluster: &mut impl Cluster,
    ) -> Result<Vec<String>> {
        let Claim { routes, tls, mut problems } = claim;
        let namespace = match Word::name(namespace) {
            Ok(namespace) => namespace,
            Err(problem) => return Ok(vec![problem]),
        };
        let mut part = Self::default();
        for route in routes {
            problems.extend(self.add_route(&mut part, &namespace, route, cluster)?);
        }
        for (host, secret) in tls {
            let Some(version) = cluster.secret_version(&namespace, &secret)? else {
                problems.push(format!("there is no TLS Secret {secret}, so {host} has no HTTPS"));
                continue;
            };
            let (namespace, version) = (namespace.clone(), version.parse().unwrap_or_default());
            let server = part.servers.entry(Some(host)).or_default();
            server.certificate.get_or_insert(Certificate { namespace, secret, version });
        }

        let bytes = render::size(&part);
        if bytes > CLAIM_BYTES {
            return Ok(vec!["it would take over 128 KiB of nginx.conf, and is left out".into()]);
        }
        if self.bytes + bytes > FILE_BYTES {
            return Ok(vec!["nginx.conf is full, so it is left out".into()]);
        }
        self.bytes += bytes;
        self.upstreams.extend(part.upstreams);
        for (host, Server { locations, certificate }) in part.servers {
            let server = self.servers.entry(host).or_default();
            server.locations.extend(locations);
            server.certificate = server.certificate.take().or(certificate);
        }
        Ok(problems)
    }

    /// Adds a route to `part`, and gives its problem if it has one.
    fn add_route(
        &self,
        part: &mut Self,
        namespace: &Word,
        Route { host, matcher, target }: Route,
        cluster: &mut impl Cluster,
    ) -> Result<Option<String>> {
        let taken = |table: &Self| {
            table.servers.get(&host).is_some_and(|server| server.locations.contains_key(&matcher))
        };
        if taken(self) || taken(part) {
            let host = host.as_ref().map_or("", Word::as_str);
            return Ok(match matcher {
                Matcher::Exact(path) | Matcher::Prefix(path) => {
                    Some(format!("{host}{path} already has a route"))
                }
                Matcher::Rest => None,
            });
        }
        let mut problem = None;
        let handling = match target {
            Target::Redirect { to, permanent } => Handling::Redirect { to, permanent },
            Target::Service { name, port } => {
                match cluster.ports(namespace, &name)?.iter().find(|known| known.is(&port)) {
                    Some(port) if !port.endpoints.is_empty() => {
                        let upstream = format!("{namespace}_{name}_{}", port.number);
                        if !self.upstreams.contains_key(&upstream) {
                            let entry = part.upstreams.entry(upstream.clone());
                            entry.or_insert_with(|| port.endpoints.clone());
                        }
                        Handling::Proxy { upstream }
                    }
                    Some(_) => Handling::Unavailable,
                    None => {
                        problem = Some(format!("there is no Service {name} with that port"));
                        Handling::Unavailable
                    }
                }
            }
        };
        part.servers.entry(host).or_default().locations.insert(matcher, handling);
        Ok(problem)
    }
}
