//! What a Plugin asks to run, within its grant.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_capabilities::Config;
use berth_kube::cluster::Cluster;
use berth_kube::informer::Object;
use berth_model::objects::status::{LastGood, Status};
use berth_model::objects::{SecretKey, Spec};
use berth_model::settings::Settings;
use berth_registry::{Credentials, Registries};
use serde_json::Value;

use super::pin::Pinned;
use super::secrets::Secret;
use crate::fault::{Fault, Reason};
use crate::source::pulled::Remote;
use crate::source::{Content, Origin, Release};

pub struct Maker<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub registries: &'a Registries,
    pub object: &'a Object,
    pub granted: Settings,
}

/// Gives a Secret of the Plugin's namespace.
type Read<'a> = &'a mut dyn FnMut(&str) -> Secret;

impl Maker<'_> {
    pub fn release(&self, spec: &Value, status: &Status, read: Read<'_>) -> Release {
        let generation = self.object.generation;
        let mut release = self.one(spec, generation, status.pin(generation), read);
        let older = status.last_good.as_ref().filter(|it| it.generation != generation);
        let last_good = older.map(|LastGood { generation, manifest_digest, spec: old, .. }| {
            let mut old = old.clone();
            // What holds a plugin back counts at once, whatever becomes of the rest.
            for brake in ["paused", "dryRun", "retire"].into_iter().filter(|it| spec[it] == true) {
                old.as_object_mut().map(|old| old.insert(brake.into(), true.into()));
            }
            Arc::new(self.one(&old, *generation, Some(manifest_digest), read))
        });
        release.origin = release.origin.map(|origin| Origin { last_good, ..origin });
        release
    }

    fn one(&self, given: &Value, generation: i64, pin: Option<&str>, read: Read<'_>) -> Release {
        let (spec, mut attempt) = (Spec::parse(given), 0);
        let settings = Arc::new(match &spec {
            Ok(spec) => spec.under(&self.granted),
            Err(_) => Settings {
                paused: given["paused"] == true,
                dry_run: given["dryRun"] == true,
                ..self.granted.clone()
            },
        });
        let (key, uid) = (&self.object.key, self.object.uid.to_string());
        let content =
            spec.map_err(|error| Reason::InvalidSettings.because(error)).and_then(|spec| {
                check_source(key.name(), &spec, &settings)?;
                let mut remote = Remote::new(self.registries, spec.module.clone(), &settings);
                remote.pull.tenant = key.namespace().to_owned();
                // All are asked for before any is found wanting, so that they sync together.
                spec.secrets().for_each(|name| drop(read(name)));
                if let Some(name) = &spec.pull_secret {
                    remote.pull.credentials =
                        Credentials::Secret(name.clone(), value(read(name), ".dockerconfigjson")?);
                    attempt = berth_engine::hash(&remote.pull.credentials);
                }
                let config = config(&spec, &settings, read)?.into();
                let (cluster, key, uid, pin) =
                    (self.cluster.clone(), key.clone(), uid.clone(), pin.map(str::to_owned));
                Ok(Content {
                    module: Arc::new(Pinned { remote, cluster, key, uid, generation, pin }),
                    digest: None,
                    config,
                })
            });
        let origin = Some(Origin { uid, generation, attempt, last_good: None });
        Release {
            settings_place: format!("PluginGrant {}", key.name()),
            settings: Ok(settings),
            content,
            origin,
        }
    }
}

pub fn check_source(name: &str, spec: &Spec, settings: &Settings) -> Result<(), Fault> {
    settings.allows_source_of(settings).then_some(()).ok_or_else(|| {
        let sources = settings.sources.as_deref().unwrap_or_default().join(", ");
        let cause = format!("it is outside the sources of the PluginGrant {name}; push it to {sources}, or have the grant widened");
        Reason::NotGranted.at(&spec.module, cause)
    })
}

fn config(spec: &Spec, settings: &Settings, read: Read<'_>) -> Result<Config, Fault> {
    let mut secrets = Vec::new();
    for (field, SecretKey { name, key }) in &spec.config_from {
        let place = || format!("spec.configFrom.{field}: the Secret {name}");
        secrets.push((
            field.clone(),
            value(read(name), key)?.map_err(|cause| Reason::InvalidSettings.at(place(), cause))?,
        ));
    }
    Config::with_secrets(settings, secrets)
        .map_err(|error| Reason::InvalidSettings.because(format!("spec.{error}")))
}

/// The value, or why there is none. It fails while that is not known.
fn value(secret: Secret, key: &str) -> Result<Result<Vec<u8>, String>, Fault> {
    match secret {
        Secret::Unknown => Err(Reason::Pending.because("waiting for a Secret")),
        Secret::Unusable(cause) => Ok(Err(cause)),
        Secret::Data(data) => {
            let value = data[key].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
            Ok(value
                .ok_or_else(|| format!("it has no key {key:?}; add that, or name another Secret")))
        }
    }
}
