//! What a case's host has for an API server. It fails the requests that the case wants failed,
//! notes the writes, and serves lists and watches from a [`Store`] of the case's own objects.
//!
//! What a write makes of an object is for the [`Emulator`] to say, or for a real API server.

mod discovery;
mod emulator;
mod mutation;
mod patch;
mod plane;
mod routes;
mod store;

use std::sync::Arc;

use berth_kube::cluster::Cluster;
use berth_kube::informer::Spec;
use berth_model::call::CallError;
use berth_model::child;
use berth_model::key::Key;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::emulator::Emulator;
pub use self::emulator::stamp;
pub use self::mutation::{FOREGROUND, Mutation, ORPHAN, Place};
use self::mutation::{MERGE, Written};
use self::plane::Visit;
pub use self::plane::{NO_SUCH_KIND, Plane, served_by};
pub use self::routes::Served;
pub use self::store::{Objects, Store};
use super::expect::{Event, Write};
use super::format::{GivenError, Verb, use_once};
use super::marks;

pub struct Server {
    pub kinds: Vec<Served>,
    pub store: Store,
    /// Writes take turns here, so the store has them in the order of their versions.
    backend: tokio::sync::Mutex<Backend>,
    pub state: Mutex<State>,
}

enum Backend {
    Emulator(Emulator),
    Plane(Visit),
}

#[derive(Default)]
pub struct State {
    pub time: Timestamp,
    pub errors: Vec<GivenError>,
    /// The UID of the object that is reconciled.
    pub owner: Value,
    /// Its key, if that is a mapped controller's and so has no object.
    pub key: Option<Key>,
    /// The host's, that succeeded.
    pub writes: Vec<Write>,
    pub events: Vec<Event>,
    /// The plugin's client sends its events as objects. They count as events, and are not stored.
    pub takes_events: bool,
    /// Where the stand-in has failed, so that the case proves nothing.
    pub faults: Vec<String>,
    /// In a story, a write that changes nothing is left out: only a real server lets the host skip it.
    pub is_story: bool,
    /// Of all writes so far. It ends the names that are generated.
    count: usize,
}

impl State {
    /// The UID of the owner in `body` that has the name of the key which is reconciled.
    fn owner_by_key<'a>(&self, body: &'a Value) -> &'a Value {
        let mut owners = body["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let owner = owners.find(|it| self.key.as_ref().is_some_and(|key| it["name"] == key.name()));
        owner.map_or(&Value::Null, |it| &it["uid"])
    }
}

impl Server {
    /// For one call. Its watches stay silent.
    pub fn still(kinds: Vec<Served>, objects: Objects) -> Arc<Self> {
        let emulator = Emulator::new(&kinds);
        Self::new(kinds, Store::still(objects), Backend::Emulator(emulator))
    }

    /// With no objects yet.
    pub fn live(kinds: Vec<Served>, plane: Option<Arc<Cluster>>) -> Arc<Self> {
        let emulator = || Backend::Emulator(Emulator::new(&kinds));
        let backend = plane.map(Visit::new).map_or_else(emulator, Backend::Plane);
        Self::new(kinds, Store::live(), backend)
    }

    fn new(kinds: Vec<Served>, store: Store, backend: Backend) -> Arc<Self> {
        Arc::new(Self { kinds, store, backend: backend.into(), state: Mutex::default() })
    }

    /// Takes the case's objects off the control plane. Says whether that is as it was before.
    pub async fn leave(&self) -> bool {
        match &mut *self.backend.lock().await {
            Backend::Emulator(_) => true,
            Backend::Plane(visit) => visit.clean_up().await,
        }
    }

    /// A write of someone other than the host.
    pub async fn write(&self, mutation: &Mutation) -> Result<Written, CallError> {
        let time = self.state.lock().time;
        self.write_at(time, mutation).await
    }

    async fn write_at(&self, time: Timestamp, mutation: &Mutation) -> Result<Written, CallError> {
        let mut backend = self.backend.lock().await;
        let written = match &mut *backend {
            Backend::Emulator(emulator) => emulator.write(&self.store, mutation, time),
            Backend::Plane(visit) => visit.write(&self.store, mutation, time).await,
        };
        written.inspect_err(|error| self.note_if_fault(error))
    }

    /// Creates the object, or merges it into the one that is there, with its status.
    pub async fn put(&self, place: &Place, mut object: Value) -> Result<(), CallError> {
        let plugin = object["metadata"]["labels"][child::PLUGIN_LABEL].as_str();
        let manager = plugin.map_or("kubectl".into(), child::field_manager);
        let metadata = object["metadata"].as_object_mut();
        let deleted =
            metadata.and_then(|it| it.remove("deletionTimestamp")).filter(|it| !it.is_null());
        // The deletion will add one.
        if let Some(generation) =
            object["metadata"]["generation"].as_i64().filter(|_| deleted.is_some())
        {
            object["metadata"]["generation"] = generation.saturating_sub(1).into();
        }
        let (verb, status) =
            (self.store.get(place).map_or(Verb::Create, |_| Verb::Patch), object["status"].clone());
        let query = vec![("fieldManager".into(), manager)];
        let write =
            Mutation { place: place.clone(), verb, content_type: MERGE, query, body: object };
        if let Backend::Plane(visit) = &mut *self.backend.lock().await {
            visit.make_namespace(place.key.namespace()).await?;
        }
        match self.write(&write).await {
            // A control plane has some objects from the start.
            Err(error) if error.reason == "AlreadyExists" => {
                let mut write = Mutation { verb: Verb::Patch, ..write.clone() };
                mutation::strip_the_servers(&mut write.body);
                self.write(&write).await?
            }
            written => written?,
        };
        if !status.is_null() && self.has_status(place) {
            let place = Place { subresource: Some("status".into()), ..place.clone() };
            self.write(&Mutation {
                place,
                verb: Verb::Patch,
                body: json!({"status": status}),
                ..write
            })
            .await?;
        }
        if let Some(time) = deleted {
            let time = time.as_str().and_then(|time| time.parse().ok());
            let time =
                time.ok_or_else(|| CallError::bad_request("its deletionTimestamp is no time"))?;
            self.write_at(time, &Mutation::delete(place.clone())).await?;
        }
        Ok(())
    }

    fn has_status(&self, place: &Place) -> bool {
        self.kinds.iter().any(|it| it.kind == place.kind && it.subresources.contains("status"))
    }

    /// A write of the host, which may be failed, and is noted.
    async fn write_for_host(&self, mut mutation: Mutation) -> Result<Written, CallError> {
        if mutation.place.key.name().is_empty() {
            let name = self.name_for(&mutation.body)?;
            mutation.place.key = Key::new(mutation.place.key.namespace(), &name);
        }
        self.fail_if_given(&mutation.place, mutation.verb)?;
        if mutation.verb == Verb::Create
            && mutation.place.is_event()
            && self.state.lock().takes_events
        {
            self.state.lock().events.push(Event::of(&mutation.body));
            return Ok(Written { reply: mutation.body, created: true, changed: true });
        }
        let written = self.write(&mutation).await?;
        let Mutation { place, verb, body, .. } = &mutation;
        let state = &mut *self.state.lock();
        let is_idle = state.is_story && !written.changed;
        if mutation.is_dry_run() || is_idle || marks::is_all_that_changes(body) {
            return Ok(written);
        }
        let mut write = Write { subresource: place.subresource.clone(), ..Write::default() };
        *match verb {
            Verb::Create => &mut write.create,
            Verb::Update => &mut write.update,
            Verb::Delete => &mut write.delete,
            Verb::Apply => &mut write.apply,
            _ => &mut write.patch,
        } = Some(place.to_string());
        let owner = if state.owner.is_null() { state.owner_by_key(body) } else { &state.owner };
        let body = if *verb == Verb::Update { self.updated_part(&mutation) } else { body.clone() };
        write.body = write.delete.is_none().then(|| marks::as_stated(body, owner));
        state.writes.push(write);
        state.count += 1;
        Ok(written)
    }

    /// It is noted as a deletion of each object. Gives them as they were.
    async fn delete_collection(
        &self,
        spec: &Spec,
        mutation: &Mutation,
    ) -> Result<Value, CallError> {
        let list = self.store.list(spec, "", usize::MAX);
        if list["items"][0].is_null() {
            self.fail_if_given(&mutation.place, Verb::Delete)?;
        }
        for object in list["items"].as_array().into_iter().flatten() {
            let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
            let place = Place::of(spec.kind.clone(), Key::new(text("namespace"), text("name")));
            self.write_for_host(Mutation { place, ..mutation.clone() }).await?;
        }
        Ok(list)
    }

    /// An update sends the whole object, of which the server takes only this.
    fn updated_part(&self, Mutation { place, body, .. }: &Mutation) -> Value {
        if place.is_status() {
            return json!({"status": body["status"]});
        }
        let mut part = body.clone();
        mutation::strip_the_servers(&mut part);
        let deletion = json!({"deletionTimestamp": null, "deletionGracePeriodSeconds": null});
        json_patch::merge(&mut part, &json!({"metadata": deletion}));
        if !self.lacks_status(place) {
            json_patch::merge(&mut part, &json!({"status": null}));
        }
        part
    }

    fn lacks_status(&self, place: &Place) -> bool {
        self.kinds.iter().any(|it| it.kind == place.kind && it.lacks_status)
    }

    /// The same with either backend.
    fn name_for(&self, body: &Value) -> Result<String, CallError> {
        let text = |field: &str| body["metadata"][field].as_str().filter(|text| !text.is_empty());
        let generated = |stem| format!("{stem}{:05}", self.state.lock().count + 1);
        let name = text("name").map(String::from).or_else(|| text("generateName").map(generated));
        name.ok_or_else(|| CallError::new(422, "Invalid", "name or generateName is required"))
    }

    fn fail_if_given(&self, place: &Place, verb: Verb) -> Result<(), CallError> {
        let (subject, errors) = (place.to_string(), &mut self.state.lock().errors);
        let is_write = !matches!(verb, Verb::Get | Verb::List);
        let mut fitting = errors.iter_mut().filter(|error| {
            [&subject, place.kind.kind()].contains(&error.object.as_str())
                && error.verb.map_or(is_write, |its| its == verb)
                && (error.subresource.is_none() || error.subresource == place.subresource)
        });
        match fitting.find_map(|error| use_once(&mut error.times).then(|| error.clone())) {
            Some(GivenError { code, reason, message, causes, .. }) => {
                Err(CallError { code, reason, message, causes })
            }
            None => Ok(()),
        }
    }

    /// Also a live read of a subresource, which the store does not have.
    async fn get(&self, place: &Place) -> Result<Value, CallError> {
        self.fail_if_given(place, Verb::Get)?;
        match &*self.backend.lock().await {
            Backend::Plane(visit) if place.subresource.is_some() => {
                visit.get(place).await.inspect_err(|error| self.note_if_fault(error))
            }
            _ => emulator::read(&self.store, place),
        }
    }

    fn note_if_fault(&self, error: &CallError) {
        if error.code == 502 {
            self.state.lock().faults.push(format!("the control plane failed: {}", error.message));
        }
    }
}
