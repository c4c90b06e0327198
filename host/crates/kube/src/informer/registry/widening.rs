//! Informers of the host's own, which serve watches that overlap and of which none covers the rest.
//!
//! The pool holds their objects once in any case. A wider informer also has each event sent and
//! read once. It is kept only while nearly all that it holds is watched by someone.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use berth_system::pace;
use itertools::Itertools;
use tokio::time::Instant;

use super::{Informers, Registry, Subscription};
use crate::informer::family::Family;
use crate::informer::handle::{Informer, Listener};
use crate::informer::spec::Spec;
use crate::informer::store::Change;
use crate::informer::tenant::overlap;

/// The fewest watches, and the fewest objects between them, for which it is worth a list.
const WATCHES: usize = 3;
const OBJECTS: usize = 1000;
/// What it may hold that no one watches, beyond a quarter of the rest.
const SPARE: u64 = 1 << 20;
/// The first and the longest wait after one has failed or was wasteful.
const RETRIES: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(6 * 3600));

/// By the cluster's address in memory, and the spec.
#[derive(Default)]
pub struct Widening(HashMap<(usize, Spec), Attempt>);

#[derive(Default)]
struct Attempt {
    subscription: Option<Subscription>,
    /// It has been synced for a while, so that its followers have joined.
    is_settled: bool,
    /// The size and the number of informers when it was last judged.
    judged: (u64, usize),
    failures: u32,
    not_before: Option<Instant>,
    /// It was wanted since the last pruning.
    is_wanted: bool,
}

/// The listener of an informer that the host runs for others.
#[derive(Default)]
pub struct Unheard;

impl Listener for Unheard {
    fn changed(&self, _: &Informer, _: &Change) {}

    fn state_changed(&self, _: &Informer) {}

    fn is_waiting(&self) -> bool {
        true
    }
}

impl Widening {
    /// Starts those that would pay. Unless it `may_measure`, it goes by the selectors alone.
    pub fn extend(&mut self, registry: &Arc<Registry>, family: &Family, may_measure: bool) {
        for crowd in family.crowds(WATCHES) {
            let mut groups = HashMap::<_, Vec<_>>::new();
            for informer in crowd.iter().filter(|it| !it.progress.lock().derived) {
                let Spec { fields, metadata_only, projection, .. } = &informer.spec;
                groups.entry((fields, metadata_only, projection)).or_default().push(informer);
            }
            for group in groups.values().filter(|group| group.len() >= WATCHES) {
                self.widen(registry, group, may_measure);
            }
        }
    }

    fn widen(&mut self, registry: &Arc<Registry>, group: &[&Arc<Informer>], may_measure: bool) {
        let Informer { cluster, spec, .. } = &**group[0];
        let selectors = group.iter().map(|it| it.spec.labels.clone());
        let labels = selectors.tree_reduce(|one, other| one.join(&other)).unwrap_or_default();
        if group.iter().any(|it| labels.is_within(&it.spec.labels)) {
            return;
        }
        let spec = Spec { labels, ..spec.clone() };
        let attempt = self.0.entry((Arc::as_ptr(cluster).addr(), spec.clone())).or_default();
        attempt.is_wanted = true;
        if attempt.subscription.is_some() || attempt.not_before > Some(Instant::now()) {
            return;
        }
        // Two that leave nothing out have the host hold all of it anyway, unless a limit stops them.
        let sure = Vec::from_iter(group.iter().filter(|it| it.owner.is_none() || it.is_synced()));
        let is_exact = sure
            .iter()
            .take(8)
            .any(|a| sure.iter().any(|b| a.spec.labels.exhausts(&b.spec.labels, &spec.labels)));
        let mut limit = None;
        if !is_exact {
            // No Secret is read that no plugin has asked for.
            let is_allowed = may_measure && !spec.kind.is_secret();
            let Some(bytes) = is_allowed.then(|| attempt.shared_bytes(group)).flatten() else {
                return;
            };
            limit = Some(bytes + bytes / 4 + SPARE);
        }
        let informers = Informers::of(registry.clone(), limit);
        attempt.subscription =
            Some(informers.subscribe(cluster, spec, Vec::new(), Arc::new(Unheard)));
    }

    /// Stops those that serve too few, hold too much, or fail.
    pub fn prune(&mut self) {
        self.0.retain(|_, attempt| {
            if attempt
                .subscription
                .as_ref()
                .map(|it| it.informer().clone())
                .is_some_and(|it| !attempt.pays(&it))
            {
                let failures = attempt.failures + 1;
                let not_before =
                    Some(Instant::now() + pace::backoff(RETRIES.0, RETRIES.1, failures));
                *attempt = Attempt { failures, not_before, is_wanted: true, ..Attempt::default() };
            }
            std::mem::take(&mut attempt.is_wanted) || attempt.subscription.is_some()
        });
    }
}

impl Attempt {
    /// Says whether enough has changed to judge again.
    fn is_news(&mut self, size: u64, count: usize) -> bool {
        let is_news = count != self.judged.1 || size.abs_diff(self.judged.0) > self.judged.0 / 16;
        if is_news {
            self.judged = (size, count);
        }
        is_news
    }

    /// What `group` holds, each object once, if it is much and a third of it is held again.
    fn shared_bytes(&mut self, group: &[&Arc<Informer>]) -> Option<u64> {
        let sum = group.iter().map(|it| it.holding.size()).sum::<u64>();
        let is_ripe = group.iter().all(|it| it.is_synced() || it.progress.lock().failure.is_some())
            && group.iter().map(|it| it.store().len()).sum::<usize>() >= OBJECTS;
        if !is_ripe || !self.is_news(sum, group.len()) {
            return None;
        }
        let overlap = overlap(&Vec::from_iter(group.iter().map(|it| it.holding.clone())));
        (overlap >= sum / 3).then(|| sum.saturating_sub(overlap))
    }

    fn pays(&mut self, wider: &Informer) -> bool {
        if wider.progress.lock().failure.is_some() {
            return false;
        }
        if !std::mem::replace(&mut self.is_settled, wider.has_synced()) {
            return true;
        }
        let (size, followers) = (wider.holding.size(), wider.feed.lock().followers());
        if followers < 2 {
            return false;
        }
        if !self.is_news(size, followers) {
            return true;
        }
        let objects = wider.holding.objects();
        let unwatched = objects.iter().filter(|it| it.holders.load(Relaxed) == 1);
        let wasted = unwatched.map(|object| object.footprint()).sum::<u64>();
        wasted <= size.saturating_sub(wasted) / 4 + SPARE
    }
}
