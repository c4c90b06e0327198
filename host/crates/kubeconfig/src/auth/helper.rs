//! A credential helper: the program in a user's `exec`.

use std::io::{self, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_model::text;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::credential::{Credential, bearer};
use crate::Error;
use crate::file::{Document, Entry};
use crate::schema::{Cluster, Exec, User};
use crate::tls::Identity;

const V1: &str = "client.authentication.k8s.io/v1";
const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";
const EXTENSION: &str = "client.authentication.k8s.io/exec";
/// Enough for a person to sign in with a browser.
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_OUTPUT: usize = 1 << 20;

#[derive(PartialEq)]
pub struct Helper {
    kubeconfig: PathBuf,
    exec: Exec,
    program: PathBuf,
    /// What `provideClusterInfo` tells it.
    cluster: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExecCredential {
    api_version: String,
    kind: String,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    token: String,
    client_certificate_data: String,
    client_key_data: String,
    expiration_timestamp: Option<String>,
}

impl Helper {
    pub fn check(user: &Entry<User>, exec: &Exec) -> Result<(), Error> {
        let has_default_mode = exec.api_version != V1 && exec.interactive_mode.is_empty();
        let (field, message) = if exec.command.is_empty() {
            ("exec.command", "name the credential helper's program")
        } else if exec.api_version.is_empty() {
            ("exec.apiVersion", "set it to client.authentication.k8s.io/v1")
        } else if exec.env.iter().any(|variable| variable.name.is_empty()) {
            ("exec.env", "each variable needs a name")
        } else if !has_default_mode
            && !["Never", "IfAvailable", "Always"].contains(&&*exec.interactive_mode)
        {
            ("exec.interactiveMode", "set it to Never, IfAvailable or Always")
        } else {
            return Ok(());
        };
        Err(user.fault(field, message))
    }

    pub fn new(
        user: &Entry<User>,
        exec: &Exec,
        cluster: &Cluster,
        authorities: &[u8],
    ) -> Result<Self, Error> {
        if ![V1, V1BETA1].contains(&&*exec.api_version) {
            let message = format!("expected {V1} or {V1BETA1}; update the credential helper");
            return Err(user.fault("exec.apiVersion", message));
        }
        let is_path = exec.command.contains('/');
        Ok(Self {
            kubeconfig: user.file().map(Path::to_owned).unwrap_or_default(),
            exec: exec.clone(),
            program: if is_path { user.resolve(&exec.command) } else { (&exec.command).into() },
            cluster: exec.provide_cluster_info.then(|| describe(cluster, authorities)),
        })
    }

    pub async fn run(&self) -> Result<Credential, Error> {
        let late = |_| format!("did not answer within {} s", TIMEOUT.as_secs());
        let output = tokio::time::timeout(TIMEOUT, self.output()).await.map_err(late).flatten();
        output.and_then(|output| self.credential(&output)).map_err(|cause| {
            let cause = format!("its credential helper {} {cause}", self.exec.command);
            Error::in_file(&self.kubeconfig, cause)
        })
    }

    async fn output(&self) -> Result<Vec<u8>, String> {
        let unstarted = |error: io::Error| match (error.kind(), self.exec.install_hint.trim()) {
            (io::ErrorKind::NotFound, "") => "was not found; install it, or mend PATH".into(),
            (io::ErrorKind::NotFound, hint) => {
                let hint = Vec::from_iter(hint.split_whitespace()).join(" ");
                format!("was not found: {}", text::clip(&hint, text::MAX_MESSAGE))
            }
            _ => format!("cannot be run: {error}"),
        };
        let is_interactive = self.exec.interactive_mode != "Never" && io::stdin().is_terminal();
        if self.exec.interactive_mode == "Always" && !is_interactive {
            return Err("needs a terminal, as its interactiveMode is Always".into());
        }
        let mut info = json!({
            "kind": "ExecCredential", "apiVersion": self.exec.api_version,
            "spec": {"interactive": is_interactive},
        });
        if let Some(cluster) = &self.cluster {
            info["spec"]["cluster"] = cluster.clone();
        }
        let inherit_if = |wanted| if wanted { Stdio::inherit() } else { Stdio::null() };
        let mut child = Command::new(self.find().map_err(unstarted)?)
            .arg0(&self.program)
            .args(&self.exec.args)
            .envs(self.exec.env.iter().map(|variable| (&variable.name, &variable.value)))
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdin(inherit_if(is_interactive))
            .stdout(Stdio::piped())
            // A person must see its prompts. A log must not get what may be a secret.
            .stderr(inherit_if(io::stderr().is_terminal() || io::stdin().is_terminal()))
            .kill_on_drop(true)
            .spawn()
            .map_err(unstarted)?;
        let (mut output, stdout) = (Vec::new(), child.stdout.take().expect("it is piped"));
        stdout.take(MAX_OUTPUT as u64 + 1).read_to_end(&mut output).await.map_err(unstarted)?;
        if output.len() > MAX_OUTPUT {
            return Err(format!("printed more than {} MiB", MAX_OUTPUT >> 20));
        }
        match child.wait().await.map_err(unstarted)? {
            status if status.success() => Ok(output),
            status => Err(format!("failed: {status}; run it in a terminal to see why")),
        }
    }

    /// Go looks in its own PATH, not in one that `env` sets, and in no relative directory.
    fn find(&self) -> io::Result<PathBuf> {
        if self.program.is_absolute() {
            return Ok(self.program.clone());
        }
        let runs = |it: std::fs::Metadata| it.is_file() && it.permissions().mode() & 0o111 != 0;
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .map(|directory| directory.join(&self.program))
            .find(|file| file.is_absolute() && file.metadata().is_ok_and(runs))
            .ok_or(io::ErrorKind::NotFound.into())
    }

    fn credential(&self, output: &[u8]) -> Result<Credential, String> {
        let ExecCredential { api_version, kind, status } = Document::parse(&self.program, output)
            .and_then(|document| document.decode())
            .map_err(|_| "printed no ExecCredential")?;
        if api_version != self.exec.api_version || !["", "ExecCredential"].contains(&&*kind) {
            return Err(format!("printed no ExecCredential of {}", self.exec.api_version));
        }
        let unusable = |cause: &str| format!("gave an unusable credential: {cause}");
        let identity = match (&*status.client_certificate_data, &*status.client_key_data) {
            ("", "") if status.token.is_empty() => Err("gave no token and no certificate")?,
            ("", "") => None,
            (chain, key) => {
                let chain = Identity::chain(chain.as_bytes()).map_err(unusable)?;
                Some(Identity::new(chain, key.as_bytes()).map_err(unusable)?)
            }
        };
        let authorization = (!status.token.is_empty()).then(|| bearer(&status.token));
        let authorization = authorization.transpose().map_err(unusable)?;
        // Helpers write these years for "never".
        let ends = |at: &String| !at.starts_with("0001-") && !at.starts_with("9999-");
        let expires = status.expiration_timestamp.filter(ends).map(|at| at.parse::<Timestamp>());
        let expires =
            expires.transpose().map_err(|_| unusable("its expirationTimestamp is no time"))?;
        Ok(Credential { authorization, identity, expires })
    }
}

fn describe(cluster: &Cluster, authorities: &[u8]) -> Value {
    let config = cluster.extensions.iter().find(|it| it.name == EXTENSION);
    let mut described = json!({
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": BASE64_STANDARD.encode(authorities),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    });
    if let Some(fields) = described.as_object_mut() {
        fields.retain(|_, value| *value != "" && *value != false);
    }
    described["config"] = config.map_or(Value::Null, |it| it.extension.clone());
    described
}
