//! The small services: events and readiness.

use berth_kube::readiness;
use berth_model::call::{CallError, Reply};
use berth_model::kind::Kind;
use berth_model::name;
use berth_model::protocol::{Event, Reference};
use serde_json::{Value, json};

use super::events::{MAX_MESSAGE, Occurrence};
use super::invocation::{Invocation, Note};

/// The API server's limit for an Event.
const MAX_REASON: usize = 128;

impl Invocation {
    pub(super) fn event(&self, event: Event, note: &mut Note) -> Result<Reply, CallError> {
        if event.reason.is_empty() || event.reason.len() > MAX_REASON {
            return Err(CallError::bad_request("an event's reason has 1 to 128 bytes"));
        }
        note.subject = format!("{:?} {}", event.severity, event.reason);
        let mut regarding =
            event.regarding.or_else(|| self.primary_reference()).ok_or_else(|| {
                CallError::bad_request("this call has no object, so the event needs `regarding`")
            })?;
        regarding.namespace.take_if(|namespace| namespace.is_empty());
        self.check_regarding(&regarding)?;
        let context = &self.context;
        let message = context.config.shown_error(&event.message, MAX_MESSAGE);
        let event =
            Occurrence { regarding, severity: event.severity, reason: event.reason, message };
        if context.settings().dry_run {
            note.outcome = Some("dry run");
        } else if !context.events.record(event) {
            context.account.usage().dropped_events += 1;
            note.outcome = Some("dropped");
        }
        Ok(Reply::Nothing)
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
        let descriptor = &self.set.descriptor;
        let watched = descriptor.watches.iter().map(|watch| &watch.reach);
        let mut reaches = watched.chain(descriptor.writes.iter().map(|write| &write.reach));
        let confinement = &self.set.settings.namespaces;
        let allowed = confinement.is_empty()
            || match namespace {
                Some(namespace) => confinement.iter().any(|allowed| allowed == namespace),
                None => reaches.any(|r| r.cluster_scoped && r.kind.is(api_version, kind)),
            };
        let refusal = || format!("{kind} {name} is outside the plugin's namespaces");
        allowed.then_some(()).ok_or_else(|| CallError::not_granted(refusal()))
    }

    pub(super) fn primary_reference(&self) -> Option<Reference> {
        let kind = &self.set.primary(self.job.as_ref()?.controller())?.watch.reach.kind;
        let object = self.state.lock().object.clone()?;
        Some(Reference {
            api_version: kind.api_version().to_owned(),
            kind: kind.kind().to_owned(),
            namespace: Some(object.key.namespace().to_owned()),
            name: object.key.name().to_owned(),
            uid: Some(object.uid.to_string()),
        })
    }

    /// The verdict of `berth wait`.
    pub(super) async fn readiness(&self, object: &Value) -> Result<Reply, CallError> {
        let judge = |has_status_subresource| {
            let mode = readiness::Mode::Waiting { has_status_subresource, exists_is_enough: false };
            readiness::judge(object, mode, jiff::Timestamp::now())
        };
        let text = |field: &str| object[field].as_str().unwrap_or_default();
        let (mut verdict, stricter) = (judge(false), judge(true));
        // Only a custom object that has reported nothing needs the API server's word on its kind.
        if stricter != verdict
            && let Ok(kind) = Kind::new(text("apiVersion"), text("kind"), None)
        {
            match self.set.environment.cluster.discover(&kind).await {
                Ok(served) if served.has_status => verdict = stricter,
                Err(failure) if failure.code != Some(404) => return Err(failure.into()),
                _ => {}
            }
        }
        Ok(Reply::Json(json!({"status": verdict.status, "message": verdict.message}).to_string()))
    }
}
