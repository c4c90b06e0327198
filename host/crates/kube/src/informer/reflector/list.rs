//! One list: waiting for its turn, reading it aside, and storing it in one step.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::Reflector;
use crate::cluster::{Failure, Served};
use crate::informer::handle::Informer;
use crate::informer::holding::Holding;
use crate::informer::listing::{Batch, Pages};
use crate::informer::object::Object;
use crate::informer::store::Origin;

/// A slower list goes on, and lets the next one begin.
const LONGEST_TURN: Duration = Duration::from_secs(5);
/// By then the host has started an informer for the union of projections, if it needs one.
const UNION_DUE: Duration = Duration::from_millis(50);

/// Frees what was read aside, however the list ends.
pub(super) struct Aside<'a>(pub &'a Holding);

impl Drop for Aside<'_> {
    fn drop(&mut self) {
        self.0.clear_aside();
    }
}

impl Reflector<'_> {
    /// Gives the time of the snapshot, or nothing if a wider informer will serve this one.
    pub(super) async fn list_in_turn(&mut self) -> Result<Option<Instant>, Failure> {
        self.check_kind().await?;
        let (informer, family) = (self.informer, self.family);
        if !informer.spec.projection.is_whole() {
            sleep(UNION_DUE).await;
        }
        let mut turn = std::pin::pin!(family.turn(informer));
        let mut taken = None;
        loop {
            if self.join() {
                return Ok(None);
            }
            let patience = family.worth_waiting(informer).filter(|_| taken.is_none());
            tokio::select! {
                () = informer.offered.notified(), if taken.is_none() => {}
                () = sleep_until(patience.unwrap_or_else(Instant::now)), if patience.is_some() => {}
                turn = &mut turn, if patience.is_none() && taken.is_none() => taken = Some(turn),
                else => break,
            }
        }
        self.take_file()?;
        let yield_turn = async {
            sleep(LONGEST_TURN).await;
            drop(taken);
            std::future::pending().await
        };
        tokio::select! {
            listed = self.list() => listed.map(Some),
            never = yield_turn => never,
        }
    }

    async fn check_kind(&self) -> Result<(), Failure> {
        let Informer { spec, cluster, .. } = self.informer;
        let Served { namespaced, missing_verb, .. } = cluster.resolve(&spec.kind).await?;
        self.informer.namespaced.store(namespaced, Ordering::Relaxed);
        if !namespaced && !spec.namespace.is_empty() {
            return Err(Failure::not_served(format!(
                "{} is cluster-scoped, but is watched in the namespace {}; declare it clusterScoped",
                spec.kind.kind(),
                spec.namespace
            )));
        }
        match missing_verb {
            Some(verb) => {
                let resource = spec.kind.qualified();
                Err(Failure::not_watchable(format!("the server has no verb {verb} for {resource}")))
            }
            None => Ok(()),
        }
    }

    /// Gives the time of the snapshot, which is that of the first page.
    async fn list(&mut self) -> Result<Instant, Failure> {
        let Informer { spec, cluster, holding, feed, .. } = self.informer;
        self.checkpoint = None;
        let (asked, aside) = (Instant::now(), Aside(holding));
        let (mut pages, mut cursor) =
            (Pages::new(cluster, spec, self.request_timeout()), String::new());
        while let Some(Batch { items, end_of_page }) = pages.next().await? {
            let mut listed = holding.aside.lock();
            let bytes = listed.bytes() + items.iter().map(Object::size).sum::<usize>();
            self.packer.study(listed.list("").map(Arc::as_ref).chain(&items), bytes);
            for object in items {
                listed.put(self.pooled(object), Origin::Relist, &mut Vec::new());
            }
            let count = listed.len();
            drop(listed);
            if let Some(metadata) = end_of_page {
                let expected = metadata.remaining_item_count.map(|rest| count + rest);
                self.announcer.update(|progress, _| progress.listing = Some((count, expected)));
                cursor = metadata.resource_version;
            }
            self.budget.review(self.informer)?;
        }
        drop(pages);
        self.announcer.update(|progress, _| progress.lists += 1);
        // To a watch, "0" means the same as no version.
        self.cursor = Some(if cursor == "0" { "".into() } else { cursor.into() });
        let (origin, mut feed) = (self.origin_of_list(self.version().unwrap_or(0)), feed.lock());
        let changes = {
            let mut listed = holding.aside.lock();
            holding.store.write().replace(&mut listed, origin)
        };
        match self.version() {
            Some(version) => feed.list(&changes, version),
            None => feed.end(),
        }
        drop((feed, aside));
        self.informer.dispatch(&changes, self.version().unwrap_or(0));
        Ok(asked)
    }

    /// Call it as a list is stored.
    pub(super) fn origin_of_list(&mut self, version: u64) -> Origin {
        self.stored = version;
        if std::mem::replace(&mut self.filled, true) { Origin::Relist } else { Origin::FirstList }
    }
}
