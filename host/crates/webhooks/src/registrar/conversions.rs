//! The conversion of each CRD that a plugin converts, or did.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_model::crd::{UNSERVED, stop_serving_others, versions_in_use};
use berth_model::webhook::configuration::path_in;
use berth_model::webhook::{Conversion, Path};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::Pass;
use crate::Declared;
use crate::shared::{Registered, Registration};
use crate::watched::Watched;

const KIND: (&str, &str) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");

pub struct Conversions {
    changed: Arc<Notify>,
    /// By the CRD's name.
    watches: BTreeMap<String, Watched>,
}

impl Conversions {
    pub fn new(changed: Arc<Notify>) -> Self {
        Self { changed, watches: BTreeMap::new() }
    }

    pub async fn align(&mut self, pass: &mut Pass<'_>) {
        // Each with whether the CRD is that plugin's own.
        let mut claims = BTreeMap::<String, Vec<(Path, bool, &Conversion)>>::new();
        for (plugin, Declared { descriptor, settings }) in pass.plugins {
            let Some((descriptor, settings)) = descriptor.as_ref().zip(settings.as_ref()) else {
                continue;
            };
            for (path, conversion) in descriptor.conversions.iter().map(|it| (it.path(plugin), it))
            {
                match settings.dry_run {
                    true => drop(pass.survey.registrations.insert(path, Registration::Done)),
                    false => {
                        let is_own = settings.allow.crds.contains(&path.name);
                        claims
                            .entry(path.name.clone())
                            .or_default()
                            .push((path, is_own, conversion));
                    }
                }
            }
        }
        for name in claims.keys() {
            self.watches
                .entry(name.clone())
                .or_insert_with(|| pass.api.watch(KIND, "", Some(name), &self.changed));
        }
        let mut finished = Vec::new();
        for (name, watched) in &self.watches {
            let crd = watched.objects().map(|mut all| all.pop());
            let Some(mut claims) = claims.remove(name) else {
                if crd.as_ref().is_err_and(Option::is_some)
                    || !wind_down(pass, watched, name, crd.transpose()).await
                {
                    finished.push(name.clone());
                }
                continue;
            };
            let current = crd.iter().flatten().find_map(|crd| path_in(config(crd)));
            claims.sort_by_key(|(path, is_own, _)| (!is_own, Some(path) != current.as_ref()));
            let (path, is_own, conversion) = claims.remove(0);
            for (rival, ..) in claims {
                let cause =
                    format!("the plugin {} converts {name} too; remove one of them", path.plugin);
                pass.survey.registrations.insert(rival, Registration::Failed(cause));
            }
            let state = match crd {
                Ok(Some(crd)) => match unknown_version(&crd, conversion)
                    .filter(|_| current.as_ref() != Some(&path))
                {
                    Some(version) => Registration::Failed(format!(
                        "the CRD {name} has the version {version}; add that to the conversion"
                    )),
                    None => register(pass, watched, &crd, &path, is_own).await,
                },
                Ok(None) => Registration::Pending,
                Err(cause) => pass.miss(cause),
            };
            pass.survey.registrations.insert(path, state);
        }
        self.watches.retain(|name, _| !finished.contains(name));
    }
}

fn config(crd: &Value) -> &Value {
    &crd["spec"]["conversion"]["webhook"]["clientConfig"]
}

/// One that the CRD serves or stores, and that would stop working under `conversion`.
fn unknown_version<'a>(crd: &'a Value, conversion: &Conversion) -> Option<&'a str> {
    versions_in_use(crd, crd).into_iter().find(|version| !conversion.has_version(version))
}

async fn register(
    pass: &mut Pass<'_>,
    watched: &Watched,
    crd: &Value,
    path: &Path,
    is_own: bool,
) -> Registration {
    let (old, name) = (&crd["spec"]["conversion"], &path.name);
    let is_named = path_in(config(crd)).as_ref() == Some(path);
    if old["strategy"] == "Webhook" && !is_named && !is_own {
        return Registration::Failed(format!(
            "the CRD {name} has another conversion webhook; add it to allow.crds to take that over"
        ));
    }
    let is_here = is_named && pass.endpoint.is_target_of(config(crd));
    if is_here {
        pass.see(config(crd), Registered { resource: name.clone(), failure_policy: None });
    }
    let wanted = pass.endpoint.conversion(path, pass.authorities.as_deref(), old);
    let unserved = crd["metadata"]["annotations"][UNSERVED].as_str();
    if *old == wanted && unserved.is_none() {
        return Registration::Done;
    }
    let mut patch = json!({"spec": {"conversion": wanted}});
    let target = &mut patch["spec"]["conversion"]["webhook"]["clientConfig"];
    for field in ["url", "service"] {
        // Null removes the other one.
        target[field] = target[field].take();
    }
    if let Some(unserved) = unserved {
        let mut versions = crd["spec"]["versions"].clone();
        let listed = versions
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter(|it| unserved.split(',').any(|name| it["name"] == name));
        listed.for_each(|version| version["served"] = true.into());
        (patch["spec"]["versions"], patch["metadata"]["annotations"][UNSERVED]) =
            (versions, Value::Null);
    }
    let api = pass.api;
    match pass.write(&format!("the CRD {name}"), &wanted, api.patch(watched, crd, patch)).await {
        Some(trouble) => Registration::Failed(trouble),
        None if is_here && unserved.is_none() => Registration::Done,
        None => Registration::Pending,
    }
}

/// For a CRD that no plugin claims now. A version that cannot be listed would hold up garbage
/// collection and the deletion of namespaces, so only the stored one stays served. The webhook
/// stays too: without it, the API server would prune what it cannot convert. Says whether the CRD
/// is still to be watched.
async fn wind_down(
    pass: &mut Pass<'_>,
    watched: &Watched,
    name: &str,
    crd: Option<Result<Value, Option<String>>>,
) -> bool {
    let Some(Ok(mut crd)) = crd else { return crd.is_some() };
    let Some(path) = path_in(config(&crd)).filter(|_| pass.endpoint.is_target_of(config(&crd)))
    else {
        return false;
    };
    let may_convert = |it: &Declared| {
        it.descriptor.as_ref().is_none_or(|it| it.conversions.iter().any(|it| it.crd() == name))
    };
    if pass.plugins.get(&path.plugin).is_some_and(may_convert) {
        // Its authorities must keep up, for when the plugin runs again or merely runs dry.
        if crd["metadata"]["annotations"][UNSERVED].is_null() {
            register(pass, watched, &crd, &path, true).await;
        }
        return true;
    }
    if crd["status"]["storedVersions"].as_array().is_none_or(|it| it.len() > 1) {
        pass.problems.push(format!(
            "the CRD {name} has objects in several versions, which cannot be read without the conversion of the plugin {}; \
             bring that back, and remove it only after a storage migration",
            path.plugin
        ));
        return true;
    }
    let others = stop_serving_others(&mut crd);
    if others.is_empty() {
        return false;
    }
    let patch = json!({"metadata": {"annotations": {UNSERVED: others.join(",")}}, "spec": {"versions": crd["spec"]["versions"]}});
    let api = pass.api;
    let trouble =
        pass.write(&format!("the CRD {name}"), &Value::Null, api.patch(watched, &crd, patch)).await;
    pass.problems.extend(trouble);
    true
}
