//! Proving that a store has caught up with its server.
//!
//! An event proves nothing by arriving, as it may be old. Nor does a bookmark, or the end of a busy
//! watch, which the server ends at its timeout with events unsent. A store that has passed a
//! resourceVersion holds all that happened before the server was asked for it. And a watch that
//! ran its time with nothing to deliver has left nothing unsent.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const LONGEST_WATCH: Duration = Duration::from_secs(300);
/// What is left of `--stale-after`, beyond one watch, when a checkpoint is taken at the latest.
const MARGIN: Duration = Duration::from_secs(30);

/// The server's resourceVersion, and when it was asked for.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint {
    pub version: u64,
    pub asked: Instant,
}

/// Decides when to take a checkpoint, and how long to watch.
pub struct CatchUp {
    stale_after: Duration,
    /// Those that the cursor has yet to pass, oldest first. All were taken after the last failure.
    checkpoints: VecDeque<Checkpoint>,
    /// There has been no proof since the last failure.
    troubled: bool,
    /// Grows while watches are too short to carry one event.
    shortest: Duration,
}

impl CatchUp {
    pub fn new(stale_after: Duration) -> Self {
        Self {
            stale_after,
            checkpoints: VecDeque::new(),
            troubled: false,
            shortest: SHORTEST_WATCH,
        }
    }

    pub fn failed(&mut self) {
        self.troubled = true;
        self.checkpoints.clear();
    }

    pub fn proven(&mut self) {
        self.troubled = false;
    }

    pub fn add(&mut self, checkpoint: Checkpoint) {
        self.checkpoints.retain(|old| old.asked + self.stale_after > checkpoint.asked);
        self.checkpoints.push_back(checkpoint);
    }

    /// The time up to which a store at `cursor` is complete, if that is news.
    pub fn pass(&mut self, cursor: u64) -> Option<Instant> {
        let passed = self.checkpoints.iter().take_while(|it| it.version <= cursor).count();
        self.checkpoints.drain(..passed).next_back().map(|checkpoint| checkpoint.asked)
    }

    /// Never for a store that a list or a quiet watch has just proven.
    pub fn needs_checkpoint(&self, stale_at: Option<Instant>, now: Instant) -> bool {
        let gap = self.stale_after / 6;
        let lapsed = stale_at.filter(|stale_at| *stale_at <= now);
        let is_recent = |it: &Checkpoint| now < it.asked + gap && Some(it.asked) >= lapsed;
        let low = (self.stale_after - gap).min(self.stale_after / 3 + MARGIN);
        !self.checkpoints.back().is_some_and(is_recent)
            && (self.troubled || time_left(stale_at, now) < low)
    }

    /// For a kind whose resourceVersions cannot be compared, a list stands in for a checkpoint.
    pub fn needs_list(&self, stale_at: Option<Instant>, now: Instant) -> bool {
        time_left(stale_at, now) < self.stale_after / 2
    }

    /// The next watch's timeout, at most `usual`. A quiet watch is proof only at its end, which
    /// must come well before the store is stale, and soon after a failure.
    pub fn timeout(&self, usual: Duration, stale_at: Option<Instant>, now: Instant) -> Duration {
        let limit = if self.troubled { Duration::ZERO } else { time_left(stale_at, now) / 2 };
        self.bounded(usual.min(limit))
    }

    /// `timeout` in whole seconds, and long enough to carry an event.
    pub fn bounded(&self, timeout: Duration) -> Duration {
        Duration::from_secs(timeout.as_secs()).clamp(self.shortest, LONGEST_WATCH)
    }

    /// `is_whole`: whether the watch ended between two events.
    pub fn watched(&mut self, watch: &Watch, is_whole: bool) {
        if is_whole {
            self.shortest = SHORTEST_WATCH;
        } else if !watch.delivered {
            self.shortest = (self.shortest * 2).min(LONGEST_WATCH);
        }
    }
}

fn time_left(stale_at: Option<Instant>, now: Instant) -> Duration {
    stale_at.map_or(Duration::ZERO, |stale_at| stale_at.saturating_duration_since(now))
}

/// The times of one watch, and what its end proves.
pub struct Watch {
    pub sent: Instant,
    timeout: Duration,
    /// When it was accepted, or last delivered an object.
    pub heard: Instant,
    /// It has delivered an object.
    pub delivered: bool,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    /// Servers do this when they stop, a CRD changes, or the client is too slow.
    Early,
    /// The link is slow or this process was stopped, so when the server ended it is unknown.
    Late,
    /// It ran its time, and events may be unsent.
    Busy,
    /// It ran its time, and had nothing to deliver in the half before this moment.
    Idle(Instant),
}

impl Watch {
    pub fn new(sent: Instant, timeout: Duration, accepted: Instant) -> Self {
        Self { sent, timeout, heard: accepted, delivered: false }
    }

    pub fn deliver(&mut self, now: Instant) {
        (self.heard, self.delivered) = (now, true);
    }

    fn grace(&self) -> Duration {
        (self.timeout / 2).max(Duration::from_secs(3))
    }

    /// How long the server may stay silent from `now`.
    pub fn idle_timeout(&self, now: Instant) -> Duration {
        (self.sent + self.timeout).saturating_duration_since(now) + self.grace()
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        now > self.sent + self.timeout + 2 * self.grace()
    }

    pub fn ending(&self, is_whole: bool, now: Instant) -> Ending {
        if !is_whole || now < self.sent + self.timeout.mul_f64(0.9) {
            Ending::Early
        } else if self.is_overdue(now) {
            Ending::Late
        } else if now < self.heard + self.timeout / 2 {
            Ending::Busy
        } else {
            Ending::Idle(now.min(self.sent + self.timeout))
        }
    }
}

#[cfg(test)]
mod tests {
    use berth_model::status::InformerState;

    use super::*;
    use crate::informer::progress::Progress;

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn clock() -> impl Fn(u64) -> Instant {
        let start = Instant::now();
        move |count| start + seconds(count)
    }

    #[test]
    fn a_store_is_complete_up_to_the_last_checkpoint_that_it_passed_since_a_failure() {
        let (at, mut catch_up) = (clock(), CatchUp::new(seconds(120)));
        for (version, time) in [(10, 1), (20, 2), (30, 3), (40, 4)] {
            catch_up.add(Checkpoint { version, asked: at(time) });
        }
        let proofs = [9, 10, 11, 35].map(|cursor| catch_up.pass(cursor));
        assert_eq!(proofs, [None, Some(at(1)), None, Some(at(3))]);
        catch_up.failed();
        assert_eq!(catch_up.pass(99), None);
    }

    #[test]
    fn a_checkpoint_is_taken_only_when_proof_runs_low() {
        let (at, mut catch_up) = (clock(), CatchUp::new(seconds(120)));
        let needs = |catch_up: &CatchUp, now| catch_up.needs_checkpoint(Some(at(120)), at(now));
        assert_eq!([1, 40, 60].map(|now| needs(&catch_up, now)), [false, false, true]);
        catch_up.add(Checkpoint { version: 1, asked: at(60) });
        assert_eq!([61, 80].map(|now| needs(&catch_up, now)), [false, true]);
        // One from before the store went stale cannot make it synced again.
        catch_up.add(Checkpoint { version: 2, asked: at(119) });
        assert_eq!([119, 120].map(|now| needs(&catch_up, now)), [false, true]);
        catch_up.failed();
        assert!(needs(&catch_up, 1));
    }

    #[test]
    fn watches_are_short_while_proof_is_lacking_and_grow_until_one_carries_an_event() {
        let (at, mut catch_up) = (clock(), CatchUp::new(seconds(120)));
        let timeout = |it: &CatchUp, now| it.timeout(seconds(40), Some(at(120)), at(now)).as_secs();
        assert_eq!([0, 100, 130].map(|now| timeout(&catch_up, now)), [40, 10, 1]);
        catch_up.failed();
        let watch = Watch::new(at(0), seconds(1), at(0));
        for expected in [1, 2, 4, 8] {
            assert_eq!(timeout(&catch_up, 0), expected);
            catch_up.watched(&watch, false);
        }
        catch_up.watched(&watch, true);
        assert_eq!(timeout(&catch_up, 0), 1);
    }

    #[test]
    fn only_a_watch_that_ends_on_time_after_a_silence_is_idle() {
        let at = clock();
        let mut watch = Watch::new(at(0), seconds(10), at(1));
        let endings = [5, 12, 21].map(|now| watch.ending(true, at(now)));
        assert_eq!(endings, [Ending::Early, Ending::Idle(at(10)), Ending::Late]);
        assert_eq!(watch.ending(false, at(10)), Ending::Early);
        watch.deliver(at(9));
        assert_eq!(watch.ending(true, at(10)), Ending::Busy);
        // It waited to be accepted, and was then ended at once.
        assert_eq!(Watch::new(at(0), seconds(10), at(10)).ending(true, at(10)), Ending::Busy);
    }

    /// Each watch is quiet, or has an event at a random moment, the very last included.
    #[test]
    fn a_healthy_store_is_never_stale_however_its_events_fall() {
        let mut random = fastrand::Rng::with_seed(1);
        for stale_after in [3, 5, 6, 9, 15, 45, 60, 120, 3600, 86_400].map(seconds) {
            let mut now = Instant::now();
            let (mut progress, mut catch_up) =
                (Progress::new(stale_after, now), CatchUp::new(stale_after));
            progress.prove(now, now);
            for version in 0..2000 {
                let usual = (stale_after / 3).mul_f64(1.0 - random.f64() / 4.0);
                let timeout = catch_up.timeout(usual, progress.stale_at(), now);
                if catch_up.needs_checkpoint(progress.stale_at(), now) {
                    catch_up.add(Checkpoint { version, asked: now });
                }
                let (time, proof) = match random.u8(..5) {
                    0 => (now + timeout, Some(now + timeout)),
                    1 => (now + timeout, catch_up.pass(version)),
                    _ => (now + timeout.mul_f64(random.f64()), catch_up.pass(version)),
                };
                assert_eq!(progress.state(time), InformerState::Synced, "{stale_after:?}");
                if let Some(as_of) = proof {
                    progress.prove(as_of, time);
                }
                now += timeout + Duration::from_millis(50);
            }
        }
    }
}
