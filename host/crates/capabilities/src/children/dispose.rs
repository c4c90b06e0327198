//! What is to become of one child, and a write that holds only while that is so.

use berth_engine::{Child, Claim, Proof};
use berth_kube::informer::Object;
use berth_model::call::{Refusal, Reply};
use berth_model::child;
use serde_json::{Value, json};

use super::Children;
use crate::address::Address;
use crate::steps::Note;
use crate::writer::ATTEMPTS;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Delete,
    /// It loses its marks.
    Orphan,
    Keep,
}

impl Children {
    /// Carries out `wanted` if it is the child's fate, and says whether it has. The write holds
    /// only for the version that was judged.
    pub(super) async fn dispose(&self, child: Child, wanted: Fate) -> Result<bool, Refusal> {
        if self.fate(&child.claim).await? != wanted {
            return Ok(false);
        }
        let mut note = self.scope.begin(if wanted == Fate::Delete { "prune" } else { "orphan" })?;
        let ended = self.try_to_dispose(child, wanted, &mut note).await;
        let done = note.outcome.is_none() && !self.scope.is_dry_run();
        self.scope.end(note, ended).map(|_| done)
    }

    async fn fate(&self, claim: &Claim) -> Result<Fate, Refusal> {
        let (living, orphaned) = (self.scope.is_living(), self.owner.orphans().include(claim));
        Ok(match claim.proof {
            Proof::Written if orphaned => Fate::Orphan,
            Proof::Written => Fate::Delete,
            Proof::Restored if living && self.owner.is_current().await? => Fate::Delete,
            Proof::Restored | Proof::Unproven => Fate::Keep,
        })
    }

    async fn try_to_dispose(
        &self,
        child: Child,
        fate: Fate,
        note: &mut Note,
    ) -> Result<Reply, Refusal> {
        let (address, mut object) = (Address::of(&child), child.object);
        note.subject = address.to_string();
        for attempt in 1.. {
            let written = match fate {
                Fate::Delete => self.writer.delete_exactly(&address, &object, note).await,
                _ => self.unmark(&address, &object).await,
            };
            if attempt == ATTEMPTS
                || !matches!(&written, Err(Refusal::Error(it)) if [404, 409].contains(&it.code))
            {
                return written;
            }
            let now = self.reader.look_up(&address).await?.filter(|now| now.uid == object.uid);
            match now.and_then(|now| Some((self.owner.claim(&address, &now)?, now))) {
                Some((claim, now)) if self.fate(&claim).await? == fate => object = now.into(),
                _ => break,
            }
        }
        note.outcome = Some("spared");
        Ok(Reply::Nothing)
    }

    async fn unmark(&self, address: &Address, object: &Object) -> Result<Reply, Refusal> {
        let nulls = |names: &[&str]| Value::from_iter(names.iter().map(|it| (*it, Value::Null)));
        let (labels, annotations) = (nulls(&child::LABELS), nulls(&child::ANNOTATIONS));
        let patch = json!({"metadata": {"labels": labels, "annotations": annotations}});
        self.writer.merge(address, &object.uid, Some(&object.resource_version), patch).await?;
        Ok(Reply::Nothing)
    }
}
