//! The loop that keeps a store equal to the cluster: list, watch, and never give up.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLockWriteGuard};

use super::handle::Informer;
use super::listing::Pages;
use super::object::Object;
use super::packer::Packer;
use super::progress::Progress;
use super::spec::Spec;
use super::store::{Objects, Origin};
use super::wire::{Event, Events, Page};
use crate::cluster::Failure;
use crate::model::pace;
use crate::model::status::{InformerState, Reason};

pub(super) async fn run(informer: Arc<Informer>, stale_after: Duration) {
    let announcer = Announcer { informer: &informer, last: Mutex::default() };
    let mut reflector = Reflector {
        informer: &informer,
        announcer: &announcer,
        stale_after,
        packer: Packer::new(&informer.spec.kind),
        cursor: None,
        suspect: false,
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
    // Staleness comes by the clock, while the loop above may be stuck in a request.
    let notice_staleness = async {
        loop {
            let (limit, now) = (informer.progress.lock().stale_at(), Instant::now());
            let limit = limit.filter(|limit| *limit > now).unwrap_or(now + stale_after);
            tokio::time::sleep_until(limit.into()).await;
            announcer.update(|_| {});
        }
    };
    tokio::join!(reflect, notice_staleness);
}

/// Logs each change of state or reason, and tells the listeners.
struct Announcer<'a> {
    informer: &'a Informer,
    last: Mutex<(bool, Option<InformerState>, Option<Reason>)>,
}

impl Announcer<'_> {
    fn update(&self, change: impl FnOnce(&mut Progress)) {
        let now = {
            let mut progress = self.informer.progress.lock();
            change(&mut progress);
            let state = Some(progress.state(Instant::now()));
            (progress.first_sync.is_some(), state, progress.failure.as_ref().map(Failure::class))
        };
        let before = std::mem::replace(&mut *self.last.lock(), now);
        if before == now {
            return;
        }
        let status = self.informer.status();
        let (informer, namespace) = (&status.check, status.namespace.as_deref());
        let reason = status.reason.map(tracing::field::debug);
        let error = status.message.as_deref();
        match (status.state, status.reason) {
            (InformerState::Syncing, _) => {}
            (InformerState::Synced, None) if !before.0 => {
                let (objects, seconds) = (status.objects, status.sync_seconds);
                tracing::info!(informer, namespace, objects, seconds, "informer synced");
            }
            (InformerState::Synced, None) => {
                tracing::info!(informer, namespace, "informer recovered")
            }
            (InformerState::Stale, _) => {
                tracing::warn!(informer, namespace, reason, error, "informer is stale");
            }
            _ if before.2 == now.2 => {}
            _ => tracing::warn!(informer, namespace, reason, error, "informer failed; retrying"),
        }
        let listeners = self.informer.listeners.lock().clone();
        listeners.iter().for_each(|listener| listener.state_changed(self.informer));
    }
}

struct Reflector<'a> {
    informer: &'a Informer,
    announcer: &'a Announcer<'a>,
    stale_after: Duration,
    packer: Packer,
    /// Where the next watch begins. Absent when a list is needed.
    cursor: Option<Box<str>>,
    /// The connection broke, so the next server may have another history.
    suspect: bool,
    /// Since the last contact on a watch.
    failures: u32,
    /// The last round got as far as an open watch.
    accepted: bool,
}

impl Reflector<'_> {
    async fn round(&mut self) -> Result<(), Failure> {
        let listed = self.cursor.is_none();
        let was_refused = !std::mem::take(&mut self.accepted);
        if listed {
            self.list().await?;
        } else if self.suspect {
            self.verify_cursor().await?;
        }
        self.suspect = false;
        self.watch(listed, was_refused).await
    }

    fn patience(&self) -> Duration {
        (self.stale_after / 2).clamp(Duration::from_secs(5), Duration::from_secs(60))
    }

    /// Reads all pages aside, and then changes the store in one step.
    async fn list(&mut self) -> Result<(), Failure> {
        let Informer { spec, cluster, store, .. } = self.informer;
        let namespaced = cluster.resolve(&spec.kind).await?.namespaced;
        self.informer.namespaced.store(namespaced, Ordering::Relaxed);
        if !namespaced && !spec.namespace.is_empty() {
            return Err(Failure::not_served(format!(
                "{} is cluster-scoped, but is watched in the namespace {}; declare it clusterScoped",
                spec.kind.kind(),
                spec.namespace
            )));
        }
        let mut pages = Pages::new(cluster, spec, self.patience());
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
            self.announcer.update(|progress| progress.listing = Some((listed.len(), expected)));
            cursor = metadata.resource_version;
        }
        drop(pages);
        let mut origin = Origin::Relist;
        self.announcer.update(|progress| {
            origin = if progress.lists == 0 { Origin::FirstList } else { origin };
            progress.lists += 1;
        });
        let changes = store.write().replace(listed, origin);
        self.informer.dispatch(&changes, &cursor);
        self.cursor = Some(cursor.into());
        Ok(())
    }

    /// A server that was restored from a backup accepts a watch from its future, and stays silent.
    async fn verify_cursor(&mut self) -> Result<(), Failure> {
        let probe = Spec { metadata_only: true, ..self.informer.spec.unselected() };
        let request = probe.list(1, "").patience(self.patience());
        let body = self.informer.cluster.send(&request).await?.bytes().await?;
        let newest = Page::parse(&body, probe.form())?.metadata.resource_version.parse::<u64>();
        match (newest, self.cursor.as_deref().unwrap_or_default().parse()) {
            (Ok(newest), Ok(cursor)) if newest < cursor => Err(diverged()),
            _ => Ok(()),
        }
    }

    async fn watch(&mut self, just_listed: bool, was_refused: bool) -> Result<(), Failure> {
        let Informer { spec, cluster, .. } = self.informer;
        // After trouble, a short watch that runs to its end proves soonest that all is caught up.
        let caught_up = just_listed || (self.failures == 0 && self.informer.is_synced());
        let seconds = if caught_up { pace::jitter(self.stale_after / 3).as_secs() } else { 0 };
        let timeout = Duration::from_secs(seconds.clamp(1, 300));
        let grace = (timeout / 2).max(Duration::from_secs(3));

        let started = Instant::now();
        let request = spec.watch(self.cursor.as_deref().unwrap_or_default(), timeout.as_secs());
        let mut response = cluster.send(&request.patience(self.patience())).await?;
        self.accepted = true;
        // A long wait for a kind or for rights must not slow the answer to the next, unrelated fault.
        if just_listed && was_refused {
            self.failures = 0;
        }
        if just_listed {
            self.announcer.update(|progress| {
                progress.listing = None;
                progress.contact(Instant::now());
            });
        }
        let mut events = Events::default();
        let patience = || timeout.saturating_sub(started.elapsed()) + grace;
        let overdue = Instant::now() + timeout + 2 * grace;
        loop {
            let chunk = response.chunk(patience()).await?;
            // What lay in the socket while this process was stopped is no proof of contact now.
            if Instant::now() > overdue {
                return Err(Failure::unreachable("the watch has outlasted its timeout"));
            }
            let Some(chunk) = chunk else { break };
            events.feed(&chunk, spec.form(), |event| self.take(event))?;
        }
        if !events.is_whole() || started.elapsed() < timeout.mul_f64(0.9) {
            // Servers do this when they stop or a CRD changes. Once is not worth a report.
            self.suspect = true;
            self.failures += 1;
            return match self.failures {
                1 => Ok(()),
                _ => Err(Failure::unreachable("the server keeps ending the watch early")),
            };
        }
        self.contact();
        Ok(())
    }

    fn take(&mut self, event: Event) -> Result<(), Failure> {
        let (object, present, known) = match event {
            Event::Added(object) => (object, true, false),
            Event::Modified(object) => (object, true, true),
            Event::Deleted(object) => (object, false, true),
            Event::Bookmark(cursor) => {
                self.informer.dispatch(&[], &cursor);
                self.cursor = Some(cursor);
                self.contact();
                return Ok(());
            }
        };
        let (cursor, mut changes) = (object.resource_version.clone(), Vec::new());
        let object = if present { self.packer.pack(object) } else { Arc::new(object) };
        let mut store = self.informer.store.write();
        if store.get(&object.key).is_some_and(|stored| stored.uid == object.uid) != known {
            return Err(diverged());
        }
        if present {
            store.put(object, Origin::Watch, &mut changes);
        } else {
            store.remove(&object.key, Origin::Watch, &mut changes);
        }
        let store = RwLockWriteGuard::downgrade(store);
        self.packer.study(store.list("").map(Arc::as_ref), store.bytes());
        drop(store);
        self.informer.dispatch(&changes, &cursor);
        self.cursor = Some(cursor);
        self.informer.progress.lock().events += 1;
        // The first event of a backlog does not make a stale store current.
        if self.informer.is_synced() {
            self.contact();
        }
        Ok(())
    }

    fn contact(&mut self) {
        self.failures = 0;
        self.announcer.update(|progress| progress.contact(Instant::now()));
    }

    async fn back_off(&mut self, failure: Failure) {
        let Informer { spec, cluster, .. } = self.informer;
        let class = failure.class();
        self.failures += 1;
        self.suspect |= failure.is_outage();
        if cluster.is_down() {
            // Its probe does the retrying, for all of the member's informers at once.
            self.suspect = true;
            self.announcer.update(|progress| {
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
        self.announcer.update(|progress| progress.fail(failure));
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
