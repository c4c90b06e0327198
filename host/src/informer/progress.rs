//! How far an informer can be trusted, from what has happened to it and when.

use std::time::{Duration, Instant};

use crate::cluster::Failure;
use crate::model::status::{InformerState, Reason};

#[derive(Debug)]
pub struct Progress {
    stale_after: Duration,
    started: Instant,
    /// The last proof that the store was current. Absent before the first, and after the kind or
    /// the rights to it were lost.
    contact: Option<Instant>,
    /// The last failure since then.
    pub failure: Option<Failure>,
    /// While a list is under way: objects received, and expected.
    pub listing: Option<(usize, Option<usize>)>,
    pub first_sync: Option<Duration>,
    pub lists: u64,
    pub events: u64,
}

impl Progress {
    pub fn new(stale_after: Duration, started: Instant) -> Self {
        Self {
            stale_after,
            started,
            contact: None,
            failure: None,
            listing: None,
            first_sync: None,
            lists: 0,
            events: 0,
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

    pub fn stale_at(&self) -> Option<Instant> {
        self.contact.map(|contact| contact + self.stale_after)
    }

    pub fn contact(&mut self, now: Instant) {
        self.contact = Some(now);
        self.failure = None;
        self.first_sync.get_or_insert(now - self.started);
    }

    pub fn stop(&mut self) {
        self.contact = None;
    }

    /// An outage leaves the store usable until it is stale. A loss of kind or rights does not, nor
    /// does the word that there are objects which it lacks.
    pub fn fail(&mut self, failure: Failure) {
        let passing = [Reason::Unreachable, Reason::ApiUnavailable, Reason::ListFailed];
        if !passing.contains(&failure.class()) || failure.is_unconvertible() {
            self.contact = None;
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
        progress.contact(at(10));
        progress.fail(Failure::unreachable("refused"));
        assert_eq!([at(129), at(130)].map(|now| progress.state(now)), [Synced, Stale]);
        progress.contact(at(140));
        progress.fail(Failure::from_status(Some(403), b"", None));
        assert_eq!(progress.state(at(140)), Pending);
        assert_eq!(progress.first_sync, Some(Duration::from_secs(10)));
    }
}
