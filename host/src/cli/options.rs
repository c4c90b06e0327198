//! Flags that several subcommands share.

use std::path::PathBuf;

use berth_kube::cluster::Source;
use berth_model::{name, quantity, reference, text};
use berth_registry::Registries;
use berth_sandbox::{self, Sandbox, Tier};

#[derive(Debug, clap::Args)]
pub struct ClusterOptions {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, env = "BERTH_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context in the kubeconfig [default: its current one]
    #[arg(long, env = "BERTH_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

impl From<ClusterOptions> for Source {
    fn from(ClusterOptions { kubeconfig, context }: ClusterOptions) -> Self {
        Self::new(kubeconfig, context)
    }
}

#[derive(Debug, clap::Args)]
pub struct SandboxOptions {
    /// Where compiled and pulled modules are kept [default: the user's cache directory]
    #[arg(long, env = "BERTH_CACHE_DIR", value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,

    /// The most memory that all calls of all plugins may hold together
    #[arg(long, env = "BERTH_MAX_PLUGIN_MEMORY", value_name = "SIZE", default_value = "1Gi")]
    #[arg(value_parser = quantity::parse_bytes)]
    max_plugin_memory: u64,

    /// The most memory that compiling one module may take [default: what the cgroup's limit leaves]
    #[arg(long, env = "BERTH_MAX_COMPILE_MEMORY", value_name = "SIZE")]
    #[arg(value_parser = quantity::parse_bytes)]
    max_compile_memory: Option<u64>,

    #[arg(skip)]
    pub tier: Tier,
}

impl SandboxOptions {
    pub fn start(&self) -> Result<Sandbox, berth_sandbox::Error> {
        let (cache_dir, max_memory) = (self.cache_dir.clone(), self.max_plugin_memory);
        Sandbox::new(berth_sandbox::Options {
            cache_dir,
            max_memory,
            max_compile_memory: self.max_compile_memory,
            tier: self.tier,
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct RegistryOptions {
    /// A registry that has no TLS; repeat it, or join several with ','
    #[arg(
        long,
        env = "BERTH_PLAIN_HTTP_REGISTRY",
        value_name = "HOST:PORT",
        value_delimiter = ','
    )]
    #[arg(value_parser = registry)]
    plain_http_registry: Vec<String>,

    /// A PEM file of authorities to trust for registries, besides the system's; repeat it, or join several with ':'
    #[arg(long, env = "BERTH_REGISTRY_CA", value_name = "FILE", value_delimiter = ':')]
    registry_ca: Vec<PathBuf>,
}

fn registry(text: &str) -> Result<String, reference::Error> {
    reference::check_registry(text).map(|()| text.to_owned())
}

impl RegistryOptions {
    pub fn open(&self, sandbox: &SandboxOptions) -> Result<Registries, String> {
        let options = berth_registry::Options {
            plain_http: self.plain_http_registry.clone(),
            authorities: self.registry_ca.clone(),
            cache_dir: sandbox.cache_dir.clone(),
            max_module_bytes: berth_sandbox::MAX_MODULE_BYTES,
        };
        Registries::new(options).map_err(|error| format!("--registry-ca: {}", text::chain(&error)))
    }
}

/// Reads a switch's variable as people write it: `true`, `1`, `yes`, `on` and their opposites.
pub fn switch() -> clap::builder::BoolishValueParser {
    clap::builder::BoolishValueParser::new()
}

pub fn dns_label(text: &str) -> Result<String, String> {
    name::is_dns_label(text).then(|| text.into()).ok_or(format!("expected {}", name::DNS_LABEL))
}
