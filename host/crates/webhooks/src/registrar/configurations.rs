//! Each plugin's validating and its mutating configuration.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::settings::Settings;
use berth_model::webhook::configuration::{agree, authorities_in, path_in};
use berth_model::webhook::{Path, Purpose, Webhook};
use serde_json::{Value, json};

use super::{API_VERSION, Pass};
use crate::Declared;
use crate::shared::{Registered, Registration};
use crate::watched::Watched;

/// One configuration, as it is now.
struct Target<'a> {
    watched: &'a Watched,
    kind: &'a str,
    name: String,
    object: Option<&'a Value>,
    /// Its entries.
    old: &'a [Value],
}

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
        old.iter().for_each(|entry| pass.see(&entry["clientConfig"], registered(entry)));

        let target = Target { watched, kind, name: identity.configuration(plugin), object, old };
        let settings = known.and_then(|it| it.settings.as_deref());
        let new = match known {
            Some(Declared { descriptor: Some(_), settings: Some(settings) }) => {
                let entry = |(path, webhook)| (path, identity.entry(plugin, webhook, settings));
                addressed(pass, old, declared(plugin, known, purpose).map(entry))
            }
            // It keeps the webhooks that it had, so that their failure policies decide.
            Some(_) => restricted(pass, old, purpose, settings),
            None => Vec::new(),
        };
        let trouble = target.set(pass, "", &new).await;
        if trouble.is_some() && known.is_some_and(|it| it.descriptor.is_some()) {
            // What is refused must not keep the old entries wider than the grant, or with an old bundle.
            let kept = restricted(pass, old, purpose, settings);
            target.set(pass, ", as it was", &kept).await;
        }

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

fn registered(entry: &Value) -> Registered {
    let first = |field: &str| entry["rules"][0][field][0].as_str().unwrap_or_default();
    let (mut resource, group) = (first("resources").to_owned(), first("apiGroups"));
    if !group.is_empty() {
        resource.insert_str(resource.find('/').unwrap_or(resource.len()), &format!(".{group}"));
    }
    Registered {
        resource,
        failure_policy: serde_json::from_value(entry["failurePolicy"].clone()).ok(),
    }
}

fn declared<'a>(
    plugin: &'a str,
    known: Option<&'a Declared>,
    purpose: Purpose,
) -> impl Iterator<Item = (Path, &'a Webhook)> {
    let all = known.and_then(|it| it.descriptor.as_ref()).into_iter().flat_map(|it| &it.webhooks);
    all.filter(move |it| it.purpose == purpose).map(|it| (it.path(plugin), it))
}

/// The entries `old`, within `settings` if those are known.
fn restricted(
    pass: &Pass<'_>,
    old: &[Value],
    purpose: Purpose,
    settings: Option<&Settings>,
) -> Vec<Value> {
    let kept = old.iter().cloned().filter_map(|entry| match settings {
        Some(settings) => pass.identity.restrict(entry, purpose, settings),
        None => Some(entry),
    });
    addressed(pass, old, kept.filter_map(|entry| Some((path_in(&entry["clientConfig"])?, entry))))
}

fn addressed(
    pass: &Pass<'_>,
    old: &[Value],
    entries: impl Iterator<Item = (Path, Value)>,
) -> Vec<Value> {
    let theirs = old.iter().find_map(|entry| authorities_in(&entry["clientConfig"]));
    let authorities = pass.authorities.as_deref().or(theirs.as_deref());
    let address = |(path, mut entry): (Path, Value)| {
        entry["clientConfig"] = pass.endpoint.client_config(&path, authorities);
        entry
    };
    entries.map(address).collect()
}

impl Target<'_> {
    /// Makes `new` its entries, or says why that fails. `variant` paces this write apart from others.
    async fn set(&self, pass: &mut Pass<'_>, variant: &str, new: &[Value]) -> Option<String> {
        let Self { watched, kind, name, object, old } = self;
        let is_same = old.len() == new.len() && old.iter().zip(new).all(|(a, b)| agree(a, b));
        let (place, api) = (format!("the {kind} {name}{variant}"), pass.api);
        match object {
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
        }
    }
}

/// Replicas differ in their authorities for a while in each rotation, which does no harm.
fn agree_but_for_trust(old: &Value, new: &Value) -> bool {
    let [mut old, mut new] = [old, new].map(Value::clone);
    for entry in [&mut old, &mut new] {
        entry["clientConfig"]["caBundle"] = entry["clientConfig"]["caBundle"].is_string().into();
    }
    agree(&old, &new)
}
