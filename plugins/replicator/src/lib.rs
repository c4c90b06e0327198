//! Copies annotated ConfigMaps and Secrets to the namespaces that their selector matches.

mod source;

use berth_sdk::prelude::*;
use serde::Deserialize;

use source::{Keys, REPLICATE_TO, Source};

struct ConfigMap;
resource!(ConfigMap, "v1", "ConfigMap");

struct Secret;
resource!(Secret, "v1", "Secret");

struct Namespace;
resource!(Namespace, "v1", "Namespace", cluster_scoped());

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    secrets: bool,
}

plugin!(describe);

fn describe() -> Result<Plugin> {
    let plugin = Plugin::new()
        .version(env!("CARGO_PKG_VERSION"))
        .description(env!("CARGO_PKG_DESCRIPTION"))
        .watch(Watch::of::<Meta<Namespace>>().on_labels())
        .controller(controller::<ConfigMap>("configmaps"));
    let Config { secrets } = config()?;
    Ok(if secrets { plugin.controller(controller::<Secret>("secrets")) } else { plugin })
}

fn controller<K: Resource + 'static>(name: &str) -> Controller<Source> {
    Controller::watching(name, Watch::of::<K>(), reconcile::<K>).owns::<K>()
}

fn reconcile<K: Resource>(source: Source, cx: &Context) -> Result<Action> {
    let Some(selector) = source.selector().map_err(refuse)? else {
        return Ok(Action::done().prune());
    };
    let (copy, keys) = (source.copy()?, source.keys()?);

    let (mut taken, mut failures) = (Vec::new(), Vec::new());
    for namespace in cache::<Meta<Namespace>>().labels(selector).list() {
        let namespace = match namespace {
            Err(error) if error.is("BadRequest") => return Err(refuse(error)),
            namespace => namespace?,
        };
        if namespace.name == cx.namespace() || namespace.is_deleting() {
            continue;
        }
        let copies = cx.children::<K>().namespace(&namespace.name).replace_if_immutable();
        match copies.apply(&copy).and_then(|applied| tidy(&copies, &source, &applied, &keys)) {
            Ok(()) => {}
            // Reading the stranger subscribes to it, so that its going makes way for a copy.
            Err(error) if error.is("NotOwned") && exists::<K>(&namespace.name, cx.name())? => {
                taken.push(namespace.name.clone());
            }
            // One namespace's quota or policy must not keep the others from their copies.
            Err(error) => failures.push(format!("{} ({error})", namespace.name)),
        }
    }

    if !taken.is_empty() {
        let message =
            format!("another object has this name, and is left alone, in {}", some(&taken));
        Event::warning("NameTaken", message).record();
    }
    if !failures.is_empty() {
        let error = Error::new(format!("cannot copy to {}", some(&failures)));
        Event::warning("CopyFailed", &error).record();
        return Err(error);
    }
    Ok(Action::done().prune())
}

/// An apply restores the source's keys, but leaves those that somebody else added to a copy.
fn tidy<K>(copies: &Api<K>, source: &Source, applied: &Raw<K>, wanted: &Keys) -> Result<()> {
    let has = applied.decode_as::<Keys>()?;
    match has.removal_of_all_but(wanted) {
        Some(_) if has.immutable => copies.apply(&source.mutable_copy()?).map(drop),
        Some(patch) => copies.patch(source.name(), &patch).map(drop),
        None => Ok(()),
    }
}

fn exists<K: Resource>(namespace: &str, name: &str) -> Result<bool> {
    Ok(cache::<K>().namespace(namespace).get_raw(name)?.is_some())
}

/// The error is terminal and so prunes nothing: a slip of the keyboard costs no copy.
fn refuse(cause: Error) -> Error {
    let error = Error::terminal(format!("{REPLICATE_TO}: {cause}"));
    Event::warning("InvalidAnnotation", &error).record();
    error
}

/// The first few of a list that may have thousands.
fn some(items: &[String]) -> String {
    const SHOWN: usize = 3;
    match items.split_at(items.len().min(SHOWN)) {
        (all, []) => all.join(", "),
        (first, rest) => format!("{} and {} more", first.join(", "), rest.len()),
    }
}
