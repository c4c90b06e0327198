//! From a release to a module that may run: all that can be checked with no cluster.

use std::sync::Arc;

use async_trait::async_trait;
use berth_capabilities::Config;
use berth_model::crd::Crd;
use berth_model::descriptor::Descriptor;
use berth_model::grant;
use berth_model::settings::Settings;
use berth_model::webhook::Conversion;
use berth_sandbox::{Module, Sandbox};
use tokio_util::task::AbortOnDropHandle;

use crate::crds;
use crate::exports::describe::describe;
use crate::fault::{Fault, Reason};
use crate::guest::{Guest, Sandboxed};
use crate::source::{Content, Release};

/// Kubernetes' default roles open the paths under these to all users, to all service accounts or
/// to monitoring. RBAC cannot take that back for a handler, which is authorised by its path.
const OPEN_PATHS: [&str; 11] = [
    "api", "apis", "flagz", "healthz", "livez", "metrics", "openapi", "openid", "readyz",
    "statusz", "version",
];

#[derive(Clone)]
pub struct Loaded<M = Module> {
    pub module: M,
    pub settings: Arc<Settings>,
    pub config: Arc<Config>,
    pub descriptor: Descriptor,
}

pub type Runnable = Loaded<Box<dyn Guest>>;

/// What the life cycle needs of the sandbox.
#[async_trait]
pub trait Loader: Send + Sync {
    async fn load(&self, name: &str, release: &Release) -> Result<Runnable, Fault>;

    /// The bytes that all guests hold now.
    fn memory_in_use(&self) -> u64;
}

#[async_trait]
impl Loader for Sandbox {
    async fn load(&self, name: &str, release: &Release) -> Result<Runnable, Fault> {
        load(self, name, release).await.map(Runnable::from)
    }

    fn memory_in_use(&self) -> u64 {
        Sandbox::memory_in_use(self)
    }
}

impl From<Loaded> for Runnable {
    fn from(Loaded { module, settings, config, descriptor }: Loaded) -> Self {
        let module = Box::new(Sandboxed::new(module, settings.limits, &descriptor, &config.env()));
        Self { module, settings, config, descriptor }
    }
}

/// Compiles and describes the module. It does not look at the grants.
pub async fn load(sandbox: &Sandbox, name: &str, release: &Release) -> Result<Loaded, Fault> {
    let (settings, Content { module: blob, config, .. }) =
        (release.settings.clone()?, release.content.clone()?);
    let (threads, sandbox, name) = (sandbox.threads().clone(), sandbox.clone(), name.to_owned());
    let (place, settings_place) = (blob.place(), release.settings_place.clone());
    let work = async move {
        let wasm = blob.fetch().await?;
        // The digest of the very bytes that are compiled, which may have changed since they were listed.
        if let Some(pinned) = &settings.sha256
            && let digest = berth_sandbox::digest(&wasm)
            && digest != *pinned
        {
            let cause = format!("it is {digest}, but {settings_place} pins {pinned}");
            return Err(Reason::InvalidModule.at(&place, cause));
        }
        let module = sandbox.load(wasm.into()).await;
        let module = module.map_err(|error| Reason::InvalidModule.at(&place, error))?;
        let settings = Arc::new(settings.suited_to(module.size()));
        let descriptor = describe(&name, &module, &settings, &config).await;
        let descriptor = descriptor.map_err(|error| Reason::InvalidDescriptor.at(&place, error))?;
        if descriptor.handler && !settings.handler.public && OPEN_PATHS.contains(&name.as_str()) {
            let cause = format!(
                "Kubernetes' default roles let others read /{name}, so a handler there cannot be \
                 protected; rename the plugin, or set handler.public"
            );
            return Err(Reason::InvalidName.at(&place, cause));
        }
        Ok(Loaded { module, settings, config, descriptor })
    };
    let ended = AbortOnDropHandle::new(threads.spawn(work)).await;
    ended.unwrap_or_else(|error| Err(Reason::InvalidModule.because(error)))
}

impl<M> Loaded<M> {
    /// With `require_grants`, settings without `allow.rules` grant nothing. It takes out the optional
    /// conversions that the plugin cannot have, and gives their CRDs' names.
    pub fn authorise(
        &mut self,
        release: &Release,
        require_grants: bool,
        serves_webhooks: bool,
    ) -> Result<Vec<String>, Fault> {
        let (Self { descriptor, settings, .. }, place) = (self, &release.settings_place);
        let is_converted = |crd: &Crd| descriptor.conversions.iter().any(|it| it.crd() == crd.name);
        if let Some(crd) = crds::allowed(&descriptor.crds, settings)
            .find(|it| it.has_webhook() && !is_converted(it))
        {
            let cause = "has a conversion webhook; declare that conversion in the plugin, or take \
                         the CRD out of allow.crds and install it with kubectl";
            return Err(Reason::InvalidCrd.at(place, format!("the CRD {} {cause}", crd.name)));
        }
        let is_available =
            |it: &Conversion| serves_webhooks && grant::conversion(settings, it).is_ok();
        let unavailable =
            descriptor.conversions.extract_if(.., |it| it.optional && !is_available(it));
        let unavailable = unavailable.map(|it| it.crd()).collect();
        grant::authorise(descriptor, settings, require_grants)
            .map_err(|error| Reason::NotGranted.at(place, error))?;
        if descriptor.has_webhooks() && !serves_webhooks {
            let cause = "it declares webhooks, and this host serves none; start the host with \
                         --webhooks, or set webhooks.enabled in its chart";
            return Err(Reason::NotGranted.at(place, cause));
        }
        Ok(unavailable)
    }
}
