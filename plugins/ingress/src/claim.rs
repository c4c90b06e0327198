//! What an Ingress or a Redirect asks for, checked.

use std::collections::BTreeSet;

use berth_sdk::prelude::*;
use k8s_openapi::api::networking::v1::{HTTPIngressPath, Ingress, IngressBackend, IngressTLS};
use serde::Deserialize;

use crate::word::Word;

/// The most routes, and the most TLS hosts, that one object may have.
const MOST: usize = 500;

#[derive(Deserialize)]
pub struct Redirect {
    spec: RedirectSpec,
}
resource!(Redirect, "examples.berth.dev/v1", "Redirect");

#[derive(Deserialize)]
struct RedirectSpec {
    host: String,
    to: String,
    #[serde(default)]
    permanent: bool,
}

#[derive(Default)]
pub struct Claim {
    pub routes: Vec<Route>,
    /// Hosts, each with the name of its Secret.
    pub tls: Vec<(Word, Word)>,
    /// What was left out, and why.
    pub problems: Vec<String>,
}

pub struct Route {
    /// `None` for requests that match no host.
    pub host: Option<Word>,
    pub matcher: Matcher,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Matcher {
    Exact(Word),
    /// It ends in a slash.
    Prefix(Word),
    /// What nothing else matches.
    Rest,
}

pub enum Target {
    Service { name: Word, port: Port },
    Redirect { to: Word, permanent: bool },
}

pub enum Port {
    Number(i32),
    Name(String),
}

impl Claim {
    /// `None` if the Ingress is of another class.
    pub fn of_ingress(ingress: Ingress, class: Option<&str>) -> Option<Self> {
        let spec = ingress.spec?;
        if class.is_some() && spec.ingress_class_name.as_deref() != class {
            return None;
        }
        let (mut claim, rules) = (Self::default(), spec.rules.unwrap_or_default());
        let default = spec.default_backend.as_ref();
        if rules.is_empty() {
            claim.add_rest(None, default);
        }
        for rule in rules {
            let host = rule.host.as_deref().filter(|host| !host.is_empty());
            for path in rule.http.iter().flat_map(|http| &http.paths) {
                claim.add(route(host, matcher(path), &path.backend));
            }
            claim.add_rest(host, default);
        }
        let routed: BTreeSet<_> =
            claim.routes.iter().filter_map(|route| route.host.clone()).collect();
        for tls in spec.tls.unwrap_or_default() {
            if claim.routes.len() <= MOST && claim.tls.len() <= MOST {
                claim.add_tls(tls, &routed);
            }
        }
        if claim.routes.len() > MOST || claim.tls.len() > MOST {
            let problems = vec![format!("it has over {MOST} routes or TLS hosts")];
            claim = Self { problems, ..Self::default() };
        }
        Some(claim)
    }

    pub fn of_redirect(Redirect { spec }: Redirect) -> Self {
        let mut claim = Self::default();
        claim.add(Word::host(&spec.host).and_then(|host| {
            let target = Target::Redirect { to: Word::url(&spec.to)?, permanent: spec.permanent };
            Ok(Route { host: Some(host), matcher: Matcher::Prefix(Word::path("/")?), target })
        }));
        claim
    }

    /// nginx picks a certificate by server, so each routed host that the entry covers needs it.
    fn add_tls(&mut self, tls: IngressTLS, routed: &BTreeSet<Word>) {
        let secret = match Word::name(&tls.secret_name.unwrap_or_default()) {
            Ok(secret) => secret,
            Err(problem) => return self.problems.push(format!("tls: {problem}")),
        };
        let named = tls.hosts.unwrap_or_default();
        let mut hosts = BTreeSet::new();
        for host in &named {
            match Word::host(host) {
                Ok(host) => drop(hosts.insert(host)),
                Err(problem) => self.problems.push(format!("tls: {problem}")),
            }
        }
        let domains: BTreeSet<_> =
            named.iter().filter_map(|host| host.strip_prefix("*.")).collect();
        let covered = |host: &&Word| {
            named.is_empty()
                || host.as_str().split_once('.').is_some_and(|(_, domain)| domains.contains(domain))
        };
        hosts.extend(routed.iter().filter(covered).cloned());
        self.tls.extend(hosts.into_iter().map(|host| (host, secret.clone())));
    }

    fn add_rest(&mut self, host: Option<&str>, backend: Option<&IngressBackend>) {
        if let Some(backend) = backend {
            self.add(route(host, Ok(Matcher::Rest), backend));
        }
    }

    fn add(&mut self, route: Result<Route, String>) {
        match route {
            Ok(route) => self.routes.push(route),
            Err(problem) => self.problems.push(problem),
        }
    }
}

fn matcher(path: &HTTPIngressPath) -> Result<Matcher, String> {
    let text = path.path.as_deref().filter(|text| !text.is_empty()).unwrap_or("/");
    match path.path_type.as_str() {
        "Exact" => Word::path(text).map(Matcher::Exact),
        _ => Word::path(&format!("{}/", text.trim_end_matches('/'))).map(Matcher::Prefix),
    }
}

fn route(
    host: Option<&str>,
    matcher: Result<Matcher, String>,
    backend: &IngressBackend,
) -> Result<Route, String> {
    let service = backend.service.as_ref().ok_or("a backend must be a Service")?;
    let port = service.port.clone().unwrap_or_default();
    let port = port.number.map(Port::Number).or(port.name.map(Port::Name));
    let port = port.ok_or("a backend must have a port")?;
    Ok(Route {
        host: host.map(Word::host).transpose()?,
        matcher: matcher?,
        target: Target::Service { name: Word::name(&service.name)?, port },
    })
}
