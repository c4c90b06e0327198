//! One watch: storing its events, and taking what it proves.

use std::sync::Arc;
use std::time::Duration;

use berth_system::pace;
use futures_util::future::OptionFuture;
use parking_lot::RwLockWriteGuard;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::{Reflector, diverged};
use crate::cluster::{Failure, Response};
use crate::informer::catch_up::{Ending, Watch};
use crate::informer::feed::Feed;
use crate::informer::handle::Informer;
use crate::informer::object::Object;
use crate::informer::replay::Replay;
use crate::informer::store::{Change, Origin};
use crate::informer::wire::{Event, Events};

/// What is known of the open watch.
struct Open {
    watch: Watch,
    follows_list: bool,
    /// Present if the watch did not resume from the cursor.
    replay: Option<Replay>,
    /// A checkpoint that failed does not cut the watch short.
    checkpoint_failure: Option<Failure>,
}

impl Reflector<'_> {
    /// `listed`: the time of the list that was just stored.
    pub(super) async fn watch(
        &mut self,
        listed: Option<Instant>,
        was_refused: bool,
    ) -> Result<(), Failure> {
        let Informer { spec, cluster, .. } = self.informer;
        if listed.is_some() {
            self.catch_up.proven();
        }
        self.take_file()?;
        let (sent, timeout) = (Instant::now(), self.timeout(listed));
        let request = spec.watch(self.cursor.as_deref().unwrap_or_default(), timeout.as_secs());
        let response = cluster.send(&request.shared().timeout(self.request_timeout())).await?;
        self.accepted = true;
        // Only the answer has shown whether it shares its connection.
        self.take_file()?;
        if let Some(listed) = listed {
            // A long wait for a kind or for rights must not slow the answer to the next, unrelated fault.
            if was_refused {
                self.failures = 0;
            }
            self.announcer
                .update(|progress, _| (progress.listing, progress.failure) = (None, None));
            // The list is too old already, and a short watch catches up sooner than this one.
            if !self.prove(listed) && self.version().is_some() {
                return Ok(());
            }
        }
        self.check_cursor();
        if let Some(version) = self.version()
            && self.checkpoint.is_none()
            && self.catch_up.needs_checkpoint(self.stale_at(), Instant::now())
        {
            let task = tokio::spawn(self.take_checkpoint(version));
            self.checkpoint = Some(AbortOnDropHandle::new(task));
        }
        let mut open = Open {
            watch: Watch::new(sent, timeout, Instant::now()),
            follows_list: listed.is_some(),
            replay: (self.cursor.as_deref() == Some("")).then(|| self.replay()),
            checkpoint_failure: None,
        };
        let mut events = Events::default();
        let ending = self.read(response, &mut events, &mut open).await;
        self.catch_up.watched(&open.watch, events.is_whole());
        self.conclude(ending?, open)
    }

    fn timeout(&self, listed: Option<Instant>) -> Duration {
        let usual = pace::jitter(self.stale_after / 3);
        if self.cursor.as_deref() == Some("") {
            // A short one might not outlast its repeats.
            return self.catch_up.bounded(usual);
        }
        let stale_at = listed.map(|listed| listed + self.stale_after).or(self.stale_at());
        self.catch_up.timeout(usual, stale_at, Instant::now())
    }

    fn replay(&self) -> Replay {
        let store = self.informer.store();
        Replay::new(store.list("").map(|object| object.key.clone()), self.missed_objects)
    }

    async fn read(
        &mut self,
        mut response: Response,
        events: &mut Events,
        open: &mut Open,
    ) -> Result<Ending, Failure> {
        loop {
            let mut idle = open.watch.idle_timeout(Instant::now());
            if !events.is_whole() {
                idle = idle.max(self.request_timeout());
            }
            let replay = open.replay.as_ref().filter(|_| events.is_whole());
            let doubt = replay.and_then(|replay| replay.deadline(open.watch.heard));
            let chunk = tokio::select! {
                biased;
                Some(taken) = async { Some(self.checkpoint.as_mut()?.await) } => {
                    self.checkpoint = None;
                    match taken.map_err(Failure::unreachable).flatten() {
                        Ok(checkpoint) => self.catch_up.add(checkpoint),
                        Err(failure) if failure.is_expired() => return Err(failure),
                        Err(failure) => open.checkpoint_failure = Some(failure),
                    }
                    self.check_cursor();
                    continue;
                }
                chunk = response.chunk(idle) => chunk?,
                // It is left with no proof, and its missing objects lead to a list.
                Some(()) = OptionFuture::from(doubt.map(sleep_until)) => {
                    return Ok(Ending::Busy);
                }
                () = offer(self.informer, self.next_try) => match self.join() {
                    true => return Ok(Ending::Busy),
                    false => continue,
                },
            };
            let Some(chunk) = chunk else {
                return Ok(open.watch.ending(events.is_whole(), Instant::now()));
            };
            events.feed(&chunk, self.informer.spec.form(), |event| self.take(event, open))?;
            // On a slow link even one event may outlast the watch, and is worth waiting for.
            let may_leave = open.watch.delivered || events.is_whole();
            if may_leave && open.watch.is_overdue(Instant::now()) {
                return Ok(Ending::Late);
            }
        }
    }

    fn conclude(&mut self, ending: Ending, open: Open) -> Result<(), Failure> {
        if ending == Ending::Early {
            self.suspect = true;
            // Once is not worth a report.
            if self.failures > 0 {
                return Err(Failure::unreachable("the server keeps ending the watch early"));
            }
            self.note_failure();
            return Ok(());
        }
        self.missed_objects = open.replay.as_ref().is_some_and(Replay::misses_objects);
        match ending {
            _ if self.missed_objects => self.cursor = None,
            // Repeats are no backlog, once they have ceased.
            Ending::Idle(as_of) if !open.watch.delivered || open.replay.is_some() => {
                self.failures = 0;
                self.prove(as_of);
                return Ok(());
            }
            Ending::Late => self.suspect = true,
            _ => {}
        }
        open.checkpoint_failure.map_or(Ok(()), Err)
    }

    fn take(&mut self, event: Event, open: &mut Open) -> Result<(), Failure> {
        let (object, present, is_added) = match event {
            Event::Added(object) => (object, true, true),
            Event::Modified(object) => (object, true, false),
            Event::Deleted(object) => (object, false, false),
            Event::Bookmark(_) if open.replay.is_some() => return Ok(()),
            Event::Bookmark(cursor) => {
                let version = cursor.parse().unwrap_or(0);
                publish(&mut self.informer.feed.lock(), &[], version);
                self.informer.dispatch(&[], version);
                self.advance(cursor);
                return Ok(());
            }
        };
        open.watch.deliver(Instant::now());
        let stored = self.informer.store().get(&object.key).cloned();
        let stored = stored.filter(|stored| stored.uid == object.uid);
        let is_repeat = present && stored.as_ref().is_some_and(|stored| **stored == object);
        if is_repeat && is_added && open.follows_list && open.replay.is_none() {
            // This server's lists have a resourceVersion, and its watches ignore it.
            (self.cursor, self.checkpoint) = (Some("".into()), None);
            self.informer.feed.lock().end();
            open.replay = Some(self.replay());
        }
        let version = object.resource_version.parse().unwrap_or(0);
        let Some(replay) = &mut open.replay else {
            if stored.is_some() == is_added {
                return Err(diverged());
            }
            let cursor = object.resource_version.clone();
            self.store(object, present, Origin::Watch, version)?;
            self.advance(cursor);
            return Ok(());
        };
        replay.see(&object.key, is_added);
        // Repeats come in any order of their versions.
        let version = version.max(self.informer.cursor());
        if is_repeat || (!present && stored.is_none()) {
            self.informer.dispatch(&[], version);
        } else {
            let origin = if is_added && stored.is_some() { Origin::Relist } else { Origin::Watch };
            self.store(object, present, origin, version)?;
        }
        if replay.has_caught_up() {
            self.failures = 0;
            self.prove(open.watch.sent);
        }
        Ok(())
    }

    fn store(
        &mut self,
        object: Object,
        present: bool,
        origin: Origin,
        version: u64,
    ) -> Result<(), Failure> {
        let (Informer { holding, feed, .. }, mut changes) = (self.informer, Vec::new());
        let object = match present {
            true => self.pooled(object),
            false => Arc::new(object),
        };
        let (mut feed, mut store) = (feed.lock(), holding.store.write());
        if present {
            store.put(object, origin, &mut changes);
        } else {
            store.remove(&object.key, origin, &mut changes);
        }
        let store = RwLockWriteGuard::downgrade(store);
        publish(&mut feed, &changes, version);
        drop(feed);
        self.packer.study(store.list("").map(Arc::as_ref), store.bytes());
        drop(store);
        self.informer.dispatch(&changes, version);
        self.informer.progress.lock().events += 1;
        self.stored = version;
        self.budget.review(self.informer)
    }

    /// The watch works, which does not say that it has caught up.
    fn advance(&mut self, cursor: Box<str>) {
        let moved = self.cursor.replace(cursor) != self.cursor;
        if moved && std::mem::take(&mut self.failures) > 0 {
            self.announcer.update(|progress, _| progress.failure = None);
        }
        self.check_cursor();
    }

    fn check_cursor(&mut self) {
        if let Some(as_of) = self.version().and_then(|version| self.catch_up.pass(version)) {
            self.prove(as_of);
        }
    }
}

/// `version` is 0 if it is no number, and no follower could resume from it.
fn publish(feed: &mut Feed, changes: &[Change], version: u64) {
    if version == 0 { feed.end() } else { feed.event(changes, version) }
}

/// Resolves when a wider informer may be ready to serve this one.
async fn offer(informer: &Informer, next_try: Option<Instant>) {
    tokio::select! {
        () = informer.offered.notified() => {}
        Some(()) = OptionFuture::from(next_try.map(sleep_until)) => {}
    }
}
