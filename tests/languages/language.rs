//! The modules of one language.

use std::time::Duration;

use berth_tests::*;
use tokio::sync::OnceCell;

/// The name that every module runs under.
pub const PLUGIN: &str = "conformance";

/// Compiling an interpreter takes a busy machine minutes.
const COMPILING: Duration = Duration::from_secs(600);

pub struct Language {
    name: &'static str,
    compiled: OnceCell<()>,
}

impl Language {
    pub const fn new(name: &'static str) -> Self {
        Self { name, compiled: OnceCell::const_new() }
    }

    /// A host with the sample controller.
    pub async fn sample(&self, cluster: &Cluster) -> HostBuilder {
        self.compile(cluster).await;
        self.host(cluster, "sample", json!({}))
    }

    /// A host with the probes, and this as their config.
    pub async fn probes(&self, cluster: &Cluster, namespace: Value) -> HostBuilder {
        self.compile(cluster).await;
        self.host(cluster, "probe", json!({"config": {"probes": namespace}}))
    }

    /// A host with the probes that reach further, and the grants that they need.
    pub async fn reach(&self, cluster: &Cluster, mut allow: Value) -> HostBuilder {
        self.compile(cluster).await;
        let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        allow["members"] = true.into();
        allow.as_object_mut().unwrap().entry("rules").or_insert(rules);
        self.host(
            cluster,
            "probe",
            json!({"config": {"reach": cluster.namespace()}, "allow": allow}),
        )
    }

    /// A host with the probes that have a mapper, and with the variable `GREETING`.
    pub async fn mapping(&self, cluster: &Cluster) -> HostBuilder {
        self.compile(cluster).await;
        let settings = json!({"config": {"mapping": true}, "env": {"GREETING": "grüß dich"}});
        self.host(cluster, "probe", settings)
    }

    /// A host with the probe that has a projection.
    pub async fn projecting(&self, cluster: &Cluster) -> HostBuilder {
        self.compile(cluster).await;
        self.host(cluster, "probe", json!({"config": {"projecting": true}}))
    }

    /// Whether its runtime has environment variables.
    pub fn has_environment(&self) -> bool {
        matches!(self.name, "go" | "python")
    }

    /// A host that serves webhooks, with the probes that this config chooses.
    pub async fn webhooks(&self, cluster: &Cluster, config: Value, allow: Value) -> HostBuilder {
        self.compile(cluster).await;
        self.host(cluster, "probe", json!({"config": config, "allow": allow})).webhooks()
    }

    /// Fills the compile cache once, so that tests do not each compile the module.
    async fn compile(&self, cluster: &Cluster) {
        let compile = async || {
            let host = self.host(cluster, "sample", json!({})).start().await;
            eventually_within(COMPILING, "the module to compile", async || {
                host.plugin(PLUGIN).await["state"].as_str().is_some_and(|state| state != "loading")
            })
            .await;
        };
        self.compiled.get_or_init(compile).await;
    }

    /// The limits are the defaults. Rust has two modules where the others have one.
    fn host(&self, cluster: &Cluster, in_rust: &str, mut settings: Value) -> HostBuilder {
        let path = match self.name {
            "rust" => module_path(in_rust),
            name => repository().join(format!("dist/languages/{name}.wasm")),
        };
        let module = std::fs::read(&path)
            .unwrap_or_else(|e| panic!("{}: {e}: run `make test-languages`", path.display()));
        settings["namespaces"] = json!([cluster.namespace()]);
        cluster.host().file(&format!("{PLUGIN}.wasm"), module).settings(PLUGIN, settings)
    }
}
