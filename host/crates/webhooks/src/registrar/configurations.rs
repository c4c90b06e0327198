//! Each plugin's validating and its mutating configuration.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::webhook::configuration::{agree, authorities_in, path_in};
use berth_model::webhook::{Path, Purpose};
use serde_json::{Value, json};

use super::{API_VERSION, Pass};
use crate::Declared;
use crate::shared::Registration;
use crate::watched::Watched;

pub async fn align(pass: &mut Pass<'_>, (purpose, kind): (Purpose, &str), watched: &Watched) {
    let (identity, plugins) = (pass.identity, pass.plugins);
    let objects = match watched.objects() {
        Ok(objects) => objects,
        Err(cause) => {
            pass.problems.extend(cause.clone());
            let state = pass.miss(cause);
            let paths = plugins.iter().flat_map(|(plugin, it)| declared(plugin, Some(it), purpose));
            return pass.survey.registrations.extend(paths.map(|(path, _)| (path, state.clone())));
        }
    };
    let existing = BTreeMap::from_iter(
        objects
            .iter()
            .filter_map(|it| Some((identity.plugin_of(it["metadata"]["name"].as_str()?)?, it))),
    );
    for plugin in
        BTreeSet::from_iter(plugins.keys().map(String::as_str).chain(existing.keys().copied()))
    {
        let (object, known) = (existing.get(plugin).copied(), plugins.get(plugin));
        let old = object.and_then(|it| it["webhooks"].as_array()).map_or(&[][..], Vec::as_slice);
        // Two hosts that hold no Lease can share a name.
        let is_elsewhere = |entry: &Value| !pass.endpoint.is_target_of(&entry["clientConfig"]);
        if known.is_none()
            && !pass.leadership.is_elected()
            && !old.is_empty()
            && old.iter().all(is_elsewhere)
        {
            continue;
        }
        old.iter().for_each(|entry| pass.see(&entry["clientConfig"]));

        let new = entries(pass, plugin, purpose, old);
        let is_same = old.len() == new.len() && old.iter().zip(&new).all(|(a, b)| agree(a, b));
        let name = identity.configuration(plugin);
        let (place, api) = (format!("the {kind} {name}"), pass.api);
        let trouble = match object {
            None if new.is_empty() => None,
            Some(object) if new.is_empty() => {
                pass.write(&place, &Value::Null, api.delete(watched, object)).await
            }
            Some(object) if is_same && api.owns(object) => None,
            _ => {
                let fresh =
                    || json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}});
                let (mut object, wanted) = (object.cloned().unwrap_or_else(fresh), json!(new));
                object["webhooks"] = wanted.clone();
                let save = async {
                    api.claim(&mut object).await?;
                    api.save(watched, &object).await
                };
                pass.write(&place, &wanted, save).await
            }
        };

        let paths = Vec::from_iter(declared(plugin, known, purpose).map(|(path, _)| path));
        pass.problems.extend(trouble.clone().filter(|_| paths.is_empty()));
        for (path, entry) in paths.into_iter().zip(&new) {
            let state = match &trouble {
                Some(trouble) => Registration::Failed(trouble.clone()),
                None if old.iter().any(|it| agree_but_for_trust(it, entry)) => Registration::Done,
                None => Registration::Pending,
            };
            pass.survey.registrations.insert(path, state);
        }
    }
}

fn declared<'a>(
    plugin: &'a str,
    known: Option<&'a Declared>,
    purpose: Purpose,
) -> impl Iterator<Item = (Path, &'a berth_model::webhook::Webhook)> {
    let all = known.and_then(|it| it.descriptor.as_ref()).into_iter().flat_map(|it| &it.webhooks);
    all.filter(move |it| it.purpose == purpose).map(|it| (it.path(plugin), it))
}

/// A plugin that does not run keeps the webhooks that it had, so that their failure policies decide.
fn entries(pass: &Pass<'_>, plugin: &str, purpose: Purpose, old: &[Value]) -> Vec<Value> {
    let entries: Vec<(Path, Value)> = match pass.plugins.get(plugin) {
        None => Vec::new(),
        known @ Some(Declared { descriptor: Some(_), settings: Some(settings) }) => {
            declared(plugin, known, purpose)
                .map(|(path, webhook)| (path, pass.identity.entry(plugin, webhook, settings)))
                .collect()
        }
        Some(Declared { settings, .. }) => {
            let kept = old.iter().cloned().filter_map(|entry| match settings {
                Some(settings) => pass.identity.restrict(entry, purpose, settings),
                None => Some(entry),
            });
            kept.filter_map(|entry| Some((path_in(&entry["clientConfig"])?, entry))).collect()
        }
    };
    let theirs = old.iter().find_map(|entry| authorities_in(&entry["clientConfig"]));
    let addressed = |(path, mut entry): (Path, Value)| {
        entry["clientConfig"] =
            pass.endpoint.client_config(&path, pass.authorities.as_deref().or(theirs.as_deref()));
        entry
    };
    entries.into_iter().map(addressed).collect()
}

/// Replicas differ in their authorities for a while in each rotation, which does no harm.
fn agree_but_for_trust(old: &Value, new: &Value) -> bool {
    let [mut old, mut new] = [old, new].map(Value::clone);
    for entry in [&mut old, &mut new] {
        entry["clientConfig"]["caBundle"] = entry["clientConfig"]["caBundle"].is_string().into();
    }
    agree(&old, &new)
}
