//! The Kubernetes events that a call records.

use std::sync::Arc;

use berth_model::call::{CallError, Reply};
use berth_model::kind::Kind;
use berth_model::name;
use berth_model::protocol::{Event, Reference, Severity};

use crate::recorder::{MAX_MESSAGE, Occurrence};
use crate::scope::Scope;
use crate::steps::Note;

/// The API server's limit for an Event.
const MAX_REASON: usize = 128;

pub struct Events {
    pub(crate) scope: Arc<Scope>,
}

impl Events {
    pub fn record(&self, event: Event, note: &mut Note) -> Result<Reply, CallError> {
        if event.reason.is_empty() || event.reason.len() > MAX_REASON {
            return Err(CallError::bad_request("an event's reason has 1 to 128 bytes"));
        }
        note.subject = format!("{:?} {}", event.severity, event.reason);
        let mut regarding =
            event.regarding.or_else(|| self.scope.primary_reference()).ok_or_else(|| {
                CallError::bad_request("this call has no object, so the event needs `regarding`")
            })?;
        regarding.namespace.take_if(|namespace| namespace.is_empty());
        self.check_regarding(&regarding)?;
        let message = self.scope.plugin.config.shown_error(&event.message, MAX_MESSAGE);
        let Event { severity, reason, .. } = event;
        if self.scope.is_dry_run() {
            note.outcome = Some("dry run");
        } else if !self.send(Occurrence { regarding, severity, reason, message }) {
            note.outcome = Some("dropped");
        }
        Ok(Reply::Nothing)
    }

    /// An event of the host's own.
    pub fn about_primary(&self, severity: Severity, reason: &str, message: &str) {
        let Some(mut regarding) = self.scope.primary_reference() else { return };
        regarding.namespace.take_if(|namespace| namespace.is_empty());
        let (reason, message) =
            (reason.into(), self.scope.plugin.config.shown(message, MAX_MESSAGE));
        self.send(Occurrence { regarding, severity, reason, message });
    }

    /// Says whether the event was kept.
    fn send(&self, event: Occurrence) -> bool {
        let kept = self.scope.plugin.events.record(event);
        self.scope.usage().dropped_events += u64::from(!kept);
        kept
    }

    /// An event is a write to its object's namespace, and must stay where the plugin may look.
    fn check_regarding(&self, regarding: &Reference) -> Result<(), CallError> {
        let Reference { api_version, kind, name, uid, .. } = regarding;
        let namespace = regarding.namespace.as_deref();
        Kind::new(api_version, kind, None).map_err(CallError::bad_request)?;
        let valid = name::is_path_segment(name) && uid.as_ref().is_none_or(|uid| uid.len() <= 128);
        if !valid || !namespace.is_none_or(name::is_dns_label) {
            return Err(CallError::not_granted("the event's `regarding` is not a valid reference"));
        }
        let descriptor = &self.scope.set.descriptor;
        let watched = descriptor.watches.iter().map(|watch| &watch.reach);
        let mut reaches = watched.chain(descriptor.writes.iter().map(|write| &write.reach));
        let confinement = &self.scope.set.confinement;
        let allowed = !confinement.is_confined()
            || match namespace {
                Some(namespace) => confinement.admits(namespace),
                None => reaches.any(|r| r.cluster_scoped && r.kind.is(api_version, kind)),
            };
        let refusal = || format!("{kind} {name} is outside the plugin's namespaces");
        allowed.then_some(()).ok_or_else(|| CallError::not_granted(refusal()))
    }
}
