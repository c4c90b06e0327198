//! Deleting the children that a key no longer wants.

use std::collections::HashSet;

use berth_engine::{Child, Job, Read};
use berth_kube::informer::Object;
use berth_model::call::Refusal;

use super::Children;
use super::dispose::Fate;
use crate::address::{self, Address};

impl Children {
    /// Deletes the key's children that this call did not name. One failure does not spare the rest.
    pub async fn prune(&self, job: &Job) -> Result<(), Refusal> {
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

    fn unwanted(&self, job: &Job) -> Vec<Child> {
        // It may have passed over a member that was down at any moment since it began.
        let steady = |name: &str| {
            self.scope
                .set
                .member(name)
                .is_some_and(|it| it.ready.is_ok_and(|since| since < job.started))
        };
        let (mut children, mut found) = (Vec::new(), HashSet::new());
        for &position in &job.controller().declared.owns {
            let view = &self.scope.set.views[position];
            let clusters = match view.watch.reach.members {
                true => {
                    job.subscribe(Read::Members);
                    self.scope.set.members().into_keys().filter(|it| steady(it)).map(Some).collect()
                }
                false => vec![None],
            };
            for member in clusters {
                let usable = self.cache.require_usable(position, member.as_deref());
                for informer in
                    usable.map(|()| view.informers(member.as_deref())).unwrap_or_default()
                {
                    let (kind, member) = (&informer.spec.kind, member.as_deref());
                    let is_unwanted = |object: &Object| {
                        let id = address::id(member, kind.group(), kind.kind(), &object.key);
                        // It may have been refused a namespace that has joined since it began.
                        self.scope.set.confinement.has_admitted_since(object.key.namespace(), job.started)
                        // Two watches may hold it.
                        && !self.named.lock().contains(&id) && found.insert(id)
                    };
                    let (controller, key) = (job.controller(), &job.ticket.key);
                    children.extend(self.scope.set.children_in(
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
}
