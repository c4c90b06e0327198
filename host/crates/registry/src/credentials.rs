//! Who the host is to a registry.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use oci_client::secrets::RegistryAuth;
use serde::Deserialize;

use crate::error::{Cause, Error};

/// What Docker calls its own registry in its files.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// It has no `Debug`: it is never logged.
#[derive(Clone, Hash)]
pub enum Credentials {
    /// Those of `docker login` for the user of this process, with their helpers.
    Docker,
    /// A pull Secret, by its name: its `.dockerconfigjson`, or why there is none. No helper is run for it.
    Secret(String, Result<Vec<u8>, String>),
}

#[derive(Deserialize)]
struct Config {
    auths: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
}

impl Credentials {
    /// It blocks while a helper runs.
    pub fn for_repository(&self, registry: &str, name: &str) -> Result<RegistryAuth, Error> {
        match self {
            Self::Docker => of_docker(if registry == "docker.io" { DOCKER_HUB } else { registry }),
            Self::Secret(secret, config) => {
                let found = config
                    .as_ref()
                    .map_err(Clone::clone)
                    .and_then(|it| in_secret(it, registry, name));
                found.map_err(|cause| {
                    Cause::Refused.saying(format!("the pull Secret {secret}: {cause}"))
                })
            }
        }
    }

    /// What to do if they are refused.
    pub(crate) fn remedy(&self) -> String {
        match self {
            Self::Docker => "check the repository's name, and give credentials with `docker login` or a Plugin's pullSecret".into(),
            Self::Secret(name, _) => format!("check the repository's name, and the user and password in the pull Secret {name}"),
        }
    }
}

fn of_docker(server: &str) -> Result<RegistryAuth, Error> {
    let refused = |cause: &str| {
        Err(Cause::Refused.saying(format!("Docker's credentials for {server} {cause}")))
    };
    match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        Ok(DockerCredential::IdentityToken(_)) => {
            refused("are an identity token; log in with a user and a password")
        }
        // A helper also fails if it has nothing for this server.
        Err(
            Failure::ConfigNotFound
            | Failure::ConfigReadError
            | Failure::NoCredentialConfigured
            | Failure::HelperFailure { .. },
        ) => Ok(RegistryAuth::Anonymous),
        Err(_) => {
            refused("cannot be read; check config.json and its credential helper, or log in again")
        }
    }
}

/// The entry for the longest part of `name`. Unlike a kubelet, it knows no wildcards.
fn in_secret(config: &[u8], registry: &str, name: &str) -> Result<RegistryAuth, String> {
    const REMEDY: &str = "make it with `kubectl create secret docker-registry`";
    let Config { auths } =
        serde_json::from_slice(config).map_err(|_| format!("it is no Docker config; {REMEDY}"))?;
    let directory = |path: &str| match format!("{path}/") {
        path if path.starts_with("index.docker.io/") => path.replacen("index.", "", 1),
        path => path,
    };
    let prefix = |server: &str| {
        let server =
            server.split_once("://").map_or(server, |(_, rest)| rest).trim_end_matches('/');
        match server.split_once('/') {
            Some((host, "v1" | "v2")) => directory(host),
            _ => directory(server),
        }
    };
    let entries = auths.into_iter().map(|(server, entry)| (prefix(&server), entry));
    let entry =
        entries.filter(|(it, _)| directory(name).starts_with(it)).max_by_key(|(it, _)| it.len());
    let (_, Entry { auth, username, password }) = entry.ok_or_else(|| {
        format!("it has nothing for {registry}; {REMEDY} --docker-server {registry}")
    })?;
    if auth.is_empty() {
        return Ok(RegistryAuth::Basic(username, password));
    }
    let pair = BASE64_STANDARD.decode(auth.trim()).ok().and_then(|it| String::from_utf8(it).ok());
    let pair = pair
        .as_ref()
        .and_then(|it| it.split_once(':'))
        .ok_or_else(|| format!("its auth is not base64 of USER:PASSWORD; {REMEDY}"))?;
    Ok(RegistryAuth::Basic(pair.0.into(), pair.1.into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_gives_the_entry_that_fits_best_and_runs_no_helper() {
        let config = json!({"credsStore": "absent", "auths": {
            "https://r.example/v2/": {"auth": BASE64_STANDARD.encode("all:a:b")},
            "r.example/team": {"username": "team", "password": "c"},
            DOCKER_HUB: {"username": "hub", "password": "d"},
        }});
        let found = |name: &str| {
            in_secret(config.to_string().as_bytes(), name.split('/').next().unwrap(), name)
        };
        let basic =
            |user: &str, password: &str| Ok(RegistryAuth::Basic(user.into(), password.into()));
        assert_eq!(found("r.example/team/x"), basic("team", "c"));
        assert_eq!(found("r.example/team-b/x"), basic("all", "a:b"));
        assert_eq!(found("docker.io/x/y"), basic("hub", "d"));
        assert!(found("r.example.other/x").unwrap_err().contains("nothing for r.example.other"));
    }

    #[test]
    fn only_docker_hub_itself_has_two_names_and_only_a_host_has_an_api_version() {
        let serves = |server: &str, name: &str| {
            in_secret(json!({"auths": {server: {}}}).to_string().as_bytes(), "", name).is_ok()
        };
        assert!(
            serves(DOCKER_HUB, "index.docker.io/a") && serves("docker.io", "index.docker.io/a")
        );
        assert!(serves("r.example/index.docker.io", "r.example/index.docker.io/a"));
        assert!(serves("r.example/v2", "r.example/a"));
        assert!(!serves("r.example/team/v2", "r.example/team/a"));
        assert!(!serves("index.docker.io.r.example", "docker.io.r.example/a"));
    }
}
