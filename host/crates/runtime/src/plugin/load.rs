//! From a plugin's files to a module that may run: all that can be checked with no cluster.

use std::sync::Arc;

use berth_model::descriptor::Descriptor;
use berth_model::grant;
use berth_model::settings::Settings;
use berth_sandbox::{Module, Sandbox};
use tokio_util::task::AbortOnDropHandle;

use super::fault::{Fault, Reason};
use super::files::{self, Content, Files};
use crate::calls::{self, Config};

/// Kubernetes' default roles open the paths under these to all users, to all service accounts or
/// to monitoring. RBAC cannot take that back for a handler, which is authorised by its path.
const OPEN_PATHS: [&str; 11] = [
    "api", "apis", "flagz", "healthz", "livez", "metrics", "openapi", "openid", "readyz",
    "statusz", "version",
];

#[derive(Clone)]
pub struct Loaded {
    pub module: Module,
    pub settings: Arc<Settings>,
    pub config: Arc<Config>,
    pub descriptor: Descriptor,
}

/// Compiles and describes the module. It does not look at the grants.
pub async fn load(sandbox: &Sandbox, name: &str, files: &Files) -> Result<Loaded, Fault> {
    let (settings, Content { module_file, config, .. }) =
        (files.settings.clone()?, files.content.clone()?);
    let (threads, sandbox, name) = (sandbox.threads().clone(), sandbox.clone(), name.to_owned());
    let settings_file = files.settings_file.clone();
    let work = async move {
        let wasm = files::read_module(&module_file)?;
        // The digest of the very bytes that are compiled, as the file may have changed since the scan.
        if let Some(pinned) = &settings.sha256
            && let digest = berth_sandbox::digest(&wasm)
            && digest != *pinned
        {
            let cause = format!("it is {digest}, but {} pins {pinned}", settings_file.display());
            return Err(Reason::InvalidModule.at(&module_file, cause));
        }
        let module = sandbox.load(wasm.into()).await;
        let module = module.map_err(|error| Reason::InvalidModule.at(&module_file, error))?;
        let descriptor = calls::describe(&name, &module, &settings, &config).await;
        let descriptor =
            descriptor.map_err(|error| Reason::InvalidDescriptor.at(&module_file, error))?;
        if descriptor.handler && !settings.handler.public && OPEN_PATHS.contains(&name.as_str()) {
            let cause = format!(
                "Kubernetes' default roles let others read /{name}, so a handler there cannot be \
                 protected; rename the plugin, or set handler.public"
            );
            return Err(Reason::InvalidName.at(&module_file, cause));
        }
        Ok(Loaded { module, settings, config, descriptor })
    };
    let ended = AbortOnDropHandle::new(threads.spawn(work)).await;
    ended.unwrap_or_else(|error| Err(Reason::InvalidModule.because(error)))
}

impl Loaded {
    /// With `require_grants`, settings without `allow.rules` grant nothing.
    pub fn authorise(&self, files: &Files, require_grants: bool) -> Result<(), Fault> {
        grant::authorise(&self.descriptor, &self.settings, require_grants)
            .map_err(|error| Reason::NotGranted.at(&files.settings_file, error))
    }
}
