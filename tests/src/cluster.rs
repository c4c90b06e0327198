//! The control plane of a test.

use std::ops::Deref;
use std::path::PathBuf;
use std::{env, fs};

use berth_controlplane::ControlPlane;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use crate::{
    Access, Api, HostBuilder, Options, Proxy, Scratch, Snapshot, User, repository, repository_file,
    tools_dir, unique,
};

/// A real API server, and the administrator's [`Api`] in the test's namespace.
pub struct Cluster {
    api: Api,
    admin: Access,
    /// `None` on a shared control plane.
    own: Option<Mutex<ControlPlane>>,
    scratch: Scratch,
}

impl Cluster {
    /// A new namespace on a control plane that other tests use too.
    ///
    /// It has the CRDs of the example plugins, and no controller manager. Keep to the namespace,
    /// and give anything cluster-scoped a [`unique`] name.
    pub async fn shared() -> Self {
        static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
        Self::join(PLANE.get_or_init(start_with_example_crds).await).await
    }

    /// [`shared`](Self::shared), on a second control plane that has a controller manager.
    pub async fn shared_with_controllers() -> Self {
        static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
        let start = async || {
            let mut plane = start_with_example_crds().await;
            succeed(plane.start_controller_manager().await);
            plane
        };
        Self::join(PLANE.get_or_init(start).await).await
    }

    /// An empty control plane for this test alone, in the namespace `default`.
    pub async fn own() -> Self {
        Self::own_with(Options::default()).await
    }

    pub async fn own_with(options: Options) -> Self {
        let plane = start(options).await;
        Self::new(plane.admin().clone(), Some(Mutex::new(plane))).await
    }

    async fn join(plane: &ControlPlane) -> Self {
        let namespace = unique("test");
        let admin = Access { namespace: namespace.clone(), ..plane.admin().clone() };
        let cluster = Self::new(admin, None).await;
        cluster.create(namespace_object(&namespace, json!({}))).await;
        cluster
    }

    async fn new(admin: Access, own: Option<Mutex<ControlPlane>>) -> Self {
        let scratch = succeed(Scratch::new("berth-test-"));
        Self { api: Api::connect(&admin).await, admin, own, scratch }
    }

    pub fn admin(&self) -> &Access {
        &self.admin
    }

    /// Writes a kubeconfig file for the administrator.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_for(&self.admin)
    }

    /// Writes a kubeconfig file, such as for a [`User`] or a [`Proxy`].
    pub fn kubeconfig_for(&self, access: &Access) -> PathBuf {
        let path = self.scratch.path().join(unique("kubeconfig"));
        succeed(fs::write(&path, access.kubeconfig().to_string()));
        path
    }

    /// Makes an empty directory that goes with the test.
    pub fn temp_dir(&self) -> PathBuf {
        let path = self.scratch.path().join(unique("dir"));
        succeed(fs::create_dir(&path));
        path
    }

    /// Makes a further namespace with the given labels, and returns a client in it.
    pub async fn new_namespace(&self, labels: Value) -> Api {
        let name = unique(self.namespace());
        self.create(namespace_object(&name, labels)).await;
        self.within(&name)
    }

    /// Makes a user who has these RBAC rules in all namespaces.
    pub async fn user(&self, rules: Value) -> User {
        let user = User::create(self).await;
        user.set_rules(rules).await;
        user
    }

    /// A new token of an existing service account.
    pub async fn service_account_access(&self, namespace: &str, name: &str) -> Access {
        let path = self.within(namespace).path("serviceaccounts", name).await + "/token";
        let request = json!({"spec": {"expirationSeconds": 7200}});
        let reply = self.request(http::Method::POST, &path, Some(&request)).await;
        let reply = reply.ok().unwrap_or_else(|reply| panic!("POST {path}: {reply:?}"));
        let token = crate::objects::text(&reply["status"]["token"]).to_owned();
        Access { token, namespace: namespace.to_owned(), ..self.admin.clone() }
    }

    /// Starts a fault proxy before the API server.
    pub fn proxy(&self) -> Proxy {
        Proxy::start(&self.admin, &["h2", "http/1.1"])
    }

    /// As behind a load balancer that has no HTTP/2.
    pub fn proxy_without_http2(&self) -> Proxy {
        Proxy::start(&self.admin, &["http/1.1"])
    }

    /// Prepares a host that runs as the administrator.
    pub fn host(&self) -> HostBuilder {
        HostBuilder::new(&self.admin)
    }

    /// The audit events so far. Needs [`Options::audit`].
    pub async fn audit_events(&self) -> Vec<Value> {
        let path = self.plane().await.audit_log().expect("Options::audit is set");
        let log = succeed(fs::read_to_string(path));
        // The last line may be half written.
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Kills the API server.
    pub async fn stop_api_server(&self) {
        self.plane().await.stop_api_server();
    }

    /// Starts or restarts the API server at the same address, and waits until it is ready.
    pub async fn start_api_server(&self) {
        succeed(self.plane().await.start_api_server().await);
    }

    /// Signals the API server: `STOP` freezes it and `CONT` thaws it.
    pub async fn signal_api_server(&self, signal: Signal) {
        let pid = self.plane().await.api_server_pid().expect("the API server is running");
        succeed(kill_process(Pid::from_raw(pid.cast_signed()).expect("a pid is not 0"), signal));
    }

    /// Starts the controller manager. Install CRDs first: garbage collection is slow to find more.
    pub async fn start_controller_manager(&self) {
        succeed(self.plane().await.start_controller_manager().await);
    }

    /// Copies etcd's data, without breaking any watch.
    pub async fn snapshot(&self) -> Snapshot {
        succeed(self.plane().await.snapshot())
    }

    /// Restarts the control plane on older data.
    pub async fn restore(&self, snapshot: &Snapshot) {
        succeed(self.plane().await.restore(snapshot).await);
    }

    async fn plane(&self) -> MutexGuard<'_, ControlPlane> {
        self.own.as_ref().expect("this needs Cluster::own, not a shared control plane").lock().await
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// Takes the programs that `BERTH_TEST_ASSETS` has, and otherwise the etcd of the tools. One that
/// is missing is an error, since PATH would stand in for it with another version.
async fn start(options: Options) -> ControlPlane {
    let tools = tools_dir().join("bin");
    assert!(tools.join("etcd").is_file(), "{} has no etcd; run `make tools`", tools.display());
    let chosen = env::var_os("BERTH_TEST_ASSETS").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    if let Some(dir) = &chosen {
        let has_one = ["etcd", "kube-apiserver"].iter().any(|name| dir.join(name).is_file());
        assert!(has_one, "BERTH_TEST_ASSETS: {} has no etcd or kube-apiserver", dir.display());
    }
    let assets = chosen.into_iter().chain([tools]).collect();
    succeed(ControlPlane::start(Options { assets, ..options }).await)
}

async fn start_with_example_crds() -> ControlPlane {
    let plane = start(Options::default()).await;
    let api = Api::connect(plane.admin()).await;
    for plugin in fs::read_dir(repository().join("plugins")).into_iter().flatten() {
        let crds = succeed(plugin).path().join("crd.yaml");
        if crds.is_file() {
            api.install_crds(repository_file(crds)).await;
        }
    }
    plane
}

fn namespace_object(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// Like `unwrap`, but shows the error's message, which may hold a log.
#[track_caller]
fn succeed<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
