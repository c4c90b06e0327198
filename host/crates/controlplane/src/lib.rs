//! A throw-away control plane: etcd, kube-apiserver and, on request, kube-controller-manager.
//!
//! There is no kubelet, so Pods never run. Nothing here is tied to a thread or a runtime.

mod access;
mod flags;
mod program;
mod scratch;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub use access::{Access, ReservedPort};
use program::{Program, Running};
pub use scratch::Scratch;
use serde_json::json;

const ADMIN: &str = "admin";

/// What to start. The default is etcd and an API server with one user, the administrator.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Also runs garbage collection and the controllers of namespaces, service accounts,
    /// Deployments, ReplicaSets, EndpointSlices and aggregated roles.
    pub controller_manager: bool,
    /// With it, runs all other controllers too, but those that would miss the kubelets.
    pub all_controllers: bool,
    /// Logs each request, without bodies, to [`ControlPlane::audit_log`].
    pub audit: bool,
    /// Flags for kube-apiserver, which come after its usual ones.
    pub api_server_flags: Vec<String>,
    /// Directories in which the programs are looked for before `KUBEBUILDER_ASSETS` and `PATH`.
    pub assets: Vec<PathBuf>,
}

/// A running control plane. Its processes and files go when it is dropped or this process dies.
#[derive(Debug)]
pub struct ControlPlane {
    // Dropped in this order: clients before their servers, and the directory last.
    controller_manager: Option<Running>,
    api_server: Option<Running>,
    etcd: Option<Running>,
    port: ReservedPort,
    admin: Access,
    options: Options,
    scratch: Scratch,
}

/// etcd's data at one moment.
#[derive(Debug)]
pub struct Snapshot(tempfile::TempDir);

/// Why a control plane could not be started or changed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{program} is neither on PATH nor in KUBEBUILDER_ASSETS; conda-forge has the control plane \
         in its packages etcd and kubernetes-server"
    )]
    Find { program: &'static str },
    #[error("cannot run {}: {source}", path.display())]
    Spawn { path: PathBuf, source: io::Error },
    #[error("{program} {what}. Its log ends:\n{log}")]
    Start { program: &'static str, what: String, log: String },
    #[error("cannot reserve a loopback port: {0}")]
    Reserve(#[source] io::Error),
    #[error("cannot write the control plane's temporary files: {0}; check TMPDIR")]
    Write(#[from] io::Error),
    #[error("cannot make the control plane's credentials: {0}")]
    Credentials(String),
    #[error("cannot make a client for the control plane: {0}")]
    Connect(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl ControlPlane {
    /// Starts the programs, and returns when the API server is ready.
    pub async fn start(options: Options) -> Result<Self, Error> {
        // Name a missing program before any time is spent on the others.
        Program::find("kube-apiserver", &options.assets)?;
        if options.controller_manager {
            Program::find("kube-controller-manager", &options.assets)?;
        }
        let port = ReservedPort::new().map_err(Error::Reserve)?;
        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".into(), "localhost".into()])
            .map_err(|error| Error::Credentials(error.to_string()))?;
        let admin = Access {
            server: format!("https://{}", port.address()),
            certificate: serving.cert.pem(),
            token: access::random_token()?,
            namespace: "default".into(),
        };
        let mut plane = Self {
            controller_manager: None,
            api_server: None,
            etcd: None,
            port,
            admin,
            options,
            scratch: Scratch::new("berth-cluster-")?,
        };
        plane.write_files(&serving.signing_key)?;
        plane.start_all().await?;
        Ok(plane)
    }

    /// How to reach the API server with all rights.
    pub fn admin(&self) -> &Access {
        &self.admin
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> PathBuf {
        self.file(flags::KUBECONFIG)
    }

    /// The file of audit events, one JSON object a line, if [`Options::audit`] is set.
    pub fn audit_log(&self) -> Option<PathBuf> {
        self.options.audit.then(|| self.file(flags::AUDIT_LOG))
    }

    /// The API server's process, unless it is stopped.
    pub fn api_server_pid(&self) -> Option<u32> {
        self.api_server.as_ref().map(Running::pid)
    }

    /// Kills the API server. Its port refuses connections until it is started again.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Starts the API server afresh at the same address, and returns when it is ready.
    pub async fn start_api_server(&mut self) -> Result<(), Error> {
        self.stop_api_server();
        let flags = flags::api_server(self.port.address().port(), &self.options);
        let mut server = self.program("kube-apiserver")?.start(&self.scratch, &flags)?;
        let client = self.admin().client().await?;
        let address = self.port.address();
        server
            .wait_until(|| async {
                // Connecting first keeps kube from logging each refusal as an error.
                tokio::net::TcpStream::connect(address).await.is_ok()
                    && answers(&client, "/readyz").await
                    && answers(&client, "/api/v1/namespaces/default").await
            })
            .await?;
        self.api_server = Some(server);
        Ok(())
    }

    /// Starts the controller manager afresh, and returns when its controllers are running.
    ///
    /// Its garbage collector knows at once of the CRDs that are installed by now, and of later
    /// ones only after half a minute.
    pub async fn start_controller_manager(&mut self) -> Result<(), Error> {
        self.controller_manager = None;
        let program = self.program("kube-controller-manager")?;
        let mut manager =
            program.start(&self.scratch, &flags::controller_manager(&self.options))?;
        let client = self.admin().client().await?;
        let first_sign = "/api/v1/namespaces/default/serviceaccounts/default";
        manager.wait_until(|| answers(&client, first_sign)).await?;
        self.controller_manager = Some(manager);
        self.options.controller_manager = true;
        Ok(())
    }

    /// Copies etcd's data. Clients notice only a pause.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        let snapshot = tempfile::tempdir_in(self.scratch.path())?;
        let copy = || copy_tree(&self.file(flags::ETCD_DATA), snapshot.path());
        match &self.etcd {
            Some(etcd) => etcd.while_stopped(copy)?,
            None => copy()?,
        }
        Ok(Snapshot(snapshot))
    }

    /// Restarts everything on the data of `snapshot`, so that resource versions go back.
    pub async fn restore(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        self.controller_manager = None;
        self.api_server = None;
        self.etcd = None;
        let data = self.file(flags::ETCD_DATA);
        fs::remove_dir_all(&data)?;
        fs::remove_file(self.file(flags::ETCD_SOCKET))?;
        copy_tree(snapshot.0.path(), &data)?;
        self.start_all().await
    }

    async fn start_all(&mut self) -> Result<(), Error> {
        let mut etcd = self.program("etcd")?.start(&self.scratch, &flags::etcd())?;
        let socket = self.file(flags::ETCD_SOCKET);
        etcd.wait_until(|| async { socket.exists() }).await?;
        self.etcd = Some(etcd);
        self.start_api_server().await?;
        if self.options.controller_manager {
            self.start_controller_manager().await?;
        }
        Ok(())
    }

    fn write_files(&self, serving_key: &rcgen::KeyPair) -> Result<(), Error> {
        let signing =
            rcgen::KeyPair::generate().map_err(|error| Error::Credentials(error.to_string()))?;
        let tokens = format!("{},{ADMIN},{ADMIN},system:masters\n", self.admin.token);
        let audit_policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
        });
        for (name, text) in [
            (flags::SERVING_CERTIFICATE, self.admin.certificate.clone()),
            (flags::SERVING_KEY, serving_key.serialize_pem()),
            (flags::SIGNING_KEY, signing.serialize_pem()),
            (flags::VERIFYING_KEY, signing.public_key_pem()),
            (flags::TOKENS, tokens),
            (flags::AUDIT_POLICY, audit_policy.to_string()),
            (flags::KUBECONFIG, format!("{:#}\n", self.admin().kubeconfig())),
        ] {
            // The mode goes along when the kubeconfig is copied elsewhere.
            fs::write(self.file(name), text)?;
            fs::set_permissions(self.file(name), PermissionsExt::from_mode(0o600))?;
        }
        Ok(())
    }

    fn program(&self, name: &'static str) -> Result<Program, Error> {
        Program::find(name, &self.options.assets)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }
}

async fn answers(client: &kube::Client, path: &str) -> bool {
    let request = http::Request::get(path).body(kube::client::Body::empty());
    let request = request.expect("the probes' paths are valid");
    client.send(request).await.is_ok_and(|response| response.status().is_success())
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    fs::set_permissions(to, from.metadata()?.permissions())?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_tree(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
