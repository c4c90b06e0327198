//! The status of the object that is reconciled.

use std::sync::Arc;

use berth_kube::informer::Object;
use berth_model::call::{CallError, Refusal, Reply};
use berth_model::json;
use berth_model::protocol::Target;
use berth_model::status_update::StatusUpdate;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::address::Address;
use crate::reader::Reader;
use crate::scope::Scope;
use crate::steps::Note;
use crate::writer::{ATTEMPTS, Writer};

pub struct Status {
    scope: Arc<Scope>,
    reader: Reader,
    writer: Arc<Writer>,
    /// The object as this call's last update left it.
    written: Mutex<Option<String>>,
    /// The conditions as the plugin takes them to be, once it has set any in this call.
    listed: Mutex<Option<Vec<Value>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts {
    metadata: Metadata,
    status: Value,
}

impl Parts {
    fn conditions(&self) -> &[Value] {
        self.status["conditions"].as_array().map_or(&[], Vec::as_slice)
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    resource_version: Option<String>,
    generation: Option<i64>,
}

fn parts_of(object: &str) -> Parts {
    serde_json::from_str(object).unwrap_or_default()
}

/// No retry can mend it, so SDKs take it for terminal.
fn invalid(cause: &str) -> CallError {
    CallError::new(400, "InvalidStatus", format!("cannot set a status: {cause}"))
}

impl Status {
    pub(crate) fn new(reader: Reader, writer: Arc<Writer>) -> Self {
        let (written, listed) = Default::default();
        Self { scope: reader.scope.clone(), reader, writer, written, listed }
    }

    pub async fn set(&self, update: &str, now: u64, note: &mut Note) -> Result<Reply, Refusal> {
        let job = self.scope.require_job("set-status")?;
        let view = self.scope.set.primary(job.controller());
        let Some((object, view)) = self.scope.live_object().zip(view) else {
            return Err(invalid("this key has no object").into());
        };
        let update: StatusUpdate = json::decode(update).map_err(|error| invalid(&error))?;
        let address = Address {
            cluster: self.scope.set.environment.cluster.clone(),
            kind: view.watch.reach.kind.clone(),
            key: object.key.clone(),
            subresource: "status".into(),
        };
        let now = Timestamp::from_nanosecond(now.into()).unwrap_or_default();
        let given = parts_of(&object.json());
        // The generation is the one that the plugin was given, even if a write has shown a newer.
        let generation = given.metadata.generation;
        let is_whole = update.list().is_some() && !view.watch.metadata_only;
        let touches_list =
            !update.conditions.is_empty() || update.fields.contains_key("conditions");
        let seen = match touches_list {
            true => self.listed.lock().clone().unwrap_or_else(|| given.conditions().into()),
            false => Vec::new(),
        };
        let mut known = self.written.lock().as_deref().map_or(given, parts_of);
        // A list is written whole, so it must be built on the one that the server has.
        let has_list = !update.conditions.is_empty() || is_whole;
        if has_list && view.watch.metadata_only {
            known = Box::pin(self.look_up(&address, object)).await?;
        }
        for attempt in 1.. {
            let mut update = update.clone();
            if is_whole {
                update = update.rebased(&seen, known.conditions(), job.ticket.cache_behind);
            }
            let (patch, changes) = update.patch(&known.status, generation, now);
            if !changes && !job.ticket.cache_behind {
                (note.subject, note.outcome) = (address.to_string(), Some("skipped"));
                break;
            }
            let resource_version = known.metadata.resource_version.clone().filter(|_| has_list);
            let target =
                Target { subresource: Some("status".into()), resource_version, ..address.target() };
            let patch = json!({"status": patch}).to_string();
            match Box::pin(self.writer.patch(target, &patch, note)).await {
                Err(Refusal::Error(error))
                    if has_list && error.code == 409 && attempt < ATTEMPTS =>
                {
                    let live = Box::pin(self.look_up(&address, object)).await?;
                    if live.metadata.resource_version == known.metadata.resource_version {
                        return Err(error.into());
                    }
                    known = live;
                }
                Ok(Reply::Json(object)) => {
                    if touches_list {
                        known = parts_of(&object);
                    }
                    *self.written.lock() = Some(object);
                    break;
                }
                other => return other,
            }
        }
        if touches_list {
            *self.listed.lock() = Some(update.seen_afterwards(seen, known.conditions()));
        }
        Ok(Reply::Nothing)
    }

    async fn look_up(&self, address: &Address, object: &Object) -> Result<Parts, Refusal> {
        let whole = Address { subresource: String::new(), ..address.clone() };
        let live = self.reader.look_up(&whole).await?.filter(|live| live.uid == object.uid);
        let gone = || {
            CallError::new(409, "Conflict", format!("{whole} no longer has the UID {}", object.uid))
        };
        Ok(parts_of(&live.ok_or_else(gone)?.json()))
    }
}
