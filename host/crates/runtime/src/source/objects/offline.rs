//! Plugins in files, as a host would run them. Their Secrets are placeholders.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_capabilities::Config;
use berth_model::objects::Spec;
use berth_model::objects::manifests::{Manifest, Manifests};
use berth_registry::Registries;

use super::release::check_source;
use crate::fault::Reason;
use crate::source::pulled::Remote;
use crate::source::{Content, Release};

/// By name. Modules are pulled with the credentials of this process.
pub fn releases_of(manifests: &Manifests, registries: &Registries) -> BTreeMap<String, Release> {
    let release = |Manifest { name, place, spec: (namespace, spec) }: &Manifest<(
        Option<String>,
        Spec,
    )>| {
        let grant = manifests.grants.iter().find(|grant| grant.name == *name);
        let admitted = match grant {
            Some(Manifest { spec: (grantee, granted), .. })
                if namespace.as_ref().is_none_or(|it| *it == grantee.namespace) =>
            {
                Ok((grantee, granted))
            }
            Some(Manifest { place, spec: (grantee, _), .. }) => Err(format!(
                "{place} admits it only from the namespace {}; move it there",
                grantee.namespace
            )),
            None => Err(format!(
                "no file has a PluginGrant {name}; add the one that `kubectl get plugingrant {name} -o yaml` prints"
            )),
        };
        let admitted = admitted.map_err(|cause| Reason::NotGranted.at(place, cause));
        let settings = admitted.clone().map(|(_, granted)| Arc::new(Spec::under(spec, granted)));
        let content = settings.clone().and_then(|settings| {
            check_source(name, spec, &settings)?;
            let mut remote = Remote::new(registries, spec.module.clone(), &settings);
            remote.pull.tenant = admitted?.0.namespace.clone();
            let placeholders =
                spec.config_from.keys().map(|key| (key.clone(), "placeholder".into()));
            let config = Config::with_secrets(&settings, placeholders.collect());
            let config = config.map_err(|error| Reason::InvalidSettings.at(place, error))?.into();
            Ok(Content { module: Arc::new(remote), digest: None, config })
        });
        let settings_place = grant.map_or(place, |grant| &grant.place).clone();
        (name.clone(), Release { settings_place, settings, content, origin: None })
    };
    manifests.plugins.iter().map(release).collect()
}
