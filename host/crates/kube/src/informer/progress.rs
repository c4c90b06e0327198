//! How far an informer can be trusted, from what has happened to it and when.

use std::time::Duration;

use berth_model::status::{InformerState, Reason};
use tokio::time::Instant;

use crate::cluster::Failure;

#[derive(Debug)]
pub struct Progress {
    stale_after: Duration,
    pub started: Instant,
    /// The store is proven to hold all that happened before this. Absent before the first proof,
    /// and after the kind or the rights to it were lost.
    as_of: Option<Instant>,
    /// How often a proof has ended a time of staleness.
    recoveries: u64,
    /// The last failure, until a watch works again.
    pub failure: Option<Failure>,
    /// While a list is under way: objects received, and expected.
    pub listing: Option<(usize, Option<usize>)>,
    pub first_sync: Option<Duration>,
    pub lists: u64,
    pub events: u64,
    /// A wider informer feeds it.
    pub derived: bool,
}

/// What listeners are told of when it changes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    pub has_synced: bool,
    pub state: Option<InformerState>,
    pub reason: Option<Reason>,
    /// Readers judge by the clock, so one may have seen a staleness that was never announced.
    recoveries: u64,
}

impl Progress {
    pub fn new(stale_after: Duration, started: Instant) -> Self {
        Self {
            stale_after,
            started,
            as_of: None,
            recoveries: 0,
            failure: None,
            listing: None,
            first_sync: None,
            lists: 0,
            events: 0,
            derived: false,
        }
    }

    pub fn state(&self, now: Instant) -> InformerState {
        match self.stale_at() {
            Some(limit) if now < limit => InformerState::Synced,
            Some(_) => InformerState::Stale,
            // A retry shows as progress only once it gets somewhere, so that the reason stays put.
            None if self.failure.is_some() && self.listing.is_none() => InformerState::Pending,
            None => InformerState::Syncing,
        }
    }

    pub fn as_of(&self) -> Option<Instant> {
        self.as_of
    }

    pub fn stale_at(&self) -> Option<Instant> {
        self.as_of.map(|as_of| as_of + self.stale_after)
    }

    /// How long it stays synced, if it has failed or its proof is overdue. One that keeps up has its
    /// next proof before the last sixth of its time.
    pub fn stale_in(&self, now: Instant) -> Option<Duration> {
        let left = self.stale_at().filter(|limit| now < *limit)? - now;
        (self.failure.is_some() || left < self.stale_after / 6).then_some(left)
    }

    pub fn summary(&self, now: Instant) -> Summary {
        Summary {
            has_synced: self.first_sync.is_some(),
            state: Some(self.state(now)),
            reason: self.failure.as_ref().map(Failure::class),
            recoveries: self.recoveries,
        }
    }

    /// Takes proof that the store holds all that happened before `as_of`, and says whether it
    /// counts. It does not if it is too old, or dates from before the store went stale.
    pub fn prove(&mut self, as_of: Instant, now: Instant) -> bool {
        let lapsed = self.stale_at().filter(|stale_at| *stale_at <= now);
        if as_of + self.stale_after <= now || Some(as_of) < lapsed {
            return false;
        }
        self.recoveries += u64::from(lapsed.is_some());
        self.as_of = self.as_of.max(Some(as_of));
        self.failure = None;
        self.first_sync.get_or_insert(now - self.started);
        true
    }

    pub fn stop(&mut self) {
        self.as_of = None;
    }

    /// An outage leaves the store usable until it is stale. A loss of kind or rights does not, nor
    /// does the word that there are objects which it lacks.
    pub fn fail(&mut self, failure: Failure) {
        let passing = [Reason::Unreachable, Reason::ApiUnavailable, Reason::ListFailed];
        if !passing.contains(&failure.class()) || failure.is_unconvertible() {
            self.as_of = None;
        }
        self.listing = None;
        self.failure = Some(failure);
    }
}

#[cfg(test)]
mod tests {
    use InformerState::*;

    use super::*;

    #[test]
    fn an_outage_takes_time_to_count_and_lost_rights_do_not() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut progress = Progress::new(Duration::from_secs(120), start);
        assert_eq!(progress.state(start), Syncing);
        progress.fail(Failure::unreachable("refused"));
        assert_eq!(progress.state(start), Pending);
        progress.prove(at(10), at(10));
        progress.fail(Failure::unreachable("refused"));
        assert_eq!([at(129), at(130)].map(|now| progress.state(now)), [Synced, Stale]);
        progress.prove(at(140), at(140));
        progress.fail(Failure::from_status(Some(403), b"", None));
        assert_eq!(progress.state(at(140)), Pending);
        assert_eq!(progress.first_sync, Some(Duration::from_secs(10)));
    }

    #[test]
    fn staleness_is_foretold_after_a_failure_or_a_long_silence() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut progress = Progress::new(Duration::from_secs(120), start);
        let left = |it: &Progress, now| it.stale_in(at(now)).map(|left| left.as_secs());
        progress.prove(at(0), at(0));
        assert_eq!([100, 101, 120].map(|now| left(&progress, now)), [None, Some(19), None]);
        progress.fail(Failure::unreachable("refused"));
        assert_eq!(left(&progress, 1), Some(119));
        progress.prove(at(2), at(2));
        assert_eq!(left(&progress, 2), None);
    }

    #[test]
    fn a_proof_lasts_from_its_own_time_and_not_from_its_arrival() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut progress = Progress::new(Duration::from_secs(120), start);
        assert!(!progress.prove(at(0), at(120)));
        assert_eq!((progress.state(at(120)), progress.first_sync), (Syncing, None));
        assert!(progress.prove(at(100), at(200)));
        assert!(progress.prove(at(90), at(201)));
        assert_eq!([at(219), at(220)].map(|now| progress.state(now)), [Synced, Stale]);
        assert!(!progress.prove(at(219), at(230)));
        assert!(progress.prove(at(225), at(230)));
    }

    #[test]
    fn a_staleness_that_ends_before_it_is_announced_is_news_all_the_same() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut progress = Progress::new(Duration::from_secs(120), start);
        progress.prove(at(0), at(0));
        let announced = progress.summary(at(0));
        progress.prove(at(40), at(40));
        assert_eq!(progress.summary(at(40)), announced);
        assert_eq!(progress.state(at(160)), Stale);
        progress.prove(at(160), at(160));
        assert_eq!(progress.state(at(160)), Synced);
        assert_ne!(progress.summary(at(160)), announced);
    }
}
