//! From what a case gives to the objects of a cluster, and the call to make.

use std::sync::Arc;

use berth_engine::{Causes, Circumstances};
use berth_kube::informer::{Form, Object};
use berth_model::descriptor::Descriptor;
use berth_model::key::Key;
use berth_model::kind::Kind;
use berth_model::{child, name};
use jiff::Timestamp;
use serde_json::Value;

use super::fake_server::{Objects, Served, stamp};
use super::file::Given;
use super::{Error, marks};
use crate::record::Seed;

/// The first moment of 2025.
const DEFAULT_TIME: Timestamp = Timestamp::constant(1_735_689_600, 0);

pub struct Fixture {
    pub kinds: Vec<Served>,
    pub objects: Objects,
    /// A position in the descriptor's controllers.
    pub controller: usize,
    pub circumstances: Circumstances,
    pub time: Timestamp,
    pub seed: Seed,
}

fn wrong(field: impl ToString, message: impl ToString) -> Error {
    Error::Given { field: format!("given.{}", field.to_string()), message: message.to_string() }
}

impl Fixture {
    pub fn new(plugin: &str, descriptor: &Descriptor, given: &Given) -> Result<Self, Error> {
        let watched = descriptor.watches.iter().map(|watch| &watch.reach);
        let reaches = watched.chain(descriptor.writes.iter().map(|write| &write.reach));
        let mut kinds = Vec::from_iter(
            reaches.map(|it| Served { kind: it.kind.clone(), namespaced: !it.cluster_scoped }),
        );
        let mut placed = Vec::new();
        for (list, objects) in [("objects", &given.objects), ("children", &given.children)] {
            for (at, object) in objects.iter().enumerate() {
                let field = format!("{list}[{at}]");
                let (place, object) = admit(&mut kinds, &field, object)?;
                if placed.iter().any(|(other, _)| *other == place) {
                    return Err(wrong(field, "this object is given twice; remove one"));
                }
                placed.push((place, object));
            }
        }

        let own = &placed[..given.objects.len()];
        let position = controller(descriptor, given, own.first().map(|((kind, _), _)| kind))?;
        let controller = &descriptor.controllers[position];
        let primary = controller.primary.map(|at| &descriptor.watches[at].reach.kind);
        let key = key(primary, given, own.iter().map(|(place, _)| place))?;
        for (_, object) in &mut placed[given.objects.len()..] {
            let metadata = &mut object["metadata"];
            metadata["labels"][child::PLUGIN_LABEL] = plugin.into();
            metadata["labels"][child::OWNER_LABEL] =
                child::owner(plugin, &controller.name, &key).into();
            metadata["annotations"][child::KEY_ANNOTATION] =
                child::owner_key(&controller.name, &key).into();
            marks::vouch_for(metadata);
        }

        let mut objects = Objects::from_iter(placed);
        let parse = |object: Value| {
            let form = Form { kind: None, metadata_only: false };
            Arc::new(Object::parse(object.to_string().as_bytes(), form).expect("it was admitted"))
        };
        let gone = primary
            .filter(|_| given.gone)
            .and_then(|it| objects.remove(&(it.clone(), key.clone())));
        let previous =
            given.previous.as_ref().map(|it| admit(&mut kinds, "previous", it)).transpose()?;
        if previous.is_some() && !controller.previous {
            return Err(wrong("previous", "this controller does not ask for the previous object"));
        }
        if let Some(at) =
            given.errors.iter().position(|it| it.code == 401 || !(400..600).contains(&it.code))
        {
            return Err(wrong(format!("errors[{at}].code"), "expected 400 to 599, but not 401"));
        }
        let circumstances = Circumstances {
            key,
            causes: causes(given)?,
            gone: gone.map(parse),
            previous: previous.map(|(_, object)| parse(object)),
            failures: given.failures.unwrap_or(0),
        };
        let time = given.time.as_deref().map_or(Some(DEFAULT_TIME), |time| time.parse().ok());
        let time = time.filter(|time| u64::try_from(time.as_nanosecond()).is_ok());
        let time = time.ok_or_else(|| {
            wrong("time", "expected a time since 1970, such as 2025-01-01T00:00:00Z")
        })?;
        let seed = given.seed.as_deref().map_or(Some(Seed::default()), Seed::parse);
        let seed = seed.ok_or_else(|| wrong("seed", Seed::FORM))?;
        Ok(Self { kinds, objects, controller: position, circumstances, time, seed })
    }
}

/// Checks an object, and gives it what the API server would. An unknown kind joins `kinds`.
fn admit(
    kinds: &mut Vec<Served>,
    field: &str,
    object: &Value,
) -> Result<((Kind, Key), Value), Error> {
    let wrong = |part: &str, message: &str| wrong(format!("{field}.{part}"), message);
    let text = |part: &str| {
        let text = part.split('.').fold(object, |value, name| &value[name]).as_str();
        text.ok_or_else(|| wrong(part, "expected a string"))
    };
    let (api_version, kind, name) = (text("apiVersion")?, text("kind")?, text("metadata.name")?);
    let stated = &object["metadata"];
    let namespace =
        (!stated["namespace"].is_null()).then(|| text("metadata.namespace")).transpose()?;
    let namespace = namespace.filter(|namespace| !namespace.is_empty());
    if !name::is_path_segment(name) {
        return Err(wrong("metadata.name", "this is not a valid name"));
    }
    if !namespace.is_none_or(name::is_dns_label) {
        return Err(wrong("metadata.namespace", &format!("expected {}", name::DNS_LABEL)));
    }
    for part in ["labels", "annotations"].into_iter().filter(|part| !stated[part].is_null()) {
        if !stated[part].as_object().is_some_and(|all| all.values().all(Value::is_string)) {
            let message = "expected a mapping to strings; put numbers, true and false in quotes";
            return Err(wrong(&format!("metadata.{part}"), message));
        }
    }
    for part in ["uid", "resourceVersion"].into_iter().filter(|part| !stated[part].is_null()) {
        text(&format!("metadata.{part}"))?;
    }

    if !kinds.iter().any(|served| served.kind.is(api_version, kind)) {
        let kind =
            Kind::new(api_version, kind, None).map_err(|it| wrong("kind", &it.to_string()))?;
        if let Some(other) = kinds.iter().find(|served| served.kind.same_resource(&kind)) {
            let (api_version, kind) = (other.kind.api_version(), other.kind.kind());
            return Err(wrong("apiVersion", &format!("this kind is used as {api_version} {kind}")));
        }
        kinds.push(Served { kind, namespaced: namespace.is_some() });
    }
    let served = kinds.iter().find(|it| it.kind.is(api_version, kind)).expect("it has just joined");
    let key = match (served.namespaced, namespace) {
        (true, namespace) => Key::new(namespace.unwrap_or("default"), name),
        (false, None) => Key::new("", name),
        (false, Some(_)) => return Err(wrong("metadata.namespace", "this kind is cluster-scoped")),
    };
    let mut object = object.clone();
    stamp(&mut object, kind, &key);
    Ok(((served.kind.clone(), key), object))
}

fn controller(
    descriptor: &Descriptor,
    given: &Given,
    first: Option<&Kind>,
) -> Result<usize, Error> {
    let controllers = &descriptor.controllers;
    let found = match &given.controller {
        Some(name) => controllers.iter().position(|controller| controller.name == *name),
        None if controllers.len() == 1 => Some(0),
        None => controllers.iter().position(|controller| {
            controller.primary.map(|at| &descriptor.watches[at].reach.kind) == first
        }),
    };
    let names = Vec::from_iter(controllers.iter().map(|controller| controller.name.as_str()));
    found.ok_or_else(|| match names.join(", ").as_str() {
        "" => wrong("controller", "the plugin has no controllers"),
        names => wrong("controller", format!("name one of the plugin's controllers: {names}")),
    })
}

fn key<'a>(
    primary: Option<&Kind>,
    given: &Given,
    places: impl Iterator<Item = &'a (Kind, Key)>,
) -> Result<Key, Error> {
    let Some(primary) = primary else {
        return match (&given.key, given.gone) {
            (None, false) => Ok(Key::default()),
            _ => Err(wrong("controller", "a singleton has no key, and is never gone")),
        };
    };
    let mut keys = places.filter(|(kind, _)| kind == primary).map(|(_, key)| key);
    let (api_version, kind) = (primary.api_version(), primary.kind());
    match &given.key {
        Some(wanted) => (keys.find(|key| key.as_str() == wanted).cloned()).ok_or_else(|| {
            wrong("key", format!("no {kind} among the objects has this NAMESPACE/NAME"))
        }),
        None => (keys.next().cloned())
            .ok_or_else(|| wrong("objects", format!("add the {api_version} {kind} to reconcile"))),
    }
}

fn causes(given: &Given) -> Result<Causes, Error> {
    if given.causes.is_empty() {
        return Ok(if given.gone { Causes::DELETED } else { Causes::ADDED });
    }
    given.causes.iter().enumerate().try_fold(Causes::default(), |all, (at, name)| {
        let unknown = || {
            wrong(format!("causes[{at}]"), format!("expected one of {}", Causes::NAMES.join(", ")))
        };
        Ok(all | Causes::named(name).ok_or_else(unknown)?)
    })
}
