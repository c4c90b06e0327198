//! Deleting the children that a key no longer wants, and letting go of those that are to stay.

use std::collections::HashSet;
use std::sync::Arc;

use berth_engine::{Child, Claim, Effect, Job, Proof, Read, View};
use berth_kube::informer::Object;
use berth_model::call::{Refusal, Reply};
use berth_model::descriptor::Verb;
use berth_model::protocol::{Severity, Target};
use berth_model::{child, text};
use http::Method;
use serde_json::{Value, json};

use super::address::{self, Address};
use super::exchange::surface;
use super::send::Mutation;
use super::write::ATTEMPTS;
use crate::calls::events::{self, Occurrence};
use crate::calls::invocation::{Invocation, Note};

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Delete,
    /// It loses its marks.
    Orphan,
    Keep,
}

impl Invocation {
    /// Deletes the key's children that this call did not name. One failure does not spare the rest.
    pub(in crate::calls) async fn prune(&self, job: &Job) -> Result<(), Refusal> {
        let (mut result, mut deleted) = (Ok(()), Vec::new());
        for child in self.unwanted(job) {
            match self.dispose(child.clone(), Fate::Delete).await {
                Ok(true) => deleted.push(self.trace_deletion(&Address::of(&child), "child pruned")),
                Ok(false) => {}
                Err(Refusal::Error(error)) => result = result.and(Err(error.into())),
                Err(abort) => return Err(abort),
            }
        }
        self.tell_owner("Pruned", "no longer wanted", &deleted).await;
        result
    }

    /// Takes the marks off the children of owners that were deleted without their dependants.
    pub(in crate::calls) async fn orphan(&self, job: &Job) -> Result<(), Refusal> {
        let (controller, key) = (job.controller(), &job.ticket.key);
        // A member that is down may have more of them.
        let owned = controller.declared.owns.iter().map(|position| &self.set.views[*position]);
        let all_synced = owned.flat_map(View::all_informers).all(|informer| informer.is_synced());
        let mut children = self.set.children(controller, key, |_| true);
        children.retain(|child| self.state.lock().orphans.include(&child.claim));
        // Those that lost a reference go last, as they tell a host that starts what has happened.
        children.sort_by_key(|child| child.claim.lost_reference);
        let mut finished = all_synced;
        for child in children.into_iter().filter(|_| !self.set.settings.dry_run) {
            let address = Address::of(&child);
            if !self.may(Verb::Patch, &address) {
                finished = false;
                self.set.report_child(controller, &child.informer, &child.object, &child.claim);
            } else if (all_synced || !child.claim.lost_reference)
                && self.dispose(child, Fate::Orphan).await?
            {
                self.log_about(&address, "child orphaned");
            }
        }
        if finished && self.state.lock().gone {
            let next = self.set.primary(controller).and_then(|view| view.get(key));
            controller.orphaning.forget(key, next.as_ref().map(|next| &*next.uid));
        }
        Ok(())
    }

    fn unwanted(&self, job: &Job) -> Vec<Child> {
        // It may have passed over a member that was down at any moment since it began.
        let steady = |name: &str| {
            self.set.member(name).is_some_and(|it| it.ready.is_ok_and(|since| since < job.started))
        };
        let (mut children, mut found) = (Vec::new(), HashSet::new());
        for &position in &job.controller().declared.owns {
            let view = &self.set.views[position];
            let clusters = match view.watch.reach.members {
                true => {
                    job.subscribe(Read::Members);
                    self.set.members().into_keys().filter(|it| steady(it)).map(Some).collect()
                }
                false => vec![None],
            };
            for member in clusters {
                for informer in self.usable(position, member.as_deref()).unwrap_or_default() {
                    let (kind, member) = (&informer.spec.kind, member.as_deref());
                    let is_unwanted = |object: &Object| {
                        let id = address::id(member, kind.group(), kind.kind(), &object.key);
                        // Two watches may hold it.
                        !self.state.lock().children.contains(&id) && found.insert(id)
                    };
                    let (controller, key) = (job.controller(), &job.ticket.key);
                    children.extend(self.set.children_in(
                        controller,
                        key,
                        view,
                        &informer,
                        is_unwanted,
                    ));
                }
            }
        }
        children
    }

    async fn fate(&self, claim: &Claim) -> Result<Fate, Refusal> {
        let (living, orphaned) = {
            let state = self.state.lock();
            (state.is_living(), state.orphans.include(claim))
        };
        Ok(match claim.proof {
            Proof::Written if orphaned => Fate::Orphan,
            Proof::Written => Fate::Delete,
            Proof::Restored if living && self.owner_is_current().await? => Fate::Delete,
            Proof::Restored | Proof::Unproven => Fate::Keep,
        })
    }

    /// Carries out `wanted` if it is the child's fate, and says whether it has. The write holds
    /// only for the version that was judged.
    async fn dispose(&self, child: Child, wanted: Fate) -> Result<bool, Refusal> {
        if self.fate(&child.claim).await? != wanted {
            return Ok(false);
        }
        let mut note = self.begin(if wanted == Fate::Delete { "prune" } else { "orphan" })?;
        let ended = self.try_to_dispose(child, wanted, &mut note).await;
        let done = note.outcome.is_none() && !self.set.settings.dry_run;
        self.end(note, ended).map(|_| done)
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
                Fate::Delete => self.delete_exactly(&address, &object, note).await,
                _ => self.unmark(&address, &object).await,
            };
            if attempt == ATTEMPTS
                || !matches!(&written, Err(Refusal::Error(it)) if [404, 409].contains(&it.code))
            {
                return written;
            }
            let now = self.look_up(&address).await?.filter(|now| now.uid == object.uid);
            match now.and_then(|now| Some((self.claim(&address, &now)?, now))) {
                Some((claim, now)) if self.fate(&claim).await? == fate => object = now.into(),
                _ => break,
            }
        }
        note.outcome = Some("spared");
        Ok(Reply::Nothing)
    }

    /// Deletes that version of the object, and no other.
    pub(super) async fn delete_exactly(
        &self,
        address: &Address,
        object: &Object,
        note: &mut Note,
    ) -> Result<Reply, Refusal> {
        let uid = Some(object.uid.to_string());
        let resource_version = Some(object.resource_version.to_string());
        self.delete(Target { uid, resource_version, ..address.target() }, note).await
    }

    async fn unmark(&self, address: &Address, object: &Object) -> Result<Reply, Refusal> {
        let nulls = |names: &[&str]| Value::from_iter(names.iter().map(|it| (*it, Value::Null)));
        let (labels, annotations) = (nulls(&child::LABELS), nulls(&child::ANNOTATIONS));
        let patch = json!({"metadata": {"labels": labels, "annotations": annotations}});
        self.patch_marks(address, &object.uid, Some(&object.resource_version), patch).await?;
        Ok(Reply::Nothing)
    }

    /// Sends a merge patch of the host's own.
    pub(super) async fn patch_marks(
        &self,
        address: &Address,
        uid: &str,
        version: Option<&str>,
        mut patch: Value,
    ) -> Result<Arc<Object>, Refusal> {
        let (request, effect) =
            (address.request(Method::PATCH), Effect::Patched(patch.clone().into()));
        let mutation = Mutation { address, request, effect, manager: &self.set.plugin };
        if let Some(version) = version {
            patch["metadata"]["resourceVersion"] = version.into();
        }
        surface(
            self.send_guarded(mutation, "application/merge-patch+json", patch, Some(uid)).await?,
        )
    }

    /// Logs and counts a deletion that the host made for the plugin. Gives the child's name.
    pub(super) fn trace_deletion(&self, address: &Address, what: &str) -> String {
        self.context.account.usage().pruned += 1;
        self.log_about(address, what);
        address.to_string()
    }

    /// In the host's own log, which neither the plugin's level nor its rate can silence.
    pub(super) fn log_about(&self, child: &Address, what: &str) {
        let (plugin, origin) = (&self.set.plugin, self.origin());
        tracing::info!(plugin, controller = origin.controller, key = origin.key, %child, "{what}");
    }

    /// One Event for all of `deleted`, so that the plugin's own keep their share of the rate.
    pub(super) async fn tell_owner(&self, reason: &str, why: &str, deleted: &[String]) {
        if deleted.is_empty() || !self.owner_exists().await {
            return;
        }
        let Some(mut regarding) = self.primary_reference() else { return };
        regarding.namespace.take_if(|namespace| namespace.is_empty());
        let message = format!("deleted, as {why}: {}", text::some_of(deleted, deleted.len()));
        let message = self.context.config.shown(&message, events::MAX_MESSAGE);
        let event =
            Occurrence { regarding, severity: Severity::Normal, reason: reason.into(), message };
        self.context.account.usage().dropped_events +=
            u64::from(!self.context.events.record(event));
    }

    /// An object that has gone from a watch with selectors may only have left them.
    async fn owner_exists(&self) -> bool {
        let Some(job) = self.job.as_ref().filter(|_| self.state.lock().gone) else { return true };
        let Some(gone) = self.state.lock().object.clone() else { return false };
        self.selection(job, &gone).is_some()
            && matches!(self.look_up_primary(job).await, Ok(Some(now)) if now.uid == gone.uid)
    }
}
