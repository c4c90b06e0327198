//! Deleting a child and making it anew, when an apply would change an immutable field.

use std::sync::Arc;

use berth_kube::cluster::Failure;
use berth_kube::informer::Object;
use berth_model::call::{CallError, Refusal};
use http::Method;

use super::{Applier, Apply};
use crate::owner::Ownership;
use crate::steps::Note;
use crate::transport::surface;

impl Applier {
    /// `refusal` is the server's answer to the apply, and stands unless replacing is sure to help.
    pub(super) async fn replace(
        &self,
        apply: &Apply<'_>,
        refusal: Failure,
        note: &mut Note,
    ) -> Result<Arc<Object>, Refusal> {
        let address = apply.address;
        let is_child = |it: &Object| self.owner.ownership(address, it) == Some(Ownership::Certain);
        let Some(old) = self.reader.look_up(address).await?.filter(is_child) else {
            return surface(Err(refusal));
        };
        // The server validates and admits an object before it finds that the name is taken.
        let trial = address.collection(Method::POST).query("dryRun", "All").json(&apply.body);
        match self.transport.send(address, trial).await? {
            Err(failure) if failure.reason != "AlreadyExists" => return surface(Err(failure)),
            _ => {}
        }
        if !old.deleting {
            self.writer.delete_exactly(address, &old, note).await?;
            if self.scope.is_dry_run() {
                return Ok(old.into());
            }
            let name = self.children.trace_deletion(address, "child deleted, to be replaced");
            self.children.tell_owner("Replaced", "an immutable field has changed", &[name]).await;
        }
        note.outcome = Some("replaced");
        match self.apply_new(apply).await? {
            Err(failure) if failure.code == Some(409) => {
                let message =
                    format!("{address} is being deleted, and is made anew when it has gone");
                Err(CallError::new(409, "Conflict", message).into())
            }
            answer => surface(answer),
        }
    }
}
