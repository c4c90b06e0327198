//! One case's writes to a real API server.
//!
//! The host sees each object with the UID and the times that it has offline, so that one case
//! fits both.

use std::collections::HashMap;
use std::sync::Arc;

use berth_kube::cluster::{Cluster, Failure, Request};
use berth_model::apply;
use berth_model::call::CallError;
use berth_model::field_selector::FieldSelector;
use berth_model::key::Key;
use berth_model::kind::Kind;
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::super::mutation::{Mutation, Place, Written, strip_the_servers};
use super::super::store::Store;
use crate::case::format::Verb;
use crate::case::marks;

pub struct Visit {
    cluster: Arc<Cluster>,
    /// Of the latest object with each name.
    aliases: HashMap<(Kind, Key), Alias>,
    created: Vec<Place>,
    /// It has written an object that was there before it.
    has_spoilt: bool,
}

/// The metadata that the host sees in place of the server's.
struct Alias {
    real_uid: String,
    uid: String,
    created: Value,
    deleted: Option<String>,
    generations: i64,
}

fn object(place: &Place, method: Method) -> Request {
    let request = Request::new(method, place.kind.collection(place.key.namespace()));
    request.segment(place.key.name()).segment(place.subresource.as_deref().unwrap_or_default())
}

impl Visit {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, aliases: HashMap::new(), created: Vec::new(), has_spoilt: false }
    }

    /// For an object of the case to be in. The host does not see it.
    pub async fn make_namespace(&mut self, name: &str) -> Result<(), CallError> {
        let place =
            Place::of(Kind::new("v1", "Namespace", None).expect("it is valid"), name.into());
        if name.is_empty() || name == "default" {
            return Ok(());
        }
        let create = Mutation { verb: Verb::Create, ..Mutation::merge(place.clone(), json!({})) };
        match self.send(&create).await {
            Ok(_) => self.created.push(place),
            Err(failure) if failure.code == Some(409) => {}
            Err(failure) => return Err(failure.into()),
        }
        Ok(())
    }

    pub async fn get(&self, place: &Place) -> Result<Value, CallError> {
        let mut reply = self.cluster.fetch(&object(place, Method::GET)).await?;
        self.alias(place).inspect(|alias| alias.show(&mut reply));
        Ok(reply)
    }

    pub async fn write(
        &mut self,
        store: &Store,
        mutation: &Mutation,
        time: Timestamp,
    ) -> Result<Written, CallError> {
        let place = &mutation.place;
        let (created, mut reply) = self.send(mutation).await.map_err(|failure| {
            let mut error = CallError::from(failure);
            if let Some(alias) = self.alias(place) {
                error.message = error.message.replace(&alias.real_uid, &alias.uid);
            }
            error
        })?;
        if mutation.is_dry_run() {
            return Ok(Written { reply, created, changed: false });
        }
        let whole = Place { subresource: None, ..place.clone() };
        match self.created.contains(&whole) {
            false if created && place.subresource.is_none() => self.created.push(whole),
            is_its_own => self.has_spoilt |= !is_its_own,
        }

        let (mut now, version) = self.look_up(place).await?;
        if let Some(now) = &mut now {
            self.alias_for(store, mutation, now, time).show(now);
        }
        self.alias(place).inspect(|alias| alias.show(&mut reply));
        let changed = store.set(place, now, version.max(store.version() + 1));
        Ok(Written { reply, created, changed: changed || !place.is_whole() })
    }

    /// Says whether the server is as it was before the case.
    pub async fn clean_up(&mut self) -> bool {
        let mut created = std::mem::take(&mut self.created);
        created.sort_by_key(Place::is_namespace);
        for place in created {
            let release = Mutation::merge(place.clone(), json!({"metadata": {"finalizers": null}}));
            let delete = Mutation::delete(place.clone());
            let finalize = place.is_namespace().then(|| Mutation::finalize(place.clone()));
            // Some kinds get a finalizer as they are deleted. What counts is that it has gone.
            for mutation in [delete, release].into_iter().chain(finalize) {
                self.send(&mutation).await.ok();
            }
            self.has_spoilt |= !matches!(self.look_up(&place).await, Ok((None, _)));
        }
        !self.has_spoilt
    }

    /// Gives whether it has created something, and the reply.
    async fn send(&self, mutation: &Mutation) -> Result<(bool, Value), Failure> {
        let (Mutation { place, verb, content_type, query, .. }, mut body) =
            (mutation, mutation.body.clone());
        self.alias(place).inspect(|alias| alias.reveal(&mut body));
        let request = match (verb, place.subresource.as_deref()) {
            (Verb::Create, None) => {
                strip_the_servers(&mut body);
                body["metadata"]["name"] = place.key.name().into();
                Request::new(Method::POST, place.kind.collection(place.key.namespace())).json(&body)
            }
            (Verb::Create, Some(_)) => object(place, Method::POST).json(&body),
            (Verb::Delete, _) => object(place, Method::DELETE).json(&body),
            (Verb::Update, _) => {
                // Those that the host sees have other times.
                json_patch::merge(&mut body, &json!({"metadata": {"managedFields": null}}));
                object(place, Method::PUT).json(&body)
            }
            // It takes no patch.
            (_, Some("finalize")) => {
                let (mut whole, _) = self.look_up(place).await?;
                whole.iter_mut().for_each(|whole| json_patch::merge(whole, &body));
                object(place, Method::PUT).json(&whole.into())
            }
            (Verb::Apply, _) => {
                if place.kind.is_secret() {
                    apply::fold_string_data(&mut body);
                }
                object(place, Method::PATCH).body(content_type, apply::encode(&body))
            }
            _ => object(place, Method::PATCH).body(content_type, body.to_string()),
        };
        let request =
            query.iter().fold(request, |request, (name, value)| request.query(name, value));
        let response = self.cluster.send(&request).await?;
        let created = response.code == 201;
        let reply = serde_json::from_slice(&response.bytes().await?);
        Ok((created, reply.map_err(|error| Failure::garbled("object", error))?))
    }

    /// The object, and the version of its last change or of a moment since it has gone.
    async fn look_up(&self, place: &Place) -> Result<(Option<Value>, u64), Failure> {
        let list = Request::get(place.kind.collection(place.key.namespace()));
        let list = list.query("fieldSelector", FieldSelector::named(place.key.name()));
        let mut list: Value = match self.cluster.fetch(&list).await {
            // Such as a review, which is never stored.
            Err(failure) if failure.code == Some(405) => Value::Null,
            list => list?,
        };
        let mut object = list["items"].get_mut(0).map(Value::take);
        let version = object.as_ref().unwrap_or(&list)["metadata"]["resourceVersion"].as_str();
        let version = version.and_then(|it| it.parse().ok()).unwrap_or(0);
        if let Some(object) = &mut object {
            (object["apiVersion"], object["kind"]) =
                (place.kind.api_version().into(), place.kind.kind().into());
        }
        Ok((object, version))
    }

    fn alias(&self, place: &Place) -> Option<&Alias> {
        self.aliases.get(&(place.kind.clone(), place.key.clone()))
    }

    /// A new object keeps what the write that made it has stated.
    fn alias_for(
        &mut self,
        store: &Store,
        mutation: &Mutation,
        real: &Value,
        time: Timestamp,
    ) -> &Alias {
        let (place, real, stated) =
            (&mutation.place, &real["metadata"], &mutation.body["metadata"]);
        let (real_uid, now) = (real["uid"].as_str().unwrap_or_default(), format!("{time:.0}"));
        let new = || Alias {
            real_uid: real_uid.into(),
            uid: stated["uid"].as_str().map_or_else(|| store.next_uid(place), String::from),
            created: stated["creationTimestamp"].as_str().unwrap_or(&now).into(),
            deleted: None,
            generations: stated["generation"].as_i64().unwrap_or(1).saturating_sub(1),
        };
        let alias = self.aliases.entry((place.kind.clone(), place.key.clone())).or_insert_with(new);
        if alias.real_uid != real_uid {
            *alias = new();
        }
        if !real["deletionTimestamp"].is_null() {
            alias.deleted.get_or_insert(now);
        }
        alias
    }
}

impl Alias {
    fn show(&self, object: &mut Value) {
        let Some(metadata) = object.get_mut("metadata").filter(|it| it["uid"] == *self.real_uid)
        else {
            return;
        };
        metadata["uid"] = self.uid.as_str().into();
        metadata["creationTimestamp"] = self.created.clone();
        if let Some(deleted) =
            self.deleted.as_deref().filter(|_| !metadata["deletionTimestamp"].is_null())
        {
            metadata["deletionTimestamp"] = deleted.into();
        }
        if let Some(generation) = metadata["generation"].as_i64() {
            metadata["generation"] = generation.saturating_add(self.generations).into();
        }
        // An entry that is older than its object would pass for one from a backup.
        for entry in
            metadata.get_mut("managedFields").and_then(Value::as_array_mut).into_iter().flatten()
        {
            entry["time"] = marks::END_OF_TIME.into();
        }
    }

    /// Puts the real UID in a write's preconditions.
    fn reveal(&self, body: &mut Value) {
        let tests = body.as_array().into_iter().flatten().enumerate();
        let tests = tests
            .filter(|(_, it)| it["path"] == "/metadata/uid")
            .map(|(at, _)| format!("/{at}/value"));
        let places =
            Vec::from_iter(tests.chain(["/metadata/uid".into(), "/preconditions/uid".into()]));
        for place in places {
            if let Some(uid) = body.pointer_mut(&place).filter(|uid| **uid == *self.uid) {
                *uid = self.real_uid.as_str().into();
            }
        }
    }
}
