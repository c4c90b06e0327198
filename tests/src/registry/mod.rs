//! A real OCI registry on loopback, and the tools that people fill it with.

mod cosign;
mod tokens;

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::net::{TcpSocket, TcpStream};

pub use self::cosign::Cosign;
use self::tokens::Tokens;
use crate::{
    Command, Identity, Process, Scratch, berth, eventually, repository, tool, write_atomically,
};

/// Of the user `team`.
pub const PASSWORD: &str = "open-sesame-4711";
const HTPASSWD: &str = "team:$2y$04$jJGRJwQJeB9rlL19fy3ACO5mxANoKQsA0R1mjbCy.BE6Z8agFKdfW\n";

pub struct Registry {
    /// `HOST:PORT`.
    pub address: String,
    process: Process,
    command: Command,
    has_tls: bool,
    tokens: Option<Tokens>,
    scratch: Scratch,
    _port: TcpSocket,
}

impl Registry {
    /// The CNCF's, with no TLS, no login and no referrers API.
    pub async fn start() -> Self {
        Self::distribution(scratch(), json!({}), None).await
    }

    /// With basic authentication, and a certificate that no authority has signed.
    pub async fn with_password() -> Self {
        let (scratch, Identity { certificate, key }) = (scratch(), Identity::generate());
        let [certificate, key, users] =
            [("ca.pem", &*certificate), ("key.pem", &key), ("users", HTPASSWD)].map(
                |(name, text)| {
                    write_atomically(&scratch.path().join(name), text);
                    scratch.path().join(name)
                },
            );
        let config = json!({"http": {"tls": {"certificate": certificate, "key": key}}, "auth": {"htpasswd": {"realm": "test", "path": users}}});
        Self::distribution(scratch, config, None).await
    }

    /// As the large public ones: another server gives tokens, and layers are redirected to it.
    pub async fn with_tokens() -> Self {
        let scratch = scratch();
        let tokens = Tokens::start(scratch.path()).await;
        Self::distribution(scratch, tokens.config(), Some(tokens)).await
    }

    async fn distribution(scratch: Scratch, mut config: Value, tokens: Option<Tokens>) -> Self {
        // A socket that does not listen keeps the port, and Go's server can bind beside it.
        let port = TcpSocket::new_v4().expect("a socket can be made");
        port.set_reuseaddr(true)
            .and_then(|()| port.bind(([127, 0, 0, 1], 0).into()))
            .expect("a port is free");
        let (address, file) = (
            port.local_addr().expect("it is bound").to_string(),
            scratch.path().join("config.yaml"),
        );
        (config["version"], config["http"]["addr"]) = ("0.1".into(), address.clone().into());
        config["storage"] =
            json!({"filesystem": {"rootdirectory": scratch.path().join("storage")}});
        write_atomically(&file, config.to_string());
        let command = Command::new("docker-registry").arg("serve").arg(file);
        let (process, has_tls) =
            (listening(&command, &address).await, config["http"]["tls"].is_object());
        Self { address, process, command, has_tls, tokens, scratch, _port: port }
    }

    pub async fn stop(&self) {
        self.process.kill().await;
    }

    /// After [`Self::stop`], with what it held.
    pub async fn resume(&mut self) {
        self.process = listening(&self.command, &self.address).await;
    }

    /// `name` is `REPOSITORY:TAG`.
    pub fn reference(&self, name: &str) -> String {
        format!("oci://{}/{name}", self.address)
    }

    /// What lets a command of `berth` connect to it.
    pub fn flag(&self) -> String {
        match self.has_tls {
            true => format!("--registry-ca={}", self.scratch.path().join("ca.pem").display()),
            false => format!("--plain-http-registry={}", self.address),
        }
    }

    /// The `config.json` that `docker login` writes.
    pub fn docker_config(&self, password: &str) -> Value {
        json!({"auths": {&self.address: {"auth": BASE64_STANDARD.encode(format!("team:{password}"))}}})
    }

    /// A directory with that file, for `DOCKER_CONFIG`.
    pub fn login(&self, password: &str) -> PathBuf {
        let directory = self.scratch.path().join(format!("docker-{password}"));
        std::fs::create_dir_all(&directory).expect("the directory is ours");
        write_atomically(&directory.join("config.json"), self.docker_config(password).to_string());
        directory
    }

    /// A command of `berth` that is logged in.
    pub fn berth(&self, args: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> Command {
        let cache = repository().join("target/compile-cache");
        berth(args)
            .arg(self.flag())
            .env("DOCKER_CONFIG", self.login(PASSWORD))
            .env("BERTH_CACHE_DIR", cache)
    }

    /// Publishes a module with `berth push`, and gives the reference with the digest.
    pub async fn push(&self, name: &str, module: impl AsRef<[u8]>) -> String {
        let file = self.scratch.path().join("pushed.wasm");
        write_atomically(&file, module);
        self.berth(["push", &self.reference(name)])
            .arg("--module")
            .arg(file)
            .run()
            .await
            .success()
            .trim()
            .to_owned()
    }

    /// Publishes one layer of any type with oras.
    pub async fn push_layer(&self, name: &str, media_type: &str, content: impl AsRef<[u8]>) {
        write_atomically(&self.scratch.path().join("layer"), content);
        self.oras(["push", &format!("{}/{name}", self.address), &format!("layer:{media_type}")])
            .run()
            .await
            .success();
    }

    pub fn oras<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Command {
        tool("oras").args(args).arg("--plain-http").current_dir(self.scratch.path())
    }

    /// Where it keeps the blob with this digest.
    pub fn blob_file(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.scratch
            .path()
            .join(format!("storage/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    /// The lines of its access log that are Berth's, since it last started.
    pub fn requests(&self) -> Vec<String> {
        self.process
            .stdout()
            .lines()
            .filter(|line| line.contains("\"berth/"))
            .map(str::to_owned)
            .collect()
    }

    /// For each layer that was redirected, whether its request had credentials.
    pub fn redirected(&self) -> Vec<bool> {
        self.tokens.as_ref().expect("it was started with tokens").redirected()
    }
}

fn scratch() -> Scratch {
    Scratch::new("berth-test-").expect("a temporary directory can be made")
}

async fn listening(command: &Command, address: &str) -> Process {
    let process = command.spawn();
    eventually("the registry to listen", async || TcpStream::connect(address).await.map(drop))
        .await;
    process
}
