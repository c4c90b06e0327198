//! From what a case gives to the kinds and the objects of a cluster, and the call to make.

use std::sync::Arc;

use berth_engine::{Causes, Circumstances};
use berth_kube::informer::{Form, Object};
use berth_model::descriptor::Descriptor;
use berth_model::key::Key;
use berth_model::kind::Kind;
use berth_model::{child, name};
use jiff::Timestamp;
use serde_json::Value;

use super::format::{Case, Given, GivenError, Step, each};
use super::outcome::Outcome;
use super::server::{Place, Served, stamp};
use super::{Error, kinds, marks};
use crate::record::Seed;

/// The first moment of 2025.
const DEFAULT_TIME: Timestamp = Timestamp::constant(1_735_689_600, 0);

pub struct Fixture {
    pub kinds: Vec<Served>,
    pub objects: Vec<Placed>,
    /// Of a case of one call: a position in the descriptor's controllers, and what it is called with.
    pub call: Option<(usize, Circumstances)>,
    pub time: Timestamp,
    pub seed: Seed,
}

pub struct Placed {
    /// Where the case has it.
    pub field: String,
    pub place: Place,
    pub object: Value,
}

fn wrong(field: impl ToString, message: impl ToString) -> Error {
    Error::at(field, message).under("given")
}

impl Fixture {
    pub fn new(plugin: &str, descriptor: &Descriptor, case: &Case) -> Result<Self, Error> {
        let (given, mut kinds) = (&case.given, kinds::of(descriptor, &case.objects()));
        let mut objects = Vec::<Placed>::new();
        for (list, all) in [("objects", &given.objects), ("children", &given.children)] {
            for (at, object) in all.iter().enumerate() {
                let placed = admit(&mut kinds, format!("given.{list}[{at}]"), object)?;
                if objects.iter().any(|other| other.place == placed.place) {
                    return Err(Error::at(placed.field, "this object is given twice; remove one"));
                }
                objects.push(placed);
            }
        }
        if let Some(steps) = &case.steps {
            check_story(&mut kinds, given, steps)?;
        }

        let mut call = None;
        if case.steps.is_none() || !given.children.is_empty() {
            let (own, children) = objects.split_at_mut(given.objects.len());
            let position = controller(descriptor, given, own.first().map(|it| &it.place.kind))?;
            let controller = &descriptor.controllers[position];
            let primary = controller.primary.map(|at| &descriptor.watches[at].reach.kind);
            let places = own.iter().map(|it| &it.place);
            let key = match controller.mapped {
                true => mapped_key(given, places)?,
                false => key(primary, given, places)?,
            };
            for Placed { object, .. } in children {
                mark_as_child(&mut object["metadata"], plugin, &controller.name, &key);
            }
            let gone = primary.filter(|_| given.gone).map(|it| Place::of(it.clone(), key.clone()));
            let gone = objects.extract_if(.., |it| Some(&it.place) == gone.as_ref()).next();
            let previous = given.previous.as_ref();
            let previous = previous.map(|it| admit(&mut kinds, "given.previous".into(), it));
            if previous.is_some() && !controller.previous {
                return Err(wrong(
                    "previous",
                    "this controller does not ask for the previous object",
                ));
            }
            let circumstances = Circumstances {
                key,
                causes: causes(given)?,
                gone: gone.map(parse),
                previous: previous.transpose()?.map(parse),
                failures: given.failures.unwrap_or(0),
            };
            call = case.steps.is_none().then_some((position, circumstances));
        }
        let time = given.time.as_deref().map_or(Some(DEFAULT_TIME), |time| time.parse().ok());
        let time = time.filter(|time| u64::try_from(time.as_nanosecond()).is_ok());
        let time = time.ok_or_else(|| {
            wrong("time", "expected a time since 1970, such as 2025-01-01T00:00:00Z")
        })?;
        let seed = given.seed.as_deref().map_or(Some(Seed::default()), Seed::parse);
        let seed = seed.ok_or_else(|| wrong("seed", Seed::FORM))?;
        Ok(Self { kinds, objects, call, time, seed })
    }
}

/// Checks all that the steps name, before any is taken. The kinds of their objects join `kinds`.
fn check_story(kinds: &mut Vec<Served>, given: &Given, steps: &[Step]) -> Result<(), Error> {
    let no_outcome = Outcome::default();
    let steps = steps.iter().enumerate();
    let steps = steps
        .map(|(at, it)| (format!("steps[{at}]"), it, it.expect.as_ref().unwrap_or(&no_outcome)));
    for (field, step, outcome) in steps.clone() {
        each(&format!("{field}.apply"), &step.apply, |it| locate(kinds, it).map(drop))?;
        each(&format!("{field}.expect.objects"), &outcome.objects, |it| {
            locate(kinds, it).map(drop)
        })?;
    }
    let check_error = |error: &GivenError| match error.object.contains(' ') {
        false if kinds.iter().any(|served| served.kind.kind() == error.object) => Ok(()),
        _ => named(kinds, &error.object, |_| true).map(drop).map_err(|it| Error::at("object", it)),
    };
    each("given.errors", &given.errors, check_error)?;
    for (field, step, outcome) in steps {
        each(&format!("{field}.errors"), step.errors.iter().flatten(), check_error)?;
        for (list, names) in [("delete", &step.delete), ("expect.absent", &outcome.absent)] {
            for (at, name) in names.iter().enumerate() {
                named(kinds, name, |_| true)
                    .map_err(|it| Error::at(format!("{field}.{list}[{at}]"), it))?;
            }
        }
    }
    match given.children.is_empty() && (given.controller.is_some() || given.key.is_some()) {
        true => {
            Err(wrong("children", "in a story, `controller` and `key` only say whose these are"))
        }
        false => Ok(()),
    }
}

fn mark_as_child(metadata: &mut Value, plugin: &str, controller: &str, key: &Key) {
    metadata["labels"][child::PLUGIN_LABEL] = plugin.into();
    metadata["labels"][child::OWNER_LABEL] = child::owner(plugin, controller, key).into();
    metadata["annotations"][child::KEY_ANNOTATION] = child::owner_key(controller, key).into();
    marks::vouch_for(metadata);
}

fn parse(Placed { object, .. }: Placed) -> Arc<Object> {
    let form = Form::whole(None);
    Arc::new(Object::parse(object.to_string().as_bytes(), form).expect("it was admitted"))
}

/// Checks an object, and gives it what the API server would.
fn admit(kinds: &mut Vec<Served>, field: String, object: &Value) -> Result<Placed, Error> {
    let place = locate(kinds, object).map_err(|error| error.under(&field))?;
    let mut object = object.clone();
    for part in ["labels", "annotations"] {
        if let Some(Value::Object(all)) = object["metadata"].get_mut(part) {
            all.retain(|_, value| !value.is_null());
        }
    }
    stamp(&mut object, place.kind.kind(), &place.key);
    Ok(Placed { field, place, object })
}

/// Checks an object's metadata, and says where it belongs. An unknown kind joins `kinds`.
pub fn locate(kinds: &mut Vec<Served>, object: &Value) -> Result<Place, Error> {
    let wrong = |part: &str, message: &str| Error::at(part, message);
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
        if !stated[part]
            .as_object()
            .is_some_and(|all| all.values().all(|it| it.is_string() || it.is_null()))
        {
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
        kinds.push(Served::new(kind, namespace.is_some()));
    }
    let served = kinds.iter().find(|it| it.kind.is(api_version, kind)).expect("it has just joined");
    let key = match (served.namespaced, namespace) {
        (true, namespace) => Key::new(namespace.unwrap_or("default"), name),
        (false, None) => Key::new("", name),
        (false, Some(_)) => return Err(wrong("metadata.namespace", "this kind is cluster-scoped")),
    };
    Ok(Place::of(served.kind.clone(), key))
}

/// The place that `KIND KEY` names. Of several kinds with that name, it is one for which `exists`.
pub fn named(
    kinds: &[Served],
    text: &str,
    exists: impl Fn(&Place) -> bool,
) -> Result<Place, String> {
    let form = "expected KIND NAMESPACE/NAME, or KIND NAME if the kind is cluster-scoped";
    let (kind, key) = text.split_once(' ').ok_or(form)?;
    let key = Key::from(key.trim());
    let of_name = Vec::from_iter(kinds.iter().filter(|served| served.kind.kind() == kind));
    if of_name.is_empty() {
        return Err("neither the plugin nor the case has this kind".into());
    }
    let fitting = of_name.iter().filter(|served| served.namespaced != key.namespace().is_empty());
    let places = fitting.map(|served| Place::of(served.kind.clone(), key.clone()));
    places.max_by_key(exists).ok_or(form.into())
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
            !controller.mapped
                && controller.primary.map(|at| &descriptor.watches[at].reach.kind) == first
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
    places: impl Iterator<Item = &'a Place>,
) -> Result<Key, Error> {
    let Some(primary) = primary else {
        return match (&given.key, given.gone) {
            (None, false) => Ok(Key::default()),
            _ => Err(wrong("controller", "a singleton has no key, and is never gone")),
        };
    };
    let mut keys = places.filter(|place| place.kind == *primary).map(|place| &place.key);
    let (api_version, kind) = (primary.api_version(), primary.kind());
    match &given.key {
        Some(wanted) => (keys.find(|key| key.as_str() == wanted).cloned()).ok_or_else(|| {
            wrong("key", format!("no {kind} among the objects has this NAMESPACE/NAME"))
        }),
        None => (keys.next().cloned())
            .ok_or_else(|| wrong("objects", format!("add the {api_version} {kind} to reconcile"))),
    }
}

fn mapped_key<'a>(
    given: &Given,
    mut places: impl Iterator<Item = &'a Place>,
) -> Result<Key, Error> {
    if given.gone {
        return Err(wrong(
            "gone",
            "a mapped controller's keys have no objects; give `key`, and leave the object out",
        ));
    }
    match given.key.as_deref() {
        Some(key) if key.matches('/').count() > 1 => {
            Err(wrong("key", "expected NAMESPACE/NAME, or NAME"))
        }
        Some(key) => Ok(key.into()),
        None => (places.next().map(|place| place.key.clone()))
            .ok_or_else(|| wrong("key", "give the key to reconcile, or an object that has it")),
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
