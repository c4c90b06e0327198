//! A key's children: marking them, and seeing to those that a call has left out.

mod dispose;
mod marks;
mod orphan;
mod prune;
mod take_back;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use berth_model::call::{CallError, Reply};
use berth_model::key::Key;
use berth_model::kind::group_of;
use berth_model::protocol::{Severity, Target};
use berth_model::text;
use parking_lot::Mutex;

use crate::access;
use crate::address::{self, Address};
use crate::cache::Cache;
use crate::events::Events;
use crate::owner::Owner;
use crate::reader::Reader;
use crate::scope::Scope;
use crate::steps::Note;
use crate::writer::Writer;

pub struct Children {
    scope: Arc<Scope>,
    cache: Arc<Cache>,
    reader: Reader,
    writer: Arc<Writer>,
    owner: Arc<Owner>,
    events: Events,
    /// The addresses of those that the call wrote, tried to write, or asked to keep.
    named: Mutex<HashSet<u64>>,
}

impl Children {
    pub(crate) fn new(
        cache: Arc<Cache>,
        reader: Reader,
        writer: Arc<Writer>,
        owner: Arc<Owner>,
    ) -> Self {
        let (scope, named) = (reader.scope.clone(), Mutex::default());
        Self { events: Events { scope: scope.clone() }, scope, cache, reader, writer, owner, named }
    }

    pub fn keep(&self, target: &Target, note: &mut Note) -> Result<Reply, CallError> {
        let (job, kind) = (self.scope.require_job("keep")?, &target.kind);
        let key = key_of(target);
        note.subject = format!("{kind} {key}");
        // What names no child spares none, and the child that was meant would be pruned.
        let owned =
            job.controller().declared.owns.iter().map(|at| &self.scope.set.views[*at].watch.reach);
        let mut owned = owned.filter(|reach| reach.members == target.member.is_some());
        let Some(reach) = owned.find(|reach| reach.kind.is(&target.api_version, kind)) else {
            let message = format!("to keep a {kind}, the controller must own a watch of that kind");
            return Err(CallError::not_declared(message));
        };
        if key.name().is_empty() {
            return Err(CallError::bad_request(format!("the {kind} needs a name")));
        }
        access::check_namespace(kind, !reach.cluster_scoped, key.namespace())?;
        self.spare(target);
        Ok(Reply::Nothing)
    }

    /// Spares the object that `target` names in this call's pruning.
    pub(crate) fn spare(&self, target: &Target) {
        let group = group_of(&target.api_version);
        let id = address::id(target.member.as_deref(), group, &target.kind, &key_of(target));
        self.named.lock().insert(id);
    }

    /// Logs and counts a deletion that the host made for the plugin. Gives the child's name.
    pub(crate) fn trace_deletion(&self, address: &Address, what: &str) -> String {
        self.scope.usage().pruned += 1;
        self.log_about(address, what);
        address.to_string()
    }

    /// In the host's own log, which neither the plugin's level nor its rate can silence.
    fn log_about(&self, child: &Address, what: &str) {
        let (plugin, origin) = (&self.scope.set.plugin, self.scope.origin());
        tracing::info!(plugin, controller = origin.controller, key = origin.key, %child, "{what}");
    }

    /// One Event for all of `deleted`, so that the plugin's own keep their share of the rate.
    pub(crate) async fn tell_owner(&self, reason: &str, why: &str, deleted: &[String]) {
        if !deleted.is_empty() && self.owner.exists().await {
            let message = format!("deleted, as {why}: {}", text::some_of(deleted, deleted.len()));
            self.events.about_primary(Severity::Normal, reason, &message);
        }
    }
}

fn key_of(target: &Target) -> Key {
    let [namespace, name] = [&target.namespace, &target.name].map(|it| it.as_deref().unwrap_or(""));
    Key::new(namespace, name)
}
