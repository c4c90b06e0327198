//! Finding the kubeconfig and its context, or the Pod's service account.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, io};

use berth_model::{file, text};
use berth_system::read;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::auth::Issuers;
use crate::file::{Entry, File, MAX_BYTES};
use crate::schema::{Cluster, Context, Named, NamedCluster, NamedContext, NamedUser, User};
use crate::{Config, Error, variable};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Where a cluster's configuration is read from, at the start and when credentials rotate.
///
/// Clones share what a credential helper has given.
#[derive(Clone)]
pub struct Source {
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    /// Whether the environment may name the cluster where no file does.
    has_defaults: bool,
    /// It did so at the first reading.
    uses_defaults: bool,
    memory: Arc<Memory>,
}

#[derive(Default)]
struct Memory {
    /// Pipes can be read only once.
    streams: Mutex<BTreeMap<PathBuf, Vec<u8>>>,
    issuers: Issuers,
    /// So that a file system that hangs takes one thread, and not one for each attempt.
    reading: Arc<tokio::sync::Mutex<()>>,
    has_warned: AtomicBool,
}

impl Source {
    /// As kubectl's `--kubeconfig` and `--context`.
    pub fn new(kubeconfig: Option<PathBuf>, context: Option<String>) -> Self {
        Self {
            kubeconfig: kubeconfig.filter(|it| !it.as_os_str().is_empty()),
            context: context.filter(|it| !it.is_empty()),
            has_defaults: true,
            uses_defaults: false,
            memory: Arc::default(),
        }
    }

    /// The current context of that file, and never the Pod's cluster in its place.
    pub fn file(kubeconfig: impl Into<PathBuf>) -> Self {
        Self { has_defaults: false, ..Self::new(Some(kubeconfig.into()), None) }
    }

    pub fn path(&self) -> Option<&Path> {
        self.kubeconfig.as_deref()
    }

    pub fn unusable(&self, cause: impl ToString) -> Error {
        let files = Vec::from_iter(self.paths().iter().map(|file| file.display().to_string()));
        Error::Unusable { file: files.join(":"), cause: cause.to_string() }
    }

    /// Reads the configuration, and pins the context: a later `kubectl config use-context` must
    /// not move a running host to another cluster. Credential helpers will run on `runtime`.
    pub async fn load(&mut self, runtime: &Handle) -> Result<Config, Error> {
        let (mut pinned, turn) = (self.clone(), self.memory.reading.clone().lock_owned().await);
        let reading = runtime.spawn_blocking(move || {
            let _turn = turn;
            pinned.read().map(|config| (pinned, config))
        });
        let config;
        (*self, config) = reading.await.map_err(|error| self.unusable(error))??;
        if !self.memory.has_warned.swap(true, Ordering::Relaxed) {
            config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        Ok(config)
    }

    fn paths(&self) -> Vec<PathBuf> {
        match (&self.kubeconfig, env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(file), _) => vec![file.clone()],
            (None, Some(list)) => env::split_paths(&list).collect(),
            (None, None) => vec![env::home_dir().unwrap_or_default().join(".kube/config")],
        }
    }

    fn files(&self) -> Result<Vec<File>, Error> {
        let mut files = Vec::new();
        for path in self.paths() {
            match self.bytes(&path) {
                Err(file::Error::Read { source, .. })
                    if self.kubeconfig.is_none() && source.kind() == io::ErrorKind::NotFound => {}
                bytes => files.push(File::parse(&path, &bytes?)?),
            }
        }
        Ok(files)
    }

    fn bytes(&self, path: &Path) -> Result<Vec<u8>, file::Error> {
        let mut streams = self.memory.streams.lock();
        if let Some(bytes) = streams.get(path) {
            return Ok(bytes.clone());
        }
        let failed = |source| file::Error::Read { file: path.into(), source };
        if !self.has_defaults || path.metadata().map_err(failed)?.is_file() {
            return read::file(path, MAX_BYTES);
        }
        let bytes = read::stream(path, fs::File::open(path).map_err(failed)?, MAX_BYTES)?;
        streams.insert(path.into(), bytes.clone());
        Ok(bytes)
    }

    fn read(&mut self) -> Result<Config, Error> {
        let files = if self.uses_defaults { Vec::new() } else { self.files()? };
        let mut current = files.iter().map(|file| &file.contents.current_context);
        let name = self.context.as_ref().or(current.find(|name| !name.is_empty())).cloned();
        let name = name.filter(|_| !self.uses_defaults);
        let (no_context, no_user) = (Context::default(), User::default());
        let context = match &name {
            None => Entry::implied(&no_context),
            Some(name) => find::<NamedContext>(&files, name).ok_or_else(|| {
                let names = names::<NamedContext>(&files);
                self.unusable(format!("no context is named {name:?}; it has {names}"))
            })?,
        };
        let mut config = match find::<NamedCluster>(&files, &context.cluster) {
            Some(cluster) => {
                let user = find::<NamedUser>(&files, &context.user);
                let lacks_user = user.is_none() && !context.user.is_empty();
                let user = user.unwrap_or(Entry::implied(&no_user));
                let mut config = Config::new(&cluster, &user, &self.memory.issuers)?;
                config.warnings.extend(lacks_user.then(|| {
                    let message = format!("no user is named {:?}, so none is used", context.user);
                    context.fault("user", message).to_string()
                }));
                self.context = name.clone();
                config
            }
            None if context.cluster.is_empty() => {
                let config =
                    self.by_default(&files).ok_or_else(|| match (&name, &files[..]) {
                        (Some(_), _) => context.fault("cluster", "name the context's cluster"),
                        (None, []) if variable("KUBECONFIG").is_none() => Error::NotFound,
                        (None, []) => self.unusable("No such file or directory"),
                        (None, _) => self.unusable(format!(
                            "no current-context is set; it has the contexts {}",
                            names::<NamedContext>(&files)
                        )),
                    })??;
                self.uses_defaults = true;
                config
            }
            None => {
                let (name, names) = (&context.cluster, names::<NamedCluster>(&files));
                let message = format!("no cluster is named {name:?}; it has {names}");
                return Err(context.fault("cluster", message));
            }
        };
        let of_context = Some(context.namespace.clone()).filter(|it| !it.is_empty());
        let in_pod = self.has_defaults && pod_server().is_some();
        let of_pod = in_pod.then(pod_namespace).flatten();
        let own = of_pod.clone().filter(|_| self.uses_defaults);
        config.namespace = of_context.clone().or(own).unwrap_or("default".into());
        let of_pod = variable("POD_NAMESPACE").filter(|_| in_pod).or(of_pod);
        config.object_namespace = of_context.or(of_pod).unwrap_or("default".into());
        Ok(config)
    }

    /// The cluster that the environment names.
    fn by_default(&self, files: &[File]) -> Option<Result<Config, Error>> {
        if !self.has_defaults {
            return None;
        }
        let (mut cluster, mut user) = (Cluster::default(), User::default());
        if let Some(server) = pod_server() {
            let authority = format!("{SERVICE_ACCOUNT}/ca.crt");
            if Path::new(&authority).exists() {
                cluster.certificate_authority = authority;
            }
            (cluster.server, user.token_file) = (server, format!("{SERVICE_ACCOUNT}/token"));
        } else {
            cluster.server = variable("KUBERNETES_MASTER")?;
        }
        let (cluster, user) = (Entry::implied(&cluster), Entry::implied(&user));
        Some(Config::new(&cluster, &user, &self.memory.issuers).map(|mut config| {
            if !files.is_empty() || variable("KUBECONFIG").is_some() {
                let cause = format!("it names no cluster, so {} is used", config.address());
                config.warnings.push(self.unusable(cause).to_string());
            }
            config
        }))
    }
}

/// Of several files, the first that has the name has the whole entry.
fn find<'a, N: Named + 'a>(files: &'a [File], name: &'a str) -> Option<Entry<'a, N::Value>> {
    files.iter().find_map(|file| file.entry::<N>(name))
}

fn names<N: Named>(files: &[File]) -> String {
    let names = Vec::from_iter(files.iter().flat_map(File::names::<N>));
    text::clip(&format!("{names:?}"), text::MAX_MESSAGE).into()
}

fn pod_server() -> Option<String> {
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let port = if port == "443" { String::new() } else { format!(":{port}") };
    Path::new(SERVICE_ACCOUNT).join("token").is_file().then(|| format!("https://{host}{port}"))
}

fn pod_namespace() -> Option<String> {
    let text = fs::read_to_string(Path::new(SERVICE_ACCOUNT).join("namespace")).ok()?;
    Some(text.trim().to_owned()).filter(|it| !it.is_empty())
}
