//! A kubeconfig's cluster and user, checked and ready to use.

use std::sync::Arc;

use http::header::{AUTHORIZATION, HeaderMap, HeaderValue, USER_AGENT};
use rustls::pki_types::ServerName;

use crate::address::Address;
use crate::auth::{Auth, Credential, Issuers};
use crate::file::Entry;
use crate::impersonation::Impersonation;
use crate::route::{Dialers, Route};
use crate::schema::{Cluster, User};
use crate::tls::{Identity, Trust};
use crate::{Error, proxy, variable};

const AGENT: &str = concat!("berth/", env!("CARGO_PKG_VERSION"));

pub struct Config {
    route: Route,
    /// What each request's path is appended to.
    base: String,
    headers: HeaderMap,
    impersonation: Impersonation,
    auth: Auth,
    /// The context's, or the Pod's if its service account is used.
    pub namespace: String,
    /// Where kubectl puts an object that names no namespace.
    pub object_namespace: String,
    pub(crate) warnings: Vec<String>,
}

impl Config {
    pub(crate) fn new(
        cluster: &Entry<Cluster>,
        user: &Entry<User>,
        issuers: &Issuers,
    ) -> Result<Self, Error> {
        let Cluster { certificate_authority: path, certificate_authority_data: data, .. } =
            &**cluster;
        let authorities = cluster.file_or_data("certificate-authority", path, data)?;
        let route = route(cluster, authorities.as_ref())?;
        let mut warnings = Vec::new();
        let auth = match Auth::check(user)? {
            offered if route.server.is_https() => {
                offered.load(cluster, &authorities.unwrap_or_default().1, issuers)?
            }
            offered => {
                let message = "it does not begin with https://, so the user's credentials are \
                               not sent, as with kubectl";
                warnings.extend(offered.is_any().then(|| cluster.fault("server", message)));
                Auth::default()
            }
        };
        let mut headers = route.headers();
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        headers.extend(route.server.authorization().map(|value| (AUTHORIZATION, value)));
        Ok(Self {
            base: route.server.origin() + route.server.path(),
            impersonation: Impersonation::of(user)?,
            warnings: warnings.iter().map(Error::to_string).collect(),
            namespace: String::new(),
            object_namespace: String::new(),
            route,
            headers,
            auth,
        })
    }

    /// The server's URL, without any credentials that it had.
    pub fn url(&self) -> &str {
        &self.base
    }

    /// The server's host, and its port if one is given.
    pub fn address(&self) -> &str {
        &self.route.server.authority
    }

    /// Who we are. A helper that this starts runs on if the future is dropped.
    pub async fn credential(&self) -> Result<Arc<Credential>, Error> {
        self.auth.credential().await
    }

    /// Asks the helper anew, after the server has answered 401. The error is the helper's.
    pub async fn replace(&self, refused: &Arc<Credential>) -> Result<(), Error> {
        self.auth.replace(refused).await
    }

    pub fn dialers(&self, identity: Option<&Identity>) -> Dialers {
        self.route.dialers(identity)
    }

    /// Addresses a request that has only a path, and says who sends it.
    pub fn prepare<B>(
        &self,
        request: &mut http::Request<B>,
        credential: &Credential,
    ) -> Result<(), http::Error> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = [&self.base, path].concat().try_into()?;
        let headers = request.headers_mut();
        if let Some(authorization) = &credential.authorization {
            headers.insert(AUTHORIZATION, authorization.clone());
        }
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        self.impersonation.apply(headers);
        Ok(())
    }
}

fn route(
    cluster: &Entry<Cluster>,
    authorities: Option<&(String, Vec<u8>)>,
) -> Result<Route, Error> {
    let is_usable = |server: &Address| {
        ["http", "https"].contains(&server.scheme())
            && (cluster.server.contains("://") || server.path().is_empty())
    };
    let server = Address::parse(&cluster.server).filter(is_usable).ok_or_else(|| {
        cluster.fault("server", "expected a url such as https://api.example.com:6443")
    })?;
    let proxy = match cluster.proxy_url.as_str() {
        "" => {
            proxy::from_environment(&server, variable).map_err(|it| cluster.fault("server", it))?
        }
        url => {
            let is_known = |it: &Address| ["http", "https", "socks5"].contains(&it.scheme());
            let proxy = Address::parse(url).filter(|it| url.contains("://") && is_known(it));
            let message = "expected a url that begins with http://, https:// or socks5://";
            Some(proxy.ok_or_else(|| cluster.fault("proxy-url", message))?)
        }
    };
    if !server.is_https() {
        return Ok(Route { server, proxy, trust: Trust::System, server_name: None });
    }
    let trust = match (authorities, cluster.insecure_skip_tls_verify) {
        (None, true) => Trust::Anyone,
        (None, false) => Trust::System,
        (Some((field, _)), true) => {
            return Err(cluster.fault(field, "insecure-skip-tls-verify is set too; remove one"));
        }
        (Some((field, pem)), false) => Trust::of(pem).map_err(|it| cluster.fault(field, it))?,
    };
    let name = Some(cluster.tls_server_name.trim_matches(['[', ']'])).filter(|it| !it.is_empty());
    let server_name = name.and_then(|name| ServerName::try_from(name.to_owned()).ok());
    if name.is_some() && server_name.is_none() && !cluster.insecure_skip_tls_verify {
        return Err(cluster.fault("tls-server-name", "expected a DNS name or an IP address"));
    }
    Ok(Route { server, proxy, trust, server_name })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn config(cluster: Value, user: Value) -> Result<Config, Error> {
        let invalid = |error: serde_json::Error| Error::in_environment(error);
        let cluster = serde_json::from_value(cluster).map_err(invalid)?;
        let user = serde_json::from_value(user).map_err(invalid)?;
        Config::new(&Entry::implied(&cluster), &Entry::implied(&user), &Issuers::default())
    }

    fn prepared(config: &Config) -> http::Request<()> {
        let mut request = http::Request::get("/api?watch=1").body(()).unwrap();
        let Auth::Fixed(credential) = &config.auth else { panic!("it has a helper") };
        config.prepare(&mut request, credential).unwrap();
        request
    }

    #[test]
    fn a_request_keeps_the_servers_path_and_has_credentials_only_over_tls() {
        for (server, uri, authorization) in [
            ("https://a:443/k8s/c-1/?x#y", "https://a:443/k8s/c-1/api?watch=1", Some("Bearer t")),
            ("HTTPS://[::1]", "https://[::1]/api?watch=1", Some("Bearer t")),
            ("https://u:p%40@a", "https://a/api?watch=1", Some("Basic dTpwQA==")),
            ("localhost:8001/", "http://localhost:8001/api?watch=1", None),
        ] {
            let cluster = json!({"server": server, "proxy-url": "http://proxy"});
            let config = config(cluster, json!({"token": "t"})).unwrap();
            let request = prepared(&config);
            assert_eq!(request.uri(), uri);
            let sent = request.headers().get(AUTHORIZATION).map(|it| it.to_str().unwrap());
            assert_eq!(sent, authorization);
            assert_eq!(config.warnings.len(), usize::from(authorization.is_none()));
        }
    }

    #[test]
    fn no_text_in_any_field_panics() {
        let pieces = [
            "https://",
            "http://",
            "socks5://",
            "://",
            "a",
            "b.c",
            ":",
            "443",
            "99999",
            "@",
            "/",
            "[",
            "]",
            "::1",
            "%",
            "%25",
            " ",
            "\n",
            "\0",
            "é",
            "?",
            "#",
            "*",
            "..",
            "\\",
            "{",
            "\"",
            "^",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut usable = 0;
        for _ in 0..20_000 {
            let mut text = |start: &str| match random.u8(..4) {
                0 | 1 => start.to_owned(),
                kept => {
                    let rest = (0..random.u8(..6)).map(|_| random.choice(pieces).unwrap());
                    [if kept == 2 { start } else { "" }].into_iter().chain(rest).collect()
                }
            };
            let cluster = json!({
                "server": text("https://a"), "proxy-url": text("socks5://a"), "tls-server-name": text(""),
            });
            let user =
                json!({"token": text(""), "as": text("a"), "as-user-extra": {text("k"): ["v"]}});
            if let Ok(config) = config(cluster, user) {
                assert!(prepared(&config).uri().host().is_some());
                usable += 1;
            }
        }
        assert!(usable > 1000, "{usable}");
    }
}
