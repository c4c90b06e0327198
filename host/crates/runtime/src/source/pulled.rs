//! A module in a registry.

use async_trait::async_trait;
use berth_model::reference::Reference;
use berth_model::settings::Settings;
use berth_registry::{Cause, Credentials, Pull, Pulled, Registries};

use super::Blob;
use crate::fault::{Fault, Reason};

#[derive(Clone)]
pub struct Remote {
    pub registries: Registries,
    pub pull: Pull,
}

impl Remote {
    /// With the credentials of this process.
    pub fn new(registries: &Registries, reference: Reference, settings: &Settings) -> Self {
        let (keys, credentials) = (settings.keys.clone(), Credentials::Docker);
        let pull =
            Pull { reference, keys, credentials, tenant: String::new(), outlasts_outage: false };
        Self { registries: registries.clone(), pull }
    }

    /// That manifest of the repository, or without one what the reference names.
    pub async fn pull(&self, digest: Option<&str>) -> Result<Pulled, Fault> {
        let mut pull = self.pull.clone();
        pull.reference = digest.map_or(pull.reference.clone(), |digest| pull.reference.at(digest));
        self.registries.pull(pull).await.map_err(|error| {
            let reason = match error.cause {
                Cause::Unreachable | Cause::Refused => Reason::PullFailed,
                Cause::NotAModule => Reason::InvalidModule,
                Cause::Unverified => Reason::Unverified,
            };
            reason.at(self.place(), error)
        })
    }
}

#[async_trait]
impl Blob for Remote {
    fn place(&self) -> String {
        self.pull.reference.to_string()
    }

    async fn fetch(&self) -> Result<Vec<u8>, Fault> {
        Ok(self.pull(None).await?.wasm)
    }
}
