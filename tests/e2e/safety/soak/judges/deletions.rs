//! Berth deleted nothing that it may not.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;

use super::Complaint;
use super::audit::Write;
use crate::safety::soak::owner::Place;

/// When the host may delete what. All else is forbidden.
///
/// This goes by name and not by UID, since a call with a trailing cache may make a child again
/// that the garbage collector has just deleted.
#[derive(Default)]
pub struct Deletions(BTreeMap<Place, Vec<Range<Timestamp>>>);

impl Deletions {
    pub fn allow(&mut self, places: impl IntoIterator<Item = Place>) {
        for place in places {
            self.0.entry(place).or_default().push(Timestamp::now()..Timestamp::MAX);
        }
    }

    /// For a place that is empty, before a neighbour puts something there.
    pub fn forbid(&mut self, place: &Place) {
        for period in self.0.get_mut(place).into_iter().flatten() {
            period.end = period.end.min(Timestamp::now());
        }
    }

    pub(super) fn complaints(&self, writes: &[Write]) -> Vec<Complaint> {
        let deleted = |write: &&Write| write.verb.starts_with("delete") && write.succeeded;
        let deletions = Vec::from_iter(writes.iter().filter(deleted));
        println!("judging {} deletions", deletions.len());
        if deletions.is_empty() {
            let what = "the audit log has no deletion by the host".into();
            return vec![Complaint { at: Timestamp::now(), what }];
        }
        let allowed = |Write { place, at, .. }: &Write| {
            self.0.get(place).into_iter().flatten().any(|period| period.contains(at))
        };
        let forbidden = deletions.into_iter().filter(|write| !allowed(write));
        forbidden.map(|it| Complaint { at: it.at, what: format!("deleted {}", it.place) }).collect()
    }
}
