//! Flags that several subcommands share.

use std::path::PathBuf;

use berth_kube::cluster::Source;
use berth_model::quantity;
use berth_sandbox::{self, Sandbox};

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
        Self { kubeconfig, context }
    }
}

#[derive(Debug, clap::Args)]
pub struct SandboxOptions {
    /// Where compiled modules are kept [default: the user's cache directory]
    #[arg(long, env = "BERTH_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// The most memory that all calls of all plugins may hold together
    #[arg(long, env = "BERTH_MAX_PLUGIN_MEMORY", value_name = "SIZE", default_value = "1Gi")]
    #[arg(value_parser = quantity::parse_bytes)]
    max_plugin_memory: u64,

    /// The most memory that compiling one module may take [default: what the cgroup's limit leaves]
    #[arg(long, env = "BERTH_MAX_COMPILE_MEMORY", value_name = "SIZE")]
    #[arg(value_parser = quantity::parse_bytes)]
    max_compile_memory: Option<u64>,
}

impl SandboxOptions {
    pub fn start(&self) -> Result<Sandbox, berth_sandbox::Error> {
        let (cache_dir, max_memory) = (self.cache_dir.clone(), self.max_plugin_memory);
        Sandbox::new(berth_sandbox::Options {
            cache_dir,
            max_memory,
            max_compile_memory: self.max_compile_memory,
        })
    }
}

/// Reads a switch's variable as people write it: `true`, `1`, `yes`, `on` and their opposites.
pub fn switch() -> clap::builder::BoolishValueParser {
    clap::builder::BoolishValueParser::new()
}
