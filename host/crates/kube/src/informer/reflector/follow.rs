//! Taking objects from a wider informer, in place of a list and a watch.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use berth_system::pace;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::Reflector;
use super::list::Aside;
use crate::cluster::Failure;
use crate::informer::feed::News;
use crate::informer::filter::Filter;
use crate::informer::handle::Informer;
use crate::informer::object::Object;
use crate::informer::packer::Packer;
use crate::informer::store::{Change, Origin, differences};

/// The first and the longest wait of an informer that was out of step with a wider one.
const NEXT_TRY: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(60));

pub(super) struct Following {
    wider: Weak<Informer>,
    filter: Arc<Filter>,
    news: UnboundedReceiver<News>,
    /// What the wider one had at `version`.
    objects: Vec<Arc<Object>>,
    /// The store has the same versions of the same objects.
    is_in_step: bool,
    version: u64,
    as_of: Instant,
}

impl Reflector<'_> {
    /// Says whether a wider informer has taken this one on. Call [`Self::follow`] next if so.
    pub(super) fn join(&mut self) -> bool {
        if self.following.is_none() {
            self.next_try = None;
            let (family, informer) = (self.family, self.informer);
            self.following =
                family.wider(informer).find_map(|(wider, filter)| self.attach(&wider, filter));
        }
        self.following.is_some()
    }

    fn attach(&mut self, wider: &Arc<Informer>, filter: Filter) -> Option<Following> {
        let (informer, mut feed) = (self.informer, wider.feed.lock());
        let is_fresh = |as_of: Instant| as_of.elapsed() < self.stale_after / 2;
        let (version, as_of) = feed.standing().filter(|(_, as_of)| is_fresh(*as_of))?;
        self.tries += 1;
        self.next_try = Some(Instant::now() + pace::backoff(NEXT_TRY.0, NEXT_TRY.1, self.tries));
        // One whose own watch works changes over only when both have the same, and so skips no event.
        let is_watching = self.cursor.is_some() && informer.is_synced();
        // No store goes back in time.
        if version < if is_watching { self.stored } else { informer.cursor() } {
            return None;
        }
        let mut objects = wider.select(&informer.spec.namespace, &filter.labels);
        let filter = Arc::new(filter);
        let news = feed.follow(&informer.spec.namespace, filter.clone());
        drop(feed);
        objects.retain(|object| filter.admits(object));
        if is_watching {
            let form = informer.spec.form();
            let is_same = |(own, its): (Option<&Arc<Object>>, Option<&Arc<Object>>)| {
                own.zip(its).is_some_and(|(own, its)| own.reduced(form) == its.reduced(form))
            };
            if !differences(informer.store().list(""), &objects).all(is_same) {
                return None;
            }
        }
        informer.namespaced.store(wider.is_namespaced(), Ordering::Relaxed);
        Some(Following {
            wider: Arc::downgrade(wider),
            filter,
            news,
            objects,
            is_in_step: is_watching,
            version,
            as_of,
        })
    }

    /// Ends when the wider informer lets go or falls behind. The next round resumes from there.
    pub(super) async fn follow(&mut self) -> Result<(), Failure> {
        let Some(Following { wider, filter, mut news, objects, is_in_step, version, as_of }) =
            self.following.take()
        else {
            return Ok(());
        };
        self.informer.feed.lock().end();
        self.catch_up.failed();
        (self.tries, self.packer) = (0, Packer::new(&self.informer.spec.kind));
        (self.checkpoint, self.file, self.next_try, self.failures) = (None, None, None, 0);
        self.announcer.update(|progress, _| (progress.derived, progress.listing) = (true, None));
        let borrows = !self.informer.spec.projection.is_whole() && !self.copies(&filter);
        *self.informer.lender.lock() = if borrows { wider } else { Weak::new() };
        (self.has_borrowed, self.accepted) = (borrows, false);
        if !is_in_step {
            self.fill(&filter, objects, version)?;
        } else if borrows {
            self.exchange(objects);
        } else {
            drop(objects);
        }
        // Its own watch, when it next has one, may be on another server.
        (self.cursor, self.suspect) = (Some(version.to_string().into()), true);
        self.prove(as_of);
        // A wider one that is well has its next proof before this.
        let patience = self.stale_after - self.stale_after / 16;
        let mut overdue = std::pin::pin!(sleep_until(as_of + patience));
        let mut batch = Vec::new();
        loop {
            tokio::select! {
                biased;
                count = news.recv_many(&mut batch, usize::MAX) => if count == 0 { return Ok(()) },
                () = &mut overdue => return Ok(()),
            }
            for news in std::mem::take(&mut batch) {
                let version = match news {
                    News::Event(changes, version) => {
                        // Its own list or bookmark may have been ahead of the wider one.
                        let cursor = version.max(self.informer.cursor());
                        let count = self.apply(&filter, &changes, cursor)?;
                        self.informer.progress.lock().events += u64::from(count > 0);
                        self.stored = version;
                        version
                    }
                    News::List(changes, version) => {
                        self.apply(&filter, &changes, version)?;
                        self.stored = version;
                        version
                    }
                    News::Proof(as_of, version) => {
                        self.prove(as_of);
                        overdue.as_mut().reset(as_of + patience);
                        version
                    }
                    News::End(version) => version,
                };
                self.cursor = Some(version.to_string().into());
            }
        }
    }

    fn fill(
        &mut self,
        filter: &Filter,
        objects: Vec<Arc<Object>>,
        version: u64,
    ) -> Result<(), Failure> {
        let objects = if self.copies(filter) { self.copies_of(objects) } else { objects };
        let (holding, aside) = (&self.informer.holding, Aside(&self.informer.holding));
        let mut listed = holding.aside.lock();
        objects.into_iter().for_each(|it| listed.put(it, Origin::Relist, &mut Vec::new()));
        drop(listed);
        self.budget.review(self.informer)?;
        let (origin, mut listed) = (self.origin_of_list(version), holding.aside.lock());
        let changes = holding.store.write().replace(&mut listed, origin);
        drop((listed, aside));
        self.informer.dispatch(&changes, version);
        Ok(())
    }

    /// Gives the number of changes that these are to its own store.
    fn apply(&mut self, filter: &Filter, wider: &[Change], cursor: u64) -> Result<usize, Failure> {
        let admitted = |change: &Change| {
            change
                .new
                .as_ref()
                .filter(|new| filter.admits(new))
                .map(|new| self.in_own_form(filter, new))
        };
        let (admitted, mut changes) = (Vec::from_iter(wider.iter().map(admitted)), Vec::new());
        let mut store = self.informer.holding.store.write();
        for (change, new) in wider.iter().zip(admitted) {
            match new {
                Some(new) => store.put(new, change.origin, &mut changes),
                None => store.remove(&change.object().key, change.origin, &mut changes),
            }
        }
        drop(store);
        if self.copies(filter) {
            self.study();
        }
        self.informer.dispatch(&changes, cursor);
        self.budget.review(self.informer).map(|()| changes.len())
    }
}
