//! The loop that keeps a store equal to the cluster: list, watch, and never give up.

#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use berth_model::status::Reason;
use berth_system::pace;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::announcer::Announcer;
use super::catch_up::{CatchUp, Checkpoint};
use super::handle::Informer;
use super::listing::Pages;
use super::object::Object;
use super::packer::Packer;
use super::spec::Spec;
use super::store::{Objects, Origin};
use super::wire::Page;
use crate::cluster::{Failure, Served};

pub(super) async fn run(informer: Arc<Informer>, stale_after: Duration) {
    let announcer = Announcer::new(&informer);
    let mut reflector = Reflector {
        informer: &informer,
        announcer: &announcer,
        stale_after,
        packer: Packer::new(&informer.spec.kind),
        catch_up: CatchUp::new(stale_after),
        checkpoint: None,
        cursor: None,
        suspect: false,
        missed_objects: false,
        failures: 0,
        accepted: false,
    };
    let reflect = async {
        loop {
            let round = tokio::select! {
                biased;
                failure = informer.cluster.down() => Err(failure),
                round = reflector.round() => round,
            };
            if let Err(failure) = round {
                reflector.back_off(failure).await;
            }
        }
    };
    tokio::join!(reflect, announcer.announce_staleness());
}

struct Reflector<'a> {
    informer: &'a Informer,
    announcer: &'a Announcer<'a>,
    stale_after: Duration,
    packer: Packer,
    catch_up: CatchUp,
    /// Asked for beside a watch, so that no event waits for it.
    checkpoint: Option<AbortOnDropHandle<Result<Checkpoint, Failure>>>,
    /// Where the next watch begins. Absent when a list is needed, and empty if watches cannot resume.
    cursor: Option<Box<str>>,
    /// The connection broke, so the next server may have another history.
    suspect: bool,
    /// The last watch could not resume, and did not repeat every stored object.
    missed_objects: bool,
    /// Since a watch last moved the cursor or ran its time.
    failures: u32,
    /// The last round got as far as an open watch.
    accepted: bool,
}

impl Reflector<'_> {
    async fn round(&mut self) -> Result<(), Failure> {
        let was_refused = !std::mem::take(&mut self.accepted);
        if self.version().is_none() && self.catch_up.needs_list(self.stale_at(), Instant::now()) {
            self.cursor = None;
        }
        let mut listed = None;
        if self.cursor.is_none() {
            listed = Some(self.list().await?);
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

    fn stale_at(&self) -> Option<Instant> {
        self.informer.progress.lock().stale_at()
    }

    fn request_timeout(&self) -> Duration {
        (self.stale_after / 2).clamp(Duration::from_secs(5), Duration::from_secs(60))
    }

    /// Reads all pages aside, and then changes the store in one step. Gives the time of the
    /// snapshot, which is that of the first page.
    async fn list(&mut self) -> Result<Instant, Failure> {
        let Informer { spec, cluster, store, .. } = self.informer;
        let Served { namespaced, missing_verb, .. } = cluster.resolve(&spec.kind).await?;
        self.informer.namespaced.store(namespaced, Ordering::Relaxed);
        if !namespaced && !spec.namespace.is_empty() {
            return Err(Failure::not_served(format!(
                "{} is cluster-scoped, but is watched in the namespace {}; declare it clusterScoped",
                spec.kind.kind(),
                spec.namespace
            )));
        }
        if let Some(verb) = missing_verb {
            let resource = spec.kind.qualified();
            return Err(Failure::not_watchable(format!(
                "the server has no verb {verb} for {resource}"
            )));
        }
        self.checkpoint = None;
        let asked = Instant::now();
        let mut pages = Pages::new(cluster, spec, self.request_timeout());
        let (mut listed, mut bytes, mut cursor) = (Objects::new(), 0, String::new());
        while let Some(Page { items, metadata }) = pages.next().await? {
            bytes += items.iter().map(Object::size).sum::<usize>();
            self.packer.study(listed.values().map(Arc::as_ref).chain(&items), bytes);
            for object in items {
                let stored = store.read().equal(&object);
                let object = stored.unwrap_or_else(|| self.packer.pack(object));
                listed.insert(object.key.clone(), object);
            }
            let expected = metadata.remaining_item_count.map(|rest| listed.len() + rest);
            self.announcer.update(|progress, _| progress.listing = Some((listed.len(), expected)));
            cursor = metadata.resource_version;
        }
        drop(pages);
        let mut origin = Origin::Relist;
        self.announcer.update(|progress, _| {
            origin = if progress.lists == 0 { Origin::FirstList } else { origin };
            progress.lists += 1;
        });
        let changes = store.write().replace(listed, origin);
        // To a watch, "0" means the same as no version.
        self.cursor = Some(if cursor == "0" { "".into() } else { cursor.into() });
        self.informer.dispatch(&changes, self.version().unwrap_or(0));
        Ok(asked)
    }

    /// Asks for the server's resourceVersion, which must not be behind `cursor`: a server that was
    /// restored from a backup accepts a watch from its future, and stays silent.
    fn take_checkpoint(
        &self,
        cursor: u64,
    ) -> impl Future<Output = Result<Checkpoint, Failure>> + use<> {
        let spec = Spec { metadata_only: true, ..self.informer.spec.clone() };
        let (cluster, timeout) = (self.informer.cluster.clone(), self.request_timeout());
        async move {
            let asked = Instant::now();
            // With selectors the server may read every object to find one. An authorizer can insist.
            let mut response = cluster.send(&spec.unselected().list(1, "").timeout(timeout)).await;
            if spec.has_selectors() && response.as_ref().is_err_and(|it| it.code == Some(403)) {
                response = cluster.send(&spec.list(1, "").timeout(timeout)).await;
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
        }
        counts
    }

    /// What was asked before a failure says nothing of what was missed during it.
    fn note_failure(&mut self) {
        self.failures += 1;
        self.catch_up.failed();
        self.checkpoint = None;
    }

    async fn back_off(&mut self, failure: Failure) {
        let Informer { spec, cluster, .. } = self.informer;
        let class = failure.class();
        self.note_failure();
        self.suspect |= failure.is_outage();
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
            () = tokio::time::sleep(delay.max(asked)) => {}
            _ = cluster.down() => {}
            () = cluster.recovered(), if matches!(class, Reason::Unreachable | Reason::Unauthorized) => {}
        }
    }
}

fn diverged() -> Failure {
    Failure::expired("the server's history differs from the cache, as after a restore")
}
