//! Renders all Ingresses as one `nginx.conf`, in a ConfigMap.
//!
//! This is a singleton. It reads whatever it needs, and Berth calls it again when any of that
//! changes. An object that cannot be used is left out, with an event, and the rest go on.

mod backends;
mod claim;
mod render;
mod settings;
mod table;
#[cfg(test)]
mod tests;
mod word;

use std::time::Duration;

use berth_sdk::prelude::*;
use k8s_openapi::api::core::v1::{Secret, Service};
use k8s_openapi::api::networking::v1::Ingress;
use serde::de::DeserializeOwned;

use backends::{Cached, EndpointSlice};
use claim::{Claim, Redirect};
use settings::{Config, ConfigMap, Place, Settings};
use table::Table;

const FILE: &str = "nginx.conf";
/// Decoding takes several times an object's size, out of memory that all objects share.
const LARGEST_OBJECT: usize = 256 << 10;

plugin!(describe);

fn describe() -> Result<Plugin> {
    let config = config::<Config>()?.checked()?;
    let named = |watch, Place { namespace, name }: &Place| {
        let config_maps = Watch::of::<ConfigMap>().named(watch);
        config_maps.namespace(namespace).fields(format!("metadata.name={name}")).on_field("data")
    };
    let slices = Watch::of::<EndpointSlice>().index_label("service", "kubernetes.io/service-name");
    let mut plugin = Plugin::new()
        .version(env!("CARGO_PKG_VERSION"))
        .description(env!("CARGO_PKG_DESCRIPTION"))
        .watch(Watch::of::<Ingress>().on_generation())
        .watch(Watch::of::<Service>().on_field("spec.ports"))
        .watch(slices)
        // With only metadata, no key can reach the plugin, let alone its output.
        .watch(Watch::of::<Meta<Secret>>().fields("type=kubernetes.io/tls"))
        .watch(named("settings", &config.settings))
        .watch(named("output", &config.output))
        .access(Access::to::<ConfigMap>().namespace(&config.output.namespace).apply());
    if config.redirects {
        plugin = plugin.watch(Watch::of::<Redirect>().on_generation());
    }
    let controller = Controller::singleton("render", move |_| reconcile(&config));
    Ok(plugin.controller(controller.debounce(Duration::from_millis(200), Duration::from_secs(2))))
}

fn reconcile(config: &Config) -> Result<Action> {
    let mut claims = read(|ingress| Claim::of_ingress(ingress, config.class.as_deref()))?;
    if config.redirects {
        claims.extend(read(|redirect| Some(Claim::of_redirect(redirect)))?);
    }
    // The oldest wins a conflict, so that a newcomer cannot take a route away.
    claims.sort_by(|(_, a, _), (_, b, _)| a.creation_timestamp.cmp(&b.creation_timestamp));

    let (mut table, mut cluster) = (Table::default(), Cached::default());
    for (kind, object, claim) in claims {
        complain(&kind, &object, table.add(&object.namespace, claim, &mut cluster)?);
    }

    let source = config.settings.get("settings")?.unwrap_or_default();
    let (settings, problems) = Settings::parse(&source.data);
    complain(&ConfigMap::kind(), &source.metadata, problems);

    let text = render::render(&table, &settings, &config.tls_directory);
    if config.output.get("output")?.is_none_or(|output| output.data.get(FILE) != Some(&text)) {
        let Place { namespace, name } = &config.output;
        let output = json!({"metadata": {"name": name}, "data": {FILE: text}});
        api::<ConfigMap>().namespace(namespace).apply(&output)?;
        info!(hosts = table.servers.len(), bytes = text.len(); "wrote {FILE} to {namespace}/{name}");
    }
    Ok(Action::done())
}

/// What each object of a kind asks for, with enough of the object to put an event on it.
fn read<T: Resource + DeserializeOwned>(
    claim: impl Fn(T) -> Option<Claim>,
) -> Result<Vec<(Kind, Metadata, Claim)>> {
    let mut claims = Vec::new();
    for raw in cache::<T>().list().raw() {
        let raw = raw?;
        let mut metadata = raw.metadata()?;
        metadata.labels.clear();
        metadata.annotations.clear();
        let decoded = match raw.json().len() {
            ..=LARGEST_OBJECT => raw.decode(),
            _ => Err(Error::new("the object is over 256 KiB")),
        };
        match decoded.map(&claim) {
            Ok(claim) => claims.extend(claim.map(|claim| (T::kind(), metadata, claim))),
            Err(error) => complain(&T::kind(), &metadata, vec![error.to_string()]),
        }
    }
    Ok(claims)
}

/// One event for an object, however much is wrong with it.
fn complain(kind: &Kind, object: &Metadata, problems: Vec<String>) {
    let message = match problems.as_slice() {
        [] => return,
        [only] => only.clone(),
        [first, rest @ ..] => format!("{first} (and {} more)", rest.len()),
    };
    Event::warning("Rejected", message).regarding(kind, object).record();
}
