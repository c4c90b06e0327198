//! The loop that keeps a store equal to the cluster: list, watch, and never give up.

mod copy;
mod follow;
mod list;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::{Arc, Weak};
use std::time::Duration;

use berth_model::status::Reason;
use berth_system::files::{Held, Use};
use berth_system::pace;
use futures_util::future::OptionFuture;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use self::follow::Following;
use super::announcer::Announcer;
use super::budget::Budget;
use super::catch_up::{CatchUp, Checkpoint};
use super::family::Family;
use super::handle::Informer;
use super::object::Object;
use super::packer::Packer;
use super::spec::Spec;
use super::wire::Page;
use crate::cluster::Failure;

/// The first and the longest wait of an informer that has dropped its objects.
const EVICTED: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(300));

pub(super) async fn run(
    informer: Arc<Informer>,
    family: Arc<Family>,
    budget: Arc<Budget>,
    stale_after: Duration,
) {
    let announcer = Announcer::new(&informer);
    let mut reflector = Reflector {
        informer: &informer,
        announcer: &announcer,
        family: &family,
        budget: &budget,
        stale_after,
        packer: Packer::new(&informer.spec.kind),
        catch_up: CatchUp::new(stale_after),
        checkpoint: None,
        cursor: None,
        stored: 0,
        filled: false,
        suspect: false,
        missed_objects: false,
        failures: 0,
        accepted: false,
        file: None,
        following: None,
        has_borrowed: false,
        next_try: None,
        tries: 0,
    };
    let reflect = async {
        let (mut eviction, mut count) = (informer.eviction.subscribe(), 0);
        loop {
            let began = Instant::now();
            let refusal = tokio::select! {
                biased;
                Some((refusal, _)) = async { eviction.wait_for(Option::is_some).await.ok()?.clone() } => refusal,
                refusal = reflector.keep_up() => refusal,
            };
            count = if began.elapsed() > EVICTED.1 { 1 } else { count + 1 };
            reflector.give_way(refusal, count).await;
        }
    };
    tokio::join!(reflect, announcer.announce_staleness());
}

struct Reflector<'a> {
    informer: &'a Informer,
    announcer: &'a Announcer<'a>,
    family: &'a Family,
    budget: &'a Budget,
    stale_after: Duration,
    packer: Packer,
    catch_up: CatchUp,
    /// Asked for beside a watch, so that no event waits for it.
    checkpoint: Option<AbortOnDropHandle<Result<Checkpoint, Failure>>>,
    /// Where the next watch begins. Absent when a list is needed, and empty if watches cannot resume.
    cursor: Option<Box<str>>,
    /// The version of the last list or event that was stored. The cursor also moves by bookmarks.
    stored: u64,
    /// The store has had a whole list.
    filled: bool,
    /// The connection broke, so the next server may have another history.
    suspect: bool,
    /// The last watch could not resume, and did not repeat every stored object.
    missed_objects: bool,
    /// Since a watch last moved the cursor or ran its time.
    failures: u32,
    /// The last round got as far as an open watch.
    accepted: bool,
    /// What its watch takes of the open files.
    file: Option<Held>,
    /// What the next round is to take from a wider informer.
    following: Option<Following>,
    /// The store has objects of a wider informer, with more fields than its own projection.
    has_borrowed: bool,
    /// When to look again whether it is in step with a wider informer.
    next_try: Option<Instant>,
    tries: u32,
}

impl Reflector<'_> {
    /// Ends only if the objects are too many.
    async fn keep_up(&mut self) -> Failure {
        loop {
            let round = tokio::select! {
                biased;
                failure = self.informer.cluster.down() => Err(failure),
                round = self.round() => round,
            };
            match round {
                Ok(()) => {}
                Err(failure) if failure.class() == Reason::CacheTooLarge => return failure,
                Err(failure) => self.back_off(failure).await,
            }
        }
    }

    async fn round(&mut self) -> Result<(), Failure> {
        if self.join() {
            return self.follow().await;
        }
        self.give_back();
        self.announcer.update(|progress, _| progress.derived = false);
        self.take_file()?;
        let was_refused = !std::mem::take(&mut self.accepted);
        if self.version().is_none() && self.catch_up.needs_list(self.stale_at(), Instant::now()) {
            self.cursor = None;
        }
        let mut listed = None;
        if self.cursor.is_none() {
            listed = self.list_in_turn().await?;
            if listed.is_none() {
                return Ok(());
            }
        } else if let Some(version) = self.version().filter(|_| self.suspect) {
            let checkpoint = self.take_checkpoint(version).await?;
            self.catch_up.add(checkpoint);
        }
        self.suspect = false;
        self.watch(listed, was_refused).await
    }

    /// The cursor, if it can be compared. An aggregated API may give any text, or none.
    fn version(&self) -> Option<u64> {
        self.cursor.as_ref()?.parse().ok()
    }

    /// The equal object that some store holds, or else this one, packed. It must be put in a store.
    fn pooled(&self, object: Object) -> Arc<Object> {
        self.informer.holding.pool.share(object, |object| self.packer.pack(object))
    }

    fn stale_at(&self) -> Option<Instant> {
        self.informer.progress.lock().stale_at()
    }

    fn request_timeout(&self) -> Duration {
        (self.stale_after / 2).clamp(Duration::from_secs(5), Duration::from_secs(60))
    }

    /// Charges the watch to a subscriber that can afford it.
    fn take_file(&mut self) -> Result<(), Failure> {
        let wanted = self.informer.cluster.watch_takes();
        if self.file.as_ref().is_some_and(|file| file.of == wanted) {
            return Ok(());
        }
        let mut refusal = Ok(());
        self.file =
            self.informer.subscribers().iter().find_map(|it| {
                it.tenant.files.take(wanted).map_err(|error| refusal = Err(error)).ok()
            });
        match self.file {
            Some(_) => Ok(()),
            None => refusal.map_err(|error| Failure::over_limit(Reason::TooManyWatches, error)),
        }
    }

    /// Asks for the server's resourceVersion, which must not be behind `cursor`: a server that was
    /// restored from a backup accepts a watch from its future, and stays silent.
    fn take_checkpoint(
        &self,
        cursor: u64,
    ) -> impl Future<Output = Result<Checkpoint, Failure>> + use<> {
        let spec = Spec { metadata_only: true, ..self.informer.spec.clone() };
        let (cluster, timeout) = (self.informer.cluster.clone(), self.request_timeout());
        let turns = (cluster.watch_takes() == Use::Socket).then(|| self.family.checkpoints.clone());
        async move {
            let _turn = OptionFuture::from(turns.map(Semaphore::acquire_owned)).await;
            let asked = Instant::now();
            // With selectors the server may read every object to find one. An authorizer can insist.
            let mut response =
                cluster.send(&spec.unselected().list(1, "").shared().timeout(timeout)).await;
            if spec.has_selectors() && response.as_ref().is_err_and(|it| it.code == Some(403)) {
                response = cluster.send(&spec.list(1, "").shared().timeout(timeout)).await;
            }
            let body = response?.bytes().await?;
            match Page::parse(&body, spec.form())?.metadata.resource_version.parse() {
                Ok(version) if version >= cursor => Ok(Checkpoint { version, asked }),
                _ => Err(diverged()),
            }
        }
    }

    /// The store holds all that happened before `as_of`. Says whether that makes it synced.
    fn prove(&mut self, as_of: Instant) -> bool {
        let counts = self.announcer.update(|progress, now| progress.prove(as_of, now));
        if counts {
            self.catch_up.proven();
            let version = self.version().filter(|_| !self.informer.progress.lock().derived);
            if version.is_some_and(|version| self.informer.feed.lock().prove(as_of, version)) {
                self.family.offer(self.informer);
            }
        }
        counts
    }

    /// What was asked before a failure says nothing of what was missed during it.
    fn note_failure(&mut self) {
        self.failures += 1;
        self.catch_up.failed();
        self.checkpoint = None;
        self.informer.feed.lock().pause();
        *self.informer.lender.lock() = Weak::new();
    }

    /// Drops all objects, and waits until it is worth listing them again.
    async fn give_way(&mut self, refusal: Failure, count: u32) {
        let informer = self.informer;
        self.note_failure();
        // First, so that no one takes the empty store for the truth.
        self.announcer.update(|progress, _| {
            (progress.first_sync, progress.derived) = (None, false);
            progress.fail(refusal);
        });
        informer.feed.lock().end();
        informer.holding.clear();
        (self.cursor, self.file, self.following) = (None, None, None);
        self.packer = Packer::new(&informer.spec.kind);
        if std::mem::take(&mut self.filled) {
            informer.subscribers().iter().for_each(|it| it.listener.emptied());
        }
        // Absent if the limit is its tenant's.
        let had = informer.eviction.send_replace(None).map(|(_, size)| size);
        let due = Instant::now() + pace::jitter(pace::backoff(EVICTED.0, EVICTED.1, count));
        while Instant::now() < due {
            sleep(EVICTED.0.min(due - Instant::now())).await;
            if had.is_some_and(|had| self.budget.room() > had + had / 4) {
                break;
            }
        }
        informer.eviction.send_replace(None);
    }

    async fn back_off(&mut self, failure: Failure) {
        let Informer { spec, cluster, .. } = self.informer;
        let class = failure.class();
        self.note_failure();
        self.suspect |= failure.is_outage();
        // One list serves its followers too. Other trouble may be its own, and they do better alone.
        if !(failure.is_expired() && self.failures == 1) {
            self.informer.feed.lock().end();
        }
        if cluster.is_down() {
            // Its probe does the retrying, for all of the member's informers at once.
            self.suspect = true;
            self.announcer.update(|progress, _| {
                progress.fail(failure);
                progress.stop();
            });
            return cluster.up().await;
        }
        if failure.is_outage() {
            cluster.probe();
        }
        if class == Reason::KindNotServed {
            self.cursor = None;
            cluster.forget(&spec.kind);
        }
        if class == Reason::WatchNotSupported {
            cluster.forget(&spec.kind);
        }
        if failure.is_expired() {
            self.cursor = None;
            // A CRD that was made anew may have another scope.
            cluster.forget(&spec.kind);
            tracing::debug!(informer = self.informer.check(), error = %failure, "listing again");
            if self.failures == 1 {
                return;
            }
        }
        // The cheaper the retry is for the server, the sooner it comes.
        let longest = Duration::from_secs(match class {
            Reason::KindNotServed => 2,
            Reason::Unreachable | Reason::Forbidden | Reason::Unauthorized => 5,
            _ => 15,
        });
        let delay = pace::jitter(pace::backoff(Duration::from_millis(250), longest, self.failures));
        let asked = failure.retry_after.unwrap_or_default();
        self.announcer.update(|progress, _| progress.fail(failure));
        tokio::select! {
            () = sleep(delay.max(asked)) => {}
            _ = cluster.down() => {}
            () = self.informer.offered.notified(), if class == Reason::TooManyWatches => {}
            () = cluster.recovered(), if matches!(class, Reason::Unreachable | Reason::Unauthorized) => {}
        }
    }
}

impl Drop for Reflector<'_> {
    fn drop(&mut self) {
        self.informer.feed.lock().end();
    }
}

fn diverged() -> Failure {
    Failure::expired("the server's history differs from the cache, as after a restore")
}
