//! A key's own writes: it waits to see them, and they do not wake it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use berth_kube::informer::{Change, Informer, Origin};
use berth_model::json;
use berth_model::key::Key;
use berth_model::projection::Projection;
use serde_json::Value;

use crate::causes::Causes;
use crate::reads::Source;

/// More events than this during one write simply wake the key.
const MAX_HELD: usize = 64;

/// A write that the server accepted, as one watch will see it.
pub struct Written {
    pub source: Source,
    pub informer: Arc<Informer>,
    pub key: Key,
    pub uid: Box<str>,
    /// Absent if the object is leaving the informer's store.
    pub resource_version: Option<u64>,
    /// For one that is leaving but lives on: the reply's version, after which it may come back.
    pub leaves_at: Option<u64>,
    pub effect: Effect,
}

#[derive(Clone)]
pub enum Effect {
    Created,
    /// The body of an apply.
    Applied(Arc<Value>),
    /// What a patch stated, in the object's shape.
    Patched(Arc<Value>),
    /// The resourceVersion that an update has replaced.
    Updated(Box<str>),
    /// It is in a form that the host does not read, so its event wakes.
    Unknown,
    /// Its event is no echo: deletion always wakes.
    Deleted,
}

/// An event that concerns a key.
pub struct Trigger {
    pub source: Source,
    pub change: Change,
    pub causes: Causes,
}

/// What must be in a store before the key's next call.
#[derive(Clone)]
pub struct Barrier {
    informer: Weak<Informer>,
    /// The informer's count when the barrier was set.
    rewinds: u64,
    cursor: u64,
    /// Each with its UID, and [`Written::leaves_at`].
    absent: Vec<(Key, Box<str>, Option<u64>)>,
}

/// A write whose event is still to come.
struct Echo {
    uid: Box<str>,
    effect: Effect,
    /// The fields that the watch keeps.
    kept: Projection,
}

#[derive(Default)]
pub struct OwnWrites {
    pub barriers: Vec<Barrier>,
    /// Events still to come, by their resourceVersion.
    echoes: HashMap<(Source, u64), Echo>,
    /// Present during a write: its event can arrive before its reply.
    held: Option<Vec<Trigger>>,
    /// What stands for that write if its call is cut short.
    pub if_unanswered: Vec<Written>,
}

impl Written {
    /// The version of a write that may have happened. No cursor reaches it, so the key waits as
    /// long as it ever does, but only once.
    pub const UNANSWERED: u64 = u64::MAX;
}

impl OwnWrites {
    pub fn is_empty(&self) -> bool {
        self.barriers.is_empty() && self.echoes.is_empty() && self.held.is_none()
    }

    pub fn begin(&mut self, if_unanswered: Vec<Written>) {
        self.if_unanswered = if_unanswered;
        self.held.get_or_insert_default();
    }

    /// Gives the events that came during the write and were not its echo.
    pub fn end(&mut self, written: Vec<Written>) -> Vec<Trigger> {
        self.if_unanswered = Vec::new();
        let mut passed = Vec::new();
        for write in written {
            if let Some(version) = write.resource_version {
                let id = (write.source, version);
                // Of two replies with one version, the first made it.
                self.echoes.entry(id).or_insert_with(|| Echo {
                    uid: write.uid.clone(),
                    effect: write.effect.clone(),
                    kept: write.informer.spec.projection.clone(),
                });
                passed.extend(write.informer.has_passed(version).then_some(id));
            }
            self.add_barrier(write);
        }
        let held = self.held.take().unwrap_or_default();
        let others = held.into_iter().filter(|trigger| !self.take_echo(trigger)).collect();
        for id in passed {
            self.echoes.remove(&id);
        }
        others
    }

    fn add_barrier(&mut self, write: Written) {
        let (informer, rewinds) = (Arc::downgrade(&write.informer), write.informer.rewinds());
        self.barriers.retain(|old| !old.informer.ptr_eq(&informer) || old.rewinds == rewinds);
        let known = self.barriers.iter().position(|barrier| barrier.informer.ptr_eq(&informer));
        let at = known.unwrap_or_else(|| {
            self.barriers.push(Barrier { informer, rewinds, cursor: 0, absent: Vec::new() });
            self.barriers.len() - 1
        });
        let barrier = &mut self.barriers[at];
        match write.resource_version {
            Some(version) => barrier.cursor = barrier.cursor.max(version),
            None => barrier.absent.push((write.key, write.uid, write.leaves_at)),
        }
    }

    /// Gives `trigger` back if it must wake the key now.
    pub fn filter(&mut self, trigger: Trigger) -> Option<Trigger> {
        if self.take_echo(&trigger) {
            return None;
        }
        match &mut self.held {
            Some(held) if held.len() < MAX_HELD => {
                held.push(trigger);
                None
            }
            _ => Some(trigger),
        }
    }

    fn take_echo(&mut self, trigger: &Trigger) -> bool {
        let Change { old, new: Some(new), origin: Origin::Watch } = &trigger.change else {
            return false;
        };
        let id = (trigger.source, new.resource_version.parse().unwrap_or(0));
        let Some(Echo { uid, effect, kept }) = self.echoes.remove(&id) else { return false };
        if self.echoes.is_empty() {
            self.echoes = HashMap::new();
        }
        // A write that changes nothing is answered with the version that someone else made. That
        // event is news to the key, so the write must explain the change to count as its cause.
        uid == new.uid
            && match (effect, old) {
                (Effect::Created, None) => true,
                // Fields that the store lacks must not pass for fields that the write has set.
                (Effect::Applied(wanted) | Effect::Patched(wanted), Some(old))
                    if !kept.is_whole() =>
                {
                    let cut = |json| serde_json::from_str(&kept.cut(json)).unwrap_or_default();
                    let states = [cut(old.json()), cut(new.json())];
                    let (old, new) = without_counters(&wanted, states);
                    let wanted = cut(wanted.to_string().into());
                    json::explains(&wanted, &old, &new) && json::covers(&wanted, &old, &new)
                }
                // Had a stranger set the same values first, the apply would still have made a
                // version of its own, by claiming the fields.
                (Effect::Applied(wanted), Some(old)) => {
                    let (old, new) = without_counters(&wanted, [old.value(), new.value()]);
                    old == new || json::explains(&wanted, &old, &new)
                }
                // A patch would not, so nothing else may have changed.
                (Effect::Patched(wanted), Some(old)) => {
                    let (old, new) = without_counters(&wanted, [old.value(), new.value()]);
                    old == new
                        || json::explains(&wanted, &old, &new) && json::covers(&wanted, &old, &new)
                }
                // Nobody else's write came in between, or the update would have failed.
                (Effect::Updated(replaced), Some(old)) => old.resource_version == replaced,
                _ => false,
            }
    }

    /// Called as the key's next call begins. If the caches are not `caught_up`, the call after it
    /// waits again, and an echo that comes late wakes the key, which has not seen that write.
    pub fn clear(&mut self, caught_up: bool) {
        self.barriers.retain(|barrier| {
            !caught_up && barrier.cursor != Written::UNANSWERED && !barrier.is_passed()
        });
        self.barriers.shrink_to_fit();
        self.echoes = HashMap::new();
    }
}

/// Both states, less the counters that writing `wanted` moves. In a watch of metadata, the
/// generation is all that shows of a change to the rest.
fn without_counters(wanted: &Value, [mut old, mut new]: [Value; 2]) -> (Value, Value) {
    let is_spec = |name: &String| !["apiVersion", "kind", "metadata", "status"].contains(&&**name);
    let moves_generation = wanted.as_object().is_some_and(|fields| fields.keys().any(is_spec))
        // A Deployment's moves with its annotations too.
        || old["metadata"]["annotations"] != new["metadata"]["annotations"];
    for counter in ["resourceVersion"].into_iter().chain(moves_generation.then_some("generation")) {
        (old["metadata"][counter], new["metadata"][counter]) = Default::default();
    }
    (old, new)
}

impl Barrier {
    /// Also if its informer has stopped or is out of step: waiting would not help.
    pub fn is_passed(&self) -> bool {
        let in_step = |it: &Arc<Informer>| it.is_synced() && it.rewinds() == self.rewinds;
        let Some(informer) = self.informer.upgrade().filter(in_step) else { return true };
        // The cursor first: until it has passed a creation, the object's absence means nothing.
        informer.has_passed(self.cursor) && {
            let store = informer.store();
            self.absent.iter().all(|(key, uid, leaves_at)| {
                store.get(key).is_none_or(|held| held.uid != *uid)
                    || leaves_at.is_some_and(|version| informer.has_passed(version))
            })
        }
    }

    pub async fn passed(&self) {
        let Some(informer) = self.informer.upgrade() else { return };
        loop {
            let advanced = informer.advanced();
            if self.is_passed() {
                return;
            }
            advanced.await;
        }
    }
}

#[cfg(test)]
mod tests;
