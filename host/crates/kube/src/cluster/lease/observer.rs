//! When a Lease may be taken. Its timestamps come from other machines' clocks, so they are only
//! compared with their earlier selves, and all waiting is timed here.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::LeaseSpec;
use tokio::time::Instant;

/// What our own claims ask others to wait, and what a claim that names no duration gets.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);
/// How long a replica with cold caches leaves a released Lease to one that could work at once.
const HEAD_START: Duration = Duration::from_secs(3);

/// Remembers the last record, and since when it has been the same.
#[derive(Clone, Default)]
pub struct Observer(Option<(LeaseSpec, Instant)>);

impl Observer {
    /// `now` must not be earlier than the answer that `record` came in.
    ///
    /// There is no call for a Lease that is absent: its holder may not know yet that it was
    /// deleted, so the last record stands until it runs out.
    pub fn see(&mut self, record: &LeaseSpec, now: Instant) {
        if self.0.as_ref().is_none_or(|(known, _)| known != record) {
            self.0 = Some((record.clone(), now));
        }
    }

    pub fn holder(&self) -> Option<&str> {
        self.0.as_ref().and_then(|(record, _)| holder(record))
    }

    pub fn may_claim(&self, identity: &str, now: Instant, is_warm: impl Fn() -> bool) -> bool {
        let Some((record, since)) = &self.0 else { return true };
        let unchanged = now.saturating_duration_since(*since);
        let seconds = record.lease_duration_seconds.and_then(|it| u64::try_from(it).ok());
        match holder(record) {
            None => unchanged >= HEAD_START || is_warm(),
            Some(holder) if holder == identity => true,
            Some(_) => unchanged >= seconds.map_or(LEASE_DURATION, Duration::from_secs),
        }
    }
}

pub fn holder(record: &LeaseSpec) -> Option<&str> {
    record.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(holder: &str, seconds: Option<i32>) -> LeaseSpec {
        let holder_identity = Some(holder.to_owned());
        LeaseSpec { holder_identity, lease_duration_seconds: seconds, ..LeaseSpec::default() }
    }

    /// How many seconds after the first sight the Lease may be taken.
    fn wait(sights: &[(u64, LeaseSpec)], warm: bool) -> Option<u64> {
        let (start, mut observer) = (Instant::now(), Observer::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        sights.iter().for_each(|(seconds, record)| observer.see(record, at(*seconds)));
        (0..100).find(|seconds| observer.may_claim("me", at(*seconds), || warm))
    }

    #[test]
    fn the_records_own_duration_counts_from_its_first_sight() {
        assert_eq!(wait(&[(0, record("a", Some(40))), (9, record("a", Some(40)))], true), Some(40));
        assert_eq!(wait(&[(0, record("a", None))], true), Some(15));
        assert_eq!(wait(&[(0, record("a", Some(i32::MAX)))], true), None);
    }

    #[test]
    fn any_change_starts_the_wait_again() {
        assert_eq!(wait(&[(0, record("a", Some(5))), (4, record("b", Some(5)))], true), Some(9));
    }

    #[test]
    fn a_new_lease_and_our_own_need_no_wait() {
        assert_eq!(wait(&[], false), Some(0));
        assert_eq!(wait(&[(0, record("me", Some(15)))], false), Some(0));
    }

    #[test]
    fn a_released_lease_goes_to_a_warm_replica_first() {
        let released = [(0, record("", Some(1)))];
        assert_eq!([wait(&released, true), wait(&released, false)], [Some(0), Some(3)]);
    }
}
