//! The host's flags for recording calls.

use std::path::PathBuf;
use std::sync::Arc;

use berth_model::name;
use berth_runtime::Interceptor;

use super::Unusable;
use super::options::switch;
use crate::record::{Options, Recorder};

#[derive(Debug, clap::Args)]
pub struct RecordOptions {
    /// Save failing calls in this directory, for `berth replay`
    #[arg(long, env = "BERTH_RECORD", value_name = "DIR")]
    record: Option<PathBuf>,

    /// Save this plugin's successful calls too; repeat it, or join several with ','
    #[arg(long, env = "BERTH_RECORD_ALL", value_name = "PLUGIN", requires = "record")]
    #[arg(value_delimiter = ',', value_parser = plugin)]
    record_all: Vec<String>,

    /// Also save calls that touched Secrets, configFrom values, outbound HTTP or a caller's data, in the clear
    #[arg(long, env = "BERTH_RECORD_SENSITIVE", value_parser = switch(), requires = "record")]
    record_sensitive: bool,

    /// Do so for this plugin alone; repeat it, or join several with ','
    #[arg(long, env = "BERTH_RECORD_SENSITIVE_FOR", value_name = "PLUGIN", requires = "record")]
    #[arg(value_delimiter = ',', value_parser = plugin)]
    record_sensitive_for: Vec<String>,
}

fn plugin(text: &str) -> Result<String, String> {
    let refusal = || format!("expected a plugin's name: {}", name::DNS_LABEL);
    name::is_dns_label(text).then(|| text.to_owned()).ok_or_else(refusal)
}

impl RecordOptions {
    /// `plugins` are the host's plugin directories.
    pub fn start(&self, plugins: &[PathBuf]) -> Result<Option<Arc<dyn Interceptor>>, Unusable> {
        let Some(directory) = self.record.clone() else { return Ok(None) };
        let resolved = |path: &PathBuf| path.canonicalize().ok();
        if resolved(&directory)
            .is_some_and(|it| plugins.iter().filter_map(resolved).any(|p| p == it))
        {
            Err("--record names a plugin directory; give recordings one of their own")?;
        }
        let (all, sensitive) = (self.record_all.clone(), self.record_sensitive);
        let sensitive_for = self.record_sensitive_for.clone();
        let options =
            Options { directory, all, sensitive, sensitive_for, plugins: plugins.to_vec() };
        Ok(Some(Arc::new(Recorder::new(options)?)))
    }
}
